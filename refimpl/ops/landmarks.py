"""The inputs at which each op, or a usual formula for it, changes behaviour in a format.

They are computed in MPFR, so that they are the same on every host.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import gmpy2
from gmpy2 import log, mpfr, sqrt

from refimpl.formats import F32, F64, Format
from refimpl.ops.precise import gelu_argument

# The inputs that come closest to a multiple of pi/2 (Muller, Elementary Functions).
_HARDEST_REDUCTION = {F32: 16367173 * 2.0**72, F64: 6381956970095103 * 2.0**797}


@cache
def thresholds(name: str, fmt: Format) -> tuple[float, ...]:
    if not fmt.is_float:
        return ()
    with gmpy2.context(precision=128):
        points = {float(point) for point in _points(name, fmt)}
    return tuple(sorted(point for point in points if abs(point) <= fmt.largest))


def _points(name: str, fmt: Format) -> list[Any]:
    two, p = mpfr(2), fmt.precision
    overflow = two**fmt.emax * (2 - two**-p)
    # The results at which rounding gives infinity, a subnormal, the least of them, and zero.
    edges = [overflow, two**fmt.emin, two ** (fmt.emin - p + 1), two ** (fmt.emin - p)]
    exp_edges = [log(edge) for edge in edges]
    lost_beside_one = [two**-p, two ** (-p - 1), sqrt(two**-p), sqrt(3 * two**-p)]
    one_is_lost = [log(two**bits) for bits in (p, p + 1, p + 2)]
    # Where exp(x) or exp(2x) leaves the range or swamps a 1, and where a reciprocal is subnormal.
    exponential = [point / scale for point in (*exp_edges, *one_is_lost) for scale in (1, 2)]
    square_edges = [sqrt(edge) for edge in edges]

    if name in ("floor", "ceil", "trunc", "round_even", "round_away"):
        whole = [two**bits + half for bits in (p - 2, p - 1) for half in (-1.5, -0.5, 0, 0.5, 1)]
        return _both_signs([0.5, 1, 1.5, 2, 2.5, 3.5, *whole, two**p, two**31, two**32, two**63])
    if name == "square":
        return _both_signs([1, *square_edges])
    if name in ("sqrt", "rsqrt"):
        return [1, 2, 4, two**fmt.emin, two ** (fmt.emax - 1)]
    if name == "reciprocal":
        return _both_signs([1, 1 / overflow, two**-fmt.emin, two**fmt.emin])
    if name == "exp2":
        return [*map(gmpy2.log2, edges), *_both_signs([0.5, 1, *lost_beside_one])]
    if name in ("exp", "expm1"):
        reduction = [log(two) / 2, log(two), 1]
        return [*exp_edges, *_both_signs([*reduction, *lost_beside_one, *one_is_lost])]
    if name in ("log", "log2", "log10"):
        return [0.5, sqrt(0.5), 1, sqrt(2), 2, gmpy2.exp(1), 10, 100, 1000, two**fmt.emin]
    if name == "log1p":
        return [sqrt(2) - 1, sqrt(0.5) - 1, two**p, *_both_signs([0.5, 1, *lost_beside_one])]
    if name in ("sin", "cos", "tan"):
        quarter = gmpy2.const_pi() / 4
        multiples = [quarter * k for k in (*range(1, 17), *(2**n for n in range(5, 34, 2)))]
        large = [two**23, two**24, two**31, _HARDEST_REDUCTION.get(fmt, 1)]
        return _both_signs([*multiples, *large, *lost_beside_one])
    if name in ("asin", "acos", "atanh"):
        return _both_signs([0.5, sqrt(0.5), 1, *lost_beside_one])
    if name == "atan":
        return _both_signs([sqrt(2) - 1, 1, sqrt(2) + 1, two**p, sqrt(overflow), *lost_beside_one])
    if name in ("asinh", "acosh"):
        return _both_signs([1, 2, sqrt(two**p), sqrt(overflow), overflow / 2, *lost_beside_one])
    if name in ("sinh", "cosh"):
        return _both_signs([1, log(2 * overflow), *exponential, *lost_beside_one])
    if name in ("tanh", "sigmoid", "softplus"):
        return _both_signs([1, *exponential, *lost_beside_one])
    if name == "silu":
        tails = _inputs_giving(lambda x: x / (1 + gmpy2.exp(x)), edges[1:], low=2)
        return _both_signs([1, *tails, *exponential, *lost_beside_one])
    if name == "erf":
        saturation = _inputs_giving(gmpy2.erfc, [two**-p, two ** (-p - 1)])
        return _both_signs([1, *saturation, sqrt(overflow), *lost_beside_one])
    if name == "gelu":
        cancels = _inputs_giving(lambda x: gmpy2.erfc(x / sqrt(2)), [two**-p, two ** (-p - 1)])
        tails = _inputs_giving(lambda x: x * gmpy2.erfc(x / sqrt(2)) / 2, edges[1:], low=1)
        return _both_signs([1, *cancels, *tails, sqrt(overflow), overflow / 2])
    if name == "gelu_tanh":
        inner = _inputs_giving(gelu_argument, [abs(point) for point in exponential])
        return _both_signs([1, *inner, gmpy2.cbrt(overflow), sqrt(overflow), overflow / 2])
    return _both_signs([1])


def _both_signs(points: Iterable[Any]) -> list[Any]:
    return [sign * point for point in points for sign in (1, -1)]


def _inputs_giving(function: Callable[[Any], Any], results: list[Any], low: int = 0) -> list[Any]:
    """Bisect a function that is monotonic on [low, 1024]."""
    found = []
    for result in results:
        left, right = mpfr(low), mpfr(1024)
        starts_below = function(left) < result
        for _ in range(72):
            middle = (left + right) / 2
            if (function(middle) < result) == starts_below:
                left = middle
            else:
                right = middle
        found.append(left)
    return found
