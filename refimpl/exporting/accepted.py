"""The outputs that rules accept, as ranges, found by asking the rules themselves.

What a rule accepts is an interval around the true value, together with a few alternatives: zeros,
infinities, a tie's other side, and the results for a flushed operand. Once there is a probe on
each side of every alternative's ends, the verdict changes at most once between two probes, so
bisection finds every end exactly.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from refimpl.arithmetic import narrow
from refimpl.bits import Array
from refimpl.formats import Format
from refimpl.judge import FIRST_FAILURE, Block, Code, Rule
from refimpl.judge.rules.tolerance import Tolerance, flushed_readings
from refimpl.ops import Truth

Test = Callable[[Array, Array], Array]  # whether these lanes pass with outputs of these ranks


@dataclass(frozen=True)
class Accepted:
    """Ranges of ranks, ordered by lane and then by value, and the NaNs that none covers."""

    lanes: Array
    low: Array
    high: Array
    any_nan: Array
    unjudged: Array


@dataclass(frozen=True)
class _Asked(Block):
    """A block that is asked about many outputs, and so brings its true values with it."""

    known: Truth | None = None

    @property
    def truth(self) -> Truth:
        assert self.known is not None
        return self.known


@np.errstate(all="ignore")
def accepted(block: Block, rules: Sequence[Rule]) -> Accepted:
    """What passes all of `rules` for a block's inputs. Its own output is not looked at."""
    flushed = [ends for rule in rules for ends in _when_flushed(block, rule)]
    return _accepted(block, rules, flushed)


def _accepted(block: Block, rules: Sequence[Rule], landmarks: Sequence[Array]) -> Accepted:
    fmt, size = block.conditions.output, block.inputs[0].size
    truth = None
    if block.conditions.has_true_value and any(rule.name != "bits" for rule in rules):
        # A block works hardest on the truth for wrong outputs, and no rounding gives this one.
        wrong = fmt.last_bits + 1 if fmt.is_float else 0
        truth = replace(block, output=fmt.from_bits(np.full(size, wrong))).truth

    def codes(lanes: Array, output: Array) -> Array:
        part, known = block.take(lanes), truth and truth.take(lanes)
        asked = _Asked(part.conditions, part.inputs, output, part.expected, part.unclaimed, known)
        return np.array([rule.assess(asked) for rule in rules])

    def passes(lanes: Array, ranks: Array) -> Array:
        return np.asarray((codes(lanes, fmt.unrank(ranks)) < FIRST_FAILURE).all(axis=0))

    least, most = extent(fmt)
    centres = [fmt.rank(values) for values in (*_landmarks(block, rules, truth), *landmarks)]
    centres = [np.clip(np.broadcast_to(ranks, size), least, most) for ranks in centres]
    probes = [(c - (c > least), c, c + (c < most)) for c in centres]
    grid = np.sort(np.array(probes).reshape(-1, size).T, axis=1)
    is_new = np.ones(grid.shape, bool)
    is_new[:, 1:] = grid[:, 1:] != grid[:, :-1]
    lanes, low, high = _ranges(np.nonzero(is_new)[0], grid[is_new], passes)

    nan = fmt.from_bits(np.full(size, fmt.nan_bits if fmt.is_float else 0))
    verdicts = codes(np.arange(size), nan)
    any_nan = np.asarray((verdicts < FIRST_FAILURE).all(axis=0) & fmt.is_float)
    unjudged = np.asarray((verdicts == Code.UNJUDGED).all(axis=0))
    return Accepted(lanes, low, high, any_nan, unjudged)


def extent(fmt: Format) -> tuple[int, int]:
    """The ranks of the least and the greatest value that is not a NaN."""
    if not fmt.is_float:
        return 0, (1 << fmt.width) - 1
    return fmt.magnitude_mask - fmt.last_bits, fmt.sign_mask | fmt.last_bits


def _landmarks(block: Block, rules: Sequence[Rule], truth: Truth | None) -> Iterator[Array]:
    """Outputs at which, or beside which, a verdict may change."""
    conditions, fmt = block.conditions, block.conditions.output
    yield from fmt.unrank(extent(fmt))[:, None]
    yield fmt.from_bits([0])
    if block.expected is not None:
        yield block.expected
    if not conditions.has_true_value:
        yield block.nearest
        yield fmt.from_bits([1])
    if truth is None:
        return
    yield truth.nearest
    yield fmt.from_bits([fmt.sign_mask])
    yield from narrow(np.array(conditions.op.range, float), fmt)[:, None]
    for rule in rules:
        if not isinstance(rule, Tolerance):
            continue
        allowance = rule.allowance(conditions, block.inputs, truth)
        for values in (*(allowance.span or ()), allowance.also):
            if values is not None:
                yield narrow(values, fmt)


def _when_flushed(block: Block, rule: Rule) -> list[Array]:
    """The ends of what the rule accepts with zeros in place of subnormal operands."""
    conditions, fmt = block.conditions, block.conditions.output
    if not (isinstance(rule, Tolerance) and conditions.has_true_value):
        return []
    policy = rule.policy(conditions)
    if not (conditions.storage.is_float and (policy.may_flush or policy.store_may_flush)):
        return []
    landmarks: list[Array] = []
    # A reading comes after those with more zeros, because it accepts all that they do.
    for lanes, reading in reversed(list(flushed_readings(block))):
        found = _accepted(reading, [rule], [each[lanes] for each in landmarks])
        places = np.arange(found.lanes.size) - np.searchsorted(found.lanes, found.lanes)
        for place, ends in itertools.product(np.unique(places), (found.low, found.high)):
            values, own = np.zeros(block.output.size, fmt.dtype), places == place
            values[lanes[found.lanes[own]]] = fmt.unrank(ends[own])
            landmarks.append(values)
    return landmarks


def _ranges(lanes: Array, ranks: Array, passes: Test) -> tuple[Array, Array, Array]:
    """The runs of passing probes, each grown to its true ends."""
    good = passes(lanes, ranks)
    follows = np.concatenate([[False], lanes[1:] == lanes[:-1], [False]])
    joined = follows & np.concatenate([[False], good[1:] & good[:-1], [False]])
    first, last = np.flatnonzero(good & ~joined[:-1]), np.flatnonzero(good & ~joined[1:])
    below, above = ranks[first - follows[first]], ranks[last + follows[last + 1]]
    low = _edge(lanes[first], ranks[first], below, passes, upward=False)
    high = _edge(lanes[last], ranks[last], above, passes, upward=True)
    return lanes[first], low, high


def _edge(lanes: Array, inside: Array, outside: Array, passes: Test, *, upward: bool) -> Array:
    """The last passing rank from `inside` toward `outside`. Most are near, so steps start small."""
    reach = 2
    while True:
        gap = outside - inside if upward else inside - outside
        active = np.flatnonzero(gap > 1)
        if not active.size:
            return inside
        step = np.minimum(gap[active] // 2, min(reach, np.iinfo(gap.dtype).max))
        middle = inside[active] + step if upward else inside[active] - step
        good = passes(lanes[active], middle)
        inside[active[good]], outside[active[~good]] = middle[good], middle[~good]
        reach *= 4
