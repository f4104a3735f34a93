"""ACL's OpenCL kernel `elementwise_unary` (v19.08): what it computes, and how it is launched."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.formats import F16, F32, I32, Format, get_format
from refimpl.ir.expression import Expr
from refimpl.ir.expression import call as library_call
from refimpl.layout import Layout
from refimpl.models import libclc
from refimpl.models.base import Setting, TracedModel
from refimpl.models.basic_ops import BASIC
from refimpl.models.builtins import NOT_FOR_OPENCL
from refimpl.ops import Call, Op

if TYPE_CHECKING:
    from refimpl.ir.straight import StraightLine

__all__ = ["OPERATIONS", "build_defines", "vector_starts", "work_items"]

OPERATIONS = {
    "rsqrt": "rsqrt_op",
    "exp": "exp_op",
    "neg": "neg_op",
    "sin": "sin_op",
    "abs": "fabs_op",
    "log": "natural_log_op",
    "round_even": "round_op",
}
_DATA_TYPES = {F16: "half", F32: "float"}
_VECTOR_BYTES = 16
_BUILT_IN = ("rsqrt", "exp", "sin", "log")
_FUNCTIONS: dict[str, Callable[..., Expr]] = {
    **BASIC,
    **{name: partial(library_call, name) for name in _BUILT_IN},
    # By way of int32, so -0 and NaN give +0, and the result stops at 2^31.
    "round_even": lambda x: x.convert(I32.dtype, rounding="rte").to(x.dtype),
}


def work_items(fmt: Format | str, row: int) -> tuple[int, int]:
    """How many work items cover a row, and how many elements each one takes."""
    fmt = get_format(fmt)
    if fmt not in _DATA_TYPES:
        raise InputError(f"ACL's OpenCL kernel takes f16, f32, not {fmt}")
    row = Layout((row,)).row
    lanes = _VECTOR_BYTES // fmt.size
    return (-(-row // lanes), lanes) if row >= lanes else (row, 1)


def vector_starts(fmt: Format | str, row: int) -> Array:
    """Each work item's first column. The last vector slides back, so there is no scalar tail."""
    count, step = work_items(fmt, row)
    return np.minimum(np.arange(count) * step, row - step)


def build_defines(op: Op | str, fmt: Format | str, row: int) -> tuple[str, ...]:
    """The macros that ACL's host code passes with -D, as NAME=VALUE."""
    name = op if isinstance(op, str) else op.name
    if name not in OPERATIONS:
        raise InputError(f"ACL's OpenCL kernel has no {name}; it has {', '.join(OPERATIONS)}")
    _, step = work_items(fmt, row)
    defines = (f"DATA_TYPE={_DATA_TYPES[get_format(fmt)]}", f"OPERATION={OPERATIONS[name]}")
    if step == 1:
        return defines
    return (*defines, f"VEC_SIZE={step}", f"LAST_ACCESSED_X={row - step}")


class AclCl(TracedModel):
    name = "acl-cl"
    summary = "Arm Compute Library's OpenCL unary kernel (v19.08), over exact or libclc built-ins"

    def supported(self) -> Mapping[str, tuple[Format, ...]]:
        return dict.fromkeys(OPERATIONS, tuple(_DATA_TYPES))

    def function(self, call: Call) -> Callable[..., Expr]:
        return _FUNCTIONS[call.op.name]

    def code(self, call: Call, setting: Setting) -> "StraightLine":
        if setting.builtins == "nvidia":
            raise InputError(f"model acl-cl is OpenCL C. {NOT_FOR_OPENCL}")
        return super().code(call, setting)

    def thresholds(self, call: Call) -> Sequence[float]:
        if call.op.name == "round_even":
            return (-0.5, -(2.0**31), 2.0**31)
        return libclc.thresholds(call.op.name, call.compute)

    def borrows_builtins(self, op: Op) -> bool:
        return op.name in _BUILT_IN

    def vector_length(self, fmt: Format) -> int:
        return _VECTOR_BYTES // fmt.size
