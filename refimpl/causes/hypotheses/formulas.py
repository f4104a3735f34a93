"""Hypotheses that a kernel is one of the usual formulas, over some driver's built-ins."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from refimpl.arithmetic import Arithmetic, widen
from refimpl.bits import Array
from refimpl.causes import kinds
from refimpl.causes.fitting import (
    FEW,
    FEWEST,
    Hypothesis,
    Predict,
    Reading,
    Sign,
    likelihood,
)
from refimpl.causes.hypotheses.spellings import described, predict, spellings, step_by_step
from refimpl.causes.hypotheses.thresholds import onset
from refimpl.causes.kinds import Cause
from refimpl.causes.leeway import ULPS, is_compound
from refimpl.causes.observations import Observations, apart, fits_in, is_narrower
from refimpl.causes.supposed_device import SupposedDevice, scales_by_exp
from refimpl.formats import F16, F32, Format
from refimpl.ops.op import Flaw, Formula
from refimpl.ops.truth import ulp_of

_PLAIN = Arithmetic()
_UNFUSED = Arithmetic(mad="unfused")
_CHEAP = Arithmetic(mad="unfused", divide="reciprocal")
_FLUSHING = Arithmetic(subnormals="flush", divide="reciprocal")
_CAUSES = {
    Flaw.OVERFLOW: kinds.OVERFLOW,
    Flaw.UNDERFLOW: kinds.UNDERFLOW,
    Flaw.CANCELLATION: kinds.CANCELLATION,
    Flaw.MAGNIFIED_ROUNDING: kinds.MAGNIFIED,
    Flaw.TANH_FORM: kinds.TANH_FORM,
    Flaw.LOST_SIGN: kinds.LOST_SIGN,
}
_IF_FUSED = {kinds.CANCELLATION: kinds.FUSED}
_CORNERS = ((1, 1), (-1, -1), (1, -1), (-1, 1))
_TOLERANCE = (
    f"to within {ULPS} ULP plus the usual error of a driver's built-ins (an equivalent formula "
    "would match too)"
)


def hypotheses(seen: Observations) -> Iterator[Hypothesis]:
    yield from step_by_step(seen)
    call, storage = seen.call, seen.fmt
    if not seen.is_wide or not (seen.error > 2 * seen.ulp).any():
        return
    # A 16-bit kernel may compute in f32, and a wider one may have been run in a narrower type.
    types = dict.fromkeys([call.compute, storage, F32, F16])
    possible = [fmt for fmt in types if not is_narrower(fmt, storage) or _went_through(seen, fmt)]
    wild = (seen.error > np.abs(seen.truth) / 2).any() or np.isinf(seen.error).any()
    for formula, fmt in itertools.product(spellings(call), possible):
        text = described(call, formula, fmt)
        # Which spelling a function has inside matters only if the text alone does not fit.
        hypothesis = partial(Hypothesis, suppositions=1 + bool(seen.op.formula and formula.using))
        if formula.flaws:
            yield hypothesis(
                text=text,
                read=partial(_read, formula, fmt, ()),
                tolerance=_TOLERANCE,
                leftovers=", which a driver's usual errors or its flushing could make",
                predictors=list(_predictors(formula, call=call, fmt=fmt)),
            )
        if wild and scales_by_exp(formula, call.params) and fmt.size >= storage.size:
            for ends in ((1, -1), (1,), (-1,)):
                yield hypothesis(
                    text=f"exp adds its power of two to the exponent bits unguarded, in {text}",
                    read=partial(_read, formula, fmt, ends),
                    tolerance="to within what an exp that is good to 10 bits would give",
                    predictors=[partial(predict, formula, call=call, fmt=fmt, wraps=ends)],
                )


def _went_through(seen: Observations, fmt: Format) -> bool:
    """Whether all outputs fit a type, and several of them where the true value does not."""
    if not fits_in(seen.y, fmt).all():
        return False
    return np.unique(seen.y[np.isfinite(seen.y) & ~fits_in(seen.truth, fmt)]).size >= 4


def _predictors(formula: Formula, **device: Any) -> Iterator[Predict]:
    for builtins in (None, "libclc") if device["fmt"] is F32 else (None,):
        for fp in (_PLAIN, _UNFUSED, Arithmetic(subnormals="flush")):
            yield partial(predict, formula, fp=fp, builtins=builtins, **device)


def _read(
    formula: Formula, fmt: Format, wraps: tuple[int, ...], seen: Observations
) -> Reading | None:
    def run(part: Observations, **device: Any) -> Array:
        return widen(predict(formula, part.inputs, call=seen.call, fmt=fmt, wraps=wraps, **device))

    def tolerance(values: Array) -> Array:
        # In a narrower type the tolerance stays that of storage, so as not to swallow the evidence.
        own = ulp_of(values, seen.out)
        return np.asarray(own * (1 if fmt.size > seen.out.size else ULPS))

    supposed = partial(SupposedDevice, call=seen.call, fmt=fmt, wraps=wraps)
    # Where operands cancel, fusing changes the errors altogether, so the likelier way is taken.
    devices = [supposed(), *[supposed(fp=_UNFUSED)] * bool(seen.op.arity > 1 or seen.op.formula)]
    runs = [(each, widen(each.run(formula, seen.inputs))) for each in devices]
    device, centre = max(runs, key=lambda each: np.count_nonzero(seen.distance(each[1]) == 0))
    odds = likelihood(seen, centre, tolerance(centre))
    if wraps and not (odds[device.wrapped & ~device.unknown] > 1).any():
        return None
    if not wraps and _too_good(seen, centre):
        return None
    corners = _CORNERS[: 2 * device.calls]

    agrees = seen.distance(centre) <= tolerance(centre)
    # Whether the very largest inputs overflow depends on the order of the multiplications.
    largest = np.abs(seen.wide).max(axis=0)
    huge = np.isinf(seen.y) & np.isfinite(largest) & (largest > seen.fmt.largest / 2)
    doubtful = np.flatnonzero(~agrees & ~device.unknown)
    early = np.zeros(seen.size, bool)  # a driver's error may bring an overflow forward
    if doubtful.size:
        part = seen.take(doubtful)
        ways = [(device.fp, (0, 0)), *itertools.product((_CHEAP, _FLUSHING), corners or [(0, 0)])]
        worst = [supposed(fp=fp, errs=errs, far=True) for fp, errs in ways]
        members = [widen(each.run(formula, part.inputs)) for each in worst]
        agrees[doubtful] = _among(part, members, fmt)
        early[doubtful] = np.logical_or.reduce([each.overflowed for each in worst])
        if np.count_nonzero(~(agrees | device.unknown | seen.exotic | huge)) > seen.size / 4:
            return None

    # Cancellation turns a built-in's last bit into a whole step, so the next steps count as hits.
    wrong = np.flatnonzero(((odds < 1) | seen.failing) & ~device.unknown)
    magnifies = np.zeros(seen.size, bool)
    if wrong.size and not wraps:
        part = seen.take(wrong)
        others = [run(part, fp=_CHEAP), *(run(part, errs=errs) for errs in corners)]
        best = np.max([likelihood(part, each, tolerance(each)) for each in others], axis=0)
        best *= (best > 1) * (odds[wrong] < 1) / (2 * len(others))
        odds[wrong] = np.maximum(odds[wrong], best)
        # Where last bits stay last bits, a failure is the built-in's own and not the formula's.
        reach = np.max([apart(each, part.truth) for each in (centre[wrong], *others)], axis=0)
        magnifies[wrong] = reach > 2 * part.ulp

    bits = np.log2(odds)
    if wraps:
        wrapped = device.wrapped & ~device.unknown
        sign = Sign(kinds.WRAP, np.where(wrapped, bits, 0), 0.8, wrapped)
        return Reading(agrees, [sign], device.unknown)

    # Zeros fit a dead zone or a table too, so the formula must also fit where digits remain.
    partly = bits[(centre != 0) & np.isfinite(centre) & (Flaw.CANCELLATION in formula.flaws)]
    if np.count_nonzero(partly < 0) > FEW + 4 * np.count_nonzero(partly > 0):
        return None
    if Flaw.CANCELLATION in formula.flaws and _lacks_steps(seen, centre, fmt, run):
        return None

    if is_narrower(fmt, seen.out):
        signs = [Sign(kinds.NARROW, bits)]
    else:
        signs = _signs(formula, device, seen, centre, bits, early, magnifies)
        if seen.op.formula and _only_if_fused(seen, run(seen, fp=_UNFUSED), device, bits):
            signs = [replace(each, cause=_IF_FUSED.get(each.cause, each.cause)) for each in signs]
        flushing = run(seen, fp=_FLUSHING)
        lost = (flushing == 0) & (centre != 0) & (odds == 1) & ~seen.exotic
        # A tiny input is flushed on its way in or out, not in between.
        lost &= (np.abs(seen.x) > 1) | (seen.op.arity > 1)
        flush_bits = np.where(lost, np.log2(likelihood(seen, flushing, 0.0)), 0)
        signs.insert(-1, Sign(kinds.INNER_FLUSH, flush_bits, 0.995, lost, essential=False))
    overflows = _overflows(device, centre) & np.isfinite(seen.x) & (bits > 0)
    return Reading(agrees, signs, huge & ~agrees, onset(seen, overflows))


def _overflows(device: SupposedDevice, centre: Array) -> Array:
    """An overflow that is harmless, as in 1 / inf, leaves a wrong result to another mechanism."""
    return np.asarray(device.overflowed & (~np.isfinite(centre) | (centre == 0)))


def _signs(
    formula: Formula,
    device: SupposedDevice,
    seen: Observations,
    centre: Array,
    bits: Array,
    early: Array,
    magnifies: Array,
) -> list[Sign]:
    """Each lane's evidence goes to the mechanism that is at work in it. Special operands last."""
    special, at_special = np.isinf(seen.x), kinds.INFINITE_INPUT
    if seen.op.arity > 1:
        special, at_special = ~np.isfinite(np.abs(seen.wide).max(axis=0)), kinds.SPECIAL_OPERAND
        special |= (seen.wide == 0).any(axis=0) & np.isnan(centre)
    own: dict[Cause, Array] = {}
    if Flaw.LOST_SIGN in formula.flaws:
        turned = (np.signbit(centre) != np.signbit(seen.truth)) & ~np.isnan(centre)
        turned |= np.isnan(centre) != np.isnan(seen.truth)
        own[kinds.LOST_SIGN] = np.signbit(seen.wide).any(axis=0) & turned & ~special
    taken = special | own.get(kinds.LOST_SIGN, False)
    overflows = _overflows(device, centre) & ~taken
    broken = (device.overflowed | early) & ~taken & (~np.isfinite(seen.y) | (seen.y == 0))
    rest, steps = ~overflows & ~taken, magnifies & ~broken & ~taken
    if is_compound(seen.op) or Flaw.UNDERFLOW in formula.flaws:
        own[kinds.UNDERFLOW] = rest & device.underflowed & ~device.cancelled
        rest &= ~own[kinds.UNDERFLOW]
    causes = dict.fromkeys([*map(_CAUSES.__getitem__, formula.flaws), kinds.OVERFLOW, *own])
    if kinds.CANCELLATION in causes and kinds.MAGNIFIED in causes:
        own[kinds.CANCELLATION] = rest & device.cancelled
        rest &= ~device.cancelled
    for lanes in own.values():
        steps = steps & ~lanes
    signs = [
        Sign(cause, np.where(overflows, bits, 0), 0.9, broken)
        if cause is kinds.OVERFLOW
        else Sign(cause, np.where(own[cause], bits, 0), 0, own[cause] & magnifies & ~broken)
        if cause in own
        else Sign(cause, np.where(rest, bits, 0), 0, steps)
        for cause in causes
    ]
    return [*signs, Sign(at_special, bits * special, 0.9, special, essential=False, fewest=1)]


