"""The sieve for f32 inputs.

A lane is settled if its error is under the ceilings, and it has two chances. First its true value
comes from a polynomial, which is quick but leaves a doubt. Then it comes from the op's estimate,
which gives the full judge's own error, so that a tie with a record or a bin's edge is settled too.
"""

import numpy as np

from refimpl.arithmetic import BLOCK, Arithmetic, map_blocks, widen
from refimpl.bits import Array, as_uint
from refimpl.formats import F32, F64
from refimpl.frontends.python.intrinsics import isnan
from refimpl.frontends.python.tracer import Tracer, traced
from refimpl.ir.evaluators.choice import expecting
from refimpl.ir.evaluators.engines import Runner, run_line
from refimpl.ir.expression import Expr, where
from refimpl.judge.points import plotted
from refimpl.judge.shortcuts.ceilings import NOTHING, Ceilings, patches_of
from refimpl.judge.shortcuts.curves import Curves
from refimpl.judge.shortcuts.grades import UNFLUSHABLE, bin_of, judges_error, just_under
from refimpl.judge.shortcuts.strip import spread
from refimpl.judge.sieve import LEFT, UNMEASURED, Sieve
from refimpl.judge.subject import Subject
from refimpl.judge.tally import Assessment
from refimpl.layout import poison
from refimpl.models import Setting

_PLENTY = 1 << 40  # lanes, so that each line is compiled at once
_OFF_BEAT = 1 << 11  # lanes of the sample that follow no period, as a kernel's errors may
_CURVES_TAKE = F32.dtype, F32.dtype, F32.sint
_EXACT_TAKES = F32.dtype, F32.dtype, *[F64.dtype] * 4, np.dtype(bool)
_ENVIRONMENT = Setting(Arithmetic()).environment()


class CeilingSieve(Sieve):
    step = 8 * BLOCK

    def __init__(self, subject: Subject, sampled: Array, assessed: Assessment) -> None:
        super().__init__(subject)
        self.sample, op = (sampled, assessed.block), subject.conditions.op
        self._ceilings = Ceilings(subject.terms, assessed)
        # A settled error may tie with the sample's worst in its binade, so those count too.
        self.tally.binades |= self._ceilings.binades
        self._curves = Curves.fitted(op, self._ceilings, subject.layout.count)
        if self._curves:
            # Not by `run_line`, which would keep the line, and with it the tables.
            self._by_curves = Runner(Tracer().trace(self._curves.grade, *_CURVES_TAKE))
        self._estimate = None if op.truth else op.estimate
        any_nan = not (subject.terms.reads_bits and subject.conditions.strict_nan)
        self._constants = np.array(op.margin, np.float64), np.array(any_nan)

    @classmethod
    def of(cls, subject: Subject) -> "CeilingSieve | None":
        """None unless a sample shows that it should settle a good share of the lanes."""
        count = subject.layout.count
        sampled = np.concatenate([plotted(count), spread(0, count - 1, _OFF_BEAT)])
        assessed = _assess_sample(subject, sampled)
        if np.count_nonzero(assessed.overall) > 0.75 * sampled.size:
            return None
        sieve = cls(subject, sampled, assessed)
        return sieve if sieve._curves or sieve._estimate else None

    @np.errstate(all="ignore")
    def grades(self, x: Array, output: Array) -> Array:
        with expecting(_PLENTY):
            if self._curves:
                found = np.empty(x.size, np.uint8)
                found[:] = self._by_curves(_ENVIRONMENT, x, output, self._curves.first_key)
                if self._estimate and (left := np.flatnonzero(found >= LEFT)).size:
                    found[left] = map_blocks(self._grade_exactly, x[left], output[left])
            else:
                found = map_blocks(self._grade_exactly, x, output)
        found[self.strays(output)] = LEFT
        return found

    def _grade_exactly(self, x: Array, output: Array) -> Array:
        assert self._estimate is not None
        value, patches = self._estimate(widen(x)), patches_of(x)
        ceilings = (
            self._ceilings.records.take(patches),
            self._ceilings.limits(patches, value, value),
        )
        line = traced(_exact_grade, *_EXACT_TAKES)
        return run_line(line, _ENVIRONMENT, x, output, value, *ceilings, *self._constants)


def _exact_grade(
    x: Expr, output: Expr, value: Expr, record: Expr, limit: Expr, margin: Expr, any_nan: Expr
) -> Expr:
    """The error's bin, for the lanes in which the full judge would look no closer than `value`."""
    both_nan, has_nan = isnan(output) & isnan(value), isnan(output) | isnan(value)
    # A step that gives NaN would send the whole vector down the engine's careful path.
    value = where(has_nan, 0.0, value)
    inner, outer = ((value * (1 + way)).to(F32.dtype) for way in (-margin, margin))
    is_right = (output.bits == inner.bits) & (inner == outer)
    is_finite = ~has_nan & (abs(output) < np.inf) & (abs(value) < np.inf)
    output, value = where(is_finite, output, 0.0), where(is_finite, value, 0.0)
    error, size = judges_error(output, value, margin), abs(value)

    is_plain = (size >= UNFLUSHABLE) | ((size >= F32.smallest_subnormal) & (output != 0))
    is_plain &= (x != 0) & (abs(x) < np.inf)
    passes = is_right | (is_plain & (error + margin * 2.0 ** (F32.precision + 1) < limit))

    is_measured = is_finite & passes & (error >= 0) & (error <= record)
    is_special = (~is_finite & ~has_nan & is_right) | (both_nan & any_nan)
    place = bin_of(just_under(error)).to(np.uint8)
    special = where(is_special & (record != NOTHING), place.like(UNMEASURED), LEFT)
    return where(is_measured, place, special)


def _assess_sample(subject: Subject, index: Array) -> Assessment:
    """Only its errors matter, and any error that counts here counts in the whole.

    So it takes the outputs for a model's bits, and one that looks like poison as never written.
    """
    places, terms = subject.layout.positions(index), subject.terms
    x, output = subject.inputs[0][places], subject.outcome.output[places]
    has_bits = terms.reads_bits and (subject.expected is not None or subject.model is not None)
    block = terms.block([x], output, output if has_bits else None)
    return terms.assess(block, unwritten=as_uint(output) == as_uint(poison(F32, places)))
