"""The hyperbolic functions and their inverses."""

import math

import numpy as np

from refimpl.ops.catalogue import shorthand
from refimpl.ops.catalogue.landmarks import mirrored
from refimpl.ops.catalogue.shorthand import ABOVE, BELOW, PAST_X, SHORT_OF_X, real
from refimpl.ops.deferred import mp
from refimpl.ops.op import CANCELS, MAGNIFIES, Formula, Leeway


def tanh_formulas(x: str) -> tuple[Formula, ...]:
    """The ways to write tanh, as reports name them if its argument is called `x`."""
    return (
        Formula("E = exp(2*x); (E - 1) / (E + 1)", f"(E - 1) / (E + 1), E = exp(2{x})"),
        Formula("E = exp(-2*x); (1 - E) / (1 + E)", f"(1 - E) / (1 + E), E = exp(-2{x})"),
        Formula(
            "P = exp(x); M = exp(-x); (P - M) / (P + M)",
            f"(exp({x}) - exp(-{x})) / (exp({x}) + exp(-{x}))",
        ),
        Formula("1 - 2 / (exp(2*x) + 1)", f"1 - 2 / (exp(2{x}) + 1)"),
        Formula("2 / (1 + exp(-2*x)) - 1", f"2 / (1 + exp(-2{x})) - 1"),
        Formula("M = expm1(2*x); M / (M + 2)", f"M / (M + 2), M = expm1(2{x})"),
        Formula("sinh(x) / cosh(x)", f"sinh({x}) / cosh({x})"),
    )


def _odd(formula: Formula, text: str) -> Formula:
    return Formula("copysign(f(abs(x)), x)", text, formula.flaws, {"f": formula})


def _clamped(formula: Formula, text: str) -> Formula:
    source = "f(where(x > 10, 10, where(x < -10, -10, x)))"
    return Formula(source, f"{text}, x clamped", using={"f": formula})


_TANH = tanh_formulas("x")
_ASINH = Formula("log(x + sqrt(x*x + 1))", "log(x + sqrt(x^2 + 1))", CANCELS)
_GROWING = mirrored(lambda at: [1, mp.log(2 * at.overflow), *at.exponential, *at.lost_beside_one])
_INVERSE = mirrored(
    lambda at: [1, 2, mp.sqrt(at.whole), at.square_overflows, at.overflow / 2, *at.lost_beside_one]
)

ENTRIES = (
    real(
        "sinh",
        "hyperbolic sine",
        estimate=shorthand.clamped(np.sinh),
        asymptotes=PAST_X,
        focus=shorthand.EXP_RANGE,
        thresholds=_GROWING,
        formulas=(
            Formula("(exp(x) - exp(-x)) * 0.5", "(exp(x) - exp(-x)) / 2", CANCELS),
            Formula("E = exp(x); (E - 1 / E) * 0.5", "(E - 1 / E) / 2, E = exp(x)", CANCELS),
        ),
        leeway=Leeway.EXPONENTIAL | Leeway.BESIDE_ONE,
    ),
    real(
        "cosh",
        "hyperbolic cosine",
        range=(1.0, math.inf),
        estimate=shorthand.clamped(np.cosh),
        asymptotes=shorthand.near_zero(shorthand.CUBE_IS_LOST, ABOVE, ABOVE, level=1),
        focus=shorthand.EXP_RANGE,
        thresholds=_GROWING,
        formulas=(Formula("(exp(x) + exp(-x)) * 0.5", "(exp(x) + exp(-x)) / 2", MAGNIFIES),),
        leeway=Leeway.EXPONENTIAL,
    ),
    real(
        "tanh",
        "hyperbolic tangent",
        range=(-1.0, 1.0),
        asymptotes=(
            *SHORT_OF_X,
            shorthand.up_to(-20, ABOVE, level=-1),
            shorthand.beyond(20, BELOW, level=1),
        ),
        thresholds=mirrored(lambda at: [1, *at.exponential, *at.lost_beside_one]),
        formulas=(
            *_TANH,
            _odd(_TANH[1], "(1 - E) / (1 + E) with the sign of x, E = exp(-2|x|)"),
            _odd(_TANH[0], "(E - 1) / (E + 1) with the sign of x, E = exp(2|x|)"),
            _clamped(_TANH[0], str(_TANH[0])),
            _odd(_TANH[3], "1 - 2 / (exp(2|x|) + 1) with the sign of x"),
            _clamped(_TANH[2], "sinh(x) / cosh(x)"),
        ),
        leeway=Leeway.BESIDE_ONE,
    ),
    real(
        "asinh",
        "inverse hyperbolic sine",
        asymptotes=SHORT_OF_X,
        thresholds=_INVERSE,
        formulas=(_ASINH, _odd(_ASINH, "log(|x| + sqrt(x^2 + 1)) with the sign of x")),
        leeway=Leeway.BESIDE_ONE,
    ),
    real(
        "acosh",
        "inverse hyperbolic cosine",
        range=shorthand.NOT_NEGATIVE,
        focus=((1.0, 2.0), (1.0, 100.0)),
        thresholds=_INVERSE,
        formulas=(
            Formula("log(x + sqrt(x*x - 1))", "log(x + sqrt(x^2 - 1))"),
            Formula("log(x + sqrt(x - 1) * sqrt(x + 1))", "log(x + sqrt(x - 1) sqrt(x + 1))"),
        ),
        leeway=Leeway.BESIDE_ONE,
    ),
    real(
        "atanh",
        "inverse hyperbolic tangent",
        asymptotes=PAST_X,
        focus=shorthand.UNIT,
        thresholds=mirrored(lambda at: [0.5, mp.sqrt(0.5), 1, *at.lost_beside_one]),
        formulas=(
            Formula("log((1 + x) / (1 - x)) * 0.5", "log((1 + x) / (1 - x)) / 2", CANCELS),
            Formula("(log(1 + x) - log(1 - x)) * 0.5", "(log(1 + x) - log(1 - x)) / 2", CANCELS),
        ),
        leeway=Leeway.BESIDE_ONE,
    ),
)
