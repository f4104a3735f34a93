"""LLVM's vectors, with Python's operators. Each operator writes one instruction as text."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from refimpl.arithmetic import narrow
from refimpl.bits import Array
from refimpl.formats import get_format
from refimpl.ir.evaluators.compiled.processor import Processor
from refimpl.ir.routine import BOOL, DType, kind_of, unsigned

PARTS = 4  # registers in a vector, so that the processor has several chains of steps to overlap


def element_type(dtype: DType) -> str:
    """LLVM's name for it. A float of 16 bits or fewer is held as its bits."""
    if kind_of(dtype) == "f" and dtype.itemsize > 2:
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"


@dataclass
class Listing:
    """Instructions on vectors of `lanes`, with nothing computed twice."""

    processor: Processor
    lanes: int
    lines: list[str] = field(default_factory=list)
    declarations: dict[str, None] = field(default_factory=dict)
    known: dict[str, str] = field(default_factory=dict)  # each instruction's result, while in reach

    def vector_of(self, element: str) -> str:
        return f"<{self.lanes} x {element}>"

    def type_of(self, dtype: DType) -> str:
        return self.vector_of(element_type(dtype))

    def name(self, instruction: str) -> str:
        if instruction not in self.known:
            self.known[instruction] = f"%v{len(self.lines)}"
            self.lines.append(f"{self.known[instruction]} = {instruction}")
        return self.known[instruction]

    @contextmanager
    def branch(self) -> Iterator[None]:
        """What is computed meanwhile may not have been, as far as later instructions know."""
        count = len(self.known)
        yield
        while len(self.known) > count:
            self.known.popitem()

    def emit(self, dtype: DType, instruction: str) -> "Vector":
        return Vector(self, dtype, self.name(instruction))

    def constant(self, value: Array) -> "Vector":
        """By its bits, which for a NaN no decimal could give."""
        dtype, bits = value.dtype, unsigned(value.itemsize)
        holder = BOOL if dtype == BOOL else bits
        text = f"splat ({element_type(holder)} {int(value.view(bits))})"
        if element_type(holder) != element_type(dtype):
            text = f"bitcast ({self.type_of(holder)} {text} to {self.type_of(dtype)})"
        return Vector(self, dtype, text)

    def intrinsic(self, name: str, dtype: DType, *arguments: "Vector | str") -> "Vector":
        """A string is an argument's type and value. `{}` in the name stands for the result's."""
        suffix = f"v{self.lanes}{'f' if kind_of(dtype) == 'f' else 'i'}{8 * dtype.itemsize}"
        function, texts = f"{self.type_of(dtype)} @llvm.{name.format(suffix)}", map(str, arguments)
        types = (x.type if isinstance(x, Vector) else x.rpartition(" ")[0] for x in arguments)
        self.declarations[f"declare {function}({', '.join(types)})"] = None
        return self.emit(dtype, f"call {function}({', '.join(texts)})")


def _operator(for_floats: str, with_sign: str, without: str = "") -> Callable[..., "Vector"]:
    def method(a: "Vector", b: "Vector | float") -> "Vector":
        is_float = kind_of(a.dtype) == "f"
        name = for_floats if is_float else with_sign if a.has_sign else without or with_sign
        return a.listing.emit(BOOL if "cmp" in name else a.dtype, f"{name} {a}, {a.like(b).text}")

    return method


