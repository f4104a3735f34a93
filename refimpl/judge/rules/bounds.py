"""The kinds of error bound that specifications state, as data."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from refimpl.bits import Array
from refimpl.formats import Format
from refimpl.ops.truth import ulp_of


@dataclass(frozen=True)
class Allowance:
    """What is accepted for each input besides the correctly rounded result. Any one suffices."""

    ulps: Array | float = 0.0
    absolute: Array | float = 0.0
    span: tuple[Array, Array] | None = None  # every value from the first to the second
    also: Array | None = None  # this one other value
    judged: Array | None = None  # where anything is promised at all; None is everywhere

    def radius(self, value: Array, fmt: Format) -> Array:
        """The tolerance around `value` as an absolute error; NaN where nothing is promised."""
        radius = np.maximum(self.ulps * ulp_of(value, fmt), self.absolute)
        return np.asarray(radius if self.judged is None else np.where(self.judged, radius, np.nan))

    def unless(self, undefined: Array) -> "Allowance":
        return replace(self, judged=~undefined if self.judged is None else self.judged & ~undefined)

    def take(self, lanes: Array) -> "Allowance":
        arrays = {name: v[lanes] for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        span = self.span and (self.span[0][lanes], self.span[1][lanes])
        return replace(self, **arrays, span=span)


class Bound(ABC):
    """Its text is what a report shows."""

    @property
    def is_in_ulps(self) -> bool:
        """False if it is an absolute error for some inputs."""
        return True

    @abstractmethod
    def allowance(self, xs: Sequence[Array], value: Array, fmt: Format) -> Allowance:
        """For float64 operands and their true values, computed in `fmt`."""


def spell(number: float) -> str:
    """A power of two as specifications write it, and any other number plainly."""
    part, exponent = math.frexp(abs(number))
    sign = "-" if number < 0 else ""
    if part == 0.5 and abs(exponent - 1) > 6:
        return f"{sign}2^{exponent - 1}"
    return f"{sign}pi" if abs(number) == math.pi else f"{number:g}"


@dataclass(frozen=True)
class Ulps(Bound):
    """`base + slope * |x|` ULP; the second term is rounded down if `floored`."""

    base: float
    slope: float = 0.0
    floored: bool = False

    def __str__(self) -> str:
        if self.slope:
            growth = f"{self.slope:g}|x|"
            return f"{self.base:g} + {f'floor({growth})' if self.floored else growth} ULP"
        return f"{self.base:g} ULP" if self.base else "correctly rounded"

    def allowance(self, xs: Sequence[Array], value: Array, fmt: Format) -> Allowance:
        if not self.slope:
            return Allowance(self.base)
        growth = self.slope * np.abs(xs[0])
        return Allowance(self.base + (np.floor(growth) if self.floored else growth))


NEAREST = Ulps(0)


@dataclass(frozen=True)
class Fixed(Bound):
    """The same for every input: so many ULP, or an absolute error where that is more."""

    text: str
    ulps: float = 0.0
    absolute: float = 0.0

    @property
    def is_in_ulps(self) -> bool:
        return not self.absolute

    def __str__(self) -> str:
        return self.text

    def allowance(self, xs: Sequence[Array], value: Array, fmt: Format) -> Allowance:
        return Allowance(self.ulps, self.absolute)


EITHER_NEIGHBOUR = Fixed("either neighbour of the true value", math.nextafter(1, 0))


@dataclass(frozen=True)
class Neighbours(Bound):
    """The floats on either side of a value that is exact, or rounded to odd.

    Unlike a bound of under 1 ULP, it admits no third float beside a power of two.
    """

    def __str__(self) -> str:
        return str(EITHER_NEIGHBOUR)

    def allowance(self, xs: Sequence[Array], value: Array, fmt: Format) -> Allowance:
        step = ulp_of(value, fmt)
        return Allowance(span=(np.floor(value / step) * step, np.ceil(value / step) * step))


def absolute(error: float, *, strict: bool = False) -> Bound:
    text = f"absolute error {'<' if strict else '≤'} {spell(error)}"
    return Fixed(text, absolute=math.nextafter(error, 0) if strict else error)


@dataclass(frozen=True)
class TowardZero(Bound):
    only: bool = False  # the policy forbids the nearest result where that is another

    def __str__(self) -> str:
        return "rounded toward zero" if self.only else "rounded to nearest or toward zero"

    def allowance(self, xs: Sequence[Array], value: Array, fmt: Format) -> Allowance:
        step = ulp_of(value, fmt)
        cut = np.clip(np.trunc(value / step) * step, -fmt.largest, fmt.largest)
        return Allowance(also=np.where(np.isinf(value), value, cut))


@dataclass(frozen=True)
class TiesEitherWay(Bound):
    def __str__(self) -> str:
        return "exact, ties either way"

    def allowance(self, xs: Sequence[Array], value: Array, fmt: Format) -> Allowance:
        (x,) = xs
        is_tie = np.abs(x - np.trunc(x)) == 0.5
        return Allowance(also=np.where(is_tie, 2 * x - value, value))


@dataclass(frozen=True)
class Within(Bound):
    """`inside` for x (or its magnitude) from low to high, and else `outside` or nothing.

    With an `outside`, `inside` is a plain ULP or absolute bound. An op of several operands names
    those that must all be inside.
    """

    low: float
    high: float
    inside: Bound
    outside: Bound | None = None
    magnitude: bool = False
    operands: str = "x"

    @property
    def is_in_ulps(self) -> bool:
        return self.inside.is_in_ulps and (self.outside is None or self.outside.is_in_ulps)

    def __str__(self) -> str:
        names = " and ".join(f"|{name}|" if self.magnitude else name for name in self.operands)
        domain = f"{names} in [{spell(self.low)}, {spell(self.high)}]"
        return f"{self.inside} for {domain}" + (f", else {self.outside}" if self.outside else "")

    def allowance(self, xs: Sequence[Array], value: Array, fmt: Format) -> Allowance:
        inside = np.ones(value.shape, bool)
        for x in (xs[max("abc".find(name), 0)] for name in self.operands):
            place = np.abs(x) if self.magnitude else x
            inside &= (place >= self.low) & (place <= self.high)
        near = self.inside.allowance(xs, value, fmt)
        if self.outside is None:
            judged = inside if near.judged is None else inside & near.judged
            return replace(near, judged=judged)
        far = self.outside.allowance(xs, value, fmt)
        return Allowance(
            np.where(inside, near.ulps, far.ulps),
            np.where(inside, near.absolute, far.absolute),
            far.span
            and (np.where(inside, value, far.span[0]), np.where(inside, value, far.span[1])),
            judged=None if far.judged is None else inside | far.judged,
        )


@dataclass(frozen=True)
class Unless(Bound):
    """`bound`, but nothing at all where a test of the operands holds."""

    bound: Bound
    text: str
    test: Callable[..., Array]

    @property
    def is_in_ulps(self) -> bool:
        return self.bound.is_in_ulps

    def __str__(self) -> str:
        return f"{self.bound}, unless {self.text}"

    def allowance(self, xs: Sequence[Array], value: Array, fmt: Format) -> Allowance:
        return self.bound.allowance(xs, value, fmt).unless(self.test(*xs))
