"""The correctly rounded model: the true value, rounded once, with the same bits on every host."""

from collections.abc import Mapping, Sequence

from refimpl import ops
from refimpl.bits import Array
from refimpl.formats import Format
from refimpl.models.base import Model, Setting, Span
from refimpl.ops import Call


class Exact(Model):
    name = "exact"
    summary = "the true value, correctly rounded"

    def supported(self) -> Mapping[str, tuple[Format, ...]]:
        return {name: op.types for name, op in ops.OPS.items()}

    def require(self, call: Call) -> None:
        """It has every op, even one from outside the catalogue."""

    def compute(self, call: Call, inputs: Sequence[Array], setting: Setting, span: Span) -> Array:
        """With one rounding there is nothing to fuse or divide, so only flushing matters."""
        is_stored_later = call.converts and not (call.op.is_conversion or call.op.is_boolean)
        result = call.compute if is_stored_later else call.output
        return ops.rounded(call.op, inputs, result, flushes=setting.flushes(call.compute))
