"""Judging a conversion's long runs of equal outputs by their ends.

A conversion is monotonic and its true values are exact. So if the inputs at both ends of a run are
rounded to its output, so are all between, and their errors lie between those at the ends.
"""

import numpy as np

from refimpl.arithmetic import BLOCK
from refimpl.bits import Array, as_uint
from refimpl.judge.binades import binades_of
from refimpl.judge.codes import Code
from refimpl.judge.measure import Block
from refimpl.judge.tally import Tally, histogram_bins
from refimpl.judge.terms import Terms

_SHORTEST = 32  # lanes; a shorter run saves too little
_PARTS = 8  # into which a run is cut if its ends differ


def has_plateaus(terms: Terms) -> bool:
    conditions, op = terms.conditions, terms.conditions.op
    is_exact = op.is_conversion and op.margin == 0 and op.turning_points == ()
    by_value = all(rule.is_per_element and rule.pins_values for rule in terms.rules)
    return is_exact and by_value and conditions.storage.size == 4 and conditions.range is None


def tally_plateaus(terms: Terms, start: int, output: Array) -> Tally:
    """`terms.tally` for consecutive bit patterns from `start`, all of one sign."""
    bits, tally = as_uint(output), Tally()
    gap_starts, gap_stops = [np.array([0])], [np.array([bits.size])]  # around what is settled

    def block(lanes: Array) -> Block:
        return terms.block([terms.conditions.storage.from_bits(lanes + start)], output[lanes], None)

    edges = np.r_[0, np.flatnonzero(bits[1:] != bits[:-1]) + 1, bits.size]
    starts, stops = edges[:-1], edges[1:]
    while (long := stops - starts >= _SHORTEST).any():
        starts, stops = starts[long], stops[long]
        ends = block(np.concatenate([starts, starts + 1, stops - 2, stops - 1]))
        is_even, is_hopeful = _count_insides(tally, terms, ends, stops - starts - 4)
        gap_stops.append(starts[is_even] + 2)
        gap_starts.append(stops[is_even] - 2)
        starts, stops = starts[is_hopeful & ~is_even], stops[is_hopeful & ~is_even]
        cuts = starts + (stops - starts) * np.arange(_PARTS + 1)[:, None] // _PARTS
        starts, stops = cuts[:-1].ravel(), cuts[1:].ravel()

    # The ends are judged again with the rest, and so give the worst cases.
    starts, stops = (np.sort(np.concatenate(each)) for each in (gap_starts, gap_stops))
    lengths = stops - starts
    left = np.arange(lengths.sum()) + np.repeat(stops - lengths.cumsum(), lengths)
    for first in range(0, left.size, BLOCK):
        tally.merge(terms.assess(block(left[first : first + BLOCK])).tally(0).indexed_by_input())
    return tally


@np.errstate(all="ignore")
def _count_insides(tally: Tally, terms: Terms, ends: Block, counts: Array) -> tuple[Array, Array]:
    """Count what lies within each run whose two first and two last lanes fare alike.

    Gives those runs, and the ones of which a part might.
    """
    conditions, truth = terms.conditions, ends.truth
    codes = {name: own.reshape(4, -1) for name, own in terms.unwaived().assess(ends).codes.items()}
    is_right = (as_uint(ends.output) == as_uint(truth.nearest)) | ~truth.known
    if not conditions.strict_nan:
        is_right |= conditions.output.is_nan(ends.output) & np.isnan(truth.value)
    is_right = is_right.reshape(4, -1)
    for own in codes.values():
        is_right &= (own == Code.PASSED) | (own == Code.UNJUDGED)

    sizes = ends.sizes.reshape(4, -1)
    bins = np.where(sizes < 0, -1, histogram_bins(np.abs(sizes)))
    alike = [bins, truth.known, truth.ulp, np.isnan(truth.value), np.isinf(truth.value)]
    alike += [binades_of(ends.inputs[0], conditions.storage), *codes.values()]
    alike.append((bins > 0) & (ends.error < 0).reshape(4, -1))  # or it may pass through zero
    is_even = is_right.all(axis=0)
    for each in alike:
        is_even &= (each.reshape(4, -1) == each.reshape(4, -1)[0]).all(axis=0)
    # Of equal errors the one at the least input is shown, and that must not lie inside.
    is_level = (sizes == sizes[0]).all(axis=0)
    is_even &= is_level | ((sizes[0] != sizes[1]) & (sizes[2] != sizes[3]))

    rows = np.stack([bins[0], *(own[0] for own in codes.values())], axis=1)[is_even]
    kinds, which = np.unique(rows, axis=0, return_inverse=True)
    for number, (place, *verdicts) in enumerate(kinds.tolist()):
        count = int(counts[is_even][which.ravel() == number].sum())
        tally.add_alike(zip(codes, verdicts, strict=True), count)
        if place >= 0 and Code.PASSED in verdicts:
            tally.histogram[place] += count
    return is_even, is_right.any(axis=0)
