"""How far a term can stray, in the complex plane, around each piece of its operand.

Over a piece on which no test changes its answer, a term is one analytic function. A bound on that
function in a disc much wider than the piece says how closely a polynomial follows it.

Callers silence NumPy's floating-point warnings.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from refimpl.bits import Array
from refimpl.ops.formulas.estimates import ROUNDING, SMALLER, Estimate, on_grid
from refimpl.ops.formulas.evaluation import Evaluator
from refimpl.ops.formulas.functions import FUNCTIONS
from refimpl.ops.formulas.terms import Grid, Term
from refimpl.ops.pieces.slopes import SLOPES, gap

# Radii are rounded to nearest. They are widened by this wherever that could change an answer.
OUTWARD = 1 + 2.0**-20
_UNDERFLOW = 2.0**-1000
_BEYOND_REACH = (
    2.0**-700
)  # more than a function's estimate is off by, where it has all but died out


class Disc(NamedTuple):
    """For each piece and each trial, the term is analytic and within `radius` of `centre`.

    A radius of inf or NaN says nothing. A test's centre is 0 or 1.
    """

    centre: Array  # real, one a piece
    radius: Array  # a row for each trial. In the first, the operand's disc just covers the piece

    @property
    def on_piece(self) -> Array:
        return np.asarray(self.radius[0] * OUTWARD)


def disc_of(evaluator: Evaluator, operand: Disc, pinned: Mapping[Term, Disc]) -> Disc:
    """With the `pinned` steps taken for constants that lie in these discs."""

    def apply(step: Term, arguments: list[Disc]) -> Disc:
        details = () if step.detail is None else (step.detail,)
        return pinned.get(step) or _STEPS[step.kind](*details, *arguments)

    fixed = {term: _constant(found) for term, found in evaluator.constants.items()}
    return evaluator.schedule.run([operand], fixed, apply)


def absolute_error(u: Estimate) -> Array:
    """Inf where nothing is known. Infinities and NaN are true, and so have none."""
    size = np.abs(u.value, dtype=np.float64)
    error = np.where(size < np.inf, size * (2 * u.error), 0.0)
    if u.flags is None:
        return error
    return np.where(u.flags == 0, error, np.where(u.flags == SMALLER, 2 * size, np.inf))


def _constant(u: Estimate) -> Disc:
    return Disc(u.value.astype(np.float64), absolute_error(u)[None])


def _decided(value: Array, is_known: Array) -> Disc:
    """A value that is the same over the whole piece, and so in any disc around it."""
    return Disc(value.astype(np.float64), np.where(is_known, 0.0, np.inf)[None])


def _rounding(centre: Array) -> Array:
    return np.asarray(np.abs(centre) * ROUNDING + _UNDERFLOW)


def _add(p: Disc, q: Disc) -> Disc:
    centre = p.centre + q.centre
    return Disc(centre, p.radius + (q.radius + np.abs(centre) * ROUNDING))


def _negate(u: Disc) -> Disc:
    return Disc(-u.centre, u.radius)


def _multiply(p: Disc, q: Disc) -> Disc:
    centre = p.centre * q.centre
    moved = p.radius * (np.abs(q.centre) + q.radius)
    return Disc(centre, moved + (np.abs(p.centre) * q.radius + _rounding(centre)))


def _divide(p: Disc, q: Disc) -> Disc:
    centre = p.centre / q.centre
    moved = p.radius + ((np.abs(centre) + _UNDERFLOW) * q.radius + _UNDERFLOW)
    return Disc(centre, moved / gap(np.abs(q.centre), q.radius * OUTWARD) + _rounding(centre))


def _function(name: str, u: Disc) -> Disc:
    own, radius = FUNCTIONS[name], u.radius * OUTWARD
    centre = own.estimate(u.centre)
    moved = (SLOPES[name](u.centre, radius) + _UNDERFLOW) * radius
    if not radius.all():  # a constant, such as the 0 of sqrt(relu(x)), may lie on a singularity
        moved = np.where(radius == 0, 0.0, moved)
    return Disc(centre, moved + (np.abs(centre) * (2 * own.margin) + _BEYOND_REACH))


def _has_one_sign(u: Disc) -> Array:
    return np.asarray((np.abs(u.centre) > u.on_piece) | ((u.on_piece == 0) & ~np.isnan(u.centre)))


def _size(u: Disc) -> Disc:
    return Disc(np.abs(u.centre), np.where(_has_one_sign(u), u.radius, np.inf))


def _power(base: Disc, exponent: Disc) -> Disc:
    size = _function("exp", _multiply(_function("log", _size(base)), exponent))
    parity = np.where(exponent.on_piece == 0, exponent.centre % 2, np.nan)
    sign = np.select([(base.centre > 0) | (parity == 0), parity == 1], [1.0, -1.0], np.nan)
    return Disc(size.centre * sign, size.radius * np.abs(sign))


def _round_to(grid: Grid, u: Disc) -> Disc:
    reach = u.on_piece + np.abs(u.centre) * ROUNDING * (u.on_piece != 0)
    low, high = on_grid(u.centre - reach, grid), on_grid(u.centre + reach, grid)
    return _decided(low, (low == high) & (np.signbit(low) == np.signbit(high)) & (reach < np.inf))


def _remainder(p: Disc, q: Disc) -> Disc:
    return _add(p, _negate(_multiply(q, _round_to(Grid(None, "rtz"), _divide(p, q)))))


def _compare(relation: np.ufunc) -> Callable[[Disc, Disc], Disc]:
    def compare(p: Disc, q: Disc) -> Disc:
        reach = p.on_piece + q.on_piece
        is_apart = np.abs(p.centre - q.centre) > reach
        return _decided(relation(p.centre, q.centre), is_apart | (reach == 0))

    return compare


def _test(predicate: np.ufunc) -> Callable[[Disc], Disc]:
    return lambda u: _decided(predicate(u.centre), u.on_piece < np.inf)


def _connective(join: np.ufunc, decides: bool) -> Callable[[Disc, Disc], Disc]:
    def connect(p: Disc, q: Disc) -> Disc:
        first, second = p.on_piece == 0, q.on_piece == 0
        is_known = (first & (second | (p.centre == decides))) | (second & (q.centre == decides))
        return _decided(join(p.centre, q.centre), is_known)

    return connect


def _where(test: Disc, p: Disc, q: Disc) -> Disc:
    mask = test.centre != 0
    if mask.any():
        q = Disc(np.where(mask, p.centre, q.centre), np.where(mask, p.radius, q.radius))
    return Disc(q.centre, q.radius + test.radius)


_STEPS: dict[str, Callable[..., Disc]] = {
    "add": _add,
    "mul": _multiply,
    "div": _divide,
    "neg": _negate,
    "abs": _size,
    "pow": _power,
    "fmod": _remainder,
    "function": _function,
    "round": _round_to,
    "less": _compare(np.less),
    "equal": _compare(np.equal),
    "isnan": _test(np.isnan),
    "isinf": _test(np.isinf),
    "signbit": lambda u: _decided(np.signbit(u.centre), _has_one_sign(u)),
    "not": _test(np.logical_not),
    "and": _connective(np.logical_and, decides=False),
    "or": _connective(np.logical_or, decides=True),
    "where": _where,
}
