"""What an API lets one step do. The rules make these from their own tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from refimpl.arithmetic import Rounding
from refimpl.bits import Array
from refimpl.formats import Format
from refimpl.ir.routine import Operation
from refimpl.ops import Truth


@dataclass(frozen=True, kw_only=True)
class Licence:
    """With the defaults, the step is correctly rounded."""

    roundings: tuple[Rounding, ...] = ("rte",)
    # In place of those: from float64 operands and their true value, how far below it and how far
    # above it a result may lie. They are NaN where nothing is promised.
    reach: Callable[[Sequence[Array], Array], tuple[Array, Array]] | None = None
    prescribed_at: Callable[[Sequence[Array], Truth], Array] | None = None  # no error there
    is_unbounded: bool = False  # the API leaves its accuracy to the device
    lands: bool = True  # within its reach, a result is one of its type's values
    saturates: bool = False  # it may stop at the largest value instead of overflowing

    flushes_operands: bool = False  # it may
    flushes_results: bool = False
    must_flush: bool = False
    any_zero: bool = False  # a zero may have either sign
    finite_only: bool = False  # with an infinity or a NaN, in or out, the result is undefined

    fuses: bool = False  # a product may reach a sum unrounded
    splits: bool = False  # an FMA may round its product
    reorders: bool = False  # the compiler may regroup it with its neighbours


# A step's licence, by the types of its first operand and of its result.
Latitude = Callable[[Operation, Format, Format], Licence]


class Why(Enum):
    """Why a value may be anything at all."""

    OVERFLOW = "may overflow or divide by zero"
    NOT_FINITE = "may meet an infinity or a NaN"
    OUTSIDE = "may get operands for which no accuracy is promised"
    UNDEFINED = "is undefined"
    UNPROMISED = "has no promised accuracy"
    UNFOLLOWED = "cannot be bounded here"


class Move(NamedTuple):
    """One step that is being worked out."""

    operation: Operation
    source: Format  # the type of its first operand
    fmt: Format  # that of its result
    licence: Licence
    number_of: Callable[[Why], int]  # for `Interval.cause`
