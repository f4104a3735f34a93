"""A branch, a min, a max or an abs that goes the wrong way."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from refimpl.causes import kinds
from refimpl.causes.lines.bench import Rerun
from refimpl.causes.lines.blame import Blame, number, written
from refimpl.causes.lines.trials import NEARLY, Change, Failure, Trials
from refimpl.harness.step_names import step_name
from refimpl.ir.evaluators.reals.domain import Trail
from refimpl.ir.evaluators.reals.values import RealValue
from refimpl.ir.opcodes import COMPARISONS, Opcode
from refimpl.ir.routine import Operation
from refimpl.ops.deferred import mp

_EXTREMES = (Opcode.MIN, Opcode.MAX, Opcode.IMIN, Opcode.IMAX)
_MOVE_A_SIGN = (Opcode.COPYSIGN, Opcode.BITCAST, Opcode.NEG)
_MOVES = (Opcode.ABS, Opcode.NEG, Opcode.COPYSIGN, Opcode.CONVERT, Opcode.MIN, Opcode.MAX)


def blame_choice(trials: Trials, failures: Sequence[Failure]) -> None:
    """A branch, min or max that takes a shortcut, where the long way passes."""
    changes = {
        each: (x for x in _other_choices(each.real.trail) if trials.is_users(x.step.operation))
        for each in failures
    }
    sides, blamed, is_test = defaultdict(set), {}, trials.job.op.generic.is_boolean
    for failure, tried in trials.tried(changes).items():
        failure.is_unclear = any(rerun.trail.is_lost for _, rerun in tried)
        for step, rerun in (pair for pair in tried if pair[1].passes):
            if step.opcode in COMPARISONS and not any(
                mp.is_nan(mp.mpfr(x.value)) for x in step.operands
            ):
                sides[step.operation].add(step.value)
            failure.hint = f"it passes if {trials.placed(step)} goes the other way"
            if blame := _choice_blamed(step, failure.real, rerun, is_test):
                blamed[failure] = blame  # of several, the last is the nearest to the output
    for failure, blame in blamed.items():
        # One that is wrong both ways is no shortcut: what it chooses between is swapped.
        failure.blame = blame if len(sides[blame.operation]) < 2 else None


def blame_lost_sign(trials: Trials, failures: Sequence[Failure]) -> None:
    """An abs of a negative input whose sign nothing restores, where only that is wrong."""
    for failure in failures:
        real, steps = failure.real, failure.real.trail.steps
        is_negated = math.isclose(-real.output, failure.want, rel_tol=NEARLY) and failure.want < 0
        if not is_negated or any(x.varies and x.opcode in _MOVE_A_SIGN for x in steps):
            continue
        for step in (x for x in steps if x.opcode is Opcode.ABS and x.varies):
            (x,) = step.operands
            is_only_use = all(y.opcode is Opcode.ABS for y in steps if x in y.operands)
            if x.operation is None and x.value < 0 and is_only_use:
                what = f"{written(step)} drops the sign, which the output needs"
                failure.blame = Blame(kinds.LOST_SIGN, step.operation, what)


def _other_choices(trail: Trail) -> Iterator[Change]:
    """Each comparison the other way, and each min or max with its other operand."""
    for step in trail.steps:
        assert step.operation is not None
        if step.operation.attributes.auxiliary or not any(x.varies for x in step.operands):
            continue
        if step.opcode in COMPARISONS:
            yield Change(step, not step.value)
        elif step.opcode in _EXTREMES:
            a, b = (x.value for x in step.operands)
            yield Change(
                step, b if step.value is a or (isinstance(a, int) and step.value == a) else a
            )


def _choice_blamed(step: RealValue, before: Rerun, after: Rerun, is_test: bool) -> Blame | None:
    """For a choice whose other way passes, unless what it chose has arithmetic of its own."""
    assert step.operation and before.stored and after.stored
    chosen = number(step.bits, step.operation.attributes.signed)
    what = f"{written(step)} gives {chosen}; the other way, the element passes"
    floats = [x.value for x in step.operands if x.is_float]
    if any(map(mp.is_nan, floats)):
        return Blame(
            kinds.NAN_LOST if step.opcode in _EXTREMES else kinds.NAN_ABSENT, step.operation, what
        )
    if floats and not any(floats) and before.output == after.output:
        return Blame(kinds.ZERO_ORDER, step.operation, what)
    if is_test:
        return Blame(kinds.WRONG_ORDER, step.operation, what)
    # A threshold is a constant.
    if all(x.varies or x.is_chosen for x in step.operands) or (
        step.opcode in _EXTREMES and step.varies and floats
    ):
        return None
    if not _is_a_shortcut(step, before.stored, after.stored) or before.output == -after.output != 0:
        return None
    return Blame(kinds.CUT_OFF, step.operation, what, name=f"{step_name(step.operation)} cuts off")


def _is_a_shortcut(choice: RealValue, short: RealValue, long: RealValue) -> bool:
    """Whether one way only leaves work out, and gives a constant, x or what was compared."""
    kept, whole = _work(short), _work(long)
    chosen = {x.operation for x in short.history() if x.is_chosen and _is_work(x)}
    if choice.opcode in COMPARISONS and not chosen <= {x.operation for x in long.history()}:
        return False
    skipped = [x for x in long.history() if x.operation in whole - kept]
    # What the skipped steps start from, the shortcut hands on as it is, if it uses it at all.
    handed_on = kept & set().union(*(_work(x) for step in skipped for x in step.sources()))
    return kept <= whole and handed_on in (set(), *map(_work, choice.operands))


def _work(result: RealValue) -> set[Operation | None]:
    return {x.operation for x in result.history() if x.varies and _is_work(x)}


def _is_work(step: RealValue) -> bool:
    return step.opcode is not None and step.opcode.is_step and step.opcode not in _MOVES