def _only_if_fused(seen: Observations, unfused: Array, device: SupposedDevice, bits: Array) -> bool:
    """Whether the same steps, with no product fused, would have cancelled cleanly."""
    lanes = device.cancelled & (bits > 0) & ~device.overflowed & ~seen.exotic
    return bool(lanes.any() and (apart(unfused, seen.truth) <= seen.ulp)[lanes].mean() > 0.98)


def _too_good(seen: Observations, centre: Array) -> bool:
    """Whether the outputs keep the digits that the formula loses, more often than by luck."""
    loss = apart(centre, seen.truth)
    loses = (loss > 2 * ULPS * seen.ulp + 8 * seen.blur) & np.isfinite(loss) & ~seen.exotic
    kept = seen.distinct(np.flatnonzero(loses & (8 * seen.error < loss))).size
    # Where the formula loses every digit, a mere cut-off agrees with it, so that is no test.
    lost = np.flatnonzero(loses & (8 * seen.error >= loss) & (loss < np.abs(seen.truth) / 2))
    return kept >= FEWEST and kept > seen.distinct(lost).size / 2


def _lacks_steps(seen: Observations, centre: Array, fmt: Format, run: Callable[..., Array]) -> bool:
    """Whether the outputs miss the coarse steps by which a difference fades to zero."""
    loss = apart(centre, seen.truth)
    loses = (loss > 2 * seen.ulp + 2 * seen.blur) & np.isfinite(loss) & ~seen.exotic
    wrong = (seen.y != 0) & (seen.error > seen.ulp)
    if not (loses & wrong).any():
        return bool((loses & (seen.distance(centre) > seen.ulp)).any())
    part = seen.take(seen.distinct(np.flatnonzero(loses & (centre != 0))))
    if fmt.size > 2 or part.size < FEW:
        return False
    # With so few digits, any table lies within a driver's leeway. The very steps must show.
    steps = [run(part, errs=errs) for errs in ((0, 0), *_CORNERS)]
    return bool(np.any([part.distance(each) <= part.ulp for each in steps], axis=0).mean() < 0.6)


def _among(seen: Observations, members: Sequence[Array], fmt: Format) -> Array:
    """Whether each output lies between the results of the worst built-ins."""
    low, high = np.fmin.reduce(members), np.fmax.reduce(members)
    room = ULPS * ulp_of(seen.y, min(fmt, seen.out, key=lambda each: each.precision))
    inside = (seen.high + room >= low) & (seen.low - room <= high)
    # Members that are far out on both sides have a pole between them.
    inside |= np.minimum(-low, high) > 16 * np.maximum(np.abs(seen.truth), 1)
    nans = np.isnan(members)
    # Between a member that is NaN and one that is not, anything may come out.
    return np.asarray(inside | (nans.any(axis=0) & (np.isnan(seen.y) | ~nans.all(axis=0))))
