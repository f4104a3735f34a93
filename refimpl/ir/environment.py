"""What an evaluator is told about the device that it stands for."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from refimpl.arithmetic import Arithmetic
from refimpl.bits import Array
from refimpl.ir.opcodes import Attributes
from refimpl.ir.routine import DType, Rewrite
from refimpl.ir.undefined import Trial


class Environment(NamedTuple):
    arithmetic: Arithmetic
    library: Callable[..., Array]  # (name, arithmetic, *operands): exp, pow and the rest
    trial: Trial | None = None  # without one, undefined results are what C would give
    # A function of the library in one type, as a `StraightLine` with the same bits, or None.
    code_of: Callable[[str, DType], Any] = lambda name, dtype: None
    rewrite: Rewrite | None = None  # its shader compiler, if that does more than fuse

    def arithmetic_for(self, attributes: Attributes) -> Arithmetic:
        """The device's choices, but for those that an operation makes itself."""
        if attributes.flushes is None and not attributes.divides_exactly:
            return self.arithmetic
        return _overruled(self.arithmetic, attributes.flushes, attributes.divides_exactly)


@cache
def _overruled(arithmetic: Arithmetic, flushes: bool | None, divides_exactly: bool) -> Arithmetic:
    choices = arithmetic.settings()
    if flushes is not None:
        choices["subnormals"] = "flush" if flushes else "keep"
    if divides_exactly:
        choices["divide"] = "exact"
    return Arithmetic(**choices)
