"""Kinds of fault that show in their symptom alone, however a kernel spells its formula."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array, as_uint
from refimpl.causes import kinds
from refimpl.causes.fitting import (
    FEW,
    FEWEST,
    STRIKING,
    Hypothesis,
    Reading,
    Sign,
    likelihood,
    symptom_bits,
)
from refimpl.causes.hypotheses.rivals import is_sound
from refimpl.causes.kinds import Cause
from refimpl.causes.leeway import ULPS
from refimpl.causes.observations import Observations
from refimpl.ops import rounded

_ELSEWHERE = "(as predicted where this cause applies, and within the rule elsewhere)"
_NAN_LOST = "a NaN {} gives a number, as after a min or max"
_ESTIMATES = {
    "sqrt": "sqrt as x * rsqrt(x)",
    "rsqrt": "a Newton step multiplies x by its rsqrt estimate",
    "reciprocal": "a Newton step multiplies x by its reciprocal estimate",
}
_POLES = {"0 and infinity": (0, math.inf), "0": (0,), "infinity": (math.inf,)}


def hypotheses(seen: Observations) -> Iterator[Hypothesis]:
    symptom = partial(Hypothesis, tolerance=_ELSEWHERE, local=True)
    name = seen.op.name
    if not (seen.error > ULPS * seen.ulp).any():
        return
    operands = range(seen.op.arity)
    yield symptom(_NAN_LOST.format("input"), partial(_read_lost_nan, operands))
    if not seen.is_curve:
        for position in operands if seen.op.arity > 1 else ():
            text = _NAN_LOST.format(f"in {seen.op.operands[position]}")
            yield symptom(text, partial(_read_lost_nan, [position]))
        return
    text = "small results come in steps, as the difference of two larger values would"
    how = "to within a few steps, or within the rule"
    for relative in (False, True):
        yield symptom(text, partial(_read_steps, relative), tolerance=how)
    if name in _ESTIMATES:
        for where, values in _POLES.items():
            text = f"{_ESTIMATES[name]}, which is NaN at {where}"
            yield symptom(text, partial(_read_estimate, values))
    if name in ("sin", "cos", "tan"):
        text = f"{name}'s error grows with the argument, as when pi is subtracted too roughly"
        how = "if the argument may be off by a small fraction of itself"
        yield symptom(text, _read_reduction, tolerance=how)
    if seen.out is seen.fmt:
        twice = "the formula applied twice" if seen.op.formula else f"{name}({name}(x))"
        yield symptom(f"some outputs are {twice}", _read_twice)


def _at_special_inputs(seen: Observations, cause: Cause, where: Array, shows: Array) -> Reading:
    sign = Sign(cause, symptom_bits(seen, where, shows, STRIKING), 0.98, fewest=1)
    silent = ~where & ~seen.passing & ~seen.failing
    return Reading(np.where(where, shows, seen.passing), [sign], silent)


def _read_lost_nan(positions: Sequence[int], seen: Observations) -> Reading | None:
    where = np.zeros(seen.size, bool)
    for position in positions if seen.fmt.is_float else ():
        # A signalling NaN may take another route through min and max.
        quiet = (as_uint(seen.inputs[position]) & seen.fmt.quiet_bit) != 0
        where |= np.isnan(seen.wide[position]) & (quiet | ~np.isnan(seen.y))
    where &= np.isnan(seen.truth) & (np.count_nonzero(~np.isfinite(seen.wide), axis=0) == 1)
    if not where.any() or (seen.op.arity == 1 and np.unique(np.abs(seen.y[where])).size > 2):
        return None
    if not (seen.mostly_right(~where) if seen.is_curve else is_sound(seen, ~where)):
        return None
    return _at_special_inputs(seen, kinds.NAN_ABSENT, where, ~np.isnan(seen.y))


def _read_estimate(values: tuple[float, ...], seen: Observations) -> Reading | None:
    fmt, made = seen.fmt, seen.made_nan
    where = np.isin(np.abs(seen.x), values) & ~np.isnan(seen.truth)
    if not all((where & (np.abs(seen.x) == value)).any() for value in values):
        return None
    if not made[where].all():
        return None
    # NaN at ordinary inputs too has some other cause.
    if (made & ~seen.exotic & ~where & ~np.isnan(seen.truth)).any():
        return None
    # An estimate takes a subnormal for zero.
    tiny = (
        fmt.is_subnormal(seen.inputs[0]) & ~np.isfinite(seen.y) & (seen.error > 0) & (0 in values)
    )
    if not seen.mostly_right(~where & ~tiny):
        return None
    return _at_special_inputs(seen, kinds.ESTIMATE, where | tiny, made | tiny)


def _read_steps(relative: bool, seen: Observations) -> Reading | None:
    """What is left after subtracting values near 1, perhaps times x, is a multiple of their ULP."""
    unit = 2.0**-seen.conditions.compute.precision
    scale = np.abs(seen.x) if relative else np.ones(seen.size)
    size = np.abs(seen.truth) / scale
    lanes = np.flatnonzero(
        (size > 2 * unit) & (size < min(64 * unit, unit**0.5 / 16)) & (seen.blur == 0)
    )

    def on_a_step(values: Array) -> Array:
        steps = values[lanes] / scale[lanes] / (unit / 4)
        return np.asarray(np.abs(steps - np.rint(steps)) < 1 / 32)

    if lanes.size < 8 or on_a_step(seen.y).mean() < 0.9:
        return None
    # Results that all have but a few bits are on those steps too.
    larger = np.frexp(seen.y[(size > 1 / 8) & (size < 1)])[0]
    if np.unique(larger).size >= 4 and (np.fmod(larger, 2.0**-6) == 0).mean() > 0.9:
        return None
    within = seen.error <= 4 * ULPS * unit * scale
    where, shows = np.zeros((2, seen.size), bool)
    where[lanes], shows[lanes] = ~on_a_step(seen.truth), on_a_step(seen.y) & (seen.y[lanes] != 0)
    if not seen.mostly_right(~where):
        return None
    bits = symptom_bits(seen, where, shows & within, 1 / 16)
    return Reading(within | ~seen.failing, [Sign(kinds.CANCELLATION, bits, 0.8, size < 1 / 2)])


def _read_reduction(seen: Observations) -> Reading | None:
    """Small arguments are right, and the error of the rest is an angle that grows with them."""
    fmt, size = min(seen.fmt, seen.out, key=lambda each: each.precision), np.abs(seen.x)
    angle = seen.error
    if seen.op.name == "tan":
        turn = np.abs(np.arctan(seen.y) - np.arctan(seen.truth))
        angle = np.where(np.isnan(turn), seen.error, np.abs(np.minimum(turn, np.pi - turn)))
    if np.count_nonzero(np.isfinite(size)) < 16:
        return None
    small, unit = size <= max(np.pi / 2, np.partition(size, 7)[7]), 2.0**-fmt.fraction_bits
    floor = max(unit, 2 * angle[small].max(initial=0.0))
    if floor > max(2.0**-10, 4 * ULPS * unit):
        return None
    slope = 2.0 ** (-2 * fmt.precision / 3)
    within = (angle <= floor + ULPS * unit + slope * size) | (slope * size > 1)
    gross = (angle > 4 * floor) & np.isfinite(size)
    # Wrong angles give all sorts of values. A constant, or x itself, is a cut-off.
    varied = np.unique(seen.y[gross & np.isfinite(seen.y) & (seen.y != seen.x)]).size >= 8
    if not varied or not within[np.isfinite(size)].all():
        return None
    # Nothing is subtracted from these, so an angle that is off in proportion has another cause.
    unreduced = (size > 1 / 8) & (size < np.pi / 4)
    turned = angle / size / (np.sin(size) if seen.op.name == "cos" else 1)
    growing = gross & (angle < 1 / 8)
    if unreduced.any() and growing.any():
        rate = np.median((angle / size)[growing])
        if rate > 2 * unit and turned[unreduced].mean() > rate / 2:
            return None
    lost = size[angle > 1 / 4].min(initial=np.inf)
    if _is_power(seen.take(np.flatnonzero((size > 1) & (size < lost)))):
        return None
    # Among the largest arguments nearly all must be off, and by more than where the errors begin.
    ordered = np.flatnonzero(gross)[np.argsort(size[gross])]
    first, last = ordered[: ordered.size // 4], ordered[-(ordered.size // 4) :]
    if np.median(angle[last]) < min(0.1, 2 * np.median(angle[first])):
        return None
    where = np.isfinite(size) & (size >= size[last[0]])
    bits = symptom_bits(seen, where, gross, 0.25)
    agrees = (within & (size > np.pi / 4) & np.isfinite(size)) | ~seen.failing
    detail = f"errors exceed {4 * floor:.2g} from |x| = {size[ordered[0]]:.7g}"
    return Reading(agrees, [Sign(kinds.REDUCTION, bits, 0.7)], detail=detail)


def _is_power(part: Observations) -> bool:
    """Whether the angles are off by c x log|x|, as in x^(1+c), and not by c for each turn."""
    x = part.x
    slopes = {"sin": np.cos(x), "cos": -np.sin(x), "tan": 1 + part.truth**2}[part.op.name]
    steep = (np.abs(slopes) > 1 / 2) & (np.abs(slopes) < 4) & np.isfinite(part.y)
    rates, size = ((part.y - part.truth) / slopes / x)[steep], np.abs(x[steep])
    if np.unique(size).size < FEW:
        return False

    def misfit(*terms: Array) -> float:
        basis = np.stack(terms, axis=1)
        return float(np.square(basis @ np.linalg.lstsq(basis, rates, rcond=None)[0] - rates).sum())

    turns = size / (2 * np.pi)
    by_turns = misfit(np.floor(turns) / size, np.rint(turns) / size, np.ones(size.size))
    return misfit(np.log(size)) < min(by_turns, misfit(0 * size) / 2)


def _read_twice(seen: Observations) -> Reading | None:
    lanes = np.flatnonzero(seen.failing)
    for most in (16, lanes.size):
        part = seen.take(lanes[:most])
        if not part.size:
            return None
        again = widen(rounded(seen.op, [part.nearest]))
        tolerance = np.nan_to_num(np.abs(again), posinf=0) * 2.0 ** min(6 - seen.fmt.precision, -6)
        hits = part.distance(again) <= tolerance
        if hits.mean() < 0.7:
            return None
    # NaN, zero and the op's fixed points come about in too many other ways.
    telling = np.isfinite(again) & (again != 0) & (np.abs(again - part.x) > 2 * tolerance)
    if np.unique(again[telling & hits]).size < (FEW if seen.fmt.size == 2 else FEWEST):
        return None
    agrees, bits = ~seen.failing, np.zeros(seen.size)
    agrees[lanes], bits[lanes] = hits, np.log2(likelihood(part, again, tolerance)) * telling
    return Reading(agrees, [Sign(kinds.TWICE, bits, 0.9)])
