"""libclc 15.0.6, the OpenCL maths library of Mesa and LLVM, as Debian builds it for NVPTX.

Each function follows its kernel from top to bottom: it computes every formula, and then selects.
The worst errors that they state are with subnormals kept and division correctly rounded.
"""

from collections.abc import Callable, Sequence

from refimpl.formats import F32, F64, Format
from refimpl.frontends.python.intrinsics import copysign, isnan, select
from refimpl.ir.expression import Expr
from refimpl.models.basic_ops import BASIC
from refimpl.models.libclc import exp, inverse_trig, log, tanh, trig


def _sign(x: Expr) -> Expr:
    """Zeros keep their sign, and NaN gives +0."""
    return select(isnan(x), 0.0, select(x == 0.0, x, copysign(1.0, x)))


FUNCTIONS: dict[str, dict[Format, Callable[[Expr], Expr]]] = {
    "tanh": {F32: tanh.tanh, F64: tanh.tanh_f64},
    "exp": {F32: exp.exp, F64: exp.exp_f64},
    "log": {F32: log.log},
    "log2": {F32: log.log2},
    "sin": {F32: trig.sin},
    "cos": {F32: trig.cos},
    "tan": {F32: trig.tan},
    "asin": {F32: inverse_trig.asin},
    "acos": {F32: inverse_trig.acos},
    "atan": {F32: inverse_trig.atan},
    **{name: {F32: each, F64: each} for name, each in (*BASIC.items(), ("sign", _sign))},
}

_THRESHOLDS = {
    "tanh": tanh.THRESHOLDS,
    "exp": exp.THRESHOLDS,
    **dict.fromkeys(("log", "log2"), log.THRESHOLDS),
    **dict.fromkeys(("sin", "cos", "tan"), trig.THRESHOLDS),
    "asin": inverse_trig.ASIN_THRESHOLDS,
    "acos": inverse_trig.ACOS_THRESHOLDS,
    "atan": inverse_trig.ATAN_THRESHOLDS,
}
_THRESHOLDS_F64 = {"tanh": tanh.THRESHOLDS_F64, "exp": exp.THRESHOLDS_F64}


def thresholds(name: str, fmt: Format) -> Sequence[float]:
    """The inputs at which a function takes another path."""
    return (_THRESHOLDS_F64 if fmt is F64 else _THRESHOLDS).get(name, ())
