"""ONNX TensorProto dumps, as ONNX's own tests and many runtimes' tools write them."""

from contextlib import suppress
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.errors import import_extra
from refimpl.formats import BF16, F8E4M3, F8E5M2, TYPES, Format
from refimpl.vectors.dumps.request import Dump, Request

# By ONNX's names. Its own conversions garble the first three before 1.19, and for the types that
# are in neither table they then give plain integers, which would pass for bit patterns.
_AS_BITS = {"BFLOAT16": BF16, "FLOAT8E4M3FN": F8E4M3, "FLOAT8E5M2": F8E5M2}
_PLAIN = (
    *("FLOAT16", "FLOAT", "DOUBLE", "INT8", "INT16", "INT32"),
    *("BOOL", "UINT8", "UINT16", "UINT32", "UINT64"),
)


def read_tensorproto(request: Request, data: Array) -> Dump:
    request.limit("a protobuf file", data.size)
    onnx = import_extra("onnx", "onnx")
    tensor = _tensor(request, onnx, data.tobytes())
    if tensor.external_data or tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise request.error("the tensor's data is in another file; give that one as a raw dump")
    if any(extent < 0 for extent in tensor.dims):
        raise request.error(f"the tensor has the impossible shape {list(tensor.dims)}")
    names = {number: name for name, number in onnx.TensorProto.DataType.items()}
    name = names.get(tensor.data_type, f"of the unknown type {tensor.data_type}")
    if name not in (*_AS_BITS, *_PLAIN):
        raise request.error(f"the tensor is {name}, but the types are {', '.join(TYPES)}")
    try:
        fmt = _AS_BITS.get(name)
        values = _from_bits(tensor, fmt) if fmt else onnx.numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError, MemoryError) as error:
        raise request.error(
            f"the tensor's data does not fit its type and shape {list(tensor.dims)} ({error})"
        ) from None
    if values.size == 0:
        raise request.error("the tensor is empty")
    return Dump(request.typed(values, is_declared=True))


def _from_bits(tensor: Any, fmt: Format) -> Array:
    if tensor.HasField("raw_data"):
        bits = np.frombuffer(tensor.raw_data, f"<u{fmt.size}")
    else:
        bits = np.array(tensor.int32_data, np.int32)
    return fmt.from_bits(bits.astype(fmt.uint)).reshape(tensor.dims)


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