@dataclass(eq=False, slots=True)
class Vector:
    """Its operators are the processor's: NaNs' bits are open, and a shift must be in range."""

    listing: Listing
    dtype: DType
    text: str

    __add__, __sub__ = _operator("fadd", "add"), _operator("fsub", "sub")
    __mul__, __truediv__ = _operator("fmul", "mul"), _operator("fdiv", "sdiv", "udiv")
    __and__, __or__, __xor__ = (_operator("", name) for name in ("and", "or", "xor"))
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "ashr", "lshr")
    __lt__ = _operator("fcmp olt", "icmp slt", "icmp ult")
    __le__ = _operator("fcmp ole", "icmp sle", "icmp ule")
    __gt__ = _operator("fcmp ogt", "icmp sgt", "icmp ugt")
    __ge__ = _operator("fcmp oge", "icmp sge", "icmp uge")
    __eq__ = _operator("fcmp oeq", "icmp eq")  # type: ignore[assignment]
    __ne__ = _operator("fcmp une", "icmp ne")  # type: ignore[assignment]

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def __invert__(self) -> "Vector":
        return self ^ -1

    def __neg__(self) -> "Vector":
        if kind_of(self.dtype) == "f":
            return self.listing.emit(self.dtype, f"fneg {self}")
        return self.like(0) - self

    @property
    def type(self) -> str:
        return self.listing.type_of(self.dtype)

    @property
    def has_sign(self) -> bool:
        return bool(self.dtype.kind == "i")

    @property
    def width(self) -> int:
        return 1 if self.dtype == BOOL else 8 * self.dtype.itemsize

    @property
    def bits(self) -> "Vector":
        return self.view(unsigned(self.dtype.itemsize))

    def like(self, value: "Vector | float") -> "Vector":
        """A number as a constant of this type. An integer wraps."""
        if isinstance(value, Vector):
            return value
        if kind_of(self.dtype) == "f":
            return self.listing.constant(narrow(np.asarray(float(value)), get_format(self.dtype)))
        bits = np.asarray(int(value) % (1 << self.width), unsigned(self.dtype.itemsize))
        return self.listing.constant(bits.view(self.dtype))

    def view(self, dtype: Any) -> "Vector":
        if element_type(np.dtype(dtype)) == element_type(self.dtype):
            return Vector(self.listing, np.dtype(dtype), self.text)
        return self.cast("bitcast", dtype)

    def cast(self, instruction: str, dtype: Any) -> "Vector":
        wanted = self.listing.type_of(np.dtype(dtype))
        return self.listing.emit(np.dtype(dtype), f"{instruction} {self} to {wanted}")

    def resize(self, dtype: Any) -> "Vector":
        growth = 8 * np.dtype(dtype).itemsize - self.width
        widening = "sext" if self.has_sign else "zext"
        return self.cast(widening if growth > 0 else "trunc", dtype) if growth else self.view(dtype)

    def part(self, number: int) -> "Vector":
        """The lanes of one register. Comparing all of them costs several times as much."""
        listing = replace(self.listing, lanes=self.listing.lanes // PARTS)
        lanes = ", ".join(f"i32 {number * listing.lanes + n}" for n in range(listing.lanes))
        chosen = f"{listing.vector_of('i32')} <{lanes}>"
        return listing.emit(self.dtype, f"shufflevector {self}, {self.type} poison, {chosen}")

    def sum_of_parts(self) -> "Vector":
        return reduce(add, map(self.part, range(PARTS)))

    def any(self) -> str:
        whole = f"i{self.listing.lanes}"
        bits = self.listing.name(f"bitcast {self} to {whole}")
        return self.listing.name(f"icmp ne {whole} {bits}, 0")

    def call(self, name: str, *others: "Vector | str") -> "Vector":
        """One of LLVM's own functions, which gives this type."""
        return self.listing.intrinsic(name + ".{}", self.dtype, self, *others)

    def at_most(self, other: "Vector | int") -> "Vector":
        return self.call("smin" if self.has_sign else "umin", self.like(other))

    def at_least(self, other: "Vector | int") -> "Vector":
        return self.call("smax" if self.has_sign else "umax", self.like(other))


def pick(condition: Vector, if_true: Vector | float, if_false: Vector | float) -> Vector:
    typed = next(each for each in (if_true, if_false) if isinstance(each, Vector))
    sides = f"{typed.like(if_true)}, {typed.like(if_false)}"
    return condition.listing.emit(typed.dtype, f"select {condition}, {sides}")
