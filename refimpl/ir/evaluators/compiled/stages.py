"""A line as compiled loops, with NumPy between them for each operation that has no vector code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import repeat
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.ir.builder import Builder
from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.compiled.inlining import inlined
from refimpl.ir.evaluators.compiled.loop import Loop
from refimpl.ir.evaluators.compiled.processor import Processor
from refimpl.ir.evaluators.compiled.table import compiles
from refimpl.ir.evaluators.numpy import table
from refimpl.ir.evaluators.numpy.plan import EACH_CALL, Planner
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import Operation, Register
from refimpl.ir.straight import StraightLine

_MOST_GATHERED = 0.9  # of the lanes; for more, moving them costs more than the rest would

Values = Mapping[Register, Any]


class Staged:
    """As a `Planner`, but for just one arithmetic, one library and one state of a trial.

    A stage leaves `patience` doubted lanes to NumPy before it compiles its careful loop.
    """

    def __init__(
        self, processor: Processor, line: StraightLine, environment: Environment, patience: int
    ) -> None:
        line = inlined(line, environment)
        code, build = line.code, Builder(line.code)
        self._inputs = list(code.arguments.values())
        left = [each for each in line.operations if not compiles(code, each)]
        build.block.operations = operations = [x for x in line.operations if compiles(code, x)]

        def leading_to(register: Register) -> StraightLine:
            return StraightLine(code, operations, register).pruned()

        def stage(register: Register) -> _CompiledStage:
            return _CompiledStage(processor, leading_to(register), patience)

        self._interludes, known = list[_Interlude](), set[Register | None](self._inputs)
        for each in left:
            tests = [
                condition if way else build.apply(Opcode.NOT, condition)
                for condition, way in sorted(line.guards[each.result])
                if known.issuperset(leading_to(condition).inputs)
            ]
            wanted = stage(reduce(partial(build.apply, Opcode.AND), tests)) if tests else None
            self._interludes.append(_Interlude(line, each, [*map(stage, each.operands)], wanted))
            known.add(each.result)
        self._last = stage(line.result)

    def __call__(self, environment: Environment, inputs: Sequence[Any], out: Array | None) -> Any:
        """The result, which is `out` if that could be written to directly."""
        values = dict(zip(self._inputs, inputs, strict=True))
        for interlude in self._interludes:
            assert interlude.operation.result is not None
            values[interlude.operation.result] = interlude.run(environment, values)
        return self._last.run(environment, values, out)


class _CompiledStage:
    """Operations that all compile."""

    def __init__(self, processor: Processor, line: StraightLine, patience: int) -> None:
        self._processor, self._line, self._patience = processor, line, patience
        self._dtype = line.code.dtypes[line.result]
        self._loops: dict[tuple[int, ...], Loop] = {}

    @cached_property
    def _planner(self) -> Planner:
        return Planner(self._line)

    def run(self, environment: Environment, values: Values, out: Array | None = None) -> Any:
        inputs = [np.asarray(values[register], None, "C") for register in self._line.inputs]
        varying = [x for x in inputs if x.ndim]
        if not varying or not self._line.operations:
            return self._planner(environment, *inputs)
        varies = tuple([x.ndim for x in inputs])
        if (loop := self._loops.get(varies)) is None:
            sizes = [self._line.code.dtypes[register].itemsize for register in self._line.inputs]
            assert [x.itemsize for x in inputs] == sizes, "machine code would read beyond an array"
            loop = self._loops[varies] = Loop(self._processor, self._line, environment, varies)
        count = varying[0].size
        if count < loop.lanes:
            inputs, out = [np.resize(x, loop.lanes) if x.ndim else x for x in inputs], None
        if out is None or not _is_apart(out, varying):
            out = np.empty(max(count, loop.lanes), self._dtype)
        lanes = loop.run(inputs, out, takes_care=self._patience <= 0) if count else None
        if lanes is not None:
            self._patience -= lanes.size + EACH_CALL
            out[lanes] = self._planner(environment, *(x[lanes] if x.ndim else x for x in inputs))
        return out if count == out.size else out[:count]


def _is_apart(out: Array, inputs: Sequence[Array]) -> bool:
    return out.flags.c_contiguous and not any(map(np.may_share_memory, inputs, repeat(out)))


@dataclass
class _Interlude:
    """An operation on NumPy, in the lanes that may want it."""

    line: StraightLine
    operation: Operation
    operands: list[_CompiledStage]
    wanted: _CompiledStage | None

    @np.errstate(all="ignore")
    def run(self, environment: Environment, values: Values) -> Any:
        code = self.line.code
        wanted: Any = self.wanted.run(environment, values) if self.wanted else np.True_
        count = np.count_nonzero(wanted)
        if not count:
            return np.zeros((), code.type_of(self.operation))
        evaluate = partial(table.bind(code, self.operation), environment)
        operands = [stage.run(environment, values) for stage in self.operands]
        if count > _MOST_GATHERED * wanted.size:
            return evaluate(*operands)
        (lanes,), result = wanted.nonzero(), np.zeros(wanted.size, code.type_of(self.operation))
        result[lanes] = evaluate(*(x.take(lanes) if x.ndim else x for x in operands))
        return result
