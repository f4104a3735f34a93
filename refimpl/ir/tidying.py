"""Rules that change no bit, but lay bare which value is which."""

import numpy as np

from refimpl.arithmetic import Arithmetic
from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.numpy.table import bind
from refimpl.ir.expression import Expr
from refimpl.ir.opcodes import Opcode
from refimpl.ir.rewriting import Rewriter
from refimpl.ir.routine import BOOL, Operation

_MOVES = (Opcode.BITCAST, Opcode.RESIZE, Opcode.SHL, Opcode.SHR, Opcode.OR)
_DEEPEST = 8


@np.errstate(all="ignore")
def of_constants(build: Rewriter, operation: Operation, *operands: Expr) -> Expr | None:
    """A step that leaves nothing to the device, and whose result is no NaN."""
    code, opcode = build.code, operation.opcode
    if (
        not opcode.is_step
        or opcode in (Opcode.CALL, Opcode.MAD)
        or operation.attributes.flushes is None
    ):
        return None
    if not code.constants.keys() >= set(operation.operands):
        return None
    environment = Environment(Arithmetic(), np.asarray)
    value = bind(code, operation)(environment, *map(code.constants.get, operation.operands))
    return None if value != value else Expr(build, code.constant(value))


def unpacked(build: Rewriter, operation: Operation, *operands: Expr) -> Expr | None:
    """A value that was cast, or packed with another, and is now taken out again."""
    if operation.opcode not in (Opcode.BITCAST, Opcode.RESIZE) or operands[0].dtype == BOOL:
        return None
    dtype = build.code.type_of(operation)
    x = _holder(build, operands[0], 0, 8 * dtype.itemsize, _DEEPEST)
    return x.view(dtype) if isinstance(x, Expr) and x is not operands[0] else None


def _holder(build: Rewriter, x: Expr, start: int, width: int, depth: int) -> Expr | int | None:
    """The earliest value that is just these bits of `x`; or 0 if they are all zeros."""
    if start + width > x.width or x.dtype == BOOL:
        return None
    whole = x if x.width == width else None
    if not depth or (source := build.source(x, *_MOVES)) is None:
        return whole
    first, *rest = build.operands(source)
    count = build.number(rest[0]) if rest else None

    def within(y: Expr, start: int) -> Expr | int | None:
        return _holder(build, y, start, width, depth - 1)

    found: Expr | int | None = None
    if source.opcode is Opcode.OR:
        sides = [side for y in (first, *rest) if not isinstance(side := within(y, start), int)]
        found = sides[0] if len(sides) == 1 else None
    elif not rest:
        found = 0 if start >= first.width and not source.attributes.signed else within(first, start)
    elif count is not None and source.opcode is Opcode.SHR:
        found = within(first, start + int(count))
    elif count is not None:
        found = (
            0
            if start + width <= count
            else within(first, start - int(count))
            if start >= count
            else None
        )
    return whole if found is None else found
