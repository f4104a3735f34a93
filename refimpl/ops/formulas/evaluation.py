"""A formula's true values: each lane goes to the quickest evaluator that settles it."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.arithmetic.rounding import to_odd, two_sum
from refimpl.bits import Array, as_uint
from refimpl.formats import F32, F64, Format, format_of
from refimpl.ops.deferred import mp
from refimpl.ops.formulas import balls, estimates, hairs, lanes
from refimpl.ops.formulas.estimates import LARGER, LOST, ROUNDING, SMALLER, Estimate
from refimpl.ops.formulas.terms import Schedule, Term
from refimpl.ops.precise import distinct
from refimpl.ops.truth import Truth, fits, locate, ulp_of
from refimpl.ops.wide import wide_pass
from refimpl.ops.wide.digits import HAIR, LAST_CELL, Digits, kept

MARGIN = 2.0**-38  # the most relative error that a value from float64 alone may have
PRECISIONS = (128, 512, 2048, 8192)  # bits. The last is only for f64, whose range calls for it

_BLOCK = 1 << 14  # lanes whose temporaries stay in cache
_LANES = 1 << 9  # and likewise for Python objects
_ROUGH_BLOCK = 1 << 16  # an estimate alone has few temporaries, and much to do in Python
_FEW = 32  # so few lanes are quicker one at a time than through hundreds of NumPy calls
_COARSE, _FINE = 2.0**-14, 2.0**-36  # the most doubt in ULP, in a first look and in a second
_LAST_CELL = LAST_CELL * 2.0**F64.precision  # in ULP
_BEYOND = 2.0**50  # this far outside a format's range, a value's size no longer matters


class Evaluator:
    """The true values of one term."""

    def __init__(self, root: Term) -> None:
        self.schedule = Schedule(root)
        self._at_precision: dict[int, dict[Term, Any]] = {}

    @np.errstate(all="ignore")
    def truth(self, inputs: Sequence[Array], fmt: Format, finely: bool = False) -> Truth:
        """With `finely`, as `truth.settled`; otherwise as `truth.true_values`."""
        if fmt is F64 and not finely:
            return self._in_f64(inputs)
        size = inputs[0].size
        truth = Truth.blank(size, fmt)
        left = np.ones(size, bool)
        for block in _blocks(0 if finely else size, _BLOCK):
            left[block] = self._from_estimates([x[block] for x in inputs], fmt, truth.take(block))
        if (places := np.flatnonzero(left)).size:
            truth.put(
                places,
                self._closely([x[places] for x in inputs], format_of(inputs[0]), fmt, finely),
            )
        return truth

    def _in_f64(self, inputs: Sequence[Array]) -> Truth:
        """The same for each lane, whether the wide pass is tried first or last."""
        operands, root = list(map(widen, inputs)), self.schedule.root
        if first := wide_pass(root, inputs[0].size):
            digits, is_sure = first.digits(operands)
            truth = locate(digits, F64)
            if (places := np.flatnonzero(~is_sure)).size:
                truth.put(places, self._closely([x[places] for x in operands], F64, F64, False))
            return truth
        truth = self._closely(operands, F64, F64, finely=False)
        places = np.flatnonzero(~truth.known | _lacks_side(truth))
        if places.size and (last := wide_pass(root)):
            digits, is_sure = last.digits([x[places] for x in operands])
            truth.put(places[is_sure], locate(digits, F64).take(is_sure))
        return truth

    @np.errstate(all="ignore")
    def values(self, *operands: Array) -> Array:
        """As `Op.estimate`, with NaN for a value that is not known."""
        spread = np.broadcast_arrays(*operands)
        flat = [widen(x).reshape(-1) for x in spread]
        value, left = self._roughly(flat, F64.precision)
        if (places := np.flatnonzero(left)).size:
            truth = self._closely([x[places] for x in flat], F32, F32, finely=False)
            value[places] = np.where(truth.known, truth.value, np.nan)
        return value.reshape(spread[0].shape)

    @np.errstate(all="ignore")
    def first_look(self, *operands: Array) -> Array:
        """As `Op.first_look`, for 1-D operands."""
        value, left = self._roughly(operands, F32.precision)
        value[left] = np.nan
        return value

    def _roughly(self, operands: Sequence[Array], bits: int) -> tuple[Array, Array]:
        """The values in float64, and the lanes where that is too vague for f32."""
        value, left = np.empty(operands[0].size), np.empty(operands[0].size, bool)
        for block in _blocks(value.size, _ROUGH_BLOCK):
            found = self.estimate([x[block] for x in operands], bits)
            value[block], left[block] = found.value, _is_vague(found, F32)
        return value, left

    def holds(self, *operands: Array) -> Array:
        """As `values`, for a test."""
        return np.asarray(self.values(*operands) == 1)

    def estimate(self, operands: Sequence[Array], bits: int = F64.precision) -> Estimate:
        """For float64 operands that have at most so many significant bits."""
        given = [Estimate(x, bits=bits) for x in operands]
        result = self.schedule.run(given, self._spread(operands[0].size), estimates.apply)
        return result._replace(value=widen(result.value))

    def _from_estimates(self, inputs: Sequence[Array], fmt: Format, truth: Truth) -> Array:
        """Fill in `truth`, and give the lanes that need more."""
        storage = format_of(inputs[0])
        found = self.estimate(list(map(widen, inputs)), storage.precision or storage.width)
        value, error = found.value, found.error
        truth.value[:], truth.ulp[:] = value, ulp_of(value, fmt)
        truth.doubt[:] = error * 2.0 ** ((fmt.precision or fmt.width) + 1)
        inner, outer = (value, value) if found.is_exact else found._replace(flags=None).ends()
        truth.nearest[:], truth.known[:] = narrow(inner, fmt), fits(inner, fmt)
        if found.is_exact:
            return np.zeros(value.size, bool)
        left: Array = as_uint(truth.nearest) != as_uint(narrow(outer, fmt))
        if not fmt.is_float:
            left |= truth.known != fits(outer, fmt)
        return np.asarray(left | _is_vague(found, fmt))

    def _closely(
        self, inputs: Sequence[Array], storage: Format, fmt: Format, finely: bool
    ) -> Truth:
        operands, place = distinct(inputs)
        size = operands[0].size
        truth = Truth.blank(size, fmt)
        left = np.ones(size, bool)
        precisions = PRECISIONS[: None if F64 in (fmt, storage) else -1]
        ways = [partial(self._from_balls, bits=bits) for bits in precisions]
        ways.insert(int(size < _FEW), partial(self._from_hairs, fmt=fmt))
        for number, way in enumerate(ways):
            if number > 1:  # hairs and the first balls have both been tried, in either order
                left &= ~_lacks_side(truth)
            waiting = np.flatnonzero(left)
            for places in (waiting[block] for block in _blocks(waiting.size, _BLOCK)):
                part, left[places] = _placed(*way([x[places] for x in operands]), fmt, finely)
                # No precision tells if sin^2 + cos^2 is over or under 1, but its rounding is known.
                better = part.known & ~_lacks_side(truth)[places] | ~left[places]
                truth.put(places[better], part.take(better))
        return truth.take(place)

    def _from_hairs(self, operands: Sequence[Array], fmt: Format) -> tuple[Array, Array, Array]:
        given = [hairs.whole(Estimate(x)) for x in operands]
        fixed = {term: hairs.whole(u) for term, u in self._spread(operands[0].size).items()}
        found = self.schedule.run(given, fixed, hairs.apply)
        anchor, rest = widen(found.anchor), found.rest
        if found.anchor.dtype.kind == "b":
            rest = Estimate(np.zeros(anchor.size), flags=rest.flags)
        is_lost = rest.has(LOST)
        if fmt is F64:
            # Down here the ends are themselves rounded to the format, which would hide the error.
            is_lost |= ~rest.exact_lanes & (np.abs(anchor) + np.abs(rest.value) < HAIR)
        return _scaled(anchor, np.where(is_lost, np.nan, np.stack(rest.ends())), 0)

    def _from_balls(self, operands: Sequence[Array], bits: int) -> tuple[Array, Array, Array]:
        rows: list[lanes.Enclosure] = []
        for block in _blocks(operands[0].size, _LANES):
            with lanes.precision(bits):
                given = [list(map(balls.from_float, x[block].tolist())) for x in operands]
                rows += map(lanes.enclose, lanes.run(self.schedule, self._fixed(bits), given))
        high, low, below, above, exponent = np.array(rows, np.float64).T
        # Rounding to odd keeps a near tie from becoming an exact one.
        low = to_odd(*two_sum(low, np.stack([below, above])))
        return _scaled(high, low, exponent.astype(np.int32))

    def precise(self, *operands: Any) -> Any:
        """The value on gmpy2.mpfr, at the context's precision; NaN if that cannot be had."""
        wanted, found = mp.get_context().precision, None
        for bits in (2 * wanted + 64, 8 * wanted + 2048):
            with lanes.precision(bits):
                given = [[lanes.from_mpfr(x)] for x in operands]
                found = lanes.run(self.schedule, self._fixed(bits), given)[0]
                if found is not None and lanes.has_bits(found, wanted):
                    return +lanes.to_mpfr(found)
        return mp.nan()

    def _fixed(self, bits: int) -> dict[Term, Any]:
        if bits not in self._at_precision:
            with lanes.precision(bits):
                self._at_precision[bits] = lanes.constants(self.schedule.constants)
        return self._at_precision[bits]

    @cached_property
    def constants(self) -> dict[Term, Estimate]:
        """An estimate of each part that does not vary."""
        found = dict.fromkeys(self.schedule.constants, estimates.unknown(1))
        for bits in PRECISIONS:
            if all(each.flags is None or each.flags[0] != LOST for each in found.values()):
                break
            with lanes.precision(bits):
                found = {term: _as_estimate(value) for term, value in self._fixed(bits).items()}
        return {t: u._replace(value=u.value != 0) if t.is_test else u for t, u in found.items()}

    def _spread(self, size: int) -> dict[Term, Estimate]:
        return {term: u.spread(size) for term, u in self.constants.items()}


