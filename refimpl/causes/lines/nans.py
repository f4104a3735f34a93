"""A NaN that is made of numbers, or that becomes a number."""

import math
from collections.abc import Sequence

from refimpl.arithmetic import widen
from refimpl.causes import kinds
from refimpl.causes.lines.bench import Rerun
from refimpl.causes.lines.blame import Blame, written
from refimpl.causes.lines.constants import is_past_reducing
from refimpl.causes.lines.trials import Failure, Trials
from refimpl.harness.step_names import step_name
from refimpl.ir.evaluators.reals.values import RealValue
from refimpl.ir.opcodes import PRODUCTS, Opcode
from refimpl.ops.deferred import mp


def blame_nan(trials: Trials, failures: Sequence[Failure]) -> None:
    for failure in failures:
        inputs = [widen(x).item() for x in trials.bench.inputs([failure.real.element])]
        step = None if math.isnan(failure.want) else born_nan(failure.real)
        if step is not None and not is_past_reducing(failure):
            failure.blame = _nan_blamed(step, inputs)


def blame_lost_nan(trials: Trials, failures: Sequence[Failure]) -> None:
    for failure in failures:
        if math.isnan(failure.want) and failure.real.stored:
            failure.blame = _nan_lost(failure.real.stored)


def born_nan(rerun: Rerun) -> RealValue | None:
    """The step that makes NaN of numbers, if the output is that NaN."""
    assert rerun.stored is not None
    for step in rerun.stored.history() if math.isnan(rerun.output) else ():
        values = [x.value for x in step.sources() if x.is_float]
        if step.is_float and mp.is_nan(step.value) and values and not any(map(mp.is_nan, values)):
            return step
    return None


def _nan_blamed(step: RealValue, inputs: Sequence[float]) -> Blame | None:
    """For ordinary inputs, it may be an earlier line that gives this step the wrong operands."""
    assert step.operation is not None
    what, name = f"{written(step)} is NaN", f"{step_name(step.operation)} has no value"
    if any(map(math.isinf, inputs)):
        return Blame(kinds.INFINITE_INPUT, step.operation, what)
    if not ({0, 1} & set(map(abs, inputs)) or all(x.operation is None for x in step.operands)):
        return None
    is_product = step.opcode in PRODUCTS
    return Blame(
        kinds.ESTIMATE if is_product else kinds.OUTSIDE_DOMAIN, step.operation, what, name=name
    )


def _nan_lost(stored: RealValue) -> Blame | None:
    """For an output that should be NaN and is not: the first step that rounds a NaN's bits."""
    for step in stored.history():
        is_nan = step.carried and step.carried.real is not None and mp.is_nan(step.carried.real)
        if is_nan and step.opcode in (Opcode.IADD, Opcode.SHR, Opcode.AND):
            what = "its bits are rounded or cut off as a number's are, and are then no NaN's"
            return Blame(kinds.NAN_BITS, step.operation, what)
    return None
