"""The GPU's NaNs, and its rule for flushing.

Below f64 there is one NaN. An f64 step passes on an operand's NaN, quieted and with its own sign.
"""

from functools import partial

from refimpl.formats import BF16, F32, F64
from refimpl.ir.expression import Expr, where
from refimpl.ir.opcodes import Opcode
from refimpl.ir.rewriting import Rewriter, rewrite_by
from refimpl.ir.routine import Operation, Register, Routine, kind_of
from refimpl.nvidia.instructions import DEFAULT_NAN

_COMMUTING = (Opcode.ADD, Opcode.SUB, Opcode.MUL, Opcode.MIN, Opcode.MAX, Opcode.FMA)
_OTHERS = (Opcode.DIV, Opcode.SQRT, Opcode.NEG, Opcode.ABS)
_MERGING = (
    Opcode.COPY,
    Opcode.SELECT,
    Opcode.MIN,
    Opcode.MAX,
    Opcode.DIV,
    Opcode.SQRT,
    Opcode.CALL,
)
_LAST = (2, 0)

_Ranks = dict[Register | None, tuple[int, int]]


def settle(code: Routine) -> None:
    for each in code.operations():
        if each.opcode.is_step and kind_of(code.type_of(each)) == "f":
            one_nan = each.attributes.one_nan or _gives_one_nan(code, each)
            each.attributes = each.attributes._replace(flushes_late=True, one_nan=one_nan)
    steps = (each for each in code.operations() if each.opcode.is_step)
    if any(8 in (code.type_of(x).itemsize, code.dtypes[x.operands[0]].itemsize) for x in steps):
        rewrite_by(code, partial(_passed_on, _ranks(code)), _as_an_integer)


def _as_an_integer(build: Rewriter, operation: Operation, *operands: Expr) -> Expr | None:
    """A NaN gives 0, but where either type has 64 bits it gives the top bit."""
    if operation.opcode is not Opcode.TO_INT:
        return None
    if 64 not in (operands[0].width, width := 8 * build.code.type_of(operation).itemsize):
        return None
    whole, build.is_auxiliary = build.repeated(operation), True
    return where(operands[0] != operands[0], 1 << width - 1, whole)


def _ranks(code: Routine) -> _Ranks:
    """The order in which ptxas puts two operands that commute.

    First come values in the order they were made, then those in which two ways merge in the
    opposite order, and then constants.
    """
    ranks, assignments = _Ranks(), code.assignments()
    for age, each in enumerate(code.operations()):
        if assignments[each.result] > 1 or (each.opcode in _MERGING and not each.attributes.opaque):
            ranks.setdefault(each.result, (1, -age))
        elif each.opcode in (Opcode.NEG, Opcode.ABS, Opcode.BITCAST):
            ranks[each.result] = ranks.get(each.operands[0], _LAST)
        else:
            ranks[each.result] = (0, age)
    return ranks


def _gives_one_nan(code: Routine, operation: Operation) -> bool:
    types = (code.dtypes[operation.operands[0]], code.type_of(operation))
    if operation.opcode in (Opcode.COPYSIGN, Opcode.CALL) or types == (BF16.dtype, F32.dtype):
        return False
    return F64.dtype not in types


def _passed_on(
    ranks: _Ranks, build: Rewriter, operation: Operation, *operands: Expr
) -> Expr | None:
    """The second operand's NaN wins, and then an addend's. In a division the first's does."""
    if operation.opcode not in _COMMUTING + _OTHERS or operands[0].dtype != F64.dtype:
        return None
    result = build.repeated(operation)
    build.is_auxiliary, losing_first = True, [*reversed(operands)]
    if operation.opcode in _COMMUTING:
        first, second = sorted(operands[:2], key=lambda x: ranks.get(x.register, _LAST))
        losing_first = [first, *operands[2:], second]
    nan = result.bits.like(DEFAULT_NAN)
    for x in losing_first:
        nan = where(x != x, x.bits | F64.quiet_bit, nan)
    settled = where(result != result, nan.view(F64.dtype), result)
    ranks[settled.register] = ranks[operation.result]
    return settled
