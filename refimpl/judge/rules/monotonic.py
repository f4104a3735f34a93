"""The rule `monotonic`: no step the wrong way between tested inputs."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.bits import Array, as_uint
from refimpl.judge.codes import Code
from refimpl.judge.conditions import Conditions
from refimpl.judge.measure import as_numbers
from refimpl.judge.phrasing import applied, value_text
from refimpl.judge.rules.relation import Elements, Related, Relation
from refimpl.ops import Call, rounded, true_values

_PROBES = 257  # inputs from which a piece's direction is read


@dataclass(frozen=True)
class Course:
    """The inputs at which an op turns cut it into pieces, each of which rises or falls."""

    turns: Array
    directions: Array  # for each piece, +1 or -1

    def between(self, low: Array, high: Array) -> Array:
        """The direction from each low input to its high one, or 0 where the op turns on the way."""
        first = np.searchsorted(self.turns, low, "right")
        last = np.searchsorted(self.turns, high, "left")
        return np.where(first == last, self.directions[first], 0)


@lru_cache(maxsize=64)
@np.errstate(all="ignore")
def course_of(call: Call) -> Course:
    """The catalogue says where an op may turn, and its true values say which way it goes."""
    fmt, points = call.storage, sorted({0.0, *(call.op.turning_points or ())})
    edges = np.clip([fmt.lowest, *points, fmt.largest], fmt.lowest, fmt.largest)
    ranks = fmt.rank(narrow(edges.astype(np.float64), fmt)).tolist()
    pieces = []
    for number in range(len(points) + 1):
        first, last = ranks[number : number + 2]
        x = fmt.unrank([first + (last - first) * n // (_PROBES - 1) for n in range(_PROBES)])
        x = x[widen(x) != 0]  # where there may be a pole
        if call.rounds:
            values = true_values(call.op, [x], call.output).value
        else:
            values = widen(rounded(call.op, [x], call.output))
        pieces.append(values[~np.isnan(values)])
    # A level piece, as relu and sign have, goes the way of the whole.
    whole = _direction(np.concatenate(pieces)) or 1
    directions = np.array([_direction(values) or whole for values in pieces])
    changes = np.flatnonzero(np.diff(directions))
    return Course(np.array(points)[changes], directions[np.r_[0, changes + 1]])


def _direction(values: Array) -> int:
    """That of most steps, since an integer may wrap at one of them."""
    steps = np.diff(values)
    return int(np.sign(np.count_nonzero(steps > 0) - np.count_nonzero(steps < 0)))


class Monotonic(Relation):
    """A step joins two tested inputs with none between. Its less accurate end is what fails."""

    name = "monotonic"
    needs = "it needs two different inputs between which the op does not turn"

    def lacks(self, conditions: Conditions) -> str | None:
        op = conditions.op
        if op.arity > 1:
            return f"rule monotonic is for ops of one operand, and {op.name} has {op.arity}"
        if op.turning_points is None:
            return f"rule monotonic has nothing to say of {op.name}: where it turns is not known"
        return None

    def lacks_in_sweep(self, *, sampled: bool) -> str | None:
        reason = (
            "rule monotonic compares neighbouring inputs, and a sampled sweep never holds them "
            "together; sweep every input of a --range, or use refimpl run"
        )
        return reason if sampled else None

    def describe(self, conditions: Conditions) -> str:
        course = course_of(conditions.call)
        first, *others = ("rises" if way < 0 else "falls" for way in course.directions)
        later = zip(course.turns, others, strict=True)
        return f"never {first}" + "".join(f"; from x = {x:.7g} on, never {way}" for x, way in later)

    @np.errstate(all="ignore")
    def relate(self, elements: Elements) -> Related:
        related, right = Related.unjudged(elements), _right_results(elements)
        low, high = (as_numbers(end, right) for end in elements.ends())
        # Where the result is no overflow, NaN is none either, and has no place in any order.
        lost = elements.conditions.output.is_nan(elements.output) & np.isfinite(right)
        lost |= np.isnan(low) & ~np.isnan(right)
        related.codes[lost] = Code.UNEXPECTED_NAN
        before, after, way = _steps(elements, np.flatnonzero(~np.isnan(right) & ~lost), low)

        # A step that correct rounding takes too is over a pole, or is where an integer wraps.
        judged = (way != 0) & ~(way * right[after] < way * right[before])
        before, after, way = before[judged], after[judged], way[judged]
        falls, rises = high[after] < low[before], low[after] > high[before]
        may_fall, may_rise = low[after] < high[before], high[after] > low[before]
        wrong, vague = np.where(way > 0, falls, rises), np.where(way > 0, may_fall, may_rise)
        for code, steps in ((Code.PASSED, np.s_[:]), (Code.UNDECIDED, vague & ~wrong)):
            related.codes[before[steps]] = related.codes[after[steps]] = code

        before, after = before[wrong], after[wrong]
        blames_earlier = elements.wrongness(before) > elements.wrongness(after)
        failing = np.where(blames_earlier, before, after)
        related.codes[failing] = Code.WRONG_STEP
        related.partners[failing] = np.where(blames_earlier, after, before)
        return related

    def name_pair(self, elements: Elements, failing: int, partner: int) -> str:
        x, y = as_uint(elements.inputs[0]), as_uint(elements.output)
        ends = [(int(x[at]), int(y[at])) for at in (failing, partner)]
        return step_text(elements.conditions, *ends)


def step_text(conditions: Conditions, one: tuple[int, int], other: tuple[int, int]) -> str:
    """A wrong step between two elements, each the bits of an input and of its output."""
    storage, output = conditions.storage, conditions.output
    ends = sorted((one, other), key=lambda end: int(storage.rank(storage.from_bits(end[0]))))
    first, second = widen(output.from_bits([y for _, y in ends]))
    start, end = (f"{applied(conditions, [x])} = {value_text(y, output)}" for x, y in ends)
    return (
        f"Not monotonic: the output {'falls' if second < first else 'rises'} from {start} to {end}."
    )


def _right_results(elements: Elements) -> Array:
    """The correctly rounded results as float64, and NaN for the elements that take no part."""
    right = np.full(elements.output.size, np.nan)
    for lanes, block in elements.blocks(np.flatnonzero(elements.eligible())):
        value = block.truth.value if elements.conditions.has_true_value else widen(block.nearest)
        right[lanes] = np.where(block.has_result, as_numbers(block.nearest, value), np.nan)
    right[elements.conditions.storage.is_nan(elements.inputs[0])] = np.nan
    return right


def _steps(elements: Elements, lanes: Array, output: Array) -> tuple[Array, Array, Array]:
    """The elements at the start and at the end of each step, and the way that it should go.

    An input that appears several times has several outputs. Each of them is set against the
    hardest of the next input's, and of the last one's.
    """
    x, course = elements.inputs[0], course_of(elements.conditions.call)
    ranks = elements.conditions.storage.rank(x[lanes])
    order = np.argsort(ranks, kind="stable")
    is_new = np.ones(lanes.size, bool)
    is_new[1:] = np.diff(ranks[order]) != 0
    if is_new.all():
        lanes = lanes[order]
        return lanes[:-1], lanes[1:], course.between(widen(x[lanes[:-1]]), widen(x[lanes[1:]]))

    lanes, group = lanes[np.lexsort((output[lanes], ranks))], np.cumsum(is_new) - 1
    least, most = lanes[is_new], lanes[np.r_[is_new[1:], True]]
    way = course.between(widen(x[least[:-1]]), widen(x[least[1:]]))
    start, end = np.where(way > 0, most[:-1], least[:-1]), np.where(way > 0, least[1:], most[1:])
    has_next, has_last = group < way.size, group > 0
    onward, back = group[has_next], group[has_last] - 1
    return (
        np.concatenate([lanes[has_next], start[back]]),
        np.concatenate([end[onward], lanes[has_last]]),
        np.concatenate([way[onward], way[back]]),
    )
