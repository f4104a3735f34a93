"""True values: float64 first, and MPFR wherever its margin leaves an answer in doubt."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.arithmetic.rounding import to_odd, two_sum
from refimpl.arithmetic.special import settle_nans
from refimpl.bits import EXPBITS_DP64, Array, as_uint
from refimpl.errors import InputError
from refimpl.formats import F64, U8, Format, format_of
from refimpl.ops.op import Op

_PRECISION = 160  # bits; the hardest known f64 cases to round need about 120
_HAIR = 2.0**-900  # stands for an amount that has a sign but no size worth knowing
_REACH = 900  # binades; a value farther than this outside a format's range is held there
_FAR = 1 << 20  # an exponent beyond every format


@dataclass(frozen=True)
class Truth:
    """For each lane the true value is `value + offset * ulp`, to within `doubt` ULP.

    `value` is float64, and is infinite or NaN only where the true value is. `nearest` is the
    correctly rounded value in the format, and is never in doubt.
    """

    value: Array
    offset: Array
    ulp: Array
    doubt: Array
    nearest: Array

    def take(self, lanes: Array) -> "Truth":
        return Truth(*(getattr(self, each.name)[lanes] for each in fields(self)))

    def put(self, lanes: Array, part: "Truth") -> None:
        for each in fields(self):
            getattr(self, each.name)[lanes] = getattr(part, each.name)

    @property
    def is_zero(self) -> Array:
        return np.asarray((self.value == 0) & (self.offset == 0))


def ulp_of(value: Array, fmt: Format) -> Array:
    """The ULP of exact float64 values: the gap below at a power of two, the last gap past range."""
    magnitude = np.fmax(np.abs(value), fmt.smallest_normal * 2)
    binade = ((magnitude.view(np.uint64) - 1) & EXPBITS_DP64).view(np.float64)
    return np.asarray(np.minimum(binade, 2.0**fmt.emax) * 2.0**-fmt.fraction_bits)


@np.errstate(all="ignore")
def rounded(op: Op, inputs: Sequence[Array]) -> Array:
    """The correctly rounded results for 1-D typed inputs, with the same bits on every host."""
    x = inputs[0]
    fmt = format_of(x)
    if op.is_boolean or not fmt.is_float:
        assert op.estimate is not None
        result = op.estimate(*(widen(v) if fmt.size == 2 else v for v in inputs))
        return result.view(U8.dtype) if op.is_boolean else result
    if _needs_mpfr(op, fmt):
        return _with_nan_bits(op, x, settled(op, [x]).nearest)
    _, nearest, unsure = _estimate(op, x, fmt)
    if unsure.size:
        nearest[unsure] = settled(op, [x[unsure]]).nearest
    return _with_nan_bits(op, x, nearest)


def _with_nan_bits(op: Op, x: Array, nearest: Array) -> Array:
    """abs and neg only move a bit, so they keep even a signalling NaN."""
    fmt, bits = format_of(x), as_uint(x)
    if op.name in ("abs", "neg"):
        return fmt.from_bits(
            bits & fmt.magnitude_mask if op.name == "abs" else bits ^ fmt.sign_mask
        )
    return settle_nans(nearest, [x])


@np.errstate(all="ignore")
def true_values(op: Op, inputs: Sequence[Array]) -> Truth:
    """The truth for 1-D float arrays, as closely as its rounding needs."""
    x = inputs[0]
    fmt = format_of(x)
    if _needs_mpfr(op, fmt):
        truth = settled(op, [x])
    else:
        value, nearest, unsure = _estimate(op, x, fmt)
        doubt = np.full(x.size, op.margin * 2.0**fmt.precision)
        truth = Truth(value, np.zeros(x.size), ulp_of(value, fmt), doubt, nearest)
        if unsure.size:
            truth.put(unsure, settled(op, [x[unsure]]))
    return replace(truth, nearest=_with_nan_bits(op, x, truth.nearest))


def _needs_mpfr(op: Op, fmt: Format) -> bool:
    return op.estimate is None or (fmt is F64 and op.precise is not None)


def _estimate(op: Op, x: Array, fmt: Format) -> tuple[Array, Array, Array]:
    """The float64 value, its rounding, and the lanes where the margin spans two roundings."""
    assert op.estimate is not None
    value = op.estimate(widen(x))
    if op.margin == 0:
        return value, narrow(value, fmt), np.empty(0, np.intp)
    nearest, other = narrow(value * (1 - op.margin), fmt), narrow(value * (1 + op.margin), fmt)
    return value, nearest, np.flatnonzero(as_uint(nearest) != as_uint(other))


@np.errstate(all="ignore")
def settled(op: Op, inputs: Sequence[Array]) -> Truth:
    """The truth with no doubt left, from the op's asymptotes or else from MPFR."""
    x = inputs[0]
    fmt = format_of(x)
    distinct, place = np.unique(as_uint(x), return_inverse=True)
    wide = widen(distinct.view(fmt.dtype))
    side, slope, level = np.zeros((3, wide.size))
    for line in op.asymptotes:
        on = (wide >= line.low) & (wide <= line.high)
        side[on], slope[on], level[on] = line.side, line.scale, line.level

    # Each value is (high + low) * 2^exponent, so that it may lie outside float64's range.
    high, exponent = np.frexp(np.where(slope != 0, wide, level))
    high, shift = np.frexp(np.where(slope != 0, high * slope, high))
    exponent = exponent + shift
    vanishing = high == 0
    high[vanishing], exponent[vanishing] = side[vanishing] / 2, -_FAR
    low = side * _HAIR

    # A hair is nothing to the narrow formats, but can be most of an f64 ULP.
    lanes = np.flatnonzero((side == 0) | (fmt is F64))
    if lanes.size:
        found = _mpfr(op, wide[lanes])
        on_line = (found[0] == high[lanes]) & (found[2] == exponent[lanes])
        unresolved = (side[lanes] != 0) & (
            (on_line & (found[1] * side[lanes] <= 0)) | (found[0] == 0)
        )
        for target, source in zip((high, low, exponent), found, strict=True):
            target[lanes[~unresolved]] = source[~unresolved]
    return locate(high, low, exponent, fmt).take(place)


