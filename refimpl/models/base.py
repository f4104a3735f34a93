"""What a model is, and how one is run over arrays of any size."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from refimpl.arithmetic import BLOCK, Arithmetic, flat_slice, narrow, widen
from refimpl.arithmetic.special import settle_nans
from refimpl.bits import Array
from refimpl.errors import InputError, unknown
from refimpl.formats import F32, Format
from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.choice import expecting
from refimpl.ir.expression import Expr
from refimpl.ir.routine import Routine
from refimpl.ir.undefined import Trial
from refimpl.layout import Layout
from refimpl.models.builtins import BUILTINS, environment_with
from refimpl.models.claims import NVIDIA_CLAIM, caveats_of, rests_on_nvidia
from refimpl.ops import Call, Op
from refimpl.ops.catalogue import CATALOGUE

if TYPE_CHECKING:
    from refimpl.ir.straight import StraightLine

_NVIDIA = Arithmetic(mad="fused", subnormals="flush", divide="reciprocal")


@dataclass(frozen=True)
class Setting:
    """Everything besides the call and its inputs that a model's bits depend on.

    NVIDIA's built-ins bring their own arithmetic, which takes the place of any other.
    """

    arithmetic: Arithmetic = field(default_factory=Arithmetic)
    builtins: str = "exact"  # who supplies exp, sin and the rest where a driver would

    def __post_init__(self) -> None:
        if not isinstance(self.arithmetic, Arithmetic):
            raise InputError(f"arithmetic must be an Arithmetic, not {self.arithmetic!r}")
        if not isinstance(self.builtins, str) or self.builtins not in BUILTINS:
            raise unknown("source of built-ins", self.builtins, BUILTINS)
        if self.builtins == "nvidia":
            object.__setattr__(self, "arithmetic", _NVIDIA)

    def flushes(self, fmt: Format) -> bool:
        """Whether steps in this type do. NVIDIA's driver keeps all subnormals but f32's."""
        return self.arithmetic.flushes and (self.builtins != "nvidia" or fmt is F32)

    def as_written(self) -> "Setting":
        """One that shows a shader's undefined and uninitialised values.

        NVIDIA's compiler settles the first, and may drop the second, as in `y * 0.0`.
        """
        return Setting() if self.builtins == "nvidia" else self

    def check(self, named: Mapping[str, str]) -> None:
        """Refuse any arithmetic that the user `named`, but that the built-ins overrule."""
        for name, value in self.arithmetic.settings().items():
            if named.get(name, value) != value:
                raise InputError(
                    f"--{name} {named[name]} cannot go with NVIDIA's built-ins: that driver fuses, "
                    "flushes f32 subnormals and divides by reciprocal. Leave that flag out"
                )

    def as_shader(self, line: "StraightLine") -> "StraightLine":
        """A shader's code, once the compiler that comes with the built-ins has seen it."""
        from refimpl.ir.pipeline import rewritten

        rewrite = self.environment().rewrite
        return line if rewrite is None else rewritten(line, rewrite)

    def environment(self, trial: Trial | None = None) -> Environment:
        return environment_with(self.builtins, self.arithmetic, trial)

    def run(self, line: "StraightLine", *inputs: Array) -> Array:
        """Results for 1-D inputs. Only a command that needs the evaluator imports it."""
        from refimpl.ir.evaluators.engines import run_line

        return run_line(line, self.environment(), *inputs)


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
    source_sha256: str | None = None  # of the file that it was loaded from

    @abstractmethod
    def supported(self) -> Mapping[str, tuple[Format, ...]]:
        """The types that it computes each op in."""

    @abstractmethod
    def compute(self, call: Call, inputs: Sequence[Array], setting: Setting, span: Span) -> Array:
        """One block: 1-D native arrays of the compute type, which must not be modified."""

    def fill(
        self, call: Call, inputs: Sequence[Array], setting: Setting, span: Span, out: Array
    ) -> None:
        """One block in the output type, into `out`."""
        out[...] = run_block(self, call, inputs, setting, span)

    def code(self, call: Call, setting: Setting) -> "StraightLine | None":
        """What it does to an element, as the IR, if that is known."""
        return None

    def depends_on_place(self, call: Call) -> bool:
        """Whether some elements of a row take other code than that."""
        return False

    def thresholds(self, call: Call) -> Sequence[float]:
        """The inputs at which its code takes another path."""
        return ()

    def borrows_builtins(self, op: Op) -> bool:
        """Whether the real kernel's bits for this op are partly its driver's."""
        return False

    def setting_for(self, setting: Setting, named: Mapping[str, str]) -> Setting:
        """The one that it computes under. It may refuse the parts that the user `named`."""
        return setting

    def vector_length(self, fmt: Format) -> int:
        """How many elements of a row the real kernel takes at once."""
        return 1

    def block_size(self, call: Call, setting: Setting) -> int:
        """How many elements it is quickest to `compute` at once."""
        return BLOCK

    def unclaimed(self, call: Call, span: Span) -> Array | None:
        """Which elements come from a C library, so that no bits can be claimed for them."""
        return None

    def default_layout(self, count: int, fmt: Format) -> Layout | None:
        """The layout of about `count` elements that suits the real kernel, if not one flat row."""
        return None

    def notes(self, call: Call, inputs: Sequence[Array], setting: Setting) -> list[str]:
        """What a user should know of its outputs for these inputs."""
        return []

    def claims(self, call: Call, setting: Setting) -> list[str]:
        """If its bits are NVIDIA's: what they were measured on, and where they are in doubt."""
        if not rests_on_nvidia(self.name, setting.builtins):
            return []
        code = self.routine(call, setting)
        return [NVIDIA_CLAIM, *(caveats_of(code) if code else ())]

    def routine(self, call: Call, setting: Setting) -> Routine | None:
        """Its code, whether or not that is a straight line."""
        line = self.code(call, setting)
        return line.code if line else None

    def require(self, call: Call) -> None:
        """Refuse an op or a type that the model lacks, saying what it has."""
        name, supported = call.op.name, self.supported()
        if name not in supported or call.op.generic is not CATALOGUE.get(name):
            own = " of the user's own" * (name in supported)
            raise InputError(f"model {self.name} has no {name}{own}; it has {', '.join(supported)}")
        if call.compute not in supported[name]:
            names = ", ".join(each.name for each in supported[name])
            raise InputError(f"model {self.name} computes {name} in {names}, not in {call.compute}")


