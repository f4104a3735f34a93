"""A kernel's file as a model, in the interpreter."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

from refimpl.api.choices import KernelChoice
from refimpl.api.operands import is_path
from refimpl.api.options import KernelOptions, parse
from refimpl.errors import InputError
from refimpl.files import PathLike
from refimpl.formats import F32
from refimpl.harness.kernel_model import UNNAMED, Kernel
from refimpl.models import Setting, resolve_op
from refimpl.ops import Call


def load_kernel(
    path: PathLike, /, *, op: str | int | None = None, **options: Unpack[KernelOptions]
) -> Kernel:
    """A kernel, or a function that the file exports, as a model and a callable on arrays.

    The file is OpenCL C (.cl), GLSL (.comp, .glsl) or SPIR-V (.spv). `op` matters only when an
    ncnn or ACL kernel is called directly: as a model, it is told the op each time.
    """
    return loaded(path, parse(options, KernelOptions).kernel, op)


def loaded(path: PathLike, chosen: KernelChoice, op: str | int | None = None) -> Kernel:
    chosen.refuse("cannot go with a kernel's file", "kernel", "expr")
    if not is_path(path):
        raise InputError(f"a kernel is named by a path, not by {path!r}")
    function = UNNAMED[1] if op is None else resolve_op(op)[0]
    job = replace(chosen, kernel=Path(path)).job(Call(function, F32), Setting())
    kernel = Kernel(job)
    kernel.declared_type()  # compiles it, so that what is wrong with the file is said now
    return kernel
