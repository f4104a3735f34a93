"""Reading an instruction's operands and a variable's initialiser, with constants worked out."""

import math
import operator
import re
import struct
from collections.abc import Callable
from typing import Any

from refimpl.frontends.ptx.module import Address, FloatLiteral, Group, Name, Operand, Variable
from refimpl.frontends.ptx.tokens import Tokens, shortened
from refimpl.ir.errors import Malformed

_DEEPEST = 40
_INTEGER = re.compile(r"(0[xX][\da-fA-F]{1,32}|0[bB][01]{1,64}|0[0-7]{0,32}|[1-9]\d{0,24})U?")
_HEX_FLOAT = re.compile(r"0[fF][\da-fA-F]{8}|0[dD][\da-fA-F]{16}")


class _Unsigned(int):
    """As in C, an operator takes both its operands as unsigned if either is."""


def _wrapped(value: int, *, is_unsigned: bool) -> int:
    value %= 1 << 64
    return _Unsigned(value) if is_unsigned else value - (value >> 63 << 64)


def _quotient(a: Any, b: Any) -> Any:
    return a / b if isinstance(a, float) else abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


_LEVELS: list[dict[str, Callable[[Any, Any], Any]]] = [  # C's, from the loosest
    {"||": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge},
    {"<<": lambda a, b: a << (b & 63), ">>": lambda a, b: a >> (b & 63)},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _quotient, "%": lambda a, b: a % (1 << 64) % (b % (1 << 64))},
]
_LEVEL_OF = {mark: level for level, marks in enumerate(_LEVELS) for mark in marks}


class OperandReader:
    """`find` gives the variable that a name stands for at this point of the text, if any."""

    def __init__(self, tokens: Tokens, find: Callable[[str], Variable | None]) -> None:
        self._tokens, self._find, self._depth = tokens, find, 0

    def listed(self, closing: str, *, is_call: bool = False) -> tuple[Operand, ...]:
        """Up to and including the `closing` mark. In a call, parentheses hold lists."""
        tokens, items = self._tokens, list[Operand]()
        while not tokens.accept(closing):
            if items and not tokens.accept(","):
                raise tokens.unexpected(f"',' or {closing!r}")
            is_list = is_call and tokens.accept("(")
            items.append(Group("(", self.listed(")")) if is_list else self.operand())
        return tuple(items)

    def whole_number(self) -> int:
        value = literal(self._tokens.take_a("number", "a whole number"))
        if not isinstance(value, int):
            raise Malformed("expected a whole number, but found a float")
        return value

    def operand(self) -> Operand:
        value = self._binary(0)
        if self._tokens.accept("?"):
            if_true = self._nested(self.operand)
            self._tokens.expect(":")
            if_false = self._nested(self.operand)
            return if_true if _number(value) else if_false
        return value

    def _nested(self, read: Callable[[], Operand]) -> Operand:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise Malformed(f"an operand is nested over {_DEEPEST} deep")
        value = read()
        self._depth -= 1
        return value

    def _binary(self, least: int) -> Operand:
        value = self._nested(self._unary)
        while (level := _LEVEL_OF.get(self._tokens.text, -1)) >= least:
            value = _combined(self._tokens.take(), value, self._binary(level + 1))
        return value

    def _unary(self) -> Operand:
        tokens = self._tokens
        if tokens.kind == "word":
            return self._name(tokens.take())
        if tokens.kind == "number":
            value = literal(tokens.take())
            return _masked(value, self._nested(self._unary)) if tokens.text == "(" else value
        if tokens.text in ("-", "+", "!", "~"):
            return _signed(tokens.take(), self._nested(self._unary))
        if tokens.accept("{"):
            return Group("{", self.listed("}"))
        if tokens.accept("["):
            return _address(self.listed("]"))
        if not tokens.accept("("):
            raise tokens.unexpected("an operand")
        cast = tokens.take() if tokens.text in (".s64", ".u64") else None
        if cast is None:
            inner = self.operand()
            tokens.expect(")")
            return inner
        tokens.expect(")")
        return _wrapped(_whole(self._nested(self._unary)), is_unsigned=cast == ".u64")

    def _name(self, word: str) -> Operand:
        tokens, (text, _, component) = self._tokens, word.partition(".")
        if word == "generic" and tokens.text == "(":
            return self._nested(self._unary)
        if word == "WARP_SZ":
            return 32
        name = Name(text, self._find(text), component)
        if name.variable is None or not tokens.accept("["):
            return name
        index = _address(self.listed("]"))
        name = name._replace(offset=index.offset * name.variable.item_size)
        return name if index.base is None else Address(name, 0, (index.base,))


