"""MindSpore nnacl's comparisons (arithmetic_compare_fp32.c): C's operators, giving 0 or 1."""

import operator
from collections.abc import Mapping, Sequence

import numpy as np

from refimpl.bits import Array
from refimpl.formats import F32, I32, Format
from refimpl.models.base import Model, Setting, Span
from refimpl.models.simple import COMPARISONS
from refimpl.ops import Call

_ON_INTEGERS = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}

# ElementOpt... are the twins that later versions add for a scalar operand.
UPSTREAM_NAMES = {
    f"{prefix}{name.title().replace('_', '')}{suffix}": (name, fmt)
    for prefix in ("Element", "ElementOpt")
    for name in COMPARISONS
    for suffix, fmt in (("Fp32", F32), ("Int32", I32))
}


class Nnacl(Model):
    name = "nnacl"
    summary = "MindSpore nnacl's element-wise comparisons"

    def supported(self) -> Mapping[str, tuple[Format, ...]]:
        return dict.fromkeys(COMPARISONS, (F32, I32))

    def compute(self, call: Call, inputs: Sequence[Array], setting: Setting, span: Span) -> Array:
        a, b = inputs
        if a.dtype == I32.dtype:
            return np.asarray(_ON_INTEGERS[call.op.name](a, b)).view(np.uint8)
        return COMPARISONS[call.op.name](setting.arithmetic, a, b).view(np.uint8)
