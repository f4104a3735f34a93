"""Powers, exponentials and logarithms."""

import math

import numpy as np

from refimpl.ops.catalogue.landmarks import both_signs, landmarks, mirrored
from refimpl.ops.catalogue.shorthand import (
    ABOVE,
    BELOW,
    EXP_RANGE,
    NOT_NEGATIVE,
    POSITIVE,
    SQUARE_IS_LOST,
    UNIT,
    clamped,
    in_both,
    near_zero,
    not_in_glsl,
    real,
    up_to,
)
from refimpl.ops.deferred import mp
from refimpl.ops.op import CANCELS, MAGNIFIES, Formula, KernelText, Leeway

_THROUGH_ONE = near_zero(SQUARE_IS_LOST, BELOW, ABOVE, level=1)
_ROOTS = landmarks(lambda at: [1, 2, 4, at.least_normal, 2.0 ** (at.fmt.emax - 1)])
_EXPONENTIALS = landmarks(
    lambda at: [
        *at.exp_ends,
        *both_signs([mp.log(2) / 2, mp.log(2), 1, *at.lost_beside_one, *at.one_is_lost]),
    ]
)
_LOGARITHM = {
    "focus": POSITIVE,
    "thresholds": landmarks(
        lambda at: [0.5, mp.sqrt(0.5), 1, mp.sqrt(2), 2, mp.exp(1), 10, 100, 1000, at.least_normal]
    ),
    "leeway": Leeway.BESIDE_ONE | Leeway.SUBNORMAL_LOG,
}

ENTRIES = (
    real(
        "square",
        "x * x",
        range=NOT_NEGATIVE,
        margin=0.0,
        thresholds=mirrored(lambda at: [1, *map(mp.sqrt, at.ends)]),
        kernel=in_both("x * x", in_f64=True),
    ),
    real(
        "sqrt",
        "square root",
        range=NOT_NEGATIVE,
        focus=POSITIVE,
        thresholds=_ROOTS,
        kernel=in_both("sqrt(x)", in_f64=True),
    ),
    real(
        "rsqrt",
        "1 / sqrt(x)",
        estimate=lambda x: 1 / np.sqrt(x),
        precise=lambda x: 1 / mp.sqrt(x),
        range=NOT_NEGATIVE,  # but for -0, which gives -inf
        focus=POSITIVE,
        thresholds=_ROOTS,
        kernel=KernelText("rsqrt(x)", "inversesqrt(x)", glsl_has_f64=True),
    ),
    real(
        "cbrt",
        "cube root",
        thresholds=mirrored(lambda at: [0.125, 1, 2, 4, 8, 27, 1000, at.least_normal]),
        formulas=(
            Formula("copysign(exp2(log2(abs(x)) / 3), x)", "exp2(log2(|x|) / 3)", MAGNIFIES),
            Formula("copysign(pow(abs(x), 1 / 3), x)", "pow(|x|, 1 / 3)", MAGNIFIES),
        ),
        leeway=Leeway.SUBNORMAL_LOG,
        kernel=not_in_glsl("cbrt", in_f64=True),
    ),
    real(
        "reciprocal",
        "1 / x",
        precise=lambda x: 1 / x,
        thresholds=mirrored(lambda at: [1, 1 / at.overflow, 1 / at.least_normal, at.least_normal]),
        kernel=KernelText("(V)(1) / x", "V(1) / x", glsl_has_f64=True),
    ),
    real(
        "exp",
        "e^x",
        range=NOT_NEGATIVE,
        estimate=clamped(np.exp),
        asymptotes=(*_THROUGH_ONE, up_to(-150, ABOVE)),
        focus=EXP_RANGE,
        thresholds=_EXPONENTIALS,
        formulas=(
            Formula("exp(x)", flaws=()),
            Formula("exp2(x * 1.4426950408889634)", "exp2(x * log2(e))", MAGNIFIES),
        ),
        leeway=Leeway.EXPONENTIAL,
    ),
    real(
        "exp2",
        "2^x",
        range=NOT_NEGATIVE,
        estimate=clamped(np.exp2, 1000.0),
        asymptotes=(*_THROUGH_ONE, up_to(-210, ABOVE)),
        focus=((-150.0, 128.0), (-10.0, 10.0), *UNIT),
        thresholds=landmarks(
            lambda at: [*map(mp.log2, at.ends), *both_signs([0.5, 1, *at.lost_beside_one])]
        ),
        formulas=(
            Formula("exp2(x)", flaws=()),
            Formula("exp(x * 0.6931471805599453)", "exp(x * log(2))", MAGNIFIES),
        ),
        leeway=Leeway.EXPONENTIAL,
    ),
    real(
        "exp10",
        "10^x",
        range=NOT_NEGATIVE,
        estimate=clamped(lambda x: np.power(10.0, x), 300.0),
        asymptotes=(*near_zero(SQUARE_IS_LOST / 2, BELOW, ABOVE, level=1), up_to(-65, ABOVE)),
        focus=((-46.0, 39.0), (-5.0, 5.0), *UNIT),
        thresholds=landmarks(
            lambda at: [*map(mp.log10, at.ends), *both_signs([*range(1, 6), *at.lost_beside_one])]
        ),
        formulas=(
            Formula("exp10(x)", flaws=()),
            Formula("exp2(x * 3.321928094887362)", "exp2(x * log2(10))", MAGNIFIES),
            Formula("exp(x * 2.302585092994046)", "exp(x * log(10))", MAGNIFIES),
        ),
        leeway=Leeway.EXPONENTIAL,
        kernel=not_in_glsl("exp10", in_f64=True),
    ),
    real(
        "expm1",
        "e^x - 1",
        range=(-1.0, math.inf),
        estimate=clamped(np.expm1),
        asymptotes=(*near_zero(SQUARE_IS_LOST, ABOVE, ABOVE, scale=1), up_to(-40, ABOVE, level=-1)),
        focus=EXP_RANGE,
        thresholds=_EXPONENTIALS,
        formulas=(Formula("exp(x) - 1", flaws=CANCELS),),
        leeway=Leeway.EXPONENTIAL | Leeway.BESIDE_ONE,
        kernel=not_in_glsl("expm1"),
    ),
    real("log", "natural logarithm", **_LOGARITHM),
    real("log2", "base-2 logarithm", **_LOGARITHM),
    real(
        "log10",
        "base-10 logarithm",
        formulas=(Formula("log(x) * 0.434294481903", flaws=()),),  # as ncnn's shader spells it
        kernel=not_in_glsl("log10"),
        **_LOGARITHM,
    ),
    real(
        "log1p",
        "log(1 + x)",
        asymptotes=near_zero(SQUARE_IS_LOST, BELOW, BELOW, scale=1),
        focus=(*UNIT, (-1.0, 100.0)),
        thresholds=landmarks(
            lambda at: [
                mp.sqrt(2) - 1,
                mp.sqrt(0.5) - 1,
                at.whole,
                *both_signs([0.5, 1, *at.lost_beside_one]),
            ]
        ),
        formulas=(Formula("log(x + 1)", "log(1 + x)", CANCELS),),
        leeway=Leeway.BESIDE_ONE,
        kernel=not_in_glsl("log1p"),
    ),
)
