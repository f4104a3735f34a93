"""A schedule run on `balls` at one precision, and what comes of each lane as float64 numbers."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from refimpl.formats import Format
from refimpl.ops.deferred import flint, mp
from refimpl.ops.formulas import balls
from refimpl.ops.formulas.balls import Number, Real, exact, from_ball, from_float, total
from refimpl.ops.formulas.far import Far, UndecidedError, as_ball
from refimpl.ops.formulas.terms import Grid, Schedule, Term, in_order
from refimpl.ops.op import Op
from refimpl.ops.precise import FAR, precisely
from refimpl.ops.wide.digits import HAIR

_ARB = threading.RLock()  # its precision is one setting for the whole process
_OUT_OF_REACH = 4000  # binades; no format comes near
_ROUGH = 160  # bits of accuracy that two float64 numbers nearly do justice to
_GUARD = 32  # bits of a user's function that are not trusted


@contextmanager
def precision(bits: int) -> Iterator[None]:
    with _ARB, np.errstate(all="ignore"):
        before, flint.ctx.prec = flint.ctx.prec, bits
        try:
            yield
        finally:
            flint.ctx.prec = before


def constants(terms: Sequence[Term]) -> dict[Term, Any]:
    """The values of terms that do not vary."""
    found: dict[Term, Any] = {}
    for each in in_order(terms):
        if each.arguments:
            found[each] = apply(each, [[found[part]] for part in each.arguments])[0]
        elif each.kind != "constant":
            found[each] = from_ball(flint.arb.pi()) if each.kind == "pi" else None
        elif isinstance(each.detail, float):
            found[each] = each.detail
        else:
            found[each] = exact(flint.fmpq(*each.detail.as_integer_ratio()))
    return {each: found[each] for each in terms}


def run(schedule: Schedule, fixed: dict[Term, Any], operands: Sequence[list[Any]]) -> list[Any]:
    size = len(operands[0])
    return schedule.run(operands, {term: [value] * size for term, value in fixed.items()}, apply)


def apply(step: Term, columns: list[list[Any]]) -> list[Any]:
    rows = zip(*columns, strict=True)
    if step.kind == "where":
        return [None if test is None else p if test else q for test, p, q in rows]
    if step.kind in ("and", "or"):
        decides = step.kind == "or"
        return [decides if decides in row else None if None in row else not decides for row in rows]
    compute = _STEPS[step.kind]
    if step.detail is not None:
        compute = partial(compute, step.detail)
    results = []
    for row in rows:
        try:
            results.append(None if None in row else compute(*row))
        except UndecidedError:
            results.append(None)
    return results


def _round_to(grid: Grid, u: Number) -> Number:
    fmt, rounding = grid
    if isinstance(u, float):
        return math.nan if fmt and not fmt.has_infinity and math.isinf(u) else u
    is_negative, size = balls.sign(u) < 0, balls.absolute(u)
    assert isinstance(size, Real)
    if rounding in ("rtp", "rtn"):
        rounding = "rtz" if is_negative == (rounding == "rtp") else "outward"
    if fmt:
        result = _to_float(size, fmt, rounding)
    elif size.rest is not None and _lower(size) > flint.arb(2) ** flint.ctx.prec:
        result = balls.add(size, from_ball(flint.arb(0, 1)))
    else:
        result = exact(flint.fmpq(_to_whole(size, rounding)))
    return balls.negate(result) if is_negative else result


def _lower(size: Real) -> Any:
    value = total(size)
    is_huge = isinstance(value, Far) and not value.is_tiny
    return (value.bound if is_huge else as_ball(value)).abs_lower()


def _to_whole(size: Number, rounding: str) -> Any:
    if rounding in ("rtz", "outward"):
        whole, is_whole = balls.floor(size)
        return whole + int(rounding == "outward" and not is_whole)
    whole, is_tie = balls.floor(balls.add(size, from_float(0.5)))
    return whole - int(is_tie and rounding == "rte" and whole % 2 == 1)


def _to_float(size: Real, fmt: Format, rounding: str) -> Number:
    mantissa, exponent = _lower(size).man_exp()
    binade = max(int(exponent) + mantissa.bit_length() - 1 if mantissa else fmt.emin, fmt.emin)
    if binade <= fmt.emax:
        # Just over a power of two, the lower bound is in the binade below.
        try:
            binade += balls.order(size, exact(flint.fmpq(2) ** (binade + 1))) >= 0
        except UndecidedError:
            if rounding != "rte":
                raise
        gap = flint.fmpq(2) ** (binade - fmt.fraction_bits)
        result = _to_whole(balls.divide(size, exact(gap)), rounding) * gap
        if result <= flint.fmpq(*fmt.largest.as_integer_ratio()):
            return exact(result)
    if rounding == "rtz":
        return from_float(fmt.largest)
    return math.inf if fmt.has_infinity else math.nan


def _opaque(op: Op, *operands: Number) -> Number:
    """A user's function has no error bound, so it is taken to be smooth across one ball."""
    bits = flint.ctx.prec
    with mp.context(precision=bits + _GUARD) as context:
        points = [[to_mpfr(u, side) for u in operands] for side in (-1, 1)]
        results = []
        for point in points[: 1 + (points[0] != points[1])]:
            context.clear_flags()
            value = precisely(op, point)
            if mp.is_regular(value):
                mantissa, exponent = map(int, value.as_mantissa_exp())
                ball = flint.arb((mantissa, exponent))
                results.append(ball * flint.arb(1, (int(context.inexact), -bits)))
            elif (context.overflow or context.underflow) and not mp.is_nan(value):
                side = -1 if mp.is_signed(value) else 1
                results.append(Far(flint.arb((side, FAR if value else -FAR)), not value))
            else:
                results.append(float(value))
    first, last = results[0], results[-1]
    if isinstance(first, float) or isinstance(last, float):
        if repr(first) != repr(last):
            raise UndecidedError
        return float(first)
    if isinstance(first, Far) and isinstance(last, Far) and first.bound == last.bound:
        return from_ball(first)
    return from_ball(first if first is last else as_ball(first).union(as_ball(last)))


