"""Appending operations to a routine, with their types checked and constants folded."""

from typing import Any

import numpy as np

from refimpl.arithmetic import narrow
from refimpl.bits import Array
from refimpl.formats import get_format
from refimpl.ir.errors import Malformed
from refimpl.ir.evaluators.numpy.table import folded
from refimpl.ir.opcodes import COMPARISONS, PLAIN, Attributes, Opcode
from refimpl.ir.routine import (
    BOOL,
    U64,
    BasicBlock,
    DType,
    Operation,
    Register,
    Routine,
    Segment,
    Site,
    address_of,
    kind_of,
)


class Builder:
    """Operations go at the end of `block`, and come from `site`. Keywords are `Attributes`."""

    def __init__(self, code: Routine | None = None) -> None:
        self.code = code or Routine([BasicBlock()])
        self.block, self.site = self.code.blocks[0], Site()
        self.is_auxiliary = False  # what is appended meanwhile gets that attribute

    def new_block(self) -> BasicBlock:
        self.code.blocks.append(BasicBlock())
        return self.code.blocks[-1]

    def dtype(self, register: Register) -> DType:
        return self.code.dtypes[register]

    def alike(self, kinds: str, *registers: Register) -> DType:
        """The one type of these registers, which must be of one of `kinds`."""
        dtypes = {self.code.dtypes[register] for register in registers}
        if len(dtypes) != 1 or kind_of(dtype := dtypes.pop()) not in kinds:
            raise Malformed("its operands have the wrong types")
        return dtype

    def argument(self, position: int, dtype: DType) -> Register:
        self.code.arguments[position] = self.code.register(dtype)
        return self.code.arguments[position]

    def like(self, register: Register, value: float) -> Register:
        """A constant of another register's type: a float is rounded once, and an integer wraps."""
        dtype = self.dtype(register)
        if kind_of(dtype) == "f":
            return self.code.constant(narrow(np.asarray(value, np.float64), get_format(dtype)))
        return self.code.constant(np.asarray(int(value) % (1 << 64), U64).astype(dtype))

    def emit(
        self, opcode: Opcode, dtype: DType, *operands: Register, **attributes: Any
    ) -> Register:
        """Any operation that has a result, unchecked."""
        operation = self._operation(opcode, operands, attributes)
        known = folded(self.code, operation, dtype)
        if known is not None:
            return known
        operation.result = self.code.register(dtype)
        self.block.operations.append(operation)
        return operation.result

    def effect(self, opcode: Opcode, *operands: Register, **attributes: Any) -> None:
        self.block.operations.append(self._operation(opcode, operands, attributes))

    def _operation(
        self, opcode: Opcode, operands: tuple[Register, ...], attributes: dict[str, Any]
    ) -> Operation:
        if self.is_auxiliary:
            attributes["auxiliary"] = True
        typed = Attributes(**attributes) if attributes else PLAIN
        return Operation(opcode, operands, None, typed, self.site)

    def apply(self, opcode: Opcode, *operands: Register, **attributes: Any) -> Register:
        """An operation on operands of one type, which gives that type or compares them."""
        dtype = self.alike(opcode.takes, *operands)
        if dtype.kind == "i":
            attributes["signed"] = True
        return self.emit(opcode, BOOL if opcode in COMPARISONS else dtype, *operands, **attributes)

    def convert(self, source: Register, dtype: DType, **attributes: Any) -> Register:
        """The same number as another type, by the opcode that the two types call for."""
        have = self.dtype(source)
        if kind_of(dtype) == "f":
            opcode = Opcode.CONVERT if kind_of(have) == "f" else Opcode.FROM_INT
        else:
            opcode = Opcode.TO_INT if kind_of(have) == "f" else Opcode.RESIZE
        if dtype == BOOL:
            raise Malformed("its result is not a number")
        if (dtype if opcode is Opcode.TO_INT else self.alike(opcode.takes, source)).kind == "i":
            attributes["signed"] = True
        if opcode is Opcode.RESIZE and have == dtype:
            return source
        return self.emit(opcode, dtype, source, **attributes)

    def resize(self, source: Register, dtype: DType, *, signed: bool = False) -> Register:
        """`convert`, where both types must be integers."""
        self.alike("i", source)
        if kind_of(dtype) != "i":
            raise Malformed("its result is not an integer")
        return self.convert(source, dtype, signed=signed)

    def bitcast(self, source: Register, dtype: DType) -> Register:
        if self.dtype(source) == dtype:
            return source
        if self.dtype(source).itemsize != dtype.itemsize or BOOL in (dtype, self.dtype(source)):
            raise Malformed("it casts between types of different sizes")
        return self.emit(Opcode.BITCAST, dtype, source)

    def select(
        self, condition: Register, if_true: Register, if_false: Register, **attributes: Any
    ) -> Register:
        self.alike("b", condition)
        dtype = self.alike("bif", if_true, if_false)
        return self.emit(Opcode.SELECT, dtype, condition, if_true, if_false, **attributes)

    def call(
        self, name: str, *operands: Register, dtype: DType | None = None, **attributes: Any
    ) -> Register:
        """A library function. By default its result has the type of its first operand."""
        first = self.alike("f", operands[0])
        return self.emit(
            Opcode.CALL, first if dtype is None else dtype, *operands, name=name, **attributes
        )

    def lookup(self, table: Array, index: Register) -> Register:
        self.alike("i", index)
        return self.emit(Opcode.LOOKUP, table.dtype, index, table=table.tobytes())

    def assign(self, target: Register, source: Register) -> None:
        self.alike("bif", target, source)
        self.effect(Opcode.COPY, source)
        self.block.operations[-1].result = target

    def segment(self, segment: Segment) -> Register:
        """A new segment's address."""
        number = len(self.code.segments)
        self.code.segments[number] = segment
        address = self.code.constant(address_of(number), U64)
        if segment.is_private:
            self.effect(Opcode.FORGET, address, auxiliary=True)
        return address

    def offset(self, address: Register, distance: int) -> Register:
        self.alike("i", address)
        if distance == 0:
            return address
        return self.apply(Opcode.IADD, address, self.like(address, distance))

    def indexed(self, address: Register, index: Register, stride: int) -> Register:
        """The address `index` strides on, where `index` has a sign."""
        index = self.resize(index, U64, signed=True)
        distance = self.apply(Opcode.IMUL, index, self.like(index, stride))
        return self.apply(Opcode.IADD, address, distance)

    def load(self, address: Register, dtype: DType) -> Register:
        return self.emit(Opcode.LOAD, dtype, address)

    def store(self, address: Register, value: Register, **attributes: Any) -> None:
        self.effect(Opcode.STORE, address, value, **attributes)

    def check(self, condition: Register, fault: str, wording: str) -> None:
        if self.code.constants.get(condition, True):
            self.effect(Opcode.CHECK, condition, fault=fault, wording=wording)

    def jump(self, target: BasicBlock) -> None:
        self.block.targets, self.block.site = [target], self.site

    def branch(
        self, condition: Register, if_true: BasicBlock, if_false: BasicBlock, question: str
    ) -> None:
        self.alike("b", condition)
        self.block.condition, self.block.targets = condition, [if_true, if_false]
        self.block.site, self.block.question = self.site, question
