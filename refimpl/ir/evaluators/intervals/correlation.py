"""Keeping an uncertain value the same wherever it is used.

Intervals forget that the two E in (E - 1) / (E + 1) are one number, so its error would count twice
where in truth it cancels. So a sum, product or quotient is also kept as a linear function of the
uncertain values behind it, as in affine arithmetic. It lies both in that and in its interval.
"""

from functools import reduce

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.bits import Array
from refimpl.formats import F64
from refimpl.ir.evaluators.intervals.licence import Move
from refimpl.ir.evaluators.intervals.values import Interval, Linear, Summand, Unknown
from refimpl.ir.opcodes import Opcode
from refimpl.ops.truth import ulp_of

_LINEAR = (Opcode.ADD, Opcode.SUB, Opcode.NEG, Opcode.MUL, Opcode.DIV, Opcode.FMA, Opcode.MAD)
_MOST_TERMS = 4
_SLACK = 2.0**-48  # for the rounding of float64 here, relatively


def correlated(move: Move, result: Interval, operands: list[Interval], errs: Array) -> Interval:
    """A step's result, less what it cannot be. `errs` is where the step has its own error."""
    opcode, licence = move.operation.opcode, move.licence
    if opcode not in _LINEAR or move.fmt is F64 or not licence.lands:
        return result._replace(linear=None)
    forms = [_of_operand(x, move) for x in operands]
    unknowns = [term.unknown for form in forms for term in form.terms]
    if not unknowns:
        return result._replace(linear=_of_ends(result.unrounded or result))
    if opcode in (Opcode.ADD, Opcode.SUB):
        form = _sum(forms[0], _scaled(forms[1], -1.0) if opcode is Opcode.SUB else forms[1])
    elif opcode is Opcode.NEG:
        form = _scaled(forms[0], -1.0)
    else:
        form = _product(forms[0], _reciprocal(forms[1]) if opcode is Opcode.DIV else forms[1])
    if forms[2:]:
        form = _sum(_with_error(form, move, operands, errs), forms[2])
    if opcode is not Opcode.NEG:
        form = _with_error(form, move, operands, errs)
    if len(set(unknowns)) < len(unknowns):
        result = _narrowed(result, form, move)
    return result._replace(linear=_shortened(form))


def _of_ends(x: Interval) -> Linear:
    return Linear((x.low + x.high) / 2, (x.high - x.low) / 2)


def _of_operand(x: Interval, move: Move) -> Linear:
    """A product that may be fused is not one value: one use may get it rounded, and another not."""
    form = x.linear or _of_ends(x.unrounded or x)
    if not (x.linear or x.unrounded or x.low is x.high):
        form = Linear(form.middle, np.zeros(1), (Summand(Unknown(x), form.rest),))
    return form._replace(rest=form.rest + move.fmt.smallest_normal * move.licence.flushes_operands)


def _radius(form: Linear) -> Array:
    return reduce(np.add, (np.abs(term.factor) for term in form.terms), form.rest)


def _scaled(form: Linear, by: Array | float) -> Linear:
    terms = tuple(Summand(unknown, factor * by) for unknown, factor in form.terms)
    return Linear(form.middle * by, form.rest * np.abs(by), terms)


def _sum(a: Linear, b: Linear) -> Linear:
    factors = dict(a.terms)
    for unknown, factor in b.terms:
        factors[unknown] = factors[unknown] + factor if unknown in factors else factor
    rest = a.rest + b.rest + _SLACK * (np.abs(a.middle) + np.abs(b.middle))
    return Linear(a.middle + b.middle, rest, tuple(map(Summand._make, factors.items())))


def _product(a: Linear, b: Linear) -> Linear:
    form = _sum(_scaled(a, b.middle), _scaled(b, a.middle))
    return Linear(a.middle * b.middle, form.rest + _radius(a) * _radius(b), form.terms)


def _reciprocal(b: Linear) -> Linear:
    """Its tangent at the middle, and the most that 1 / x strays from that."""
    radius, size = _radius(b), np.abs(b.middle)
    stray = np.where(radius < size, (radius / size) ** 2 / (size - radius), np.inf)
    tangent = _scaled(b, -1 / b.middle**2)
    return Linear(1 / b.middle, tangent.rest + stray, tangent.terms)


def _with_error(form: Linear, move: Move, operands: list[Interval], errs: Array) -> Linear:
    licence, fmt, size = move.licence, move.fmt, np.abs(form.middle) + _radius(form)
    if licence.reach is None:
        error = ulp_of(size, fmt) * (0.5 if licence.roundings == ("rte",) else 1.0)
    else:
        error = np.maximum(*licence.reach([x.low for x in operands], size))
    error = error + fmt.smallest_normal * (licence.flushes_results or licence.must_flush)
    return form._replace(rest=np.where(size < fmt.largest, form.rest + error * errs, np.inf))


def _narrowed(result: Interval, form: Linear, move: Move) -> Interval:
    radius = _radius(form)
    low = widen(narrow(form.middle - radius, move.fmt, "rtp"))
    high = widen(narrow(form.middle + radius, move.fmt, "rtn"))
    is_sure = (low <= high) & (low <= result.high) & (high >= result.low) & ~result.is_unusual
    # A zero is left as it is, since its sign is not followed here.
    low = np.where(is_sure & (low > result.low) & (low != 0), low, result.low)
    high = np.where(is_sure & (high < result.high) & (high != 0), high, result.high)
    return result._replace(low=low, high=high)


def _shortened(form: Linear) -> Linear:
    """The earliest terms join the rest."""
    early, late = form.terms[:-_MOST_TERMS], form.terms[-_MOST_TERMS:]
    return Linear(form.middle, _radius(form._replace(terms=early)), late)
