"""Judging the outputs for consecutive inputs by the quickest path that gives the full tally."""

from refimpl.bits import Array
from refimpl.formats import F32
from refimpl.judge.patterns import patterns
from refimpl.judge.rules.tolerance import Tolerance
from refimpl.judge.shortcuts.sorter import Sorter
from refimpl.judge.shortcuts.strip import Strip
from refimpl.judge.tally import Tally
from refimpl.judge.terms import Terms


def tally_consecutive(terms: Terms, start: int, output: Array, expected: Array | None) -> Tally:
    """`terms.tally` for the bit patterns from `start`, which in f32 must lie in one binade."""
    if output.size > 1 and has_shortcuts(terms):
        return Sorter(Strip(terms, start, output, expected)).run()
    inputs = patterns(terms.conditions.storage, start, start + output.size)
    return terms.tally(start, [inputs], output, expected)


def has_shortcuts(terms: Terms) -> bool:
    op = terms.conditions.op
    # Every shortcut takes for granted that the correctly rounded result passes.
    tolerances = (rule for rule in terms.rules if isinstance(rule, Tolerance))
    if any(rule.policy(terms.conditions).forbids_nearest for rule in tolerances):
        return False
    return (
        terms.conditions.storage is F32 is terms.conditions.output
        and op.arity == 1
        and op.estimate is not None
    )
