"""The form that is run: one flat function of scalar registers, each an array with a lane apiece.

Integers are unsigned, whatever their SPIR-V type. A pointer is a 64-bit integer whose top bits
number a region of memory, so that arithmetic and casts on it need no special treatment.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import PurePath
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from refimpl.arithmetic.lanes import blend
from refimpl.bits import Array
from refimpl.ir.directed import Directions
from refimpl.models.base import Setting

DType: TypeAlias = np.dtype[Any]
Register: TypeAlias = int

BOOL: DType = np.dtype(bool)
U8: DType = np.dtype(np.uint8)
U32: DType = np.dtype(np.uint32)
U64: DType = np.dtype(np.uint64)
HALF: DType = np.dtype(np.float16)
SINGLE: DType = np.dtype(np.float32)

RELAXED = "relaxed"  # the detail of a conversion into or out of a `mediump` step

REGION_SHIFT = 44
_ORIGIN = 1 << (REGION_SHIFT - 1)  # in the middle, so that a negative index stays near its region


def address_of(region: int) -> int:
    return ((region + 1) << REGION_SHIFT) + _ORIGIN


def locate(address: int) -> tuple[int, int]:
    """The region that an address points into, or near, and the offset from its start."""
    region = (address >> REGION_SHIFT) - 1
    return region, address - address_of(region)


def unsigned(size: int) -> DType:
    return np.dtype(f"u{size}")


def chosen(condition: Any, if_true: Any, if_false: Any) -> Any:
    if condition.ndim == 0:
        return if_true if condition else if_false
    if if_true is if_false:
        return if_true
    return blend(condition, np.asarray(if_true), np.asarray(if_false))


class Site(NamedTuple):
    """A place in the source, as far as the module says."""

    file: str | None = None
    line: int | None = None
    function: str = ""

    def __str__(self) -> str:
        if self.file is not None:
            return f"{PurePath(self.file).name}:{self.line}"
        return self.function or "the module"


class Kind(Enum):
    COPY = auto()
    PURE = auto()  # function(*operands): no rounding, so constants fold
    SELECT = auto()  # condition, if true, if false
    FLOAT = auto()  # function(arithmetic, *operands)
    BUILTIN = auto()  # function(setting, *operands): what a driver's library would supply
    UNDEFINED = auto()  # function(setting, result, *operands); detail tests the operands
    QUERY = auto()  # detail is a built-in variable's name and axis
    LENGTH = auto()  # address: the bytes from there to the end of its region
    LOAD = auto()  # address
    STORE = auto()  # address, value; detail is true for padding, which need not be initialised
    FORGET = auto()  # detail is a private region, which becomes uninitialised
    IS_UNSET = auto()  # address: whether the `detail` bytes there are uninitialised
    MARK_UNSET = auto()  # address, whether the `detail` bytes just stored were uninitialised
    CHECK = auto()  # a condition that is a fault; detail is its kind and wording


SELF_CONTAINED = frozenset(
    {Kind.COPY, Kind.PURE, Kind.SELECT, Kind.FLOAT, Kind.BUILTIN, Kind.UNDEFINED}
)
EFFECTS = frozenset({Kind.LOAD, Kind.STORE, Kind.FORGET, Kind.MARK_UNSET, Kind.CHECK})


@dataclass(slots=True, eq=False)
class Operation:
    kind: Kind
    result: Register | None
    operands: tuple[Register, ...]
    site: Site
    name: str = ""
    function: Callable[..., Any] | None = None
    detail: Any = None
    contracts: bool = False  # a shader's multiply, add or subtract that is not `precise`
    stride: int = 0  # bytes that a load's or a store's address grows by with the global id
    directions: Directions | None = None  # what the module's float controls demand of it

    def evaluate(self, setting: Setting, operands: list[Any]) -> Any:
        """The result of an operation that needs nothing but its operands."""
        if self.function is None:
            return operands[0] if self.kind is Kind.COPY else chosen(*operands)
        if self.kind is Kind.PURE:
            return self.function(*operands)
        if self.directions is not None:
            setting = self.directions.applied(setting)
        return self.function(setting.arithmetic if self.kind is Kind.FLOAT else setting, *operands)


@dataclass(slots=True, eq=False)
class Block:
    """It ends the invocation, jumps to one target, or picks the first of two if `condition`."""

    operations: list[Operation] = field(default_factory=list)
    targets: list["Block"] = field(default_factory=list)
    condition: Register | None = None
    site: Site = field(default_factory=Site)
    question: str = "the condition"
    origin: int = 0  # the label in the module, which inlined copies share


@dataclass(frozen=True)
class Region:
    """Private to each invocation (`size`), constant (`data`), or bound at launch (`key`)."""

    name: str
    size: int = 0
    data: Array | None = None
    key: int | str | None = None

    @property
    def is_private(self) -> bool:
        return self.data is None and self.key is None


@dataclass
class Code:
    """`blocks[0]` runs first."""

    blocks: list[Block] = field(default_factory=list)
    dtypes: list[DType] = field(default_factory=list)
    constants: dict[Register, Array] = field(default_factory=dict)
    undefined: dict[DType, Register] = field(default_factory=dict)  # these read as zero
    arguments: dict[int, Register] = field(default_factory=dict)  # scalars given at launch
    regions: dict[int, Region] = field(default_factory=dict)
    _interned: dict[tuple[DType, bytes], Register] = field(default_factory=dict)

    def register(self, dtype: DType) -> Register:
        self.dtypes.append(dtype)
        return len(self.dtypes) - 1

    def constant(self, value: Any, dtype: DType | None = None) -> Register:
        array = np.asarray(value, dtype)
        key = (array.dtype, array.tobytes())
        if key not in self._interned:
            self._interned[key] = self.register(array.dtype)
            self.constants[self._interned[key]] = array
        return self._interned[key]

    def undefined_value(self, dtype: DType) -> Register:
        if dtype not in self.undefined:
            self.undefined[dtype] = self.register(dtype)
        return self.undefined[dtype]

    def operations(self) -> Iterator[Operation]:
        for block in self.blocks:
            yield from block.operations

    def folded(self, operation: Operation) -> Register | None:
        """A register that already holds what `operation` would compute, if one is known."""
        known = [self.constants.get(operand) for operand in operation.operands]
        if operation.kind is Kind.SELECT and known[0] is not None:
            return operation.operands[1 if known[0] else 2]
        if operation.kind is Kind.UNDEFINED and all(value is not None for value in known[1:]):
            with np.errstate(all="ignore"):
                return None if operation.detail(*known[1:]) else operation.operands[0]
        if operation.kind is Kind.PURE and all(value is not None for value in known):
            assert operation.function is not None
            with np.errstate(all="ignore"):
                return self.constant(operation.function(*known))
        return None
