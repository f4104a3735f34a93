"""Single values as text, in both directions."""

import math
import re
from fractions import Fraction

import numpy as np

from refimpl.errors import InputError
from refimpl.formats import Format

_PATTERN = re.compile(r"0x[0-9a-f]+")
_HEX_FLOAT = re.compile(r"0x(?=\.?[0-9a-f])([0-9a-f]*)\.?([0-9a-f]*)p([+-]?[0-9]+)")
_DECIMAL = re.compile(r"(?=\.?[0-9])([0-9]*)\.?([0-9]*)(?:e([+-]?[0-9]+))?")
_LONGEST = 2000  # characters; the longest exact f64 has 1,077
_FAR_EXPONENT = 20_000  # beyond this, any literal of that length is zero or infinite


def round_fraction(magnitude: Fraction, fmt: Format) -> int:
    """The bits of the value nearest to a non-negative rational, ties to even."""
    if magnitude == 0:
        return 0
    exponent = magnitude.numerator.bit_length() - magnitude.denominator.bit_length()
    if magnitude < Fraction(2) ** exponent:
        exponent -= 1
    exponent = max(exponent, fmt.emin)
    significand = round(magnitude / Fraction(2) ** (exponent - fmt.fraction_bits))
    return min(((exponent - fmt.emin) << fmt.fraction_bits) + significand, fmt.overflow_bits)


def is_pattern(text: str) -> bool:
    return _PATTERN.fullmatch(text.strip().lower()) is not None


def parse_bits(text: str, fmt: Format) -> int:
    """The bits that a decimal, a hex float, inf, nan or a full-width hex pattern stands for."""
    word = text.strip().lower()
    if len(word) > _LONGEST:
        raise InputError(f"{text[:20]!r}... is too long for a number ({_LONGEST} characters)")
    if is_pattern(word):
        if len(word) - 2 != 2 * fmt.size:
            raise InputError(
                f"{text!r} has {len(word) - 2} hex digits, but a bit pattern of {fmt} has "
                f"{2 * fmt.size}" + (f"; for a value write {word}p0" if fmt.is_float else "")
            )
        return int(word, 16)
    if not fmt.is_float:
        limits = np.iinfo(fmt.dtype)
        if not re.fullmatch(r"[+-]?[0-9]+", word) or not limits.min <= int(word) <= limits.max:
            raise InputError(f"{text!r} is not an integer from {limits.min} to {limits.max}")
        return int(word) % (1 << fmt.width)
    sign = fmt.sign_mask if word.startswith("-") else 0
    word = word[1:] if word.startswith(("+", "-")) else word
    if word in ("inf", "infinity"):
        if not fmt.has_infinity:
            raise InputError(f"{fmt} has no infinity; its largest value is {fmt.largest:g}")
        return sign | fmt.infinity_bits
    if word == "nan":
        return sign | fmt.nan_bits
    if match := _HEX_FLOAT.fullmatch(word):
        digits, base, exponent = int(match[1] + match[2], 16), 2, int(match[3]) - 4 * len(match[2])
    elif match := _DECIMAL.fullmatch(word):
        digits, base, exponent = int(match[1] + match[2]), 10, int(match[3] or 0) - len(match[2])
    else:
        raise InputError(
            f"{text!r} is not a number; write a decimal (-1e-3), a hex float (0x1.8p1), inf, nan "
            f"or a bit pattern ({hex_bits(fmt.nan_bits, fmt)})"
        )
    exponent = max(-_FAR_EXPONENT, min(exponent, _FAR_EXPONENT))
    magnitude = round_fraction(digits * Fraction(base) ** exponent, fmt)
    if magnitude > fmt.last_bits:
        raise InputError(f"{text!r} is beyond {fmt}, whose largest value is {fmt.largest:g}")
    return sign | magnitude


def value_of(bits: int, fmt: Format) -> float:
    with np.errstate(invalid="ignore"):
        return float(fmt.from_bits(bits).astype(np.float64))


def hex_bits(bits: int, fmt: Format) -> str:
    return f"0x{bits:0{2 * fmt.size}x}"


def decimal(bits: int, fmt: Format) -> str:
    """The shortest decimal that reads back as these bits; for fp8, where 448 would be 450, all."""
    value = value_of(bits, fmt)
    if not fmt.is_float:
        return str(int(value))
    if math.isfinite(value) and fmt.size in (2, 4):
        spellings = (f"{value:.{digits}e}" for digits in range(9))
        magnitude = bits & fmt.magnitude_mask
        value = float(
            next(t for t in spellings if round_fraction(abs(Fraction(t)), fmt) == magnitude)
        )
    return repr(value).removesuffix(".0")


def hex_float(bits: int, fmt: Format) -> str:
    if not fmt.is_float:
        return decimal(bits, fmt)
    return re.sub(r"\.?0*p", "p", value_of(bits, fmt).hex())


def describe(bits: int, fmt: Format) -> dict[str, str]:
    """One value in all three spellings, as it appears in JSON."""
    return {"decimal": decimal(bits, fmt), "hex": hex_float(bits, fmt), "bits": hex_bits(bits, fmt)}
