"""Intervals as a `Domain`: a float register holds an `Interval`, and any other `Patterns`.

While a register's bits are certain in every lane it is a plain array, and NumPy does the work.
"""

from dataclasses import dataclass, field
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from refimpl.arithmetic import Arithmetic, narrow, widen
from refimpl.arithmetic.rounding import TO_WHOLE
from refimpl.bits import Array, as_uint
from refimpl.formats import F32, F64, Format, get_format
from refimpl.ir.evaluators.intervals import floats, integers, packing
from refimpl.ir.evaluators.intervals.correlation import correlated
from refimpl.ir.evaluators.intervals.integers import Patterns, either_pattern, width_of
from refimpl.ir.evaluators.intervals.licence import Latitude, Licence, Move, Why
from refimpl.ir.evaluators.intervals.regrouping import loosened, regrouped
from refimpl.ir.evaluators.intervals.values import Interval, beside, either, first_cause
from refimpl.ir.evaluators.numpy.defined_functions import DEFINED
from refimpl.ir.evaluators.numpy.table import TABLE
from refimpl.ir.evaluators.paths.domain import Domain, Lanes
from refimpl.ir.opcodes import COMPARISONS, EXACT_COMPARISONS, SUMS, Family, Opcode
from refimpl.ir.routine import U64, DType, Operation, Routine, kind_of

_CHOOSE_A_WHOLE_NUMBER = (
    *(Opcode.FLOOR, Opcode.CEIL, Opcode.TRUNC, Opcode.ROUND_EVEN, Opcode.ROUND_AWAY),
    Opcode.TO_INT,
)


class Opening(NamedTuple):
    """A step after which a value may be anything."""

    operation: Operation
    why: Why
    fmt: Format | None = None


