"""The GPU's NaNs, and its rule for flushing."""

from refimpl.formats import BF16, F32
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import Operation, Routine, kind_of


def settle(code: Routine) -> None:
    for each in code.operations():
        if each.opcode.is_step and kind_of(code.type_of(each)) == "f":
            one_nan = each.attributes.one_nan or _gives_one_nan(code, each)
            each.attributes = each.attributes._replace(flushes_late=True, one_nan=one_nan)


def _gives_one_nan(code: Routine, operation: Operation) -> bool:
    types = (code.dtypes[operation.operands[0]], code.type_of(operation))
    if operation.opcode in (Opcode.COPYSIGN, Opcode.CALL) or types == (BF16.dtype, F32.dtype):
        return False
    return all(each.itemsize < 8 for each in types)
