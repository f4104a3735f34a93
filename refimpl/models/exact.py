"""The correctly rounded model: the true value, rounded once, with the same bits on every host."""

from collections.abc import Mapping, Sequence

import numpy as np

from refimpl import ops
from refimpl.arithmetic import Arithmetic, widen
from refimpl.arithmetic.special import flushed
from refimpl.bits import Array, as_uint
from refimpl.formats import Format, format_of
from refimpl.models.base import Model, Setting, Span
from refimpl.ops import Call, Op

_MOVE_BITS = ("abs", "neg")  # these never flush


def correctly_rounded(op: Op, inputs: Sequence[Array], fp: Arithmetic) -> Array:
    """With one rounding there is nothing to fuse or divide, so only flushing matters."""
    fmt = format_of(inputs[0])
    if not fp.flushes or not fmt.is_float or op.name in _MOVE_BITS:
        return ops.rounded(op, inputs)
    inputs = [flushed(x) for x in inputs]
    if op.is_boolean:
        return ops.rounded(op, inputs)
    result = flushed(ops.rounded(op, inputs))
    bits = as_uint(result)
    lanes = np.flatnonzero((bits & fmt.magnitude_mask) == fmt.fraction_mask + 1)
    if lanes.size:
        values, value_of = np.unique(widen(inputs[0][lanes]), return_inverse=True)
        tiny = np.array([_is_below(op, float(x), fmt.smallest_normal) for x in values])
        bits[lanes[tiny[value_of]]] &= fmt.sign_mask
    return result


def _is_below(op: Op, x: float, limit: float) -> bool:
    """Whether |op(x)| is less than `limit`, which it rounds to."""
    import gmpy2

    if op.precise is None:
        assert op.estimate is not None
        return bool(abs(op.estimate(np.array([x]))[0]) < limit)
    # Enough for tanh(x) to differ from x at the smallest normal f64.
    with gmpy2.context(precision=2400):
        return bool(abs(op.precise(gmpy2.mpfr(x))) < limit)


class Exact(Model):
    name = "exact"
    summary = "the true value, correctly rounded"

    def supported(self) -> Mapping[str, tuple[Format, ...]]:
        return {name: op.types for name, op in ops.OPS.items()}

    def require(self, call: Call) -> None:
        """It has every op, even one from outside the catalogue."""
        if call.converts:
            super().require(call)

    def compute(self, call: Call, inputs: Sequence[Array], setting: Setting, span: Span) -> Array:
        return correctly_rounded(call.op, inputs, setting.arithmetic)
