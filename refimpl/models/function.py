"""A user's Python function as a model."""

import inspect
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from refimpl import ops
from refimpl.arithmetic import Arithmetic, Observed, Step, widen
from refimpl.bits import Array, native
from refimpl.errors import InputError
from refimpl.formats import Format
from refimpl.models.base import Model, Setting, Span
from refimpl.ops import Call

_COMPARING = ("eq", "ne", "lt", "le", "gt", "ge", "min", "max")


class FunctionModel(Model):
    """`function(fp, x)`, or `function(fp, a, b)`, on read-only 1-D blocks.

    It can be pickled if the function can, which a lambda cannot.
    """

    def __init__(self, function: Callable[..., Array]) -> None:
        self.function = function
        self.name = f"python:{getattr(function, '__name__', type(function).__name__)}"
        self.summary = "a Python function"
        self._arities = [arity for arity in (1, 2) if _accepts(function, 1 + arity)]
        if not self._arities:
            raise InputError(f"model {self.name} must take (fp, x), or (fp, a, b) to compare")

    def supported(self) -> Mapping[str, tuple[Format, ...]]:
        return {name: op.types for name, op in ops.OPS.items() if op.arity in self._arities}

    def require(self, call: Call) -> None:
        if call.op.arity not in self._arities:
            wanted = "(fp, x)" if call.op.arity == 1 else "(fp, a, b)"
            raise InputError(f"model {self.name} must take {wanted} to compute {call.op.name}")
        if call.converts:
            super().require(call)

    def compute(self, call: Call, inputs: Sequence[Array], setting: Setting, span: Span) -> Array:
        views = [x.view() for x in inputs]
        for view in views:
            view.flags.writeable = False
        try:
            with np.errstate(all="ignore"):
                result = self.function(setting.arithmetic, *views)
        except Exception as error:
            raise InputError(f"model {self.name} raised {type(error).__name__}: {error}") from error
        if not isinstance(result, np.ndarray) or result.shape != inputs[0].shape:
            got = f"shape {result.shape}" if isinstance(result, np.ndarray) else repr(result)
            raise InputError(
                f"model {self.name} must return an array of shape {inputs[0].shape}, not {got}"
            )
        result = native(result.view(np.uint8) if result.dtype == bool else result)
        wanted = call.op.result or call.compute
        if result.dtype != wanted.dtype:
            raise InputError(
                f"model {self.name} returned {result.dtype}, but {wanted} is needed; "
                "results are never cast, so round with fp.convert"
            )
        return result if result.flags.writeable else result.copy()

    def thresholds(self, call: Call) -> Sequence[float]:
        """The constants that it compares with through `fp`, with both signs, as seen in one run."""
        if not call.compute.is_float:
            return ()
        found: set[float] = set()

        def note(step: Step) -> None:
            if step.name in _COMPARING:
                found.update(float(widen(v)) for v in step.operands if v.ndim == 0)

        spread = call.compute.from_bits(
            np.arange(1 << 12, dtype=call.compute.uint) << (call.compute.width - 12)
        )
        setting = Setting(Observed(Arithmetic(), note))
        self.compute(call, [spread] * call.op.arity, setting, Span(0, spread.size, spread.size))
        return sorted({sign * x for x in found if np.isfinite(x) for sign in (1, -1)})


def _accepts(function: Callable[..., Array], count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except (TypeError, ValueError):
        return False
    return True
