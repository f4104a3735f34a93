"""Sets of integers against NumPy: every result of members is a member of the result."""

import numpy as np
import pytest

from refimpl.formats import F16
from refimpl.ir.evaluators.intervals import integers, packing
from refimpl.ir.evaluators.intervals.integers import Patterns
from refimpl.ir.evaluators.intervals.values import Interval
from refimpl.ir.evaluators.numpy.table import TABLE
from refimpl.ir.opcodes import EXACT_COMPARISONS, Attributes, Opcode
from refimpl.ir.routine import Operation, Site

LANES = 1000


def drawn(rng, dtype, most=None):
    """Two ranges for each lane, which may wrap, and one member of them."""
    width = 8 * dtype.itemsize
    shifts = rng.integers(0, width, (2, 2, LANES), dtype)
    start, span = rng.integers(0, 1 << width, (2, 2, LANES), dtype) >> shifts
    start, span = np.where(rng.random(LANES) < 0.3, -start, start), span * (rng.random(LANES) < 0.7)
    if most:
        start, span = start % dtype.type(most), span % dtype.type(3)
    member = (start + rng.integers(0, span, dtype=dtype, endpoint=True))[0]
    low = start.astype(object)
    return Patterns.wrapping(low, low + span.astype(object), width), member


def holds(patterns, members):
    members = members.astype(object)
    return ((patterns.low <= members) & (members <= patterns.high)).any(axis=0).all()


@pytest.mark.parametrize("dtype", [np.dtype(f"u{size}") for size in (1, 4, 8)], ids=str)
@pytest.mark.parametrize("signed", [False, True])
def test_each_opcode_holds_its_results(dtype, signed):
    rng = np.random.default_rng(0)
    for opcode in (*integers.RANGES, *EXACT_COMPARISONS.values()):
        is_shift = opcode in (Opcode.SHL, Opcode.SHR)
        pairs = [drawn(rng, dtype), drawn(rng, dtype, 8 * dtype.itemsize - 3 if is_shift else None)]
        sets, members = zip(
            *pairs[: 1 if opcode.name in ("RESIZE", "INEG", "NOT") else 2], strict=True
        )
        operation = Operation(opcode, (), None, Attributes(signed=signed), Site())
        if opcode in integers.RANGES:
            result = np.dtype("u2") if opcode is Opcode.RESIZE else dtype
            found = integers.computed(opcode, signed, 8 * result.itemsize, *sets)
        else:
            result, found = np.dtype(bool), integers.compared(opcode, signed, *sets)
        assert holds(found, TABLE[opcode](None, operation, result, *members)), opcode


def test_floats_go_to_their_bits_and_back():
    rng = np.random.default_rng(1)
    ranks = np.sort(rng.integers(0x03FF, 0xFC01, (3, LANES)), axis=0)
    low, member, high = F16.unrank(ranks)
    bits = packing.bits_of(Interval(low.astype(float), high.astype(float)), F16)
    assert holds(bits, member.view(np.uint16))
    back = packing.values_of(bits, F16, lambda: 1)
    assert back.low.tobytes() == low.astype(float).tobytes()
    assert back.high.tobytes() == high.astype(float).tobytes()
    assert not back.nan.any()
