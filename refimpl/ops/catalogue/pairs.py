"""The hard inputs of ops with several operands: rows of reals, built to give a hard result.

Each kind of row is a function that makes one at random. The inputs then hold every row, rounded to
their type, and its neighbours in each operand, so a row need only come within a step of its aim.
Only IEEE arithmetic and MPFR go into them, so they are the same on every host.
"""

import math
import random
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

from refimpl.formats import Format
from refimpl.ops.deferred import mp

Row = tuple[float, ...]
Kind = Callable[["_Dice"], Row]
T = TypeVar("T")

_ROWS_OF_A_KIND = 192


class _Dice:
    """Seeded choices of numbers that a format holds."""

    def __init__(self, fmt: Format) -> None:
        self.fmt, self.p = fmt, fmt.precision
        self._random = random.Random(0).random  # the one method whose results Python keeps fixed

    def between(self, low: int, high: int) -> int:
        return low + int(self._random() * (max(low, high) - low + 1))

    def one_of(self, *choices: T) -> T:
        return choices[self.between(0, len(choices) - 1)]

    def sign(self) -> int:
        return self.one_of(1, -1)

    def whole(self, bits: int) -> int:
        """A whole number of just so many bits."""
        return self.between(1 << max(bits, 1) - 1, (1 << max(bits, 1)) - 1)

    def odd(self, bits: int) -> int:
        return self.whole(bits) | 1

    def value(self, binade: int, bits: int = 0) -> float:
        """Of either sign, with a significand that is full or of so many bits."""
        return self.sign() * _in_binade(self.whole(bits or self.p), binade)

    def binade(self, share: int = 1) -> int:
        """Near 1, or anywhere in a share of the range."""
        anywhere = self.between(self.fmt.emin // share, self.fmt.emax // share)
        return self.one_of(self.between(-3, 3), anywhere)

    def subnormal_binade(self) -> int:
        return self.fmt.emin - self.between(1, self.p - 1)

    def end(self) -> tuple[float, int]:
        """A result at which rounding overflows or underflows, as a significand and an exponent."""
        fmt, least = self.fmt, self.fmt.emin - self.p + 1
        top = min(math.ldexp(fmt.largest, -fmt.emax) + 2.0**-self.p, math.nextafter(2, 0))
        subnormal_tie = _in_binade(self.odd(bits := self.between(2, self.p)), 0), least + bits - 2
        return self.one_of(
            (top, fmt.emax), (top, fmt.emax), (1, fmt.emin), (1, least - 1), subnormal_tie
        )


def _scaled(number: float, exponent: int) -> float:
    try:
        return math.ldexp(number, exponent)
    except OverflowError:
        return math.copysign(math.inf, number)


def _in_binade(whole: int, binade: int) -> float:
    return _scaled(whole, binade + 1 - whole.bit_length())


def _rows(*floats: Kind, integers: Sequence[Kind] = ()) -> Callable[[Format], Sequence[Row]]:
    """An op's `hard_inputs`. The kinds take turns, so that a few rows have some of each."""

    @cache
    def rows(fmt: Format) -> Sequence[Row]:
        dice, kinds = _Dice(fmt), floats if fmt.is_float else integers
        return tuple(kind(dice) for _ in range(_ROWS_OF_A_KIND) for kind in kinds)

    return rows


def _sum_at_tie(d: _Dice) -> Row:
    binade = d.binade()
    halves = d.one_of(1, d.odd(d.between(1, d.p - 1)))
    return d.value(binade), d.sign() * _scaled(halves, binade - d.p)


def _sum_under_a_power(d: _Dice) -> Row:
    """Below a power of two the gaps are half as wide."""
    power = d.value(d.binade(), bits=1)
    return power, -power * d.one_of(1, 2, 3) * 2.0 ** (-d.p - 1)


def _cancelling_sum(d: _Dice) -> Row:
    binade = d.one_of(d.binade(), d.fmt.emin + d.between(-1, d.p))
    a = d.value(binade)
    return a, d.one_of(0, d.value(binade - d.between(1, d.p - 1))) - a


def _overflowing_sum(d: _Dice) -> Row:
    sign, half_gap = d.sign(), 2.0 ** (d.fmt.emax - d.p)
    steps = d.one_of(0, d.whole(d.between(1, d.p - 1)))
    return sign * (d.fmt.largest - 2 * steps * half_gap), sign * (2 * steps + 1) * half_gap


def _absorbing_sum(d: _Dice) -> Row:
    """A shift that lines the operands up may pass the width of a word."""
    apart = d.one_of(d.between(d.p - 2, d.p + 3), d.between(0, 70))
    binade = d.between(min(d.fmt.emin + apart, d.fmt.emax), d.fmt.emax)
    return (d.value(binade), d.value(binade - apart))[:: d.sign()]


def _sum_at_a_limit(d: _Dice) -> Row:
    limit = d.one_of(d.fmt.largest, d.fmt.lowest)
    a = math.copysign(d.whole(d.between(1, d.fmt.width - 1)), limit)
    return (a, limit - a)[:: d.sign()]


def _long_carry(d: _Dice) -> Row:
    sign, bits = d.sign(), d.between(2, d.fmt.width - 1)
    a = d.whole(bits)
    return sign * a, sign * ((1 << bits) - a)


sums = _rows(
    *(_sum_at_tie, _cancelling_sum, _overflowing_sum, _sum_under_a_power, _absorbing_sum),
    integers=(_sum_at_a_limit, _long_carry),
)


def differences(fmt: Format) -> Sequence[Row]:
    return [(a, -b) for a, b in sums(fmt)]


def _factors(d: _Dice, a: int, b: int) -> Row:
    return d.sign() * _in_binade(a, d.binade(3)), d.sign() * _in_binade(b, d.binade(3))


def _product_at_tie(d: _Dice) -> Row:
    a = d.odd(d.between(2, d.p - 1))
    return _factors(d, a, (d.whole(d.p + 1) // a) | 1)


def _product_near_tie(d: _Dice) -> Row:
    """The bits that are rounded away are 100...001 or 011...111."""
    a, dropped = d.odd(d.p), 1 << d.p - d.between(0, 1)
    b = (dropped // 2 + d.sign()) * pow(a, -1, dropped) % dropped
    return _factors(d, a, b | 1 << d.p - 1)


def _product_at_an_end(d: _Dice) -> Row:
    result, exponent = d.end()
    a, share = d.value(0, d.one_of(1, d.p)), exponent * d.between(1, 15) // 16
    return _scaled(a, share), d.sign() * _scaled(result / a, exponent - share)


def _subnormal_factor(d: _Dice) -> Row:
    return (d.value(d.subnormal_binade()), d.value(d.between(-1, 2 * d.p)))[:: d.sign()]


def _product_at_a_limit(d: _Dice) -> Row:
    a = d.sign() * d.whole(d.between(1, d.fmt.width - 1))
    return a, d.one_of(d.fmt.largest, d.fmt.lowest, 2**d.fmt.width) // a


products = _rows(
    *(_product_at_tie, _product_at_an_end, _product_near_tie, _subnormal_factor),
    integers=(_product_at_a_limit,),
)


def _exact_quotient(d: _Dice) -> Row:
    """Multiplying by a rounded reciprocal misses these."""
    bits = d.between(2, d.p)
    b = d.value(d.binade(2), bits)
    return b * d.sign() * d.whole(d.p - bits), b


def _quotient_near_tie(d: _Dice) -> Row:
    b, side, unit = d.odd(d.p), d.sign(), 1 << d.p + 1
    tie = side * pow(b, -1, unit) % unit
    return _factors(d, max((tie * b - side) // unit, 1), b)


def _quotient_at_an_end(d: _Dice) -> Row:
    result, exponent = d.end()
    b, share = d.value(0, d.one_of(1, d.p)), -exponent * d.between(1, 15) // 16
    return d.sign() * _scaled(result * b, exponent + share), _scaled(b, share)


def _alike_and_extreme(d: _Dice) -> Row:
    """An ordinary ratio, though reciprocals, squares and sums leave the range."""
    top, least = d.fmt.emax, d.fmt.emin
    binade = d.one_of(
        top, top - 1, d.subnormal_binade(), least, top // 2 + 1, least // 2 - d.between(0, d.p)
    )
    return (d.value(binade), d.value(binade - d.between(0, 2)))[:: d.sign()]


def _far_apart(d: _Dice) -> Row:
    """The ratio is at or past an end of the range."""
    large = d.between(0, d.fmt.emax)
    small = max(large - d.fmt.emax - d.between(-2, d.p + 4), d.subnormal_binade())
    return (d.value(large), d.value(small))[:: d.sign()]


def _nearly_whole_quotient(d: _Dice) -> Row:
    b = d.one_of(d.value(d.binade(2)), d.sign() * d.one_of(0.1, 1, 3, 10, math.tau, 360))
    bits = d.one_of(d.between(1, 4), d.between(1, d.p + 2), d.one_of(d.p, 32, 33, 64))
    return b * d.sign() * d.whole(bits), b


def _tiny_dividend(d: _Dice) -> Row:
    """Against the divisor's sign, a floored remainder rounds to the divisor itself."""
    binade = d.binade(2)
    return d.value(binade - d.p - d.between(-2, 2)), d.value(binade)


quotients = _rows(
    *(_exact_quotient, _quotient_at_an_end, _alike_and_extreme),
    *(_quotient_near_tie, _nearly_whole_quotient),
)
remainders = _rows(
    _nearly_whole_quotient, _exact_quotient, _tiny_dividend, _far_apart, _alike_and_extreme
)


def _whole_power(d: _Dice) -> Row:
    base = d.one_of(-2, -d.whole(d.between(1, 4)), 10, d.value(d.between(-2, 2)))
    return base, d.sign() * d.whole(d.between(1, 5))


def _telling_exponent(d: _Dice) -> float:
    """Odd, even or neither, where a test of that is likely to go wrong."""
    last_odd, past_a_word = 2**d.p - 1, 2 ** d.one_of(15, 16, 24, 31, 32, 63, 64)
    huge = d.one_of(past_a_word, past_a_word + 1, last_odd + 3, d.value(d.between(d.p, d.fmt.emax)))
    small = d.one_of(2, 3, 0.5, 1 / 3, d.whole(d.between(1, d.p)))
    return d.sign() * d.one_of(small, huge, d.one_of(last_odd, last_odd / 2, d.odd(d.p)))


def _power_of_a_special(d: _Dice) -> Row:
    return d.one_of(-0.0, -math.inf, d.one_of(0, math.inf, 1, -0.5, -2)), _telling_exponent(d)


def _power_of_minus_one(d: _Dice) -> Row:
    return -1, _telling_exponent(d)


def _exponent_giving(base: float, result: float, exponent: int) -> float:
    with mp.context(precision=96):
        return float((mp.log2(result) + exponent) / mp.log2(abs(base)))


def _power_of_nearly_one(d: _Dice) -> Row:
    """A huge exponent magnifies any error in the logarithm."""
    base = 1 + d.sign() * d.whole(d.between(1, d.p - 3)) * 2.0 ** (1 - d.p)
    exponent = _exponent_giving(base, abs(d.value(0)), d.binade())
    return d.one_of((base, exponent), (-base, round(exponent)))


def _power_at_an_end(d: _Dice) -> Row:
    base = abs(d.one_of(2, 10, d.value(d.binade()), d.value(d.subnormal_binade())))
    return base, _exponent_giving(base, *d.end()) * d.one_of(1, 1 - 2.0 ** (1 - d.p))


def _exact_root(d: _Dice) -> Row:
    root = d.value(d.binade(4), d.between(1, d.p // 2))
    return root * root, d.one_of(0.5, -0.5, 1.5)


powers = _rows(
    *(_whole_power, _power_of_a_special, _power_of_minus_one),
    *(_power_of_nearly_one, _power_at_an_end, _exact_root),
)


def _on_an_axis(d: _Dice) -> Row:
    return (d.sign() * d.one_of(0.0, math.inf), d.value(d.binade()))[:: d.sign()]


def _at_a_ratio(d: _Dice) -> Row:
    """The diagonals, and where arctangents reduce their argument: tan(pi/8), fdlibm's and so on."""
    ratio = d.one_of(1, d.one_of(math.sqrt(2) - 1, 2 - math.sqrt(3), 7 / 16, 11 / 16, 16 / 19, 0.5))
    side = d.value(d.binade())
    return (d.sign() * side * ratio, side)[:: d.sign()]


def _one_side_is_lost(d: _Dice) -> Row:
    binade, apart = d.binade(2), d.one_of(d.p // 2, d.p) + d.between(-2, 2)
    return (d.value(binade), d.value(binade - apart))[:: d.sign()]


def _right_triangle(d: _Dice) -> Row:
    """Euclid's formula: the hypotenuse is exact, or with one bit too many a tie."""
    bits = d.one_of(d.between(2, d.p // 2), d.p // 2, (d.p + 1) // 2)
    m, n, scale = d.whole(bits), d.whole(bits - d.between(0, 1)), d.binade(2) - 2 * bits
    return d.sign() * _scaled(m * m - n * n, scale), d.sign() * _scaled(2 * m * n, scale)


def _hypotenuse_at_an_end(d: _Dice) -> Row:
    (length, exponent), cosine = d.end(), d.value(-1)
    sine = d.sign() * math.sqrt(1 - cosine * cosine)
    return _scaled(length * cosine, exponent), _scaled(length * sine, exponent)


angles = _rows(_on_an_axis, _at_a_ratio, _far_apart, _alike_and_extreme, _one_side_is_lost)
hypotenuses = _rows(
    _alike_and_extreme, _hypotenuse_at_an_end, _right_triangle, _one_side_is_lost, _far_apart
)


def _cancelling_product(d: _Dice) -> Row:
    """What is left is the product's rounding error, or a zero whose sign matters."""
    a, b = (d.value(d.binade(2), d.one_of(d.p, d.p, d.p // 2)) for _ in range(2))
    return a, b, -a * b


def _addend_breaks_a_tie(d: _Dice) -> Row:
    """A sum in a wider type loses the addend, and then rounds the tie to even."""
    a, b = _product_at_tie(d)
    return a, b, d.value(math.frexp(a * b)[1] - d.p - d.between(2, 3 * d.p))


def _product_nearly_makes_a_tie(d: _Dice) -> Row:
    """(1 + x)(1 - x) is a hair short of half the addend's last place."""
    x = 2.0 ** -d.one_of(d.p - 1, d.between(d.p // 2, d.p - 1))
    binade = d.one_of(d.binade(), d.binade(), d.subnormal_binade())
    half_gap = max(binade, d.fmt.emin) - d.p
    a, b = _scaled(1 + x, half_gap // 2), _scaled(1 - x, half_gap - half_gap // 2)
    return d.sign() * a, b, d.value(binade)


def _only_the_product_overflows(d: _Dice) -> Row:
    share = d.between(1, d.fmt.emax)
    a, b = d.value(share, bits=2), d.value(d.fmt.emax + 1 - share, bits=d.one_of(1, d.p))
    return a, b, -math.copysign(d.one_of(d.fmt.largest, math.inf), a * b)


def _product_at_an_end_plus_little(d: _Dice) -> Row:
    return *_product_at_an_end(d), d.sign() * d.one_of(0.0, d.fmt.smallest_subnormal)


fused = _rows(
    *(_cancelling_product, _addend_breaks_a_tie, _product_nearly_makes_a_tie),
    *(_only_the_product_overflows, _product_at_an_end_plus_little),
)