@dataclass
class Intervals(Domain):
    """With `regroups`, steps may also be reordered wherever their licence says so.

    With `only`, each of the first lanes has just one operation that uses its licence, or that is
    regrouped; with `all_but` too, just one that does not. That shows how much of an interval's
    width is due to it.
    """

    code: Routine
    latitude: Latitude
    openings: list[Opening] = field(default_factory=list)  # cause n is the nth, from 1
    regroups: bool = False
    only: Array | None = None
    all_but: bool = False

    def alone(self, origin: int) -> "Intervals":
        only = None if self.only is None else self.only[[origin]]
        return Intervals(self.code, self.latitude, [], self.regroups, only, self.all_but)

    def number_of(self, operation: Operation, fmt: Format | None, why: Why) -> int:
        if (opening := Opening(operation, why, fmt)) not in self.openings:
            self.openings.append(opening)
        return self.openings.index(opening) + 1

    def ways(self, condition: Lanes) -> tuple[Array, Array]:
        if not isinstance(condition, Patterns):
            return np.atleast_1d(condition), ~np.atleast_1d(condition)
        is_open = condition.cause != 0
        return condition.high.any(axis=0) | is_open, ~condition.low.all(axis=0) | is_open

    def address(self, value: Lanes) -> tuple[Array, Array]:
        if isinstance(value, Patterns):
            return value.least_as(U64), ~value.is_point
        return value, np.zeros(1, bool)

    def merged(self, first: Lanes, in_first: Array, second: Lanes, in_second: Array) -> Lanes:
        if _is_plain(first) and _is_plain(second):
            a, b = as_uint(first), as_uint(second)
            if not (in_first & in_second & (a != b)).any():
                return np.where(in_first, a, b).view(first.dtype)
        first, second = lifted(first), lifted(second)
        join = either if isinstance(first, Interval) else either_pattern
        return join(first, in_first, second, in_second)

    def halves(self, operation: Operation, result: Lanes) -> tuple[Array, Lanes, Lanes] | None:
        """A whole number that may be one of two. Kernels reduce their arguments by it, and later
        undo that, which works out only if it is the same one both times."""
        opcode = operation.opcode
        if _is_plain(result) or opcode not in (*_CHOOSE_A_WHOLE_NUMBER, *SUMS):
            return None
        if isinstance(result, Patterns):
            low, high = result.numbers(operation.attributes.signed)
            low, high = low.min(axis=0)[None], high.max(axis=0)[None]
            where = (high - low == 1)[0]
            cases: list[Lanes] = [Patterns.wrapping(x, x, result.width) for x in (low, high)]
        else:
            where = result.high - result.low == 1
            if opcode in SUMS:  # with a number so large that it leaves no fraction
                fmt = get_format(self.code.type_of(operation))
                where &= np.abs(result.low) >= 2.0**fmt.fraction_bits
            ends = result.low, result.high
            cases = [Interval(x, x, result.nan, chain=result.chain) for x in ends]
        where = where & (result.cause == 0)
        return (where, cases[0], cases[1]) if where.any() else None

    def sides(self, operation: Operation, x: Lanes, y: Lanes) -> tuple[Array, Lanes, Lanes] | None:
        """The floats on each side of one that is certain."""
        if not (isinstance(x, Interval) and operation.opcode.is_step) or self.regroups:
            return None
        y, fmt = lifted(y), get_format(self.code.dtypes[operation.operands[0]])
        where = y.is_point & (x.low <= y.low) & (y.low <= x.high) & ~x.is_point
        if not (where := where & (x.cause == 0) & (y.cause == 0)).any():
            return None
        fmt = fmt if self.latitude(operation, fmt, fmt).lands else F32
        return where, *beside(x, y.low, fmt)

    def apply(self, operation: Operation, dtype: DType, origins: Array, *operands: Lanes) -> Lanes:
        opcode = operation.opcode
        is_free = np.ones(1, bool) if self.only is None else self.only[origins] == operation
        is_free = is_free != self.all_but
        if opcode is Opcode.UNDEFINED:
            return self._undefined(operation, is_free, *operands)
        if opcode is Opcode.SELECT:
            holds, fails = self.ways(operands[0])
            return self.merged(operands[1], holds, operands[2], fails)
        if opcode.family is Family.EXACT and all(map(_is_plain, operands)):
            return TABLE[opcode](None, operation, dtype, *operands)
        if opcode.family is Family.EXACT:
            return _settled(self._exact(operation, dtype, *map(lifted, operands)), dtype)
        source = self.code.dtypes[operation.operands[0]]
        types = [get_format(each) if kind_of(each) == "f" else None for each in (source, dtype)]
        first, fmt = types[0] or types[1] or F64, types[1] or types[0] or F64
        number_of = partial(self.number_of, operation, fmt)
        move = Move(operation, first, fmt, self.latitude(operation, first, fmt), number_of)
        if opcode is Opcode.COPYSIGN and _is_plain(operands[1]):  # even a NaN's sign is known
            operands = (operands[0], np.copysign(1.0, widen(np.asarray(operands[1]))))
        numbers = {id(x): _as_numbers(x, operation) for x in operands}  # so x * x is a square
        values = [numbers[id(x)] for x in operands]
        result = self._step(move, dtype, values, self.regroups)
        if self.only is not None:
            plain = move if self.regroups else move._replace(licence=Licence())
            result = self.merged(result, is_free, self._step(plain, dtype, values, False), ~is_free)
        if isinstance(result, Interval) and not self.regroups:
            return correlated(move, result, values, is_free)
        return _settled(result, dtype)

    def _step(self, move: Move, dtype: DType, operands: list[Interval], regroups: bool) -> Lanes:
        operation = move.operation
        if operation.opcode in EXACT_COMPARISONS:
            if regroups:  # a term may move to the other side
                operands = [loosened(x, move.source, np.ones(1, bool)) for x in operands]
            return _compared(EXACT_COMPARISONS[operation.opcode], operands[0], operands[1], move)
        if operation.opcode is Opcode.TO_INT:
            return _to_integer(move, dtype, *operands)
        if operation.attributes.name in DEFINED:
            return _defined(move, dtype, *operands)
        result = floats.step(move, *operands)
        if self.regroups and move.licence.reorders:
            wider = regrouped(move, result, *operands)
            return wider if regroups else result._replace(chain=wider.chain)
        return result._replace(chain=None)

    def _undefined(
        self, operation: Operation, is_free: Array, value: Lanes, condition: Lanes, *of: Lanes
    ) -> Lanes:
        if not (where := self.ways(condition)[0] & is_free).any():
            return value
        own = np.full(1, self.number_of(operation, None, Why.UNDEFINED))
        cause = first_cause((*(x.cause for x in of if not _is_plain(x)), own))
        value = lifted(value)
        return value._replace(cause=np.where(where, cause, value.cause), **_whole_only(value))

    def _exact(self, operation: Operation, dtype: DType, *operands: Lanes) -> Lanes:
        opcode, signed = operation.opcode, operation.attributes.signed
        unfollowed = partial(self.number_of, operation, None, Why.UNFOLLOWED)
        if opcode is Opcode.BITCAST:
            (x,) = operands
            if isinstance(x, Interval):
                x = packing.bits_of(x, self._float_of_size(operation, dtype))
            return (
                packing.values_of(x, get_format(dtype), unfollowed) if kind_of(dtype) == "f" else x
            )
        if opcode in COMPARISONS and isinstance(operands[0], Interval):
            return _compared(opcode, *operands)
        if opcode in COMPARISONS:
            return integers.compared(opcode, signed, *operands)
        if opcode in integers.RANGES:
            result = integers.computed(opcode, signed, width_of(dtype), *operands)
            return packing.with_parts(opcode, signed, result, *operands)
        types = (self.code.dtypes[register] for register in operation.operands)
        bits = TABLE[opcode](None, operation, dtype, *map(Patterns.least_as, operands, types))
        is_known = reduce(np.logical_and, (x.is_point for x in operands))
        return _known_only(bits, is_known, operands, unfollowed())

    def _float_of_size(self, cast: Operation, dtype: DType) -> Format:
        """The type that is cast. A cast on the way to or from memory has no register."""
        source = self.code.dtypes[cast.operands[0]] if cast.operands else f"f{dtype.itemsize}"
        return get_format(np.dtype(source))


