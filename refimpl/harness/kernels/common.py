"""What the two languages' generators share."""

from collections.abc import Callable
from importlib import resources
from typing import NamedTuple

from refimpl.errors import InputError
from refimpl.formats import BF16, F16, F32, F64, I32, Format
from refimpl.harness.job import Job
from refimpl.ops import OPS
from refimpl.ops.op import KernelText, Op

LOADED = "xyz"  # the names of a kernel's operands. An op with several has its own names too.

_COMPUTE_TYPES = {F16: (F16, F32), BF16: (F32,), F32: (F16, F32, F64), F64: (F32, F64), I32: (I32,)}


class OwnKernel(NamedTuple):
    """A kernel of the default interface, with no `n`. Each invocation handles `step` elements."""

    text: str
    step: int


def compute_type(job: Job) -> Format:
    """The type inside a generated kernel. No API computes in bf16, so that means f32."""
    compute = job.call.on_a_device().compute
    if compute not in _COMPUTE_TYPES[job.storage]:
        names = ", ".join(each.name for each in _COMPUTE_TYPES[job.storage])
        raise InputError(f"a device computes on {job.storage} in {names}, not in {compute}")
    return compute


def expression(
    job: Job, language: str, text_of: Callable[[KernelText], str], hint: str = ""
) -> str:
    """The job's own expression, or else its op's. `text_of` gives "" for one that is no use."""
    compute = compute_type(job)

    def own(op: Op) -> str:
        return text_of(op.kernel) if op.kernel and compute in op.types else ""

    if text := job.expr or own(job.op):
        return text
    raise InputError(
        f"there is no built-in {language} kernel for {job.op.name} in {compute}; use {hint}--expr "
        f"or --kernel, or one of: {', '.join(name for name, op in OPS.items() if own(op))}"
    )


def calls_helpers(job: Job, text: str) -> bool:
    return job.expr is None and "refimpl_" in text


def own_names(op: Op) -> str:
    """Such as "a = x, b = y"."""
    return ", ".join(
        f"{own} = {name}" for own, name in zip("abc", LOADED[: op.arity], strict=False)
    )


def library(name: str) -> str:
    return resources.files("refimpl.harness.kernels").joinpath(name).read_text(encoding="utf-8")
