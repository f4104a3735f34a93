"""A kernel's file as a model, in the interpreter."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from refimpl.api.choices import KernelChoice, ModelChoice
from refimpl.api.operands import is_path
from refimpl.api.options import KernelOptions, ModelOptions, parse
from refimpl.errors import InputError
from refimpl.files import PathLike
from refimpl.float_mode import in_default_mode
from refimpl.formats import F32
from refimpl.harness.declared import unnamed
from refimpl.harness.kernel_model import Kernel
from refimpl.models import Setting


@in_default_mode
def load_kernel(
    path: PathLike,
    /,
    *,
    op: str | int | None = None,
    params: Mapping[str, Any] | None = None,
    out_dtype: Any = None,
    **options: Unpack[KernelOptions],
) -> Kernel:
    """A kernel, or a function that the file exports, as a model and a callable on arrays.

    The file is OpenCL C (.cl), GLSL (.comp, .glsl), SPIR-V (.spv), CUDA (.cu) or PTX (.ptx). As a
    model, it is told the op each time. So `op` matters only to an ncnn or ACL kernel that is called
    directly, and to a source that needs the op's `params` as macros.
    """
    model = parse({"params": params, "out_dtype": out_dtype}, ModelOptions).model
    return loaded(path, parse(options, KernelOptions).kernel, op, model)


def loaded(
    path: PathLike,
    chosen: KernelChoice,
    op: str | int | None = None,
    model: ModelChoice | None = None,
) -> Kernel:
    chosen.refuse("cannot go with a kernel's file", "kernel", "expr")
    if not is_path(path):
        raise InputError(f"a kernel is named by a path, not by {path!r}")
    function = unnamed(1) if op is None else ModelChoice().resolve(op)[0]
    storage = F32 if F32 in function.types else function.types[0]
    call = (model or ModelChoice()).call(function, storage)
    kernel = Kernel(replace(chosen, kernel=Path(path)).job(call, Setting()))
    kernel.declared_type()  # compiles it, so that what is wrong with the file is said now
    return kernel
