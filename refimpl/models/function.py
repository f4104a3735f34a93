"""A user's Python function as a model."""

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np

from refimpl import ops
from refimpl.arithmetic import Arithmetic, Observation, Observed, widen
from refimpl.bits import Array, as_uint, native
from refimpl.errors import InputError
from refimpl.float_mode import DEFAULT_MODE, set_mode
from refimpl.formats import U8, Format
from refimpl.models.base import Model, Setting, Span
from refimpl.ops import Call
from refimpl.ops.parameters import Value
from refimpl.tensors import is_tensor, to_numpy

if TYPE_CHECKING:
    from refimpl.ir.straight import StraightLine

_COMPARING = ("eq", "ne", "lt", "le", "gt", "ge", "min", "max")


class FunctionModel(Model):
    """`function(fp, x)`, or one of `(fp, a, b)` or `(fp, a, b, c)`, on read-only 1-D blocks.

    It also gets, as keywords, those of the op's parameters that it takes. It can be pickled if
    the function can, which a lambda cannot.
    """

    def __init__(self, function: Callable[..., Array]) -> None:
        self.function = function
        self.name = f"python:{getattr(function, '__name__', type(function).__name__)}"
        self.summary = "a Python function"
        try:
            inspect.signature(function).bind_partial(None, None)
        except (TypeError, ValueError):
            raise InputError(
                f"model {self.name} must take (fp, x), (fp, a, b) or (fp, a, b, c)"
            ) from None

    def supported(self) -> Mapping[str, tuple[Format, ...]]:
        return {
            name: op.types
            for name, op in ops.OPS.items()
            if self._keywords(op.arity, {each.name: 0 for each in op.params}) is not None
        }

    def require(self, call: Call) -> None:
        self.bound(call)

    def bound(self, call: Call) -> Callable[..., Array]:
        """The function with the parameters that it takes, so that it lacks only fp and operands."""
        op, params = call.op, dict(call.params)
        keywords = self._keywords(op.arity, params)
        if keywords is None:
            raise InputError(
                f"model {self.name} must take (fp, {', '.join(op.operands)}) to compute {op.name}"
                + f", and may take {', '.join(params)} by name" * bool(params)
            )
        return partial(self.function, **keywords)

    def _keywords(self, arity: int, params: Mapping[str, Value]) -> dict[str, Value] | None:
        """None if the function cannot be called with these operands and parameters."""
        signature, operands = inspect.signature(self.function), [None] * (1 + arity)

        def fits(bind: Callable[..., object], keywords: Mapping[str, Value]) -> bool:
            try:
                bind(*operands, **keywords)
            except TypeError:
                return False
            return True

        taken = {k: v for k, v in params.items() if fits(signature.bind_partial, {k: v})}
        return taken if fits(signature.bind, taken) else None

    def code(self, call: Call, setting: Setting) -> "StraightLine | None":
        from refimpl.frontends.python.user_functions import state_of

        if any(fmt.is_float and fmt.size == 1 for fmt in (call.compute, call.output)):
            return None  # the IR has no fp8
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
                result = self.bound(call)(fp, *views)
        except Exception as error:
            raise InputError(f"model {self.name} raised {type(error).__name__}: {error}") from error
        finally:
            set_mode(DEFAULT_MODE)  # it may have loaded a library that flushes
        if is_tensor(result):
            result = to_numpy(result, f"the result of model {self.name}")
        if not isinstance(result, np.ndarray) or result.shape != inputs[0].shape:
            got = f"shape {result.shape}" if isinstance(result, np.ndarray) else repr(result)
            raise InputError(
                f"model {self.name} must return an array of shape {inputs[0].shape}, not {got}"
            )
        result = native(result.view(np.uint8) if result.dtype == bool else result)
        wanted = _result_types(call)
        if all(result.dtype != fmt.dtype for fmt in wanted):
            raise InputError(
                f"model {self.name} returned {result.dtype}, but {' or '.join(map(str, wanted))} "
                "is needed; results are never cast, so round with fp.convert or fp.to_int"
            )
        return result if result.flags.writeable else result.copy()

    def thresholds(self, call: Call) -> Sequence[float]:
        """The constants that it compares with through `fp`, with both signs, as seen in one run."""
        if not call.compute.is_float:
            return ()
        found: set[float] = set()

        def note(step: Observation) -> None:
            if step.name in _COMPARING:
                found.update(float(widen(v)) for v in step.operands if v.ndim == 0)

        self.called(call, [_spread(call.compute)] * call.op.arity, Observed(Arithmetic(), note))
        return sorted({sign * x for x in found if np.isfinite(x) for sign in (1, -1)})


def _spread(fmt: Format) -> Array:
    varied = min(fmt.width, 12)
    return fmt.from_bits(np.arange(1 << varied).astype(fmt.uint) << (fmt.width - varied))


def _result_types(call: Call) -> list[Format]:
    """`run_block` stores a result in the output type, unless doing so is the op's whole work."""
    if call.op.is_conversion:
        return [call.output]
    usual = U8 if call.op.generic.is_boolean else call.compute
    return list(dict.fromkeys([usual, call.output] if call.has_own_output else [usual]))


@lru_cache(maxsize=64)
def _traced(
    function: Callable[..., Array], state: Hashable, call: Call, setting: Setting
) -> "StraightLine | None":
    """Only if the function and its trace agree on a sample. Its faults are for a call to report."""
    from refimpl.frontends.python.user_functions import traced_over

    grid = as_uint(_spread(call.compute))
    bits = np.concatenate([grid, grid + np.arange(grid.size, dtype=grid.dtype)])  # low bits too
    sample = [np.roll(call.compute.from_bits(bits), n) for n in range(call.op.arity)]
    model = FunctionModel(function)
    try:
        expected = model.called(call, sample, setting.arithmetic)
        line = traced_over(setting.arithmetic, model.bound(call), *(x.dtype for x in sample))
        return line if (as_uint(setting.run(line, *sample)) == as_uint(expected)).all() else None
    except Exception:
        return None
