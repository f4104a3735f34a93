"""ACL's NEON kernel: vector routines on the body of each row, and scalar code on its tail."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import ClassVar

from refimpl.arithmetic.lanes import split
from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.formats import F16, F32, I32, Format
from refimpl.frontends.python.intrinsics import sqrt
from refimpl.ir.expression import Expr
from refimpl.ir.expression import call as library_call
from refimpl.models.acl import routines
from refimpl.models.base import Setting, Span, TracedModel, trace_function
from refimpl.models.basic_ops import BASIC
from refimpl.ops import Call

OP_NUMBERS = ("rsqrt", "exp", "neg", "log", "abs", "sin", "round_even")

_VECTOR_BYTES = 16
_FROM_THE_C_LIBRARY = ("exp", "log", "sin")


def _in_f32(routine: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    return lambda x: routine(x) if x.dtype == F32.dtype else routine(x.to("float32")).to(x.dtype)


_SCALAR = {
    "rsqrt": lambda x: (1.0 / sqrt(x.to("float64"))).to(x.dtype),
    **{name: _in_f32(partial(library_call, name)) for name in _FROM_THE_C_LIBRARY},
}


class AclNeon(TracedModel):
    name = "acl-neon"
    summary = "Arm Compute Library's NEON unary kernel (v19.08)"

    _vector: ClassVar[dict[str, Callable[..., Expr]]] = {
        "rsqrt": routines.rsqrt,
        "exp": _in_f32(routines.exp_2019),
        "log": _in_f32(routines.log),
        "sin": _in_f32(routines.sin),
    }
    _exp_limits: Sequence[float] = tuple(m * math.log(2) for m in (-127, -126, 128, 129))

    def supported(self) -> Mapping[str, tuple[Format, ...]]:
        return {
            name: (F16, F32, I32) if name in ("neg", "abs") else (F16, F32) for name in OP_NUMBERS
        }

    def require(self, call: Call) -> None:
        super().require(call)
        if call.converts:
            raise InputError(
                f"model {self.name} cannot compute {call.storage} as {call.compute}: "
                "the kernel has one routine for each of f16, f32 and i32"
            )

    def function(self, call: Call) -> Callable[..., Expr]:
        return self._vector.get(call.op.name) or BASIC[call.op.name]

    def depends_on_place(self, call: Call) -> bool:
        return call.op.name in _SCALAR

    def compute(self, call: Call, inputs: Sequence[Array], setting: Setting, span: Span) -> Array:
        vector = partial(setting.run, self.code(call, setting))
        if not self.depends_on_place(call):
            return vector(*inputs)
        # The correctly rounded f32 stands in for the C library's expf, logf or sinf.
        exactly = Setting(setting.arithmetic, "exact")
        scalar = partial(exactly.run, trace_function(_SCALAR[call.op.name], call))
        return split(self._in_tail(call.compute, span), scalar, vector, *inputs)

    def thresholds(self, call: Call) -> Sequence[float]:
        edges = {
            "exp": (math.log(2) / 2, math.log(2), 2**31 * math.log(2)),
            "sin": (math.pi / 2, math.pi, 1.5 * math.pi, 2 * math.pi, 2**31 * math.pi),
            "log": (1.0, 2.0),
            "rsqrt": (1.0, 2.0, 4.0),
        }.get(call.op.name, ())
        return [*edges, *(-x for x in edges), *(self._exp_limits if call.op.name == "exp" else ())]

    def vector_length(self, fmt: Format) -> int:
        return _VECTOR_BYTES // fmt.size

    def unclaimed(self, call: Call, span: Span) -> Array | None:
        # Rounding to f16 hides the library's last bit: all 65,536 tails match glibc's.
        if call.storage is F32 and call.op.name in _FROM_THE_C_LIBRARY:
            return self._in_tail(call.storage, span)
        return None

    def _in_tail(self, fmt: Format, span: Span) -> Array:
        return span.columns() >= span.row - span.row % self.vector_length(fmt)


class AclNeon2024(AclNeon):
    name = "acl-neon-2024"
    summary = "the same kernel at v24.11, with its reworked exp"

    _vector: ClassVar[dict[str, Callable[..., Expr]]] = {
        **AclNeon._vector,
        "exp": _in_f32(routines.exp_2024),
    }
    _exp_limits = (routines.EXP_2024_LEAST, routines.EXP_2024_GREATEST)
