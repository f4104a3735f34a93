"""Kernels in the interpreter: loading one, and tracing one input."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from refimpl.api.options import (
    KernelOptions,
    ModelOptions,
    given,
    make_call,
    make_job,
    make_setting,
)
from refimpl.api.problem import choose, is_path, refuse
from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.files import PathLike
from refimpl.formats import F32, Format, format_of, get_format
from refimpl.literals import parse_bits
from refimpl.models import MODELS, Setting, resolve_op
from refimpl.ops import Call, Op
from refimpl.vectors.dumps import as_array

if TYPE_CHECKING:
    from refimpl.harness.kernel_model import Kernel
    from refimpl.tracing import Trace

_KERNEL_OPTIONS = tuple(sorted(KernelOptions.__optional_keys__))


class TraceOptions(ModelOptions, KernelOptions, total=False):
    pass


def load_kernel(
    path: PathLike, /, *, op: str | int | None = None, **options: Unpack[KernelOptions]
) -> "Kernel":
    """A kernel, or a function that the file exports, as a model and a callable on arrays.

    The file is OpenCL C (.cl), GLSL (.comp, .glsl) or SPIR-V (.spv). `op` matters only when an
    ncnn or ACL kernel is called directly: as a model, it is told the op each time.
    """
    from refimpl.harness.devices.interp import KernelSource
    from refimpl.harness.kernel_model import UNNAMED, Kernel

    chosen = given(options, KernelOptions)
    refuse(chosen, ("kernel", "expr"), "cannot go with a kernel's file")
    if not is_path(path):
        raise InputError(f"a kernel is named by a path, not by {path!r}")
    function = UNNAMED[1] if op is None else resolve_op(op)[0]
    job = make_job({**chosen, "kernel": path}, Call(function, F32), Setting())
    kernel = Kernel(job, KernelSource(job))
    kernel.declared_type()  # compiles it, so that what is wrong with the file is said now
    return kernel


def trace(
    subject: "PathLike | int | Kernel", /, *values: Any, **options: Unpack[TraceOptions]
) -> "Trace":
    """Each float step for one input. Print the result, or read its `steps` and `first`.

    `subject` is a kernel's file, a loaded kernel, or an op, to be computed by `model`, `kernel` or
    `expr`. A value is a number, or text as on the command line. A comparison takes two.
    """
    from refimpl.harness.devices.interp import kernel_model
    from refimpl.harness.kernel_model import Kernel
    from refimpl.tracing import trace_kernel, trace_model

    chosen = given(options, TraceOptions)
    compiling = {name: chosen[name] for name in _KERNEL_OPTIONS if name in chosen}
    if isinstance(subject, int) or _names_an_op(subject):
        op, model, fmt = choose(str(subject), chosen)
    else:
        refuse(chosen, ("model",), "goes with an op's name, not with a kernel")
        if not isinstance(subject, Kernel):
            subject, compiling = load_kernel(subject, **compiling), {}
        op, model = subject.op_for(len(values)), subject
        fmt = get_format(chosen["dtype"]) if "dtype" in chosen else None
    if fmt is None and isinstance(model, Kernel) and not any(hasattr(x, "dtype") for x in values):
        fmt = model.declared_type()
    inputs = _operands(op, values, fmt)
    call, setting = make_call(chosen, op, format_of(inputs[0])), make_setting(chosen)
    if model is None and ("kernel" in compiling or "expr" in compiling):
        model = kernel_model(make_job(chosen, call, setting))
    else:
        refuse(compiling, _KERNEL_OPTIONS, "needs a kernel's file or an expression, and no model")
    if isinstance(model, Kernel):
        return trace_kernel(model, call, inputs, setting)
    return trace_model(model or MODELS["exact"], call, inputs, setting)


def _names_an_op(subject: object) -> bool:
    """A kernel's file always has a suffix, and an op's name never does."""
    return isinstance(subject, str) and not Path(subject).suffix and os.sep not in subject


def _operands(op: Op, values: tuple[Any, ...], fmt: Format | None) -> list[Array]:
    if len(values) != op.arity:
        wanted = "one value" if op.arity == 1 else "two values (A,B)"
        raise InputError(f"{op.name} takes {wanted}, not {len(values)}")
    operands = []
    for value in values:
        if isinstance(value, str):
            value = (fmt or F32).from_bits(parse_bits(value, fmt or F32))
        array = as_array(value, fmt, "the value")
        if array.size != 1:
            raise InputError(f"trace follows one value, not {array.size}")
        operands.append(array.reshape(()))
        fmt = format_of(array)
    return operands
