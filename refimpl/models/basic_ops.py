"""The ops that need no algorithm, as every kernel writes them."""

from collections.abc import Callable
from functools import partial

from refimpl.frontends.python.intrinsics import sqrt
from refimpl.ir.expression import Expr, apply
from refimpl.ir.opcodes import Opcode

_TO_WHOLE = ("floor", "ceil", "trunc", "round_even", "round_away")

BASIC: dict[str, Callable[..., Expr]] = {
    "abs": abs,
    "neg": lambda x: -x,
    **{name: partial(apply, Opcode[name.upper()]) for name in _TO_WHOLE},
    "square": lambda x: x * x,
    "sqrt": sqrt,
    "rsqrt": lambda x: 1.0 / sqrt(x),  # two roundings
    "reciprocal": lambda x: 1.0 / x,
}
