"""Safetensors dumps, as PyTorch and Hugging Face's libraries save them."""

import numpy as np

from refimpl.bits import Array
from refimpl.errors import import_extra
from refimpl.formats import BF16, F8E4M3, F8E5M2
from refimpl.vectors.dumps.request import Dump, Request

_TYPES = {
    **{f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "FU" for size in (2, 4, 8)},
    "I32": "<i4",
    "I16": "<i2",
    "I8": "i1",
    "U8": "u1",
    "BOOL": "?",
    "BF16": "<u2",
    "F8_E4M3": "u1",
    "F8_E5M2": "u1",
}
_AS_BITS = {"BF16": BF16, "F8_E4M3": F8E4M3, "F8_E5M2": F8E5M2}


def read_safetensors(request: Request, data: Array) -> Dump:
    request.limit("a safetensors file", data.size)
    library = import_extra("safetensors", "safetensors")
    try:
        # The library's NumPy loader has no bf16 or fp8, so take the bytes.
        tensors = dict(library.deserialize(data.tobytes()))
    except library.SafetensorError as error:
        raise request.error(f"not a safetensors file, or one that is cut short ({error})") from None
    if not tensors:
        raise request.error("the file holds no tensors")
    names = sorted(tensors)
    name = names[request.choose("tensor", names)]
    tensor = tensors[name]
    if tensor["dtype"] not in _TYPES:
        raise request.error(
            f"the tensor {name!r} is {tensor['dtype']}, which is not a type of ours"
        )
    if not tensor["data"]:
        raise request.error(f"the tensor {name!r} is empty")
    values = np.frombuffer(tensor["data"], _TYPES[tensor["dtype"]]).reshape(tensor["shape"])
    if tensor["dtype"] in _AS_BITS:
        values = _AS_BITS[tensor["dtype"]].from_bits(values)
    if len(names) > 1:
        request.note(f"took the tensor {name!r}")
    return Dump(request.typed(values, is_declared=True), column=name)
