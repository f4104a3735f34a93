"""True values: float64 or pairs of them first, and MPFR wherever that leaves a doubt."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.arithmetic.rounding import to_odd, two_sum
from refimpl.arithmetic.special import flushed, settle_nans
from refimpl.bits import EXPBITS_DP64, Array, as_uint
from refimpl.formats import F64, U8, Format, format_of
from refimpl.ops.op import Op
from refimpl.ops.precise import digits_of, is_under
from refimpl.ops.wide import wide_pass
from refimpl.ops.wide.digits import Digits, clamped, kept

_REACH = 900  # binades; a value farther than this outside a format's range is held there


@dataclass(frozen=True)
class Truth:
    """For each lane the true value is `value + offset * ulp`, to within `doubt` ULP.

    `value` is float64, and is infinite or NaN only where the true value is. `nearest` is the
    correctly rounded value in the format, and is never in doubt. Where a lane is not `known`, no
    result is right or wrong, and `nearest` is only a stand-in.
    """

    value: Array
    offset: Array
    ulp: Array
    doubt: Array
    nearest: Array
    known: Array

    @classmethod
    def blank(cls, size: int, fmt: Format) -> "Truth":
        """Lanes that are not known yet."""
        value, offset, doubt = np.zeros((3, size))
        nearest, known = np.zeros(size, fmt.dtype), np.zeros(size, bool)
        return cls(value, offset, np.ones(size), doubt, nearest, known)

    def take(self, lanes: Array | slice) -> "Truth":
        return Truth(*(getattr(self, each.name)[lanes] for each in fields(self)))

    def put(self, lanes: Array | slice, part: "Truth") -> None:
        for each in fields(self):
            getattr(self, each.name)[lanes] = getattr(part, each.name)

    @property
    def is_zero(self) -> Array:
        return np.asarray((self.value == 0) & (self.offset == 0))


def ulp_of(value: Array, fmt: Format) -> Array:
    """The ULP of exact float64 values: the gap below at a power of two, the last gap past range."""
    if not fmt.is_float:
        return np.ones(np.shape(value))
    magnitude = np.fmax(np.abs(value), fmt.smallest_normal * 2)
    binade = ((magnitude.view(np.uint64) - 1) & EXPBITS_DP64).view(np.float64)
    return np.asarray(np.minimum(binade, 2.0**fmt.emax) * 2.0**-fmt.fraction_bits)


def _output_of(op: Op, inputs: Sequence[Array], output: Format | None) -> Format:
    return output or op.result or format_of(inputs[0])


@np.errstate(all="ignore")
def rounded(
    op: Op, inputs: Sequence[Array], output: Format | None = None, *, flushes: bool = False
) -> Array:
    """The correctly rounded results for 1-D typed inputs, with the same bits on every host.

    With `flushes`, subnormal operands count as zero, and so do results that are tiny unrounded.
    """
    storage, fmt = format_of(inputs[0]), _output_of(op, inputs, output)
    if fmt is storage and fmt.is_float and op.on_bits:
        return fmt.from_bits(op.on_bits(fmt, *map(as_uint, inputs)))
    if flushes:
        inputs = list(map(flushed, inputs))
    if op.truth:
        nearest = _or_nan(op.truth(inputs, fmt, False))
    elif op.is_boolean or (op.wraps and fmt is storage and not fmt.is_float):
        assert op.estimate is not None
        result = op.estimate(
            *(widen(x) if storage.is_float and x.itemsize < 4 else x for x in inputs)
        )
        return result.view(U8.dtype) if op.is_boolean else result
    elif _is_wide(op, storage, fmt):
        nearest = _wide_nearest(op, inputs, fmt)
    else:
        _, nearest, _, unsure = _estimate(op, inputs, fmt)
        if unsure.size:
            nearest[unsure] = settled(op, [x[unsure] for x in inputs], fmt).nearest
    nearest = settle_nans(nearest, inputs)
    return _flush_tiny(op, inputs, nearest) if flushes and fmt.is_float else nearest


def _or_nan(truth: Truth) -> Array:
    """A float that is not known is no number, rather than a guess."""
    fmt = format_of(truth.nearest)
    if not fmt.is_float or truth.known.all():
        return truth.nearest
    return fmt.from_bits(np.where(truth.known, as_uint(truth.nearest), fmt.nan_bits))


def _flush_tiny(op: Op, inputs: Sequence[Array], nearest: Array) -> Array:
    fmt, result = format_of(nearest), flushed(nearest)
    bits = as_uint(result)
    lanes = np.flatnonzero((bits & fmt.magnitude_mask) == fmt.fraction_mask + 1)
    if lanes.size and op.truth:
        truth = settled(op, [x[lanes] for x in inputs], fmt)
        excess = (np.abs(truth.value) - fmt.smallest_normal) / truth.ulp
        bits[lanes[excess + truth.offset * np.sign(truth.value) < 0]] &= fmt.sign_mask
    elif lanes.size:
        bits[lanes[is_under(op, [x[lanes] for x in inputs], fmt.smallest_normal)]] &= fmt.sign_mask
    return result


@np.errstate(all="ignore")
def true_values(op: Op, inputs: Sequence[Array], output: Format | None = None) -> Truth:
    """The truth for 1-D typed inputs, as closely as its rounding needs."""
    storage, fmt, size = format_of(inputs[0]), _output_of(op, inputs, output), inputs[0].size
    if op.truth:
        truth: Truth = op.truth(inputs, fmt, False)
    elif _is_wide(op, storage, fmt):
        truth = _wide_truth(op, inputs, fmt)
    else:
        value, nearest, known, unsure = _estimate(op, inputs, fmt)
        doubt = np.full(size, op.margin * 2.0 ** (fmt.precision or fmt.width))
        truth = Truth(value, np.zeros(size), ulp_of(value, fmt), doubt, nearest, known)
        if unsure.size:
            truth.put(unsure, settled(op, [x[unsure] for x in inputs], fmt))
    if op.on_bits and fmt is storage:
        return replace(truth, nearest=rounded(op, inputs))
    return replace(truth, nearest=settle_nans(truth.nearest, inputs))


def _is_wide(op: Op, storage: Format, fmt: Format) -> bool:
    """Whether float64 will not do. An estimate is good for every type but f64."""
    return op.estimate is None or (op.precise is not None and F64 in (storage, fmt))


def _wide_nearest(op: Op, inputs: Sequence[Array], fmt: Format) -> Array:
    if op.is_users or not (first := wide_pass(op, inputs[0].size)):
        return settled(op, inputs, fmt).nearest
    value, is_sure = first.for_rounding(list(map(widen, inputs)), fmt)
    nearest = narrow(_unsigned_zeros(op, inputs, value), fmt)
    if (lanes := np.flatnonzero(~is_sure)).size:
        nearest[lanes] = settled(op, [x[lanes] for x in inputs], fmt).nearest
    return nearest


def _wide_truth(op: Op, inputs: Sequence[Array], fmt: Format) -> Truth:
    """The same for each lane, with or without the first pass."""
    if op.is_users:
        return settled(op, inputs, fmt)

    def from_mpfr(lanes: Array | slice) -> Truth:
        digits, place = digits_of(op, [x[lanes] for x in inputs], sizes_hairs=True)
        return _located(op, inputs, kept(digits), fmt).take(place)

    if not (first := wide_pass(op, inputs[0].size)):
        return from_mpfr(slice(None))
    digits, is_sure = first.digits(list(map(widen, inputs)))
    truth = _located(op, inputs, digits, fmt)
    if (lanes := np.flatnonzero(~is_sure)).size:
        truth.put(lanes, from_mpfr(lanes))
    return truth


def _estimate(op: Op, inputs: Sequence[Array], fmt: Format) -> tuple[Array, Array, Array, Array]:
    """The float64 value, its rounding, where it has one, and the lanes where that is unsure."""
    assert op.estimate is not None
    wide = list(map(widen, inputs))
    if op.arity > 1:
        # A C library may tell a signalling NaN from a quiet one, as in pow(NaN, 0).
        wide = [np.where(np.isnan(x), np.copysign(np.nan, x), x) for x in wide]
    value = _unsigned_zeros(op, inputs, op.estimate(*wide))
    if op.margin == 0:
        result = op.rounding(*wide) if op.rounding else value
        return value, narrow(result, fmt), fits(result, fmt), np.empty(0, np.intp)
    inner, outer = value * (1 - op.margin), value * (1 + op.margin)
    nearest, known = narrow(inner, fmt), fits(inner, fmt)
    unsure = as_uint(nearest) != as_uint(narrow(outer, fmt))
    if not fmt.is_float:
        unsure |= known != fits(outer, fmt)
    return value, nearest, known, np.flatnonzero(unsure)


def fits(value: Array, fmt: Format) -> Array:
    """An integer type has no result for NaN, or for a value that rounds to outside it."""
    if fmt.is_float:
        return np.ones(value.size, bool)
    whole = np.rint(value)
    return np.asarray((whole >= fmt.lowest) & (whole <= fmt.largest))


@np.errstate(all="ignore")
def settled(op: Op, inputs: Sequence[Array], output: Format | None = None) -> Truth:
    """The truth with no doubt left, from the op's asymptotes or else from MPFR."""
    fmt = _output_of(op, inputs, output)
    if op.truth:
        truth: Truth = op.truth(inputs, fmt, True)
        return truth
    # A hair is nothing to the narrow formats, but can be most of an f64 ULP.
    digits, place = digits_of(op, inputs, sizes_hairs=fmt is F64)
    return _located(op, inputs, digits, fmt).take(place)


