"""What the two languages' generators share."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib import resources

from refimpl.errors import InputError
from refimpl.formats import BF16, F16, F32, F64, I32, Format
from refimpl.harness.base import Job

ENTRY = "refimpl_kernel"  # in OpenCL; a shader's is main

RELATIONS = {
    "equal": "a == b",
    "not_equal": "a != b",
    "less": "a < b",
    "less_equal": "a <= b",
    "greater": "a > b",
    "greater_equal": "a >= b",
}

_COMPUTE_TYPES = {F16: (F16, F32), BF16: (F32,), F32: (F16, F32, F64), F64: (F32, F64), I32: (I32,)}


@dataclass(frozen=True)
class Source:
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


def no_kernel(job: Job, language: str, known: Iterable[str], hint: str = "") -> InputError:
    return InputError(
        f"there is no built-in {language} kernel for {job.op.name} in {compute_type(job)}; "
        f"use {hint}--expr or --kernel, or one of: {', '.join(known)}"
    )


def library(name: str) -> str:
    return resources.files("refimpl.harness.kernels").joinpath(name).read_text(encoding="utf-8")
