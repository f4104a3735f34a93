"""Hypotheses that a remainder is taken after rounding the quotient in another direction."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.bits import Array
from refimpl.causes import kinds
from refimpl.causes.fitting import Hypothesis, Reading, Sign, likelihood
from refimpl.causes.observations import Observations
from refimpl.ops.catalogue.library import divide_to_nearest
from refimpl.ops.truth import ulp_of

_Remainder = Callable[[Array, Array], Array]


def _nearest(a: Array, b: Array) -> Array:
    return divide_to_nearest(a, b)[0]


_REMAINDERS: dict[str, _Remainder] = {
    "it has a's sign, as in fmod and C's %": np.fmod,
    "it has b's sign, as in floor_mod, Python's % and GLSL's mod": np.mod,
    "it is the one nearest to zero, as in IEEE 754's remainder": _nearest,
    "it is never negative": lambda a, b: np.mod(a, np.abs(b)),
    "it is that of |a| and |b|": lambda a, b: np.fmod(np.abs(a), np.abs(b)),
}


def hypotheses(seen: Observations) -> Iterator[Hypothesis]:
    if seen.is_built_in("fmod", "floor_mod"):
        for text, remainder in _REMAINDERS.items():
            yield Hypothesis(
                text=text,
                read=partial(_read, remainder),
                tolerance="to within the rounding of a - b * n, or within the rule",
                predictors=[partial(_predict, remainder, seen)],
                local=True,
            )


def _predict(remainder: _Remainder, seen: Observations, inputs: Sequence[Array]) -> Array:
    return narrow(remainder(*map(widen, inputs)), seen.out)


def _read(remainder: _Remainder, seen: Observations) -> Reading | None:
    """A kernel that works out a - b * n shows its sign only where that keeps some digits."""
    (a, b), values = seen.wide, widen(_predict(remainder, seen, seen.inputs))
    rounding = 2 * ulp_of(np.maximum(np.abs(a), np.abs(b)), seen.fmt) * seen.fmt.is_float
    miss = seen.distance(values)
    follows = (miss <= np.minimum(rounding, np.abs(b) / 16)) | (miss == 0)
    # Beside a whole or half quotient, its rounding decides which multiple of b is taken.
    clearance = np.abs(_nearest(a, b / 2))
    least = seen.fmt.smallest_normal
    clear = ~seen.exotic & (clearance > 2 * rounding) & (np.abs(values) > least)
    clear &= (np.abs(a / b) > least) & (rounding <= np.abs(b) / 16) & np.isfinite(seen.y)
    if not clear.any() or follows[clear].mean() < 0.98:
        return None
    bits = np.log2(likelihood(seen, values, rounding)) * clear
    causes = follows & (np.abs(values - seen.truth) > np.abs(b) / 16) | (miss == 0)
    return Reading(follows | seen.passing, [Sign(kinds.REMAINDER, bits, 0.9, causes)])
