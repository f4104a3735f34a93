"""What an op is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.formats import FLOATS, U8, Format


@dataclass(frozen=True)
class Asymptote:
    """For low <= x <= high, the true value is a hair to one `side` (+1 or -1) of scale*x + level.

    A hair is under 2^-54 of the value, or under 2^-200 where that is zero. No finite precision
    tells tanh(1e30) from 1, so this is how the side is known.
    """

    low: float
    high: float
    side: int
    scale: float = 0.0
    level: float = 0.0


def _no_thresholds(fmt: Format) -> Sequence[float]:
    return ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Op:
    """A mathematical function, with its one true value and the inputs that make it hard."""

    name: str
    summary: str = ""
    operands: tuple[str, ...] = ("x",)
    types: tuple[Format, ...] = FLOATS  # of its operands
    result: Format | None = None  # if it is not the operands' type; U8 is a boolean
    # The value on float64 arrays, within `margin` of the truth, relatively; NaN, true infinities
    # and signed zeros are exact. A value far outside f32's range may be any stand-in that is
    # also far outside it. None if there is only `precise`.
    estimate: Callable[..., Array] | None = None
    margin: float = 2.0**-48
    # The value on one gmpy2.mpfr at the context's precision. None if `estimate` is always exact.
    precise: Callable[[Any], Any] | None = None
    asymptotes: tuple[Asymptote, ...] = ()
    # Where the op does its work, and so deserves dense inputs.
    focus: tuple[tuple[float, float], ...] = ((-10.0, 10.0),)
    # Real numbers at which the op, or a usual formula for it, changes behaviour in a format.
    thresholds: Callable[[Format], Sequence[float]] = _no_thresholds
    # Between these points and zero, the op is monotonic. None if it is not known to be.
    turning_points: tuple[float, ...] | None = None

    def __repr__(self) -> str:
        return f"Op({self.name})"

    @property
    def arity(self) -> int:
        return len(self.operands)

    @property
    def is_boolean(self) -> bool:
        return self.result is U8

    def require(self, fmt: Format) -> None:
        if fmt not in self.types:
            names = ", ".join(each.name for each in self.types)
            raise InputError(f"{self.name} is not defined on {fmt}; it takes {names}")
