"""Each of `formulas.functions`: a table near zero, and beyond it a formula that does not cancel."""

import math
from functools import cache
from typing import Any

import numpy as np

from refimpl.arithmetic.rounding import two_product, two_sum
from refimpl.bits import Array
from refimpl.formats import F64
from refimpl.ops.deferred import flint, mp
from refimpl.ops.formulas import lanes
from refimpl.ops.formulas.terms import PI, constant, function
from refimpl.ops.wide.constants import number_of
from refimpl.ops.wide.numbers import (
    INEXACT,
    LOST,
    NO_NUMBER,
    SMALLER,
    STAND_IN,
    Branch,
    Wide,
    chosen,
    exactly,
    normalised,
    sqrt,
)
from refimpl.ops.wide.tables import Taylor

_ONE, _TWO, _THREE, _FOUR = map(exactly, (1, 2, 3, 4))
# Stand-ins for erfc from 2^6 up, and for the exponentials from 2^13 up.
_SMALL = _ONE.scaled(-5900).flagged(np.array([SMALLER]))
_LARGE = _ONE / _SMALL
_LN2, _LN10 = (function("log", constant(base)) for base in (2, 10))
_LOG_2, _LOG2_E, _LOG2_10, _LOG10_E = map(number_of, (_LN2, 1 / _LN2, _LN10 / _LN2, 1 / _LN10))
_PI, _OVER_PI = map(number_of, (PI, 1 / PI))


def _odd(positive: Branch) -> Branch:
    return lambda u: positive(abs(u)).signed(u.sign)


def _ends(binades: int, left: Wide, right: Wide) -> tuple[int, Branch]:
    """From 2^binades out, a function is one constant on each side: a stand-in, or a hair off."""
    both = [np.concatenate(pair) for pair in zip(left, right, strict=True)]

    def end(u: Wide) -> Wide:
        side = (u.high > 0).astype(np.intp)
        own = Wide(*(each.take(side) for each in both))
        return own.flagged(u.flags & NO_NUMBER | u.has(SMALLER) * LOST)

    return binades, end


_EXP2 = Taylor(lambda s: (s * flint.arb.const_log2()).exp())


def _reduced_exp2(u: Wide) -> Wide:
    whole = np.rint(u.plain)
    return _EXP2(u - exactly(whole)).scaled(whole.astype(np.int32))


_exp2 = _EXP2.then(_reduced_exp2, _ends(13, _SMALL, _LARGE))


def _exp(u: Wide) -> Wide:
    return _exp2(u * _LOG2_E)


def _sinh(u: Wide) -> Wide:
    grown = _exp(u)
    return (grown - _ONE / grown).scaled(-1)


def _cosh(u: Wide) -> Wide:
    grown = _exp(u)
    return (grown + _ONE / grown).scaled(-1)


_LOG1P = Taylor(lambda s: (1 + s).log(), reach=-1, step=-8)


def _split_logarithm(u: Wide) -> tuple[Wide, Wide]:
    """n and log(m), where u = 2^n m and m is within a factor of sqrt(2) from 1."""
    binades = u.exponent - (np.abs(u.high) < math.sqrt(0.5))
    u = u.undefined_at(u.high < 0).flagged(((u.high == 0) | u.has(STAND_IN)) * LOST)
    return exactly(binades), _LOG1P(abs(u).scaled(-binades) - _ONE)


def _log(u: Wide) -> Wide:
    binades, rest = _split_logarithm(u)
    return binades * _LOG_2 + rest


def _log2(u: Wide) -> Wide:
    binades, rest = _split_logarithm(u)
    return binades + rest * _LOG2_E


_log1p = _LOG1P.then(lambda u: _log(u + _ONE))


def _acosh(u: Wide) -> Wide:
    excess = u - _ONE
    return _log1p(excess + sqrt(excess) * sqrt(u + _ONE))


def _softplus(u: Wide) -> Wide:
    return u * exactly(u.high > 0) + _log1p(_exp(-abs(u)))


def _cbrt(u: Wide) -> Wide:
    thirds = u.exponent // 3
    root = _exp2(_log2(abs(u).scaled(-3 * thirds)) / _THREE).scaled(thirds).signed(u.sign)
    return chosen(u.high == 0, u, root)


def power(base: Wide, exponent: Wide) -> Wide:
    """The many special cases are lost, but for those of a negative base."""
    value = _exp2(_log2(abs(base)) * exponent)
    count, is_negative = exponent.plain, base.high < 0
    is_plain = (exponent.flags == 0) & (exponent.low == 0) & np.isfinite(count)
    is_whole = is_plain & (np.rint(count) == count) & ((count != 0) | (exponent.high == 0))
    is_odd = is_negative & (np.rint(count / 2) != count / 2)
    is_lost = base.has(NO_NUMBER) | exponent.has(NO_NUMBER) | is_negative & ~is_plain
    return value.signed(1.0 - 2 * is_odd).undefined_at(is_negative & ~is_whole).lost_at(is_lost)


@cache
def _turns_of_last_places() -> Array:
    """Column e has 2^(e - 53) / pi, less a multiple of 2, as the sum of three float64."""
    columns = []
    with mp.context(precision=F64.emax + 256):
        over_pi = 1 / mp.const_pi()
        for exponent in range(F64.emax + 2):
            rest, parts = mp.remainder(mp.mul_2exp(over_pi, exponent) / 2**F64.precision, 2), []
            for _ in range(3):
                parts.append(float(rest))
                rest -= parts[-1]
            columns.append(parts)
    return np.array(columns).T.copy()


