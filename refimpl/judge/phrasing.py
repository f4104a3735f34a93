"""Elements as the judge's own sentences give them."""

from collections.abc import Sequence

from refimpl.formats import Format
from refimpl.judge.conditions import Conditions
from refimpl.literals import decimal, hex_bits


def applied(conditions: Conditions, inputs: Sequence[int]) -> str:
    """As in `pow(2, 0.5)`. A formula has no name to call, so it is `f`."""
    name = conditions.op.name if conditions.op.name.isidentifier() else "f"
    return f"{name}({', '.join(decimal(x, conditions.storage) for x in inputs)})"


def value_text(bits: int, fmt: Format) -> str:
    return f"{decimal(bits, fmt)} ({hex_bits(bits, fmt)})" if fmt.is_float else decimal(bits, fmt)
