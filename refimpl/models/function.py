"""A user's Python function as a model."""

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from refimpl import ops
from refimpl.arithmetic import Arithmetic, Observed, Step, widen
from refimpl.bits import Array, as_uint, native
from refimpl.errors import InputError
from refimpl.formats import Format
from refimpl.models.base import Model, Setting, Span
from refimpl.ops import Call

if TYPE_CHECKING:
    from refimpl.ir.straight import StraightLine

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

    def code(self, call: Call, setting: Setting) -> "StraightLine | None":
        from refimpl.frontends.python.user_functions import state_of

        try:
            state = state_of(self.function)
        except (TypeError, ValueError, RecursionError):
            return None
        is_plain = type(setting.arithmetic) is Arithmetic
        return _traced(self.function, state, call, setting) if is_plain else None

    def compute(self, call: Call, inputs: Sequence[Array], setting: Setting, span: Span) -> Array:
        line = self.code(call, setting)
        return setting.run(line, *inputs) if line else self.called(call, inputs, setting.arithmetic)

    def called(self, call: Call, inputs: Sequence[Array], fp: Arithmetic) -> Array:
        """What the function itself makes of these arrays."""
        views = [x.view() for x in inputs]
        for view in views:
            view.flags.writeable = False
        try:
            with np.errstate(all="ignore"):
                result = self.function(fp, *views)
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

        self.called(call, [_spread(call.compute)] * call.op.arity, Observed(Arithmetic(), note))
        return sorted({sign * x for x in found if np.isfinite(x) for sign in (1, -1)})


def _spread(fmt: Format) -> Array:
    return fmt.from_bits(np.arange(1 << 12, dtype=fmt.uint) << (fmt.width - 12))


@lru_cache(maxsize=64)
def _traced(
    function: Callable[..., Array], state: Hashable, call: Call, setting: Setting
) -> "StraightLine | None":
    """Only if the function and its trace agree on a sample. Its faults are for a call to report."""
    from refimpl.frontends.python.user_functions import traced_over

    grid = as_uint(_spread(call.compute))
    bits = np.concatenate([grid, grid + np.arange(grid.size, dtype=grid.dtype)])  # low bits too
    sample = [np.roll(call.compute.from_bits(bits), n) for n in range(call.op.arity)]
    try:
        expected = FunctionModel(function).called(call, sample, setting.arithmetic)
        line = traced_over(setting.arithmetic, function, *(x.dtype for x in sample))
        return line if (as_uint(setting.run(line, *sample)) == as_uint(expected)).all() else None
    except Exception:
        return None


def _accepts(function: Callable[..., Array], count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except (TypeError, ValueError):
        return False
    return True
