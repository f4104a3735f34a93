"""Hypotheses that subnormal operands, results or both are flushed, whatever else a kernel does."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from refimpl.arithmetic import widen
from refimpl.arithmetic.special import flushed
from refimpl.bits import Array
from refimpl.causes import kinds
from refimpl.causes.fitting import Hypothesis, Reading, Sign, likelihood
from refimpl.causes.leeway import ULPS, is_compound
from refimpl.causes.observations import Observations, apart
from refimpl.formats import F16, Format
from refimpl.ops import Call, rounded
from refimpl.ops.truth import ulp_of

_CONTROLS = 16


def hypotheses(seen: Observations) -> Iterator[Hypothesis]:
    """Only those that these inputs can tell apart."""
    tiny = seen.take(np.flatnonzero(seen.tiny))
    if not tiny.size:
        return
    operands, results, both = (
        widen(_predict(seen.call, *which, tiny.inputs))
        for which in ((True, False), (False, True), (True, True))
    )

    def same(a: Array, b: Array) -> bool:
        return not apart(a, b).any()

    choices = {"operands": (True, False), "results": (False, True)}
    if same(operands, results):
        choices = {"operands or results, which these inputs cannot tell apart": (True, True)}
    elif not same(both, operands) and not same(both, results):
        choices["operands and results"] = (True, True)
    for text, which in choices.items():
        yield Hypothesis(
            text=text,
            read=partial(_read, *which),
            tolerance="(as predicted where a subnormal is met, and within the rule elsewhere)",
            predictors=[partial(_predict, seen.call, *which)],
            local=True,
        )


def least_unflushed(fmt: Format) -> float:
    """A kernel that scales x by a constant flushes inputs a little above the subnormals too.

    In f16 and fp8 people put thresholds of their own at those sizes, so none is allowed for.
    """
    return fmt.smallest_normal * (1 if fmt.emax <= F16.emax else 8)


def _predict(call: Call, operands: bool, results: bool, inputs: Sequence[Array]) -> Array:
    value = rounded(call.op, list(map(flushed, inputs)) if operands else inputs, call.output)
    return flushed(value) if results else value


def _read(operands: bool, results: bool, seen: Observations) -> Reading | None:
    fmt, lanes = seen.out, np.flatnonzero(seen.tiny)
    part = seen.take(lanes)
    value = widen(_predict(seen.call, operands, results, part.inputs))
    # With one operand flushed, the others still take a driver's usual error into the result.
    room = ULPS * ulp_of(value, fmt) * (is_compound(seen.op) & (value != 0))
    changed = apart(value, part.truth) > 2 * room
    shows = changed & (part.distance(value) <= room) & (part.blur == 0)
    # A result just under the least normal may have been computed as one.
    changed &= shows | (np.abs(np.abs(part.truth) / fmt.smallest_normal - 1) > 0.001)
    moderate = ~seen.exotic & (np.abs(seen.wide) < 2.0**12).all(axis=0)
    if not shows.any() or not seen.mostly_right(moderate):
        return None
    # With no right result beside them, zeros could have any cause.
    if not (seen.passing & ~seen.exotic & (np.abs(seen.truth) >= fmt.smallest_normal)).any():
        return None
    if _goes_on(seen, part.take(np.flatnonzero(shows))):
        return None
    agrees, bits = seen.passing.copy(), np.zeros(seen.size)
    agrees[lanes[changed]] = shows[changed]
    # A result that was subnormal before it was rounded may be flushed too.
    agrees |= results & (np.abs(seen.truth) == fmt.smallest_normal) & (seen.y == 0)
    bits[lanes] = np.log2(likelihood(part, value, room)) * changed
    bits[lanes] = np.where(shows, bits[lanes], -np.abs(bits[lanes]))
    silent = ~seen.passing & ~seen.failing & (bits == 0)
    detail = f"{shows.sum():,} of the {changed.sum():,} outputs that flushing would change show it"
    return Reading(agrees, [Sign(kinds.FLUSH, bits, 0.95)], silent, detail)


def _goes_on(seen: Observations, flushes: Observations) -> bool:
    """Whether gross errors go on into the normal range, as those of a flush would not."""
    x, truth = np.abs(seen.wide).min(axis=0), np.abs(seen.truth)
    above = [
        size > np.where(x < 1, least_unflushed(fmt), 1.001 * fmt.smallest_normal)
        for fmt, size in ((seen.fmt, x), (seen.out, truth))
    ]
    lanes = np.flatnonzero(above[0] & above[1] & np.isfinite(truth))
    for fmt, tiny, size in ((seen.fmt, flushes.wide, x), (seen.out, flushes.truth, truth)):
        if lanes.size and (np.abs(tiny) < fmt.smallest_normal).any():
            first = lanes[np.argpartition(size[lanes], min(_CONTROLS, lanes.size) - 1)[:_CONTROLS]]
            if (seen.error[first] > truth[first] / 2).mean() > 0.25:
                return True
    return False
