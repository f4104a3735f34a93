"""ONNX Runtime's CPU provider as a device: a graph of one node, or a user's model."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.errors import InputError, import_extra
from refimpl.files import explained
from refimpl.formats import F64, Format
from refimpl.harness.devices.python.functions import ArrayFunction
from refimpl.harness.devices.python.library import Library
from refimpl.harness.job import Job
from refimpl.ops import Call

_CAPITALISED = (
    *("abs", "neg", "sign", "floor", "ceil", "sqrt", "reciprocal", "exp", "log", "sin", "cos"),
    *("tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf"),
    *("sigmoid", "softplus", "gelu", "mish", "softsign", "relu", "elu", "selu", "add", "sub"),
    *("mul", "div", "pow", "equal", "less", "greater", "cast"),
)
_NODES = {
    **{name: name.capitalize() for name in _CAPITALISED},
    "copy": "Identity",
    "round_even": "Round",
    "silu": "Swish",
    "gelu_tanh": "Gelu",
    "gelu_quick": "QuickGelu",
    "leaky_relu": "LeakyRelu",
    "hardsigmoid": "HardSigmoid",
    "hardswish": "HardSwish",
    "clamp": "Clip",
    "fmod": "Mod",
    "minimum": "Min",
    "maximum": "Max",
    "less_equal": "LessOrEqual",
    "greater_equal": "GreaterOrEqual",
    "quantize": "QuantizeLinear",
    "dequantize": "DequantizeLinear",
}
_ATTRIBUTES: dict[str, dict[str, Any]] = {
    "gelu_tanh": {"approximate": "tanh"},
    "gelu_quick": {"domain": "com.microsoft", "alpha": 1.702},
    "hardsigmoid": {"alpha": 1 / 6},
    "selu": {"alpha": 1.6732632423543772, "gamma": 1.0507009873554805},
    "fmod": {"fmod": 1},
}
_OPSET, _SWISH_OPSET, _IR_VERSION = 21, 24, 10
_FATAL = 4  # all else that it would log is raised too


class OnnxRuntimeDevice(Library):
    api = "onnxruntime"

    def __init__(self, text: str = "") -> None:
        self.only_cpu(text)
        self._runtime = import_extra("onnxruntime", "onnxruntime")
        self._onnx = import_extra("onnx", "onnxruntime")
        self.info = self.described("cpu", self._runtime.__version__)

    def _element(self, fmt: Format) -> int:
        return int(self._onnx.helper.np_dtype_to_tensor_dtype(fmt.dtype))

    def _output_element(self, call: Call) -> int:
        return (
            int(self._onnx.TensorProto.BOOL) if call.op.is_boolean else self._element(call.output)
        )

    def _session(self, model: bytes | Path) -> Any:
        options = self._runtime.SessionOptions()
        options.log_severity_level = _FATAL
        # The limit that the other libraries read for themselves.
        threads = os.environ.get("OMP_NUM_THREADS", "")
        options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return self._runtime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def _run(self, session: Any, call: Call, element: int, operands: Sequence[Array]) -> Array:
        """By binding memory, since `session.run` takes only NumPy's own types."""
        arrays, binding = list(map(np.ascontiguousarray, operands)), session.io_binding()
        output = np.empty(np.broadcast_shapes(*(x.shape for x in arrays)), call.output.dtype)
        for port, x in zip(session.get_inputs(), arrays, strict=True):
            given = self._element(call.storage)
            binding.bind_input(port.name, "cpu", 0, given, x.shape, x.ctypes.data)
        name = session.get_outputs()[0].name
        binding.bind_output(name, "cpu", 0, element, output.shape, output.ctypes.data)
        session.run_with_iobinding(binding)
        return output

    def own(self, call: Call) -> ArrayFunction | None:
        if (name := _NODES.get(call.op.name)) is None:
            return None
        helper, (attributes, constants) = self._onnx.helper, self._arguments(call)
        element, operands = self._output_element(call), call.op.operands
        graph = helper.make_graph(
            [helper.make_node(name, [*operands, *constants], ["out"], **attributes)],
            name,
            [helper.make_tensor_value_info(x, self._element(call.storage), None) for x in operands],
            [helper.make_tensor_value_info("out", element, None)],
            [self._onnx.numpy_helper.from_array(x, key) for key, x in constants.items()],
        )
        opsets = {"": _SWISH_OPSET if name == "Swish" else _OPSET, "com.microsoft": 1}
        imports = [helper.make_opsetid(*each) for each in opsets.items()]
        model = helper.make_model(graph, opset_imports=imports, ir_version=_IR_VERSION)
        try:
            session = self._session(model.SerializeToString())
        except Exception:  # its classes share no base
            raise self.lacks(call) from None
        return ArrayFunction(name, lambda *xs: self._run(session, call, element, xs))

    def _arguments(self, call: Call) -> tuple[dict[str, Any], dict[str, Array]]:
        """The node's attributes, and its constant inputs."""
        name, params = call.op.name, dict(call.params)
        if name == "cast":
            is_fp8 = call.output.is_float and call.output.size == 1  # only then may it saturate
            saturates = is_fp8 and bool(params["saturate"])
            self.require_cast(call, saturates=saturates)
            return {"to": self._element(call.output), "saturate": int(saturates or not is_fp8)}, {}
        types = {
            "clamp": (call.storage, call.storage),
            "quantize": (call.storage, call.output),
            "dequantize": (call.output, call.storage),
        }.get(name)
        if types is None:
            attributes = _ATTRIBUTES.get(name, {}) | params
            for key, value in attributes.items() if call.storage is F64 else ():
                if isinstance(value, float) and float(np.float32(value)) != value:
                    raise self.lacks(call, f": its {key} is an f32, which cannot hold {value}")
            return attributes, {}
        constants = {k: np.array(params[k], t.dtype) for k, t in zip(params, types, strict=True)}
        for key, constant in constants.items():
            if float(constant) != params[key]:
                raise self.lacks(call, f" with a {key} that its type cannot hold exactly")
        return {}, constants

    def from_file(self, path: Path, job: Job) -> ArrayFunction:
        if path.suffix.lower() != ".onnx":
            return super().from_file(path, job)
        if job.entry is not None:
            raise InputError("--entry names a function, and an ONNX model has none to choose")
        with explained("read", path):
            path.open("rb").close()
        try:
            session = self._session(path)
        except Exception as error:
            raise InputError(f"onnxruntime cannot load {path}: {error}") from None
        call, ports = job.call, [*session.get_inputs(), *session.get_outputs()]
        is_bool = call.op.is_boolean and ports[-1].type == "tensor(bool)"
        element = self._output_element(call) if is_bool else self._element(call.output)
        wanted = [
            f"tensor({self._onnx.TensorProto.DataType.Name(each).lower()})"
            for each in (*map(self._element, call.inputs), element)
        ]
        if [port.type for port in ports] != wanted or len(session.get_outputs()) != 1:
            its = [
                [port.type for port in side]
                for side in (session.get_inputs(), session.get_outputs())
            ]
            raise InputError(
                f"{path.name} takes {', '.join(its[0])} and gives {', '.join(its[1])}, but "
                f"{call.op.name} in {call.storage} takes {', '.join(wanted[:-1])} and gives "
                f"{wanted[-1]}"
            )
        shapes = [port.shape for port in session.get_inputs()]

        def apply(*operands: Array) -> Array:
            if all(map(_fits, operands, shapes)):
                return self._run(session, call, element, operands)
            whole = np.broadcast_arrays(*operands)
            tiles = zip(*(_tiles(x, shapes[0]) for x in whole), strict=True)
            results = [self._run(session, call, element, tile).reshape(-1) for tile in tiles]
            return np.concatenate(results)[: whole[0].size].reshape(whole[0].shape)

        return ArrayFunction(path.name, apply, files=(path,))


def _fits(x: Array, declared: Sequence[object]) -> bool:
    """A length that is not fixed is a name or None, and a shape that is not stated is empty."""
    fixed = (n == d for n, d in zip(x.shape, declared, strict=True) if isinstance(d, int))
    return not declared or (x.ndim == len(declared) and all(fixed))


def _tiles(x: Array, declared: Sequence[object]) -> Array:
    """The elements in tensors of the declared shape, the last one filled up with repeats."""
    shape = [n if isinstance(n, int) else 1 for n in declared]
    count = -(-x.size // math.prod(shape))
    if free := [axis for axis, n in enumerate(declared) if not isinstance(n, int)]:
        shape[free[-1]], count = count, 1
    return np.resize(x, (count, *shape))
