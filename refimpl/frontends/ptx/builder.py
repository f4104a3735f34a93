"""A builder for PTX's untyped registers, which hides its own plumbing from a trace."""

from collections.abc import Sequence
from typing import Any

from refimpl.ir.builder import Builder
from refimpl.ir.errors import Unsupported
from refimpl.ir.expression import Expr
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import DType, Operation, Register, unsigned

_MOST_OPERATIONS = 250_000


class PtxBuilder(Builder):
    """All that it appends is auxiliary, but for what goes through `shown`."""

    def __init__(self) -> None:
        super().__init__()
        self.is_auxiliary, self._work = True, 0
        self._cast_from: dict[Register, Register] = {}
        self._packed_from: dict[Register, list[Expr]] = {}

    def spend(self, work: int) -> None:
        self._work += work
        if self._work > _MOST_OPERATIONS:
            raise Unsupported(f"over {_MOST_OPERATIONS:,} operations, once calls are inlined")

    def _operation(
        self, opcode: Opcode, operands: tuple[Register, ...], attributes: dict[str, Any]
    ) -> Operation:
        self.spend(1)
        return super()._operation(opcode, operands, attributes)

    def shown(self, value: Expr) -> Expr:
        """Let a trace show the operation that has just made this value."""
        if self.block.operations and (last := self.block.operations[-1]).result == value.register:
            last.attributes = last.attributes._replace(auxiliary=False)
        return value

    def hidden_from_ptxas(self, value: Expr, *, by_call: bool) -> Expr:
        """It neither inlines a function nor reads a table, so its rewrites stop at those."""
        name = "call" if by_call else ""
        copy = self.emit(Opcode.COPY, value.dtype, value.register, opaque=True, name=name)
        return Expr(self, copy, value.signed)

    def number(self, value: int, dtype: DType) -> Expr:
        return Expr(self, self.code.constant(value, dtype))

    def bitcast(self, source: Register, dtype: DType) -> Register:
        if self.dtype(source) == dtype:
            return source
        source = self._cast_from.get(source, source)
        result = super().bitcast(source, dtype)
        if result != source and result not in self.code.constants:
            self._cast_from[result] = source
        return result

    def packed(self, parts: Sequence[Expr]) -> Expr:
        """Values of one size side by side, with the first in the low bits."""
        if len(parts) == 1:
            return parts[0]
        dtype = unsigned(len(parts) * parts[0].dtype.itemsize)
        whole = parts[0].bits.resize(dtype)
        for n, part in enumerate(parts[1:], 1):
            whole |= part.bits.resize(dtype) << n * part.width
        if whole.register not in self.code.constants:
            self._packed_from[whole.register] = list(parts)
        return whole

    def unpacked(self, whole: Expr, count: int) -> list[Expr]:
        if count == 1:
            return [whole]
        bits, width = whole.bits, whole.width // count
        if len(parts := self._packed_from.get(bits.register, [])) == count:
            return parts
        shifted = (bits >> n * width if n else bits for n in range(count))
        return [each.resize(unsigned(width // 8)) for each in shifted]
