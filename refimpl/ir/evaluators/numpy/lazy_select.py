"""Running a select whose sides are computed on demand."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from refimpl.arithmetic import Arithmetic
from refimpl.arithmetic.unchecked import without_nans
from refimpl.bits import Array
from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.numpy import table
from refimpl.ir.routine import Operation, Register, Routine

# These make a NaN of a NaN, so a later search finds what an earlier one would have.
_PASS_NANS_ON = ("add", "sub", "mul", "div", "mad", "fma")
_COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_NEARLY_ALL = 0.8  # above this share of the lanes, gathering costs more than it saves


class Side:
    """Straight-line code from `inputs` to one result.

    Settling each operation's NaN bits costs more than the operation. So chains of arithmetic first
    run without that, and only their ends are searched; a NaN there has the side run again.
    """

    def __init__(self, code: Routine, operations: list[Operation], result: Register) -> None:
        live, self.result = {result}, result
        exposed: set[Register | None] = {result}  # whose bits something looks at
        # Each operation, the registers that die at it, whether it is hasty, and whether searched.
        self.steps: list[tuple[Operation, table.Evaluate, set[Register], bool, bool]] = []
        for operation in reversed(operations):
            step = operation.opcode.is_step and not operation.attributes.name
            is_wide = step and code.dtypes[operation.operands[0]].itemsize > 2
            own = operation.attributes
            is_plain = is_wide and (own.flushes, own.rounding, own.divides_exactly) == (
                None,
                "rte",
                False,
            )
            hasty = is_plain and (operation.name in _PASS_NANS_ON or operation.name in _COMPARISONS)
            searched = hasty and operation.name in _PASS_NANS_ON and operation.result in exposed
            if not hasty:
                exposed.update(operation.operands)
            self.steps.append(
                (
                    operation,
                    bind(code, operation),
                    set(operation.operands) - live,
                    hasty,
                    searched,
                )
            )
            live = live - {operation.result} | set(operation.operands)
        self.steps.reverse()
        self.inputs = sorted(live)
        self._meets_nans = False  # once it has, it is likely to again

    def __call__(self, environment: Environment, inputs: Sequence[Any]) -> Any:
        if self._meets_nans or not self.steps:
            return self._run(environment, None, inputs)
        with without_nans(environment.arithmetic) as fast:
            return self._run(environment, None if fast is environment.arithmetic else fast, inputs)

    def _run(self, environment: Environment, fast: Arithmetic | None, inputs: Sequence[Any]) -> Any:
        registers: dict[Register | None, Any] = dict(zip(self.inputs, inputs, strict=True))
        for operation, evaluate, dying, hasty, searched in self.steps:
            operands = [registers[register] for register in operation.operands]
            if fast is None or not hasty:
                value = evaluate(environment, *operands)
            else:
                value = _hastily(operation, fast, environment, operands)
                if searched and np.isnan(value.min()):
                    self._meets_nans = True
                    return self._run(environment, None, inputs)
            registers[operation.result] = value
            for register in dying:
                del registers[register]
        return registers[self.result]


def _hastily(
    operation: Operation, fast: Arithmetic, environment: Environment, operands: list[Any]
) -> Any:
    if operation.name in _COMPARISONS:
        return _COMPARISONS[operation.name](*operands)
    if len(operands) == 3 and operands[0].ndim == 0:
        operands[:2] = operands[1::-1]  # the fast products want their array first
        if operands[0].ndim == 0:
            fast = environment.arithmetic
    return getattr(fast, operation.name)(*operands)


def bind(code: Routine, operation: Operation) -> table.Evaluate:
    return operation.run if isinstance(operation, LazySelect) else table.bind(code, operation)


@dataclass(slots=True, eq=False)
class LazySelect(Operation):
    """Its operands are the condition, and then each side's inputs."""

    sides: Sequence[Side]

    def run(self, environment: Environment, condition: Array, *operands: Any) -> Any:
        cut, count = len(self.sides[0].inputs), condition.size
        inputs, taken = (operands[:cut], operands[cut:]), np.count_nonzero(condition)
        major = 0 if 2 * taken > count else 1
        share = max(taken, count - taken) / count
        if share == 1:
            return self.sides[major](environment, inputs[major])
        result = None
        for which in (major, 1 - major):
            side = self.sides[which]
            if result is None and (share > _NEARLY_ALL or not side.steps):
                result = np.full(count, side(environment, inputs[which]))
                continue
            lanes = (~condition if which else condition).nonzero()[0]
            part = side(environment, [x.take(lanes) if x.ndim else x for x in inputs[which]])
            result = np.empty(count, part.dtype) if result is None else result
            result[lanes] = part
        return result
