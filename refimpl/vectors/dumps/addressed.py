"""Memory as gdb, xxd, hexdump and od print it: each line starts with its address.

The addresses say how many bytes a line holds, and a column of characters says in which order they
lie. Both are checked on every line, and a dump that can be read in two ways is refused.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice, pairwise, product

import numpy as np

from refimpl.formats import F32, Format
from refimpl.vectors.dumps.binary import read_raw
from refimpl.vectors.dumps.numerals import Numerals
from refimpl.vectors.dumps.packed import Packed, each_line
from refimpl.vectors.dumps.request import MAX_TEXT_BYTES, Dump, Request
from refimpl.vectors.dumps.tokens import is_number

_LINE = re.compile(
    r"\s*+(?:(?P<pointer>0x[0-9a-f]{1,16})(?P<symbol> <.*>)?:"
    r"|(?P<offset>[0-9a-f]{6,16})(?:(?P<colon>:)|(?=\s|$)))(?P<rest>.*)",
    re.IGNORECASE,
)
_FRAMED = re.compile(r"  [|>].*")  # the characters of hexdump -C, and of od with z
_HEX_WORD = re.compile(r"(?:0x)?((?:[0-9a-f]{2})+)", re.IGNORECASE)
_DECIMALS = re.compile(r"(?>\s++-?(?:0|[1-9]\d*+))*+\s*")
_SPACED = re.compile(r"(?> {2,3}\d++)++ *")
_OCTAL_SIZES = {3: 1, 6: 2, 11: 4, 22: 8}  # od's digits for each size of word
_PRINTED = bytes(byte if 32 <= byte < 127 else ord(".") for byte in range(256))
_LONGEST = 2000  # characters of a line; xxd's widest has 1,035
_LOOKED_AT = 100  # lines, to tell whether this is such a dump


@dataclass(slots=True)
class _MemoryLine:
    number: int
    address: str
    style: str  # what follows the address: "symbol", "colon" or "space"
    text: str  # all that follows the address, but for a frame of characters
    words: list[str]  # in hex if they may be octal
    data: bytes | None  # the words as written, if all are hex or all are octal
    orders: tuple[str, ...]  # the words' byte orders that the characters allow, if it has them
    repeats: bool = False  # a * follows


@dataclass(frozen=True)
class _Units:
    base: int  # of the addresses
    size: int | None  # of a word in bytes, if they are decimals

    def length(self, line: _MemoryLine) -> int:
        return len(line.words) * self.size if self.size else len(line.data or b"")


def read_addressed(request: Request, text: str) -> Dump | None:
    """The dump, or None if the text is of another kind."""
    fmt = request.fmt or F32
    if not _is_addressed(list(_lines(islice(each_line(text), _LOOKED_AT))), fmt.size):
        return None
    lines = list(_lines(each_line(text)))
    possible = _possible_units(lines[0], fmt.size)
    if _are_small_integers(request, fmt, lines):
        possible = [units for units in possible if units.size]
    tried = {units: list(_lengths(lines, units)) for units in possible}
    units, lengths = max(tried.items(), key=lambda each: len(each[1]))
    if len(lengths) < len(lines):
        raise _broken(request, lines, len(lengths))
    rivals = (own for each, own in tried.items() if each.size == units.size and own != lengths)
    if any(line.repeats for line in lines) and len(lines) in map(len, rivals):
        raise request.error(
            "the addresses may be octal, decimal or hex, so the lines that * stands for "
            "cannot be counted. Dump every line, with -v"
        )
    request.limit("a dump", sum(lengths), MAX_TEXT_BYTES)
    if units.size is None:
        parts = zip(_in_memory_order(request, lines), lengths, strict=True)
        data = b"".join((part * -(-length // len(part)))[:length] for part, length in parts if part)
        return replace(read_raw(request, np.frombuffer(data, np.uint8)), column="")
    if units.size != fmt.size or sum(lengths) % fmt.size:
        raise request.error(
            f"it has {sum(lengths):,} bytes as numbers of {units.size}, but an {fmt} value has "
            f"{fmt.size} bytes. Pass its type with --dtype, or dump it in hex"
        )
    counts = np.array(lengths) // fmt.size
    words = Packed(
        word
        for line, count in zip(lines, counts, strict=True)
        for word in islice(cycle(line.text.split()), count)
    )
    numbers = np.array([line.number for line in lines])
    encoding = "bits" if request.encoding == "bits" else "decimal"
    return Numerals(replace(request, encoding=encoding), words, numbers, counts).parse()


def _lines(texts: Iterator[str]) -> Iterator[_MemoryLine]:
    """The lines that have an address. No other can hide a value: the addresses would show it."""
    line = None
    for number, text in enumerate(texts, 1):
        if line and text.strip() == "*":
            line.repeats = True
        elif len(text) <= _LONGEST and (match := _LINE.fullmatch(text)):
            style = "colon" if match["pointer"] or match["colon"] else "space"
            rest = _FRAMED.sub("", match["rest"], count=1) if style == "space" else match["rest"]
            line = _MemoryLine(
                number,
                match["pointer"] or match["offset"],
                "symbol" if match["symbol"] else style,
                rest,
                *_contents(rest, style),
            )
            yield line


def _contents(rest: str, style: str) -> tuple[list[str], bytes | None, tuple[str, ...]]:
    if style == "space":
        words = rest.split()
        # Only hex and octal words have one width. hexdump -x alone spaces them out.
        width = len(words[0]) if len(set(map(len, words))) == 1 else 0
        is_tight = "   " not in rest.rstrip()
        if width in _OCTAL_SIZES and is_tight and not "".join(words).strip("01234567"):
            size = _OCTAL_SIZES[width]
            if max(int(word, 8) for word in words) >> 8 * size == 0:
                words = [f"{int(word, 8):0{2 * size}x}" for word in words]
                return words, _hex(words), ()
        return words, _hex(words) if width == 4 or (width in (2, 8, 16) and is_tight) else None, ()
    # xxd's characters have no frame, and may look like words themselves.
    for gap in re.finditer(r"(?<=\S) (?= )", rest):
        words, shown = rest[: gap.start()].split(), rest[gap.end() :].strip(" ").encode()
        if (data := _hex(words)) is None:
            break
        both = {"big": data, "little": _swapped(words)}
        if orders := [k for k, v in both.items() if v.translate(_PRINTED).strip(b" ") == shown]:
            return words, data, tuple(orders)
    words = rest.split()
    return words, _hex(words) if len(set(map(len, words))) == 1 else None, ()


def _hex(words: list[str]) -> bytes | None:
    matches = [match[1] for match in map(_HEX_WORD.fullmatch, words) if match]
    return bytes.fromhex("".join(matches)) if len(matches) == len(words) else None


def _swapped(words: list[str]) -> bytes:
    return b"".join(bytes.fromhex(word.lower().removeprefix("0x"))[::-1] for word in words)


def _is_addressed(lines: list[_MemoryLine], size: int) -> bool:
    """Whether the first column counts bytes. One that counts values is an index."""
    if not lines or not lines[0].words:
        return False
    first = lines[0]
    if first.style == "symbol" or first.orders:
        return True
    if first.style == "colon" and (not first.data or len(first.data) == size * len(first.words)):
        return False  # whole values after a label, which may be in any spelling that text may have
    if first.data is None and not all(map(is_number, first.words)):
        return False
    if first.style == "space":
        # A table of inputs and outputs may start alike, but has few columns, no lone address
        # at its end, and no column of seven digits.
        is_table = len(first.words) < 4 and bool(lines[-1].words) and len(first.address) != 7
        if is_table or len(first.address) > 8 or first.address[0] != "0":
            return False
    tried = product(pairwise(lines[:4]), _possible_units(first, size))
    return any(list(_lengths(pair, units)) for pair, units in tried)


def _are_small_integers(request: Request, fmt: Format, lines: list[_MemoryLine]) -> bool:
    """Whether words that could all be hex or octal are decimals, as from od -t d2 or -t u1."""
    first = lines[0]
    if fmt.is_float or fmt.size > 2 or first.orders or not first.data:
        return False
    if not all(_DECIMALS.fullmatch(line.text) for line in lines):
        return False
    if first.style != "space":
        return first.style == "symbol"  # gdb's hex starts with 0x
    if len(first.text.split()[0]) == 3 and request.encoding not in ("decimal", "bits"):
        if all(line.data for line in lines if line.words):
            raise request.error(
                "these may be octal bytes, as from od -b, or decimals, as from od -t u1. Dump "
                "them in hex, or pass --encoding decimal"
            )
        return True
    # od's hex has one space between words, and that of hexdump -x has four.
    return request.encoding in ("decimal", "bits") or _SPACED.fullmatch(first.text) is not None


def _possible_units(first: _MemoryLine, usual_size: int) -> list[_Units]:
    """Each base and word size that these tools could have meant, the likeliest first."""
    sizes: list[int | None] = [*dict.fromkeys((usual_size, 2, 4, 8))]
    if first.data is not None:
        sizes = [None] if first.words[0].startswith("0x") or first.orders else [None, *sizes]
    if first.address.lower().startswith("0x"):
        bases = [16]
    elif first.style != "space":
        bases = [16, 10]  # xxd -d has decimal ones
    elif len(first.address) != 7:
        bases = [16]
    else:
        bases = [8, 10, 16] if first.data is not None else [8, 10]
    return [_Units(base, size) for size in sizes for base in bases]


def _lengths(lines: Sequence[_MemoryLine], units: _Units) -> Iterator[int]:
    """The bytes that each line stands for. It stops at a line that the next does not follow."""
    for line, following in pairwise(lines):
        own = units.length(line)
        try:
            step = int(following.address, units.base) - int(line.address, units.base)
        except ValueError:
            return
        if not own or step <= 0:
            return
        if line.repeats:
            fits = step > own and step % own == 0
        elif following.words or step >= own:
            fits = step == own
        else:  # the last address alone gives the size, and the word before it is padded with zeros
            padding = b"" if units.size else _swapped(line.words)[step:]
            fits = own - step < own / len(line.words) and not any(padding)
        if not fits:
            return
        yield step
    if not lines[-1].repeats and (units.length(lines[-1]) or not lines[-1].words):
        yield units.length(lines[-1])


def _broken(request: Request, lines: list[_MemoryLine], at: int) -> Exception:
    line = lines[at]
    if line.data is None and (lines[0].data is not None or not all(map(is_number, line.words))):
        shown = " ".join(line.words)[:60]
        return request.error(f"cannot read {shown!r} as the memory at {line.address}", line.number)
    if line is lines[-1]:
        return request.error(
            "no address follows the * below, so the dump is cut short", line.number
        )
    return request.error(
        f"address {lines[at + 1].address} does not follow from line {line.number}, at "
        f"{line.address}, so bytes are missing or repeated",
        lines[at + 1].number,
    )


def _in_memory_order(request: Request, lines: list[_MemoryLine]) -> list[bytes]:
    written = [line.data or b"" for line in lines]
    # A debugger's words are in the target's order; those of od and hexdump, in a PC's.
    orders = {request.byte_order or "little" if lines[0].style != "space" else "little"}
    if lines[0].orders:
        orders = {"big", "little"}
        for line in lines:
            orders &= set(line.orders)
            if not orders:
                raise request.error("the characters do not match the hex beside them", line.number)
    if orders == {"big"}:
        return written
    swapped = [_swapped(line.words) for line in lines]
    if "big" in orders and swapped != written:
        raise request.error(
            "nothing shows whether these are bytes in order, as from xxd, or words, as from "
            "xxd -e. Dump single bytes, with xxd -g1"
        )
    return swapped