def _blocks(size: int, step: int) -> Iterator[slice]:
    return (slice(start, start + step) for start in range(0, size, step))


def _is_vague(found: Estimate, fmt: Format) -> Array | bool:
    """The lanes that are neither within the margin nor surely far outside the format."""
    if found.flags is None and np.max(found.error) <= MARGIN:
        return False
    size = np.abs(found.value)
    small, large = size < (fmt.smallest_subnormal or 1) / _BEYOND, size > fmt.largest * _BEYOND
    vague: Array = (found.error > MARGIN) & ~(small | large) & (size == size)
    if found.flags is not None:
        vague |= (found.flags & ~(small * SMALLER | large * LARGER)) != 0
    return vague


def _as_estimate(value: Any) -> Estimate:
    if isinstance(value, bool | float):
        return Estimate(np.array([value]), bits=1)
    high, low, below, above, exponent = lanes.enclose(value)
    if not above - below < ROUNDING / 8:
        return estimates.unknown(1)
    held = max(-1021, min(exponent, 1023))
    error = ROUNDING if low or below or above or held != exponent else 0.0
    flags = None if held == exponent else np.array([SMALLER if exponent < 0 else LARGER])
    bits = F64.precision if error else high.as_integer_ratio()[0].bit_length()
    return Estimate(np.array([math.ldexp(high, held)]), error, flags, bits)