def _located(op: Op, inputs: Sequence[Array], digits: Digits, fmt: Format) -> Truth:
    return locate(Digits(_unsigned_zeros(op, inputs, digits.high), *digits[1:]), fmt)


def _unsigned_zeros(op: Op, inputs: Sequence[Array], value: Array) -> Array:
    """Arithmetic on integers has no -0, whatever type its result is stored in."""
    return value + 0.0 if op.wraps and not format_of(inputs[0]).is_float else value


@np.errstate(all="ignore")
def locate(digits: Digits, fmt: Format) -> Truth:
    """Place values on a format's grid."""
    high, low, exponent, doubt = digits
    ordinary = np.isfinite(high) & (high != 0)
    at_or_below_power = (np.abs(high) == 0.5) & (low * np.sign(high) <= 0)
    unit = np.zeros(high.size, np.int32)
    if fmt.is_float:
        binade = np.where(ordinary, exponent - 1 - at_or_below_power, fmt.emin)
        unit = clamped(binade, fmt.emin, fmt.emax) - fmt.fraction_bits
    ulp = np.ldexp(1.0, unit)
    shift = clamped(exponent - unit, -_REACH, _REACH)
    steps, rest = np.ldexp(high, shift), np.ldexp(low, shift)

    whole = np.rint(steps)
    false_tie = (np.abs(steps - whole) == 0.5) & (rest != 0)
    whole = np.copysign(np.where(false_tie, steps + np.copysign(0.5, rest), whole), high)

    value = np.where(ordinary, clamped(steps * ulp, -F64.largest, F64.largest), high)
    offset = np.where(ordinary, to_odd(*two_sum(steps - value / ulp, rest)), 0.0)
    doubt = np.ldexp(doubt, shift)
    return Truth(value, offset, ulp, doubt, narrow(whole * ulp, fmt), fits(whole, fmt))
