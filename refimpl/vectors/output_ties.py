"""Inputs that test the rounding to an output type that is coarser than the inputs' own."""

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.bits import Array, as_uint
from refimpl.formats import F64, Format
from refimpl.ops import Call
from refimpl.ops.truth import rounded
from refimpl.vectors.draws import Draws
from refimpl.vectors.hard_values import around, binade_starts, both_signs, distinct, patterns

_SAMPLED_TIES = 8192  # of a 32-bit type, from each of two draws
_SEARCHES = 1024


def narrows(call: Call) -> bool:
    """Whether the output type lacks some of the inputs' values."""
    storage, output = call.storage, call.output
    if output is storage or call.op.is_boolean:
        return False
    if storage.is_float and not output.is_float:
        return True
    return _digits(output) < _digits(storage) or output.largest < storage.largest


def passes_through(call: Call) -> bool:
    """Whether the op is simple enough for the input that gives a result to be written down."""
    op = call.op
    return op.arity == 1 and (op.is_conversion or (op.is_exact and op.estimate is not None))


def hardest_ties(call: Call, draws: Draws) -> Array:
    """The ends of the output type, NaNs that are easily lost, and ties that one bit decides."""
    storage, output = call.storage, call.output
    edges = around(_inputs_giving(_edges(output), call), storage)
    if not storage.is_float:
        return np.concatenate([edges, _off_by_one_bit(call, draws)])
    dropped = max(storage.precision - output.precision, 1)
    payloads = [1, storage.fraction_mask, (1 << min(dropped, storage.fraction_bits)) - 1]
    payloads += [1 << bit for bit in range(storage.fraction_bits)]
    nans = both_signs(np.array(payloads, storage.uint) | storage.overflow_bits, storage)
    return np.concatenate([nans[:6], edges, nans[6:], _off_by_one_bit(call, draws)])


