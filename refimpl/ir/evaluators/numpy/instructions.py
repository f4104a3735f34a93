"""Operations as bare NumPy calls, where those give the table's bits or differ only in a NaN's."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from refimpl.arithmetic import Arithmetic
from refimpl.arithmetic.fused import single_fma
from refimpl.bits import Array
from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.numpy import table
from refimpl.ir.nests import Nest
from refimpl.ir.opcodes import EXACT_COMPARISONS, PLAIN, Opcode
from refimpl.ir.routine import BOOL, SINGLE, DType, Operation, Register, Routine
from refimpl.ir.straight import StraightLine

_DOUBLE: DType = np.dtype(np.float64)


def _cast(values: Array, out: Array) -> Array:
    np.copyto(out, values, "unsafe")
    return out


# Each gives a NaN for a NaN, so that one search at the end of a chain is enough, or compares.
_HASTY: dict[Opcode, Callable[..., Array]] = {
    Opcode.ADD: np.add,
    Opcode.SUB: np.subtract,
    Opcode.MUL: np.multiply,
    Opcode.DIV: np.divide,
    Opcode.SQRT: np.sqrt,
    Opcode.TRUNC: np.trunc,
    Opcode.ABS: np.abs,
    Opcode.NEG: np.negative,
    Opcode.CONVERT: _cast,
    **{step: table.UFUNCS[exact] for step, exact in EXACT_COMPARISONS.items()},
}
_COSTS = {Opcode.BITCAST: 0, Opcode.SELECT: 5, Opcode.LOOKUP: 8, Opcode.CALL: 100}


@dataclass(slots=True)
class Instruction:
    operands: tuple[Register, ...]
    result: Register
    dtype: DType
    evaluate: table.Evaluate
    into: Callable[..., Array] | None = None  # the same, given the operands and then an output
    is_hasty: bool = False
    is_searched: bool = False
    overwrites: Register = -1
    dying: list[Register] = field(default_factory=list)


def _hasty_arithmetic(
    code: Routine, operation: Operation, environment: Environment
) -> Arithmetic | None:
    """A step's arithmetic, if the host's own does the same."""
    fp, opcode = environment.arithmetic_for(operation.attributes), operation.opcode
    types = {code.dtypes[r] for r in operation.operands} | {code.type_of(operation)}
    is_plain = type(fp) is Arithmetic and not fp.flushes and operation.attributes.rounding == "rte"
    if not is_plain or not types <= {SINGLE, _DOUBLE, BOOL}:
        return None
    if opcode is Opcode.FMA or (opcode is Opcode.MAD and fp.fuses):
        return fp if types == {SINGLE} else None
    is_reciprocal = opcode is Opcode.DIV and fp.divides_by_reciprocal
    return fp if opcode is Opcode.MAD or (opcode in _HASTY and not is_reciprocal) else None


def cost_of(code: Routine, operation: Operation, environment: Environment) -> float:
    """Roughly, in passes of one addition over the lanes."""
    opcode = operation.opcode
    if not opcode.is_step or opcode is Opcode.CALL:
        return _COSTS.get(opcode, 1)
    passes = 1
    if opcode in (Opcode.FMA, Opcode.MAD):
        fuses = opcode is Opcode.FMA or environment.arithmetic.fuses
        passes = 2 if not fuses else 11 if code.type_of(operation) == SINGLE else 200
    return passes if _hasty_arithmetic(code, operation, environment) else passes + 4


def instructions(
    line: StraightLine, operations: Sequence[Operation], environment: Environment, *, is_hasty: bool
) -> list[Instruction]:
    code, steps = line.code, list[Instruction]()
    multiply_adds = (each for each in operations if each.opcode in (Opcode.FMA, Opcode.MAD))
    factors = Counter(r for each in multiply_adds for r in each.operands[:2])
    widened: dict[Register, Register] = {}

    def hastily(opcode: Opcode, operands: tuple[Register, ...], result: Register) -> Register:
        evaluate = table.bind(code, Operation(opcode, operands, result, PLAIN, operation.site))
        steps.append(
            Instruction(operands, result, code.dtypes[result], evaluate, _HASTY[opcode], True)
        )
        return result

    for operation in operations:
        opcode, operands, result = operation.opcode, operation.operands, operation.result
        assert result is not None
        step = Instruction(operands, result, code.dtypes[result], table.bind(code, operation))
        if isinstance(operation, Nest):
            pass
        elif not is_hasty or not (fp := _hasty_arithmetic(code, operation, environment)):
            if not operation.attributes.signed or code.dtypes[operands[0]].kind == "i":
                step.into = _cast if opcode is Opcode.RESIZE else table.UFUNCS.get(opcode)
            if step.into and (
                opcode in (Opcode.IMIN, Opcode.IMAX) or code.dtypes[operands[0]] == BOOL
            ):
                step.into = partial(_on_whole_arrays, step.into)
        elif opcode in _HASTY:
            step.into, step.is_hasty = _HASTY[opcode], True
        elif opcode is Opcode.MAD and not fp.fuses:
            product = hastily(Opcode.MUL, operands[:2], code.register(step.dtype))
            hastily(Opcode.ADD, (product, operands[2]), result)
            continue
        else:
            for r in operands[:2]:  # a polynomial multiplies by the same one at every step
                if factors[r] > 1 and r not in widened and r not in code.constants:
                    widened[r] = hastily(Opcode.CONVERT, (r,), code.register(_DOUBLE))
            step.operands = (*(widened.get(r, r) for r in operands[:2]), operands[2])
            step.evaluate, step.is_hasty = _single_fma, True
        steps.append(step)
    _mark_ends(steps, line.result)
    return steps


def _on_whole_arrays(function: Callable[..., Array], *operands: Array, out: Array) -> Array:
    """For the ufuncs that are ten times slower beside a 0-D operand."""
    return function(*[x if x.ndim else np.full(out.size, x) for x in operands], out=out)


def _single_fma(_: Environment, a: Any, b: Any, c: Any) -> Any:
    return single_fma(a, b, c) if a.ndim or b.ndim or c.ndim else single_fma(a[None], b, c)[0]


def _mark_ends(steps: list[Instruction], result: Register) -> None:
    """Where each chain of hasty steps ends, and where each register and its memory do."""
    owned = {each.result: each.dtype for each in steps if each.into or each.is_hasty}
    live, exposed = {result}, {result}  # read later, and by something that looks at its bits
    lent: dict[Register, set[Register]] = {}  # the registers that may share each one's memory
    for step in steps:
        sources = () if step.result in owned else step.operands
        lent[step.result] = {step.result}.union(*(lent.get(r, ()) for r in sources))
    for step in reversed(steps):
        step.is_searched = step.is_hasty and step.result in exposed and step.dtype != BOOL
        exposed.update(() if step.is_hasty else step.operands)
        live.discard(step.result)
        step.dying = list(set(step.operands) - live)
        for register in step.dying:
            fits = register in owned and owned[register] == step.dtype
            if fits and not any(register in lent.get(r, ()) for r in live):
                step.overwrites = register
        live.update(step.operands)