class TracedModel(Model):
    """Each op is a function of traced values, which the IR's evaluator runs."""

    @abstractmethod
    def function(self, call: Call) -> Callable[..., Expr]:
        """The same object each time, so that it is traced only once."""

    def code(self, call: Call, setting: Setting) -> "StraightLine":
        return trace_function(self.function(call), call)

    def compute(self, call: Call, inputs: Sequence[Array], setting: Setting, span: Span) -> Array:
        return setting.run(self.code(call, setting), *inputs)

    def block_size(self, call: Call, setting: Setting) -> int:
        return 2 * BLOCK  # each side of a select gets only part of a block


def trace_function(function: Callable[..., Expr], call: Call) -> "StraightLine":
    from refimpl.frontends.python.tracer import traced

    return traced(function, *[call.compute.dtype] * call.op.arity)


def run_block(
    model: Model, call: Call, inputs: Sequence[Array], setting: Setting, span: Span
) -> Array:
    """One block in the output type: widened, computed and narrowed once."""
    if model.converts_itself:
        return model.compute(call, inputs, setting, span)
    # Loads and stores convert without flushing, whatever the arithmetic between them does.
    memory = Arithmetic()
    if call.converts:
        inputs = [memory.convert(x, call.compute) for x in inputs]
    result = model.compute(call, inputs, setting, span)
    if result.dtype == call.output.dtype and not (call.converts and call.output.is_float):
        return result
    return settle_nans(narrow(widen(result), call.output), [result])


def _whole_line(model: Model, call: Call, setting: Setting) -> "StraightLine | None":
    """The model's code, if there is no more to do than run it."""
    line = None if call.converts or model.depends_on_place(call) else model.code(call, setting)
    return line if line and line.code.dtypes[line.result] == call.output.dtype else None


def run_model(model: Model, call: Call, inputs: Sequence[Array], setting: Setting) -> Array:
    """The model's outputs for typed, native inputs of one shape, whose last axis is a row."""
    model.require(call)
    first = inputs[0]
    if all(x.ndim == 1 or x.flags.c_contiguous for x in inputs) and (
        line := _whole_line(model, call, setting)
    ):
        return setting.run(line, *(x.reshape(-1) for x in inputs)).reshape(first.shape)
    row = first.shape[-1] if first.ndim else 1
    result = np.empty(first.size, call.output.dtype)
    size = model.block_size(call, setting)
    with expecting(first.size):
        for start in range(0, first.size, size):
            block = [flat_slice(x, start, start + size) for x in inputs]
            span = Span(start, block[0].size, row)
            model.fill(call, block, setting, span, result[start : start + size])
    return result.reshape(first.shape)