def from_mpfr(x: Any) -> Number:
    x = mp.mpfr(x, 1) if isinstance(x, int | float) else x
    return exact(flint.fmpq(*map(int, x.as_integer_ratio()))) if mp.is_regular(x) else float(x)


def has_bits(u: Number | bool, bits: int) -> bool:
    """Whether so many of its bits are known, or else that it is far outside every format."""
    if not isinstance(u, Real):
        return True
    found = enclose(u)
    return found is not NOTHING and (
        abs(found.exponent) == FAR or total(u).rel_accuracy_bits() > bits
    )


def to_mpfr(u: Number | bool, side: int = 0) -> Any:
    """The middle of a number's ball, or the end on one `side`. An exact one stays exact."""
    if not isinstance(u, Real):
        return mp.mpfr(float(u))
    if u.rest is None and int(u.anchor.q).bit_count() == 1:
        ratio = mp.mpq(int(u.anchor.p), int(u.anchor.q))
        return mp.mpfr(ratio, max(mp.get_context().precision, u.anchor.p.bit_length()))
    value = total(u)
    if isinstance(value, Far):
        if side:
            raise UndecidedError
        value = value.bound
    mantissa, exponent = map(int, (value.mid() + side * 2 * value.rad()).mid().man_exp())
    if side and abs(exponent) > FAR:
        raise UndecidedError
    return mp.mpfr(mantissa) * mp.exp2(max(-FAR, min(exponent, FAR)))


_STEPS: dict[str, Callable[..., Any]] = {**balls.STEPS, "round": _round_to, "opaque": _opaque}


class Enclosure(NamedTuple):
    """The true value is (high + low + d) * 2^exponent, for some d from `below` to `above`."""

    high: float
    low: float = 0.0
    below: float = 0.0
    above: float = 0.0
    exponent: int = 0


NOTHING = Enclosure(0.5, 0.0, math.nan, math.nan)


def enclose(u: Number | bool | None) -> Enclosure:
    if not isinstance(u, Real):
        return NOTHING if u is None else Enclosure(float(u))
    try:
        value = total(u)
    except UndecidedError:
        return NOTHING
    ball = value.bound if isinstance(value, Far) else value
    accuracy = ball.rel_accuracy_bits()
    if accuracy < 2:
        return NOTHING
    mantissa, exponent = map(int, ball.mid().man_exp())
    length = mantissa.bit_length()
    exponent += length
    if isinstance(value, Far) or abs(exponent) > _OUT_OF_REACH:
        is_far = abs(exponent) > _OUT_OF_REACH
        is_far &= not isinstance(value, Far) or value.is_tiny == (exponent < 0)
        far = Enclosure(0.5 if mantissa > 0 else -0.5, exponent=FAR if exponent > 0 else -FAR)
        return far if is_far else NOTHING
    high = mantissa / (1 << length)
    if not u.anchor and accuracy < _ROUGH:
        left = (mantissa << 53) - (int(high * 2.0**53) << length)
        width = max(2.0 ** (1 - accuracy), 2.0**-105)
        return Enclosure(high, left / (1 << length + 53), -width, width, exponent)
    # The anchor's own bits are taken off exactly, so that a hair beside it is not lost.
    scale = flint.fmpq(2) ** -exponent
    left = u.anchor * scale - flint.fmpq(*high.as_integer_ratio())
    rest = flint.arb(0) if u.rest is None else u.rest * scale
    low = float(as_ball(rest) + left if left else as_ball(rest))
    low = low if abs(low) > HAIR else 0.0
    left -= flint.fmpq(*low.as_integer_ratio())
    return Enclosure(high, low, *_ends(rest + left if left else rest), exponent)


def _ends(rest: Any) -> tuple[float, float]:
    """Float64 bounds on a small number. A hair stands for any end that is smaller still."""
    if isinstance(rest, Far):
        near, far = _ends(rest.bound)
        return (HAIR, far) if near > 0 else (near, -HAIR)
    below, above = (
        float(end) * (1 + outward * 2.0**-50) if abs(end) > HAIR else float(end.sgn()) * HAIR
        for end, outward in (
            (rest.lower(), -1 if rest > 0 else 1),
            (rest.upper(), -1 if rest < 0 else 1),
        )
    )
    return below, above
