"""Kernels in the interpreter: loading one, and tracing one input."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from refimpl.arithmetic import Arithmetic
from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.files import PathLike
from refimpl.formats import F32, Format, format_of, get_format
from refimpl.literals import parse_bits
from refimpl.models import Model, Setting, get_model, resolve_op
from refimpl.toolchain import DEFAULT_TIMEOUT, Flags
from refimpl.vectors.dumps import as_array

if TYPE_CHECKING:
    from refimpl.harness.interpreted import Kernel
    from refimpl.tracing import Trace


def load_kernel(
    path: PathLike,
    *,
    entry: str | None = None,
    interface: str = "default",
    op: str | None = None,
    width: int = 1,
    defines: Sequence[str] = (),
    includes: Sequence[PathLike] = (),
    options: Sequence[str] = (),
    spec: Mapping[int, object] | None = None,
    step_limit: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> "Kernel":
    """A kernel, or a function that the file exports, as a model and a callable on arrays.

    The file is OpenCL C (.cl), GLSL (.comp, .glsl) or SPIR-V (.spv). `op` matters only when an
    ncnn or ACL kernel is called directly: as a model, it is told the op each time.
    """
    from refimpl.harness.base import Job
    from refimpl.harness.interp import KernelSource
    from refimpl.harness.interpreted import UNNAMED, Kernel

    if not isinstance(path, str | os.PathLike):
        raise InputError(f"a kernel is named by a path, not by {path!r}")
    for name, given in {"defines": defines, "includes": includes, "options": options}.items():
        if isinstance(given, str | os.PathLike):
            raise InputError(f"{name} is a list; write {name}=[{str(given)!r}]")
    job = Job(
        op=UNNAMED[1] if op is None else resolve_op(op)[0],
        storage=F32,
        kernel=Path(path),
        entry=entry,
        interface=interface,
        width=width,
        flags=Flags(
            defines=tuple(defines),
            includes=tuple(str(Path(folder).resolve()) for folder in includes),
            options=tuple(options),
        ),
        spec=tuple((number, str(value)) for number, value in (spec or {}).items()),
        step_limit=step_limit,
        timeout=timeout,
    )
    kernel = Kernel(job, KernelSource(job))
    kernel.declared_type()  # compiles it, so that what is wrong with the file is said now
    return kernel


def trace(
    subject: "PathLike | Kernel",
    *values: Any,
    model: str | Model | Callable[..., Array] | None = None,
    dtype: object = None,
    compute: object = None,
    arithmetic: Arithmetic | None = None,
    builtins: str = "exact",
) -> "Trace":
    """Each float step for one input. Print the result, or read its `steps` and `first`.

    `subject` is a kernel's file, a loaded kernel, or the name of an op of `model`. A value is a
    number, or text as on the command line. Two-input ops take two.
    """
    from refimpl.harness.interpreted import Kernel
    from refimpl.tracing import trace_kernel, trace_model

    inner = None if compute is None else get_format(compute)
    setting = Setting(Arithmetic() if arithmetic is None else arithmetic, builtins, inner)
    fmt = None if dtype is None else get_format(dtype)
    if model is None and not names_an_op(subject):
        chosen: Model = subject if isinstance(subject, Kernel) else load_kernel(subject)
        assert isinstance(chosen, Kernel)
        op = chosen.op_for(len(values))
    elif isinstance(subject, str) and not Path(subject).suffix:
        chosen = get_model("exact" if model is None else model)
        op, implied = resolve_op(subject, chosen)
        fmt = fmt or implied
    else:
        raise InputError("trace takes a kernel, or an op and a model, but not a kernel and a model")
    if len(values) != op.arity:
        raise InputError(f"{op.name} takes {op.arity} value(s), not {len(values)}")
    if fmt is None and not hasattr(values[0], "dtype"):
        fmt = chosen.declared_type() if isinstance(chosen, Kernel) else F32
    first = _one_value(values[0], fmt)
    inputs = [first, *(_one_value(value, format_of(first)) for value in values[1:])]
    if isinstance(chosen, Kernel):
        return trace_kernel(chosen, op, inputs, setting)
    return trace_model(chosen, op, inputs, setting)


def names_an_op(subject: object) -> bool:
    """A kernel's file always has a suffix, and an op's name never does."""
    return isinstance(subject, str) and not Path(subject).suffix and os.sep not in subject


def _one_value(value: Any, fmt: Format | None) -> Array:
    if isinstance(value, str):
        return (fmt or F32).from_bits(parse_bits(value, fmt or F32))
    array = as_array(value, fmt, "the value")
    if array.size != 1:
        raise InputError(f"trace follows one value, not {array.size}")
    return array.reshape(())
