"""An op's true values at scattered f32 inputs, from a table of polynomials.

There is one for each key: the inputs that share their top sixteen bits. The table covers the 32
binades, of both signs, that have the most lanes. Only the commoner keys in it are fitted.
"""

from dataclasses import dataclass

import numpy as np

from refimpl.bits import Array
from refimpl.formats import F32, F64
from refimpl.frontends.python.intrinsics import as_int, lookup, mad
from refimpl.ir.expression import Expr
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
        lanes = ceilings.seen * (count / ceilings.seen.sum())
        # An error that is smaller than the doubt could always be a record.
        lanes[(lanes < _WORTH_FITTING) | (ceilings.records < 4 * _DOUBT * 2.0**F32.precision)] = 0
        by_sign = lanes.reshape(2, -1)
        first = int(np.convolve(by_sign.sum(axis=0), np.ones(_COVERED), "valid").argmax())
        by_sign[:, :first] = by_sign[:, first + _COVERED :] = 0
        if lanes.sum() < count / 4:
            return None
        keys = (np.flatnonzero(lanes)[:, None] * _KEYS + np.arange(_KEYS)).ravel()
        found = polynomials(op, keys.astype(np.uint32) << _KEY_SHIFT, 1 << _KEY_SHIFT)
        if found is None:
            return None

        terms, patches = np.abs(found[0]), keys // _KEYS
        reach, dropped = terms[:, 1:].sum(axis=1), terms[:, _TERMS:].sum(axis=1)
        least, most = terms[:, 0] - reach - found[1], terms[:, 0] + reach + found[1]
        # The least is also far more than the shortened polynomial's roundings.
        is_close = found[1] + dropped + most * 2.0**-48 < least * (
            _DOUBT - relative_doubt(op.margin)
        )
        if lanes[patches[is_close]].sum() / _KEYS < count / 4:
            return None
        # Under half an ULP an output is the correctly rounded one, which always passes.
        limits = np.maximum(
            ceilings.limits(patches, least * (1 - _DOUBT), most * (1 + _DOUBT)), 0.5
        )

        first_key, (sign, magnitude) = first * _KEYS - 1, np.divmod(keys, PATCHES // 2 * _KEYS)
        rows = (2 * (magnitude - first_key) + sign)[is_close]
        curves = cls(
            np.array(first_key, np.int32), np.zeros((_TERMS, _ROWS)), np.full(_ROWS, NOTHING)
        )
        curves.coefficients[:, rows] = found[0][is_close, :_TERMS].T
        curves.ceilings[rows] = np.minimum(limits, ceilings.records[patches])[is_close]
        return curves

    def grade(self, x: Expr, output: Expr, first_key: Expr) -> Expr:
        """As a `Grading` with no rules gives it. A lane that may reach its ceiling is a record."""
        magnitude, sign = as_int(x.bits << 1 >> _KEY_SHIFT + 1), as_int(x.bits >> F32.width - 1)
        row, half = (magnitude - first_key) * 2 + sign, 1 << _KEY_SHIFT - 1
        t = ((as_int(x) & 2 * half - 1) - half).to(F64.dtype) * (1 / half)
        value = lookup(self.coefficients[-1], row)
        for coefficient in self.coefficients[-2::-1]:
            value = mad(value, t, lookup(coefficient, row))
        return Grading(0).grade(output, value, abs(value) * _DOUBT, lookup(self.ceilings, row), [])
