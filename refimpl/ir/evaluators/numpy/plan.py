"""Running a straight line quickly, for kernels and models alike. No bit of a result changes.

- Each side of a select runs on just the lanes that take it, where that pays for moving them.
- A step writes over an operand that nothing reads again.
- Chains of arithmetic leave NaNs' bits to the host, and only their ends are searched. A NaN there
  has the chain run again by the table.
"""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from refimpl.arithmetic.lanes import blend
from refimpl.bits import Array, as_uint
from refimpl.formats import format_of
from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.numpy.instructions import Instruction, cost_of, instructions
from refimpl.ir.evaluators.numpy.ranges import narrowed
from refimpl.ir.nests import Nest, with_choices
from refimpl.ir.routine import Operation, Register, kind_of
from refimpl.ir.straight import StraightLine

EACH_CALL = 4_000  # lanes that take an operation as long as calling it does

# In passes over the lanes, as `cost_of` counts.
_FINDING, _TAKING, _PUTTING, _BLENDING = 6, 6, 15, 5
_MAX_NESTING = 24
_CAREFUL_RUNS = 16  # after a NaN, since another is likely
_MANY_LANES = 1 << 12
_BINADES = (16, 4, 1)  # in a range
_NARROW_AFTER = 3  # blocks in one range, by when working it out is likely to pay
_TRIFLING = 4  # a cost that no narrower range is worth planning for

_PLANNING = threading.Lock()  # it adds registers to code that threads share


def _own(result: Any, count: int, given: Mapping[Register, Any]) -> Array:
    """The result in lanes that may be written to."""
    is_own = result.ndim and not any(np.may_share_memory(result, x) for x in given.values())
    return result if is_own else np.full(count, result)


def steps_in(operation: Operation) -> int:
    """How many of the source's steps every lane takes in it."""
    if isinstance(operation, Nest):
        line = operation.line
        return sum(steps_in(each) for each in line.operations if not line.guards[each.result])
    return not operation.attributes.auxiliary


class Planner:
    """Code as a function of the environment and its inputs. The result may be one of those."""

    def __init__(self, line: StraightLine) -> None:
        with _PLANNING:
            self.inputs, self._line = line.inputs, line.simplified({})
        self._plans: dict[object, _Plan] = {}
        self._met: Counter[object] = Counter()

    @np.errstate(all="ignore")
    def __call__(self, environment: Environment, *inputs: Any) -> Any:
        registers = dict(zip(self.inputs, inputs, strict=True))
        varying = [register for register, values in registers.items() if values.ndim]
        key: object = environment.arithmetic
        if key not in self._plans:
            with _PLANNING:
                self._plans[key] = _Plan(self._line, environment, 0)
        plan = self._plans[key]
        for ends in _ranges_around(registers[varying[0]]) if len(varying) == 1 else ():
            key = (environment.arithmetic, varying[0], ends)
            self._met[key] += 1
            if plan.cost <= _TRIFLING or self._met[key] < _NARROW_AFTER:
                break
            if key not in self._plans:
                with _PLANNING:
                    values = format_of(registers[varying[0]]).from_bits(ends)
                    line = narrowed(plan.line, environment, varying[0], values)
                    self._plans[key] = _Plan(line, environment, 0)
            plan = self._plans[key]
        return plan.run(environment, registers, None)


def _ranges_around(values: Array) -> Iterator[tuple[int, int]]:
    """The bits at the ends of ever narrower ranges that hold all of these floats."""
    if values.size < _MANY_LANES or kind_of(values.dtype) != "f":
        return
    fmt, bits = format_of(values), as_uint(values)
    if int(bits[0] ^ bits[-1]) < _BINADES[0] << fmt.fraction_bits:
        least, most = int(bits[bits.argmin()]), int(bits[bits.argmax()])
        for free in ((count << fmt.fraction_bits) - 1 for count in _BINADES):
            if least ^ most <= free:
                yield least & ~free, least | free


