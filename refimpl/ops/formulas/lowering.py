"""From a formula's tree to terms: each of the catalogue's ops in the evaluators' few steps."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import partial

from refimpl.errors import InputError
from refimpl.formats import F32, TYPES, Format
from refimpl.ops.catalogue import CATALOGUE
from refimpl.ops.formulas.functions import FUNCTIONS
from refimpl.ops.formulas.identities import simplified
from refimpl.ops.formulas.terms import (
    PI,
    UNKNOWN,
    Grid,
    Term,
    constant,
    equal,
    function,
    in_order,
    isinf,
    isnan,
    rounded,
    signbit,
    term,
    where,
)
from refimpl.ops.formulas.tree import (
    Constant,
    FormulaOp,
    Node,
    Number,
    Operand,
    Param,
    Step,
    Tree,
    Word,
    is_test,
)
from refimpl.ops.op import Op
from refimpl.ops.parameters import Usage

_CONSTANTS = {"pi": PI, "inf": constant(math.inf), "nan": constant(math.nan)}
_SELU_ALPHA = Fraction("1.6732632423543772848170429916717")
_SELU_SCALE = Fraction("1.0507009873554804934193349852946")

_sqrt, _sigmoid = partial(function, "sqrt"), partial(function, "sigmoid")


def _gated(x: Term, gate: Term) -> Term:
    """x * gate, where the gate vanishes so fast that the limit at -inf is -0."""
    return where(equal(x, -math.inf), -0.0, x * gate)


def _silu(x: Term) -> Term:
    return _gated(x, _sigmoid(x))


def _gelu(x: Term) -> Term:
    return _gated(x, function("erfc", x * -_sqrt(constant(0.5))) * 0.5)


def _gelu_tanh(x: Term) -> Term:
    return _gated(x, _sigmoid(2 * _sqrt(2 / PI) * (x + Fraction("0.044715") * x**3)))


def _elu(x: Term, alpha: Term) -> Term:
    return where(x > 0, x, alpha * function("expm1", x))


def _clamp(x: Term, lo: Term, hi: Term) -> Term:
    raised = where(x < lo, lo, x)
    return where(raised > hi, hi, raised)


def _hardsigmoid(x: Term) -> Term:
    return _clamp(x + 3, constant(0), constant(6)) / 6


def _copysign(a: Term, b: Term) -> Term:
    return where(signbit(b), -abs(a), abs(a))


def _at_most(a: Term, b: Term) -> Term:
    return ~((a > b) | isnan(a) | isnan(b))


def _extreme(a: Term, b: Term, *, least: bool, nan_wins: bool) -> Term:
    beats = (a < b if least else a > b) | isnan(a if nan_wins else b)
    zeros = equal(a, 0) & equal(b, 0) & signbit(a if least else b)
    return where(beats | zeros, a, b)


def _floor_mod(a: Term, b: Term) -> Term:
    rest = term("fmod", a, b)
    return where(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), rest + b, rest)


def _atan2(a: Term, b: Term) -> Term:
    unit, zeros = _copysign(constant(1), b), equal(a, 0) & equal(b, 0)
    slope = where(isinf(a) & isinf(b), _copysign(constant(1), a) * unit, a / where(zeros, unit, b))
    angle = function("atan", slope)
    return where(signbit(b), angle + _copysign(PI, a), angle)


def _whole(rounding: str) -> Callable[[Term], Term]:
    return lambda x: rounded(x, Grid(None, rounding))


def _cast(fmt: Format, x: Term, rounding: str = "rte", saturate: str = "false") -> Term:
    if saturate == "true":
        x = _clamp(x, constant(fmt.lowest), constant(fmt.largest))
    if fmt.is_float:
        return rounded(x, Grid(fmt, rounding))
    whole = rounded(x, Grid(None, rounding)) + 0
    return where((whole > fmt.lowest - 1) & (whole < fmt.largest + 1), whole, UNKNOWN)


def _quantize(usage: Usage, x: Term, scale: Term, zero_point: Term) -> Term:
    fmt, compute = usage.output, usage.compute
    if fmt.is_float and fmt.size > 1:
        raise InputError(
            f"quantize rounds to the output type, which is {fmt}; give an integer or fp8 "
            "--out-dtype, or write clamp(round_even(x / scale) + zero_point, lo, hi)"
        )
    steps = rounded(x / scale, Grid(compute if compute.is_float and compute.size > 1 else F32))
    steps = steps if fmt.is_float else rounded(steps, Grid(None))
    return _cast(fmt, where(equal(zero_point, 0), steps, steps + zero_point), saturate="true")


# A test checks that each of these has the true values of the catalogue's op of its name.
DEFINITIONS: dict[str, Callable[..., Term]] = {
    **{name: partial(function, name) for name in FUNCTIONS},
    "copy": lambda x: x,
    "abs": abs,
    "neg": operator.neg,
    "sign": lambda x: where(x > 0, 1, where(x < 0, -1, where(isnan(x), 0, x))),
    "floor": _whole("rtn"),
    "ceil": _whole("rtp"),
    "trunc": _whole("rtz"),
    "round_even": _whole("rte"),
    "round_away": _whole("away"),
    "square": lambda x: x * x,
    "rsqrt": lambda x: 1 / _sqrt(x),
    "reciprocal": lambda x: 1 / x,
    "silu": _silu,
    "gelu": _gelu,
    "gelu_tanh": _gelu_tanh,
    "gelu_quick": lambda x: _gated(x, _sigmoid(Fraction("1.702") * x)),
    "mish": lambda x: _gated(x, function("tanh", function("softplus", x))),
    "softsign": lambda x: where(isinf(x), _copysign(constant(1), x), x / (1 + abs(x))),
    "relu": lambda x: where(x < 0, 0, x),
    "leaky_relu": lambda x, alpha: where(x > 0, x, alpha * x),
    "elu": _elu,
    "selu": lambda x: _SELU_SCALE * _elu(x, constant(_SELU_ALPHA)),
    "clamp": _clamp,
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda x: _gated(x, _hardsigmoid(x)),
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "pow": operator.pow,
    "fma": lambda a, b, c: a * b + c,
    "atan2": _atan2,
    "hypot": lambda a, b: where(isinf(a) | isinf(b), math.inf, _sqrt(a * a + b * b)),
    "copysign": _copysign,
    "fmod": partial(term, "fmod"),
    "floor_mod": _floor_mod,
    "fmin": partial(_extreme, least=True, nan_wins=False),
    "fmax": partial(_extreme, least=False, nan_wins=False),
    "minimum": partial(_extreme, least=True, nan_wins=True),
    "maximum": partial(_extreme, least=False, nan_wins=True),
    "swiglu": lambda a, b: _silu(a) * b,
    "geglu": lambda a, b: _gelu(a) * b,
    "dequantize": lambda x, scale, zero_point: (x - zero_point) * scale,
    "equal": equal,
    "not_equal": lambda a, b: ~equal(a, b),
    "less": operator.lt,
    "greater": operator.gt,
    "less_equal": _at_most,
    "greater_equal": lambda a, b: _at_most(b, a),
}
_OWN: dict[str, Callable[..., Term]] = {
    **{name: partial(_cast, fmt) for name, fmt in TYPES.items()},
    "where": where,
    "isnan": isnan,
    "isinf": isinf,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "min": lambda p, q: where(q < p, q, p),
    "max": lambda p, q: where(q > p, q, p),
}


def lower(tree: Tree, usage: Usage) -> dict[Node, Term]:
    """The term for each node, with the parameters' values in place."""
    params, found = dict(usage.params), {}
    typed = {"cast": partial(_cast, usage.output), "quantize": partial(_quantize, usage)}

    def visit(node: Node) -> Term:
        if node not in found:
            found[node] = simplified(lowered(node))
        return found[node]

    def lowered(node: Node) -> Term:
        match node:
            case Number(value):
                return constant(value)
            case Constant(name):
                return _CONSTANTS[name]
            case Operand(name):
                return term("operand", detail=tree.operands.index(name))
            case Param(name):
                return constant(float(params[name]))
        assert isinstance(node, Step)
        given = [each.name if isinstance(each, Word) else visit(each) for each in node.arguments]
        known = _OWN if node.op is None else {} if node.op.is_users else DEFINITIONS | typed
        if node.function in known:
            return known[node.function](*given)
        return term("opaque", *map(visit, node.arguments), detail=node.op)

    visit(tree.root)
    return found


def term_of(op: Op) -> Term | None:
    """The true value of a call's op, if all its steps are known.

    `cast` and `quantize` have none here, since their true value is what they have yet to round.
    """
    usage, root = op.origin and op.origin[1], None
    if op.specialise and not usage:
        return None
    if isinstance(op, FormulaOp) and usage:
        root = lower(op.tree, usage)[op.tree.root]
        root = where(root, 1, 0) if is_test(op.tree.root) else root
    elif CATALOGUE.get(op.name) is op.generic and op.name in DEFINITIONS:
        params = [constant(float(value)) for _, value in usage.params] if usage else []
        operands = [term("operand", detail=place) for place in range(op.arity)]
        root = simplified(DEFINITIONS[op.name](*operands, *params))
    return None if not root or any(each.kind == "opaque" for each in in_order([root])) else root
