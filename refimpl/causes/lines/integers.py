"""Integers whose type cannot hold their value."""

import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from refimpl.causes import kinds
from refimpl.causes.lines.bench import Rerun
from refimpl.causes.lines.blame import Blame, number, real_number
from refimpl.causes.lines.trials import Failure, Trials
from refimpl.formats import Format
from refimpl.ir.evaluators.reals.values import RealValue
from refimpl.ir.opcodes import Opcode
from refimpl.ops.deferred import mp

_READ_A_SIGN = (Opcode.RESIZE, Opcode.FROM_INT, Opcode.IMIN, Opcode.IMAX)
_PASS_IT_ON = (Opcode.BITCAST, Opcode.SELECT, Opcode.UNDEFINED)
_ARITHMETIC = {Opcode.IADD: operator.add, Opcode.ISUB: operator.sub, Opcode.IMUL: operator.mul}


def blame_integers(trials: Trials, failures: Sequence[Failure]) -> None:
    """An integer that overflows, if it seldom does so for the elements that pass."""

    def beyond(rerun: Rerun) -> Iterable[Blame]:
        return _overflows(rerun.stored, trials.job.output) if rerun.stored else ()

    counts = Counter(blame.operation for each in trials.passing for blame in beyond(each))
    meant = {step for step, count in counts.items() if 4 * count > len(trials.passing)}
    for failure in failures if trials.passing else ():
        found = (x for x in beyond(failure.real) if x.operation not in meant)
        failure.blame = next((x for x in found if trials.is_users(x.operation)), None)


def _signs(stored: RealValue, output: Format) -> dict[RealValue, bool]:
    """Whether each integer has a sign, where the step that reads it tells."""
    signs = {} if output.is_float else {stored: output.lowest < 0}
    for step in reversed(stored.history()):
        assert step.operation is not None
        if step.opcode in _READ_A_SIGN and not _narrows(step):
            signs |= dict.fromkeys(step.operands, step.operation.attributes.signed)
        elif step.opcode in _PASS_IT_ON and step in signs:
            signs[next(step.sources())] = signs[step]
    return signs


def _overflows(stored: RealValue, output: Format) -> Iterator[Blame]:
    """Each step whose value is beyond its integer type, from the output backward.

    A conversion from a float saturates, which may be meant. So what wraps after it comes first.
    """
    signs = _signs(stored, output)
    for step in reversed(stored.history()):
        assert step.operation is not None
        signed = step.operation.attributes.signed if step.opcode is Opcode.TO_INT else None
        if (signed := signs.get(step, signed)) is None or step.bits.dtype.kind not in "iu":
            continue
        limits = np.iinfo(f"{'i' if signed else 'u'}{step.bits.itemsize}")
        meant = _meant(step, signed)
        if meant is not None and step.varies and not limits.min - 1 < meant < limits.max + 1:
            name = f"{'i' if signed else 'u'}{limits.bits}"
            what = f"{real_number(meant)} as {name} gives {number(step.bits, signed)}"
            cause = (
                kinds.UNSATURATED
                if _narrows(step) and not output.is_float
                else kinds.INTEGER_OVERFLOW
            )
            yield Blame(cause, step.operation, what, name=f"the value does not fit in {name}")


def _narrows(step: RealValue) -> bool:
    return step.opcode is Opcode.RESIZE and step.bits.itemsize < step.operands[0].bits.itemsize


def _meant(step: RealValue, signed: bool) -> Any:
    """What a step would give in a type that is wide enough."""
    first = step.operands[0]
    if step.opcode is Opcode.TO_INT:
        return None if mp.is_nan(first.value) else first.value
    if any(x.carried for x in step.operands):  # a float's bits may wrap on purpose
        return None
    if _narrows(step):
        return first.as_integer(signed=True)
    if step.opcode in _ARITHMETIC:
        return _ARITHMETIC[step.opcode](*(x.as_integer(signed=signed) for x in step.operands))
    return None
