"""Python's operators on a register, so that a formula can be written as one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from refimpl.bits import Array, Symbolic
from refimpl.ir.opcodes import EXACT_COMPARISONS, Opcode
from refimpl.ir.routine import DType, Register, kind_of, unsigned
from refimpl.ir.undefined import STAND_INS

if TYPE_CHECKING:  # it loads the evaluator, which merely defining a model must not
    from refimpl.ir.builder import Builder


def _operator(exact: Opcode, step: Opcode | None = None) -> Callable[..., "Expr"]:
    def method(*operands: "Expr | float") -> "Expr":
        first = _first(operands)
        # An auxiliary comparison is no step of the source's, so no device may flush in it.
        stays_exact = first.build.is_auxiliary and step in EXACT_COMPARISONS
        is_step = kind_of(first.dtype) == "f" and not stays_exact
        return apply(step if step and is_step else exact, *operands)

    return method


def _reflected(method: Callable[..., "Expr"]) -> Callable[..., "Expr"]:
    return lambda b, a: method(a, b)


@dataclass(eq=False, slots=True)
class Expr(Symbolic):
    """Each operator appends one operation. A Python number takes the other operand's type."""

    build: "Builder"
    register: Register
    signed: bool = False

    __add__, __sub__ = _operator(Opcode.IADD, Opcode.ADD), _operator(Opcode.ISUB, Opcode.SUB)
    __mul__, __neg__ = _operator(Opcode.IMUL, Opcode.MUL), _operator(Opcode.INEG, Opcode.NEG)
    __truediv__, __mod__ = _operator(Opcode.IDIV, Opcode.DIV), _operator(Opcode.IREM)
    __and__, __or__, __xor__ = map(_operator, (Opcode.AND, Opcode.OR, Opcode.XOR))
    __radd__, __rsub__, __rmul__ = map(_reflected, (__add__, __sub__, __mul__))
    __rtruediv__, __rand__, __ror__ = map(_reflected, (__truediv__, __and__, __or__))
    __invert__, __lshift__, __rshift__ = map(_operator, (Opcode.NOT, Opcode.SHL, Opcode.SHR))
    __lt__, __le__ = _operator(Opcode.LESS, Opcode.LT), _operator(Opcode.LESS_EQUAL, Opcode.LE)
    __gt__ = _operator(Opcode.GREATER, Opcode.GT)
    __ge__ = _operator(Opcode.GREATER_EQUAL, Opcode.GE)
    __eq__ = _operator(Opcode.EQUAL, Opcode.EQ)  # type: ignore[assignment]
    __ne__ = _operator(Opcode.NOT_EQUAL, Opcode.NE)  # type: ignore[assignment]

    def __abs__(self) -> "Expr":
        if kind_of(self.dtype) != "f":
            has_sign = self.signed or self.dtype.kind == "i"
            return apply(Opcode.IMAX, self, -self) if has_sign else self
        if self.build.is_auxiliary:
            return (self.bits << 1 >> 1).view(self.dtype)
        return apply(Opcode.ABS, self)

    def __bool__(self) -> bool:
        raise TypeError("an expression is neither true nor false; select on it")

    @property
    def dtype(self) -> DType:
        return self.build.dtype(self.register)

    @property
    def width(self) -> int:
        return 8 * self.dtype.itemsize

    @property
    def least(self) -> int:
        return -(1 << self.width - 1) if self.signed else 0

    @property
    def most(self) -> int:
        return self.least + (1 << self.width) - 1

    @property
    def bits(self) -> "Expr":
        return self.view(unsigned(self.dtype.itemsize))

    @property
    def with_sign(self) -> "Expr":
        return Expr(self.build, self.register, True)

    def like(self, value: "Expr | float") -> "Expr":
        if isinstance(value, Expr):
            return value
        return Expr(self.build, self.build.like(self.register, value), self.signed)

    def view(self, dtype: DTypeLike) -> "Expr":
        """The same bits as another type."""
        return Expr(self.build, self.build.bitcast(self.register, np.dtype(dtype)))

    def to(self, dtype: DTypeLike) -> "Expr":
        """C's cast: to the nearest float, or from a float to the integer toward zero."""
        truncates = (kind_of(self.dtype), kind_of(np.dtype(dtype))) == ("f", "i")
        return self.convert(np.dtype(dtype), rounding="rtz" if truncates else "rte")

    def convert(self, dtype: DType, **attributes: Any) -> "Expr":
        return Expr(self.build, self.build.convert(self.register, dtype, **attributes))

    def resize(self, dtype: DType) -> "Expr":
        resized = self.build.resize(self.register, dtype, signed=self.signed)
        return Expr(self.build, resized, self.signed)


def _first(operands: tuple[Expr | float, ...]) -> Expr:
    return next(each for each in operands if isinstance(each, Expr))


def apply(opcode: Opcode, *operands: Expr | float) -> Expr:
    first = _first(operands)
    registers = [first.like(each).register for each in operands]
    sign = {"signed": True} if first.signed else {}
    result = Expr(first.build, first.build.apply(opcode, *registers, **sign))
    result.signed = first.signed and result.dtype == first.dtype
    return result


def where(condition: Expr, if_true: Expr | float, if_false: Expr | float, label: int = 0) -> Expr:
    first = _first((if_true, if_false))
    sides = (first.like(each).register for each in (if_true, if_false))
    chosen = first.build.select(condition.register, *sides, label=label)
    return Expr(first.build, chosen, first.signed)


def lookup(table: Array, index: Expr) -> Expr:
    return Expr(index.build, index.build.lookup(table, index.register))


def call(name: str, *operands: Expr, **keywords: Any) -> Expr:
    build = operands[0].build
    return Expr(build, build.call(name, *(each.register for each in operands), **keywords))


def auxiliary(function: Callable[..., Expr]) -> Callable[..., Expr]:
    """`function`, with the operations that it appends marked as no steps of the source's."""

    def marked(*operands: Expr) -> Expr:
        build = operands[0].build
        before, build.is_auxiliary = build.is_auxiliary, True
        result = function(*operands)
        build.is_auxiliary = before
        return result

    return marked


def undefined_if(
    value: Expr, wording: str, test: Callable[..., Expr], *operands: Expr, **attributes: Any
) -> Expr:
    """`value`, which a specification leaves undefined where `test(*operands)` holds."""
    attributes.setdefault("stand_ins", STAND_INS[kind_of(value.dtype)])
    registers = (each.register for each in (value, auxiliary(test)(*operands), *operands))
    build = value.build
    marked = build.emit(Opcode.UNDEFINED, value.dtype, *registers, wording=wording, **attributes)
    return Expr(build, marked, value.signed)
