"""Appending operations to the code, with their types checked as they come."""

from collections.abc import Callable
from operator import methodcaller
from typing import Any

import numpy as np

from refimpl.arithmetic import Arithmetic, Rounding
from refimpl.frontends.spirv.binary import Malformed, Mode, Unsupported
from refimpl.frontends.spirv.controls import Controls
from refimpl.ir import undefined
from refimpl.ir.code import (
    BOOL,
    HALF,
    RELAXED,
    SINGLE,
    U64,
    Block,
    Code,
    DType,
    Kind,
    Operation,
    Region,
    Register,
    Site,
    address_of,
    unsigned,
)
from refimpl.ir.directed import TRUNCATED, Directions

# Calls are inlined and composites taken apart, so a small module can ask for any amount of work.
MAX_WORK = 600_000
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_PLAIN = Arithmetic()


def signed(values: Any) -> Any:
    return values.view(f"i{values.itemsize}")


class Builder:
    def __init__(self, is_shader: bool) -> None:
        self.is_shader, self.controls = is_shader, Controls()
        self.code = Code()
        self.prologue = self.block = self.new_block()
        self.site = Site()
        # What the instruction at hand allows, and whether its f32 steps are to run in f16.
        self.contracts, self.may_use_reciprocal, self.halves = False, True, False
        self._work = 0

    def spend(self, work: int) -> None:
        self._work += work
        if self._work > MAX_WORK:
            raise Unsupported(f"over {MAX_WORK:,} scalar instructions, once calls are inlined")

    def new_block(self) -> Block:
        self.code.blocks.append(Block())
        return self.code.blocks[-1]

    def dtype(self, register: Register) -> DType:
        return self.code.dtypes[register]

    def alike(self, kinds: str, *registers: Register) -> DType:
        """The one type of these registers, which must be of one of NumPy's `kinds`."""
        dtypes = {self.dtype(register) for register in registers}
        if len(dtypes) != 1 or next(iter(dtypes)).kind not in kinds:
            raise Malformed("its operands have the wrong types")
        return dtypes.pop()

    def like(self, register: Register, value: float) -> Register:
        """A constant of another register's type."""
        dtype = self.dtype(register)
        if dtype.kind == "u":
            value = int(value) % (1 << 8 * dtype.itemsize)
        return self.code.constant(value, dtype)

    def region(self, region: Region) -> Register:
        """A new region's address."""
        self.spend(region.size // 64)  # which also bounds the memory of all variables together
        number = len(self.code.regions)
        self.code.regions[number] = region
        if region.is_private:
            self.effect(Kind.FORGET, detail=number)
        return self.code.constant(address_of(number), U64)

    def emit(self, kind: Kind, dtype: DType, *operands: Register, **fields: Any) -> Register:
        self.spend(1)
        operation = Operation(kind, None, operands, self.site, **fields)
        known = self.code.folded(operation)
        if known is not None:
            return known
        operation.result = self.code.register(dtype)
        if kind in (Kind.FLOAT, Kind.BUILTIN):
            operation.directions = self._directions(operation)
        self.block.operations.append(operation)
        return operation.result

    def _directions(self, operation: Operation) -> Directions | None:
        """A conversion goes by its narrower type, since only that one's subnormals are at stake."""
        assert operation.result is not None
        dtypes = map(self.dtype, (operation.result, *operation.operands))
        width = 8 * min(dtype.itemsize for dtype in dtypes if dtype.kind == "f")
        truncates = operation.name in TRUNCATED and self.controls.has(Mode.RoundingModeRTZ, width)
        if truncates and width == 64:
            raise Unsupported("the execution mode RoundingModeRTZ for f64 arithmetic")
        exactly = operation.name == "div" and not self.may_use_reciprocal
        directions = Directions(self.controls.flushes(width), truncates, exactly)
        return None if directions == Directions() else directions

    def step(self, kind: Kind, dtype: DType, *operands: Register, **fields: Any) -> Register:
        """`emit` for float arithmetic, which a `mediump` instruction may carry out in f16."""
        if not self.halves or self.dtype(operands[0]) != SINGLE:
            return self.emit(kind, dtype, *operands, **fields)
        narrowed = [self._narrowed(x) if self.dtype(x) == SINGLE else x for x in operands]
        result = self.emit(kind, HALF if dtype == SINGLE else dtype, *narrowed, **fields)
        return self.moved(result, SINGLE, relaxed=True) if dtype == SINGLE else result

    def relaxed(self, source: Register) -> Register:
        """What a `mediump` instruction that only loads or converts a value makes of it."""
        if not self.halves or self.dtype(source) != SINGLE:
            return source
        return self.moved(self._narrowed(source), SINGLE, relaxed=True)

    def _narrowed(self, source: Register) -> Register:
        """A constant that f16 cannot hold is converted as a step, so that a trace shows it."""
        if (constant := self.code.constants.get(source)) is not None:
            half = _PLAIN.convert(constant, HALF)
            if np.isfinite(half) and (half != 0 or constant == 0):
                return self.code.constant(half)
        return self.moved(source, HALF, relaxed=True)

    def moved(
        self, source: Register, dtype: DType, rounding: Rounding = "rte", *, relaxed: bool = False
    ) -> Register:
        """A float on its way to or from half storage, which never flushes."""
        self.alike("f", source)
        if dtype.kind != "f":
            raise Malformed("its result is not a float")
        return self.emit(
            Kind.BUILTIN,
            dtype,
            source,
            name="convert",
            function=lambda setting, x: _PLAIN.convert(x, dtype, rounding),
            detail=RELAXED if relaxed else None,
        )

    def undefined_if(
        self,
        result: Register,
        what: str,
        test: Callable[..., Any],
        *operands: Register,
        stand_ins: tuple[float, ...] = (),
        is_fault: bool = False,
    ) -> Register:
        """`result`, which the specification leaves undefined where `test(*operands)` holds."""
        dtype = self.dtype(result)
        usual = undefined.FLOATS if dtype.kind == "f" else undefined.INTEGERS
        origin = undefined.Origin(self.site, what, is_fault)
        function = undefined.Undefined(origin, test, stand_ins or usual)
        return self.emit(Kind.UNDEFINED, dtype, result, *operands, function=function, detail=test)

    def effect(self, kind: Kind, *operands: Register, detail: Any = None) -> None:
        self.spend(1)
        self.block.operations.append(Operation(kind, None, operands, self.site, detail=detail))

    def assign(self, target: Register, source: Register) -> None:
        self.spend(1)
        self.alike("buf", target, source)
        self.block.operations.append(Operation(Kind.COPY, target, (source,), self.site))

    def pure(
        self, function: Callable[..., Any], dtype: DType, *operands: Register, name: str = ""
    ) -> Register:
        return self.emit(Kind.PURE, dtype, *operands, function=function, name=name)

    def select(
        self, condition: Register, if_true: Register, if_false: Register, *, origin: int = 0
    ) -> Register:
        """`origin` is the id of a select that the source itself asks for."""
        self.alike("b", condition)
        dtype = self.alike("buf", if_true, if_false)
        return self.emit(Kind.SELECT, dtype, condition, if_true, if_false, detail=origin)

    def fp(self, name: str, *operands: Register) -> Register:
        """A method of the `Arithmetic`, on operands of one type."""
        dtype = self.alike("f", *operands)
        return self.step(
            Kind.FLOAT,
            BOOL if name in _COMPARISONS else dtype,
            *operands,
            name=name,
            function=lambda fp, *values: getattr(fp, name)(*values),
            contracts=self.contracts and name in ("mul", "add", "sub", "neg"),
        )

    def rounded(self, name: str, source: Register, dtype: DType, *options: Any) -> Register:
        """One of the `Arithmetic`'s conversions."""
        self.alike("iu" if name == "from_int" else "f", source)
        return self.emit(
            Kind.FLOAT,
            dtype,
            source,
            name=name,
            function=lambda fp, x: getattr(fp, name)(x, *options),
        )

    def view(self, source: Register, dtype: DType) -> Register:
        """The same bits as another type."""
        if self.dtype(source) == dtype:
            return source
        if self.dtype(source).itemsize != dtype.itemsize or BOOL in (dtype, self.dtype(source)):
            raise Malformed("it casts between types of different sizes")
        return self.pure(methodcaller("view", dtype), dtype, source)

    def bits(self, source: Register) -> Register:
        return self.view(source, unsigned(self.dtype(source).itemsize))

    def resize(self, source: Register, dtype: DType, *, extend_sign: bool = False) -> Register:
        """An integer at another width."""
        if self.alike("u", source) == dtype:
            return source
        if dtype.kind != "u":
            raise Malformed("its result is not an integer")
        if extend_sign:
            return self.pure(lambda x: signed(x).astype(dtype), dtype, source, name="resize")
        return self.pure(methodcaller("astype", dtype), dtype, source, name="resize")

    def offset(self, address: Register, distance: int) -> Register:
        self.alike("u", address)
        if distance == 0:
            return address
        return self.pure(np.add, U64, address, self.like(address, distance), name="add")

    def indexed(self, address: Register, index: Register, stride: int) -> Register:
        """The address `index` strides on, where `index` has a sign."""
        index = self.resize(index, U64, extend_sign=True)
        distance = self.pure(np.multiply, U64, index, self.like(index, stride), name="multiply")
        return self.pure(np.add, U64, address, distance, name="add")

    def load(self, address: Register, dtype: DType) -> Register:
        return self.emit(Kind.LOAD, dtype, address)

    def store(self, address: Register, value: Register, *, padding: bool = False) -> None:
        self.effect(Kind.STORE, address, value, detail=padding)

    def check(self, condition: Register, kind: str, wording: str) -> None:
        """Report a fault in the lanes where `condition` holds."""
        if self.code.constants.get(condition, True):
            self.effect(Kind.CHECK, condition, detail=(kind, wording))

    def jump(self, target: Block) -> None:
        self.block.targets, self.block.site = [target], self.site

    def branch(self, condition: Register, if_true: Block, if_false: Block, question: str) -> None:
        self.alike("b", condition)
        self.block.condition, self.block.targets = condition, [if_true, if_false]
        self.block.site, self.block.question = self.site, question
