"""An op's true values at scattered f32 inputs, from a table of polynomials.

There is one for each key: the inputs that share their top sixteen bits. The table covers the 32
binades, of both signs, that have the most lanes. Only the commoner keys in it are fitted.
"""

from dataclasses import dataclass

import numpy as np

from refimpl.bits import Array
from refimpl.formats import F32, F64
from refimpl.frontends.python.intrinsics import as_int, isnan, mad
from refimpl.ir.expression import Expr, lookup, where
from refimpl.judge.shortcuts.ceilings import NOTHING, PATCH_SHIFT, PATCHES, Ceilings
from refimpl.judge.shortcuts.grades import Grading, relative_doubt
from refimpl.ops import Op
from refimpl.ops.pieces import polynomials

_KEY_SHIFT = 16
_KEYS = 1 << PATCH_SHIFT - _KEY_SHIFT  # in a patch
_COVERED = 256  # patches of each sign
_ROWS = 2 * (_COVERED * _KEYS + 2)  # any other input gets the first or the last, which are blank
_TERMS = 5
_DOUBT = 2.0**-33  # of the value. It leaves about one lane in two hundred
_ROUNDING = 2.0**-48  # of Horner's rule, relatively
_WORTH_FITTING = 128 * _KEYS  # lanes in a patch


@dataclass(frozen=True)
class Curves:
    first_key: Array  # 0-D: the magnitude whose two signs have the first two rows
    coefficients: Array  # a column for each row of the table, lowest power first
    ceilings: Array  # by row: the ULP that an error must stay under

    @classmethod
    @np.errstate(all="ignore")
    def fitted(cls, op: Op, ceilings: Ceilings, count: int) -> "Curves | None":
        """For so many lanes like the sample's. None unless they should settle a good share."""
        lanes, first = _lanes_to_cover(ceilings, count)
        keys = (np.flatnonzero(lanes)[:, None] * _KEYS + np.arange(_KEYS)).ravel()
        firsts = keys.astype(np.uint32) << _KEY_SHIFT
        if lanes.sum() < count / 4 or not (found := polynomials(op, firsts, 1 << _KEY_SHIFT)):
            return None
        (terms, doubt), sizes, patches = found, np.abs(found[0]), keys // _KEYS
        reach = sizes[:, 1:].sum(axis=1) + doubt
        least, most = (sizes[:, 0] - reach) * (1 - _DOUBT), (sizes[:, 0] + reach) * (1 + _DOUBT)
        # The last terms are left out, and the full judge's own value has a doubt too.
        doubt = doubt + sizes[:, _TERMS:].sum(axis=1) + most * relative_doubt(op.margin)
        is_close = doubt + most * _ROUNDING < least * _DOUBT
        if lanes[patches[is_close]].sum() / _KEYS < count / 4:
            return None
        # Under half an ULP an output is the correctly rounded one, which always passes.
        limits = np.maximum(ceilings.limits(patches, least, most), 0.5)

        first_key, (sign, magnitude) = first * _KEYS - 1, np.divmod(keys, PATCHES // 2 * _KEYS)
        rows = (2 * (magnitude - first_key) + sign)[is_close]
        coefficients, by_row = np.zeros((_TERMS, _ROWS)), np.full(_ROWS, NOTHING)
        coefficients[:, rows] = terms[is_close, :_TERMS].T
        by_row[rows] = np.minimum(limits, ceilings.records[patches])[is_close]
        return cls(np.array(first_key, np.int32), coefficients, by_row)

    def grade(self, x: Expr, output: Expr, first_key: Expr) -> Expr:
        """As a `Grading` with no rules gives it. A lane that may reach its ceiling is a record."""
        magnitude, sign = as_int(x.bits << 1 >> _KEY_SHIFT + 1), as_int(x.bits >> F32.width - 1)
        row, half = (magnitude - first_key) * 2 + sign, 1 << _KEY_SHIFT - 1
        t = ((as_int(x) & 2 * half - 1) - half).to(F64.dtype) * (1 / half)
        value = lookup(self.coefficients[-1], row)
        for coefficient in self.coefficients[-2::-1]:
            value = mad(value, t, lookup(coefficient, row))
        output = where(isnan(output), np.inf, output)  # as wrong, and the engine need take no care
        return Grading(0).grade(output, value, abs(value) * _DOUBT, lookup(self.ceilings, row), [])


def _lanes_to_cover(ceilings: Ceilings, count: int) -> tuple[Array, int]:
    """How many lanes to expect in each patch that is worth fitting, and the table's first patch."""
    lanes = ceilings.seen * (count / ceilings.seen.sum())
    # Where the record is hardly more than the doubt, any error could beat it.
    lanes[(lanes < _WORTH_FITTING) | (ceilings.records < 4 * _DOUBT * 2.0**F32.precision)] = 0
    by_sign = lanes.reshape(2, -1)
    by_sign[:, 0] = 0  # it has the zeros, at which a rule may prescribe the result
    first = int(np.convolve(by_sign.sum(axis=0), np.ones(_COVERED), "valid").argmax())
    by_sign[:, :first] = by_sign[:, first + _COVERED :] = 0
    return lanes, first
