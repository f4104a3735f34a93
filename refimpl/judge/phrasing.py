"""Elements as the judge's own sentences give them."""

from collections.abc import Sequence

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array, as_uint
from refimpl.formats import Format
from refimpl.judge.conditions import Conditions
from refimpl.literals import decimal, hex_bits
from refimpl.ops import Call

_MOST_RANGES = 3
_WIDE = 50  # a gap is shown if it holds one in so many of the inputs


def applied(conditions: Conditions, inputs: Sequence[int]) -> str:
    """As in `pow(2, 0.5)`. A formula has no name to call, so it is `f`."""
    name = conditions.op.name if conditions.op.name.isidentifier() else "f"
    return f"{name}({', '.join(decimal(x, conditions.storage) for x in inputs)})"


def value_text(bits: int, fmt: Format) -> str:
    return f"{decimal(bits, fmt)} ({hex_bits(bits, fmt)})" if fmt.is_float else decimal(bits, fmt)


def inputs_text(call: Call, inputs: Sequence[Array], among: Array | None = None) -> str:
    """As in `x = 3`, or `12 inputs from 3 to 7`. Of several operands, it gives an example.

    `among` has the first operand of every element, these included.
    """
    fmt, count = call.storage, inputs[0].size
    first = ", ".join(
        f"{name} = {decimal(int(as_uint(x)[0]), fmt)}"
        for name, x in zip(call.op.operands, inputs, strict=True)
    )
    if count == 1:
        return first
    numbers = inputs[0][~fmt.is_nan(inputs[0])]
    if inputs[1:] or among is None or not numbers.size:
        return f"{count:,} inputs, such as {first}"
    ranks = np.unique(fmt.rank(numbers))
    # The ranges are parted where most other inputs lie between two of these.
    between = np.diff(np.unique(fmt.rank(among)).searchsorted(ranks)) - 1
    gaps = np.sort(np.argsort(-between, kind="stable")[: _MOST_RANGES - 1])
    gaps = gaps[_WIDE * between[gaps] > among.size]
    ends = [as_uint(fmt.unrank(part[[0, -1]])).tolist() for part in np.split(ranks, gaps + 1)]
    ranges = [
        f"at {decimal(a, fmt)}" if a == b else f"from {decimal(a, fmt)} to {decimal(b, fmt)}"
        for a, b in ends
    ]
    return f"{count:,} inputs, {' and '.join(ranges + ['at NaN'] * (numbers.size < count))}"


@np.errstate(all="ignore")
def oddness(inputs: Sequence[Array]) -> Array:
    """For each element. An example reads best with inputs near 1."""
    sizes = np.abs(np.log2(np.abs([widen(x) for x in inputs])))
    return np.asarray(np.nan_to_num(sizes, nan=1e4, posinf=1e3).sum(axis=0))
