"""The interface of ACL's NEElementwiseUnaryKernel, with NumPy arrays for tensors."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from refimpl import ops
from refimpl.arithmetic import Arithmetic
from refimpl.bits import Array, native
from refimpl.errors import InputError, unknown
from refimpl.formats import BY_DTYPE
from refimpl.layout import Layout
from refimpl.models.acl.neon import OP_NUMBERS, AclNeon, AclNeon2024
from refimpl.models.acl.window import MAX_DIMENSIONS, Window
from refimpl.models.base import Setting, run_model
from refimpl.ops import Op

_MODELS = {model.name: model for model in (AclNeon(), AclNeon2024())}


class ElementWiseUnary(IntEnum):
    RSQRT = 0
    EXP = 1
    NEG = 2
    LOG = 3
    ABS = 4
    SIN = 5
    ROUND = 6


@dataclass(frozen=True)
class Status:
    """True if all is well; otherwise `error` says why not."""

    error: str = ""

    def __bool__(self) -> bool:
        return not self.error


class NEElementwiseUnaryKernel:
    """Configure it once, then run it over its window or over parts of that.

    Tensors are arrays of any strides, and nothing outside the window is written. Unlike upstream,
    it refuses an output of another shape, and always checks the window.
    """

    def __init__(self, *, model: str = "acl-neon", arithmetic: Arithmetic | None = None) -> None:
        if not isinstance(model, str) or model not in _MODELS:
            raise unknown("NEON model", model, _MODELS)
        self._model = _MODELS[model]
        self._setting = Setting() if arithmetic is None else Setting(arithmetic)
        self._configured: tuple[Op, Array, Array] | None = None

    @staticmethod
    def validate(op: int | str, input: Array, output: Array | None = None) -> Status:
        """Whether `configure` would accept these. An output that is None or empty is allocated."""
        try:
            _check(op, input, output)
        except InputError as error:
            return Status(str(error))
        return Status()

    def configure(self, op: int | str, input: Array, output: Array | None = None) -> Array:
        """Bind the op and the tensors, and return the output. A new one starts as zeros."""
        checked = _check(op, input, output)
        if output is None or output.size == 0:
            output = np.zeros(input.shape, input.dtype)
        self._configured = checked, input, output
        return output

    @property
    def window(self) -> Window:
        """The whole of the input."""
        _, input, _ = self._bound()
        return Window(*((0, extent) for extent in reversed(input.shape)))

    def schedule(self, threads: int) -> list[Window]:
        """The windows that ACL's layer gives to its threads. Cutting along Y changes no result."""
        rows = self.window[1].end
        parts = min(threads, rows) if isinstance(threads, int) else threads
        return self.window.split(1, parts, spread=isinstance(self._model, AclNeon2024))

    def run(self, window: Window | None = None) -> None:
        """Compute one window, by default the whole. A row's tail ends its X range."""
        op, input, output = self._bound()
        whole = self.window
        window = whole if window is None else window
        if not isinstance(window, Window):
            raise InputError(f"run takes a Window, not {window!r}")
        for index, (part, full) in enumerate(zip(window, whole, strict=True)):
            if part.start < 0 or part.end > full.end:
                raise InputError(
                    f"the window is outside the tensor: dimension {index} runs from {part.start} "
                    f"to {part.end}, and the tensor's from 0 to {full.end}"
                )
            if part.step != full.step:
                raise InputError(f"dimension {index} of the window has step {part.step}, not 1")
        if any(part.start == part.end for part in window):
            return
        region = tuple(slice(part.start, part.end) for part in window)[: input.ndim][::-1]
        call = ops.Call(op, BY_DTYPE[input.dtype.newbyteorder("=")])
        output[region] = run_model(self._model, call, [native(input[region])], self._setting)

    def _bound(self) -> tuple[Op, Array, Array]:
        if self._configured is None:
            raise InputError("the kernel is not configured; call configure(op, input) first")
        return self._configured


def _get_op(op: int | str) -> Op:
    for member, name in zip(ElementWiseUnary, OP_NUMBERS, strict=True):
        if isinstance(op, str):
            if op.lower() in (member.name.lower(), name):
                return ops.get_op(name)
        elif isinstance(op, int | np.integer) and op == member:
            return ops.get_op(name)
    listing = ", ".join(f"{member.value} {member.name}" for member in ElementWiseUnary)
    raise InputError(f"ACL has no op {op!r}; it has {listing}")


def _check(op: int | str, input: Array, output: Array | None) -> Op:
    checked = _get_op(op)
    if not isinstance(input, np.ndarray):
        raise InputError(f"the input must be a NumPy array, not {type(input).__name__}")
    if not 1 <= input.ndim <= MAX_DIMENSIONS or input.size == 0:
        raise InputError(f"the input needs elements, in 1 to 6 dimensions, not shape {input.shape}")
    dtype, types = input.dtype.newbyteorder("="), _MODELS["acl-neon"].supported()[checked.name]
    if BY_DTYPE.get(dtype) not in types:
        names = ", ".join(each.name for each in types)
        raise InputError(f"ACL computes {checked.name} in {names}, not in {input.dtype}")
    if output is not None and not isinstance(output, np.ndarray):
        raise InputError(f"the output must be a NumPy array or None, not {type(output).__name__}")
    if output is not None and output.size:
        _check_output(input, output)
    return checked


def _check_output(input: Array, output: Array) -> None:
    if output.dtype.newbyteorder("=") != input.dtype.newbyteorder("="):
        raise InputError(f"the output is {output.dtype}, but the input is {input.dtype}")
    if output.shape != input.shape:
        raise InputError(f"the output has shape {output.shape}, but the input has {input.shape}")
    if not output.flags.writeable:
        raise InputError("the output is read-only")
    steps = zip(output.strides, output.shape, strict=True)
    strides = [abs(stride) // output.itemsize if extent > 1 else 1 for stride, extent in steps]
    Layout(output.shape, strides=strides)  # refuses strides that overlap
    in_place = input.ctypes.data == output.ctypes.data and input.strides == output.strides
    if not in_place and np.shares_memory(input, output):
        raise InputError("the output overlaps the input; it must be apart, or the same elements")
