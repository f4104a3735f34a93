"""An op's formula as the IR, with each step rounded as a kernel's would be.

It is written as a user's formula is, with two additions. Steps such as `E = exp(x);` may come
first, and `either(p, q)` is two ways to write one value, of which a device may take either.
"""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import cache, lru_cache

from refimpl.errors import InputError
from refimpl.formats import F64, TYPES, WIDE_FLOATS
from refimpl.ir import passes
from refimpl.ir.builder import Builder
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import BOOL, DType, Register, Site
from refimpl.ir.straight import StraightLine
from refimpl.ops import Formula, Op
from refimpl.ops.catalogue import CATALOGUE
from refimpl.ops.formulas.parser import parse_step
from refimpl.ops.formulas.tree import Constant, Node, Number, Operand, Param, Step, walk
from refimpl.ops.parameters import Params

_CONTRACTING = {name: Opcode[name.upper()] for name in ("add", "sub", "mul", "div", "neg")}
_STEPS = {
    **{name: Opcode[name.upper()] for name in ("abs", "sqrt", "copysign", "fma", "and", "or")},
    **{name: Opcode[name.upper()] for name in ("floor", "ceil", "trunc", "not")},
    "equal": Opcode.EQ,
    "not_equal": Opcode.NE,
    "less": Opcode.LT,
    "less_equal": Opcode.LE,
    "greater": Opcode.GT,
    "greater_equal": Opcode.GE,
}
# The functions that are neither a step nor a library's, in their arguments p, q and r.
_SPELT_OUT = {
    "isnan": "p != p",
    "isinf": "abs(p) == inf",
    "min": "where(q < p, q, p)",
    "max": "where(q > p, q, p)",
    "clamp": "where(p < q, q, where(p > r, r, p))",
    "leaky_relu": "where(p > 0, p, q * p)",
    "elu": "where(p > 0, p, q * expm1(p))",
}
_EITHER = Op(name="either", operands=("p", "q"))


@lru_cache(maxsize=1024)
def lower(
    formula: Formula, dtype: DType, *, fuses: bool = False, params: Params = ()
) -> StraightLine:
    """With `fuses`, each product joins the sum that it feeds, as a shader's does."""
    build = Builder()
    build.site = Site(function=formula.source)
    nodes = (each for _, step in _parsed(formula) for each in walk(step))
    used = {each.name for each in nodes if isinstance(each, Operand)}
    operands = "x" if "x" in used else "abc"[: 2 + ("c" in used)]
    names = {name: build.argument(position, dtype) for position, name in enumerate(operands)}
    like = names[operands[0]]
    names |= {name: build.like(like, float(value)) for name, value in params}
    result = _inline(build, formula, like, names)
    if fuses:
        passes.contract(build.code)
    return StraightLine(build.code, build.block.operations, result).pruned()


@lru_cache(maxsize=1024)
def _parsed(formula: Formula) -> list[tuple[str, Node]]:
    """Each step with its name. The last has none."""
    ops = CATALOGUE | {"either": _EITHER} | {name: Op(name=name) for name in formula.using}
    steps = (re.fullmatch(r"\s*(?:(\w+) = )?(.*)", each) for each in formula.source.split(";"))
    return [(step[1], parse_step(step[2], ops)) for step in steps if step]


def _inline(
    build: Builder, formula: Formula, like: Register, given: Mapping[str, Register]
) -> Register:
    names = dict(given)

    def value(node: Node) -> Register:
        match node:
            case Number(number):
                return build.like(like, _as_float(number))
            case Step("neg", (Number(number),)):
                return build.like(like, -_as_float(number))
            case Constant(name):
                return build.like(like, getattr(math, name))
            case Operand(name) | Param(name):
                return names[name]
            case Step(name, arguments, op) if not (op and op.is_conversion):
                return call(name, *map(value, arguments))
        raise InputError(f"{formula} cannot be worked out step by step")

    def call(name: str, *operands: Register) -> Register:
        if name in formula.using:
            return _inline(build, formula.using[name], like, names | {"x": operands[0]})
        if name in _SPELT_OUT:
            arguments = dict(zip("pqr", operands, strict=False))
            return _inline(build, _spelt_out(name), like, arguments)
        if name == "either":
            return build.select(build.code.unset_value(BOOL), *operands)
        if name == "where":
            return build.select(*operands)
        if name in _CONTRACTING:
            return build.apply(_CONTRACTING[name], *operands, contracts=True)
        if name in _STEPS:
            return build.apply(_STEPS[name], *operands)
        if name not in TYPES:
            return build.call(name, *operands)
        if TYPES[name] not in WIDE_FLOATS:
            raise InputError(f"{formula} cannot be worked out step by step, because of {name}")
        return build.convert(build.convert(operands[0], TYPES[name].dtype), build.dtype(like))

    *steps, (_, last) = _parsed(formula)
    for name, node in steps:
        names[name] = value(node)
    return value(last)


@cache
def _spelt_out(name: str) -> Formula:
    return Formula(_SPELT_OUT[name])


def _as_float(number: Fraction) -> float:
    return float(number) if number <= F64.largest else math.inf