def literal(text: str) -> int | FloatLiteral:
    if found := _INTEGER.fullmatch(text):
        is_octal = text[0] == "0" and found[1].isdigit()
        if (value := int(found[1], 8 if is_octal else 0)) < 1 << 64:
            return _wrapped(value, is_unsigned=text[-1] == "U" or value >> 63 == 1)
    elif _HEX_FLOAT.fullmatch(text):
        return FloatLiteral(int(text[2:], 16), 4 * (len(text) - 2))
    elif re.fullmatch(r"\d*+\.\d*+|[\d.]++[eE][-+]?\d++", text):
        return _real(float(text))
    raise Malformed(f"{shortened(text)!r} is not a number of at most 64 bits")


def _real(value: float) -> FloatLiteral:
    return FloatLiteral(int.from_bytes(struct.pack("<d", value), "little"), 64)


def _number(value: Operand) -> int | float:
    if not isinstance(value, FloatLiteral):
        return _whole(value)
    form = "<f" if value.width == 32 else "<d"
    return float(struct.unpack(form, value.bits.to_bytes(value.width // 8, "little"))[0])


def _whole(value: Operand) -> int:
    if not isinstance(value, int):
        raise Malformed("an expression needs a whole number here")
    return value


def _signed(mark: str, value: Operand) -> Operand:
    if mark == "+":
        return value
    if isinstance(value, Name) and mark != "~" and not value.sign:
        return value._replace(sign=mark)
    if isinstance(value, FloatLiteral) and mark == "-":
        return value._replace(bits=value.bits ^ 1 << value.width - 1)
    whole = _whole(value)
    if mark == "!":
        return int(not whole)
    is_unsigned = mark == "~" or isinstance(whole, _Unsigned)
    return _wrapped(-whole if mark == "-" else ~whole, is_unsigned=is_unsigned)


def _combined(mark: str, a: Operand, b: Operand) -> Operand:
    if mark == "|" and isinstance(b, Name) and not (isinstance(a, Group) and a.mark == "|"):
        return Group("|", (a, b))
    if mark == "+" and isinstance(b, Name):
        a, b = b, a
    if mark in "+-" and isinstance(a, Name):
        return a._replace(offset=_wrapped(a.offset + _whole(_signed(mark, b)), is_unsigned=False))
    x, y = _number(a), _number(b)
    if isinstance(x, float) or isinstance(y, float):
        x, y = float(x), float(y)
    elif isinstance(x, _Unsigned) or (isinstance(y, _Unsigned) and mark not in ("<<", ">>")):
        x, y = (_wrapped(each, is_unsigned=True) for each in (x, y))
    try:
        value = _LEVELS[_LEVEL_OF[mark]][mark](x, y)
    except (TypeError, ArithmeticError):
        raise Malformed(f"{x} {mark} {y} has no value") from None
    if isinstance(value, float):
        return _real(value)
    return _wrapped(value, is_unsigned=isinstance(x, _Unsigned) and not isinstance(value, bool))


def _masked(mask: Operand, value: Operand) -> Operand:
    """`0xFF00(value)` is the second byte of the value."""
    if mask not in [0xFF << 8 * n for n in range(8)]:
        raise Malformed("a number before '(' has to be the mask of one byte")
    byte = int(math.log2(_whole(mask) // 0xFF)) // 8
    return value._replace(byte=byte) if isinstance(value, Name) else _whole(value) >> 8 * byte & 255


def _address(items: tuple[Operand, ...]) -> Address:
    match items:
        case (Name() as base, *more):
            return Address(base._replace(offset=0), base.offset, tuple(more))
        case (int(offset), *more):
            return Address(None, offset, tuple(more))
    raise Malformed("an address is a name or a whole number, or their sum")