def every_tie(call: Call, draws: Draws) -> Array:
    """Each tie of the output type between its neighbours, in a random order.

    A 32-bit type has too many, and gets a sample. A neighbour is also a trap for a kernel that
    rounds twice: the first rounding makes it the tie. A directed rounding changes its result at
    the output's own values, and so gets all those too.
    """
    values, ties = _values_and_ties(call, draws)
    is_directed = dict(call.params).get("rounding", "rte") != "rte"
    exact = values if is_directed else values[:: 1 + values.size // 1024]
    centres = draws.shuffled(_inputs_giving(np.concatenate([ties, exact]), call), "ties")
    # A quotient is rounded, so the inputs on each side of a tie may give the tie as well.
    steps = (0, -1, 1, -2, 2) if "scale" in dict(call.params) else (0, -1, 1)
    return around(centres, call.storage, steps)


def at_steps(call: Call, draws: Draws) -> Array:
    """Rows on both sides of points where the correctly rounded result changes.

    They are found by bisecting one operand between two random values, so any op has them.
    """
    op, fmt = call.op, call.storage
    positions = np.arange(_SEARCHES // 8 if fmt is F64 else _SEARCHES)  # f64 is slower
    rows = draws.beside(draws.ordinary(positions), positions)
    moving = np.arange(op.arity)[:, None] == positions % op.arity
    ends = fmt.rank(fmt.from_bits([rows.T[moving.T], draws.ordinary(-1 - positions)]))

    def placed(bits: Array) -> Array:
        return np.where(moving, bits, rows)

    def results(ranks: Array) -> Array:
        operands = fmt.from_bits(placed(as_uint(fmt.unrank(ranks))))
        return as_uint(rounded(op, list(operands), call.output))

    near, far = ends
    start = results(near)
    found = results(far) != start
    far = np.where(found, far, near)
    while ((gap := np.maximum(near, far) - np.minimum(near, far)) > 1).any():
        middle = np.minimum(near, far) + gap // 2
        same = results(middle) == start
        near, far = np.where(same, middle, near), np.where(same, far, middle)
    sides = around(as_uint(fmt.unrank(np.minimum(near, far))), fmt, (0, 1, -1, 2)).reshape(-1, 4)
    return np.stack([placed(side)[:, found] for side in sides.T], axis=2).reshape(op.arity, -1)


def _digits(fmt: Format) -> int:
    return fmt.precision or int(fmt.largest).bit_length()


def _edges(fmt: Format) -> Array:
    """Results at which a conversion overflows, underflows, carries or wraps."""
    if fmt.is_float:
        half, least = 2.0**-fmt.precision, fmt.smallest_subnormal
        past = [fmt.largest + k * half * 2.0**fmt.emax for k in (1, 0, 2)]
        points = [1 + half, 1 + 3 * half, *past, least / 2, 1.5 * least, 2 - half]
        points += [fmt.smallest_normal - least / 2, least, fmt.smallest_normal]
        return np.array([sign * point for point in points for sign in (1, -1)])
    points = [sign * point for point in (0.5, 2.5, 1.5, 1) for sign in (1, -1)]
    points += [end + k / 2 for k in (1, -1, 0, 2, -2) for end in (fmt.largest, fmt.lowest)]
    return np.array(points + [sign * 2.0**bits for bits in (8, 15, 16, 31, 32) for sign in (1, -1)])


@np.errstate(all="ignore")
def _values_and_ties(call: Call, draws: Draws) -> tuple[Array, Array]:
    """Finite values of the output type, and the tie on the far side of each from zero."""
    fmt = call.output
    if fmt.size <= 2:
        bits = np.arange(1 << fmt.width).astype(fmt.uint)
    else:
        positions = np.arange(_SAMPLED_TIES)
        reached = narrow(widen(call.storage.from_bits(draws.values(positions))), fmt)
        starts = binade_starts(fmt) if fmt.is_float else (1 << np.arange(31)).astype(fmt.uint)
        edges = both_signs(around(starts, fmt, (0, -1)), fmt)
        bits = distinct(edges, as_uint(reached), Draws(call.op, fmt, draws.seed).values(positions))
    values = widen(fmt.from_bits(bits))
    values = values[np.isfinite(values)]
    if not fmt.is_float:
        return values, np.append(values + np.copysign(0.5, values), -0.5)
    binade = np.frexp(np.maximum(np.abs(values), fmt.smallest_normal))[1] - 1
    return values, values + np.copysign(np.ldexp(1.0, binade - fmt.precision), values)


@np.errstate(all="ignore")
def _inputs_giving(results: Array, call: Call) -> Array:
    """The inputs nearest to those that give these results or their negations, where any does."""
    op, fmt, params = call.op, call.storage, dict(call.params)
    inputs = results
    if not op.is_conversion:
        assert op.estimate is not None
        inputs = results[np.abs(op.estimate(results)) == np.abs(results)]
    elif "scale" in params:
        scale, zero = np.float64(params["scale"]), np.float64(params["zero_point"])
        # Only dequantize has a result type of its own.
        inputs = results / scale + zero if op.result else (results - zero) * scale
    return distinct(patterns(inputs[(inputs >= fmt.lowest) & (inputs <= fmt.largest)], fmt))


def _off_by_one_bit(call: Call, draws: Draws) -> Array:
    """A rounding must heed every bit below the tie's, not just the last and the first few."""
    fmt, (_, ties) = call.storage, _values_and_ties(call, draws)
    if not fmt.is_float:
        ties = ties[ties == np.rint(ties)]
    centres = _inputs_giving(draws.shuffled(ties, "bits")[:4096], call)
    if not centres.size:
        return centres
    bits = range(max(_digits(fmt) - min(_digits(call.output), 8), 1))
    steps = [sign << bit for bit in bits for sign in (1, -1)]
    count = 8 * len(steps)
    moved = around(np.resize(centres, count), fmt, steps).reshape(count, -1)
    return moved[np.arange(count), np.arange(count) % len(steps)]
