"""The circular functions and their inverses."""

import math
from typing import Any

from refimpl.formats import F32, F64
from refimpl.ops.catalogue import shorthand
from refimpl.ops.catalogue.landmarks import Landmarks, mirrored
from refimpl.ops.catalogue.shorthand import BELOW, PAST_X, SHORT_OF_X, UNIT, real
from refimpl.ops.deferred import mp
from refimpl.ops.op import CANCELS, Asymptote, Formula, Leeway, Op

# The inputs that come closest to a multiple of pi/2 (Muller, Elementary Functions).
_HARDEST_REDUCTION = {F32: 16367173 * 2.0**72, F64: 6381956970095103 * 2.0**797}
_HALF_TURN = (-math.pi / 2, math.pi / 2)
_UP_TO_ONE = mirrored(lambda at: [0.5, mp.sqrt(0.5), 1, *at.lost_beside_one])


def _angles(at: Landmarks) -> list[Any]:
    multiples = [mp.const_pi() / 4 * k for k in (*range(1, 17), *(2**n for n in range(5, 34, 2)))]
    large = [2**23, 2**24, 2**31, _HARDEST_REDUCTION.get(at.fmt, 1)]
    return [*multiples, *large, *at.lost_beside_one]


def _periodic(name: str, summary: str, asymptotes: tuple[Asymptote, ...], leeway: Leeway) -> Op:
    return real(
        name,
        summary,
        asymptotes=asymptotes,
        range=(-math.inf, math.inf) if Leeway.POLES in leeway else (-1.0, 1.0),
        turning_points=None,
        focus=((-math.pi, math.pi), (-100.0, 100.0)),
        thresholds=mirrored(_angles),
        leeway=leeway,
    )


ENTRIES = (
    _periodic("sin", "sine", SHORT_OF_X, Leeway.REDUCED),
    _periodic(
        "cos",
        "cosine",
        shorthand.near_zero(shorthand.CUBE_IS_LOST, BELOW, BELOW, level=1),
        Leeway.REDUCED,
    ),
    _periodic("tan", "tangent", PAST_X, Leeway.REDUCED | Leeway.POLES),
    real(
        "asin",
        "inverse sine",
        range=_HALF_TURN,
        asymptotes=PAST_X,
        focus=UNIT,
        thresholds=_UP_TO_ONE,
        formulas=(Formula("atan(x / sqrt(1 - x*x))", "atan(x / sqrt(1 - x^2))", CANCELS),),
        leeway=Leeway.ROUGH,
    ),
    real(
        "acos",
        "inverse cosine",
        range=(0.0, math.pi),
        focus=UNIT,
        thresholds=_UP_TO_ONE,
        leeway=Leeway.ROUGH,
    ),
    real(
        "atan",
        "inverse tangent",
        range=_HALF_TURN,
        asymptotes=SHORT_OF_X,
        thresholds=mirrored(
            lambda at: [
                mp.sqrt(2) - 1,
                1,
                mp.sqrt(2) + 1,
                at.whole,
                at.square_overflows,
                *at.lost_beside_one,
            ]
        ),
        leeway=Leeway.ROUGH,
    ),
)
