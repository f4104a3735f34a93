"""Terms that do not vary, from Arb."""

import math
from typing import Any

import numpy as np

from refimpl.ops.formulas import lanes
from refimpl.ops.formulas.terms import Term
from refimpl.ops.wide.digits import OUT_OF_REACH
from refimpl.ops.wide.numbers import INWARD, LOST, OUTWARD, Answer, Wide, given, normalised

_BITS = 256


def _value_of(term: Term) -> Any:
    return lanes.constants([term])[term]


def number_of(term: Term) -> Wide:
    with lanes.precision(_BITS):
        return from_number(_value_of(term))


def answer_of(test: Term) -> Answer:
    with lanes.precision(_BITS):
        holds = _value_of(test)
    return Answer(np.array([bool(holds)]), np.array([holds is None]))


def from_number(value: Any) -> Wide:
    """From one of `balls`, within `lanes.precision`."""
    if isinstance(value, float):
        return given(value)
    high, low, below, above, exponent = lanes.enclose(value)
    sides = [math.copysign(1, high) * end for end in (below, above)]
    flags = OUTWARD * (max(sides) > 0) | INWARD * (min(sides) < 0)
    flags |= LOST * (abs(exponent) > OUT_OF_REACH)
    error = 2 * np.abs([below, above]).max(keepdims=True) / abs(high)
    return normalised(high, np.array([low]), np.int32(exponent), error, np.array([flags]))
