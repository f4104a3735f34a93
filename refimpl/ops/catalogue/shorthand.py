"""The shorthand in which entries state their facts."""

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.ops.deferred import mp
from refimpl.ops.op import Asymptote, KernelText, Op

ABOVE, BELOW = 1, -1
CUBE_IS_LOST, SQUARE_IS_LOST = 2.0**-27, 2.0**-56  # below these, a series' next term is a hair
EXP_REACH = 700.0  # e^700 and e^-700 are normal float64 numbers, far outside f32

UNIT = ((-1.0, 1.0),)
NOT_NEGATIVE = (0.0, math.inf)
POSITIVE = ((0.0, 100.0), (0.5, 2.0))
EXP_RANGE = ((-104.0, 89.0), (-10.0, 10.0), (-1.0, 1.0))


def real(name: str, summary: str, **facts: Any) -> Op:
    """An op that rounds.

    Unless told, it is monotonic beside zero, and NumPy, MPFR and kernels have it by its name.
    """
    named = Op(name=name, estimate=getattr(np, name, None), precise=in_mpfr(name))
    usual = replace(named, kernel=built_in(name), turning_points=(), focus=((-10.0, 10.0), *UNIT))
    return replace(usual, summary=summary, **facts)


def in_mpfr(name: str) -> Callable[..., Any]:
    return lambda *operands: getattr(mp, name)(*operands)


def rounded_to_odd(name: str) -> Callable[..., Any]:
    """MPFR's function, made so that a value a hair away from a tie does not become one."""

    def precise(*operands: Any) -> Any:
        value = getattr(mp.get_context(), name)(*operands)
        if value.rc == 0 or not mp.is_regular(value) or value.as_mantissa_exp()[0] % 2:
            return value
        return mp.next_below(value) if value.rc > 0 else mp.next_above(value)

    return precise


def hair_kept(x: Any, exponent_at: Callable[[float], float] = float) -> Any:
    """The argument for a gate, such as sigmoid, whose value is to multiply an exact number.

    The product may be a hair from a tie, so x is kept from where the context's precision would
    take the gate for its value at 0 or at infinity. At `exponent_at(t)` it is e^-t from the latter.
    """
    if not mp.is_regular(x):
        return x
    bits = mp.get_context().precision - 24
    size = min(max(abs(x), mp.exp2(-bits)), mp.mpfr(exponent_at(bits * math.log(2))))
    return mp.copy_sign(size, x)


def built_in(name: str) -> KernelText:
    return KernelText(f"{name}(x)", f"{name}(x)")


def in_both(text: str, *, in_f64: bool = False) -> KernelText:
    """One text for OpenCL C and GLSL; `in_f64` says that GLSL's takes doubles too."""
    return KernelText(text, text, glsl_has_f64=in_f64)


def written_out(name: str, arguments: str = "x", *, in_f64: bool = False) -> KernelText:
    """A call of the helper function of this name."""
    return in_both(f"refimpl_{name}({arguments})", in_f64=in_f64)


def not_in_glsl(name: str, arguments: str = "x", *, in_f64: bool = False) -> KernelText:
    """OpenCL's built-in, and a helper for what GLSL lacks or leaves undefined."""
    return replace(written_out(name, arguments, in_f64=in_f64), opencl=f"{name}({arguments})")


def clamped(function: Callable[..., Array], reach: float = EXP_REACH) -> Callable[[Array], Array]:
    """`function` with finite inputs pulled in, so that only infinities reach its limits."""

    def estimate(x: Array) -> Array:
        if x.size and not (-reach <= x.min() and x.max() <= reach):
            x = np.where(np.isinf(x), x, np.clip(x, -reach, reach))
        return function(x)

    return estimate


def near_zero(reach: float, left: int, right: int, **line: float) -> tuple[Asymptote, Asymptote]:
    least = math.ulp(0.0)
    return Asymptote(-reach, -least, left, **line), Asymptote(least, reach, right, **line)


def up_to(high: float, side: int, **line: float) -> Asymptote:
    return Asymptote(-sys.float_info.max, high, side, **line)


def beyond(low: float, side: int, **line: float) -> Asymptote:
    return Asymptote(low, sys.float_info.max, side, **line)


SHORT_OF_X = near_zero(CUBE_IS_LOST, ABOVE, BELOW, scale=1)
PAST_X = near_zero(CUBE_IS_LOST, BELOW, ABOVE, scale=1)
OVER_HALF_X = near_zero(SQUARE_IS_LOST, ABOVE, ABOVE, scale=0.5)
THROUGH_HALF = near_zero(SQUARE_IS_LOST, BELOW, ABOVE, level=0.5)
