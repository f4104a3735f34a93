"""The judge's pass over the numbers, as a function that the IR's engines run.

It reads each f32 output once, beside a true value that is known only to within a doubt. So an error
is known only to lie in an interval, and a lane is settled only if all of that interval fares alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from refimpl.arithmetic import Arithmetic
from refimpl.bits import EXPBITS_DP64, Array, as_uint
from refimpl.formats import F32, F64
from refimpl.frontends.python.intrinsics import as_int
from refimpl.ir.expression import Expr, apply, where
from refimpl.ir.opcodes import Opcode
from refimpl.judge.tally import HISTOGRAM_EDGES
from refimpl.models import Setting

T = TypeVar("T")

ENVIRONMENT = Setting(Arithmetic(mad="unfused")).environment()  # NumPy has no quick fma
BIN_BITS = 5
LEVEL = (1 << BIN_BITS) - 1  # in place of a bin
_TELLING = 2.0**-10  # ULP; with more doubt than this, an error is not taken for any other
UNFLUSHABLE = 2 * F32.smallest_normal
_ROUNDING = 2.0**-49  # covers the few roundings of an error, here and in the full judge


class Thresholds(NamedTuple, Generic[T]):
    """What one rule makes of an error. Between the least and the most, the full judge decides."""

    least_ulps: T  # an error under either of these passes
    least_absolute: T
    most_ulps: T  # and one over both of these fails
    most_absolute: T
    worst_failures: T  # a failure of fewer ULP is not among those that a report shows


THRESHOLD_TYPES = Thresholds(F32.dtype, F64.dtype, F32.dtype, F64.dtype, F32.dtype)


def thresholds(
    least: tuple[Array, Array], most: tuple[Array, Array], worst_failures: Array | float
) -> Thresholds[Array]:
    """From allowances in ULP and in absolute terms. The correctly rounded result is in each."""
    return Thresholds(
        (np.maximum(least[0], 0.5) * (1 - _ROUNDING)).astype(F32.dtype),
        least[1] * (1 - _ROUNDING),
        (np.maximum(most[0], 0.5) * (1 + _ROUNDING)).astype(F32.dtype),
        most[1] * (1 + _ROUNDING),
        np.full(np.shape(least[0]), to_beat(worst_failures)),
    )


def to_beat(record: Array | float) -> Array:
    """An error in ULP, lowered so that a tie with it counts."""
    return np.asarray(record * (1 - _ROUNDING), F32.dtype)


def relative_doubt(margin: float) -> float:
    """What to allow for the full judge's own true value, which is within an op's margin."""
    return 2 * margin + _ROUNDING


@dataclass(frozen=True)
class Grading:
    """A grade holds the error's bin, and above that a bit for each rule that surely fails.

    The next bit marks an error that may be a record. `unsettled` lanes need the full judge.
    """

    rules: int
    is_thorough: bool = True  # or else, more quickly, it settles only passes by a number of ULP
    # An error that cannot be told from the record is taken to be it. No verdict rests on that.
    is_level: bool = False
    has_one_value: bool = False  # so is one whose ULP is in doubt, as tanh's is when it nears 1

    @property
    def record_bit(self) -> int:
        return 1 << BIN_BITS + self.rules

    @property
    def unsettled(self) -> int:
        return 2 * self.record_bit

    @property
    def dtype(self) -> np.dtype[np.unsignedinteger]:
        return np.min_scalar_type(self.unsettled)

    def failure_bit(self, rule: int) -> int:
        return 1 << BIN_BITS + rule

    def grade(
        self,
        output: Expr,
        value: Expr,
        doubt: Expr,
        record: Expr,
        rules: Sequence[tuple[Thresholds[Expr], Expr | None]],
        scale: Expr | None = None,
    ) -> Expr:
        """The value and its doubt are float64. A rule that wants a model's bits comes with them.

        `scale` is 1 / the ULP, if all the true values are known to be normal and to share it.
        """
        least, most = abs(value) - doubt, abs(value) + doubt
        # Beside a power of two the ULP is in doubt too.
        scales = (per_ulp(most), per_ulp(least)) if scale is None else (scale, scale)
        error = _Span.around(abs(output.to(F64.dtype) - value), doubt, *scales)
        place, is_record = bin_of(error.high), error.high >= _single(record)
        is_settled = error.is_in_one_bin
        if self.is_level:
            ties = is_record & (error.low <= _single(record)) & (doubt * scales[1] < _TELLING)
            if scale is None and not self.has_one_value:
                ties &= scales[0] == scales[1]
            place, is_settled = where(ties, LEVEL, place), is_settled | ties
            is_record &= ~ties
        if scale is None:
            # A zero that may be a flush is the rules' to name, even where the bound allows it.
            is_settled &= (least >= UNFLUSHABLE) | (least >= F32.smallest_subnormal) & (output != 0)
            is_settled &= most < F32.largest
        is_settled &= error.high < np.inf

        grade = place.to(self.dtype)
        for number, (own, expected) in enumerate(rules):
            if expected is None:
                is_clear = error.high < own.least_ulps
                if self.is_thorough:
                    is_clear |= error.far < own.least_absolute
            else:
                is_clear = output.bits == expected.bits
            if self.is_thorough:
                fails = _surely_fails(output, error, own, expected)
                is_clear |= fails
                is_record |= fails & (error.high >= own.worst_failures)
                grade |= fails.to(self.dtype) * self.failure_bit(number)
            is_settled &= is_clear
        return where(is_settled, grade | is_record.to(self.dtype) * self.record_bit, self.unsettled)


class _Span(NamedTuple):
    """The ends of an error's interval: as float64 distances, and as f32 numbers of ULP."""

    near: Expr
    far: Expr
    low: Expr
    high: Expr

    @classmethod
    def around(cls, gap: Expr, doubt: Expr, least_scale: Expr, most_scale: Expr) -> "_Span":
        """Rounding keeps errors in their order."""
        near, far = gap - doubt, gap + doubt
        return cls(near, far, _single(near * least_scale), _single(far * most_scale))

    @property
    def is_in_one_bin(self) -> Expr:
        """The edges are powers of two, and an end that is on one may be in either bin."""
        edge = (self.high.bits & F32.infinity_bits).view(F32.dtype)
        first, last = HISTOGRAM_EDGES[0], HISTOGRAM_EDGES[-1]
        return (self.high < first) | (self.low > edge) | (self.low > last)


