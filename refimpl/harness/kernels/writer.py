"""What the two languages' generators share: a kernel's source, built up a statement at a time."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cache
from importlib import resources
from typing import ClassVar, NamedTuple

from refimpl.formats import F16, F32, F64, I32, Format
from refimpl.harness.kernels import packing
from refimpl.harness.kernels.packing import Target
from refimpl.ops.op import KernelText

# No element has these types, but a kernel works in them.
I64, U32 = Format("i64", 64), Format("u32", 32)

LOADED = "xyz"  # the names of a kernel's operands. An op with several has its own names too.

_HELPER = re.compile(r"\brefimpl_\w+")
_DEFINED = re.compile(r"^(?:\w+|#define) (refimpl_\w+)\(", re.MULTILINE)


class OwnKernel(NamedTuple):
    """A kernel of the default interface, with no `n`. Each invocation handles `step` elements."""

    text: str
    step: int


class Value(NamedTuple):
    """An expression, and the type of each of its lanes."""

    text: str
    fmt: Format

    def __str__(self) -> str:
        return self.text


class Writer(ABC):
    """Every value has `lanes` lanes."""

    language: ClassVar[str]  # for messages
    dialect: ClassVar[packing.Dialect]
    first_library: ClassVar[str]  # of `refimpl_` functions; the others may call its own

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.used: set[Format] = set()  # the types that have been named
        self.definitions: dict[str, str] = {}  # all that precedes the kernel, by name
        self.statements: list[str] = []

    @abstractmethod
    def type(self, fmt: Format) -> str: ...

    @abstractmethod
    def constant(self, value: float, fmt: Format) -> Value:
        """Exactly `value`, which the type holds."""

    @abstractmethod
    def convert(self, value: Value, fmt: Format) -> Value:
        """By the language's plain conversion."""

    @abstractmethod
    def assigned(self, text: str, fmt: Format) -> Value:
        """An expression of whatever type, made fit to assign to a variable of this one."""

    @abstractmethod
    def whole(self, value: Value, target: Target, offset: int = 0) -> Value:
        """Rounded, `offset` added, and saturated if asked, for an integer target."""

    @abstractmethod
    def any_whole(self, text: str) -> Value:
        """An expression of whatever type as the nearest i32."""

    @abstractmethod
    def truth(self, text: str) -> Value:
        """1 or 0, as an i32."""

    @abstractmethod
    def each(self, function: str, arguments: list[str], fmt: Format) -> Value:
        """A scalar function, called for each lane."""

    @abstractmethod
    def words(self, value: Value) -> list[str]:
        """The arguments that `packing.narrowing` takes."""

    @abstractmethod
    def text_of(self, kernel: KernelText, fmt: Format) -> str:
        """An op's text for this type, or "" if it has none."""

    @abstractmethod
    def function(self, name: str, text: str, names: list[str], fmt: Format, is_test: bool) -> str:
        """The source of a function that returns an op's text. A test's result is its `truth`."""

    def library_macros(self, wide: Format) -> list[str]:
        return []

    def let(self, text: object, fmt: Format) -> Value:
        """The same value, under a name."""
        name = f"t{len(self.statements)}"
        self.statements.append(f"{self.type(fmt)} {name} = {text};")
        return Value(name, fmt)

    def select(self, test: str, chosen: Value, other: Value) -> Value:
        """`test` compares values as wide as these."""
        return Value(f"({test} ? {chosen} : {other})", chosen.fmt)

    def named(self, value: Value) -> Value:
        return value if value.text.isidentifier() else self.let(value, value.fmt)

    def apply(self, text: str, values: Mapping[str, Value], *, is_test: bool = False) -> Value:
        """An op's text, for these values of its names. Helpers work in at least f32."""
        fmt = work = next(iter(values.values())).fmt
        if helpers := set(_HELPER.findall(text)):
            work = at_least_f32(fmt)
            self._include(helpers, work)
        name = f"step{len(self.definitions)}"
        source = self.function(name, text, list(values), work, is_test)
        self.definitions[name] = f"#define V {self.type(work)}\n{source}\n#undef V"
        call = f"{name}({', '.join(self.convert(x, work).text for x in values.values())})"
        if is_test:
            return self.named(Value(call, I32))
        return self.named(self.convert(Value(call, work), fmt))

    def narrowed(self, value: Value, target: Target) -> Value:
        """The bits of a float target, as a u32."""
        if value.fmt is F16:
            value = self.convert(value, F32)
        functions = packing.narrowing(value.fmt, target, self.dialect)
        self.definitions |= functions
        return self.each([*functions][-1], self.words(self.named(value)), U32)

    def widened(self, bits: Value, fmt: Format) -> Value:
        """The f32 value of a narrower float's bits."""
        functions = packing.widening(fmt, self.dialect)
        self.definitions |= functions
        return self.each([*functions][-1], [self.convert(bits, U32).text], F32)

    def clamped(self, value: Value, low: float, high: float) -> Value:
        """NaN stays NaN."""
        x = self.named(value)
        least, most = (self.constant(end, x.fmt) for end in (low, high))
        return self.select(f"{x} < {least}", least, self.select(f"{x} > {most}", most, x))

    def _include(self, helpers: set[str], wide: Format) -> None:
        first = self.first_library
        self.definitions.setdefault(first, "\n".join([*self.library_macros(wide), library(first)]))
        for name, defined in _libraries(first.rpartition(".")[2]).items():
            if helpers & defined:
                self.definitions.setdefault(name, library(name))


def at_least_f32(fmt: Format) -> Format:
    return F64 if fmt is F64 else F32


def calls_helpers(text: str) -> bool:
    return _HELPER.search(text) is not None


def literal(value: float, fmt: Format, language: str) -> str:
    """A scalar that "opencl", "glsl" or "c" reads as exactly this value; a float unless in f64."""
    if not fmt.is_float:
        # The least integer's magnitude is too large for its type.
        return f"({value + 1:.0f} - 1)" if value == -(2**31) else f"({value:.0f})"
    if math.isfinite(value) and language == "glsl":
        return f"({float(value)!r}{'lf' if fmt is F64 else ''})"
    if math.isfinite(value):
        return f"({re.sub(r'[.]?0*p', 'p', float(value).hex())}{'' if fmt is F64 else 'f'})"
    if language == "glsl":
        bits = F32.nan_bits if math.isnan(value) else F32.infinity_bits | (value < 0) << 31
        return f"uintBitsToFloat({bits:#x}u)"
    return f"({0.0 if math.isnan(value) else math.copysign(1, value)}f / 0.0f)"


def library(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


@cache
def _libraries(suffix: str) -> dict[str, set[str]]:
    """The `refimpl_` functions that each file of a language defines."""
    names = sorted(each.name for each in resources.files(__package__).iterdir())
    return {n: set(_DEFINED.findall(library(n))) for n in names if n.endswith(f".{suffix}")}
