"""How far a real driver's built-in may stray. This only bounds a fit; it is never evidence."""

import numpy as np

from refimpl.bits import Array
from refimpl.formats import Format
from refimpl.ops.op import Leeway, Op
from refimpl.ops.truth import ulp_of

ULPS = 4
_TEN_BITS = 2.0**-10


def relative_leeway(op: Op, x: Array, value: Array, fmt: Format) -> Array:
    """The part of `leeway` that shrinks with the value, as the error of a sound formula does."""
    room = ULPS * ulp_of(value, fmt) * (not op.is_exact)
    if Leeway.EXPONENTIAL in op.leeway:
        room *= 1 + np.minimum(np.abs(x), fmt.emax)
    if Leeway.GAUSSIAN in op.leeway:
        room *= 4 + np.minimum(x * x, fmt.emax)
    return np.asarray(room)


def leeway(op: Op, x: Array, value: Array, fmt: Format) -> Array:
    """The absolute error to expect at most, for float64 inputs and true values."""
    if not fmt.is_float:
        return np.full(value.size, float(not op.is_exact))
    size, unit = np.abs(x), ULPS * 2.0**-fmt.fraction_bits
    room = relative_leeway(op, x, value, fmt)
    if Leeway.BESIDE_ONE in op.leeway:
        room += unit
    if Leeway.BESIDE_X in op.leeway:
        room += unit * size
    if Leeway.REDUCED in op.leeway:
        room += unit * (1 + size) * (1 + value * value if Leeway.POLES in op.leeway else 1)
    if Leeway.ROUGH in op.leeway:
        room += _TEN_BITS
    if Leeway.SUBNORMAL_LOG in op.leeway:
        room[size < fmt.smallest_normal] = fmt.precision
    return np.where(np.isfinite(value) & np.isfinite(room), room, 0.0)


def is_compound(op: Op) -> bool:
    """Whether kernels build it from several steps, whose errors its entry does not describe."""
    return bool(op.formula) or (op.arity > 1 and op.margin > 0)


def compound_leeway(operands: Array, value: Array, fmt: Format) -> Array:
    """What steps that magnify a rounding, or that cancel beside 1, may add to `leeway`."""
    scale = np.prod(np.maximum(np.abs(operands), 1), axis=0)
    room = np.abs(value) * _TEN_BITS + ULPS * ulp_of(scale, fmt)
    return np.where(np.isfinite(room), room, 0.0)
