"""The values of a call's expressions."""

import ast
import itertools
import math
import operator
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from refimpl.errors import InputError, unknown
from refimpl.formats import BF16, F16, F32, F64, Format
from refimpl.harness.interfaces.interface import Alias
from refimpl.harness.interfaces.syntax import CallExpr, CallExprs, Template
from refimpl.harness.launch import IntptrT, SizeT
from refimpl.literals import parse_bits

# A number, a NumPy scalar (a number with a type), text, a Tensor, Axes, or a list or table of them.
Value = Any

_MOST_BITS = 256
_MOST_STEPS = 20_000
_MOST_AXES = 8
_POINTER = 8 * struct.calcsize("P")


class TooFewAxesError(InputError):
    """An index is past the layout's last axis."""


class OutOfRangeError(InputError):
    """A whole number does not fit its type, as it might at another length."""


@dataclass(frozen=True)
class Axes:
    """A list that goes on: `before` lies left of its first item and `after` right of its last."""

    items: Sequence[Value]
    before: Value
    after: Value = None


@dataclass(frozen=True)
class Tensor:
    """A buffer's name, and its attributes."""

    name: str
    attributes: Mapping[str, Value]


def number(value: Value) -> Any:
    """As an int or a float."""
    if isinstance(value, np.generic):
        return int(value.item()) if isinstance(value, np.integer) else float(value.item())
    if not isinstance(value, int | float):
        raise InputError(f"{in_words(value)} is not a number")
    return value


def whole(value: Value) -> int:
    if not isinstance(plain := number(value), int):
        problem = "has a float's type" if plain.is_integer() else "is a fraction; use // or cdiv"
        raise InputError(f"a whole number is needed, and this {problem}")
    return int(plain)


def in_words(value: Value) -> str:
    if isinstance(value, Tensor):
        return f"the buffer {value.name}"
    if isinstance(value, np.generic):
        return repr(number(value))
    return repr(value) if isinstance(value, str | int | float) else "a list"


def as_integer(value: Value, bits: int, kind: str) -> np.generic:
    """`kind` is int, uint, or integer for either of them."""
    plain = whole(value)
    least, most = -(1 << bits - 1) * (kind != "uint"), (1 << bits - (kind == "int")) - 1
    if not least <= plain <= most:
        holds = f"which holds {least} to {most}"
        raise OutOfRangeError(f"{plain} does not fit {bits}-bit {kind}, {holds}")
    is_signed = kind == "int" or plain < 0
    scalar: np.generic = np.dtype(f"{'i' if is_signed else 'u'}{bits // 8}").type(plain)
    return scalar


def as_float(value: Value, fmt: Format) -> np.generic:
    plain = number(value)
    text = str(int(plain)) if isinstance(plain, int) else plain.hex()
    rounded: np.generic = fmt.from_bits([parse_bits(text, fmt)])[0]
    if math.isfinite(plain) and not math.isfinite(number(rounded)):
        raise InputError(f"{plain!r} does not fit {fmt}, whose largest value is {fmt.largest:g}")
    return rounded


def _cast(bits: int, kind: str, value: Value) -> np.generic:
    plain = number(value)
    is_whole = isinstance(plain, float) and plain.is_integer()
    return as_integer(int(plain) if is_whole else plain, bits, kind)


def _divide(a: Any, b: Any) -> Any:
    """Whole if it can be."""
    return a // b if isinstance(a, int) and isinstance(b, int) and a % b == 0 else a / b


