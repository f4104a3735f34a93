"""Judging the outputs for consecutive inputs by the quickest path that gives the full tally."""

from refimpl.bits import Array
from refimpl.formats import F32
from refimpl.judge.patterns import patterns
from refimpl.judge.rules.tolerance import Tolerance
from refimpl.judge.shortcuts.envelopes import has_envelope
from refimpl.judge.shortcuts.plateaus import has_plateaus, tally_plateaus
from refimpl.judge.shortcuts.sorter import Sorter
from refimpl.judge.shortcuts.strip import Strip
from refimpl.judge.tally import Tally
from refimpl.judge.terms import Terms


def tally_consecutive(terms: Terms, start: int, output: Array, expected: Array | None) -> Tally:
    """`terms.tally` for the bit patterns from `start`, which cross no multiple of 2^22."""
    if output.size > 1 and has_shortcuts(terms):
        return Sorter(Strip(terms, start, output, expected)).run()
    if expected is None and has_plateaus(terms):
        return tally_plateaus(terms, start, output)
    inputs = patterns(terms.conditions.storage, start, start + output.size)
    return terms.tally(start, [inputs], output, expected)


def has_shortcuts(terms: Terms) -> bool:
    conditions, op = terms.conditions, terms.conditions.op
    if not (conditions.storage is F32 is conditions.output and op.arity == 1):
        return False
    # They need the judge's own true values, a result for every input, and rounding to nearest.
    if op.estimate is None or op.is_conversion or conditions.range is not None:
        return False
    # Every shortcut takes for granted that the correctly rounded result passes.
    tolerances = (rule for rule in terms.rules if isinstance(rule, Tolerance))
    if any(rule.policy(conditions).forbids_nearest for rule in tolerances):
        return False
    return all(has_envelope(rule, conditions) for rule in terms.rules)
