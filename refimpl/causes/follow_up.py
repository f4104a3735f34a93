"""Choosing inputs that would tell more: where tied causes disagree, or around a few failures."""

import itertools
from collections.abc import Sequence

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array, as_uint
from refimpl.causes.fitting import Fit
from refimpl.causes.leeway import ULPS, leeway
from refimpl.causes.observations import Observations, apart
from refimpl.judge.points import spread

_PER_PAIR = 8
_CONTEXT = 16  # of the dump's own inputs, so that what it ruled out stays ruled out
_SURVEY = 4096  # default inputs, to show where the kernel is right
_WHOLE_VECTORS = 16  # no kernel should treat any of the new inputs as a tail


@np.errstate(all="ignore")
def separating_inputs(tie: Sequence[Fit], seen: Observations) -> tuple[Array, ...] | None:
    """A few of the default inputs for each pair of causes, or None if none tells any two apart."""
    candidates = [(predict, each.exact) for each in tie for predict in each.predictors]
    if len(candidates) < 2:
        return None
    inputs, fmt = seen.default_inputs(), seen.out
    outputs = [(predict(inputs), exact) for predict, exact in candidates]
    chosen = np.zeros(inputs[0].size, bool)
    for (a, a_exact), (b, b_exact) in itertools.combinations(outputs, 2):
        differs = (as_uint(a) != as_uint(b)) & ~(fmt.is_nan(a) & fmt.is_nan(b))
        if fmt.is_float:
            # Prefer differences that a driver's last bits cannot blur.
            room = ULPS * leeway(seen.op, widen(inputs[0]), widen(a), fmt)
            plain = apart(widen(a), widen(b)) > room
            differs = plain if plain.any() or not (a_exact and b_exact) else differs
        if np.count_nonzero(differs & chosen) < _PER_PAIR:
            chosen[spread(np.flatnonzero(differs), _PER_PAIR)] = True
    if not chosen.any():
        return None
    return _joined([x[chosen] for x in inputs], seen.sample(_CONTEXT // 4).inputs)


def surrounding_inputs(seen: Observations) -> tuple[Array, ...]:
    """Some failing inputs, others at every distance from them, and the hardest default ones."""
    fmt, lanes = seen.fmt, spread(seen.distinct(np.flatnonzero(seen.failing)), _PER_PAIR)
    # From the next value up to a few binades away.
    reach = 2.0 ** ((fmt.precision or fmt.width // 2) + 2)
    steps = np.unique(np.geomspace(1, reach, 64).astype(np.int64))
    steps = np.concatenate([[0], steps, -steps]).astype(fmt.sint).view(fmt.uint)
    held = [np.repeat(x[lanes], steps.size) for x in seen.inputs]
    moved = [fmt.unrank((fmt.rank(x[lanes])[:, None] + steps).ravel()) for x in seen.inputs]
    # One operand moves at a time.
    near = [[*held[:n], moved[n], *held[n + 1 :]] for n in range(len(held))]
    return _joined(*near, seen.default_inputs(_SURVEY))


def _joined(*parts: Sequence[Array]) -> tuple[Array, ...]:
    joined = [np.concatenate(operand) for operand in zip(*parts, strict=True)]
    return tuple(np.resize(x, x.size + -x.size % _WHOLE_VECTORS) for x in joined)
