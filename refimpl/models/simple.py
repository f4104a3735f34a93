"""The ops that need no algorithm, as every kernel writes them."""

from collections.abc import Callable

from refimpl.arithmetic import Arithmetic
from refimpl.bits import Array
from refimpl.formats import I32
from refimpl.models.pieces import Routine


def _abs(fp: Arithmetic, x: Array) -> Array:
    return abs(x) if x.dtype == I32.dtype else fp.abs(x)  # -2^31 wraps to itself


def _neg(fp: Arithmetic, x: Array) -> Array:
    return -x if x.dtype == I32.dtype else fp.neg(x)


SIMPLE: dict[str, Routine] = {
    "abs": _abs,
    "neg": _neg,
    "floor": lambda fp, x: fp.floor(x),
    "ceil": lambda fp, x: fp.ceil(x),
    "trunc": lambda fp, x: fp.trunc(x),
    "round_even": lambda fp, x: fp.round_even(x),
    "round_away": lambda fp, x: fp.round_away(x),
    "square": lambda fp, x: fp.mul(x, x),
    "sqrt": lambda fp, x: fp.sqrt(x),
    "rsqrt": lambda fp, x: fp.div(1.0, fp.sqrt(x)),  # two roundings
    "reciprocal": lambda fp, x: fp.div(1.0, x),
}

COMPARISONS: dict[str, Callable[[Arithmetic, Array, Array], Array]] = {
    "equal": lambda fp, a, b: fp.eq(a, b),
    "not_equal": lambda fp, a, b: fp.ne(a, b),
    "less": lambda fp, a, b: fp.lt(a, b),
    "less_equal": lambda fp, a, b: fp.le(a, b),
    "greater": lambda fp, a, b: fp.gt(a, b),
    "greater_equal": lambda fp, a, b: fp.ge(a, b),
}
