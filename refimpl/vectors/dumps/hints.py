"""Telling a dump that was read in the wrong way from one that is simply wrong."""

from collections.abc import Iterator

import numpy as np

from refimpl.arithmetic import flat_slice, widen
from refimpl.bits import Array, as_uint
from refimpl.errors import InputError
from refimpl.files import PathLike
from refimpl.formats import BF16, F16, F32, F64, I32, U8, Format, format_of
from refimpl.ops import Op, rounded

_SAMPLE = 1 << 16
_PAIRS = 1 << 10
_CLOSE = 2.0**-5  # relative; a few bf16 steps, so that an inexact kernel is still recognised
_LEAST_EVIDENCE = 4  # distinct values


def wrong_length(path: PathLike, found: int, needed: int, fmt: Format) -> InputError:
    """The error for a dump of `found` values where `needed` were expected, with a likely cause."""
    if found == 0:
        return InputError(f"{path} is empty, but {needed:,} {fmt} values are needed")
    problem = "too short" if found < needed else "too long"
    cause = "it was cut off, or the run stopped early"
    if found > needed:
        cause = "it may have a header or padding, or come from other inputs"
    size, rest = divmod(found * fmt.size, needed)
    others = [each.name for each in (U8, F16, BF16, F32, I32, F64) if each.size == size]
    if others and not rest:
        ratio = {2: "twice", 0.5: "half"}.get(found / needed, f"{found / needed:g} times")
        cause = f"that is {ratio} the size, so it is probably another type ({' or '.join(others)})"
    if found > needed and found % needed == 0:
        cause += f"; if it is a table of {found // needed} columns, choose one with --column"
    return InputError(
        f"{path} is {problem}: it holds {found:,} {fmt} values, but {needed:,} are needed; {cause}"
    )


@np.errstate(all="ignore")
def misread_hint(values: Array, expected: Array) -> str | None:
    """Why failing `values` may be right but misread, or None.

    Another reading must match nearly everything that it changes, over several distinct values,
    where the plain reading matches almost nothing. Being wrong is never evidence by itself.
    """
    fmt = format_of(expected)
    if values.size != expected.size or values.dtype != expected.dtype or fmt is U8:
        return None
    values, expected = (np.array(flat_slice(x, 0, _SAMPLE)) for x in (values, expected))
    wanted = widen(expected)
    # Zeros, infinities and NaNs look alike in too many readings, and kernels flush tiny values.
    telling = np.isfinite(wanted) & (np.abs(wanted) >= (fmt.smallest_normal if fmt.is_float else 1))
    plain = _close(widen(values), wanted, fmt)
    for reading, source, hint in _readings(values, fmt):
        part = slice(reading.size)
        usable = telling[part]
        if source.is_float:
            size = np.abs(wanted[part])
            usable = usable & (size >= source.smallest_normal) & (size <= source.largest)
        matches = _close(reading, wanted[part], fmt) & usable
        gained, lost = matches & ~plain[part], plain[part] & usable & ~matches
        if (
            np.unique(wanted[part][gained]).size >= _LEAST_EVIDENCE
            and matches.sum() >= 0.75 * usable.sum()
            and gained.sum() >= 0.25 * usable.sum()
            and lost.sum() <= 0.05 * gained.sum()
        ):
            return hint
    return None


@np.errstate(all="ignore")
def both_misread_hint(op: Op, x: Array, y: Array) -> str | None:
    """Why a failing one-input dump may be right if its inputs are read in another way too."""
    fmt = format_of(x)
    x, y = (np.array(flat_slice(each, 0, _PAIRS)) for each in (x, y))

    def share_right(inputs: Array, outputs: Array) -> float:
        wanted, own = widen(rounded(op, [inputs])), format_of(inputs)
        # A kernel that copies its input looks the same in every reading.
        telling = np.isfinite(wanted) & (wanted != 0) & ~_close(widen(inputs), wanted, own)
        right = _close(widen(outputs), wanted, own)[telling]
        enough = np.unique(wanted[telling][right]).size >= 2 * _LEAST_EVIDENCE
        return float(right.mean()) if enough else 0.0

    plain = share_right(x, y)
    if plain < 0.5 and share_right(*(as_uint(v).byteswap().view(fmt.dtype) for v in (x, y))) > 0.95:
        return "both files look byte-swapped; pass the other --byte-order (big or little)"
    for other in (F16, BF16, F32, F64):
        # The top half of an f32 is its bf16, so those two readings can both look right.
        if other is fmt or x.nbytes % other.size or (plain >= 0.5 and other is not BF16):
            continue
        if share_right(x.view(other.dtype), y.view(other.dtype)) > 0.95:
            return f"both files look like another type, {other}, not {fmt}; pass --dtype {other}"
    return None


def _readings(values: Array, fmt: Format) -> Iterator[tuple[Array, Format, str]]:
    """The same bytes taken in other ways: as float64, with the type they came through."""
    bits = as_uint(values)
    yield (
        widen(bits.byteswap().view(fmt.dtype)),
        fmt,
        "the dump looks byte-swapped: its values fit with their bytes reversed. "
        "For a raw file, pass the other --byte-order (big or little), and --input-byte-order if "
        "a raw input's is not the same. In text a hex word is a number, so dump memory with "
        "xxd -e or od -t x4, not xxd -p",
    )
    for other in (F16, BF16, F32, F64, I32):
        if other is fmt:
            continue
        whole = bits[: bits.size - bits.size % max(1, other.size // fmt.size)]
        hint = f"the dump looks like another type: its values fit when read as {other}, not {fmt}"
        yield widen(whole.view(other.dtype)[: bits.size]), other, hint
    if fmt.is_float and fmt.size > 2:
        # The f32 nearest to a 32-bit pattern has lost only that pattern's last few bits.
        numbers = np.nan_to_num(widen(values)) % 2.0**fmt.width
        yield (
            widen(numbers.astype(fmt.uint).view(fmt.dtype)),
            fmt,
            f"the dump looks like another type: its numbers fit as {fmt} bit patterns written "
            "as integers. For a text file, pass --encoding bits",
        )


def _close(found: Array, wanted: Array, fmt: Format) -> Array:
    tolerance = _CLOSE if fmt.is_float else 2.0**-23
    return np.asarray(np.abs(found - wanted) <= tolerance * np.abs(wanted))
