"""Floats rounded and widened in integer arithmetic, for the types and roundings that an API lacks.

The functions are scalar, and read the same in every language but for a dialect's few words.
"""

import math
from string import Template
from typing import NamedTuple

from refimpl.arithmetic import Rounding
from refimpl.formats import F32, I32, Format
from refimpl.harness.kernels.constants import literal


class Dialect(NamedTuple):
    """How a language spells these functions of one scalar, and one qualifier."""

    to_int: str
    to_uint: str
    to_float: str
    bits_of: str
    from_bits: str
    leading_zeros: str
    precise: str  # what forbids a driver to simplify a variable's formula


class Target(NamedTuple):
    """A type, and the way into it."""

    fmt: Format
    rounding: Rounding = "rte"
    saturates: bool = False

    def __str__(self) -> str:
        return f"{self.fmt}{'_sat' * self.saturates}_{self.rounding}"


Definitions = dict[str, str]  # each function's source by its name; the last is the one to call

_WIDEN = """float $name(uint bits)
{
    uint magnitude = bits & $magnitude_mask;
    uint wide = (magnitude << $shift) + $rebias;
    if (magnitude > $largest) wide = wide | 0x7F800000u;
    if (magnitude <= $fraction_mask) wide = $bits_of($to_float(magnitude) * $unit);
    return $from_bits(bits >> $sign << 31 | wide);
}"""

_WIDEN_BY_SHIFT = "float $name(uint bits) { return $from_bits(bits << $shift); }"

# The value is significand * 2^(exponent - 31), and the lowest bit stands for any that were lost.
_ROUND = """uint $round(uint negative, uint significand, int exponent)
{
    int lost = 31 - $fraction_bits + max($emin - exponent, 0);
    uint kept = significand >> 1 >> min(lost - 1, 31);
    uint rest = lost > 32 ? min(significand, 1u) : significand << max(32 - lost, 0);
    uint binade = $to_uint(clamp(exponent, $emin, $emax + 1) - ($emin));
    uint bits = (binade << $fraction_bits) + kept + ($goes_up ? 1u : 0u);
    uint overflow = negative == 0u ? $above : $below;
    return negative << $sign | (bits > $largest ? overflow : bits);
}"""

_FROM_FLOAT = """uint $name(uint high, uint low)
{
    uint field = high << 1 >> (32 - $field_bits);
    uint fraction = (high << $field_bits & 0x7FFFFFFFu) | low >> (32 - $field_bits);
    fraction |= min(low << $field_bits, 1u);
    uint special = fraction == 0u ? $infinity : $nan | fraction >> (31 - $fraction_bits);
    if (field == (1u << $field_bits) - 1u) return high >> 31 << $sign | special;
    return $round(high >> 31, min(field, 1u) << 31 | fraction, max($to_int(field), 1) - $bias);
}"""

_FROM_INTEGER = """uint $name(uint negative, uint high, uint low)
{
    uint first = high == 0u ? low : high, second = high == 0u ? 0u : low;
    if (first == 0u) return negative << $sign;
    int zeros = $to_int($leading_zeros(first));
    uint significand = first << zeros | second >> 1 >> (31 - zeros) | min(second << zeros, 1u);
    return $round(negative, significand, (high == 0u ? 31 : 63) - zeros + ($scale));
}"""

# Long division, eight bits at a time, since an API's own may be 2.5 ULP off.
_DIVIDE = """uint $name(uint bits)
{
    uint field = bits >> 23 & 0xFFu, negative = bits >> 31 ^ $divisor_sign;
    uint rest = (bits & 0x7FFFFFu) | min(field, 1u) << 23;
    if (field == 0xFFu) return negative << $sign | (rest == 0x800000u ? $infinity : $nan);
    if (rest == 0u) return negative << $sign;
    int zeros = $to_int($leading_zeros(rest)) - 8;
    if (rest << zeros < $divisor) zeros += 1;
    uint steps = 1u;
    rest = (rest << zeros) - $divisor;
$digits
    return $round(negative, steps << 7 | min(rest, 1u), max($to_int(field), 1) - zeros - ($scale));
}"""
_DIGIT = "    steps = steps << 8 | (rest << 8) / $divisor; rest = (rest << 8) % $divisor;"

_MULTIPLY = """uint $name(int x)
{
    uint size = x < $zero ? $to_uint($zero) - $to_uint(x) : $to_uint(x) - $to_uint($zero);
    uint upper = size >> 16, lower = size & 0xFFFFu;
    uint middle = upper * $low + (lower * $low >> 16);
    uint high = upper * $high + (middle >> 16) + (((middle & 0xFFFFu) + lower * $high) >> 16);
    return $scaled((x < $zero ? 1u : 0u) ^ $factor_sign, high, size * ($high << 16 | $low));
}"""

