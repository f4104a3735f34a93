"""The types that a kernel's file declares, for when nobody has said what it computes."""

from collections.abc import Mapping
from functools import cache

from refimpl.errors import InputError
from refimpl.formats import BY_DTYPE, F32, NUMBERS, U8, Format
from refimpl.frontends.spirv.entry_point import Slot, overload, prepare
from refimpl.harness.job import Job
from refimpl.harness.source import KernelSource
from refimpl.ops import Op

_NAME = "the kernel"
_OPERANDS = {1: ("x",), 2: ("a", "b"), 3: ("a", "b", "c")}


@cache
def unnamed(arity: int, result: Format | None = None) -> Op:
    """An op that stands for whatever a kernel computes."""
    if arity not in _OPERANDS:
        raise InputError(f"a kernel takes one, two or three inputs, not {arity}")
    operands, is_test = _OPERANDS[arity], result is U8
    return Op(name=_NAME, types=NUMBERS, operands=operands, result=result, is_boolean=is_test)


def is_unnamed(op: Op) -> bool:
    return op.name == _NAME


def declared_input(job: Job, source: KernelSource) -> Format:
    """f32, unless the first input is of another float."""
    return _float_in(_slots(job, source).get(0)) or F32


def declared_output(job: Job, source: KernelSource, arity: int) -> Format | None:
    """None if it seems to be the inputs' type, since integers may hold the bits of any."""
    slots = _slots(job, source) if job.interface.is_flat else {}
    first, output = slots.get(0), slots.get(arity)
    is_comparison = arity == 2 and (first != output or job.width > 1)
    return _float_in(output) or (U8 if output and is_comparison else None)


def _slots(job: Job, source: KernelSource) -> Mapping[int, Slot]:
    """Nothing, where the kernel or the overload is chosen only once the types are known."""
    if job.interface.defines:
        return {}
    module, entry = source.module(), job.entry
    overloads = (overload(module, entry or "", t.dtype, n) for t in NUMBERS for n in _OPERANDS)
    is_library = not module.entry_points and len(module.exports) > 1
    if any(overloads) or (is_library and entry is None):
        return {}
    return prepare(module, source.name, entry, spec=dict(job.spec)).slots


def _float_in(slot: Slot | None) -> Format | None:
    dtype = slot.dtype if slot else None
    return BY_DTYPE[dtype] if dtype is not None and dtype.kind == "f" else None
