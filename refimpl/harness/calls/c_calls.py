"""The C prototype that a call implies, since a C function does not say what it takes."""

from typing import Any

import numpy as np

from refimpl.formats import BY_DTYPE
from refimpl.harness.calls.launcher import Launcher
from refimpl.harness.launch import Batch, ConstantData, IntptrT, Passed, Pointer, SizeT

_NAMES = {"f16": "_Float16", "f32": "float", "f64": "double", "i32": "int"}


def c_type(dtype: np.dtype[Any]) -> str:
    """A float that C lacks goes by its bits."""
    name = BY_DTYPE[dtype].name if dtype in BY_DTYPE else ""
    return _NAMES.get(name, f"{'' if dtype.kind == 'i' else 'u'}int{8 * dtype.itemsize}_t")


def parameter_types(launcher: Launcher, batch: Batch) -> list[str]:
    job = launcher.job

    def type_of(passed: Passed) -> str:
        if isinstance(passed, Pointer):
            is_output = passed.buffer == job.op.arity - batch.in_place
            fmt = job.output if is_output else job.storage
            return f"{'' if is_output else 'const '}{c_type(fmt.dtype)} *"
        if isinstance(passed, SizeT | IntptrT):
            return "size_t" if isinstance(passed, SizeT) else "intptr_t"
        if isinstance(passed, np.generic):
            return c_type(passed.dtype)
        return "const void *" if isinstance(passed, ConstantData) else "void *"

    return list(map(type_of, batch.dispatches[0].arguments))
