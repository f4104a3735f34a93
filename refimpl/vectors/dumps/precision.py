"""Whether a dump's decimals fix the bits and, if not, what each could have been.

A decimal such as 0.5 is exact if someone typed it and stands for a range if %g printed it. Only
the file as a whole shows which.
"""

import math
from dataclasses import dataclass
from decimal import Decimal
from itertools import compress

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.bits import Array, as_uint
from refimpl.formats import Format
from refimpl.literals import parse_bits
from refimpl.ops.truth import ulp_of
from refimpl.vectors.dumps.base import Request

_NUMPY_PLACES = 8
_MANY = 8  # this many distinct values that stop at the same digit were cut there by a program
_PRINTF_DIGITS = 6
_SAMPLED = 256
_FAR = 400  # a power of ten beyond every format
_POWERS = np.array([float(f"1e{exponent}") for exponent in range(-_FAR, _FAR + 1)])


@dataclass(frozen=True)
class _Digits:
    """How each decimal is written."""

    tokens: list[str]
    wide: Array
    count: Array  # significant digits, trailing zeros included
    padding: Array  # trailing zeros after the point
    last: Array  # the power of ten of the last digit
    scientific: Array


def digits_needed(fmt: Format) -> int:
    """The significant decimal digits that tell any two values apart."""
    return 1 + math.ceil(fmt.precision * 0.30103)


@np.errstate(all="ignore")
def decimal_bounds(
    request: Request, fmt: Format, tokens: list[str], wide: Array, values: Array, decimals: Array
) -> tuple[tuple[Array, Array] | None, tuple[str, ...]]:
    """The bounds of `values` and a note on them, if the `decimals` among them are too short.

    A decimal that rounded up past the largest value is put right in `values`.
    """
    # One flag serves every file of a command, and outputs are never exact by decree.
    if (request.encoding == "exact" and request.role == "input") or not decimals.any():
        return None, ()
    digits = _measure(list(compress(tokens, decimals.tolist())), wide[decimals])
    places, significant = _print_format(digits, fmt, is_input=request.role == "input")
    if places is None and significant is None:
        return None, ()
    size = np.abs(digits.wide)
    outward = inward = np.zeros(size.shape)
    if significant is not None:
        unit = digits.last + digits.count - significant
        outward = np.where(size == 0, 0.0, _power(unit) / 2)
        # Just under a power of ten, the last digit is worth a tenth as much.
        inward = np.where(size == _power(unit + significant - 1), outward / 10, outward)
    if places is not None:
        outward, inward = (np.maximum(half, _power(-places) / 2) for half in (outward, inward))

    # Magnitudes' bits count in step with the values. The slack covers float64's own rounding.
    nearest = np.minimum(as_uint(values[decimals]) & fmt.magnitude_mask, fmt.infinity_bits - 1)
    floor = np.maximum(np.nextafter(size - inward, 0), 0) * (inward < size)
    ceiling = np.nextafter(size + outward, np.inf)
    least, most = as_uint(narrow(floor, fmt)), as_uint(narrow(ceiling, fmt))
    least = least + (widen(fmt.from_bits(least)) < floor)
    most = most - ((widen(fmt.from_bits(most)) > ceiling) | (most == fmt.infinity_bits))
    in_range = floor <= fmt.largest
    settled = (2 * outward < np.spacing(size) / 2) | (outward == 0)  # too fine even for float64
    least = np.where(settled, nearest, np.minimum(least, nearest))
    most = np.where(settled, nearest, np.maximum(most, nearest))

    sign = as_uint(values[decimals]) & fmt.sign_mask
    as_uint(values)[np.flatnonzero(decimals)[in_range]] = (nearest | sign)[in_range]
    loose = least != most
    if not loose.any():
        return None, ()
    low, high = values.copy(), values.copy()
    as_uint(low)[decimals] = np.where(sign, most, least) | sign
    as_uint(high)[decimals] = np.where(sign, least, most) | sign
    effect = "each stands for every value that would print so"
    if request.role == "input":
        effect = "a device's outputs cannot be judged by them, unless it read this very text"
    note = (
        f"{request.path}: {loose.sum():,} of {values.size:,} decimals, such as "
        f"{digits.tokens[int(loose.argmax())]}, are too short to fix the bits of {fmt}; {effect}. "
        f"Print with %a or %.{digits_needed(fmt)}g."
    )
    return (low, high), (note,)


def _power(exponents: Array | int) -> Array:
    return np.asarray(_POWERS[np.clip(exponents, -_FAR, _FAR) + _FAR])


