"""Whether a dump's decimals fix the bits and, if not, what each could have been.

A decimal such as 0.5 is exact if someone typed it and stands for a range if %g printed it. So there
are two questions. Where does the file as a whole show that its values were cut? That gives the
bounds, all of which must pass. And where, at the worst, may they have been cut? That gives the
doubt, all of which must fail.
"""

import math
from dataclasses import dataclass
from decimal import Decimal
from itertools import compress

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.bits import Array, as_uint
from refimpl.formats import Format, format_of
from refimpl.literals import parse_bits, value_of
from refimpl.vectors.dumps.packed import Packed
from refimpl.vectors.dumps.request import Dump, Request

# How a token is written.
SPELLING = np.dtype(
    [
        ("wide", "f8"),  # its value
        ("count", "i2"),  # significant digits, trailing zeros included
        ("padding", "i2"),  # trailing zeros after the point
        ("last", "i2"),  # the power of ten of the last digit
        ("scientific", "?"),
        ("is_decimal", "?"),  # and not hex, an infinity or a NaN
    ]
)

_MANY = 8  # this many distinct values that stop at the same digit were cut there by a program
_PRINTF_DIGITS = 6
_TYPED_DIGITS = 3  # inputs this short were chosen, not cut
_FEWEST_PLACES, _MOST_PLACES = 2, 15  # at which round() or pandas is asked to stop
_SAMPLED = 256
_BLOCK = 1 << 14
_FAR = 400  # a power of ten beyond every format
_POWERS = np.array([float(f"1e{exponent}") for exponent in range(-_FAR, _FAR + 1)])


@dataclass(frozen=True)
class _Cut:
    """A place at which printing stopped."""

    places: int | None = None  # after the point
    digits: int | None = None  # significant ones
    scientific: bool | None = None  # it holds only for the tokens with an exponent, or without


def _digits_needed(fmt: Format) -> int:
    """The significant decimal digits that tell any two values apart."""
    return 1 + math.ceil(fmt.precision * 0.30103)


def spellings(tokens: list[str], wide: Array) -> Array:
    """How each of the finite tokens is written."""
    rows = []
    for token, value in compress(zip(tokens, wide.tolist(), strict=True), np.isfinite(wide)):
        mantissa, scientific, exponent = token.partition("e")
        whole, _, fraction = mantissa.partition(".")
        power = max(-2 * _FAR, min(int(exponent), 2 * _FAR)) if exponent else 0
        count = len((whole + fraction).lstrip("+-0"))
        padding = len(fraction) - len(fraction.rstrip("0"))
        rows.append((value, count, padding, power - len(fraction), bool(scientific), True))
    return np.array(rows, SPELLING)


@np.errstate(all="ignore")
def with_bounds(
    request: Request, values: Array, written: Array, tokens: Packed, *, is_json: bool
) -> Dump:
    """The dump of `values`. A decimal that was rounded up past the largest value is put right."""
    fmt, is_input = format_of(values), request.role == "input"
    decimals = written if written["is_decimal"].all() else written[written["is_decimal"]]
    # One flag serves every file of a command, and outputs are never exact by decree.
    if (request.encoding == "exact" and is_input) or not decimals.size:
        return Dump(values)
    shown = _evident_cuts(decimals, fmt, is_input=is_input)
    possible = _possible_cuts(decimals, fmt, is_input=is_input, is_json=is_json)
    bounds = _ranges(values, written, shown)
    doubt = _ranges(values.copy(), written, shown + possible) if possible else None
    if is_json and not is_input:
        # JavaScript writes -0 as 0, and pandas, which stops at a decimal place, as 0.0.
        zeros = written["is_decimal"] & (as_uint(values) == 0)
        zeros &= (written["last"] == 0) | any(cut.places is not None for cut in possible)
        if zeros.any():
            doubt = doubt or (values.copy(), values.copy())
            as_uint(doubt[0])[zeros] = fmt.sign_mask
    if bounds is not None:
        loose = as_uint(bounds[0]) != as_uint(bounds[1])
        effect = "each stands for every value that would print so"
        if is_input:
            effect = "a device's outputs cannot be judged by them, unless it read this very text"
        request.note(
            f"{loose.sum():,} of {values.size:,} decimals, such as "
            f"{tokens[int(loose.argmax())]}, are too short to fix the bits of {fmt}; {effect}. "
            f"Print with %a or %.{_digits_needed(fmt)}g"
        )
    return Dump(values, bounds, doubt=doubt, too_fine=_is_too_fine(decimals, fmt))


