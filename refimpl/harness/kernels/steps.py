"""An op as a step of a generated kernel, and a formula as one such step for each of its own.

Nothing that the user typed reaches the source: names become variables, and numbers are spelt anew.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from refimpl.errors import InputError
from refimpl.formats import F32, F64, I32, TYPES, Format
from refimpl.harness.kernels.packing import Target
from refimpl.harness.kernels.writer import Value, Writer
from refimpl.literals import round_fraction, value_of
from refimpl.ops import OPS, Call
from refimpl.ops.catalogue import CATALOGUE
from refimpl.ops.formulas.tree import Constant, FormulaOp, Node, Number, Operand, Param, Step, Word
from refimpl.ops.op import Op

_CONSTANTS = {"inf": math.inf, "nan": math.nan}
_CONNECTIVES = {"and": " & ", "or": " | "}
_MOST_FACTORS = 4  # a whole power up to this is multiplied out


def applied(writer: Writer, op: Op, arguments: list[Value]) -> Value:
    """The op of its operands and then its parameters, which have one type. A test gives an i32."""
    names = (*op.operands, *(each.name for each in op.params))
    text = _own_text(writer, op, arguments[0].fmt)
    values = dict(zip(names, arguments, strict=True))
    return writer.apply(text, values, is_test=op.generic.is_boolean)


def _own_text(writer: Writer, op: Op, fmt: Format) -> str:
    def own(op: Op, fmt: Format) -> str:
        is_defined = (fmt if fmt.is_float else I32) in op.types
        return writer.text_of(op.kernel, fmt) if op.kernel and is_defined else ""

    if text := own(op, fmt):
        return text
    hint = "--compute f32, " if fmt is F64 and own(op, F32) else ""
    raise InputError(
        f"there is no built-in {writer.language} kernel for {op.name} in {fmt}; use {hint}--expr "
        f"or --kernel, or one of: {', '.join(name for name, op in OPS.items() if own(op, fmt))}"
    )


def is_composed(op: Op) -> bool:
    return isinstance(op, FormulaOp) and op.kernel is None


def work_type(call: Call) -> Format:
    """What a formula's steps are rounded to. Its value is real, even if its operands are not."""
    call = call.on_a_device()
    return call.compute if call.compute.is_float else F64 if call.compute is I32 else call.real_type


def composed(writer: Writer, call: Call, operands: list[Value]) -> Value:
    """A formula, step by step as it is written."""
    assert isinstance(call.op, FormulaOp)
    fmt, writer.keeps_steps = work_type(call), True
    known: dict[Node, Value] = {Param(k): writer.constant(float(v), fmt) for k, v in call.params}
    for name, x in zip(call.op.operands, operands, strict=True):
        known[Operand(name)] = writer.named(writer.convert(x, fmt))
    return _Composer(writer, fmt, call.output, known).value(call.op.tree.root)


@dataclass(frozen=True)
class _Composer:
    writer: Writer
    fmt: Format
    output: Format  # what cast and quantize convert to
    known: dict[Node, Value]

    def value(self, node: Node) -> Value:
        if node not in self.known:
            self.known[node] = self.writer.named(self._new(node))
        return self.known[node]

    def _new(self, node: Node) -> Value:
        if isinstance(node, Number):
            return self._number(node.value)
        if isinstance(node, Constant):
            if node.name == "pi":
                return self._number(Fraction(math.pi))
            return self.writer.constant(_CONSTANTS[node.name], self.fmt)
        assert isinstance(node, Step)
        if node.op is None:
            return self._special(node.function, list(map(self.value, node.arguments)))
        if node.op.is_conversion:
            return self._converted(node.function, *node.arguments)
        if node.op is CATALOGUE["pow"] and (exponent := _whole_number(node.arguments[1])):
            return self._power(self.value(node.arguments[0]), exponent)
        return applied(self.writer, node.op, list(map(self.value, node.arguments)))

    def _number(self, number: Fraction) -> Value:
        size = value_of(round_fraction(abs(number), self.fmt), self.fmt)
        return self.writer.constant(-size if number < 0 else size, self.fmt)

    def _op(self, name: str, *operands: Value) -> Value:
        return applied(self.writer, CATALOGUE[name], list(operands))

    def _special(self, function: str, arguments: list[Value]) -> Value:
        """A function that is no op."""
        writer, first = self.writer, arguments[0]
        if function in TYPES:
            return self._rounded(first, Target(TYPES[function]))
        if function in _CONNECTIVES:
            return Value(f"({_CONNECTIVES[function].join(map(str, arguments))})", I32)
        if function == "not":
            return Value(f"({first} ^ 1)", I32)
        if function in ("isnan", "isinf"):
            return writer.apply(f"{function}(x)", {"x": first}, is_test=True)
        if function == "where":
            return self._where(*arguments)
        test = self._op({"min": "less", "max": "greater"}[function], arguments[1], first)
        return self._where(test, arguments[1], first)

    def _where(self, test: Value, chosen: Value, other: Value) -> Value:
        zero = self.writer.constant(0, chosen.fmt)
        return self.writer.select(f"{self.writer.convert(test, zero.fmt)} != {zero}", chosen, other)

    def _converted(self, function: str, *arguments: Node) -> Value:
        x = self.value(arguments[0])
        if words := [each.name for each in arguments if isinstance(each, Word)]:
            rounding: Any = words[0]
            return self._rounded(x, Target(self.output, rounding, words[1] == "true"))
        scale, zero_point = map(self.value, arguments[1:])
        if function == "dequantize":
            return self._op("mul", self._op("sub", x, zero_point), scale)
        steps = self._op("div", x, scale)
        steps = steps if self.output.is_float else self._op("round_even", steps)
        # Subtracting +0 keeps the sign of a zero, as adding it would not.
        steps = self._op("sub", steps, self._op("sub", self._number(Fraction(0)), zero_point))
        return self._rounded(steps, Target(self.output, saturates=True))

    def _rounded(self, x: Value, target: Target) -> Value:
        writer, fmt = self.writer, target.fmt
        if not fmt.is_float:
            x = writer.whole(x, target._replace(saturates=True))
        elif fmt is not F64 and (fmt.precision < x.fmt.precision or target.saturates):
            x = writer.widened(writer.narrowed(x, target), fmt)
        return writer.convert(x, self.fmt)

    def _power(self, x: Value, exponent: int) -> Value:
        """GLSL's pow is undefined for a negative base, even with a whole exponent."""
        if 0 < exponent <= _MOST_FACTORS:
            return self.writer.apply(" * ".join("x" * exponent), {"x": x})
        size = self._op("pow", self._op("abs", x), self._number(Fraction(exponent)))
        return self._op("copysign", size, x) if exponent % 2 else size


def _whole_number(node: Node) -> int | None:
    if isinstance(node, Step) and node.op is CATALOGUE["neg"]:
        size = _whole_number(node.arguments[0])
        return size and -size
    return int(node.value) if isinstance(node, Number) and node.value.denominator == 1 else None
