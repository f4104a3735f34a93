"""Hypotheses that leave a driver no freedom: each is a function, which the outputs must follow.

Where a hypothesis has several `ways`, a driver may take any of them for each element.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array, as_uint
from refimpl.causes import kinds
from refimpl.causes.fitting import CONVINCING, FEWEST, Hypothesis, Predict, Reading, Sign
from refimpl.causes.kinds import Cause
from refimpl.causes.leeway import leeway
from refimpl.causes.observations import Observations, apart
from refimpl.ops import Call, rounded

# From typed inputs and their right results, to the results with a fault.
Change: TypeAlias = Callable[[Sequence[Array], Array], Array]
Mask: TypeAlias = Callable[[Observations], Array]

_MOST_BITS = 10.0


def rival(cause: Cause, text: str, *ways: Predict, suppositions: int = 1) -> Hypothesis:
    """The whole kernel. It must give every output, except where drivers take liberties."""

    def read(seen: Observations) -> Reading | None:
        for part in (seen.few, seen):
            values = [way(part.inputs) for way in ways]
            follows, telling, causes = _compared(part, values, cause)
            free = part.exotic | part.extreme
            telling &= follows
            if not (telling & ~free).any() or not (follows | free).all():
                return None
        # To be one step off is as unlikely as it is to be wrong at all in this dump.
        steps = np.nan_to_num(apart(widen(values[0]), seen.truth) / seen.ulp, nan=np.inf)
        bits = np.clip(np.log2(2 * steps * seen.size / np.count_nonzero(telling)), 1, _MOST_BITS)
        sign = Sign(cause, np.where(telling, bits, 0), 1, causes)
        return Reading(follows, [sign], ~follows & ~seen.failing & ~seen.exotic)

    return Hypothesis(text, read, "in value", ways, local=True, suppositions=suppositions)


def special_case(
    call: Call,
    cause: Cause,
    text: str,
    *ways: Change,
    fewest: int = 1,
    open_at: Mask | None = None,
    suppositions: int = 1,
) -> Hypothesis:
    """A kernel that is sound but for one sort of input. `open_at` others, it may give anything."""

    def read(seen: Observations) -> Reading | None:
        values = [way(seen.inputs, seen.nearest) for way in ways]
        follows, telling, causes = _compared(seen, values, cause)
        silent = ~seen.passing & ~seen.failing
        silent = (silent | open_at(seen) if open_at else silent) & ~follows
        telling &= ~silent
        if not (telling & seen.failing).any() or not follows[telling].all():
            return None
        if not is_sound(seen, ~telling & ~silent):
            return None
        bits = telling * (CONVINCING if fewest < FEWEST else _MOST_BITS)
        sign = Sign(cause, bits, 1, causes, fewest=fewest)
        return Reading(causes | seen.passing, [sign], silent)

    def predict(way: Change, inputs: Sequence[Array]) -> Array:
        return way(inputs, rounded(call.op, inputs, call.output))

    return Hypothesis(
        text,
        read,
        "(as predicted where this cause applies, and within the rule elsewhere)",
        [partial(predict, way) for way in ways],
        local=True,
        suppositions=suppositions,
    )


def is_sound(seen: Observations, among: Array) -> bool:
    """Whether nearly all ordinary outputs are right, but for a driver's usual errors."""
    # The least normal may have been a subnormal before it was rounded, and so be flushed.
    flushed = (seen.y == 0) & (np.abs(seen.truth) == seen.out.smallest_normal)
    part = seen.take(np.flatnonzero(among & ~seen.exotic & ~flushed))
    # A conversion that lacks one special case is apt to round in the wrong way too.
    room = leeway(part.op, part.x, part.truth, part.out) + part.ulp * part.op.is_conversion
    strays = 0 if part.op.is_conversion else 0.05 * part.size
    return bool(np.count_nonzero(part.failing & (part.error > room)) <= strays)


def _compared(
    seen: Observations, values: Sequence[Array], cause: Cause
) -> tuple[Array, Array, Array]:
    """Where an output is one of the values, where all of those are wrong, and where it is a
    wrong one of them. A zero's sign counts only for a cause that is about it."""
    follows, causes = np.zeros((2, seen.size), bool)
    telling = ~seen.accounted
    for each in values:
        wide = widen(each)
        same, wrong = seen.distance(wide) == 0, apart(wide, seen.truth) > seen.blur
        flipped = (seen.truth == 0) & (wide == 0) & (as_uint(each) != as_uint(seen.nearest))
        causes |= same & (wrong | (flipped & seen.has_bits(each)))
        if cause.kind == kinds.ZERO_SIGN.kind:
            same, wrong = seen.has_bits(each), flipped
        follows |= same
        telling &= wrong
    return follows, telling, causes