def _is_plain(value: Lanes) -> bool:
    return not isinstance(value, tuple)


def lifted(value: Lanes) -> Lanes:
    if not _is_plain(value):
        return value
    return Interval.of(value) if kind_of(value.dtype) == "f" else Patterns.of(np.asarray(value))


def _whole_only(value: Lanes) -> dict[str, object]:
    """So that a new cause is not lost with the whole, its parts are dropped."""
    return {"parts": ()} if isinstance(value, Patterns) else {}


def _settled(value: Lanes, dtype: DType) -> Lanes:
    is_certain = isinstance(value, Patterns) and value.is_point.all()
    return value.least_as(dtype) if is_certain else value


def _as_numbers(value: Lanes, operation: Operation) -> Interval:
    if isinstance(value := lifted(value), Interval):
        return value
    return packing.numbers_of(value, operation.attributes.signed or operation.opcode is Opcode.CALL)


def _known_only(bits: Array, is_known: Array, operands: tuple[Lanes, ...], cause: int) -> Lanes:
    causes = (*(x.cause for x in operands), np.where(is_known, 0, cause))
    return lifted(bits)._replace(cause=first_cause(causes))


def _compared(opcode: Opcode, a: Interval, b: Interval, move: Move | None = None) -> Patterns:
    is_open = (a.cause != 0) | (b.cause != 0)
    if move is not None:
        a, b = (x.with_zeros(floats.may_be_zeroed(move, x)) for x in (a, b))
        is_open = is_open | ((a.is_unusual | b.is_unusual) & move.licence.finite_only)
    holds, fails = integers.outcomes(opcode, (a.low, a.high), (b.low, b.high))
    is_nan = (a.nan | b.nan) != 0
    if opcode is Opcode.NOT_EQUAL:
        return integers.truth_values(holds | is_nan | is_open, fails | is_open)
    return integers.truth_values(holds | is_open, fails | is_nan | is_open)


def _to_integer(move: Move, dtype: DType, x: Interval) -> Patterns:
    x, attributes = x.with_zeros(floats.may_be_zeroed(move, x)), move.operation.attributes
    low, high = (
        np.where(x.nan, pick(end, 0), end) for pick, end in ((np.fmin, x.low), (np.fmax, x.high))
    )
    ends = (
        Patterns.of(Arithmetic().to_int(TO_WHOLE[attributes.rounding](end), dtype, "rtz"))
        for end in (low, high)
    )
    least, most = (each.numbers(attributes.signed)[0] for each in ends)
    return Patterns.wrapping(least, most, width_of(dtype))._replace(cause=x.cause)


def _defined(move: Move, dtype: DType, *operands: Interval) -> Lanes:
    """One of the functions whose result a definition fixes, for operands that are certain."""
    name = move.operation.name
    operands = tuple(x.with_zeros(floats.may_be_zeroed(move, x)) for x in operands)
    if move.licence.is_unbounded:
        cause = move.number_of(Why.UNFOLLOWED)
        return _known_only(np.zeros(1, dtype), np.zeros(1, bool), operands, cause)
    low, high = (
        DEFINED[name](Arithmetic(), *(narrow(x.ends[end], move.source) for x in operands))
        for end in (0, -1)
    )
    is_known = reduce(
        np.logical_and, (x.is_point & (np.isnan(x.low) | (x.nan == 0)) for x in operands)
    )
    if name in ("ilogb", "exponent"):  # which never fall as |x| grows
        is_known |= (low == high) & ~operands[0].holds_zero & (operands[0].nan == 0)
    return _known_only(low, is_known, operands, move.number_of(Why.UNFOLLOWED))
