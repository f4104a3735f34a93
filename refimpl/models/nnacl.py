"""MindSpore nnacl's comparisons (arithmetic_compare_fp32.c): C's operators, giving 0 or 1."""

from collections.abc import Callable, Mapping

from refimpl.formats import F32, I32, Format
from refimpl.ir.expression import Expr
from refimpl.models.base import TracedModel
from refimpl.ops import Call

COMPARISONS: dict[str, Callable[..., Expr]] = {
    "equal": lambda a, b: a == b,
    "not_equal": lambda a, b: a != b,
    "less": lambda a, b: a < b,
    "less_equal": lambda a, b: a <= b,
    "greater": lambda a, b: a > b,
    "greater_equal": lambda a, b: a >= b,
}

# ElementOpt... are the twins that later versions add for a scalar operand.
UPSTREAM_NAMES = {
    f"{prefix}{name.title().replace('_', '')}{suffix}": (name, fmt)
    for prefix in ("Element", "ElementOpt")
    for name in COMPARISONS
    for suffix, fmt in (("Fp32", F32), ("Int32", I32))
}


class Nnacl(TracedModel):
    name = "nnacl"
    summary = "MindSpore nnacl's element-wise comparisons"

    def supported(self) -> Mapping[str, tuple[Format, ...]]:
        return dict.fromkeys(COMPARISONS, (F32, I32))

    def function(self, call: Call) -> Callable[..., Expr]:
        return COMPARISONS[call.op.name]
