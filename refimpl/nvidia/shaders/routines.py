"""The built-ins that the driver keeps as routines of many steps, in f32.

The optimiser does not look inside these. Every step flushes subnormals.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from refimpl.formats import F32
from refimpl.ir.expression import Expr, where
from refimpl.ir.opcodes import COMPARISONS, Opcode
from refimpl.nvidia.instructions import step, unit

LOG2_E, LN_2 = math.log2(math.e), math.log(2)
TURNS_IN_A_RADIAN = 1 / math.tau
_ASIN_REFLECTS_ABOVE, _TANH_BY_EXP_FROM, _TANH_IS_ONE_FROM = 0.57, 0.6, 9.010914
_I32, _SIGN, _HUGE = np.dtype(np.int32), 1 << 31, 2.0**126
THRESHOLDS = {  # the sizes of input at which each takes another path
    "tanh": (_TANH_BY_EXP_FROM, _TANH_IS_ONE_FROM),
    **dict.fromkeys(("asin", "acos"), (_ASIN_REFLECTS_ABOVE,)),
    "atan": (1.0,),
    "asinh": (_HUGE,),
    "acosh": (2.0**23 + 1,),
}

# Highest power first. Each is the shortest decimal that gives the f32.
_TANH = (0.015739683, -0.052303962, 0.13315298, -0.33332768, 0.0)
_ASIN = (0.05175138, 0.018166976, 0.04675686, 0.07484657, 0.16667014)
_ATAN_ABOVE, _ATAN_BELOW = (-0.82336295, -5.674867, -6.565555), (1, 11.335388, 28.842468, 19.69667)
_LOG = (
    *(-0.13018857, 0.1408461, -0.12148628, 0.1398061, -0.16684236),
    *(0.200123, -0.24999669, 0.33333182, -0.5),
)
_LOG1P = (
    *(-0.045348614, 0.105468884, -0.13229704, 0.14491446, -0.16641565),
    *(0.19988868, -0.25000197, 0.3333351, -0.5),
)


def _step(opcode: Opcode, *operands: Expr | float, **attributes: Any) -> Expr:
    first = next(each for each in operands if isinstance(each, Expr))
    attributes |= {"flushes": True, "flushes_late": True, "one_nan": opcode not in COMPARISONS}
    return step(opcode, *map(first.like, operands), **attributes)


add, sub, mul, fma = (partial(_step, x) for x in (Opcode.ADD, Opcode.SUB, Opcode.MUL, Opcode.FMA))


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    first, *rest = coefficients
    return reduce(lambda total, each: fma(total, x, each), rest, x.like(first))


def _size(x: Expr) -> Expr:
    return (x.bits & F32.magnitude_mask).view(x.dtype)


def _is_zero(x: Expr) -> Expr:
    return x.bits & F32.infinity_bits == 0


def _with_sign(size: Expr, x: Expr) -> Expr:
    """A NaN stays as it is."""
    return where(size != size, size, (size.bits | x.bits & _SIGN).view(x.dtype))


def tanh(x: Expr) -> Expr:
    size = _size(x)
    power = unit("ex2", mul(size, 2 * LOG2_E))
    large = where(size >= _TANH_IS_ONE_FROM, 1, fma(unit("rcp", add(power, 1)), -2, 1))
    small = fma(_polynomial(mul(x, x), _TANH), x, x)
    return where(size >= _TANH_BY_EXP_FROM, _with_sign(large, x), small)


def _reduced_asin(x: Expr) -> tuple[Expr, Expr]:
    """Whether |x| is large, and the arcsine of sqrt((1 - |x|) / 2) if so, or else of |x|."""
    size = _size(x)
    is_large = size > _ASIN_REFLECTS_ABOVE
    t = where(is_large, unit("sqrt", mul(sub(1, size), 0.5)), size)
    square = mul(t, t)
    return is_large, fma(mul(_polynomial(square, _ASIN), square), t, t)


def asin(x: Expr) -> Expr:
    is_large, angle = _reduced_asin(x)
    return _with_sign(where(is_large, fma(angle, -2, math.pi / 2), angle), x)


def acos(x: Expr) -> Expr:
    is_large, angle = _reduced_asin(x)
    angle = where(is_large, mul(angle, 2), sub(math.pi / 2, angle))
    return where(_step(Opcode.LT, x, 0), sub(math.pi, angle), angle)


def _atan_up_to_one(t: Expr, is_inverted: Expr) -> Expr:
    square = mul(t, t)
    above = mul(mul(_polynomial(square, _ATAN_ABOVE), square), t)
    angle = fma(above, unit("rcp", _polynomial(square, _ATAN_BELOW)), t)
    return where(is_inverted, sub(math.pi / 2, angle), angle)


def atan(x: Expr) -> Expr:
    size = _size(x)
    return _with_sign(_atan_up_to_one(where(size > 1, unit("rcp", size), size), size > 1), x)


def atan2(y: Expr, x: Expr) -> Expr:
    across, up, is_left = _size(x), _size(y), x.view(_I32) < 0
    ratio = mul(_step(Opcode.MIN, across, up), unit("rcp", _step(Opcode.MAX, across, up)))
    angle = _atan_up_to_one(ratio, _step(Opcode.GT, up, across))
    angle = where(is_left, sub(math.pi, angle), angle)
    corner = where(is_left, x.like(3 * math.pi / 4), math.pi / 4)
    angle = where((across == np.inf) & (up == np.inf), corner, angle)
    angle = where(_is_zero(x) & _is_zero(y), where(is_left, x.like(math.pi), 0), angle)
    total = add(across, up)
    return where(total != total, total, _with_sign(angle, y))


def _binades(bits: Expr, start: int) -> Expr:
    """How many whole binades a float lies above `start`, in the place of an exponent."""
    return (bits - start >> 23 << 23).view(_I32)


def _log_from(m: Expr, binades: Expr, coefficients: Sequence[float]) -> Expr:
    """log((1 + m) · 2^binades)."""
    fraction = fma(mul(_polynomial(m, coefficients), m), m, m)
    return fma(mul(binades.to(m.dtype), 2.0**-23), LN_2, fraction)


def _log1p(x: Expr) -> Expr:
    binades = _binades(add(x, 1, rounding="rtz").bits, 0x3F400000)
    scale = (0x40800000 - binades).view(x.dtype)
    m = add((x.view(_I32) - binades).view(x.dtype), fma(scale, 0.25, -1))
    result = _log_from(m, binades, _LOG1P)
    result = where((x < -1) | ~(x < np.inf) | (x == -1), fma(x, np.inf, np.inf), result)
    return where(x.bits >> 23 == 0x100, -0.0, result)


def asinh(x: Expr) -> Expr:
    size = _size(x)
    inverse = unit("rcp", size)
    root = unit("sqrt", fma(inverse, inverse, 1))
    usual = _log1p(fma(size, unit("rcp", add(root, inverse)), size))
    return _with_sign(where(size > _HUGE, add(mul(unit("lg2", size), LN_2), LN_2), usual), x)


def acosh(x: Expr) -> Expr:
    t = add(x, -1)
    usual = _log1p(add(t, unit("sqrt", add(t, mul(x, t, rounding="rtz")))))
    binades = _binades(t.bits, 0x3F2AAAAB)
    log = _log_from(add((t.view(_I32) - binades).view(x.dtype), -1), binades, _LOG)
    large = add(where(t.bits >= F32.infinity_bits, fma(t, np.inf, np.inf), log), LN_2)
    return where(t.bits > 0x4B000000, large, usual)


def atanh(x: Expr) -> Expr:
    size = _size(x)
    ratio = mul(size, mul(unit("rcp", sub(1, size)), 2))
    return _with_sign(mul(_log1p(where(size > _HUGE, -2, ratio)), 0.5), x)


ROUTINES: dict[str, Callable[..., Expr]] = {
    each.__name__: each for each in (tanh, asin, acos, atan, atan2, asinh, acosh, atanh)
}
