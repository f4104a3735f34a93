"""Whether a subject goes through `shortcuts.sieve`, which is slow to import and to compile."""

import numpy as np

from refimpl.formats import F32
from refimpl.judge.measure import Block
from refimpl.judge.rules.tolerance import Tolerance
from refimpl.judge.subject import Subject

_LEAST = 1 << 20  # lanes, to repay judging a sample and fitting polynomials
_LEAST_IN_ALL = 1 << 23  # and in all that this process has judged, to repay compiling

_lanes_so_far = 0


def is_worth_sifting(subject: Subject) -> bool:
    global _lanes_so_far
    if subject.layout.count < _LEAST or not can_sift(subject):
        return False
    from refimpl.ir.evaluators.choice import asked_for, compiler

    _lanes_so_far += subject.layout.count
    engine, cpu = asked_for()
    if engine:
        return engine == "compiled"
    return _lanes_so_far >= _LEAST_IN_ALL and not isinstance(compiler(cpu), str)


@np.errstate(all="ignore")
def can_sift(subject: Subject) -> bool:
    terms, conditions, op = subject.terms, subject.conditions, subject.conditions.op
    if not (conditions.storage is F32 is conditions.output and op.arity == 1):
        return False
    if op.estimate is None or op.is_conversion or op.rounding or not conditions.has_true_value:
        return False
    unwritten = subject.outcome.unwritten
    if terms.relations or subject.bounds or (unwritten is not None and unwritten.any()):
        return False
    if terms.reference.has_library_tail(conditions.call, subject.layout.row):
        return False
    one = Block.correctly_rounded(conditions, [np.ones(1, F32.dtype)])
    # A bound that is inherited from a formula is jagged, so no input speaks for another.
    return not any(
        rule.policy(conditions).forbids_nearest
        or rule.allowance(conditions, one.inputs, one.truth).span is not None
        for rule in terms.rules
        if isinstance(rule, Tolerance)
    )
