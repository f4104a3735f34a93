"""One inlined call of a function: what its operands stand for."""

import re
from functools import cached_property

from refimpl.frontends.ptx.builder import PtxBuilder
from refimpl.frontends.ptx.datatypes import PtxType, literal_bits, type_named
from refimpl.frontends.ptx.module import (
    Address,
    FloatLiteral,
    Group,
    Name,
    Operand,
    PtxFunction,
    PtxModule,
    Variable,
    names_in,
    size_of,
)
from refimpl.frontends.ptx.refusals import UnsupportedFamily, is_special_register
from refimpl.frontends.ptx.registers import RegisterFile
from refimpl.frontends.ptx.spaces import Spaces
from refimpl.frontends.ptx.tokens import shortened
from refimpl.ir.errors import Malformed, Unsupported
from refimpl.ir.expression import Expr, where
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import BOOL, U32, U64, DType, unsigned
from refimpl.layout import Triple

_QUERIES = {"%tid": "local_id", "%ntid": "local_size", "%ctaid": "group_id", "%nctaid": "groups"}
_AXES = {"x": 0, "y": 1, "z": 2, "w": 3, "r": 0, "g": 1, "b": 2, "a": 3}
_WARP = 32


class CallFrame:
    """`addresses` starts with those of the parameters that are in memory."""

    def __init__(
        self,
        build: PtxBuilder,
        spaces: Spaces,
        module: PtxModule,
        function: PtxFunction,
        block_size: Triple | None,
    ) -> None:
        self.build, self.function, self.registers = build, function, RegisterFile(build)
        self.prologue = build.new_block()
        self.addresses: dict[Variable, int] = {}
        self._spaces, self._module, self._block_size = spaces, module, block_size

    def read(self, operand: Operand, type: PtxType, *, may_be_wider: bool = False) -> Expr:
        """All of a pair's bits. An untyped value keeps whatever type it had."""
        value = self._value(operand, type)
        if value.dtype.itemsize > type.size and may_be_wider and type.dtype != BOOL:
            value = value.bits.resize(unsigned(type.size))
        _check_size(operand, value.dtype, type)
        if type.is_untyped:
            return value
        value = value.view(type.dtype if type.lanes == 1 else unsigned(type.size))
        return value.with_sign if type.signed and type.lanes == 1 else value

    def _value(self, operand: Operand, type: PtxType) -> Expr:
        build = self.build
        if isinstance(operand, int | FloatLiteral):
            dtype = BOOL if type.dtype == BOOL else unsigned(type.size)
            value = build.number(literal_bits(operand, type), dtype)
            return value if isinstance(operand, int) else value.view(f"f{type.size}")
        if isinstance(operand, Address):
            raise Malformed("an address in brackets stands where a value is needed")
        if isinstance(operand, Group) or _width(operand) > 1:
            items = self.items(operand)
            if len(items) == 1:
                return self._value(items[0], type)
            part = _part_of(type, len(items))
            return build.packed([self.read(self.or_zero(each), part) for each in items])
        if operand.sign == "!" and type.dtype == BOOL:
            return ~self.read(operand._replace(sign=""), type)
        if operand.sign:
            raise Malformed(f"{_text(operand)} cannot have {operand.sign} before it here")
        if operand.variable is None:
            special = self._special(operand)
            return special.resize(type.dtype) if type.name in ("u16", "s16", "b16") else special
        if operand.variable.space != "reg":
            address = build.number(self.address_of(operand.variable), U64) + operand.offset
            if type.size < 8 and operand.variable is not self._only_local:
                raise Unsupported(f"a {8 * type.size}-bit address, of {_text(operand)}")
            return address.resize(U32) if type.size == 4 else address
        value = self.registers.read(self._key(operand), _held_as(operand.variable))
        return value.bits + operand.offset if operand.offset else value

    def or_zero(self, bits: Operand) -> Operand:
        """Compilers fill the unused part of a word from a register that nothing ever sets."""
        if isinstance(bits, Name) and bits.variable and bits.variable.space == "reg":
            return bits if (bits.text, bits.variable) in self._set else 0
        return bits

    @cached_property
    def _set(self) -> set[object]:
        statements = (each for each in self.function.statements if each.operands)
        names = (name for each in statements for name in names_in(each.operands[0]))
        parameters = {(each.name, each) for each in self.function.parameters}
        return {*parameters, *((each.text, each.variable) for each in names)}

    def write(
        self, operand: Operand, value: Expr, type: PtxType, *, may_be_wider: bool = False
    ) -> None:
        if isinstance(operand, Group) or _width(operand) > 1:
            items = self.items(operand)
            part = type if len(items) == 1 else _part_of(type, len(items))
            for item, bits in zip(items, self.build.unpacked(value, len(items)), strict=True):
                self.write(item, bits, part, may_be_wider=may_be_wider and len(items) == 1)
            return
        if not isinstance(operand, Name) or operand.sign or operand.offset:
            raise Malformed("its result needs a register")
        if operand.text == "_":
            return
        if operand.variable is None or operand.variable.space != "reg":
            raise Malformed(f"{_text(operand)} is not a register that has been declared")
        held = _held_as(operand.variable)
        if held.itemsize > type.size and may_be_wider and type.dtype != BOOL:
            value = (value.bits.with_sign if type.signed else value.bits).resize(held)
        else:
            _check_size(operand, held, type)
        self.registers.write(self._key(operand), value)

    def items(self, operand: Operand) -> tuple[Operand, ...]:
        """Those of `{a, b}`, or of a vector register, or the two halves of a .b128 one."""
        if isinstance(operand, Group) and operand.mark == "{":
            return operand.items
        if isinstance(operand, Name) and _width(operand) > 1:
            return tuple(operand._replace(component=each) for each in "xyzw"[: _width(operand)])
        if isinstance(operand, Group):
            raise Malformed("several operands stand where one is needed")
        return (operand,)

    def _key(self, name: Name) -> tuple[object, ...]:
        assert name.variable is not None
        if self._module.variables.get(name.text) is name.variable:
            raise Unsupported(f"{_text(name)}, a register that is declared outside any function")
        axis, width = _AXES.get(name.component), _width(name._replace(component=""))
        if name.component and (axis is None or axis >= width or width == 1):
            raise Malformed(f"{_text(name)} has no component .{shortened(name.component)}")
        return name.variable, name.text, axis

    def address(self, operand: Operand, *, is_local: bool = False) -> Expr:
        """That of `[base+offset]` or of `array[index]`."""
        if isinstance(operand, Name) and operand.variable and operand.variable.space != "reg":
            operand = Address(operand._replace(offset=0), operand.offset)
        if not isinstance(operand, Address):
            raise Malformed("it needs an address in brackets")
        base, array = operand.base, operand.base and operand.base.variable
        if base and array and array.space == "reg" and size_of(array.type) == 4:
            if not is_local or self._only_local is None:
                raise Unsupported(f"a 32-bit address, in {_text(base)}")
            offset = self.read(base, type_named("s32")).resize(U64).bits
            address = offset + self.address_of(self._only_local)
        else:
            address = self.read(base or 0, type_named("u64"))
        if operand.more:
            if not array or not array.shape or len(operand.more) > 1:
                raise Malformed("an address has one part")
            index = self._value(operand.more[0], type_named("s32")).bits.with_sign
            address += index.resize(U64) * array.item_size
        return address + operand.offset if operand.offset else address

    @cached_property
    def _only_local(self) -> Variable | None:
        """What a local address must point into. Cut to 32 bits, as by Triton, it is an offset."""
        statements = self.function.statements
        if any(each.spelling.startswith("cvta.to.local") for each in statements):
            return None
        names = (name for each in statements for x in each.operands for name in names_in(x))
        found = {
            each.variable for each in names if each.variable and each.variable.space == "local"
        }
        return found.pop() if len(found) == 1 else None

    def generic(self, local: Expr) -> Expr:
        """A local address in full, if it had been cut."""
        if self._only_local is None:
            return local
        return where(local >> 32 == 0, local + self.address_of(self._only_local), local)

    def address_of(self, variable: Variable) -> int:
        if variable not in self.addresses:
            is_own = self._module.variables.get(variable.name) is not variable
            if not is_own or variable.space not in ("local", "param"):
                return self._spaces.table(variable)
            self.addresses[variable] = self._spaces.private(variable, self.prologue)
        return self.addresses[variable]

    def _special(self, name: Name) -> Expr:
        build, axis = self.build, {"x": 0, "y": 1, "z": 2}.get(name.component)
        if name.text in _QUERIES and axis is not None:
            size = self._block_size[axis] if self._block_size else 0
            if name.text == "%ntid" and size:
                return build.number(size, U32)
            query = build.emit(
                Opcode.QUERY, U64, name=_QUERIES[name.text], component=axis, size=size
            )
            return Expr(build, query).resize(U32)
        if name.text == "%laneid":
            return (
                Expr(build, build.emit(Opcode.QUERY, U64, name="local_index")).resize(U32) % _WARP
            )
        if found := re.fullmatch(r"%envreg([0-8])", name.text):
            # NVIDIA's OpenCL driver keeps two offsets of the grid there, and then its size.
            if int(found[1]) < 6:
                return build.number(0, U32)
            return self._special(Name("%nctaid", component="xyz"[int(found[1]) - 6]))
        if is_special_register(name.text):
            raise Unsupported(f"the special register {_text(name)}")
        if name.text in self._module.functions:
            raise UnsupportedFamily(f"the address of {_text(name)}", "indirect calls are")
        raise Malformed(f"{_text(name)} has not been declared")


def _text(operand: Operand | None) -> str:
    return shortened(operand.text) if isinstance(operand, Name) else "an operand"


def _width(operand: Operand) -> int:
    """How many of the IR's registers a name stands for."""
    if not isinstance(operand, Name) or operand.component or operand.variable is None:
        return 1
    variable = operand.variable
    return 1 if variable.space != "reg" else 2 if variable.type == "b128" else variable.width


def _held_as(register: Variable) -> DType:
    return BOOL if register.type == "pred" else unsigned(min(size_of(register.type), 8))


def _part_of(type: PtxType, count: int) -> PtxType:
    if count not in (2, 4) or type.size < count or not (type.is_untyped or type.lanes == count):
        raise Malformed(f"{count} values do not make one .{type.name}")
    return type_named(f"b{8 * type.size // count}")


def _check_size(operand: Operand, held: DType, type: PtxType) -> None:
    if held.itemsize != type.size or (held == BOOL) != (type.dtype == BOOL):
        what = "a predicate" if held == BOOL else f"{8 * held.itemsize} bits wide"
        raise Malformed(f"{_text(operand)} is {what}, but .{type.name} is needed")
