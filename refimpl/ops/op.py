"""What an op is: every fact that any command needs about one mathematical function."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, Flag, auto
from itertools import product
from typing import Any, NamedTuple

from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.formats import FLOATS, Format
from refimpl.ops.parameters import Parameter, Usage


class Asymptote(NamedTuple):
    """For low <= x <= high, the true value is a hair to one `side` (+1 or -1) of scale*x + level.

    A hair is under 2^-54 of the value, or under 2^-200 where that is zero. No finite precision
    tells tanh(1e30) from 1, so this is how the side is known. For two operands, x is the first,
    and the line, which has no level, is multiplied by the second.
    """

    low: float
    high: float
    side: int
    scale: float = 0.0
    level: float = 0.0


class Flaw(Enum):
    """A way in which a formula goes wrong in floating point."""

    OVERFLOW = auto()
    UNDERFLOW = auto()
    CANCELLATION = auto()
    MAGNIFIED_ROUNDING = auto()
    TANH_FORM = auto()  # it is gelu_tanh, where gelu was meant
    LOST_SIGN = auto()  # it holds only for some signs of the operands


CANCELS = (Flaw.CANCELLATION, Flaw.OVERFLOW)
MAGNIFIES = (Flaw.OVERFLOW, Flaw.MAGNIFIED_ROUNDING)


@dataclass(frozen=True, eq=False)
class Formula:
    """A way to write an op, step by step. `frontends.formula` has the syntax."""

    source: str
    text: str = ""  # how reports name it, if not by its source
    # What it is known for comes first. All but an overflow are laid to the other one.
    flaws: tuple[Flaw, ...] = (Flaw.OVERFLOW, Flaw.CANCELLATION)
    using: Mapping[str, "Formula"] = field(default_factory=dict)  # functions that it spells out

    def __str__(self) -> str:
        return self.text or self.source


class Leeway(Flag):
    """Why drivers' versions of an op stray by more than a few ULP."""

    NONE = 0
    EXPONENTIAL = auto()  # the rounding of the argument is magnified by |x|
    GAUSSIAN = auto()  # or by x^2
    BESIDE_ONE = auto()  # it is built from a sum with 1, which leaves an absolute error
    BESIDE_X = auto()  # or from x times such a sum
    REDUCED = auto()  # multiples of a rounded pi are subtracted
    POLES = auto()  # and the slope, 1 + value^2, magnifies that
    ROUGH = auto()  # shader compilers use a polynomial that is good to ten bits
    SUBNORMAL_LOG = auto()  # a subnormal's exponent is taken at face value


@dataclass(frozen=True)
class KernelText:
    """The op as an expression in its operands, whose type is V: a scalar or a vector.

    One that calls a `refimpl_` function of `harness/kernels` (activations.cl, formulas.glsl) is
    worked out in at least f32. Only then does OpenCL have `K(1.5)`, a constant of that type.
    The op's real parameters are values of type V too.
    """

    opencl: str
    glsl: str
    opencl_i32: str = ""  # if it differs; {n} is the vector length
    glsl_has_f64: bool = False


def _none(fmt: Format) -> Sequence[Any]:
    return ()  # a lambda could not be pickled


def each_in_turn(points: Sequence[float], arity: int, fmt: Format) -> list[tuple[float, ...]]:
    """Hard inputs that put each point in each operand, beside ordinary values of the others."""
    others = product((1.0, -1.5), repeat=arity - 1)
    return [
        (*rest[:place], point, *rest[place:])
        for point, place, rest in product(points, range(arity), others)
        if abs(point) <= fmt.largest
    ]


@dataclass(frozen=True, eq=False, kw_only=True)
class Op:
    """A mathematical function. Each function here takes one argument for each operand."""

    name: str
    summary: str = ""
    operands: tuple[str, ...] = ("x",)
    types: tuple[Format, ...] = FLOATS  # of its operands
    params: tuple[Parameter, ...] = ()
    # The facts below that depend on the parameters or the types. A `Call`'s op has them in place.
    specialise: Callable[[Usage], Mapping[str, Any]] | None = None
    origin: "tuple[Op, Usage] | None" = None  # what it was specialised from, and for

    result: Format | None = None  # the output type when none is named, if not the operands'
    is_boolean: bool = False
    is_conversion: bool = False  # its work is to reach the output type, so it needs one
    wraps: bool = False  # from an integer type to the same, it is `estimate` on the integers
    is_basic: bool = False  # one of IEEE 754's operations that all hardware rounds correctly
    signs_zeros: bool = False  # a zero's sign is part of what it is for
    is_users: bool = False
    formula: str = ""  # for a user's formula, a text that `get_op` reads in any process

    # In place of `estimate` and `precise` as the source of true values: takes the typed inputs, the
    # output type and whether to leave no doubt, and gives a `Truth`.
    truth: Callable[[Sequence[Array], Format, bool], Any] | None = None
    # The value on float64 arrays, within `margin` of the truth, relatively; NaN, true infinities
    # and signed zeros are exact. A value far outside f32's range may be any stand-in that is
    # also far outside it. With a margin of 0 it is exact, or rounded to odd.
    # None if there is only `precise`.
    estimate: Callable[..., Array] | None = None
    margin: float = 2.0**-48
    # Beside `truth`, for f32: the estimate, but NaN wherever `truth` does not stop at it.
    first_look: Callable[..., Array] | None = None
    # The value on gmpy2.mpfr at the context's precision; or None where `estimate` is exact.
    precise: Callable[..., Any] | None = None
    # For an op that only moves bits, and so neither flushes nor quiets a NaN: the result's bits.
    on_bits: Callable[..., Array] | None = None  # takes the format, then the operands' bits
    # For an exact op that does not round to nearest even: its results, as float64.
    rounding: Callable[..., Array] | None = None
    range: tuple[float, float] = (-math.inf, math.inf)  # no true value lies outside it
    asymptotes: tuple[Asymptote, ...] = ()
    # Between these points and zero, the op is monotonic. None if it is not known to be.
    turning_points: tuple[float, ...] | None = None

    # Where the op does its work, and so deserves dense inputs.
    focus: tuple[tuple[float, float], ...] = ((-10.0, 10.0),)
    # Real numbers at which the op, or a usual formula for it, changes behaviour in a format.
    thresholds: Callable[[Format], Sequence[float]] = _none
    # For several operands: combinations of real numbers that are hard in a format, one a row.
    hard_inputs: Callable[[Format], Sequence[Sequence[float]]] = _none

    formulas: tuple[Formula, ...] = ()  # as kernels usually write it, the textbook's way first
    namesakes: tuple[tuple[str, str], ...] = ()  # who means another formula by this name, and which
    leeway: Leeway = Leeway.NONE
    kernel: KernelText | None = None

    def __repr__(self) -> str:
        return f"Op({self.name})"

    @property
    def arity(self) -> int:
        return len(self.operands)

    @property
    def generic(self) -> "Op":
        """The op as the catalogue has it, for any parameters and types."""
        return self.origin[0] if self.origin else self

    @property
    def is_exact(self) -> bool:
        """Whether its results need no rounding."""
        return self.precise is None

    def require(self, fmt: Format) -> None:
        if fmt not in self.types:
            names = ", ".join(each.name for each in self.types)
            raise InputError(f"{self.name} is not defined on {fmt}; it takes {names}")
