"""Running a straight line on whichever engine is quicker. Both give the same bits.

A line starts on NumPy, and is compiled once that has cost about as much as compiling would, or is
known to be about to.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from refimpl.arithmetic import BLOCK, Arithmetic
from refimpl.bits import Array
from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.choice import LANES_AHEAD, asked_for, compiler
from refimpl.ir.evaluators.numpy.plan import EACH_CALL, Planner
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import BOOL, U8, DType
from refimpl.ir.straight import StraightLine
from refimpl.ir.undefined import origin_of

if TYPE_CHECKING:
    from refimpl.ir.evaluators.compiled.stages import Staged

# Work is counted in lanes of one operation on NumPy, of which three take about a nanosecond.
_COMPILING_A_LINE, _COMPILING_AN_OPERATION, _IMPORTING = 20e6, 1e6, 250e6
_CALLED = 40  # operations in a library's function, if they can be compiled too
_PATIENCE = 1 << 19  # doubted lanes on NumPy, which cost about as much as a careful loop would

_NUMPY_LANES = 2 * BLOCK  # each side of a select gets only part of a block
_COMPILED_LANES = 8 * BLOCK


def run_line(
    line: StraightLine, environment: Environment, *arguments: Any, out: Array | None = None
) -> Array:
    """The results, in `out` or a new array. A boolean is a uint8.

    Arguments are 1-D arrays of one length, or 0-D if they are the same in every lane.
    """
    runner, takes, positions = _prepared(line)
    count = _checked_length(takes, runner.dtype, arguments, out)
    if out is None:
        out = np.empty(count, runner.dtype)
    whole = out if out.dtype == runner.dtype else out.view(runner.dtype)
    inputs = [arguments[n] for n in positions]
    staged = runner.staged(environment, count)
    step = _COMPILED_LANES if staged else _NUMPY_LANES
    for start in range(0, count, step):
        part, some = whole, inputs
        if count > step:
            part, *some = (x[start : start + step] if x.ndim else x for x in (whole, *inputs))
        result = staged(environment, some, part) if staged else runner.planner(environment, *some)
        if result is not part:
            part[...] = result
    return out.view(U8) if out.dtype == BOOL else out


def _checked_length(
    takes: list[DType], gives: DType, arguments: Sequence[Any], out: Array | None
) -> int:
    """Machine code would read or write beyond an array of the wrong size."""
    shapes, fits = {x.shape for x in arguments if x.ndim}, [x.dtype for x in arguments] == takes
    if out is not None:
        shapes.add(out.shape)
        fits &= out.flags.writeable and (out.dtype == gives or (out.dtype, gives) == (U8, BOOL))
    shape = shapes.pop() if shapes else (1,)
    if shapes or len(shape) != 1 or not fits:
        raise TypeError(f"the line takes {takes} and gives {gives}, all of one length")
    return int(shape[0])


@lru_cache(maxsize=256)
def _prepared(line: StraightLine) -> tuple["Runner", list[DType], list[int]]:
    """Its runner, its arguments' types, and the position of each input among those."""
    arguments = list(line.code.arguments.values())
    runner = Runner(replace(line, code=line.code.scratch_copy()))
    return runner, [line.code.dtypes[r] for r in arguments], [*map(arguments.index, line.inputs)]


class Runner:
    """Code as a function of the environment and its inputs. The result may be one of those."""

    _work_of_all = 0.0  # which goes toward importing llvmlite, and is endless once that is done

    def __init__(self, line: StraightLine) -> None:
        self._line, self.dtype = line, line.code.dtypes[line.result]
        self._origins = [origin_of(x) for x in line.operations if x.opcode is Opcode.UNDEFINED]
        self._staged: dict[object, Staged] = {}
        self._work: dict[object, float] = {}

    def __call__(self, environment: Environment, *inputs: Any, out: Array | None = None) -> Any:
        """The result may be in `out`, or not."""
        staged = self.staged(environment, max([x.size for x in inputs], default=1))
        return staged(environment, inputs, out) if staged else self.planner(environment, *inputs)

    @property
    def size(self) -> int:
        """Its operations, with an allowance for those inside each call."""
        return len(self._line.operations) + _CALLED * len(self._calls)

    @property
    def is_compiled(self) -> bool:
        return bool(self._staged)

    @cached_property
    def planner(self) -> Planner:
        return Planner(self._line)

    def staged(self, environment: Environment, lanes: int) -> "Staged | None":
        """The compiled form, if that is what should run these lanes."""
        (engine, cpu), trial = asked_for(), environment.trial
        if engine == "numpy" or type(environment.arithmetic) is not Arithmetic:
            return None  # a subclass watches each step
        fates = tuple(map(trial.fate, self._origins)) if trial else ()
        key = (environment.arithmetic, environment.library, fates, engine, cpu)
        staged = self._staged.get(key)
        if staged is None:
            if not engine and not self._repays(key, environment, lanes):
                return None
            if isinstance(processor := compiler(cpu), str):
                return None
            from refimpl.ir.evaluators.compiled.stages import Staged

            patience = 0 if engine else _PATIENCE
            staged = self._staged[key] = Staged(processor, self._line, environment, patience)
        return staged

    def _repays(self, key: object, environment: Environment, lanes: int) -> bool:
        """Whether it is time to compile. If not, these lanes count as work done on NumPy."""
        size, stages = len(self._line.operations), 1
        for name, dtype in self._calls:
            is_inlined = environment.code_of(name, dtype) is not None
            size, stages = size + _CALLED * is_inlined, stages + (not is_inlined)
        price = stages * _COMPILING_A_LINE + size * _COMPILING_AN_OPERATION
        done, now = self._work.get(key, 0.0), size * (lanes + EACH_CALL)
        coming = max(now, size * LANES_AHEAD.get()) if lanes > 1 else now
        if done + coming > price and Runner._work_of_all + coming > price + _IMPORTING:
            Runner._work_of_all = math.inf
            return True
        self._work[key] = done + now
        Runner._work_of_all += now
        return False

    @cached_property
    def _calls(self) -> list[tuple[str, DType]]:
        calls = (each for each in self._line.operations if each.opcode is Opcode.CALL)
        return [(each.name, self._line.code.type_of(each)) for each in calls]