def _half_turns(u: Wide) -> Wide:
    """u / pi, less a multiple of 2, for |u| >= 1/2 (Payne and Hanek's reduction)."""
    count = np.ldexp(u.high, F64.precision)
    first, second, third = (row.take(u.exponent, mode="clip") for row in _turns_of_last_places())
    (most, more), (less, least) = two_product(count, first), two_product(count, second)
    total, carry = two_sum(most - 2 * np.rint(most / 2), more)
    total, other_carry = two_sum(total, less)
    high, low = two_sum(total, carry + other_carry + (least + count * third))
    # The low terms come to under 2^-51, and are rounded four times.
    error = (2.0**-101 + np.abs(u.plain) * u.error) / np.abs(high)
    is_lost = u.has(STAND_IN) | (u.exponent > F64.emax + 1)
    turns = normalised(high, low, 0, error, u.flags & NO_NUMBER | is_lost * LOST | INEXACT)
    return turns + exactly(u.low).scaled(u.exponent) * _OVER_PI if u.low.any() else turns


_SIN = Taylor(lambda s: s.sin(), reach=1)


def _sine(half_turns: Wide) -> Wide:
    whole = np.rint(half_turns.plain)
    is_odd = np.rint(whole / 2) != whole / 2
    return _SIN((half_turns - exactly(whole)) * _PI).signed(1.0 - 2 * is_odd)


def _cosine(half_turns: Wide) -> Wide:
    return _sine(half_turns + exactly(0.5))


def _tan(u: Wide) -> Wide:
    half_turns = _half_turns(u)
    return _sine(half_turns) / _cosine(half_turns)


_ATAN = Taylor(lambda s: s.atan())
_atan = _ATAN.then(_odd(lambda u: _PI.scaled(-1) - _ATAN(_ONE / u)))


def _scaled_erfc(w: Any) -> Any:
    """u exp(u^2) erfc(u), at u = 4 / w. Its two factors' series cancel in hundreds of bits."""
    with lanes.precision(640):
        u = 4 / w
        return u * (u * u).exp() * u.erfc()


_SCALED_ERFC = Taylor(_scaled_erfc, first=8)


def _erfc_tail(u: Wide) -> Wide:
    """For u from 4 to 64."""
    return _SCALED_ERFC.at_nodes(_FOUR / u) * _exp(-(u * u)) / u


def _erfc(u: Wide) -> Wide:
    return exactly(2.0 * (u.high < 0)) + _erfc_tail(abs(u)).signed(u.sign)


def _tanh(u: Wide) -> Wide:
    return _ONE - _TWO / (_exp(u.scaled(1)) + _ONE)


_TO_UNIT = _ends(6, _SMALL - _ONE, _ONE - _SMALL)

FUNCTIONS: dict[str, Branch] = {
    "exp": _exp,
    "exp2": _exp2,
    "exp10": lambda u: _exp2(u * _LOG2_10),
    "expm1": Taylor(lambda s: s.exp() - 1, reach=2, step=-6).then(
        lambda u: _exp(u) - _ONE, _ends(13, _SMALL - _ONE, _LARGE)
    ),
    "log": _log,
    "log2": _log2,
    "log10": lambda u: _log(u) * _LOG10_E,
    "log1p": _log1p,
    "sqrt": sqrt,
    "cbrt": _cbrt,
    "sin": _SIN.then(lambda u: _sine(_half_turns(u))),
    "cos": Taylor(lambda s: s.cos()).then(lambda u: _cosine(_half_turns(u))),
    "tan": Taylor(lambda s: s.tan()).then(_tan),
    "asin": Taylor(lambda s: s.asin(), reach=-1).then(
        lambda u: _atan(u / sqrt((_ONE - u) * (_ONE + u)))
    ),
    "acos": lambda u: _atan(sqrt((_ONE - u) / (_ONE + u))).scaled(1),
    "atan": _atan,
    "sinh": Taylor(lambda s: (s.exp() - (-s).exp()) / 2).then(_sinh, _ends(13, -_LARGE, _LARGE)),
    "cosh": Taylor(lambda s: (s.exp() + (-s).exp()) / 2).then(_cosh, _ends(13, _LARGE, _LARGE)),
    "tanh": Taylor(lambda s: 1 - 2 / ((2 * s).exp() + 1), reach=3, step=-6).then(
        _odd(_tanh), _TO_UNIT
    ),
    "asinh": Taylor(lambda s: (s + (s * s + 1).sqrt()).log()).then(
        _odd(lambda u: _log(u + sqrt(u * u + _ONE)))
    ),
    "acosh": _acosh,
    "atanh": Taylor(lambda s: ((1 + s) / (1 - s)).log() / 2, reach=-1).then(
        lambda u: _log((_ONE + u) / (_ONE - u)).scaled(-1)
    ),
    "erf": Taylor(lambda s: s.erf(), reach=2, step=-6).then(
        _odd(lambda u: _ONE - _erfc_tail(u)), _TO_UNIT
    ),
    "erfc": Taylor(lambda s: s.erfc(), reach=2).then(_erfc, _ends(6, _TWO - _SMALL, _SMALL)),
    "sigmoid": Taylor(lambda s: 1 / (1 + (-s).exp()), reach=4, step=-5).then(
        lambda u: _ONE / (_ONE + _exp(-u)), _ends(13, _SMALL, _ONE - _SMALL)
    ),
    "softplus": Taylor(lambda s: (1 + s.exp()).log(), reach=4, step=-5).then(_softplus),
}