def _evident_cuts(decimals: Array, fmt: Format, *, is_input: bool) -> list[_Cut]:
    """Where the file shows that its values were cut.

    People type inputs far more often than outputs, so an input needs more evidence.
    """
    count, padding, last = decimals["count"], decimals["padding"], decimals["last"]
    needed, most, finest = _digits_needed(fmt), int(count.max()), int(last.min())
    nonzero = count > 0

    def inexact(where: Array) -> int:
        return sum(not _is_value(token, fmt) for token in _spread(decimals, where))

    # %f and %e write every value to the same length.
    fixed = finest <= -2 and not decimals["scientific"].any() and (last == finest).all()
    scientific = most >= 3 and decimals["scientific"].all() and (count[nonzero] == most).all()
    if fixed or scientific:
        padded = bool(padding.any())
        if is_input:
            to_the_end = inexact(padding == 0)
            cut = to_the_end >= _MANY or (padded and to_the_end > 0 and most >= _PRINTF_DIGITS)
        else:
            cut = padded or inexact(nonzero) > 0
        if cut and (padded or most < needed - 1 or not _is_shortest(decimals, nonzero, fmt)):
            return [_Cut(places=-finest) if fixed else _Cut(digits=most)]
        return []

    # NumPy's printing and round(x, n) stop at a decimal place, and drop trailing zeros.
    stopped = (last == finest) & (count <= min(most, needed) - 2) & nonzero
    if finest <= -4 and inexact(stopped) >= _MANY:
        return [_Cut(places=-finest)]

    # %g stops at a number of digits. Whole numbers may be written out in full beyond that.
    counted = count - padding
    most = int(counted.max())
    longest = counted == most
    # Three digits down to one decimal place are a grid of inputs, such as 0.01, 0.02, ...
    is_grid = is_input and most == 3 and np.unique(last[longest]).size < 3
    if most >= needed or most < 3 or is_grid:
        cut = False
    elif most == needed - 1:
        cut = not _is_shortest(decimals, longest, fmt)
    elif most == _PRINTF_DIGITS and not is_input:
        cut = inexact(nonzero) > 0 or bool((longest & decimals["scientific"]).any())
    else:
        cut = inexact(longest) >= _MANY
    return [_Cut(digits=most)] if cut else []


def _possible_cuts(decimals: Array, fmt: Format, *, is_input: bool, is_json: bool) -> list[_Cut]:
    """The coarsest ways of printing that could have written this file."""
    count, padding, last = decimals["count"], decimals["padding"], decimals["last"]
    needed, size = _digits_needed(fmt), decimals["wide"]
    # The zero of 2.0 says nothing. Any other trailing zero shows a digit that was computed.
    is_padded = ((padding > 0) & (decimals["scientific"] | (last != -1))).any()
    if not is_padded:
        count, last = count - padding, last + padding
    most = int(count.max())
    if is_input and (
        most <= _TYPED_DIGITS or all(_is_value(t, fmt) for t in _spread(decimals, count > 0))
    ):
        return []
    # pandas and spreadsheets give fewer digits where they write an exponent.
    cuts = [
        _Cut(digits=int(count[kind].max()), scientific=scientific)
        for scientific in (False, True)
        if (kind := (decimals["scientific"] == scientific) & (count > 0)).any()
        and count[kind].max() < needed
    ]
    # pandas' JSON stops at a decimal place, except for values that are tinier than any.
    is_tiny = is_json and (size != 0) & (np.abs(size) < 10.0**-_MOST_PLACES)
    places = -int(last.min(initial=0, where=np.logical_not(is_tiny)))
    # Many values that stop short of that place, at enough digits, were not cut to a place.
    early = (count == most) & (last > -places)
    has_enough_digits = (
        needed <= most <= _MOST_PLACES
        and len(_spread(decimals, early)) >= _MANY
        and not _is_shortest(decimals, early, fmt)
        and not is_json
    )
    is_fixed = is_padded or (decimals.size > 1 and (last == last[0]).all())
    if most <= 0 and places == 0 and decimals.size >= _MANY:
        # Nothing but zeros. A bare 0 is then zero itself, and round() writes 0.0.
        return cuts + [_Cut(places=_FEWEST_PLACES)] * bool(is_json or decimals["padding"].any())
    if is_fixed or (places <= _MOST_PLACES and not has_enough_digits):
        cuts.append(_Cut(places=places))
    return cuts


def _ranges(values: Array, written: Array, cuts: list[_Cut]) -> tuple[Array, Array] | None:
    """The least and greatest value that each could have been, unless all are the same."""
    if not cuts:
        return None
    low, high = values.copy(), values.copy()
    for start in range(0, values.size, _BLOCK):
        at = start + np.flatnonzero(written["is_decimal"][start : start + _BLOCK])
        values[at], low[at], high[at] = _printing_alike(values[at], written[at], cuts)
    return None if np.array_equal(as_uint(low), as_uint(high)) else (low, high)


