"""A builder that gives each float step what the module and the instruction at hand demand."""

from typing import Any

import numpy as np

from refimpl.arithmetic import Arithmetic, Rounding
from refimpl.frontends.spirv.binary import Mode
from refimpl.frontends.spirv.controls import Controls
from refimpl.ir.builder import Builder
from refimpl.ir.errors import Malformed, Unsupported
from refimpl.ir.opcodes import SUMS_AND_PRODUCTS, Opcode
from refimpl.ir.routine import HALF, SINGLE, DType, Register, Segment

# Calls are inlined and composites taken apart, so a small module can ask for any amount of work.
MAX_WORK = 600_000


class SpirvBuilder(Builder):
    def __init__(self, is_shader: bool) -> None:
        super().__init__()
        self.is_shader, self.controls, self.prologue = is_shader, Controls(), self.block
        # What the instruction at hand allows, and whether its f32 steps are to run in f16.
        self.contracts, self.may_use_reciprocal, self.halves = False, True, False
        self.builtin = ""  # its name, if it is one
        self.leaves_formulas = False  # to a rewrite, for a device that has its own
        self._work = 0

    def spend(self, work: int) -> None:
        self._work += work
        if self._work > MAX_WORK:
            raise Unsupported(f"over {MAX_WORK:,} scalar instructions, once calls are inlined")

    def segment(self, segment: Segment) -> Register:
        self.spend(segment.size // 64)  # which also bounds the memory of all variables together
        return super().segment(segment)

    def effect(self, opcode: Opcode, *operands: Register, **attributes: Any) -> None:
        self.spend(1)
        super().effect(opcode, *operands, **attributes)

    def emit(
        self, opcode: Opcode, dtype: DType, *operands: Register, **attributes: Any
    ) -> Register:
        self.spend(1)
        if not opcode.is_step:
            return super().emit(opcode, dtype, *operands, **attributes)
        if self.halves and self.dtype(operands[0]) == SINGLE and _may_relax(opcode, dtype):
            narrowed = [self._narrowed(x) if self.dtype(x) == SINGLE else x for x in operands]
            result = self.emit(opcode, HALF if dtype == SINGLE else dtype, *narrowed, **attributes)
            return self.moved(result, SINGLE, relaxed=True) if dtype == SINGLE else result
        # A conversion goes by its narrower type, since only that one's subnormals are at stake.
        types = (dtype, *map(self.dtype, operands))
        width = 8 * min(each.itemsize for each in types if each.kind == "f")
        # Vulkan gives the other steps an error bound in place of a rounding.
        if opcode in SUMS_AND_PRODUCTS and self.controls.has(Mode.RoundingModeRTZ, width):
            if width == 64:
                raise Unsupported("the execution mode RoundingModeRTZ for f64 arithmetic")
            attributes["rounding"] = "rtz"
        attributes.setdefault("flushes", self.controls.flushes(width))
        attributes["divides_exactly"] = opcode is Opcode.DIV and not self.may_use_reciprocal
        attributes["contracts"] = self.contracts
        if not self.leaves_formulas:  # a rewrite must see equal steps as equal
            attributes["builtin"] = self.builtin
        return super().emit(opcode, dtype, *operands, **attributes)

    def relaxed(self, source: Register) -> Register:
        """What a `mediump` instruction that only loads or converts a value makes of it."""
        if not self.halves or self.dtype(source) != SINGLE:
            return source
        return self.moved(self._narrowed(source), SINGLE, relaxed=True)

    def _narrowed(self, source: Register) -> Register:
        """A trace shows the conversion of a constant only if it overflows or becomes zero."""
        if (constant := self.code.constants.get(source)) is not None:
            half = Arithmetic().convert(constant, HALF)
            if np.isfinite(half) and half == constant:
                return self.code.constant(half)
            if np.isfinite(half) and half != 0:
                return self.convert(source, HALF, flushes=False, relaxed=True, auxiliary=True)
        return self.moved(source, HALF, relaxed=True)

    def moved(
        self, source: Register, dtype: DType, rounding: Rounding = "rte", *, relaxed: bool = False
    ) -> Register:
        """A float on its way to or from half storage, which never flushes."""
        self.alike("f", source)
        if dtype.kind != "f":
            raise Malformed("its result is not a float")
        return self.convert(source, dtype, rounding=rounding, flushes=False, relaxed=relaxed)


def _may_relax(opcode: Opcode, dtype: DType) -> bool:
    """Not a conversion, nor a step that finds an integer, such as frexp's exponent."""
    return opcode is not Opcode.CONVERT and dtype.kind in "fb"
