"""What the languages' generators share: a kernel's source, built up a statement at a time."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from refimpl.formats import F16, F32, F64, I32, Format
from refimpl.harness.kernels import packing
from refimpl.harness.kernels.helpers import helpers_for
from refimpl.harness.kernels.packing import Target
from refimpl.ops.op import KernelText

# No element has these types, but a kernel works in them.
I64, U32 = Format("i64", 64), Format("u32", 32)

LOADED = "xyz"  # the names of a kernel's operands. An op with several has its own names too.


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
    suffix: ClassVar[str]  # of its files

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.used: set[Format] = set()  # the types that have been named
        self.definitions: dict[str, str] = {}  # all that precedes the kernel, by name
        self.statements: list[str] = []
        self.keeps_steps = False  # whether to forbid a driver to merge or reorder them
        self._helped: dict[str, Format] = {}  # the texts that call helpers, and for which type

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
    def words(self, value: Value) -> list[Value]:
        """The arguments that `packing.narrowing` takes."""

    @abstractmethod
    def text_of(self, kernel: KernelText, fmt: Format) -> str:
        """An op's text for this type, or "" if it has none."""

    @abstractmethod
    def function(self, name: str, text: str, names: list[str], fmt: Format, is_test: bool) -> str:
        """The source of a function that returns an op's text. A test's result is its `truth`."""

    def helper_macros(self, wide: Format) -> list[str]:
        return []

    def let(self, text: object, fmt: Format) -> Value:
        """The same value, under a name."""
        name = f"t{len(self.statements)}"
        self.statements.append(f"{self.type(fmt)} {name} = {text};")
        return Value(name, fmt)

    def select(self, test: str, chosen: Value, other: Value) -> Value:
        """`test` compares values as wide as these."""
        return Value(f"({test} ? {chosen} : {other})", chosen.fmt)

    def truth(self, text: str) -> Value:
        """1 or 0, as an i32."""
        return Value(f"int(bool({text}))", I32)

    def each(self, function: str, arguments: list[Value], fmt: Format) -> Value:
        """A scalar function, called for each lane."""
        return Value(f"{function}({', '.join(map(str, arguments))})", fmt)

    def saturated(self, value: Value, fmt: Format) -> Value:
        """Within a float type's range, as no conversion to a float saturates by itself."""
        if not value.fmt.is_float and fmt is not F16:
            return value
        wide = F64 if F64 in (value.fmt, fmt) else F32
        return self.clamped(self.convert(value, wide), fmt.lowest, fmt.largest)

    def named(self, value: Value) -> Value:
        return value if value.text.isidentifier() else self.let(value, value.fmt)

    def apply(self, text: str, values: Mapping[str, Value], *, is_test: bool = False) -> Value:
        """An op's text, for these values of its names. Helpers work in at least f32."""
        fmt = work = next(iter(values.values())).fmt
        if calls_helpers(text):
            work, self._helped[text] = at_least_f32(fmt), fmt
        name = f"step{len(self.definitions)}"
        source = self.function(name, text, list(values), work, is_test)
        self.definitions[name] = f"#define V {self.type(work)}\n{source}\n#undef V"
        call = f"{name}({', '.join(self.convert(x, work).text for x in values.values())})"
        if is_test:
            return self.named(Value(call, I32))
        return self.named(self.convert(Value(call, work), fmt))

    def narrowed(self, value: Value, target: Target) -> Value:
        """The bits of a float target, as a u32."""
        value = self.named(self.convert(value, F32) if value.fmt is F16 else value)
        return self._call(
            packing.narrowing(value.fmt, target, self.dialect), self.words(value), U32
        )

    def widened(self, bits: Value, fmt: Format) -> Value:
        """The f32 that the bits of a float no wider than that stand for."""
        return self._call(packing.widening(fmt, self.dialect), [self.convert(bits, U32)], F32)

    def quotient(self, value: Value, divisor: float, fmt: Format) -> Value:
        """Correctly rounded to `fmt`, which is no wider than f32, as an f32."""
        bits, _ = self.words(self.named(self.convert(value, F32)))
        return self.widened(
            self._call(packing.dividing(divisor, fmt, self.dialect), [bits], U32), fmt
        )

    def product(self, whole: Value, zero: int, factor: float, fmt: Format) -> Value:
        """(whole - zero) * factor, correctly rounded to `fmt` as `quotient` is."""
        functions = packing.multiplying(zero, factor, fmt, self.dialect)
        return self.widened(self._call(functions, [self.convert(whole, I32)], U32), fmt)

    def odd_sum(self, a: Value, b: Value) -> Value:
        """Of two f32 values, rounded so that a narrower type gets what the exact sum would."""
        return self._call(packing.adding(self.dialect), [a, b], F32)

    def clamped(self, value: Value, low: float, high: float) -> Value:
        """NaN stays NaN."""
        x = self.named(value)
        least, most = (self.constant(end, x.fmt) for end in (low, high))
        return self.select(f"{x} < {least}", least, self.select(f"{x} > {most}", most, x))

    def preamble(self) -> list[str]:
        """The functions that the statements call."""
        if not self._helped:
            return [*self.definitions.values()]
        texts, fmt = " ".join(self._helped), next(iter(self._helped.values()))
        helpers = helpers_for(texts, self.suffix, fmt)
        return [*self.helper_macros(at_least_f32(fmt)), helpers, *self.definitions.values()]

    def _call(self, functions: packing.Definitions, arguments: list[Value], fmt: Format) -> Value:
        self.definitions |= functions
        return self.each([*functions][-1], arguments, fmt)


def at_least_f32(fmt: Format) -> Format:
    return F64 if fmt is F64 else F32


def calls_helpers(text: str) -> bool:
    return "refimpl_" in text
