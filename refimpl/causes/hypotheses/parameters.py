"""Other values that a kernel may have had for the op's parameters."""

import itertools
from collections.abc import Iterator

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array
from refimpl.causes.fitting import FEWEST
from refimpl.causes.hypotheses.roundings import unrounded
from refimpl.causes.observations import Observations
from refimpl.errors import InputError
from refimpl.judge.points import spread
from refimpl.ops import Call, rounded
from refimpl.ops.truth import ulp_of

_LANES = 48
_STEPS = 12
_MOST_DIGITS = 7


def other_calls(seen: Observations) -> Iterator[tuple[str, Call]]:
    """The same op with one parameter changed to suit the failures, or with two exchanged."""
    call = seen.call
    values = {name: v for name, v in call.params if not isinstance(v, bool | str)}
    usable = seen.failing & np.isfinite(seen.y) & np.isfinite(seen.truth)
    usable &= np.isfinite(seen.wide).all(axis=0)
    lanes = seen.distinct(np.flatnonzero(usable)) if values else np.empty(0, np.intp)
    if lanes.size < FEWEST:
        return
    # Tiny and huge operands say little about a parameter, and the ends of the range nothing.
    sizes = np.abs(np.array(seen.wide)[:, lanes])
    plain = ((sizes > 2.0**-8) & (sizes < 2.0**12)).all(axis=0)
    plain &= (seen.y[lanes] > seen.out.lowest) & (seen.y[lanes] < seen.out.largest)
    part = seen.take(spread(lanes[plain] if plain.sum() >= FEWEST else lanes, _LANES))
    own = call.spelt_params()
    for parameter in (each for each in call.op.generic.params if each.name in values):
        name = parameter.name
        if other := _best(part, name, float(values[name])):
            value = other.spelt_params()[name]
            usual = parameter.default is not None and _with(call, {name: parameter.default})
            note = " (the default)" * bool(usual and usual.params == other.params)
            yield f"{name} is {value}{note}, not {own[name]}", other
    for first, second in itertools.combinations(values, 2):
        if other := _with(call, {first: values[second], second: values[first]}):
            yield f"{first} and {second} are exchanged", other


def _with(call: Call, changes: dict[str, object]) -> Call | None:
    try:
        return Call(call.op, call.storage, call.compute, call.output, dict(call.params) | changes)
    except InputError:
        return None


def _best(part: Observations, name: str, own: float) -> Call | None:
    """The call with the plainest value that suits these outputs about as well as any does."""
    solved = _solved(part, name, own)
    guesses = [0.0, 1.0, -own, *([1 / own] if own else [])]
    spelt = [f"{each:.{n}g}" for n in range(1, _MOST_DIGITS + 1) for each in (*guesses, solved)]
    calls = (_with(part.call, {name: float(text)}) for text in dict.fromkeys(spelt))
    misses = {each: _miss(each, part) for each in calls if each and each != part.call}
    return next((each for each in misses if misses[each] <= 1.5 * min(misses.values())), None)


def _miss(call: Call, part: Observations) -> float:
    """The mean of how many bits are wrong, so that no one output counts for much."""
    errors = part.distance(widen(rounded(call.op, part.inputs, part.out)))
    return float(np.log2(1 + np.fmin(errors / ulp_of(part.y, part.out), 2.0**64)).mean())


def _solved(part: Observations, name: str, value: float) -> float:
    """By Newton's method, with each step the median of those that the outputs ask for."""
    is_whole = isinstance(dict(part.call.params)[name], int)
    for _ in range(_STEPS):
        step = 1.0 if is_whole else max(abs(value) / 32, 2.0**-10 * (value == 0))
        found = [_with(part.call, {name: value + each}) for each in (0, step, -step)]
        calls = [each for each in found if each][:2]
        if len(calls) < 2:
            break
        (start, here), (end, there) = (
            (float(dict(each.params)[name]), _values(each, part)) for each in calls
        )
        moves = (part.y - here) / (there - here) * (end - start)
        moves = moves[np.isfinite(moves)]
        if not moves.size:
            # A limit changes nothing until it comes in among the outputs.
            moves = np.array([max(part.y, key=lambda y: -abs(y - start)) - start])
        value = start + float(np.median(moves))
        value = float(round(value)) if is_whole else value
        if abs(value - start) <= abs(start) * 2.0**-26:
            break
    return value


def _values(call: Call, part: Observations) -> Array:
    if call.rounds:
        return unrounded(call, part.inputs)
    return widen(rounded(call.op, part.inputs, call.output))
