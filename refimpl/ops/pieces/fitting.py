"""Pieces of an op's f32 inputs, whose true values are a product of two small matrices."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache

import numpy as np

from refimpl.bits import Array
from refimpl.ops.formulas.terms import Term, X, function
from refimpl.ops.op import Op
from refimpl.ops.pieces.forms import evaluator_of, form_of
from refimpl.ops.pieces.interpolation import interpolate
from refimpl.ops.pieces.nodes import UNIT_ROUNDOFF
from refimpl.ops.pieces.places import Places
from refimpl.ops.pieces.waves import LEVEL, TURNING_ERROR, Sum, angles, as_waves, turned

ROW = 1 << 12

_COUNTS = (2, 4, 6, 8)  # of coefficients. NumPy multiplies slowly by a matrix of one row
_BLOCK = 1 << 11  # pieces whose temporaries stay in cache
_FAST = 2.0**-9  # radians in half a piece, from which angle addition is better than a polynomial
_SINE, _COSINE, _TANGENT = (function(name, X) for name in ("sin", "cos", "tan"))


@dataclass(frozen=True)
class Pieces:
    """No value v is farther from the truth than its piece's doubt, plus `steepness` * v^2."""

    doubt: Array  # inf where nothing is known
    coefficients: Array  # a row for each piece
    basis: Array  # a column for each lane of a piece
    divisor: "Pieces | None" = None
    steepness: float = 0.0

    @cached_property
    def ends(self) -> Array:
        """For each piece, a number under all of its values and one over them all."""
        if self.divisor or not (self.basis[0] == 1).all():
            return np.array([[-np.inf], [np.inf]]).repeat(self.doubt.size, axis=1)
        level, sizes = self.coefficients[:, 0], np.abs(self.coefficients.T, order="C")
        # No entry of the basis is over 1 in size.
        reach = sizes[1:].sum(axis=0) + sizes.sum(axis=0) * (2 * len(sizes) * UNIT_ROUNDOFF)
        return np.stack([level - reach, level + reach])

    def values(self, rows: slice, out: Array) -> None:
        """Fill a row of `out` for each of these pieces."""
        np.matmul(self.coefficients[rows], self.basis, out=out)
        if self.divisor:
            out /= self.divisor.coefficients[rows] @ self.divisor.basis


@np.errstate(all="ignore")
def fit(op: Op, firsts: Array, width: int) -> Pieces | None:
    """For `width` bit patterns from each of `firsts`, which are multiples of that power of two.

    None if nothing is known of the op's form. A sine of large inputs needs all in one binade.
    """
    if not (root := form_of(op)):
        return None
    places = Places.of(firsts, width)
    if root is _TANGENT and _fast(_SINE, places):
        return _tangent(places)
    return _of_term(root, places)


@np.errstate(all="ignore")
def polynomials(op: Op, firsts: Array, width: int) -> tuple[Array, Array] | None:
    """As `fit`: each piece's coefficients, lowest power first, and its doubt.

    The variable is t = (pattern - first - width / 2) / (width / 2).
    """
    if not (root := form_of(op)):
        return None
    coefficients, doubt = np.empty((firsts.size, _COUNTS[-1])), np.empty(firsts.size)
    for start in range(0, firsts.size, _BLOCK):
        block = slice(start, start + _BLOCK)
        places = Places.of(firsts[block], width)
        coefficients[block], doubt[block] = interpolate(evaluator_of(root), places, _COUNTS[-1:])
    return coefficients, doubt


def _of_term(root: Term, places: Places) -> Pieces:
    if (fast := _fast(root, places)) and (waves := as_waves(root, fast)):
        return _of_waves(waves, places)
    coefficients, doubt = interpolate(evaluator_of(root), places, _COUNTS)
    return Pieces(doubt, coefficients, _powers(places.width)[: coefficients.shape[1]])


def _fast(root: Term, places: Places) -> frozenset[Term]:
    """The sines and cosines to take as waves."""
    if not (angles(root) and places.are_evenly_spaced):
        return frozenset()
    half = abs(places.half[0])
    return frozenset(each for each, (rate, _) in angles(root).items() if abs(rate) * half > _FAST)


def _of_waves(waves: Sum, places: Places) -> Pieces:
    """With a at a piece's first lane, sin(a + b) is sin a cos b + cos a sin b; and so for cos."""
    step = places.step[0]
    firsts, lanes = (places.middle - places.half) / step, np.arange(places.width)
    columns, rows = [], []
    doubt, size = np.zeros((2, firsts.size))
    for wave, amplitude in waves.items():
        counts = _COUNTS if amplitude.varies else (1,)
        own, error = interpolate(evaluator_of(amplitude), places, counts)
        powers, most = _powers(places.width)[: own.shape[1]], np.abs(own).sum(axis=1)
        doubt, size = doubt + error, size + most
        if wave == LEVEL:
            columns.append(own)
            rows.append(powers)
            continue
        cosine, sine = turned(wave.rate * Fraction(step), firsts)
        at_first = (sine, cosine) if wave.is_sine else (cosine, -sine)
        columns += [own * each[:, None] for each in at_first]
        rows += [powers * each for each in turned(wave.rate * Fraction(step), lanes)]
        doubt += most * (3 * TURNING_ERROR)  # |sin| + |cos| is at most sqrt(2), in a and in b
    basis = np.concatenate(rows)
    doubt += size * ((len(basis) + 2) * UNIT_ROUNDOFF)
    return Pieces(doubt, np.concatenate(columns, axis=1), basis)


def _tangent(places: Places) -> Pieces:
    """Errors of e in the sine and the cosine turn the angle by at most sqrt(2) e.

    The tangent's slope is 1 + tan^2, and hardly changes over so small a turn, since no f32 is
    within 2^-30 of a pole.
    """
    sine, cosine = _of_term(_SINE, places), _of_term(_COSINE, places)
    turn = 1.5 * max(sine.doubt.max(), cosine.doubt.max()) + UNIT_ROUNDOFF
    return Pieces(np.full(sine.doubt.size, turn), sine.coefficients, sine.basis, cosine, turn)


@lru_cache(maxsize=4)
def _powers(width: int) -> Array:
    t = np.arange(width) * (2 / width) - 1
    return np.vander(t, _COUNTS[-1], increasing=True).T.copy()
