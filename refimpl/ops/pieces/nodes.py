"""The lanes of a piece at which a polynomial is fitted, and what that choice does to its error."""

from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np

from refimpl.bits import Array

UNIT_ROUNDOFF = 2.0**-53

_PLACES = 256  # nodes lie on so coarse a grid, which keeps their fractions short
# By Markov's inequality, a polynomial of degree 8 exceeds its greatest sample by less than this.
_SAMPLES, _BETWEEN_SAMPLES = 1 << 12, 1.02


class Nodes(NamedTuple):
    """A piece's lanes have t from -1 up to 1. The last three fields are bounds over all of them."""

    t: Array
    to_coefficients: Array  # takes a column of values at the nodes to a polynomial's coefficients
    product: float  # of the distances from a lane to each node
    lebesgue: float  # how many times over an error in those values may show in the polynomial
    rounding: float  # what `to_coefficients` loses, as a share of the greatest value


@cache
def chebyshev(count: int, width: int) -> Nodes:
    """Lanes near the zeros of a Chebyshev polynomial. A narrow piece may have too few."""
    places = min(width, _PLACES)
    ideal = (1 + np.cos(np.pi * (np.arange(count) + 0.5) / count)) * places / 2
    t = np.unique(np.minimum(np.rint(ideal), places - 1)) * 2 / places - 1
    matrix = np.array([_lagrange(node, t.tolist()) for node in t.tolist()], np.float64).T
    samples = np.linspace(-1, 1 - 2 / width, _SAMPLES)
    return Nodes(
        t,
        matrix,
        np.abs(samples - t[:, None]).prod(axis=0).max() * _BETWEEN_SAMPLES,
        np.abs(np.polynomial.polynomial.polyval(samples, matrix)).sum(axis=0).max()
        * _BETWEEN_SAMPLES,
        np.abs(matrix).sum() * (t.size + 3) * UNIT_ROUNDOFF,
    )


def _lagrange(node: float, nodes: list[float]) -> list[Fraction]:
    """The coefficients of the polynomial that is 1 at one node and 0 at the others."""
    found = [Fraction(1)]
    for other in (Fraction(each) for each in nodes if each != node):
        pairs = zip([Fraction(0), *found], [*found, Fraction(0)], strict=True)
        found = [(raised - other * own) / (Fraction(node) - other) for raised, own in pairs]
    return found