def _surely_fails(output: Expr, error: _Span, own: Thresholds[Expr], expected: Expr | None) -> Expr:
    """As a number that is just too far off. A zero must be so far that no flush explains it."""
    is_zero = output == 0
    fails = error.near > where(is_zero, own.most_absolute * 2, own.most_absolute)
    fails &= abs(output) < F32.largest
    if expected is None:
        return fails & (error.low > where(is_zero, own.most_ulps * 2, own.most_ulps))
    is_number = (abs(expected) < np.inf) & (~is_zero | (abs(expected) >= F32.smallest_normal))
    return fails & is_number & (output.bits != expected.bits)


def judges_error(output: Expr, value: Expr, margin: Expr) -> Expr:
    """|error| just as the full judge has it from an op's estimate, or -1 if it looks closer."""
    size, nearest = abs(value), (value * (1 - margin)).to(F32.dtype).bits
    is_sure = (nearest == (value * (1 + margin)).to(F32.dtype).bits) & (size < F32.largest)
    # Beside a power of two the ULP is in doubt, which matters only to a wrong output.
    reach = size * margin * 4
    has_ulp = (per_ulp(just_under(size - reach)) == per_ulp(size + reach)) | (margin == 0)
    error = abs(output.to(F64.dtype) - value) * per_ulp(just_under(size))
    return where(is_sure & (has_ulp | (output.bits == nearest)), error, -1)


def just_under(size: Expr) -> Expr:
    """The float64 before a positive one, so that a power of two counts with the binade below."""
    return apply(Opcode.IMAX, as_int(size) - 1, 0).view(F64.dtype)


def per_ulp(size: Expr) -> Expr:
    """1 / the ULP of f32 at a float64 magnitude, taking the gap above at a power of two."""
    binade = apply(Opcode.IMAX, as_int(size) & int(EXPBITS_DP64), _bits(F32.smallest_normal))
    return (_bits(2.0**F32.fraction_bits) + _bits(1.0) - binade).view(F64.dtype)


def bin_of(error: Expr) -> Expr:
    """The histogram's bin for a float, or for its bits. An edge counts with the bin above it."""
    fmt = F64 if error.width == F64.width else F32
    exponent = (as_int(error) >> fmt.fraction_bits).to(np.int16)
    before = (int(as_uint(fmt.dtype.type(HISTOGRAM_EDGES[0]))) >> fmt.fraction_bits) - 1
    return apply(Opcode.IMIN, apply(Opcode.IMAX, exponent - before, 0), len(HISTOGRAM_EDGES))


def _single(x: Expr) -> Expr:
    return x if x.dtype == F32.dtype else x.to(F32.dtype)


def _bits(number: float) -> int:
    return int(np.float64(number).view(np.int64))
