"""The inputs that are hard whatever the seed, as bit patterns, hardest first."""

import math
from collections.abc import Sequence

import numpy as np

from refimpl.arithmetic import narrow
from refimpl.bits import Array, as_uint
from refimpl.formats import WIDE_FLOATS, Format
from refimpl.input_ranges import InputRange, runs_of
from refimpl.models.base import Model
from refimpl.ops import Call, Op
from refimpl.ops.catalogue import FIRST_RELEASE
from refimpl.vectors.random_bits import random_bits, random_fractions

# Small enough for a shortcut, large enough that a wrong result is not absorbed; not a power of two.
SMALL = float.fromhex("0x1.a36e2ep-14")
# What stands beside an operand that is at a threshold. The large one brings back a tiny factor.
_ORDINARY = (1.0, -2.7, 0.3, 200.0)
_LONGEST_WAIT = 32  # turns
# By width, the least whole number that a float of that width cannot hold.
_COLLIDES = {32: 2**24 + 1, 16: 2**11 + 1, 8: 2**4 + 1}


def is_comparison(op: Op) -> bool:
    """One of the six, and not a formula, whose operands may need more than to be close."""
    return op.generic.is_boolean and op.name in FIRST_RELEASE


def hard_inputs(call: Call, model: Model | None = None, within: InputRange | None = None) -> Array:
    """One row for each of the op's operands. A range adds its ends, and takes nothing away."""
    op, fmt = call.op, call.storage
    points = list(model.thresholds(call) if model else ())
    ends = _ends(within, fmt)
    values = distinct(ends, specials(fmt))
    if is_comparison(op):
        # A kernel's own thresholds are found with its other operand held at 1.
        own = around(patterns(points, fmt), fmt)
        pairs = np.stack([own, np.broadcast_to(patterns([1], fmt), own.shape)])
        return np.hstack([_crossed(values, 2), _adjacent_pairs(values, fmt), pairs, pairs[::-1]])
    for each in dict.fromkeys([fmt, call.compute, call.output]):
        points += op.thresholds(each) if each.is_float or each is fmt else ()
    points += [value for _, value in call.params if not isinstance(value, str | bool)]
    own = patterns(points, fmt)
    own = own[~fmt.is_nan(fmt.from_bits(own))]
    inward = around(ends, fmt)
    if op.arity > 1:
        others = patterns(_ORDINARY if fmt.is_float else np.ceil(_ORDINARY), fmt)
        if within is not None:
            others = distinct(others[within.holds(fmt.from_bits(others))], ends[::-1])
        return _hard_rows(call, values, distinct(around(own, fmt), inward), others)
    if not fmt.is_float:
        return distinct(values, around(own, fmt), inward, _edges(fmt))[None]
    # Code often tests |x|, so a threshold's mirror image is one too.
    return distinct(
        values[:16],
        around(own, fmt),
        values,
        inward,
        around(own ^ fmt.sign_mask, fmt),
        both_signs(around(_format_edges(fmt), fmt), fmt),
        around(own, fmt, steps=(-2, 2)),
    )[None]


