"""ONNX TensorProto dumps, as ONNX's own tests and many runtimes' tools write them."""

from contextlib import suppress
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.errors import import_extra
from refimpl.formats import BF16, typed
from refimpl.vectors.dumps.request import Dump, Request


def read_tensorproto(request: Request, data: Array) -> Dump:
    request.limit("a protobuf file", data.size)
    onnx = import_extra("onnx", "onnx")
    tensor = _tensor(request, onnx, data.tobytes())
    if tensor.external_data or tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise request.error("the tensor's data is in another file; give that one as a raw dump")
    if any(extent < 0 for extent in tensor.dims):
        raise request.error(f"the tensor has the impossible shape {list(tensor.dims)}")
    try:
        is_bf16 = tensor.data_type == onnx.TensorProto.BFLOAT16
        values = _bf16_values(tensor) if is_bf16 else onnx.numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError, MemoryError) as error:
        raise request.error(
            f"the tensor's data does not fit its type and shape {list(tensor.dims)} ({error})"
        ) from None
    if values.size == 0:
        raise request.error("the tensor is empty")
    return Dump(typed(values, request.fmt, str(request.path)))


def _bf16_values(tensor: Any) -> Array:
    """onnx 1.17's own conversion garbles these."""
    if tensor.HasField("raw_data"):
        bits = np.frombuffer(tensor.raw_data, "<u2")
    else:
        bits = np.array(tensor.int32_data, np.int32)
    return BF16.from_bits(bits.astype(np.uint16)).reshape(tensor.dims)


def _tensor(request: Request, onnx: Any, data: bytes) -> Any:
    """A lone TensorProto, or one of the constants of a model."""
    from google.protobuf.message import DecodeError

    with suppress(DecodeError):
        model = onnx.ModelProto.FromString(data)
        if model.HasField("graph"):
            tensors = {tensor.name: tensor for tensor in model.graph.initializer}
            for node in model.graph.node:
                if node.op_type == "Constant":
                    values = (each.t for each in node.attribute if each.name == "value")
                    tensors.update(zip(node.output, values, strict=False))
            if not tensors:
                raise request.error("this is an ONNX model with no tensor data, not a dump")
            names = [str(name) for name in tensors]
            return list(tensors.values())[request.choose("tensor", names)]
    with suppress(DecodeError):
        tensor = onnx.TensorProto.FromString(data)
        if tensor.data_type != onnx.TensorProto.UNDEFINED:
            return tensor
    raise request.error("not an ONNX TensorProto: it is cut short, or another kind of protobuf")
