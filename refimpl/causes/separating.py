"""Choosing inputs on which tied causes disagree."""

import itertools
from collections.abc import Sequence

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array, as_uint
from refimpl.causes.fitting import Fit
from refimpl.causes.leeway import ULPS, leeway
from refimpl.causes.observations import Observations, apart, spread
from refimpl.vectors.inputs import default_inputs

_PER_PAIR = 8
_CONTEXT = 16  # of the dump's own inputs, so that what it ruled out stays ruled out
_WHOLE_VECTORS = 16  # no kernel should treat any of the new inputs as a tail


@np.errstate(all="ignore")
def separating_inputs(tie: Sequence[Fit], seen: Observations) -> tuple[Array, ...] | None:
    """A few of the default inputs for each pair of causes, or None if none tells any two apart."""
    candidates = [(predict, each.exact) for each in tie for predict in each.predictors]
    if len(candidates) < 2:
        return None
    inputs, fmt = default_inputs(seen.op, seen.fmt), seen.conditions.output
    outputs = [(predict(inputs), exact) for predict, exact in candidates]
    chosen = np.zeros(inputs[0].size, bool)
    for (a, a_exact), (b, b_exact) in itertools.combinations(outputs, 2):
        differs = (as_uint(a) != as_uint(b)) & ~(fmt.is_nan(a) & fmt.is_nan(b))
        if fmt.is_float:
            # Prefer differences that a driver's last bits cannot blur.
            room = ULPS * leeway(seen.op.name, widen(inputs[0]), widen(a), fmt)
            plain = apart(widen(a), widen(b)) > room
            differs = plain if plain.any() or not (a_exact and b_exact) else differs
        if np.count_nonzero(differs & chosen) < _PER_PAIR:
            chosen[spread(np.flatnonzero(differs), _PER_PAIR)] = True
    if not chosen.any():
        return None
    known = seen.sample(_CONTEXT // 4)
    joined = [
        np.concatenate([new[chosen], old]) for new, old in zip(inputs, known.inputs, strict=True)
    ]
    return tuple(np.resize(x, x.size + -x.size % _WHOLE_VECTORS) for x in joined)
