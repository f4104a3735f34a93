"""Numbers too large or too small for a ball, such as exp(exp(1000)) and its reciprocal."""

from typing import Any

from refimpl.ops.deferred import flint


class UndecidedError(Exception):
    """This precision cannot tell."""


class Far:
    """A number with the sign of a ball, and any amount smaller (or larger) in size.

    It mixes with balls and exact fractions in arithmetic.
    """

    def __init__(self, bound: Any, is_tiny: bool) -> None:
        if not (bound > 0 or bound < 0):
            raise UndecidedError
        self.bound, self.is_tiny = bound, is_tiny

    def __neg__(self) -> "Far":
        return Far(-self.bound, self.is_tiny)

    def __add__(self, other: Any) -> Any:
        if isinstance(other, Far) and other.is_tiny == self.is_tiny:
            if (self.bound > 0) == (other.bound > 0):
                return Far(self.bound + other.bound, self.is_tiny)
        elif isinstance(other, Far) and self.is_tiny:
            return other + self
        if self.is_tiny:
            return as_ball(self) + as_ball(other)
        if not abs(self.bound) > 2 * abs(as_ball(other)):
            raise UndecidedError
        return Far(self.bound + as_ball(other), False)

    def __mul__(self, other: Any) -> Any:
        if not isinstance(other, Far):
            product = self.bound * other
            if self.is_tiny and not (product > 0 or product < 0):
                return as_ball(self) * other
            return Far(product, self.is_tiny)
        if other.is_tiny != self.is_tiny:
            raise UndecidedError
        return Far(self.bound * other.bound, self.is_tiny)

    def __truediv__(self, other: Any) -> Any:
        return self * (1 / other)

    def __rtruediv__(self, other: Any) -> Any:
        return Far(1 / self.bound, not self.is_tiny) * other

    __radd__, __rmul__ = __add__, __mul__


def as_ball(number: Any) -> Any:
    if not isinstance(number, Far):
        return flint.arb(number)
    if not number.is_tiny:
        raise UndecidedError
    return flint.arb(0, number.bound.abs_upper())