def _measure(tokens: list[str], wide: Array) -> _Digits:
    rows = []
    for token in tokens:
        mantissa, scientific, exponent = token.partition("e")
        whole, _, fraction = mantissa.partition(".")
        power = max(-2 * _FAR, min(int(exponent), 2 * _FAR)) if exponent else 0
        count = len((whole + fraction).lstrip("+-0"))
        padding = len(fraction) - len(fraction.rstrip("0"))
        rows += [count, padding, power - len(fraction), len(scientific)]
    count, padding, last, marked = np.array(rows).reshape(-1, 4).T
    return _Digits(tokens, wide, count, padding, last, marked > 0)


def _print_format(digits: _Digits, fmt: Format, *, is_input: bool) -> tuple[int | None, int | None]:
    """The decimal places and the significant digits at which the values were cut, if they were.

    People type inputs far more often than outputs, so an input needs more evidence.
    """
    needed, most, finest = digits_needed(fmt), int(digits.count.max()), int(digits.last.min())
    nonzero = digits.count > 0

    def inexact(where: Array) -> int:
        return sum(not _is_value(token, fmt) for token in _spread(digits, where))

    # %f and %e write every value to the same length.
    fixed = finest <= -2 and not digits.scientific.any() and (digits.last == finest).all()
    scientific = most >= 3 and digits.scientific.all() and (digits.count[nonzero] == most).all()
    if fixed or scientific:
        padded = bool(digits.padding.any())
        if is_input:
            to_the_end = inexact(digits.padding == 0)
            cut = to_the_end >= _MANY or (padded and to_the_end > 0 and most >= _PRINTF_DIGITS)
        else:
            cut = padded or inexact(nonzero) > 0
        if cut and (padded or most < needed - 1 or not _is_shortest(digits, nonzero, fmt)):
            return (-finest, None) if fixed else (None, most)
        return None, None

    # NumPy's printing and round(x, n) stop at a decimal place, and drop trailing zeros.
    stopped = (digits.last == finest) & (digits.count <= min(most, needed) - 2) & nonzero
    places = -finest if finest <= -4 and inexact(stopped) >= _MANY else None
    if finest == -_NUMPY_PLACES and not is_input and _ends_too_soon(digits, fmt):
        places = _NUMPY_PLACES

    # %g stops at a number of digits. Whole numbers may be written out in full beyond that.
    counted = digits.count - digits.padding
    most = int(counted.max())
    longest = counted == most
    # Three digits down to one decimal place are a grid of inputs, such as 0.01, 0.02, ...
    is_grid = is_input and most == 3 and np.unique(digits.last[longest]).size < 3
    if most >= needed or most < 3 or is_grid:
        cut = False
    elif most == needed - 1:
        cut = not _is_shortest(digits, longest, fmt)
    elif most == _PRINTF_DIGITS and not is_input:
        cut = inexact(nonzero) > 0 or bool((longest & digits.scientific).any())
    else:
        cut = inexact(longest) >= _MANY
    return places, most if cut and places is None else None


def _ends_too_soon(digits: _Digits, fmt: Format) -> bool:
    """Whether values with a finer ULP than NumPy's last place are unlikely all to stop there."""
    sizes = np.unique(np.abs(digits.wide[digits.last == -_NUMPY_PLACES]))
    chances = np.minimum(ulp_of(sizes, fmt), 10.0**-_NUMPY_PLACES) * 10.0**_NUMPY_PLACES
    return bool(np.log(chances).sum() < np.log(0.2))


def _spread(digits: _Digits, where: Array) -> list[str]:
    """Some of these tokens, all of different values."""
    positions = np.flatnonzero(where)
    positions = positions[np.unique(digits.wide[positions], return_index=True)[1]]
    return [digits.tokens[at] for at in positions[:: max(1, positions.size // _SAMPLED)]]


def _value(token: str, fmt: Format) -> float:
    return float(widen(fmt.from_bits(parse_bits(token, fmt))))


def _is_value(token: str, fmt: Format) -> bool:
    """Whether this decimal is exactly one of the format's values."""
    value = _value(token, fmt)
    return value == 0 or (math.isfinite(value) and Decimal(token) == Decimal(value))


def _is_shortest(digits: _Digits, where: Array, fmt: Format) -> bool:
    """Whether none of these tokens could lose a digit and keep its value."""
    for token in _spread(digits, where):
        count = len(token.partition("e")[0].replace(".", "").strip("+-0"))
        value = _value(token, fmt)
        shorter = f"{value:.{max(count - 2, 0)}e}"
        if count > 1 and not _is_value(token, fmt) and _value(shorter, fmt) == value:
            return False
    return True
