"""True values one at a time: from MPFR, or from an asymptote where no precision would do."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from refimpl.arithmetic import widen
from refimpl.arithmetic.rounding import to_odd
from refimpl.bits import Array, as_uint
from refimpl.errors import InputError
from refimpl.ops.deferred import mp
from refimpl.ops.op import Op
from refimpl.ops.wide.digits import HAIR, Digits

_PRECISION = 160  # bits; the hardest known f64 cases to round need about 120
FAR = 1 << 20  # an exponent beyond every format


def digits_of(op: Op, inputs: Sequence[Array], *, sizes_hairs: bool) -> tuple[Digits, Array]:
    """The value of each combination of operands, and which of them each lane has.

    Without `sizes_hairs`, one that is on an asymptote is taken from that alone.
    """
    operands, place = distinct(inputs)
    wide = operands[0]
    side, slope, level = np.zeros((3, wide.size))
    for line in op.asymptotes:
        on = (wide >= line.low) & (wide <= line.high)
        side[on], slope[on], level[on] = line.side, line.scale, line.level
    if op.asymptotes and op.arity == 2:
        wide = wide * operands[1]
        is_exact = np.isfinite(wide) & (wide != 0) & (inputs[0].itemsize < 8)
        side = np.where(is_exact, side * np.sign(operands[1]), 0.0)

    # Each value is (high + low) * 2^exponent, so that it may lie outside float64's range.
    high, exponent = np.frexp(np.where(slope != 0, wide, level))
    high, shift = np.frexp(np.where(slope != 0, high * slope, high))
    exponent = exponent + shift
    vanishing = high == 0
    high[vanishing], exponent[vanishing] = side[vanishing] / 2, -FAR
    low = side * HAIR

    lanes = np.flatnonzero((side == 0) | sizes_hairs)
    if lanes.size:
        found = _mpfr(op, [x[lanes] for x in operands])
        on_line = (found[0] == high[lanes]) & (found[2] == exponent[lanes])
        unresolved = (side[lanes] != 0) & (
            (on_line & (found[1] * side[lanes] <= 0)) | (found[0] == 0)
        )
        for target, source in zip((high, low, exponent), found, strict=True):
            target[lanes[~unresolved]] = source[~unresolved]
    return Digits(high, low, exponent), place


def distinct(inputs: Sequence[Array]) -> tuple[list[Array], Array]:
    """Each combination of operands once, in float64, and which of them each lane has."""
    bits = [as_uint(x) for x in inputs]
    keys = bits[0]
    for more in bits[1:]:
        # Sorting records would take twenty times as long as sorting each operand's ranks.
        ranks = [np.unique(each, return_inverse=True)[1] for each in (keys, more)]
        keys = ranks[0] * more.size + ranks[1]
    _, first, place = np.unique(keys, return_index=True, return_inverse=True)
    return [widen(x[first]) for x in inputs], place


def _rows(operands: Sequence[Array]) -> Iterator[tuple[float, ...]]:
    return zip(*(x.tolist() for x in operands), strict=True)


def _mpfr(op: Op, operands: Sequence[Array]) -> tuple[Array, Array, Array]:
    rows = []
    with mp.context(precision=_PRECISION) as context:
        for row in _rows(operands):
            context.clear_flags()
            result = precisely(op, row)
            if mp.is_regular(result):
                exponent, part = mp.frexp(result)
                high = float(part)
                rest = part - high
                low = float(rest)
                lost = mp.cmp(rest, low)
                if abs(high) == 1:
                    high, low, exponent = high / 2, low / 2, exponent + 1
                rows.append((high, low, max(-FAR, min(exponent, FAR)), lost))
            elif context.overflow and mp.is_infinite(result):
                rows.append((math.copysign(0.5, result), 0.0, FAR, 0))
            elif context.underflow and mp.is_zero(result):
                rows.append((math.copysign(0.5, result), 0.0, -FAR, 0))
            else:
                rows.append((float(result), 0.0, 0, 0))
    table = np.array(rows, np.float64)
    # Rounding the second term to odd keeps a near tie from becoming an exact one.
    return table[:, 0], to_odd(table[:, 1].copy(), table[:, 3]), table[:, 2].astype(np.int32)


def precisely(op: Op, operands: Sequence[Any]) -> Any:
    """One true value, at the context's precision."""
    try:
        value = op.precise and op.precise(
            *(mp.mpfr(x) if isinstance(x, float) else x for x in operands)
        )
        if value is None and op.estimate is not None:
            value = op.estimate(*np.array(operands, np.float64)[:, None])[0]
        return mp.mpfr(value)
    except (ArithmeticError, TypeError, ValueError, AttributeError) as error:
        at = ", ".join(str(mp.mpfr(x)) for x in operands)
        raise InputError(f"the true value of {op.name} failed at {at}: {error}") from error


def is_under(op: Op, inputs: Sequence[Array], size: float) -> Array:
    """Where the true value is smaller than this."""
    operands, place = distinct(inputs)
    # Enough for tanh(x) to differ from x at the smallest normal f64.
    with mp.context(precision=2400):
        return np.array([abs(precisely(op, row)) < size for row in _rows(operands)])[place]
