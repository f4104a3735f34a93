"""libclc's functions as a model."""

from collections.abc import Callable, Mapping, Sequence

from refimpl.formats import Format
from refimpl.ir.expression import Expr
from refimpl.models import libclc
from refimpl.models.base import TracedModel
from refimpl.ops import Call

_SUPPORTED = {name: tuple(by_type) for name, by_type in libclc.FUNCTIONS.items()}


class Libclc(TracedModel):
    name = "libclc"
    summary = "libclc 15, the OpenCL built-ins of Mesa and LLVM"

    def supported(self) -> Mapping[str, tuple[Format, ...]]:
        return _SUPPORTED

    def function(self, call: Call) -> Callable[..., Expr]:
        return libclc.FUNCTIONS[call.op.name][call.compute]

    def thresholds(self, call: Call) -> Sequence[float]:
        return libclc.thresholds(call.op.name, call.compute)
