"""An op's formula as the IR.

A formula is Python's syntax in x: any steps such as `E = exp(x);`, and then an expression. It has
+ - * / < >, numbers, the library's functions, `abs`, `sqrt`, `copysign` and `where(test, p, q)`.
`either(p, q)` is two ways to write one value, of which a device may take either.
"""

import ast
from functools import cache

from refimpl.ir import passes
from refimpl.ir.builder import Builder
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import BOOL, DType, Register, Site
from refimpl.ir.straight import StraightLine
from refimpl.ops import Formula
from refimpl.ops.parameters import Params

_OPERATORS: dict[type, Opcode] = {
    ast.Add: Opcode.ADD,
    ast.Sub: Opcode.SUB,
    ast.Mult: Opcode.MUL,
    ast.Div: Opcode.DIV,
}
_RELATIONS: dict[type, Opcode] = {ast.Lt: Opcode.LT, ast.Gt: Opcode.GT}
_STEPS = {name: Opcode[name.upper()] for name in ("abs", "sqrt", "copysign", "floor", "trunc")}


@cache
def lower(
    formula: Formula, dtype: DType, *, fuses: bool = False, params: Params = ()
) -> StraightLine:
    """With `fuses`, each product joins the sum that it feeds, as a shader's does."""
    build = Builder()
    build.site = Site(function=formula.source)
    used = {each.id for each in ast.walk(ast.parse(formula.source)) if isinstance(each, ast.Name)}
    operands = "x" if "x" in used else "abc"[: 2 + ("c" in used)]
    names = {name: build.argument(position, dtype) for position, name in enumerate(operands)}
    first = names[operands[0]]
    names |= {name: build.like(first, float(value)) for name, value in params}
    result = _inline(build, formula, first, names)
    if fuses:
        passes.contract(build.code)
    return StraightLine(build.code, build.block.operations, result).pruned()


def _inline(build: Builder, formula: Formula, x: Register, names: dict[str, Register]) -> Register:
    def value(node: ast.AST) -> Register:
        match node:
            case ast.Constant(int() | float() as number):
                return build.like(x, number)
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return build.like(x, -number)
            case ast.Name(name):
                return names[name]
            case ast.UnaryOp(ast.USub(), operand):
                return build.apply(Opcode.NEG, value(operand), contracts=True)
            case ast.BinOp(left, sign, right):
                return build.apply(
                    _OPERATORS[type(sign)], value(left), value(right), contracts=True
                )
            case ast.Compare(left, [sign], [right]):
                return build.apply(_RELATIONS[type(sign)], value(left), value(right))
            case ast.Call(ast.Name(name), arguments):
                return call(name, *map(value, arguments))
        raise SyntaxError(f"a formula cannot have {ast.unparse(node)}, as {formula.source} does")

    def call(name: str, *operands: Register) -> Register:
        if name in formula.using:
            return _inline(build, formula.using[name], operands[0], names | {"x": operands[0]})
        if name == "either":
            return build.select(build.code.unset_value(BOOL), *operands)
        if name == "where":
            return build.select(*operands)
        return (
            build.apply(_STEPS[name], *operands) if name in _STEPS else build.call(name, *operands)
        )

    for statement in ast.parse(formula.source).body:
        match statement:
            case ast.Assign([ast.Name(name)], expression):
                names[name] = value(expression)
            case ast.Expr(expression):
                return value(expression)
    raise SyntaxError(f"the formula {formula.source} does not end in an expression")
