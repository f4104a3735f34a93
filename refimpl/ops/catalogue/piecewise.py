"""Activations made of pieces. Where runtimes disagree, each is PyTorch's."""

import math
from typing import Any

import numpy as np

from refimpl.arithmetic.rounding import odd_product, odd_quotient, odd_sum
from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.ops.catalogue import shorthand
from refimpl.ops.catalogue.exact import ON_INTEGERS, exact, on_integers_as
from refimpl.ops.catalogue.landmarks import landmarks, mirrored
from refimpl.ops.catalogue.shorthand import ABOVE, BELOW, in_both, real, rounded_to_odd, written_out
from refimpl.ops.deferred import mp
from refimpl.ops.op import CANCELS, Flaw, Formula, KernelText, Leeway
from refimpl.ops.parameters import Parameter, Usage

# Exactly these decimals, in every precision.
SELU_SCALE, SELU_ALPHA = "1.0507009873554804934193349852946", "1.6732632423543772848170429916717"
_SELU_DEPTH = 1.7580993408473768  # their product

_odd_add, _odd_mul, _odd_div = map(rounded_to_odd, ("add", "mul", "div"))
_expm1 = shorthand.clamped(np.expm1)
_CLAMP = "clamp(x, lo, hi)"
_HARD_GATE = f"S = x * {1 / 6} + 0.5; where(S < 0, 0, where(S > 1, 1, S))"
_KNEES = mirrored(lambda at: [1, 1.5, 2.5, 3, 6, at.overflow / 6, *at.lost_beside_one])
_EXPONENTIAL_UNIT: dict[str, Any] = {
    "focus": ((-20.0, 20.0), (-4.0, 4.0), *shorthand.UNIT),
    "thresholds": mirrored(lambda at: [1, mp.log(2), *at.exponential, *at.lost_beside_one]),
    "leeway": Leeway.BESIDE_ONE,
}


def _clamp(usage: Usage) -> dict[str, Any]:
    params: dict[str, Any] = dict(usage.params)
    lo, hi = params["lo"], params["hi"]
    if lo > hi:
        raise InputError(f"clamp needs lo <= hi, but lo is {lo:g} and hi is {hi:g}")
    facts = {
        "estimate": lambda x: np.where(x < lo, lo, np.where(x > hi, hi, x)),
        "range": (lo, hi),
        "thresholds": landmarks(lambda at: [lo, hi]),
    }
    if 0 < (width := hi - lo) < 2.0**100:
        facts["focus"] = ((lo - width / 2, hi + width / 2), (-10.0, 10.0))
    return facts if usage.compute.is_float else facts | {"kernel": in_both(_CLAMP)}


def _alpha(usage: Usage) -> float:
    alpha = float(dict(usage.params)["alpha"])
    if math.isinf(alpha):
        raise InputError(f"the parameter alpha must be finite, not {alpha}")
    return alpha


def _leaky_relu(usage: Usage) -> dict[str, Any]:
    alpha = _alpha(usage)
    return {
        "estimate": lambda x: np.where(x > 0, x, odd_product(x, np.array(alpha))),
        "precise": lambda x: x if x > 0 else _odd_mul(x, alpha),
        "range": (-math.inf if alpha > 0 else 0.0, math.inf),
        "thresholds": mirrored(lambda at: [1, *(end / alpha for end in at.ends if alpha)]),
    }


def _elu(usage: Usage) -> dict[str, Any]:
    alpha = _alpha(usage)
    side = ABOVE if alpha > 0 else BELOW
    lines = [shorthand.up_to(-40, side, level=-alpha)]
    # A line's own product must be exact.
    if usage.storage.precision + usage.compute.precision <= 53 or abs(math.frexp(alpha)[0]) == 0.5:
        lines.append(shorthand.near_zero(shorthand.SQUARE_IS_LOST, side, side, scale=alpha)[0])

    def precise(x: Any) -> Any:
        if x > 0 or not mp.is_regular(x):
            return x if x > 0 else alpha * mp.expm1(x)
        at = shorthand.hair_kept(x)
        return alpha * (mp.expm1(at) / at * x if x > -1 else mp.expm1(at))

    return {
        "estimate": lambda x: np.where(x > 0, x, alpha * _expm1(x)),
        "precise": precise,
        "range": (min(-alpha, 0.0), math.inf),
        "asymptotes": tuple(lines) if alpha else (),
        "formulas": _unit_formulas("x", repr(alpha), "alpha"),
    }


