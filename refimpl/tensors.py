"""Other libraries' tensors as NumPy arrays, wherever they lie and whatever their type."""

import ctypes
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refimpl.errors import InputError

# DLPack's codes for the types that NumPy cannot take, with their names in ml_dtypes and PyTorch.
_NARROW = {4: "bfloat16", 10: "float8_e4m3fn", 12: "float8_e5m2"}
_UNSIGNED, _CPU = 1, 1  # DLPack's codes too
_TYPE_CODE_AT = ctypes.sizeof(ctypes.c_void_p) + 12  # bytes into a DLTensor


def is_tensor(obj: object) -> bool:
    is_numpys = isinstance(obj, np.ndarray | np.generic)
    return not is_numpys and (hasattr(obj, "__array__") or hasattr(obj, "__dlpack__"))


def plain_type_name(name: object) -> str:
    """Such as "float16", for a type of NumPy's, PyTorch's or JAX's, or for text. Or else ""."""
    if isinstance(name, str) or type(name).__module__ == "torch":
        return str(name).removeprefix("torch.")
    if isinstance(name, np.dtype) or (isinstance(name, type) and issubclass(name, np.generic)):
        return np.dtype(name).name
    if isinstance(name, type) and isinstance(dtype := getattr(name, "dtype", None), np.dtype):
        return dtype.name  # as JAX's scalar types have it
    return ""


def to_numpy(obj: Any, what: str = "the array") -> NDArray[Any]:
    """The same bits, in the tensor's own memory if the host can read that."""
    torch, problem = sys.modules.get("torch"), None
    is_torchs = torch is not None and isinstance(obj, torch.Tensor)
    for method, convert in (
        ("__array__", _from_torch if is_torchs else np.asarray),
        ("__dlpack__", _from_dlpack),
    ):
        if hasattr(obj, method):
            try:
                return np.asarray(convert(obj))
            except Exception as error:  # another library's code, which may raise anything
                problem = problem or error
    advice = "" if is_torchs else ". Copy it to the CPU"
    raise InputError(
        f"cannot read {what} ({type(obj).__name__}) as an array: {problem}{advice}"
    ) from problem


def _narrow(bits: NDArray[Any], name: str) -> NDArray[Any]:
    import ml_dtypes

    return np.asarray(bits.view(getattr(ml_dtypes, name)))


def _from_torch(tensor: Any) -> Any:
    tensor, name = tensor.detach().cpu().resolve_neg(), str(tensor.dtype).removeprefix("torch.")
    if name not in _NARROW.values():
        return tensor.numpy()
    whole = getattr(sys.modules["torch"], f"int{8 * tensor.element_size()}")
    return _narrow(tensor.view(whole).numpy(), name)


def _from_dlpack(tensor: Any) -> Any:
    exported = _Exported(tensor)
    array = np.from_dlpack(exported)
    return _narrow(array, exported.narrow) if exported.narrow else array


class _Exported:
    """A tensor's DLPack capsule on the host, with a narrow float relabelled as its bits."""

    def __init__(self, tensor: Any) -> None:
        is_here = tensor.__dlpack_device__()[0] == _CPU
        self._capsule = tensor.__dlpack__(**({} if is_here else {"dl_device": (_CPU, 0)}))
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(self._capsule, b"dltensor")
        code = ctypes.c_uint8.from_address(address + _TYPE_CODE_AT)
        self.narrow = _NARROW.get(code.value)
        if self.narrow:
            code.value = _UNSIGNED

    def __dlpack__(self, **requests: object) -> Any:
        return self._capsule