def _scaled(high: Array, low: Array, exponent: Array | int) -> tuple[Array, Array, Array]:
    """Both ends of (high + low) * 2^exponent, as `locate` takes them. NaN in `low` means lost."""
    total, left = two_sum(high, low)
    high, shift = np.frexp(np.where(low == 0, high, total))
    left = np.where(low == 0, 0, left)
    size = np.maximum(np.abs(np.ldexp(left, -shift)), HAIR * (left != 0))
    return high, np.copysign(size, left), exponent + shift


def _placed(
    high: Array, low: Array, exponent: Array, fmt: Format, finely: bool
) -> tuple[Truth, Array]:
    """The truth from both ends of each lane's range, and the lanes where they are too far apart."""
    ends = [Digits(high[n], np.nan_to_num(low[n]), exponent[n]) for n in (0, 1)]
    one, other = (locate(end, fmt) for end in ends)
    offset = np.where(one.value == other.value, 0, (other.value - one.value) / one.ulp)
    offset += other.offset * (other.ulp / one.ulp)
    width = np.where(np.isfinite(one.value), np.abs(offset - one.offset), 0)
    nearer = np.minimum(np.abs(one.value), np.abs(other.value))
    close = np.abs(other.value - one.value) <= MARGIN * nearer
    width[((nearer > fmt.largest) & close) | (nearer > fmt.largest * _BEYOND)] = 0
    if fmt is F64:  # `locate` holds an overflowing value at the largest, and the rest in `offset`
        width[(nearer == F64.largest) & (width <= ROUNDING * np.abs(offset))] = 0
    agree = (as_uint(one.nearest) == as_uint(other.nearest)) | np.isnan(high).all(axis=0)
    agree &= (one.known == other.known) & (width <= _COARSE) & ~np.isnan(low).any(axis=0)
    # A value that may be on either side of a representable one is taken to be that one.
    first, last = (_from_nearest(each) for each in (one, other))
    straddles = (np.sign(first) != np.sign(last)) & np.isfinite(first) & agree
    at = widen(one.nearest[straddles])
    one.value[straddles], one.offset[straddles], one.ulp[straddles] = at, 0, ulp_of(at, fmt)
    one.doubt[:] = np.maximum(width, straddles * HAIR) * (not finely)
    one.known[:] &= agree
    if fmt is F64 and not finely:
        # A lane is done once it has just what the wide pass would give it.
        inner, outer = map(kept, ends)
        in_one_cell = np.all([p == q for p, q in zip(inner, outer, strict=True)], axis=0) & agree
        one.put(in_one_cell, locate(inner, fmt).take(in_one_cell))
        one.doubt[straddles & (width <= _LAST_CELL)] = _LAST_CELL
        return one, ~(in_one_cell | agree & np.isnan(one.value))
    return one, ~agree | (finely & (straddles | (width > _FINE)))


def _lacks_side(truth: Truth) -> Array:
    """The f64 lanes that are within a hair of a float64, on a side that is not known."""
    return np.asarray(truth.known & (truth.offset == 0) & (truth.doubt == _LAST_CELL))


def _from_nearest(truth: Truth) -> Array:
    return np.asarray((truth.value - widen(truth.nearest)) / truth.ulp + truth.offset)
