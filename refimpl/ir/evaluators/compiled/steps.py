"""The `Arithmetic`'s steps on vectors."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from refimpl.arithmetic import Arithmetic, Rounding
from refimpl.formats import BF16, F32, F64, Format, get_format
from refimpl.ir.evaluators.compiled import floats
from refimpl.ir.evaluators.compiled.floats import format_in, magnitude, narrowed, widened
from refimpl.ir.evaluators.compiled.vectors import Vector, pick
from refimpl.ir.routine import DType

_TO_WHOLE = {"rte": "rint", "rtz": "trunc", "rtp": "ceil", "rtn": "floor"}


@dataclass
class VectorArithmetic:
    """For one operation. Unless it `settles` them, its NaNs have the processor's bits."""

    fp: Arithmetic
    rounding: Rounding
    flushes_late: bool
    is_careful: bool  # otherwise it doubts what is rare and costly
    settles: bool
    doubt: Callable[[Vector], None]  # if it holds in any lane, the vector is left to a slower way

    def add(self, a: Vector, b: Vector) -> Vector:
        return self._rounded(self._sum, a, b)

    def sub(self, a: Vector, b: Vector) -> Vector:
        is_nearest = self.rounding == "rte"
        return self._rounded(operator.sub if is_nearest else lambda x, y: self._sum(x, -y), a, b)

    def mul(self, a: Vector, b: Vector) -> Vector:
        return self._unless_barely_normal(self._rounded(operator.mul, a, b))

    def div(self, a: Vector, b: Vector) -> Vector:
        numerator = a.like(1.0) if self.fp.divides_by_reciprocal else a
        quotient = self._unless_barely_normal(self._rounded(operator.truediv, numerator, b))
        return self.mul(a, quotient) if self.fp.divides_by_reciprocal else quotient

    def sqrt(self, a: Vector) -> Vector:
        return self._rounded(lambda x: x.call("sqrt"), a)

    def fma(self, a: Vector, b: Vector, c: Vector) -> Vector:
        fmt = format_in(a)
        # With no instruction for it, an f64's goes to the C library's `fma`.
        if fmt is F64 or (fmt is self._carrier(fmt) and a.listing.processor.fuses):
            result = self._rounded(lambda x, y, z: x.call("fma", y, z), a, b, c)
        else:
            carrier = F64 if fmt is F32 else None
            result = self._rounded(lambda x, y, z: self._odd_sum(x * y, z), a, b, c, by=carrier)
        return self._unless_barely_normal(result)

    def mad(self, a: Vector, b: Vector, c: Vector) -> Vector:
        return self.fma(a, b, c) if self.fp.fuses else self.add(self.mul(a, b), c)

    def whole(self, a: Vector, rounding: Rounding) -> Vector:
        return self._rounded(lambda x: x.call(_TO_WHOLE[rounding]), a)

    def round_away(self, a: Vector) -> Vector:
        def away(x: Vector) -> Vector:
            size = magnitude(x)
            whole = size.call("trunc")
            return floats.with_sign_of(pick(size - whole >= 0.5, whole + 1.0, whole), x)

        return self._rounded(away, a)

    def extreme(self, a: Vector, b: Vector, *, greatest: bool) -> Vector:
        def chosen(x: Vector, y: Vector) -> Vector:
            tie = (x.bits & y.bits if greatest else x.bits | y.bits).view(x.dtype)
            takes_y = (y > x if greatest else y < x) | floats.is_nan(x)
            return pick(x == y, tie, pick(takes_y, y, x))

        return self._rounded(chosen, a, b)

    def compare(self, relation: Callable[..., Vector], a: Vector, b: Vector) -> Vector:
        return relation(widened(self._read(a)), widened(self._read(b)))

    def convert(self, a: Vector, dtype: DType) -> Vector:
        result = self._narrowed(widened(self._read(a)), get_format(dtype))
        return floats.settled(result, [a]) if self.settles else result

    def to_int(self, a: Vector, dtype: DType) -> Vector:
        x, limits = widened(self._read(a)), np.iinfo(dtype)
        if self.rounding != "rtz":
            x = x.call(_TO_WHOLE[self.rounding])
        if limits.min and limits.bits >= 32 and not self.is_careful:
            self.doubt(~(magnitude(x).sum_of_parts() < limits.max + 1))
            return x.listing.emit(dtype, f"freeze {x.cast('fptosi', dtype)}")
        raised = pick(x > limits.min, x, limits.min)
        within = raised.cast("fptosi" if limits.min else "fptoui", dtype)
        saturated = pick(x >= limits.max + 1, limits.max, within)
        return pick(floats.is_nan(x), 0, saturated) if limits.min else saturated

    def from_int(self, n: Vector, dtype: DType) -> Vector:
        target = get_format(dtype)

        def to_float(whole: Vector, fmt: Format) -> Vector:
            return whole.cast("sitofp" if whole.has_sign else "uitofp", fmt.dtype)

        if n.width <= 32:
            is_direct = target is F32 and self.rounding == "rte"
            wide = to_float(n, F32 if is_direct else F64)
        else:
            high, low = (n >> 32).resize(f"{n.dtype.kind}4"), n.resize(F32.uint)
            wide, residual = floats.exact_sum(to_float(high, F64) * 2.0**32, to_float(low, F64))
            if target is not F64 or self.rounding != "rte":
                wide = floats.redirected(wide, residual, self.rounding if target is F64 else None)
        return narrowed(wide, target, self.rounding, flushes=False)

    def _read(self, x: Vector) -> Vector:
        return floats.without_subnormals(x) if self.fp.flushes else x

    def _sum(self, x: Vector, y: Vector) -> Vector:
        return x + y if self.rounding == "rte" else self._odd_sum(x, y)

    def _odd_sum(self, x: Vector, y: Vector) -> Vector:
        """Terms that cancel give -0 when rounding down."""
        return -floats.odd_sum(-x, -y) if self.rounding == "rtn" else floats.odd_sum(x, y)

    def _narrowed(self, wide: Vector, fmt: Format) -> Vector:
        if self.fp.flushes and self.flushes_late and fmt.width < wide.width:
            size, least = magnitude(wide), fmt.smallest_normal
            self.doubt((size < least) & (size > least - fmt.smallest_subnormal))
        return narrowed(wide, fmt, self.rounding, flushes=self.fp.flushes)

    def _carrier(self, fmt: Format) -> Format:
        """What a step is computed in: its own format, or one in which a product is exact."""
        return F64 if fmt in (F64, BF16) or self.rounding != "rte" else F32

    def _rounded(
        self, function: Callable[..., Vector], *operands: Vector, by: Format | None = None
    ) -> Vector:
        fmt = format_in(operands[0])
        result = function(*(widened(self._read(x), by or self._carrier(fmt)) for x in operands))
        result = self._read(result) if result.dtype == fmt.dtype else self._narrowed(result, fmt)
        return floats.settled(result, operands) if self.settles else result

    def _unless_barely_normal(self, result: Vector) -> Vector:
        """The processor's rounding hides whether the smallest normal was tiny before it."""
        if self.fp.flushes and result.width > 16:
            self.doubt(magnitude(result) == format_in(result).smallest_normal)
        return result
