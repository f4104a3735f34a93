"""Elements as the judge's own sentences give them."""

from collections.abc import Sequence

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array, as_uint
from refimpl.formats import Format
from refimpl.judge.conditions import Conditions
from refimpl.literals import decimal, hex_bits
from refimpl.ops import Call


def applied(conditions: Conditions, inputs: Sequence[int]) -> str:
    """As in `pow(2, 0.5)`. A formula has no name to call, so it is `f`."""
    name = conditions.op.name if conditions.op.name.isidentifier() else "f"
    return f"{name}({', '.join(decimal(x, conditions.storage) for x in inputs)})"


def value_text(bits: int, fmt: Format) -> str:
    return f"{decimal(bits, fmt)} ({hex_bits(bits, fmt)})" if fmt.is_float else decimal(bits, fmt)


def inputs_text(call: Call, inputs: Sequence[Array]) -> str:
    """As in `x = 3`, or `12 inputs from 3 to 7`. Of several operands, it gives an example."""
    fmt, count = call.storage, inputs[0].size
    first = ", ".join(
        f"{name} = {decimal(int(as_uint(x)[0]), fmt)}"
        for name, x in zip(call.op.operands, inputs, strict=True)
    )
    if count == 1:
        return first
    numbers = inputs[0][~fmt.is_nan(inputs[0])]
    if inputs[1:] or not numbers.size:
        return f"{count:,} inputs, such as {first}"
    # Failures at both ends of the line, or on both sides of zero, would seem to cover all of it.
    sides = [
        np.sort(fmt.rank(side))
        for side in (numbers[widen(numbers) < 0], numbers[widen(numbers) >= 0])
    ]
    ends = [as_uint(fmt.unrank(side[[0, -1]])).tolist() for side in sides if side.size]
    ranges = [
        f"at {decimal(a, fmt)}" if a == b else f"from {decimal(a, fmt)} to {decimal(b, fmt)}"
        for a, b in ends
    ]
    return f"{count:,} inputs, {' and '.join(ranges + ['at NaN'] * (numbers.size < count))}"