def _printing_alike(values: Array, decimals: Array, cuts: list[_Cut]) -> tuple[Array, Array, Array]:
    """The nearest, least and greatest values that would print as these decimals."""
    fmt, size = format_of(values), np.abs(decimals["wide"])
    outward = inward = np.zeros(size.shape)
    for cut in cuts:
        if cut.places is not None:
            # 0e+00 is zero itself, and a token that goes past this place was not cut there.
            applies = decimals["last"] + decimals["padding"] >= -cut.places
            half = lower = (
                _power(-cut.places) / 2 * (applies & ~(decimals["scientific"] & (size == 0)))
            )
        else:
            applies = size != 0
            if cut.scientific is not None:
                applies &= decimals["scientific"] == cut.scientific
            first = decimals["last"] + decimals["count"] - 1
            half = _power(first + 1 - cut.digits) / 2 * applies
            # Just under a power of ten, the last digit is worth a tenth as much.
            lower = np.where(size == _power(first), half / 10, half)
        outward, inward = np.maximum(outward, half), np.maximum(inward, lower)

    # Magnitudes' bits count in step with the values. The slack covers float64's own rounding.
    sign, magnitude = as_uint(values) & fmt.sign_mask, as_uint(values) & fmt.magnitude_mask
    nearest = np.minimum(magnitude, fmt.overflow_bits - 1)
    floor = np.maximum(np.nextafter(size - inward, 0), 0) * (inward < size)
    ceiling = np.nextafter(size + outward, np.inf)
    least, most = as_uint(narrow(floor, fmt)), as_uint(narrow(ceiling, fmt))
    least = least + (widen(fmt.from_bits(least)) < floor)
    most = most - ((widen(fmt.from_bits(most)) > ceiling) | (most == fmt.overflow_bits))
    settled = (2 * outward < np.spacing(size) / 2) | (outward == 0)  # too fine even for float64
    least = np.where(settled, nearest, np.minimum(least, nearest))
    most = np.where(settled, nearest, np.maximum(most, nearest))
    return (
        fmt.from_bits(np.where(floor <= fmt.largest, nearest, magnitude) | sign),
        fmt.from_bits(np.where(sign, most, least) | sign),
        fmt.from_bits(np.where(sign, least, most) | sign),
    )


def _is_too_fine(decimals: Array, fmt: Format) -> bool:
    """Whether some long decimal is further from every value of `fmt` than its last digit."""
    long = decimals[:: max(1, decimals.size // _BLOCK)]
    long = long[long["count"] > _digits_needed(fmt)]
    wide = long["wide"]
    slack = np.maximum(_power(long["last"] + long["padding"]), np.abs(wide) * 2.0**-48)
    is_whole = long["last"] + long["padding"] >= 0  # 1e20 may be written out with zeros
    return bool(((np.abs(widen(narrow(wide, fmt)) - wide) > slack) & ~is_whole).any())


def _power(exponents: Array | int) -> Array:
    return np.asarray(_POWERS[np.clip(exponents, -_FAR, _FAR) + _FAR])


def _spread(decimals: Array, where: Array) -> list[str]:
    """Some of these decimals, all of different values."""
    positions = np.flatnonzero(where)
    positions = positions[:: max(1, positions.size // _BLOCK)]
    positions = positions[np.unique(decimals["wide"][positions], return_index=True)[1]]
    chosen = decimals[positions[:: max(1, positions.size // _SAMPLED)]]
    digits = np.clip(chosen["count"] - chosen["padding"], 1, 800)
    return [f"{value:.{count - 1}e}" for value, count in zip(chosen["wide"], digits, strict=True)]


def _value(token: str, fmt: Format) -> float:
    return value_of(parse_bits(token, fmt), fmt)


def _is_value(token: str, fmt: Format) -> bool:
    """Whether this decimal is exactly one of the format's values."""
    value = _value(token, fmt)
    return value == 0 or (math.isfinite(value) and Decimal(token) == Decimal(value))


def _is_shortest(decimals: Array, where: Array, fmt: Format) -> bool:
    """Whether none of these tokens could lose a digit and keep its value."""
    for token in _spread(decimals, where):
        count = len(token.partition("e")[0].replace(".", "").strip("+-0"))
        value = _value(token, fmt)
        shorter = f"{value:.{max(count - 2, 0)}e}"
        if count > 1 and not _is_value(token, fmt) and _value(shorter, fmt) == value:
            return False
    return True
