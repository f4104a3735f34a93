"""Seeded faults for which `explain` has no hypothesis, or only a neighbouring one.

A family takes a `Case` and returns the outputs. `true_kinds` lists the kinds that would be
right to name for it; any other is a wrong cause.
"""

import functools
from dataclasses import dataclass

import numpy as np

import refimpl
from refimpl.arithmetic import narrow, widen
from refimpl.formats import Format, get_format

OPS = (
    "exp", "exp2", "expm1", "log", "log1p", "sqrt", "rsqrt", "reciprocal", "sin", "cos", "tan",
    "atan", "asinh", "sinh", "cosh", "tanh", "erf", "sigmoid", "silu", "softplus", "gelu",
    "gelu_tanh",
)  # fmt: skip
TYPES = ("f32", "f32", "f32", "f16", "bf16", "f64")
RULES = ("ulp:4", "ulp:4", "ulp:16", "ulp:4,abs:1e-6")
FAMILIES = []


@dataclass(frozen=True)
class Case:
    op: str
    fmt: Format
    inputs: np.ndarray
    rng: np.random.Generator

    @property
    def x(self):
        return widen(self.inputs)

    @property
    def y(self):
        return self.f(self.x)

    def f(self, x):
        """The op, correctly rounded, at the nearest values of the type."""
        return widen(refimpl.evaluate(self.op, narrow(x, self.fmt)))

    def small(self):
        """A relative error of either sign, from 8 ULP to a quarter."""
        return self.rng.choice([-1, 1]) * 2 ** self.rng.uniform(4 - self.fmt.precision, -2)

    def stuck(self, values, bit):
        bits, mask = narrow(values, self.fmt).view(self.fmt.uint), self.fmt.uint.type(1 << bit)
        changed = bits | mask if self.rng.random() < 0.5 else bits & ~mask
        return np.where(np.isfinite(values), changed, bits).view(self.fmt.dtype)


def family(*true_kinds):
    def add(function):
        function.true_kinds = set(true_kinds)
        FAMILIES.append(function)
        return function

    return add


@family()
def scaled_argument(c):
    return c.f(c.x * (1 + c.small()))


@family()
def doubled_or_halved_argument(c):
    return c.f(c.x * c.rng.choice([0.5, 2]))


@family()
def shifted_argument(c):
    return c.f(c.x + c.small())


@family()
def scaled_result(c):
    return c.y * (1 + c.small())


@family()
def doubled_or_halved_result(c):
    return c.y * c.rng.choice([0.5, 2])


@family()
def shifted_result(c):
    return c.y + c.small()


@family()
def nearest_table_entry(c):
    step = 1 / c.rng.choice([10, 16, 100, 256])
    return np.where(np.abs(c.x) < 8, c.f(np.rint(c.x / step) * step), c.y)


@family()
def interpolated_table(c):
    step = 1 / c.rng.choice([4, 10, 32])
    low = np.floor(c.x / step) * step
    line = c.f(low) + (c.f(low + step) - c.f(low)) * (c.x - low) / step
    return np.where((np.abs(c.x) < 8) & np.isfinite(line), line, c.y)


@family()
def stuck_bit_in_the_result(c):
    return c.stuck(c.y, c.rng.integers(3, c.fmt.width - 1))


@family()
def stuck_bit_in_the_argument(c):
    return c.f(widen(c.stuck(c.x, c.rng.integers(3, c.fmt.width - 1))))


@family()
def ripple(c):
    """The error of a polynomial that is too short."""
    return c.y * (1 + c.small() * np.cos(9 * np.arctan(c.x)))


@family()
def one_interval_is_off(c):
    low = c.rng.uniform(-4, 4)
    return c.y * (1 + c.small() * ((c.x > low) & (c.x < low + c.rng.uniform(0.2, 3))))


@family()
def one_side_is_off(c):
    return c.y * (1 + c.small() * (c.rng.choice([-1, 1]) * c.x > c.rng.uniform(0.1, 1.5)))


@family("cut-off")
def zero_beyond_a_threshold(c):
    return np.where(c.rng.choice([-1, 1]) * c.x > c.rng.uniform(2, 40), 0, c.y)


@family("cut-off")
def dead_zone(c):
    return np.where(np.abs(c.x) < 2 ** c.rng.uniform(-c.fmt.precision - 2, -2), 0, c.y)


@family("cut-off")
def clamped_argument(c):
    limit = c.rng.uniform(2, 30)
    return c.f(np.clip(c.x, -limit, limit))


@family()
def nan_beyond_a_threshold(c):
    return np.where(c.x > c.rng.uniform(13, 40), np.nan, c.y)


@family("wrong-lanes")
def one_lane_is_off(c):
    length = c.rng.choice([2, 4, 8])
    return c.y * (1 + c.small() * (np.arange(c.x.size) % length == c.rng.integers(length)))


@family()
def drift_with_the_index(c):
    return c.y * (1 + c.small() * np.linspace(0, 4, c.x.size)[:: c.rng.choice([-1, 1])])


@family()
def one_bad_stretch(c):
    """It ends before any tail begins. A stretch within the tail is a fault of the tail."""
    start, index = c.rng.choice([0, 8, c.rng.integers(c.x.size // 2)]), np.arange(c.x.size)
    return c.y * (1 + c.small() * ((index >= start) & (index < start + 2 ** c.rng.uniform(3, 9))))


@family()
def power_of_the_argument(c):
    return c.f(np.sign(c.x) * np.abs(c.x) ** (1 + c.small()))


@functools.cache
def _inputs(op, dtype, count):
    return refimpl.generate(op, dtype=dtype, count=count).inputs[0]


def reports(make, seed, count=2047):
    """An endless run of one family's faults: a description, and the failing report."""
    rng = np.random.default_rng([seed, *make.__name__.encode()])
    while True:
        op, dtype, rule = (str(rng.choice(each)) for each in (OPS, TYPES, RULES))
        case = Case(op, get_format(dtype), _inputs(op, dtype, count), rng)
        with np.errstate(all="ignore"):
            outputs = make(case)
            outputs = outputs if outputs.dtype == case.fmt.dtype else narrow(outputs, case.fmt)
        report = refimpl.explain(op, case.inputs, outputs, rule=rule)
        if report.failed:
            yield f"{op} in {dtype} under {rule}", report
