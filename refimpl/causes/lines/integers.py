"""Steps on integers that lose something: a value that its type cannot hold, or a NaN."""

from collections.abc import Iterator

import numpy as np

from refimpl.causes import kinds
from refimpl.causes.lines.blame import Blame, number, real_number
from refimpl.formats import Format
from refimpl.ir.evaluators.reals.values import RealValue
from refimpl.ir.opcodes import Opcode
from refimpl.ops.deferred import mp

_READ_A_SIGN = (Opcode.RESIZE, Opcode.FROM_INT)
_WORD = 4  # bytes; kernels let a float's bits wrap on purpose


def overflows(stored: RealValue, output: Format) -> Iterator[Blame]:
    """Each step behind an output whose value is beyond its integer type."""
    steps = stored.history()
    # An integer has the sign that it is next read with.
    signs = {
        step.operands[0]: step.operation.attributes.signed
        for step in steps
        if step.operation and step.opcode in _READ_A_SIGN and not _narrows(step)
    }
    if not output.is_float:
        signs[stored] = output.lowest < 0
    for step in steps:
        assert step.operation is not None
        signed = step.operation.attributes.signed if step.opcode is Opcode.TO_INT else None
        if (signed := signs.get(step, signed)) is None or step.bits.dtype.kind == "b":
            continue
        limits = np.iinfo(f"{'i' if signed else 'u'}{step.bits.itemsize}")
        meant = _meant(step, signed)
        if meant is not None and step.varies and not limits.min - 1 < meant < limits.max + 1:
            name = f"{'i' if signed else 'u'}{limits.bits}"
            what = f"{real_number(meant)} as {name} gives {number(step.bits, signed)}"
            cause = kinds.UNSATURATED if step is stored else kinds.INTEGER_OVERFLOW
            yield Blame(cause, step.operation, what, name=f"the value does not fit in {name}")


def _narrows(step: RealValue) -> bool:
    return step.opcode is Opcode.RESIZE and step.bits.itemsize < step.operands[0].bits.itemsize


def _meant(step: RealValue, signed: bool) -> float | None:
    """What a step would give in a type that is wide enough."""
    first = step.operands[0]
    if step.opcode is Opcode.TO_INT:
        return None if mp.is_nan(first.value) else first.value
    if _narrows(step) and not first.carried:
        return _as_whole(first, True)
    if step.opcode in (Opcode.IADD, Opcode.ISUB, Opcode.IMUL) and step.bits.itemsize < _WORD:
        a, b = (_as_whole(x, signed) for x in step.operands)
        return (
            a + b if step.opcode is Opcode.IADD else a - b if step.opcode is Opcode.ISUB else a * b
        )
    return None


def _as_whole(x: RealValue, signed: bool) -> int:
    return int(x.bits.view(f"{'i' if signed else 'u'}{x.bits.itemsize}"))


def nan_lost(stored: RealValue) -> Blame | None:
    """For an output that should be NaN and is not: the first step that rounds a NaN's bits."""
    for step in stored.history():
        is_nan = step.carried and step.carried.real is not None and mp.is_nan(step.carried.real)
        if is_nan and step.opcode in (Opcode.IADD, Opcode.SHR, Opcode.AND):
            what = "its bits are rounded or cut off as a number's are, and are then no NaN's"
            return Blame(kinds.NAN_BITS, step.operation, what)
    return None