def specials(fmt: Format) -> Array:
    """The values that every op must be asked about.

    The order matters twice: a short tail gets only the first few, and lanes 4 to 7 put a small
    value beside huge ones.
    """
    if not fmt.is_float:
        low, high, half = int(fmt.lowest), int(fmt.largest), 1 << fmt.width // 2 - 1
        collides = _COLLIDES[fmt.width]
        whole = [low, -1, high, 0, 1, low + 1, collides, collides - 1, -collides, 1 - collides]
        whole += [high - 1, 2, -2, half, -half - 1, fmt.sign_mask // 2]
        # Where u8 would change sign, were it read as i8.
        whole += [fmt.sign_mask, fmt.magnitude_mask]
        return distinct(np.array(whole).astype(fmt.uint))
    minus, infinity = fmt.sign_mask, fmt.overflow_bits
    tie, small, one, half = (int(bits) for bits in patterns([2.5, SMALL, 1.0, 0.5], fmt))
    largest, normal, signalling = infinity - 1, fmt.fraction_mask + 1, infinity | 1
    first = [fmt.nan_bits, tie, minus | infinity, minus, small, infinity, largest, 0]
    first += [1, minus | one, signalling, one, minus | largest, minus | (normal - 1), normal, half]
    payloads = [fmt.magnitude_mask, fmt.nan_bits - 1, fmt.nan_bits | 0x15]
    return distinct(
        np.array(first, fmt.uint), both_signs(np.array(first + payloads, fmt.uint), fmt)
    )


def ties(fmt: Format) -> Array:
    """Whole numbers and halves up to where they run out, and ties of the narrower types."""
    points = [k / 2 for k in range(1, 34)]
    for exponent in range(4, fmt.precision + 1):
        points += [2.0**exponent + step for step in (-1.5, -0.5, 0.5, 1.0, 1.5)]
    for narrower in WIDE_FLOATS:
        if narrower.size < fmt.size:
            points += [1 + odd * 2.0**-narrower.precision for odd in (1, 3)]
    return both_signs(around(patterns(points, fmt), fmt), fmt)


def binade_starts(fmt: Format) -> Array:
    """Every positive power of two, the subnormal ones included."""
    subnormal = [1 << bit for bit in range(fmt.fraction_bits)]
    normal = [exponent << fmt.fraction_bits for exponent in range(1, fmt.bias + fmt.emax + 1)]
    return np.array(subnormal + normal, fmt.uint)


def patterns(values: Sequence[float] | Array, fmt: Format) -> Array:
    """The bits of the nearest values."""
    return as_uint(narrow(np.array(values, np.float64), fmt))


def around(bits: Array, fmt: Format, steps: Sequence[int] = (0, -1, 1)) -> Array:
    """Each value followed by its neighbours."""
    offsets = np.array(steps, fmt.sint).view(fmt.uint)
    return as_uint(fmt.unrank(fmt.rank(fmt.from_bits(bits))[:, None] + offsets)).reshape(-1)


def both_signs(bits: Array, fmt: Format) -> Array:
    return np.stack([bits, bits ^ fmt.sign_mask], axis=1).reshape(-1)


def distinct(*parts: Array) -> Array:
    """Patterns, or rows of them, joined end to end. Only the first of equal inputs is kept."""
    joined = np.concatenate(parts, axis=-1)
    rows = np.atleast_2d(joined)
    order = np.lexsort(rows)
    is_first = np.ones(order.size, bool)
    is_first[1:] = (rows[:, order[1:]] != rows[:, order[:-1]]).any(axis=0)
    return joined[..., np.sort(order[is_first])]


def interleaved(*parts: tuple[Array, int]) -> Array:
    """Parts take turns, each giving so many inputs at a turn, until all have run out.

    Each input is held back by a few turns at random. In a strict order, each sort of input would
    keep to its own lanes, and a fault of those values would look like one of those lanes.
    """
    turns = np.concatenate([np.arange(part.shape[-1]) / share for part, share in parts])
    chance = random_fractions(random_bits(0, "turns", np.arange(turns.size)))
    turns += chance * np.minimum(turns / 2, _LONGEST_WAIT)
    joined = np.concatenate([part for part, _ in parts], axis=-1)
    return joined[..., np.argsort(turns, kind="stable")]


def _ends(within: InputRange | None, fmt: Format) -> Array:
    if within is None:
        return np.empty(0, fmt.uint)
    if within.by_pattern or math.isnan(within.low):
        return np.array([run[end] for run in runs_of(within, fmt) for end in (0, -1)], fmt.uint)
    return patterns([within.low, within.high], fmt)


def _format_edges(fmt: Format) -> Array:
    """Where this type, a narrower one or an integer that a kernel converts to runs out."""
    points = [0.5, 1.0, 1.5, 2.0, 2.0**fmt.fraction_bits - 0.5, 2.0**31, 2.0**32, 2.0**63]
    for each in dict.fromkeys([*WIDE_FLOATS, fmt]):
        if each is fmt or each.size < fmt.size:
            points += [each.smallest_subnormal, each.smallest_normal, each.largest]
            points += [2.0**each.fraction_bits, 2.0**each.precision]
    return patterns([point for point in points if point <= fmt.largest], fmt)


def _edges(fmt: Format) -> Array:
    if fmt.is_float:
        return both_signs(_format_edges(fmt), fmt)
    powers = around(np.array([1 << bit for bit in range(fmt.width)], fmt.uint), fmt)
    return np.concatenate([powers, -powers])


def _crossed(values: Array, arity: int) -> Array:
    """Every combination, in growing squares or cubes: any prefix crosses the hardest few."""
    picks = np.indices((values.size,) * arity).reshape(arity, -1)
    return values[picks[:, np.lexsort([-picks[0], -picks.min(axis=0), picks.max(axis=0)])]]


def _adjacent_pairs(values: Array, fmt: Format) -> Array:
    """Above 2^24, adjacent integers are the pairs that collide as floats."""
    edges = distinct(values, _edges(fmt))
    above = around(edges, fmt, steps=(1,))
    return np.stack([np.stack([edges, above]), np.stack([above, edges])], axis=2).reshape(2, -1)


def _hard_rows(call: Call, values: Array, thresholds: Array, ordinary: Array) -> Array:
    """The kinds of hard input for several operands, taking turns."""
    op, fmt, arity = call.op, call.storage, call.op.arity
    # A narrower type's ties and ends are those of a result that is rounded to it.
    types = [fmt, call.output] if call.output.is_float and call.output.size < fmt.size else [fmt]
    given = (np.array(op.hard_inputs(each), np.float64).reshape(-1, arity).T for each in types)
    rows = interleaved(*((patterns(each, fmt), 1) for each in given))
    moved = [
        np.stack([around(x, fmt, (step * (n == number),)) for n, x in enumerate(rows)])
        for number in range(arity)
        for step in (1, -1)
    ]
    mirrored = thresholds ^ fmt.sign_mask if fmt.is_float else -thresholds
    own = [
        _on_each_operand(thresholds, ordinary, arity),
        _on_each_operand(distinct(mirrored, _edges(fmt)), ordinary[:2], arity),
        _on_each_operand(thresholds[:192], distinct(values[:16], thresholds[:48]), arity),
    ]
    adjacent = _adjacent_pairs(values, fmt)[[0, *[1] * (arity - 1)]]
    parts = [(_crossed(values, arity), 6), (rows, 6), (interleaved(*((x, 1) for x in moved)), 3)]
    return distinct(interleaved(*parts, (np.hstack(own), 3), (adjacent, 1)))


def _on_each_operand(values: Array, others: Array, arity: int) -> Array:
    """Each value on each operand, first beside the first of the others, then beside the next."""
    other, value, place = np.indices((others.size, values.size, arity)).reshape(3, -1)
    return np.where(place == np.arange(arity)[:, None], values[value], others[other])