def _mpfr(op: Op, x: Array) -> tuple[Array, Array, Array]:
    import gmpy2

    assert op.precise is not None
    rows = []
    with gmpy2.context(precision=_PRECISION) as context:
        for value in x.tolist():
            context.clear_flags()
            result = _call(op, gmpy2.mpfr(value), gmpy2)
            if gmpy2.is_regular(result):
                exponent, part = gmpy2.frexp(result)
                high = float(part)
                rest = part - high
                low = float(rest)
                lost = gmpy2.cmp(rest, low)
                if abs(high) == 1:
                    high, low, exponent = high / 2, low / 2, exponent + 1
                rows.append((high, low, max(-_FAR, min(exponent, _FAR)), lost))
            elif context.overflow and gmpy2.is_infinite(result):
                rows.append((math.copysign(0.5, result), 0.0, _FAR, 0))
            elif context.underflow and gmpy2.is_zero(result):
                rows.append((math.copysign(0.5, result), 0.0, -_FAR, 0))
            else:
                rows.append((float(result), 0.0, 0, 0))
    table = np.array(rows, np.float64)
    # Rounding the second term to odd keeps a near tie from becoming an exact one.
    return table[:, 0], to_odd(table[:, 1].copy(), table[:, 3]), table[:, 2].astype(np.int32)


def _call(op: Op, x: Any, gmpy2: Any) -> Any:
    assert op.precise is not None
    try:
        return gmpy2.mpfr(op.precise(x))
    except (ArithmeticError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"the true value of {op.name} failed at {x}: {error}") from error


@np.errstate(all="ignore")
def locate(high: Array, low: Array, exponent: Array, fmt: Format) -> Truth:
    """Place (high + low) * 2^exponent on a format's grid; `high` is as `frexp` gives it."""
    ordinary = np.isfinite(high) & (high != 0)
    at_or_below_power = (np.abs(high) == 0.5) & (low * np.sign(high) <= 0)
    binade = np.where(ordinary, exponent - 1 - at_or_below_power, fmt.emin)
    unit = np.clip(binade, fmt.emin, fmt.emax) - fmt.fraction_bits
    ulp = np.ldexp(1.0, unit)
    shift = np.clip(exponent - unit, -_REACH, _REACH)
    steps, rest = np.ldexp(high, shift), np.ldexp(low, shift)

    whole = np.rint(steps)
    false_tie = (np.abs(steps - whole) == 0.5) & (rest != 0)
    whole = np.copysign(np.where(false_tie, steps + np.copysign(0.5, rest), whole), high)

    value = np.where(ordinary, np.clip(steps * ulp, -F64.largest, F64.largest), high)
    offset = np.where(ordinary, to_odd(*two_sum(steps - value / ulp, rest)), 0.0)
    return Truth(value, offset, ulp, np.zeros(high.size), narrow(whole * ulp, fmt))
