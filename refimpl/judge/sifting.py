"""Which sieve suits a subject, if any does and it repays what it takes to make."""

import numpy as np

from refimpl.formats import F32
from refimpl.judge.measure import Block
from refimpl.judge.rules.tolerance import Tolerance
from refimpl.judge.sieve import Sieve
from refimpl.judge.subject import Subject

_LEAST_REPEATING = 1 << 18  # lanes of up to 16 bits
_LEAST_F32 = 1 << 20  # to repay judging a sample and fitting polynomials
_LEAST_IN_ALL = 1 << 23  # of all that this process could have sifted, to repay compiling

_lanes_so_far = 0


def sieve_for(subject: Subject) -> Sieve | None:
    count = subject.layout.count
    if count < min(_LEAST_REPEATING, _LEAST_F32) or not _is_lane_by_lane(subject):
        return None
    if subject.conditions.storage.size <= 2:
        from refimpl.judge.shortcuts.by_repeats import RepeatSieve

        return RepeatSieve(subject)
    if count >= _LEAST_F32 and _has_ceilings(subject) and _should_compile(count):
        from refimpl.judge.shortcuts.by_ceilings import CeilingSieve

        return CeilingSieve.of(subject)
    return None


def _is_lane_by_lane(subject: Subject) -> bool:
    """Whether each lane's one input and its output's bits tell its error and its verdict."""
    terms, conditions, unwritten = subject.terms, subject.conditions, subject.outcome.unwritten
    if conditions.op.arity > 1 or not conditions.has_true_value:
        return False
    if not all(rule.is_per_element for rule in terms.rules):
        return False
    if subject.bounds or (unwritten is not None and unwritten.any()):
        return False
    return not terms.reference.has_library_tail(conditions.call, subject.layout.row)


@np.errstate(all="ignore")
def _has_ceilings(subject: Subject) -> bool:
    conditions, op = subject.conditions, subject.conditions.op
    if not (conditions.storage is F32 is conditions.output):
        return False
    if op.estimate is None or op.is_conversion or op.rounding:
        return False
    one = Block.correctly_rounded(conditions, [np.ones(1, F32.dtype)])
    # A bound that is inherited from a formula is a jagged span, so no input speaks for another.
    return not any(
        rule.policy(conditions).forbids_nearest
        or rule.allowance(conditions, one.inputs, one.truth).span is not None
        for rule in subject.terms.rules
        if isinstance(rule, Tolerance)
    )


def _should_compile(count: int) -> bool:
    """On NumPy, the sieve for f32 would be no quicker than the full judge."""
    from refimpl.ir.evaluators.choice import asked_for, compiler

    global _lanes_so_far
    _lanes_so_far += count
    engine, cpu = asked_for()
    if engine:
        return engine == "compiled"
    return _lanes_so_far >= _LEAST_IN_ALL and not isinstance(compiler(cpu), str)
