"""PyTorch as a device, on the CPU or an accelerator."""

import operator
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from refimpl.bits import Array
from refimpl.errors import DeviceError, import_extra
from refimpl.formats import F8E4M3, I8, I32, U8, Format, format_of
from refimpl.harness.devices.python.functions import ArrayFunction
from refimpl.harness.devices.python.library import Library
from refimpl.harness.devices.python.memory import Lender
from refimpl.layout import Layout
from refimpl.ops import Call
from refimpl.tensors import to_numpy

_PLAIN = (
    *("abs", "neg", "sign", "floor", "ceil", "trunc", "square", "sqrt", "rsqrt", "reciprocal"),
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "asin", "acos"),
    *("atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "erfc", "sigmoid", "relu"),
    *("clamp", "add", "sub", "mul", "div", "pow", "atan2", "hypot", "copysign", "fmod", "fmin"),
    *("fmax", "minimum", "maximum", "not_equal", "less", "less_equal", "greater", "greater_equal"),
)
_LAYERS = (
    *("silu", "softplus", "gelu", "mish", "softsign", "leaky_relu", "elu", "selu", "hardsigmoid"),
    "hardswish",
)
_NAMES = {
    **{name: name for name in _PLAIN},
    **{name: f"nn.functional.{name}" for name in _LAYERS},
    "gelu_tanh": "nn.functional.gelu",
    "copy": "clone",
    "round_even": "round",
    "floor_mod": "remainder",
    "equal": "eq",
}
_QUANTISED = {I8: "qint8", U8: "quint8", I32: "qint32"}


class TorchDevice(Library):
    api = "torch"

    def __init__(self, text: str = "") -> None:
        self._torch = torch = import_extra("torch", "torch")
        self.array_types = torch.Tensor
        try:
            self._device = torch.zeros(1, device=text.lower() or "cpu").device
            torch.zeros(1, device=self._device).cpu()
        except Exception as error:  # of one class or another for each accelerator
            why = str(error).partition("\n")[0]
            raise DeviceError(f"torch cannot use the device {text!r}: {why}", "missing") from None
        if self._device.type == "cpu":
            name = f"cpu, {torch.backends.cpu.get_cpu_capability()}"
        elif self._device.type == "cuda":
            name = f"cuda, {torch.cuda.get_device_name(self._device)}"
        else:
            name = self._device.type
        self.info = self.described(name, str(torch.__version__))

    def _dtype(self, fmt: Format) -> Any:
        return getattr(self._torch, fmt.dtype.name)

    def place(self, whole: Array, part: slice, layout: Layout) -> tuple[Any, Callable[[], Array]]:
        fmt = format_of(whole)
        bits = self._torch.from_numpy(whole.view(fmt.sint)).to(self._device, copy=True)
        start = part.start + layout.offset
        tensor = bits.view(self._dtype(fmt)).as_strided(layout.shape, layout.strides, start)
        return tensor, lambda: to_numpy(bits).view(fmt.dtype)

    @contextmanager
    def calling(self, call: Call) -> Iterator[None]:
        is_cuda = self._device.type == "cuda"
        # Triton launches on the current device, wherever its tensors are. -1 changes nothing.
        with super().calling(call), self._torch.cuda.device(self._device if is_cuda else -1):
            yield

    def finished(self, result: Any) -> Any:
        return result if result.is_meta else result.cpu()

    def lending(self, lender: Lender) -> AbstractContextManager[object]:
        torch, wanted = self._torch, (self._dtype(lender.fmt), self._device, lender.count, False)
        makers = (torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty)

        def watch(mode: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            made = function(*args, **kwargs or {})
            if torch.compiler.is_compiling() or function not in makers:
                return made
            if (made.dtype, made.device, made.numel(), made.requires_grad) != wanted:
                return made
            span = made.untyped_storage().nbytes() // made.element_size()
            return lender.lend(Layout([span])).as_strided(made.shape, made.stride())

        mode = type("Lending", (torch.overrides.TorchFunctionMode,), {"__torch_function__": watch})
        watching: AbstractContextManager[object] = mode()
        return watching

    def own(self, call: Call) -> ArrayFunction | None:
        if call.op.is_conversion:
            return self._conversion(call)
        if (name := _NAMES.get(call.op.name)) is None:
            return None
        if name == "clone":
            return ArrayFunction("torch.clone", self._torch.clone, self._torch.Tensor.copy_)
        params = [value for _, value in call.params]
        keywords = {"approximate": "tanh"} if call.op.name == "gelu_tanh" else {}
        function = partial(operator.attrgetter(name)(self._torch), **keywords)
        # The layers take no `out`, but most of the operators behind them do.
        aten = getattr(self._torch.ops.aten, name.rpartition(".")[2], None)
        has_out = aten is not None and any(each.endswith("out") for each in aten.overloads())

        def into(out: Any, *operands: Any) -> None:
            assert aten is not None
            aten(*operands, *params, **keywords, out=out)

        return ArrayFunction(
            f"torch.{name}", lambda *xs: function(*xs, *params), into if has_out else None
        )

    def _conversion(self, call: Call) -> ArrayFunction:
        torch, params = self._torch, [value for _, value in call.params]
        if call.op.name == "cast":
            # Whether a cast to f8e4m3 saturates depends on the release.
            huge = torch.tensor(1e9, device=self._device)
            saturates = call.output is F8E4M3 and not huge.to(self._dtype(F8E4M3)).float().isnan()
            self.require_cast(call, saturates=saturates)
            return ArrayFunction("torch.Tensor.to", lambda x: x.to(self._dtype(call.output)))
        is_to = call.op.name == "quantize"
        if (quantised := _QUANTISED.get(call.output if is_to else call.storage)) is None:
            raise self.lacks(call)

        def convert(x: Any) -> Any:
            with warnings.catch_warnings(action="ignore"):  # that these tensors are deprecated
                if is_to:
                    dtype = getattr(torch, quantised)
                    return torch.quantize_per_tensor(x, *params, dtype).int_repr()
                return torch._make_per_tensor_quantized_tensor(x, *params).dequantize()

        return ArrayFunction("torch.quantize_per_tensor" if is_to else "torch.dequantize", convert)
