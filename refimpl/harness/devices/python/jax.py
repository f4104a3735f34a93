"""JAX as a device. Its own ops are jitted; a user's function is called as it is."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.errors import DeviceError, import_extra
from refimpl.formats import BF16, F32, F64
from refimpl.harness.devices.python.functions import ArrayFunction
from refimpl.harness.devices.python.library import Library
from refimpl.harness.devices.python.numpy import NUMPY_NAMES
from refimpl.layout import Layout
from refimpl.ops import Call

_LAYERS = ("relu", "leaky_relu", "elu", "selu", "sigmoid", "silu", "softplus", "gelu", "mish")
_NAMES = {
    **{name: f"numpy.{theirs}" for name, theirs in NUMPY_NAMES.items()},
    **{name: f"lax.{name}" for name in ("rsqrt", "erf", "erfc")},
    **{name: f"nn.{name}" for name in _LAYERS},
    "round_away": "lax.round",
    "gelu_tanh": "nn.gelu",
    "softsign": "nn.soft_sign",
    "hardsigmoid": "nn.hard_sigmoid",
    "hardswish": "nn.hard_swish",
}
_KEYWORDS = {"gelu": {"approximate": False}, "gelu_tanh": {"approximate": True}}


class JaxDevice(Library):
    api = "jax"
    is_mutable = False

    def __init__(self, text: str = "") -> None:
        self._jax = jax = import_extra("jax", "jax")
        self.array_types = jax.Array
        try:
            self._device = jax.devices(text.lower() or "cpu")[0]
        except RuntimeError as error:
            raise DeviceError(f"jax cannot use the device {text!r}: {error}", "missing") from None
        self.info = self.described(self._device.device_kind, jax.__version__)
        if self._device.platform == "cpu":  # XLA sets the processor to flush while it runs
            self.info = replace(self.info, flushes=(BF16.name, F32.name, F64.name))

    def place(self, whole: Array, part: slice, layout: Layout) -> tuple[Any, Callable[[], Array]]:
        """JAX has no strides, so it gets just the elements."""
        elements = np.array(layout.view(whole[part]), order="C")
        return self._jax.device_put(elements, self._device), lambda: whole

    @contextmanager
    def calling(self, call: Call) -> Iterator[None]:
        """Without x64, JAX turns f64 into f32 and says nothing."""
        is_wide = F64 in (call.storage, call.compute, call.output)
        widened = self._jax.enable_x64(True) if is_wide else nullcontext()
        with super().calling(call), self._jax.default_device(self._device), widened:
            yield

    def finished(self, result: Any) -> Any:
        return result.block_until_ready()

    def own(self, call: Call) -> ArrayFunction | None:
        jit, params = self._jax.jit, [value for _, value in call.params]
        if call.op.name == "cast":
            self.require_cast(call)
            return ArrayFunction("jax.numpy.astype", jit(lambda x: x.astype(call.output.dtype)))
        if (name := _NAMES.get(call.op.name)) is None:
            return None
        function = partial(operator.attrgetter(name)(self._jax), **_KEYWORDS.get(call.op.name, {}))
        return ArrayFunction(f"jax.{name}", jit(lambda *xs: function(*xs, *params)))
