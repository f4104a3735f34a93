"""One term on wide numbers, and the lanes whose results that settles."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from refimpl.arithmetic import BLOCK, narrow
from refimpl.bits import Array, as_uint
from refimpl.formats import F64, Format
from refimpl.ops.formulas.lowering import term_of
from refimpl.ops.formulas.terms import Schedule, Term, constant, in_order, where
from refimpl.ops.op import Op
from refimpl.ops.wide import steps
from refimpl.ops.wide.constants import answer_of, number_of
from refimpl.ops.wide.digits import HAIR, OUT_OF_REACH, Digits, cell_of, kept
from refimpl.ops.wide.numbers import LARGER, LOST, NAN, SMALLER, STAND_IN, Wide, given

_LAST_PLACE = F64.emin - F64.fraction_bits
_SPECIAL = {constant(u.high[0]): u for u in (steps.ZERO, steps.INFINITY, steps.MINUS_INFINITY)}


class FirstPass:
    def __init__(self, root: Term) -> None:
        self._schedule = Schedule(root)
        self._constants = {term: _constant(term) for term in self._schedule.constants}

    @np.errstate(all="ignore")
    def run(self, operands: Sequence[Array]) -> Wide:
        """The values for float64 operands."""
        found: Wide = self._schedule.run(list(map(given, operands)), self._constants, steps.apply)
        return found

    def for_rounding(self, operands: Sequence[Array], fmt: Format) -> tuple[Array, Array]:
        """Float64 values that `fmt` rounds as it would the true ones, and where that is sure."""
        read = _nearest if fmt is F64 else partial(_to_odd, fmt)
        value, is_sure = self._in_blocks(read, operands)
        return value, is_sure

    def digits(self, operands: Sequence[Array]) -> tuple[Digits, Array]:
        """The digits to keep, and the lanes where they are sure."""
        *digits, is_sure = self._in_blocks(_digits, operands)
        return Digits(*digits), is_sure

    @np.errstate(all="ignore")
    def _in_blocks(
        self, read: Callable[[Wide], Sequence[Any]], operands: Sequence[Array]
    ) -> list[Array]:
        starts = range(0, operands[0].size, BLOCK)
        parts = [read(self.run([x[at : at + BLOCK] for x in operands])) for at in starts]
        return list(map(np.concatenate, zip(*parts, strict=True)))


@lru_cache(maxsize=256)
def first_pass(source: Op | Term) -> FirstPass | None:
    """None if a step is not known, or if nothing varies."""
    root = term_of(source) if isinstance(source, Op) else source
    if not (root and root.varies) or any(each.kind == "opaque" for each in in_order([root])):
        return None
    return FirstPass(where(root, 1, 0) if root.is_test else root)


def _constant(term: Term) -> Any:
    return answer_of(term) if term.is_test else _SPECIAL.get(term) or number_of(term)


def _is_far(u: Wide) -> Array:
    """The lanes that are surely out of reach, whatever digits they have."""
    is_large = (u.exponent > OUT_OF_REACH) & ~u.has(SMALLER | LOST)
    return np.asarray(is_large | (u.exponent < -OUT_OF_REACH) & ~u.has(LARGER | LOST))


def _with_nans(value: Array, is_sure: Array, u: Wide) -> tuple[Array, Array]:
    is_nan = u.has(NAN)
    return np.where(is_nan, np.nan, value) if is_nan.any() else value, is_sure | is_nan


def _nearest(u: Wide) -> tuple[Array, Array]:
    inner, outer = steps.ends(u)
    is_sure = (u.high + inner == u.high) & (u.high + outer == u.high)
    nearest = u.plain
    # Among the subnormals, `plain` rounds a second time. That can only go wrong on a tie.
    if (lanes := np.flatnonzero((u.exponent <= F64.emin) & (u.exponent >= _LAST_PLACE))).size:
        count = np.ldexp(u.high[lanes], u.exponent[lanes] - _LAST_PLACE)
        is_tie = np.abs(count - np.rint(count)) == 0.5
        ties, count = lanes[is_tie], count[is_tie]
        first, last = np.sign(inner[ties]), np.sign(outer[ties])
        whole = np.copysign(np.rint(count + np.sign(first + last) / 2), count)
        nearest[ties] = np.ldexp(whole, _LAST_PLACE)
        is_sure[ties] &= first * last >= 0
    return _with_nans(nearest, is_sure & ~u.has(STAND_IN | LOST) | _is_far(u), u)


def _to_odd(fmt: Format, u: Wide) -> tuple[Array, Array]:
    inner, outer = steps.odd_ends(u)
    is_sure = as_uint(narrow(inner, fmt)) == as_uint(narrow(outer, fmt))
    return _with_nans(inner, is_sure & ~u.has(STAND_IN | LOST) | _is_far(u), u)


def _digits(u: Wide) -> tuple[Array | float, ...]:
    inner, outer = steps.ends(u)
    # An end is not in the range, so where it is the float64 itself, the hair beside it is meant.
    inner += np.copysign(HAIR, outer) * ((inner == 0) & (outer != 0))
    outer += np.copysign(HAIR, inner) * ((outer == 0) & (inner != 0))
    is_regular = (u.high != 0) & ~u.has(NAN)
    if not is_regular.all():
        inner, outer = (np.where(is_regular, end, 0.0) for end in (inner, outer))
    found = kept(Digits(u.high, inner, u.exponent * is_regular))
    is_sure = (found.low == cell_of(outer)[0]) & (u.high + found.low == u.high)
    high, is_sure = _with_nans(found.high, is_sure & ~u.has(STAND_IN | LOST) | _is_far(u), u)
    return high, *found[1:], is_sure
