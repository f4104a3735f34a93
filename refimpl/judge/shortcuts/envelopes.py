"""What a rule allows over whole cells of neighbouring inputs, found from a few of them.

Within a binade, a stated bound and the set of inputs that it covers change monotonically, so a
cell's ends speak for the cell. A bound inherited from a formula is jagged, since each step rounds:
it is probed densely, trusted only to a factor of two, and not at all near a pole or where it
stops applying.
"""

from dataclasses import dataclass

import numpy as np

from refimpl.bits import Array
from refimpl.formats import F32
from refimpl.judge.codes import Code
from refimpl.judge.conditions import Conditions
from refimpl.judge.measure import Block
from refimpl.judge.rules import Rule
from refimpl.judge.rules.bounds import Allowance
from refimpl.judge.rules.budget import Budget
from refimpl.judge.rules.tolerance import Tolerance
from refimpl.judge.shortcuts.strip import Strip
from refimpl.ops import Truth, true_values
from refimpl.ops.catalogue import FIRST_RELEASE

IRREGULAR = -1  # the rule judges some of the cell's inputs and not others, or might

_JAGGEDNESS = 2.0
# A power of two would keep step with the formula's roundings, and see only one side of them.
_PROBE_STEP = 2039
# Probes on each side of a cell that must agree with it, unless they show one clean edge. Where
# asinh's formula cancels, judged and unjudged inputs mingle well beyond the last probe to show it.
_QUARANTINE = 1 << 8


@dataclass(frozen=True)
class Envelope:
    """Each array has an entry for each cell."""

    base: Array  # the code of a correctly rounded output: PASSED, UNJUDGED, or else IRREGULAR
    least_ulps: Array  # an error under either of these passes, special results aside
    least_absolute: Array
    most_ulps: Array  # and one over both of these does not
    most_absolute: Array


def has_envelope(rule: Rule, conditions: Conditions) -> bool:
    """A relative limit has one if an absolute one takes over before true values are subnormal."""
    if isinstance(rule, Budget) and (limits := rule.limits(conditions)).relative:
        return (
            limits.absolute >= limits.relative * 2 * F32.smallest_normal and limits.relative < 0.5
        )
    return rule.has_envelope


@np.errstate(all="ignore")
def envelopes(strip: Strip, edges: Array) -> dict[str, Envelope]:
    """Each rule's envelope for the cells of lanes between `edges`."""
    x = strip.inputs(np.stack([edges[:-1], edges[1:] - 1], axis=1).ravel())
    truth = true_values(strip.terms.conditions.op, [x])
    return {rule.name: _envelope(rule, strip, edges, x, truth) for rule in strip.terms.rules}


def _envelope(rule: Rule, strip: Strip, edges: Array, x: Array, truth: Truth) -> Envelope:
    cells, conditions = edges.size - 1, strip.terms.conditions
    if not isinstance(rule, Tolerance):
        return Envelope(np.full(cells, Code.PASSED), *np.zeros((4, cells)))  # it is `bits`
    allowance = rule.allowance(conditions, [x], truth)
    if allowance.span is not None and conditions.op.name in FIRST_RELEASE:
        return _of_formula(rule, strip, edges)
    if allowance.span is not None:  # nobody has measured how jagged a later op's formula is
        return Envelope(np.full(cells, IRREGULAR), *np.zeros((4, cells)))
    first, last = _unjudged(rule, strip, x, truth, allowance).reshape(cells, 2).T
    # A formula's value that no precision settles says nothing of its neighbours'.
    is_regular = (first == last) & truth.known.reshape(cells, 2).all(axis=1)
    base = np.where(is_regular, first * int(Code.UNJUDGED), IRREGULAR)
    if isinstance(rule, Budget) and (limits := rule.limits(conditions)).relative:
        # A normal number is between 2^23 and 2^24 of its own ULP.
        least, most = (max(limits.ulps, limits.relative * 2.0**n) for n in (23, 24))
        ends = least, limits.absolute, most, limits.absolute
        return Envelope(base, *(np.full(cells, each) for each in ends))
    ulps, absolute = (
        np.broadcast_to(each, x.size).reshape(cells, 2)
        for each in (allowance.ulps, allowance.absolute)
    )
    most_ulps = ulps.max(axis=1) if allowance.also is None else np.full(cells, np.inf)
    return Envelope(base, ulps.min(axis=1), absolute.min(axis=1), most_ulps, absolute.max(axis=1))


def _of_formula(rule: Tolerance, strip: Strip, edges: Array) -> Envelope:
    conditions = strip.terms.conditions
    # Probes are the same inputs however a sweep is cut. They stay on the strip's side of infinity.
    magnitude = strip.start & F32.magnitude_mask
    first, last = (
        (magnitude + edges[:-1]) // _PROBE_STEP,
        -(-(magnitude + edges[1:]) // _PROBE_STEP),
    )
    numbers = np.arange(first[0] - _QUARANTINE, last[-1] + _QUARANTINE + 1)
    first, last = first - numbers[0], last - numbers[0]
    low, high = 1, F32.infinity_bits - 1
    if magnitude >= F32.infinity_bits:
        low, high = F32.infinity_bits + 1, F32.magnitude_mask
    x = strip.inputs(np.clip(numbers * _PROBE_STEP, low, high) - magnitude)
    truth = true_values(conditions.op, [x])
    allowance = rule.allowance(conditions, [x], truth)
    assert allowance.span is not None

    flags = _unjudged(rule, strip, x, truth, allowance)
    is_ragged = np.count_nonzero(np.diff(flags)) > 1
    margin, so_far = _QUARANTINE if is_ragged else 1, np.cumsum(np.r_[0, flags])
    unjudged = so_far[last + margin + 1] - so_far[first - margin]
    everywhere = unjudged == last - first + 2 * margin + 1
    base = np.select([unjudged == 0, everywhere], [Code.PASSED, Code.UNJUDGED], IRREGULAR)

    own = np.minimum(first[:, None] + np.arange((last - first).max() + 1), last[:, None])
    # A pole may lie between two probes, and the bound beside it be far wider than at either.
    sizes = np.abs(truth.value)[np.c_[own[:, 0] - 1, own, last + 1]]
    before, after = sizes[:, :-1], sizes[:, 1:]
    is_steep = (np.maximum(before, after) > _JAGGEDNESS * np.minimum(before, after)).any(axis=1)
    base = np.where(is_steep & (base == Code.PASSED), IRREGULAR, base)
    ulps = np.broadcast_to(allowance.ulps, x.size)[own]
    absolute = np.broadcast_to(allowance.absolute, x.size)[own]
    reach = np.maximum(*(np.abs(end - truth.value) for end in allowance.span))[own]
    return Envelope(
        base,
        ulps.min(axis=1),
        np.nan_to_num(absolute.min(axis=1)) / _JAGGEDNESS,
        # A span that is only a storing of the true value can be empty at every probe.
        np.maximum(ulps.max(axis=1), _JAGGEDNESS if allowance.also is None else np.inf),
        np.maximum(absolute, reach).max(axis=1) * _JAGGEDNESS,
    )


def _unjudged(rule: Rule, strip: Strip, x: Array, truth: Truth, allowance: Allowance) -> Array:
    if strip.is_subnormal:
        # Where operands may be flushed, what is promised at zero counts too.
        codes = rule.assess(Block(strip.terms.conditions, [x], truth.nearest))
        return np.asarray(codes == int(Code.UNJUDGED))
    return np.zeros(x.size, bool) if allowance.judged is None else ~allowance.judged
