"""Telling a dump that was read in the wrong way from one that is simply wrong."""

from collections.abc import Iterator, Sequence

import numpy as np

from refimpl.arithmetic import flat_slice, widen
from refimpl.bits import Array, as_uint
from refimpl.errors import InputError
from refimpl.files import PathLike
from refimpl.formats import BF16, FLOATS, NUMBERS, Format, format_of
from refimpl.ops import Call, rounded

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
    others = [each.name for each in NUMBERS if each.size == size]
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
    if values.size != expected.size or values.dtype != expected.dtype:
        return None
    values, expected = (np.array(flat_slice(x, 0, _SAMPLE)) for x in (values, expected))
    wanted = widen(expected)
    # Zeros, infinities and NaNs look alike in too many readings, and kernels flush tiny values.
    telling = np.isfinite(wanted) & (np.abs(wanted) >= (fmt.smallest_normal if fmt.is_float else 1))
    if not fmt.is_float:  # an end of the range may only stand in for a result that has none
        telling &= (fmt.lowest < wanted) & (wanted < fmt.largest)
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
def both_misread_hint(
    call: Call, inputs: Sequence[Array], output: Array, *, type_is_stated: bool
) -> str | None:
    """Why a failing dump may be right if its inputs are read in another way too."""
    buffers = [np.array(flat_slice(each, 0, _PAIRS)) for each in (*inputs, output)]
    files = "both files" if len(inputs) == 1 else "all the files"
    plain = _share_right(call, buffers)
    swapped = [as_uint(x).byteswap().view(x.dtype) for x in buffers]
    if plain < 0.5 and _share_right(call, swapped) > 0.95:
        return f"{files} look byte-swapped; pass the other --byte-order (big or little)"
    if call.has_own_output:
        return None
    # Adding floats as the integers that C stores them in is a kernel's fault, not a reading's.
    for other in FLOATS if type_is_stated else NUMBERS:
        if other is call.storage or buffers[0].nbytes % other.size:
            continue
        views = [x.view(other.dtype) for x in buffers]
        if plain >= 0.5:
            if other is not BF16:
                continue
            # The top half of an f32 is its bf16, so only the low halves can tell the two apart.
            views = [x[::2].copy() for x in views]
        try:
            retyped = Call(call.op, other, params=call.spelt_params())
        except InputError:
            continue
        if _share_right(retyped, views) > 0.95:
            return (
                f"{files} look like another type, {other}, not {call.storage}; pass --dtype {other}"
            )
    return None


def _share_right(call: Call, buffers: Sequence[Array]) -> float:
    """How many of the telling outputs, in the last buffer, fit this call; 0 if too few tell."""
    *inputs, output = buffers
    wanted, fmt = widen(rounded(call.op, inputs, call.output)), call.output
    right = _close(widen(output), wanted, fmt)
    sizeable = np.isfinite(wanted) & (wanted != 0)
    # A kernel that copies an input looks the same in every reading.
    changed = [np.isfinite(wanted) & ~_close(widen(x), wanted, fmt) for x in inputs]
    if call.op.is_conversion:
        changed = []

    def enough(values: Array, lanes: Array) -> bool:
        return np.unique(values[lanes & right]).size >= 2 * _LEAST_EVIDENCE

    telling = np.logical_and.reduce([sizeable, *changed])
    if enough(wanted, telling):
        return float(right[telling].mean())
    # relu and max only choose. Every choice must be right then, and each made many times.
    chooses = all(enough(widen(x), lanes) for x, lanes in zip(inputs, changed, strict=False))
    return float(chooses and enough(wanted, sizeable) and right[np.isfinite(wanted)].all())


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
    for other in NUMBERS:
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
