"""The rule `consistent`: equal inputs give equal bits, wherever they lie."""

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.judge.codes import Code
from refimpl.judge.conditions import Conditions
from refimpl.judge.measure import Block
from refimpl.judge.phrasing import applied, value_text
from refimpl.judge.rules.relation import Elements, Related, Relation


class Consistent(Relation):
    """Of the outputs for one input, those fail that differ from the commonest."""

    name = "consistent"
    needs = "it needs an input that appears twice, as default ones do with --count 65599"

    def lacks_in_sweep(self, *, sampled: bool) -> str:
        return (
            "rule consistent compares the places where one input appears, and a sweep takes each "
            "input once; use refimpl run, whose default inputs repeat the hard ones in the tail"
        )

    def describe(self, conditions: Conditions) -> str:
        if not conditions.output.is_float:
            return "equal inputs give equal bits"
        nans = "NaN bits included" if conditions.strict_nan else "any NaN matching any NaN"
        return f"equal inputs give equal bits, {nans}"

    def relate(self, elements: Elements) -> Related:
        related, lanes = Related.unjudged(elements), np.flatnonzero(elements.eligible())
        groups = _numbered([as_uint(x)[lanes] for x in elements.inputs])
        repeated = np.bincount(groups)[groups] > 1
        lanes, groups = lanes[repeated], groups[repeated]
        # Where the op has no result, as for NaN into an integer, a device may return anything.
        defined = [np.empty(0, bool), *(block.has_result for _, block in elements.blocks(lanes))]
        lanes, groups = lanes[np.concatenate(defined)], groups[np.concatenate(defined)]
        if not lanes.size:
            return related

        low, high = (_keys(end[lanes], elements.conditions) for end in elements.ends())
        alike = _numbered([groups, low, high])
        votes, sizes = np.bincount(alike)[alike], np.bincount(groups)[groups]
        wrongness, disputed = np.zeros(lanes.size), votes < sizes
        wrongness[disputed] = elements.wrongness(lanes[disputed])
        # Ties go to the better result, and then to the earlier place.
        order = np.lexsort((lanes, wrongness, -votes, groups))
        usual = order[np.searchsorted(groups[order], groups)]

        differs = (low > high[usual]) | (high < low[usual])
        is_vague = np.bincount(groups, (low != high) & ~differs)[groups] > 0
        codes = [int(Code.INCONSISTENT), int(Code.UNDECIDED)]
        related.codes[lanes] = np.select([differs, is_vague], codes, int(Code.PASSED))
        related.partners[lanes[differs]] = lanes[usual[differs]]
        return related

    def name_pair(self, elements: Elements, failing: int, partner: int) -> str:
        conditions, bits = elements.conditions, as_uint(elements.output)
        call = applied(conditions, [int(as_uint(x)[failing]) for x in elements.inputs])
        got, usual = (value_text(int(bits[at]), conditions.output) for at in (failing, partner))
        return (
            f"Not consistent: {call} is {usual} at index {partner:,}, but {got} at index "
            f"{failing:,}."
        )

    def against(self, block: Block, earlier: Array) -> Related:
        """Each output beside the one that its own input gave before."""
        conditions = block.conditions
        related = Related.unjudged(Elements(conditions, block.inputs, block.output))
        judged = conditions.takes(block.inputs) & block.has_result
        differs = _keys(block.output, conditions) != _keys(earlier, conditions)
        related.codes[judged] = np.where(differs[judged], Code.INCONSISTENT, Code.PASSED)
        return related


def _keys(output: Array, conditions: Conditions) -> Array:
    """Ranks, with one for all NaNs unless their bits count."""
    fmt = conditions.output
    ranks = fmt.rank(output)
    if fmt.is_float and not conditions.strict_nan:
        ranks[fmt.is_nan(output)] = 0  # which is a NaN's
    return ranks


def _numbered(columns: list[Array]) -> Array:
    """A number for each row, which only equal rows share."""
    order = np.lexsort(columns)
    is_new = np.zeros(order.size, bool)
    for column in (each[order] for each in columns):
        is_new[1:] |= column[1:] != column[:-1]
    numbers = np.empty(order.size, np.intp)
    numbers[order] = np.cumsum(is_new)
    return numbers
