"""Floats of every format as vectors: their bits, and rounding from one format to another."""

from collections.abc import Sequence

from refimpl.arithmetic import Rounding
from refimpl.formats import BF16, F16, F32, F64, Format, get_format
from refimpl.ir.evaluators.compiled.vectors import Vector, pick
from refimpl.ir.routine import BOOL


def format_in(x: Vector) -> Format:
    return get_format(x.dtype)


def magnitude(x: Vector) -> Vector:
    return (x.bits & format_in(x).magnitude_mask).view(x.dtype)


def signed_zero(x: Vector) -> Vector:
    return (x.bits & format_in(x).sign_mask).view(x.dtype)


def with_sign_of(x: Vector, sign: Vector) -> Vector:
    return (magnitude(x).bits | signed_zero(sign).bits).view(x.dtype)


def is_negative(x: Vector) -> Vector:
    return x.view(format_in(x).sint) < 0


def is_nan(x: Vector) -> Vector:
    if x.width <= 16:
        return magnitude(x).bits > format_in(x).last_bits
    return x.listing.emit(BOOL, f"fcmp uno {x}, {x.text}")


def without_subnormals(x: Vector) -> Vector:
    return pick((x.bits & format_in(x).exponent_mask) == 0, signed_zero(x), x)


def settled(result: Vector, operands: Sequence[Vector]) -> Vector:
    """Each NaN becomes the first NaN operand, quieted, or else the default NaN."""
    fmt = format_in(result)
    nan = result.bits.like(fmt.nan_bits)
    for x in reversed(operands):
        nan = pick(is_nan(x), _aligned(x, fmt), nan)
    return pick(is_nan(result), (nan | fmt.nan_bits).view(fmt.dtype), result)


def with_one_nan(x: Vector) -> Vector:
    return pick(is_nan(x), format_in(x).magnitude_mask, x.bits).view(x.dtype)


def _aligned(x: Vector, target: Format) -> Vector:
    """Its sign and the top of its fraction, where `target` has those."""
    source = format_in(x)
    if source is target:
        return x.bits
    fraction, growth = x.bits & source.fraction_mask, target.fraction_bits - source.fraction_bits
    if growth > 0:
        return (fraction.resize(target.uint) << growth) | _sign_bit(x, target)
    return (fraction >> -growth).resize(target.uint) | _sign_bit(x, target)


def _sign_bit(x: Vector, target: Format) -> Vector:
    return (x.bits >> (x.width - 1)).resize(target.uint) << (target.width - 1)


def widened(x: Vector, least: Format = F32) -> Vector:
    """The same numbers in a format that the processor computes in, at least as wide as `least`."""
    single = _as_single(x) if x.width <= 16 else x
    return single.cast("fpext", F64.dtype) if single.width < least.width else single


def _as_single(x: Vector) -> Vector:
    fmt, listing = format_in(x), x.listing
    if fmt is BF16:
        return (x.bits.resize(F32.uint) << 16).view(F32.dtype)
    if fmt is F16 and listing.processor.converts_halves:
        half = listing.vector_of("half")
        halves = listing.name(f"bitcast {x} to {half}")
        return listing.emit(F32.dtype, f"fpext {half} {halves} to {listing.type_of(F32.dtype)}")
    size = magnitude(x).bits.resize(F32.uint).view(F32.sint)
    moved = size << (F32.fraction_bits - fmt.fraction_bits)
    normal = moved + ((F32.bias - fmt.bias) << F32.fraction_bits)
    subnormal = (size.cast("sitofp", F32.dtype) * fmt.smallest_subnormal).view(F32.sint)
    finite = pick(size > fmt.fraction_mask, normal, subnormal)
    bits = pick(size >= fmt.overflow_bits, moved | F32.exponent_mask, finite)
    return (bits.bits | _sign_bit(x, F32)).view(F32.dtype)


def narrowed(wide: Vector, target: Format, rounding: Rounding, *, flushes: bool) -> Vector:
    """An f32 or an f64, rounded once. With `flushes`, what is tiny before rounding becomes zero."""
    source, listing = format_in(wide), wide.listing
    if target.width >= source.width:
        return widened(wide, target)
    if flushes:
        wide = pick(magnitude(wide) < target.smallest_normal, signed_zero(wide), wide)
    if rounding == "rte" and target is F32:
        return wide.cast("fptrunc", F32.dtype)
    if rounding == "rte" and (source, target) == (F32, F16) and listing.processor.converts_halves:
        half = listing.vector_of("half")
        halves = listing.name(f"fptrunc {wide} to {half}")
        return listing.emit(F16.dtype, f"bitcast {half} {halves} to {listing.type_of(F16.dtype)}")
    size = _rounded_size(wide, target, rounding).resize(target.uint)
    is_lost = is_nan(wide) if target.has_infinity else size == target.overflow_bits
    return pick(is_lost, target.nan_bits, size | _sign_bit(wide, target)).view(target.dtype)


def _rounded_size(wide: Vector, target: Format, rounding: Rounding) -> Vector:
    """The bits of its magnitude in `target`. A carry out of the fraction raises the exponent."""
    source = format_in(wide)
    size, rebias = magnitude(wide).view(source.sint), source.bias - target.bias
    # Below the target's normals the exponent's field goes, and each binade costs another bit.
    lowered = ((size >> source.fraction_bits) - 1).at_least(0).at_most(rebias)
    lost = (size.like(rebias) - lowered).at_most(target.precision + 1)
    value = size.bits - (lowered << source.fraction_bits).bits
    shift = lost.bits + (source.fraction_bits - target.fraction_bits)
    below = (value.like(1) << shift) - 1
    if rounding == "rte":
        nudge = (below >> 1) + ((value >> shift) & 1)
        return ((value + nudge) >> shift).at_most(target.overflow_bits)
    outward = _is_outward(wide, rounding)
    overflows = outward | (size >= source.exponent_mask)
    limit = pick(overflows, value.like(target.overflow_bits), target.overflow_bits - 1)
    return ((value + pick(outward, below, 0)) >> shift).at_most(limit)


def _is_outward(x: Vector, rounding: Rounding) -> Vector:
    negative = is_negative(x)
    return {"rtz": negative.like(False), "rtp": ~negative, "rtn": negative}[rounding]


def exact_sum(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    """The rounded sum, and what it leaves out (Knuth)."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def redirected(nearest: Vector, residual: Vector, rounding: Rounding | None) -> Vector:
    """A nearest rounding as a directed one, or with None as one to odd."""
    is_inexact, bits = magnitude(residual) > 0, nearest.bits
    overshot = is_inexact & (is_negative(residual) ^ is_negative(nearest))
    inward = bits - overshot.resize(bits.dtype)
    if rounding is None:
        return (inward | is_inexact.resize(bits.dtype)).view(nearest.dtype)
    grows = is_inexact & _is_outward(nearest, rounding)
    return (inward + grows.resize(bits.dtype)).view(nearest.dtype)


def odd_sum(a: Vector, b: Vector) -> Vector:
    """Rounded to odd, which any narrower format rounds as it would the exact sum."""
    return redirected(*exact_sum(a, b), None)
