"""The IR over intervals: everything that a device may return, if each step errs within its bound.

Any step may flush subnormals, unless told. A lane is NaN once nothing can be promised: a step has
left its domain, or may overflow or give NaN. The table has the opcodes of the specifications'
formulas.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from refimpl.bits import Array
from refimpl.formats import Format
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import Operation
from refimpl.ir.straight import StraightLine
from refimpl.ops.catalogue.library import FUNCTIONS
from refimpl.ops.truth import ulp_of


class Interval(NamedTuple):
    low: Array
    high: Array


@dataclass(frozen=True)
class Latitude:
    """What an API lets a device do in one type."""

    fmt: Format
    # The most that "div", "sqrt" or a library function may err, by its last operand and true value.
    radius: Callable[[str, Array, Array], Array]
    dividends: tuple[float, float] = (0.0, np.inf)  # the magnitudes for which division is bounded
    flushes: bool = True

    def outcomes(self, function: StraightLine, *inputs: Interval) -> Interval:
        """For code and inputs in float64, so that a constant may round either way."""

        def step(operation: Operation, *operands: Interval) -> Interval:
            return _TABLE[operation.opcode](self, operation.name, *operands)

        return function.walk(step, self._rounded, *inputs)

    def _result(self, low: Array, high: Array) -> Interval:
        tiny = self.fmt.smallest_normal * self.flushes
        low = np.where((low > 0) & (low < tiny), 0.0, low)
        high = np.where((high < 0) & (high > -tiny), 0.0, high)
        bounded = (low >= -self.fmt.largest) & (high <= self.fmt.largest)
        return Interval(np.where(bounded, low, np.nan), np.where(bounded, high, np.nan))

    def _rounded(self, *corners: Array) -> Interval:
        """Either neighbour of each exact result, which takes in the unrounded, fused one too."""
        low, high = np.atleast_1d(reduce(np.minimum, corners), reduce(np.maximum, corners))
        low_step, high_step = ulp_of(low, self.fmt), ulp_of(high, self.fmt)
        return self._result(
            np.floor(low / low_step) * low_step, np.ceil(high / high_step) * high_step
        )

    def _bounded(self, name: str, *corners: tuple[Array, Array]) -> Interval:
        """The (input, true value) corners of a monotonic step, widened by the step's bound."""
        radius = reduce(np.maximum, (self.radius(name, x, y) for x, y in corners))
        values = [y for _, y in corners]
        return self._result(
            reduce(np.minimum, values) - radius, reduce(np.maximum, values) + radius
        )

    def add(self, name: str, a: Interval, b: Interval) -> Interval:
        return self._rounded(_sum(a.low, b.low, -np.inf), _sum(a.high, b.high, np.inf))

    def subtract(self, name: str, a: Interval, b: Interval) -> Interval:
        return self.add(name, a, self.negate(name, b))

    def negate(self, name: str, a: Interval) -> Interval:
        return Interval(-a.high, -a.low)

    def multiply(self, name: str, a: Interval, b: Interval) -> Interval:
        return self._rounded(*(p * q for p in a for q in b))

    def divide(self, name: str, a: Interval, b: Interval) -> Interval:
        least, greatest = self.dividends
        usable = b.low * b.high > 0
        for end in a:
            usable &= (np.abs(end) >= least) & (np.abs(end) <= greatest)
        return self._bounded(name, *((q, np.where(usable, p / q, np.nan)) for p in a for q in b))

    def floor(self, name: str, a: Interval) -> Interval:
        return Interval(np.floor(a.low), np.floor(a.high))

    def trunc(self, name: str, a: Interval) -> Interval:
        return Interval(np.trunc(a.low), np.trunc(a.high))

    def select(self, name: str, condition: object, a: Interval, b: Interval) -> Interval:
        """Both ways, whatever the condition."""
        return Interval(np.minimum(a.low, b.low), np.maximum(a.high, b.high))

    def call(self, name: str, *operands: Interval) -> Interval:
        """A function that is monotonic in each operand, over each lane's intervals."""
        function = np.sqrt if name == "sqrt" else FUNCTIONS[name].estimate
        assert function is not None
        corners = [(ends[-1], function(*ends)) for ends in itertools.product(*operands)]
        if name in ("exp", "exp2"):
            # float64 takes exp(1e-30) for 1, whose ULP is half that of anything above it.
            corners = [(x, np.where((x > 0) & (y == 1), 1 + 2.0**-52, y)) for x, y in corners]
        return self._bounded(name, *corners)


def _sum(a: Array, b: Array, toward: float) -> Array:
    """a + b, moved a little `toward` an infinity if a tiny addend was lost that way."""
    total = a + b
    lost = (a - total) + b, (b - total) + a
    beyond = (lost[0] * toward > 0) | (lost[1] * toward > 0)
    return np.where(beyond, np.nextafter(total, toward), total)


_TABLE: dict[Opcode, Callable[..., Interval]] = {
    Opcode.ADD: Latitude.add,
    Opcode.SUB: Latitude.subtract,
    Opcode.NEG: Latitude.negate,
    Opcode.MUL: Latitude.multiply,
    Opcode.DIV: Latitude.divide,
    Opcode.FLOOR: Latitude.floor,
    Opcode.TRUNC: Latitude.trunc,
    Opcode.SELECT: Latitude.select,
    Opcode.SQRT: Latitude.call,
    Opcode.CALL: Latitude.call,
}
