"""The inputs that are hard whatever the seed, as bit patterns, hardest first."""

import itertools
from collections.abc import Sequence

import numpy as np

from refimpl.arithmetic import narrow
from refimpl.bits import Array, as_uint
from refimpl.formats import WIDE_FLOATS, Format
from refimpl.models.base import Model
from refimpl.ops import Call

# Small enough for a shortcut, large enough that a wrong result is not absorbed; not a power of two.
SMALL = float.fromhex("0x1.a36e2ep-14")
# By width, the least whole number that a float of that width cannot hold.
_COLLIDES = {32: 2**24 + 1, 16: 2**11 + 1, 8: 2**4 + 1}


def hard_inputs(call: Call, model: Model | None = None) -> Array:
    """Distinct patterns, one row for each of the op's operands."""
    op, fmt = call.op, call.storage
    points = list(model.thresholds(call) if model else ())
    if op.arity > 2 or (op.arity == 2 and not op.is_boolean):
        return np.array(list(itertools.product(specials(fmt), repeat=op.arity)), fmt.uint).T
    if op.arity == 2:
        # A kernel's own thresholds are found with its other operand held at 1.
        own = around(patterns(points, fmt), fmt)
        pairs = np.stack([own, np.broadcast_to(patterns([1], fmt), own.shape)])
        return np.concatenate([_hard_pairs(fmt), pairs, pairs[::-1]], axis=1)
    if not fmt.is_float:
        own = around(patterns(points, fmt), fmt)
        return distinct(specials(fmt), own, _integer_edges(fmt))[None]
    points += op.thresholds(fmt)
    if call.converts:
        points += op.thresholds(call.compute)
    own = patterns(points, fmt)
    own = own[(own & fmt.magnitude_mask) <= fmt.last_bits]
    first = specials(fmt)
    # Code often tests |x|, so a threshold's mirror image is one too.
    return distinct(
        first[:16],
        around(own, fmt),
        first,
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
    """The parts joined, keeping only the first of equal patterns."""
    joined = np.concatenate(parts)
    return joined[np.sort(np.unique(joined, return_index=True)[1])]


def _format_edges(fmt: Format) -> Array:
    """Where this type, a narrower one or an integer that a kernel converts to runs out."""
    points = [0.5, 1.0, 1.5, 2.0, 2.0**fmt.fraction_bits - 0.5, 2.0**31, 2.0**32, 2.0**63]
    for each in dict.fromkeys([*WIDE_FLOATS, fmt]):
        if each is fmt or each.size < fmt.size:
            points += [each.smallest_subnormal, each.smallest_normal, each.largest]
            points += [2.0**each.fraction_bits, 2.0**each.precision]
    return patterns([point for point in points if point <= fmt.largest], fmt)


def _integer_edges(fmt: Format) -> Array:
    powers = around(np.array([1 << bit for bit in range(fmt.width)], fmt.uint), fmt)
    return np.concatenate([powers, -powers])


def _hard_pairs(fmt: Format) -> Array:
    values = specials(fmt)
    # Growing squares, so that any prefix crosses the hardest few with each other.
    crossed = [
        pair
        for new in range(values.size)
        for old in range(new, -1, -1)
        for pair in dict.fromkeys([(new, old), (old, new)])
    ]
    # Above 2^24, adjacent integers are the pairs that collide as floats.
    edges = both_signs(_format_edges(fmt), fmt) if fmt.is_float else _integer_edges(fmt)
    edges = distinct(values, edges)
    above = around(edges, fmt, steps=(1,))
    adjacent = np.stack([np.stack([edges, above]), np.stack([above, edges])], axis=2)
    return np.concatenate([values[np.array(crossed).T], adjacent.reshape(2, -1)], axis=1)