class _Plan:
    """For one arithmetic. The sides of its choices are planned when lanes first take them."""

    def __init__(self, line: StraightLine, environment: Environment, depth: int) -> None:
        def cost(operation: Operation) -> float:
            return cost_of(line.code, operation, environment)

        self.line, self._environment, self._careful_runs = line, environment, 0
        self._operations = with_choices(line, cost) if depth < _MAX_NESTING else line.operations
        self._choices = {
            each.result: _Choice(each.line, each.condition, depth + 1)
            for each in self._operations
            if isinstance(each, Nest) and each.condition is not None
        }
        self.cost = sum(map(cost, line.operations))  # at most
        read = {line.result, *(r for each in self._operations for r in each.operands)}
        self._constants = {r: line.code.constants[r] for r in read if r in line.code.constants}
        self._hasty = instructions(line, self._operations, environment, is_hasty=True)

    @cached_property
    def _careful(self) -> list[Instruction]:
        return instructions(self.line, self._operations, self._environment, is_hasty=False)

    def run(
        self, environment: Environment, given: Mapping[Register, Any], wanted: Array | None
    ) -> Any:
        """Lanes that are not `wanted` may hold anything, in the inputs and in the result."""
        registers = self._constants | {r: given[r] for r in self.line.inputs}
        steps = self._careful if self._careful_runs else self._hasty
        self._careful_runs = max(self._careful_runs - 1, 0)
        for step in steps:
            operands = [registers[register] for register in step.operands]
            if step.result in self._choices:
                value = self._choices[step.result].run(environment, registers, wanted)
            elif step.into and (lanes := operands[0] if operands[0].ndim else operands[-1]).ndim:
                out = registers.get(step.overwrites)
                if out is None or not out.ndim:
                    out = np.empty(lanes.size, step.dtype)
                value = step.into(*operands, out=out)
            else:
                value = step.evaluate(environment, *operands)
            if step.is_searched and _has_nan(value, wanted):
                self._careful_runs = _CAREFUL_RUNS
                return self.run(environment, given, wanted)
            registers[step.result] = value
            for register in step.dying:
                del registers[register]
        return registers[self.line.result]


def _has_nan(values: Any, wanted: Array | None) -> bool:
    least = values.flat[values.argmin()]
    return bool(least != least and (wanted is None or (np.isnan(values) & wanted).any()))


@dataclass
class _Choice:
    line: StraightLine
    condition: Register
    depth: int

    def __post_init__(self) -> None:
        self._sides: dict[bool, _Plan] = {}

    def _side(self, way: bool, environment: Environment) -> _Plan:
        if way not in self._sides:
            with _PLANNING:
                line = self.line.simplified({self.condition: self.line.code.constant(way)})
                self._sides[way] = _Plan(line, environment, self.depth)
        return self._sides[way]

    def run(
        self, environment: Environment, given: Mapping[Register, Any], wanted: Array | None
    ) -> Any:
        condition = given[self.condition]
        if not condition.ndim:
            return self._side(bool(condition), environment).run(environment, given, wanted)
        taken = condition if wanted is None else condition & wanted
        count = np.count_nonzero(taken)
        others = (taken.size if wanted is None else np.count_nonzero(wanted)) - count
        if not count or not others:
            return self._side(bool(count), environment).run(environment, given, wanted)

        sides = [self._side(way, environment) for way in (True, False)]
        masks = [taken, ~taken if wanted is None else wanted ^ taken]
        gathers = _worth_gathering(sides, [count / taken.size, others / taken.size])
        whole = [sides[i].run(environment, given, masks[i]) for i in (0, 1) if not gathers[i]]
        if len(whole) == 2:
            return blend(condition, *map(np.asarray, whole))
        result = (
            whole[0] if whole else np.zeros(taken.size, self.line.code.dtypes[self.line.result])
        )
        result = _own(result, taken.size, given)
        for side, mask in ((sides[i], masks[i]) for i in (0, 1) if gathers[i]):
            (lanes,) = mask.nonzero()
            inputs = ((r, given[r]) for r in side.line.inputs)
            part = {r: x.take(lanes, mode="wrap") if x.ndim else x for r, x in inputs}
            result[lanes] = side.run(environment, part, None)
        return result


def _worth_gathering(sides: list[_Plan], shares: list[float]) -> tuple[bool, ...]:
    """For each side, whether to run it on just its own share of the lanes."""

    def total(gathers: tuple[bool, ...]) -> float:
        cost = 0.0 if any(gathers) else _BLENDING
        for side, share, is_gathered in zip(sides, shares, gathers, strict=True):
            each = side.cost + _TAKING * len(side.line.inputs) + _PUTTING
            cost += min(_FINDING, 2 + 40 * share) + share * each if is_gathered else side.cost
        return cost

    return min(product((False, True), repeat=2), key=total)