def _unit_formulas(above: str, depth: str, name: str) -> tuple[Formula, ...]:
    below = {f"{depth} * (exp(x) - 1)": f"{name} (exp(x) - 1)"}
    below[f"{depth} * exp(x) - {depth}"] = f"{name} exp(x) - {name}"
    return tuple(
        Formula(f"where(x > 0, {above}, {source})", text, CANCELS) for source, text in below.items()
    )


def _precise_selu(x: Any) -> Any:
    return mp.mpfr(SELU_SCALE) * (x if x > 0 else mp.mpfr(SELU_ALPHA) * mp.expm1(x))


def _hardswish(x: Array) -> Array:
    return np.where(x <= -3, -0.0, np.where(x >= 3, x, x * (x + 3) / 6))


def _precise_hardswish(x: Any) -> Any:
    if abs(x) >= 3:
        return x if x > 0 else mp.mpfr("-0")
    return mp.copy_sign(_odd_div(rounded_to_odd("fma")(x, x, 3 * x), 6), x)


ENTRIES = (
    exact(
        "relu",
        "max(x, 0); NaN stays NaN",
        lambda x: np.where(x < 0, 0, x),
        written_out("relu"),
        **on_integers_as("max(x, 0)"),
        range=shorthand.NOT_NEGATIVE,
    ),
    real(
        "leaky_relu",
        "x if x > 0, else alpha * x",
        params=(Parameter("alpha", "0.01"),),
        specialise=_leaky_relu,
        margin=0.0,
        kernel=written_out("leaky_relu", "x, alpha", in_f64=True),
    ),
    exact(
        "clamp",
        "x held from lo to hi; NaN stays NaN",
        np.copy,
        KernelText(f"isnan(x) ? x : {_CLAMP}", f"refimpl_{_CLAMP}"),
        **ON_INTEGERS,
        params=(Parameter("lo"), Parameter("hi")),
        specialise=_clamp,
    ),
    real(
        "elu",
        "x if x > 0, else alpha * (e^x - 1)",
        params=(Parameter("alpha", "1"),),
        specialise=_elu,
        kernel=written_out("elu", "x, alpha", in_f64=True),
        **_EXPONENTIAL_UNIT,
    ),
    real(
        "selu",
        "1.0507... * elu(x), with alpha = 1.6732...",
        range=(-_SELU_DEPTH, math.inf),
        estimate=lambda x: np.where(x > 0, float(SELU_SCALE) * x, _SELU_DEPTH * _expm1(x)),
        precise=_precise_selu,
        formulas=_unit_formulas(f"{SELU_SCALE} * x", repr(_SELU_DEPTH), "1.758"),
        kernel=written_out("selu", in_f64=True),
        **_EXPONENTIAL_UNIT,
    ),
    real(
        "hardsigmoid",
        "clamp(x + 3, 0, 6) / 6",
        range=(0.0, 1.0),
        estimate=lambda x: odd_quotient(odd_sum(np.clip(x, -3, 3), np.array(3.0)), np.array(6.0)),
        margin=0.0,
        precise=lambda x: _odd_div(
            _odd_add(mp.copy_sign(mp.mpfr(3), x) if abs(x) > 3 else x, 3), 6
        ),
        focus=((-8.0, 8.0), (-3.0, 3.0)),
        thresholds=_KNEES,
        formulas=(Formula(_HARD_GATE, "clamp(x * (1 / 6) + 0.5, 0, 1)", CANCELS),),
        namesakes=(("ONNX's default", "clamp(0.2 * x + 0.5, 0, 1)"),),
        leeway=Leeway.BESIDE_ONE,
        kernel=written_out("hardsigmoid", in_f64=True),
    ),
    real(
        "hardswish",
        "x * hardsigmoid(x)",
        range=(-0.375, math.inf),
        estimate=_hardswish,
        precise=_precise_hardswish,
        asymptotes=shorthand.OVER_HALF_X,
        turning_points=(-1.5,),
        focus=((-8.0, 8.0), (-3.0, 3.0)),
        thresholds=_KNEES,
        formulas=(
            Formula(
                "x * f(x)",
                "x * clamp(x * (1 / 6) + 0.5, 0, 1)",
                CANCELS,
                {"f": Formula(_HARD_GATE)},
            ),
            Formula(
                "S = x + 3; x * where(S < 0, 0, where(S > 6, 6, S)) / 6",
                "x * clamp(x + 3, 0, 6) / 6",
                (Flaw.OVERFLOW,),
            ),
        ),
        leeway=Leeway.BESIDE_X,
        kernel=written_out("hardswish", in_f64=True),
    ),
)
