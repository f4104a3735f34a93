"""What a model is, and how one is run over arrays of any size."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from refimpl.arithmetic import BLOCK, Arithmetic, flat_slice
from refimpl.bits import Array
from refimpl.errors import InputError, unknown
from refimpl.formats import Format, format_of
from refimpl.layout import Layout
from refimpl.ops import Op

BUILTINS = ("exact", "libclc")


@dataclass(frozen=True)
class Setting:
    """Everything besides its inputs that a model's bits depend on."""

    arithmetic: Arithmetic = field(default_factory=Arithmetic)
    builtins: str = "exact"  # who supplies exp, sin and the rest where a driver would
    compute: Format | None = None  # the type inside the kernel, if it is not the storage type

    def __post_init__(self) -> None:
        if not isinstance(self.arithmetic, Arithmetic):
            raise InputError(f"arithmetic must be an Arithmetic, not {self.arithmetic!r}")
        if self.builtins not in BUILTINS:
            raise unknown("source of built-ins", self.builtins, BUILTINS)


@dataclass(frozen=True)
class Span:
    """Where a block lies: the flat index of its first element, in a tensor with rows of `row`."""

    start: int
    count: int
    row: int

    def columns(self) -> Array:
        return np.arange(self.start, self.start + self.count) % self.row


class Model(ABC):
    """One real implementation of some ops, bit for bit. Instances can be pickled."""

    name: str
    summary: str = ""
    converts_itself = False  # it takes and gives the storage type, whatever it computes in

    @abstractmethod
    def supported(self) -> Mapping[str, tuple[Format, ...]]:
        """The types that it computes each op in."""

    @abstractmethod
    def compute(self, op: Op, inputs: Sequence[Array], setting: Setting, span: Span) -> Array:
        """One block: 1-D native arrays of the compute type, which must not be modified."""

    def thresholds(self, op: Op, fmt: Format) -> Sequence[float]:
        """The inputs at which its code takes another path."""
        return ()

    def borrows_builtins(self, op: Op) -> bool:
        """Whether the real kernel's bits for this op are partly its driver's."""
        return False

    def vector_length(self, fmt: Format) -> int:
        """How many elements of a row the real kernel takes at once."""
        return 1

    def block_size(self, setting: Setting) -> int:
        """How many elements it is quickest to `compute` at once."""
        return BLOCK

    def unclaimed(self, op: Op, fmt: Format, span: Span) -> Array | None:
        """Which elements come from a C library, so that no bits can be claimed for them."""
        return None

    def default_layout(self, count: int, fmt: Format) -> Layout | None:
        """The layout of about `count` elements that suits the real kernel, if not one flat row."""
        return None

    def require(self, op: Op, fmt: Format, setting: Setting) -> None:
        """Refuse an op or a type that the model lacks, saying what it has."""
        supported = self.supported()
        if op.name not in supported:
            raise InputError(f"model {self.name} has no {op.name}; it has {', '.join(supported)}")
        op.require(fmt)
        compute = setting.compute or fmt
        if compute is not fmt and not (fmt.is_float and compute.is_float):
            raise InputError(f"{fmt} in memory cannot be computed as {compute}")
        if compute not in supported[op.name]:
            names = ", ".join(each.name for each in supported[op.name])
            raise InputError(f"model {self.name} computes {op.name} in {names}, not in {compute}")


def run_block(model: Model, op: Op, inputs: Sequence[Array], setting: Setting, span: Span) -> Array:
    """One block in the storage type: widened, computed and narrowed once."""
    storage = format_of(inputs[0])
    if setting.compute in (None, storage) or model.converts_itself:
        return model.compute(op, inputs, setting, span)
    # Loads and stores convert without flushing, whatever the arithmetic between them does.
    memory = Arithmetic()
    result = model.compute(op, [memory.convert(x, setting.compute) for x in inputs], setting, span)
    return result if op.is_comparison else memory.convert(result, storage)


def run_model(model: Model, op: Op, inputs: Sequence[Array], setting: Setting) -> Array:
    """The model's outputs for typed, native inputs of one shape, whose last axis is a row.

    Either of two inputs may be a single value, which is compared with all of the other.
    """
    inputs = _matched(op, inputs)
    first = inputs[0]
    fmt = format_of(first)
    model.require(op, fmt, setting)
    row = first.shape[-1] if first.ndim else 1
    result = np.empty(first.size, op.output_format(fmt).dtype)
    size = model.block_size(setting)
    for start in range(0, first.size, size):
        block = [flat_slice(x, start, start + size) for x in inputs]
        span = Span(start, block[0].size, row)
        result[start : start + size] = run_block(model, op, block, setting, span)
    return result.reshape(first.shape)


def _matched(op: Op, inputs: Sequence[Array]) -> Sequence[Array]:
    if len(inputs) != op.arity:
        raise InputError(f"{op.name} takes {op.arity} input(s), not {len(inputs)}")
    if len(inputs) == 1:
        return inputs
    a, b = inputs
    if a.dtype != b.dtype:
        raise InputError(f"the operands are {format_of(a)} and {format_of(b)}; use one type")
    if a.shape == b.shape:
        return inputs
    scalar, other = sorted(inputs, key=lambda x: (x.size != 1, x.ndim))
    if scalar.size != 1:
        raise InputError(
            f"the operands have shapes {a.shape} and {b.shape}; "
            "they must be equal, or one must be a single value"
        )
    return [np.broadcast_to(x.reshape(()), other.shape) if x is scalar else x for x in inputs]
