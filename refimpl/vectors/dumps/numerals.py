"""A text dump's tokens as values, each rounded once."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import NoReturn

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.bits import Array, as_uint
from refimpl.errors import InputError
from refimpl.formats import F32, F64
from refimpl.literals import parse_bits, value_of
from refimpl.vectors.dumps.packed import Packed
from refimpl.vectors.dumps.precision import SPELLING, spellings, with_bounds
from refimpl.vectors.dumps.request import Dump, Request

_MAX_TOKEN_CHARACTERS = 2000

_HEX_SUFFIXES = (".hex", ".mem", ".memh")
_NOT_HEX = re.compile(r"[^0-9a-fxz_\n]", re.IGNORECASE)
# A hex word that no one would write as a decimal: it has a letter that is no short exponent's.
_ONLY_HEX = re.compile(r"[a-df]|^e|e$|e\d{4}|e\d*e", re.MULTILINE | re.IGNORECASE)
_UNKNOWN_DIGIT = re.compile(r"(?:0x)?(?!0x)[0-9a-f_]*+[xz][0-9a-fxz_]*")
_PATTERN = re.compile(r"0x([0-9a-f_]+)(?:ul{0,2}|l{1,2})?")
_NOT_FINITE = re.compile(
    r"([-+]?)(?:(1\.#inf|\.?inf|infinity)|1\.#(?:ind|[qs]nan)|\.?[qs]?nan[qs]?)0*(?:e\+0+|f)?"
)
_SUFFIXED = re.compile(r"([-+]?(?:\d++\.?\d*|\.\d+))(?:[ed]([-+]?\d+))?[fh]?")
_HEX_FLOAT = re.compile(r"([-+]?0x(?=\.?[0-9a-f])[0-9a-f]*+\.?[0-9a-f]*p[-+]?\d+)f?")
_WHOLE = re.compile(r"([-+]?\d{1,20})(?:\.0*|u)?")


@dataclass
class Numerals:
    """One dump's values as text, and where in the file they are."""

    request: Request
    tokens: Packed
    lines: Array | None  # those that they are on; None for JSON, whose values go by position
    per_line: Array | int = 1
    column: str = ""

    def __post_init__(self) -> None:
        self.fmt = self.request.fmt or F32
        self.are_truths = self.request.accepts == "truths"

    def error_at(self, problem: str, position: int) -> InputError:
        if self.lines is not None:
            return self.request.error(problem, self.lines.repeat(self.per_line)[position])
        key = f" of {self.column!r}" if self.column else ""
        return self.request.error(f"value {position}{key}: {problem}")

    def parse(self) -> Dump:
        lengths = np.fromiter(map(len, self.tokens), np.int32, len(self.tokens))
        longest = int(lengths.max())
        if longest > _MAX_TOKEN_CHARACTERS:
            problem = f"is over the limit of {_MAX_TOKEN_CHARACTERS} characters for a number"
            self._refuse(int(lengths.argmax()), problem)
        if lengths.min() == 0:
            problem = "a cell is empty. If that is how a NaN was written, write nan instead"
            raise self.error_at(problem, int(lengths.argmin()))
        del lengths
        if (position := self.tokens.find(r"[^\x00-\x7f]")) is not None:
            self._refuse(position)
        if self.request.encoding == "bits":
            values = self._integers(-self.fmt.sign_mask, (1 << self.fmt.width) - 1)
        elif self._is_hex(longest):
            values = self._patterns()
        elif self.are_truths:
            values = self._integers(-1, 255)  # SIMD comparisons give -1, which the judge fails
        elif not self.fmt.is_float:
            values = self._integers(int(self.fmt.lowest), int(self.fmt.largest))
        else:
            return replace(self._floats(), column=self.column)
        return Dump(values, column=self.column)

    def _words(self) -> Iterator[str]:
        return chain.from_iterable(block.lower().split("\n") for block in self.tokens.blocks)

    def _refuse(self, position: int, problem: str | None = None) -> NoReturn:
        token = self.tokens[position].lower()
        if problem is None and _UNKNOWN_DIGIT.fullmatch(token):
            problem = "has an x or z digit: the simulator never drove this value, so it has no bits"
        if problem is None and token == "...":
            problem = "stands for values that were left out; print the whole array, or save it"
        problem = problem or f"is not a number that {self.fmt} can hold"
        raise self.error_at(f"{self.tokens[position][:40]!r} {problem}", position)

    def _is_hex(self, longest: int) -> bool:
        """Whether the tokens are all bit patterns, with or without 0x."""
        encoding, digits = self.request.encoding, 2 * self.fmt.size
        if encoding not in (None, "exact", "raw"):
            return encoding == "hex"
        tokens = self.tokens
        if tokens.matches(r"(?m)^0[xX]"):
            return all(t == "0" or _PATTERN.fullmatch(t) for t in self._words())
        if tokens.matches(_NOT_HEX):
            # One damaged word must be named itself, not the first good one.
            word = re.compile(f"(?i)[0-9a-f]{{{digits}}}")
            spread = tokens.spread(50)
            hexes = [t for t in spread if word.fullmatch(t) and _ONLY_HEX.search(t)]
            return 2 * len(hexes) > len(spread)
        if self.are_truths and not tokens.matches("[fF]"):
            return False
        if self.request.path.suffix.lower() in _HEX_SUFFIXES or tokens.matches(_ONLY_HEX):
            return True
        padded = tokens.matches(r"(?m)^0\d")
        if longest == digits and all(len(token) == digits or token == "0" for token in tokens):
            if tokens.matches("[eE]") or (padded and self.fmt.is_float):
                return True
            if padded or self.fmt.is_float:
                self._refuse(
                    next(at for at, token in enumerate(tokens) if token != "0"),
                    "may be a hex bit pattern or a decimal; pass --encoding hex or decimal",
                )
        return False

    def _hex_digits(self) -> Iterator[str]:
        for position, token in enumerate(self._words()):
            match = _PATTERN.fullmatch(token if token.startswith("0x") else "0x" + token)
            if match is None or not match[1].strip("_"):
                self._refuse(position)
            word = match[1].replace("_", "")
            yield word.lstrip("0").zfill(2) if self.are_truths else word

    def _patterns(self) -> Array:
        words, digits = Packed(self._hex_digits()), 2 * self.fmt.size
        lengths = np.fromiter(map(len, words), np.int16, len(words))
        stated = self.request.encoding == "hex" or not self.fmt.is_float
        # %x drops leading zeros, but then not just those that leave another type's width.
        widths = set(np.unique(lengths).tolist()) - {1}
        if len(widths) > 1 and widths <= {4, 8, 16} and not stated:
            self._refuse(
                int((lengths == min(widths)).argmax()),
                f"has {min(widths)} hex digits, but others have {max(widths)}: it is cut short, or "
                "the dump mixes types. Put each type's rows in a file of their own, or pass "
                "--encoding hex if leading zeros were dropped",
            )
        if lengths.max() > digits or (lengths.max() < digits and not stated):
            self._refuse(
                int(lengths.argmax()),
                f"has {lengths.max()} hex digits, but a bit pattern of {self.fmt} has {digits}: "
                "the dump looks like another type",
            )
        # A zero-padded dump has no short words, so one there has lost digits.
        if lengths.min() < lengths.max() == digits and words.matches(r"(?m)^0."):
            problem = f"is cut short: other bit patterns here have {digits} digits"
            self._refuse(int((lengths < digits).argmax()), problem)
        return self.fmt.from_bits(np.fromiter((int(word, 16) for word in words), self.fmt.uint))

    def _integers(self, least: int, most: int) -> Array:
        bits = np.empty(len(self.tokens), self.fmt.uint)
        for position, token in enumerate(self._words()):
            value = int(token) if token.isdigit() else self._integer(position, token)
            if not least <= value <= most:
                self._refuse(position, f"is outside {least} to {most}: it looks like another type")
            bits[position] = value % (1 << self.fmt.width)
        return self.fmt.from_bits(bits)

    def _integer(self, position: int, token: str) -> int:
        if match := _WHOLE.fullmatch(token):
            return int(match[1])
        if self.are_truths and token in ("false", "true"):
            return int(token == "true")
        if (match := _PATTERN.fullmatch(token)) and len(match[1]) == 2 * self.fmt.size:
            return int(self.fmt.from_bits(int(match[1].replace("_", "") or "0", 16)))
        if match := re.fullmatch(r"[-+]?\d\.(\d+)e\+?(\d{1,2})", token):
            if len(match[1]) < int(match[2]) and not self.are_truths:
                self._refuse(position, "has too few digits to give an integer exactly")
            if float(token).is_integer():
                return int(float(token))
        return self._refuse(position)

    def _floats(self) -> Dump:
        if (position := self.tokens.find("_")) is not None:  # float() would take 1_0 as ten
            self._refuse(position)
        values = np.empty(len(self.tokens), self.fmt.dtype)
        written = np.zeros(values.size, SPELLING)
        start = 0
        for block in self.tokens.blocks:
            words = block.lower().split("\n")
            part = slice(start, start + len(words))
            values[part] = self._rounded(words, start, written[part])
            start = part.stop
        if self.fmt.size == 1 and self.request.encoding in (None, "raw"):
            self._refuse_bytes_as_values(values, written["wide"])
        dump = with_bounds(self.request, values, written, self.tokens, is_json=self.lines is None)
        overflows = written["is_decimal"] & (
            (as_uint(values) & self.fmt.magnitude_mask) == self.fmt.overflow_bits
        )
        if overflows.any():
            self._beyond_range(int(overflows.argmax()))
        return dump

    def _refuse_bytes_as_values(self, values: Array, wide: Array) -> None:
        """C prints an fp8's bits as it does any byte, and every byte is within fp8's range."""
        if self.tokens.matches(r"(?m)^(?!-?\d{1,3}\.?$)") or wide.min() < -128 or wide.max() > 255:
            return
        if (inexact := widen(values) != wide).any():
            self._refuse(
                int(inexact.argmax()),
                f"is no value of {self.fmt}, and every number here could be a byte. Pass "
                "--encoding bits if they are bit patterns, or --encoding decimal to round them",
            )

    def _beyond_range(self, position: int) -> NoReturn:
        self._refuse(position, f"is beyond {self.fmt}'s range: it looks like another type")

    def _rounded(self, words: list[str], start: int, written: Array) -> Array:
        """The values of the tokens from `start` on. Fills in how the decimals are `written`."""
        fmt = self.fmt
        exact: dict[int, int] = {}  # the bits of the tokens that are in hex
        try:
            wide = np.array(list(map(float, words)))
        except ValueError:
            for at, word in enumerate(words):
                if "x" in word:
                    exact[at] = self._hex_value(start + at, word)
                words[at] = "nan" if at in exact else self._usual(start + at, word)
            wide = np.array(list(map(float, words)))
        values = narrow(wide, fmt).copy()
        bits, nans = as_uint(values), np.isnan(wide)
        bits[nans] = np.signbit(wide[nans]).astype(fmt.uint) * fmt.sign_mask | fmt.nan_bits
        if not fmt.has_infinity and (beyond := fmt.is_nan(values) & ~nans).any():
            self._beyond_range(start + int(beyond.argmax()))
        # float64 came first. That second rounding can matter only exactly on a midpoint.
        if fmt.size < 8:
            with np.errstate(all="ignore"):
                below, above = (narrow(np.nextafter(wide, end), fmt) for end in (-np.inf, np.inf))
            midpoints = (as_uint(below) != as_uint(above)) & (wide != 0) & np.isfinite(wide)
            for at in np.flatnonzero(midpoints).tolist():
                bits[at] = self._bits(start + at, words[at])
        bits[list(exact)] = list(exact.values())
        for at in np.flatnonzero(np.isinf(wide)).tolist():
            if "inf" not in words[at]:
                self._beyond_range(start + at)
        written[np.isfinite(wide)] = spellings(words, wide)
        return values

    def _bits(self, position: int, literal: str) -> int:
        try:
            return parse_bits(literal, self.fmt)
        except InputError as error:
            raise self.error_at(str(error), position) from None

    def _hex_value(self, position: int, token: str) -> int:
        """The bits of a pattern or a hex float."""
        fmt = self.fmt
        if match := _PATTERN.fullmatch(token):
            return self._bits(position, "0x" + match[1])
        if (match := _HEX_FLOAT.fullmatch(token)) is None:
            self._refuse(position)
        bits = self._bits(position, match[1])
        if bits & fmt.magnitude_mask == fmt.overflow_bits:
            self._beyond_range(position)
        may_round = self.request.fmt is not None and self.request.type_is_stated
        if not may_round and value_of(bits, fmt) != float.fromhex(match[1]):
            self._refuse(
                position,
                f"has more bits than {fmt} holds. Pass --dtype {F64} if that is its type, "
                f"or --dtype {fmt} to round it",
            )
        return bits

    def _usual(self, position: int, token: str) -> str:
        """A decimal, an infinity or a NaN, spelt as Python reads it."""
        if match := _SUFFIXED.fullmatch(token):
            return match[1] + (f"e{match[2]}" if match[2] else "")
        if match := _NOT_FINITE.fullmatch(token):
            return match[1] + ("inf" if match[2] else "nan")
        if token.lstrip("+-").startswith("1.#"):
            self._refuse(position, "is an infinity or a NaN, cut too short to tell which")
        return self._refuse(position)
