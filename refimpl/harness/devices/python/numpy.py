"""NumPy as a device. Its loops for bf16 and fp8 are those of ml_dtypes."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import numpy as np

from refimpl.harness.devices.python.functions import ArrayFunction
from refimpl.harness.devices.python.library import Library
from refimpl.harness.devices.python.memory import Lender
from refimpl.harness.devices.python.surroundings import LIBC
from refimpl.ops import Call

# JAX has these too, by the same names.
NUMPY_NAMES = {
    **{
        name: name
        for name in (
            *("abs", "sign", "floor", "ceil", "trunc", "square", "sqrt", "cbrt", "reciprocal"),
            *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan"),
            *("sinh", "cosh", "tanh", "add", "hypot", "copysign", "fmod", "fmin", "fmax"),
            *("minimum", "maximum", "equal", "not_equal", "less", "less_equal", "greater"),
            "greater_equal",
        )
    },
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "copy": "copy",
    "neg": "negative",
    "round_even": "rint",
    "clamp": "clip",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "pow": "power",
    "floor_mod": "remainder",
}
_M_PERTURB = -6  # see mallopt(3)
_POISON_BYTES = (0xD5, 0x6B)


@contextmanager
def _malloc_filling(byte: int) -> Iterator[None]:
    assert LIBC is not None
    LIBC.mallopt(_M_PERTURB, byte ^ 0xFF)
    try:
        yield
    finally:
        LIBC.mallopt(_M_PERTURB, 0)


class NumpyDevice(Library):
    api = "numpy"

    def __init__(self, text: str = "") -> None:
        self.only_cpu(text)
        self.info = self.described("cpu", np.__version__)

    def lending(self, lender: Lender) -> AbstractContextManager[object] | None:
        """NumPy cannot be watched, but glibc can fill every block of over 1 KiB that it gives."""
        if not hasattr(LIBC, "gnu_get_libc_version"):
            return None
        lender.byte = _POISON_BYTES[lender.second]
        return _malloc_filling(lender.byte)

    def own(self, call: Call) -> ArrayFunction | None:
        if call.op.name == "cast":
            self.require_cast(call)
            return ArrayFunction("numpy.astype", lambda x: x.astype(call.output.dtype))
        if (name := NUMPY_NAMES.get(call.op.name)) is None:
            return None
        if name == "copy":
            return ArrayFunction("numpy.copy", np.copy, np.copyto)
        function = getattr(np, name)
        params = [call.storage.dtype.type(value) for _, value in call.params]
        return ArrayFunction(
            f"numpy.{name}",
            lambda *xs: function(*xs, *params),
            lambda out, *xs: function(*xs, *params, out=out),
        )