_ODD_SUM = """float odd_sum(float a, float b)
{
    ${precise}float sum = a + b, part = sum - a, lost = (a - (sum - part)) + (b - part);
    if (!(lost < 0.0f || lost > 0.0f)) return sum;
    return $from_bits(($bits_of(sum) - ((lost < 0.0f) == (sum < 0.0f) ? 0u : 1u)) | 1u);
}"""

_GOES_UP = {
    "rte": "rest > 0x80000000u - (kept & 1u)",
    "rtz": "false",
    "rtp": "rest != 0u && negative == 0u",
    "rtn": "rest != 0u && negative != 0u",
}


def widening(fmt: Format, dialect: Dialect) -> Definitions:
    """A function from the bits of a float no wider than f32 to its value."""
    name = f"widen_{fmt}"
    source = Template(_WIDEN_BY_SHIFT if fmt.bias == F32.bias else _WIDEN).substitute(
        _fields(fmt) | dialect._asdict(),
        name=name,
        shift=F32.fraction_bits - fmt.fraction_bits,
        rebias=_hex((F32.bias - fmt.bias) << F32.fraction_bits),
        unit=f"{fmt.smallest_subnormal!r}f",
    )
    return {name: source}


def narrowing(source: Format, target: Target, dialect: Dialect) -> Definitions:
    """A function to the target's bits, which rounds once.

    It takes the high and low words of an f64, an f32's word and 0, or an integer's sign bit and
    the two words of its magnitude.
    """
    if not source.is_float:
        return _rounded(f"narrow_{source}_to_{target}", _FROM_INTEGER, target, dialect, scale=0)
    fields = {"field_bits": source.width - source.precision, "bias": source.bias}
    return _rounded(f"narrow_{source}_to_{target}", _FROM_FLOAT, target, dialect, **fields)


def dividing(divisor: float, fmt: Format, dialect: Dialect) -> Definitions:
    """A function from an f32's bits to those of its quotient in `fmt`, correctly rounded."""
    fraction, exponent = math.frexp(abs(divisor))
    return _rounded(
        f"divide_in_{fmt}",
        _DIVIDE.replace("$digits", "\n".join([_DIGIT] * 3)),
        Target(fmt),
        dialect,
        divisor=_hex(int(fraction * 2**F32.precision)),
        divisor_sign=_hex(divisor < 0),
        scale=F32.bias + exponent - 1,
    )


def multiplying(zero: int, factor: float, fmt: Format, dialect: Dialect) -> Definitions:
    """A function from an int x to the bits of (x - zero) * factor in `fmt`, correctly rounded."""
    fraction, exponent = math.frexp(abs(factor))
    high, low = divmod(int(fraction * 2**F32.precision), 1 << 16)
    name, scaled, scale = f"multiply_in_{fmt}", f"scale_in_{fmt}", exponent - F32.precision
    source = Template(_MULTIPLY).substitute(
        dialect._asdict(),
        name=name,
        scaled=scaled,
        zero=literal(zero, I32, "c"),
        high=_hex(high),
        low=_hex(low),
        factor_sign=_hex(factor < 0),
    )
    return _rounded(scaled, _FROM_INTEGER, Target(fmt), dialect, scale=scale) | {name: source}


def adding(dialect: Dialect) -> Definitions:
    """A function for the sum of two f32 values, rounded to odd."""
    return {"odd_sum": Template(_ODD_SUM).substitute(dialect._asdict())}


def _rounded(name: str, text: str, target: Target, dialect: Dialect, **more: object) -> Definitions:
    """A function that ends by rounding to the target, after the one that does that."""
    fmt, rounding, saturates = target

    def beyond(is_reached: bool) -> str:
        return _hex(fmt.overflow_bits - (saturates or not is_reached))

    rounder, fields = f"narrow_to_{target}", _fields(fmt) | dialect._asdict() | more
    fields |= {
        "name": name,
        "round": rounder,
        "goes_up": _GOES_UP[rounding],
        "above": beyond(rounding in ("rte", "rtp")),
        "below": beyond(rounding in ("rte", "rtn")),
        "infinity": beyond(True),
    }
    return {rounder: Template(_ROUND).substitute(fields), name: Template(text).substitute(fields)}


def _fields(fmt: Format) -> dict[str, object]:
    return {
        "sign": fmt.width - 1,
        "fraction_bits": fmt.fraction_bits,
        "emin": fmt.emin,
        "emax": fmt.emax,
        "magnitude_mask": _hex(fmt.magnitude_mask),
        "fraction_mask": _hex(fmt.fraction_mask),
        "largest": _hex(fmt.overflow_bits - 1),
        "nan": _hex(fmt.nan_bits),
    }


def _hex(bits: int) -> str:
    return f"{bits:#x}u"
