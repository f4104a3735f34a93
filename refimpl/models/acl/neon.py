"""ACL's NEON kernel: vector routines on the body of each row, and scalar code on its tail."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import ClassVar

from refimpl import ops
from refimpl.arithmetic import Arithmetic
from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.formats import F16, F32, F64, I32, Format, format_of
from refimpl.models.acl import routines
from refimpl.models.base import Model, Setting, Span
from refimpl.models.exact import correctly_rounded
from refimpl.models.pieces import Routine
from refimpl.models.simple import SIMPLE
from refimpl.ops import Call

OP_NUMBERS = ("rsqrt", "exp", "neg", "log", "abs", "sin", "round_even")

_VECTOR_BYTES = 16
_FROM_THE_C_LIBRARY = ("exp", "log", "sin")


def _in_f32(routine: Routine) -> Routine:
    def widened(fp: Arithmetic, x: Array) -> Array:
        if format_of(x) is F32:
            return routine(fp, x)
        return fp.convert(routine(fp, fp.convert(x, F32)), F16)

    return widened


def _scalar(name: str, fp: Arithmetic, x: Array) -> Array:
    if name == "rsqrt":
        return fp.convert(fp.div(1.0, fp.sqrt(fp.convert(x, F64))), format_of(x))
    # The correctly rounded f32 stands in for the C library's expf, logf or sinf.
    return _in_f32(lambda fp, x: correctly_rounded(ops.get_op(name), [x], fp))(fp, x)


class AclNeon(Model):
    name = "acl-neon"
    summary = "Arm Compute Library's NEON unary kernel (v19.08)"

    _vector: ClassVar[dict[str, Routine]] = {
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

    def compute(self, call: Call, inputs: Sequence[Array], setting: Setting, span: Span) -> Array:
        (x,), fp = inputs, setting.arithmetic
        if call.op.name not in self._vector:
            return SIMPLE[call.op.name](fp, x)
        scalar, vector = partial(_scalar, call.op.name, fp), partial(self._vector[call.op.name], fp)
        return fp.branch(self._in_tail(format_of(x), span), scalar, vector, x)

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

    _vector: ClassVar[dict[str, Routine]] = {**AclNeon._vector, "exp": _in_f32(routines.exp_2024)}
    _exp_limits = (routines.EXP_2024_LEAST, routines.EXP_2024_GREATEST)
