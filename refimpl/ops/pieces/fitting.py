"""Pieces of an op's f32 inputs, whose true values are a product of two small matrices."""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from refimpl.bits import Array
from refimpl.ops.formulas.evaluation import Evaluator
from refimpl.ops.formulas.lowering import term_of
from refimpl.ops.op import Op
from refimpl.ops.pieces.interpolation import Places, interpolate

ROW = 1 << 12

_COUNTS = (2, 4, 6, 8)  # of coefficients. NumPy multiplies slowly by a matrix of one row
_BLOCK = 1 << 11  # pieces whose temporaries stay in cache


@dataclass(frozen=True)
class Pieces:
    doubt: Array  # for each piece, no value is farther from the truth. Inf if nothing is known
    coefficients: Array
    basis: Array

    def values(self, rows: slice, out: Array) -> None:
        """Fill a row of `out` for each of these pieces."""
        np.matmul(self.coefficients[rows], self.basis, out=out)


@lru_cache(maxsize=64)
def evaluator_of(op: Op) -> Evaluator | None:
    root = term_of(op)
    return Evaluator(root) if root else None


@np.errstate(all="ignore")
def fit(op: Op, firsts: Array, width: int) -> Pieces | None:
    """For `width` bit patterns from each of `firsts`, which are multiples of that power of two.

    None if nothing is known of the op's form.
    """
    if not (evaluator := evaluator_of(op)):
        return None
    coefficients, doubt = interpolate(evaluator, Places.of(firsts, width), _COUNTS)
    return Pieces(doubt, coefficients, _powers(width)[: coefficients.shape[1]])


@np.errstate(all="ignore")
def polynomials(op: Op, firsts: Array, width: int) -> tuple[Array, Array] | None:
    """As `fit`: each piece's coefficients, lowest power first, and its doubt.

    The variable is t = (pattern - first - width / 2) / (width / 2).
    """
    if not (evaluator := evaluator_of(op)):
        return None
    coefficients, doubt = np.empty((firsts.size, _COUNTS[-1])), np.empty(firsts.size)
    for start in range(0, firsts.size, _BLOCK):
        block = slice(start, start + _BLOCK)
        places = Places.of(firsts[block], width)
        coefficients[block], doubt[block] = interpolate(evaluator, places, _COUNTS[-1:])
    return coefficients, doubt


@cache
def _powers(width: int) -> Array:
    t = np.arange(width) * (2 / width) - 1
    return np.vander(t, _COUNTS[-1], increasing=True).T.copy()