def _growing(step: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    if isinstance(b, int) and b > _MOST_BITS:
        raise OverflowError
    return step(a, b)


def _nondivisor(n: Value, least: Value) -> int:
    return next(d for d in itertools.count(max(whole(least), 2)) if (whole(n) or 1) % d)


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: partial(_growing, operator.pow),
    ast.LShift: partial(_growing, operator.lshift),
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda a, b: a in b,
    ast.NotIn: lambda a, b: a not in b,
}
_FLOATS = {"f16": F16, "bf16": BF16, "f32": F32, "f64": F64, "half": F16, "float": F32}
_INTEGERS = {
    **{f"{kind[0]}{bits}": (bits, kind) for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{kind: (32, kind) for kind in ("int", "uint")},
}
_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "cdiv": lambda a, b: -(-whole(a) // whole(b)),
    "min": lambda *values: min(map(number, values)),
    "max": lambda *values: max(map(number, values)),
    "clog2": lambda n: max(whole(n) - 1, 0).bit_length(),
    "nondivisor": _nondivisor,
    **{name: partial(as_float, fmt=fmt) for name, fmt in (_FLOATS | {"double": F64}).items()},
    **{name: partial(_cast, *type) for name, type in _INTEGERS.items()},
    "size_t": lambda value: SizeT(_cast(_POINTER, "uint", value).item()),
    "ptrdiff_t": lambda value: IntptrT(_cast(_POINTER, "int", value).item()),
}


class Calculator:
    """`names` are worked out when they are asked for, and `let` comes before them."""

    def __init__(
        self,
        names: Mapping[str, Callable[[], Value]],
        functions: Mapping[str, Callable[..., Value]],
        let: Mapping[str, Alias],
    ) -> None:
        self._names, self._functions, self._let = names, _FUNCTIONS | dict(functions), let
        self._steps = 0

    def value(self, expr: CallExpr) -> Value:
        try:
            return self._value(expr.tree, {})
        except ZeroDivisionError:
            raise InputError(f"{expr.text} divides by zero") from None
        except OverflowError:
            raise InputError(f"{expr.text} is too large") from None
        except RecursionError:
            raise InputError(f"{expr.text} is defined in terms of itself") from None
        except InputError:
            raise
        except (TypeError, ValueError):
            problem = "gives an operator or a function the wrong number or kind of values"
            raise InputError(f"{expr.text} {problem}") from None

    def values(self, exprs: CallExprs) -> list[Value]:
        """With each starred one spread out."""
        lists = (self.value(x) if type(x.tree) is ast.Starred else [self.value(x)] for x in exprs)
        return list(itertools.chain(*lists))

    def text(self, template: Template) -> str | None:
        """None if any of its expressions is False."""
        parts = []
        for part in template:
            value = self.value(part) if isinstance(part, CallExpr) else part
            if value is False:
                return None
            parts.append(value if isinstance(value, str) else str(number(value) + 0))
        return "".join(parts)

    def _value(self, node: ast.expr, own: Mapping[str, Value]) -> Value:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise OverflowError
        of = partial(self._value, own=own)
        match node:
            case ast.Constant(value):
                return _bounded(value)
            case ast.Name(name):
                return own[name] if name in own else self._named(name)
            case ast.Starred(inner):
                return _items(of(inner))
            case ast.List(items):
                lists = (of(x) if isinstance(x, ast.Starred) else [of(x)] for x in items)
                return _bounded(list(itertools.chain(*lists)))
            case ast.Attribute(inner, attribute):
                return _attribute(of(inner), attribute)
            case ast.Subscript(inner, index):
                return _item(of(inner), of(index), inner)
            case ast.Call(ast.Name(name), arguments):
                return self._call(name, of(ast.List(arguments)))
            case ast.UnaryOp(ast.Not(), operand):
                return not of(operand)
            case ast.UnaryOp(op, operand):
                return _OPERATORS[type(op)](number(of(operand)))
            case ast.BinOp(left, op, right):
                return _bounded(_OPERATORS[type(op)](number(of(left)), number(of(right))))
            case ast.Compare(left, ops, others):
                pairs = zip(ops, itertools.pairwise(map(of, [left, *others])), strict=True)
                return all(_OPERATORS[type(op)](*pair) for op, pair in pairs)
            case ast.BoolOp(op, (*firsts, last)):
                deciding = (x for x in map(of, firsts) if bool(x) == isinstance(op, ast.Or))
                return next(itertools.chain(deciding, map(of, [last])))
        assert isinstance(node, ast.IfExp)
        return of(node.body if of(node.test) else node.orelse)

    def _named(self, name: str) -> Value:
        if name in self._let and self._let[name].parameters is None:
            value = self._let[name].value
            return self._value(value.tree, {}) if isinstance(value, CallExpr) else value
        if name not in self._names:
            raise unknown("name", name, self._names)
        return self._names[name]()

    def _call(self, name: str, values: list[Value]) -> Value:
        body, parameters = self._let.get(name, (None, None))
        if isinstance(body, CallExpr) and parameters is not None:
            return self._value(body.tree, dict(zip(parameters, values, strict=True)))
        if name not in self._functions:
            raise unknown("function", name, self._functions)
        return self._functions[name](*values)


def flattened(value: Value) -> list[Value]:
    """The numbers of a struct, however its lists are nested."""
    leaves, waiting = list[Value](), [value]
    while waiting and len(leaves) + len(waiting) <= _MOST_STEPS:
        if isinstance(first := waiting.pop(), list | Axes):
            waiting += _items(first)[::-1]
        else:
            leaves.append(first)
    if waiting:
        raise InputError(f"a struct has at most {_MOST_STEPS:,} members")
    return leaves


def _bounded(value: Value) -> Value:
    if isinstance(value, complex):
        raise ValueError
    if isinstance(value, int) and value.bit_length() > _MOST_BITS:
        raise OverflowError
    if isinstance(value, list) and len(value) > _MOST_STEPS:
        raise OverflowError
    return value


def _items(value: Value) -> list[Value]:
    if not isinstance(value, list | Axes):
        raise InputError(f"{in_words(value)} is not a list")
    return list(value.items) if isinstance(value, Axes) else value


def _attribute(tensor: Value, name: str) -> Value:
    if not isinstance(tensor, Tensor):
        raise InputError(f"{in_words(tensor)} is not a buffer, so it has no .{name}")
    if name not in tensor.attributes:
        raise unknown("attribute", name, tensor.attributes)
    return tensor.attributes[name]


def _item(value: Value, index: Value, source: ast.expr) -> Value:
    if isinstance(value, Mapping):
        if index not in value:
            what = ast.unparse(source).replace("_", " ")
            raise InputError(f"it has no {what} for {index}; it has {', '.join(value)}")
        return value[index]
    items, at = _items(value), whole(index)
    if -len(items) <= at < len(items):
        return items[at]
    if not isinstance(value, Axes) or not -_MOST_AXES <= at < _MOST_AXES:
        raise InputError(f"there is no {ast.unparse(source)}[{at}]")
    if at > 0 and value.after is None:
        has = f"{len(items)} axes" if len(items) > 1 else "one axis"
        raise TooFewAxesError(
            f"there is no {ast.unparse(source)}[{at}], since the layout has {has}; give --shape"
        )
    return value.before if at < 0 else value.after
