"""True values: float64 or pairs of them first, and MPFR wherever that leaves a doubt."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.arithmetic.rounding import to_odd, two_sum
from refimpl.arithmetic.special import flushed, settle_nans
from refimpl.bits import EXPBITS_DP64, Array, as_uint
from refimpl.errors import InputError
from refimpl.formats import F64, U8, Format, format_of
from refimpl.ops.deferred import mp
from refimpl.ops.op import Op
from refimpl.ops.wide import wide_pass
from refimpl.ops.wide.digits import HAIR, Digits, kept

_PRECISION = 160  # bits; the hardest known f64 cases to round need about 120
_REACH = 900  # binades; a value farther than this outside a format's range is held there
FAR = 1 << 20  # an exponent beyond every format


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
        operands, place = distinct([x[lanes] for x in inputs])
        # Enough for tanh(x) to differ from x at the smallest normal f64.
        with mp.context(precision=2400):
            tiny = [abs(precisely(op, row)) < fmt.smallest_normal for row in _rows(operands)]
        bits[lanes[np.array(tiny)[place]]] &= fmt.sign_mask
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
    """An estimate is good for every type but f64."""
    return op.estimate is None or (op.precise is not None and F64 in (storage, fmt))


def _wide_nearest(op: Op, inputs: Sequence[Array], fmt: Format) -> Array:
    if not (first := wide_pass(op, inputs[0].size)):
        return settled(op, inputs, fmt).nearest
    value, is_sure = first.for_rounding(list(map(widen, inputs)), fmt)
    nearest = narrow(_unsigned_zeros(op, inputs, value), fmt)
    if (lanes := np.flatnonzero(~is_sure)).size:
        nearest[lanes] = settled(op, [x[lanes] for x in inputs], fmt).nearest
    return nearest


def _wide_truth(op: Op, inputs: Sequence[Array], fmt: Format) -> Truth:
    """The same for each lane, with or without the first pass."""

    def from_mpfr(lanes: Array | slice) -> Truth:
        digits, place = _digits(op, [x[lanes] for x in inputs], sizes_hairs=True)
        return locate(digits if op.is_users else kept(digits), fmt).take(place)

    if not (first := wide_pass(op, inputs[0].size)):
        return from_mpfr(slice(None))
    digits, is_sure = first.digits(list(map(widen, inputs)))
    truth = locate(digits._replace(high=_unsigned_zeros(op, inputs, digits.high)), fmt)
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
    digits, place = _digits(op, inputs, sizes_hairs=fmt is F64)
    return locate(digits, fmt).take(place)


def _digits(op: Op, inputs: Sequence[Array], *, sizes_hairs: bool) -> tuple[Digits, Array]:
    """The value of each combination of operands, and which of them each lane has."""
    operands, place = distinct(inputs)
    wide = operands[0]
    side, slope, level = np.zeros((3, wide.size))
    for line in op.asymptotes:
        on = (wide >= line.low) & (wide <= line.high)
        side[on], slope[on], level[on] = line.side, line.scale, line.level
    if op.asymptotes and op.arity == 2:
        wide = wide * operands[1]
        is_exact = np.isfinite(wide) & (wide != 0) & (inputs[0].itemsize < 8)
        side = np.where(is_exact, side * np.sign(operands[1]), 0.0)

    # Each value is (high + low) * 2^exponent, so that it may lie outside float64's range.
    high, exponent = np.frexp(np.where(slope != 0, wide, level))
    high, shift = np.frexp(np.where(slope != 0, high * slope, high))
    exponent = exponent + shift
    vanishing = high == 0
    high[vanishing], exponent[vanishing] = side[vanishing] / 2, -FAR
    low = side * HAIR

    lanes = np.flatnonzero((side == 0) | sizes_hairs)
    if lanes.size:
        found = _mpfr(op, [x[lanes] for x in operands])
        on_line = (found[0] == high[lanes]) & (found[2] == exponent[lanes])
        unresolved = (side[lanes] != 0) & (
            (on_line & (found[1] * side[lanes] <= 0)) | (found[0] == 0)
        )
        for target, source in zip((high, low, exponent), found, strict=True):
            target[lanes[~unresolved]] = source[~unresolved]
    return Digits(_unsigned_zeros(op, inputs, high), low, exponent), place


def _unsigned_zeros(op: Op, inputs: Sequence[Array], value: Array) -> Array:
    """Arithmetic on integers has no -0, whatever type its result is stored in."""
    return value + 0.0 if op.wraps and not format_of(inputs[0]).is_float else value


def distinct(inputs: Sequence[Array]) -> tuple[list[Array], Array]:
    """Each combination of operands once, in float64, and which of them each lane has."""
    bits = [as_uint(x) for x in inputs]
    keys = bits[0]
    for more in bits[1:]:
        # Sorting records would take twenty times as long as sorting each operand's ranks.
        ranks = [np.unique(each, return_inverse=True)[1] for each in (keys, more)]
        keys = ranks[0] * more.size + ranks[1]
    _, first, place = np.unique(keys, return_index=True, return_inverse=True)
    return [widen(x[first]) for x in inputs], place


def _rows(operands: Sequence[Array]) -> Iterator[tuple[float, ...]]:
    return zip(*(x.tolist() for x in operands), strict=True)


def _mpfr(op: Op, operands: Sequence[Array]) -> tuple[Array, Array, Array]:
    rows = []
    with mp.context(precision=_PRECISION) as context:
        for row in _rows(operands):
            context.clear_flags()
            result = precisely(op, row)
            if mp.is_regular(result):
                exponent, part = mp.frexp(result)
                high = float(part)
                rest = part - high
                low = float(rest)
                lost = mp.cmp(rest, low)
                if abs(high) == 1:
                    high, low, exponent = high / 2, low / 2, exponent + 1
                rows.append((high, low, max(-FAR, min(exponent, FAR)), lost))
            elif context.overflow and mp.is_infinite(result):
                rows.append((math.copysign(0.5, result), 0.0, FAR, 0))
            elif context.underflow and mp.is_zero(result):
                rows.append((math.copysign(0.5, result), 0.0, -FAR, 0))
            else:
                rows.append((float(result), 0.0, 0, 0))
    table = np.array(rows, np.float64)
    # Rounding the second term to odd keeps a near tie from becoming an exact one.
    return table[:, 0], to_odd(table[:, 1].copy(), table[:, 3]), table[:, 2].astype(np.int32)


def precisely(op: Op, operands: Sequence[Any]) -> Any:
    """One true value, at the context's precision."""
    try:
        value = op.precise and op.precise(
            *(mp.mpfr(x) if isinstance(x, float) else x for x in operands)
        )
        if value is None and op.estimate is not None:
            value = op.estimate(*np.array(operands, np.float64)[:, None])[0]
        return mp.mpfr(value)
    except (ArithmeticError, TypeError, ValueError, AttributeError) as error:
        at = ", ".join(str(mp.mpfr(x)) for x in operands)
        raise InputError(f"the true value of {op.name} failed at {at}: {error}") from error


@np.errstate(all="ignore")
def locate(digits: Digits, fmt: Format) -> Truth:
    """Place values on a format's grid."""
    high, low, exponent, doubt = digits
    ordinary = np.isfinite(high) & (high != 0)
    at_or_below_power = (np.abs(high) == 0.5) & (low * np.sign(high) <= 0)
    unit = np.zeros(high.size, np.int32)
    if fmt.is_float:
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
    doubt = np.ldexp(doubt, shift)
    return Truth(value, offset, ulp, doubt, narrow(whole * ulp, fmt), fits(whole, fmt))
