"""The types that a kernel's file declares, for when nobody has said what it computes."""

from collections.abc import Mapping
from functools import cache

from refimpl.errors import InputError
from refimpl.formats import F32, NUMBERS, U8, Format
from refimpl.frontends.spirv.entry_point import overload, prepare
from refimpl.harness.calls.constants import constants
from refimpl.harness.calls.guessing import is_usual, tensor_names
from refimpl.harness.calls.scope import OUT
from refimpl.harness.job import Job
from refimpl.harness.kernel_signature import kernel_signature
from refimpl.harness.reflection import reflect
from refimpl.harness.signature import Formal, Kind, Place, Signature
from refimpl.harness.source import KernelSource
from refimpl.ops import Op
from refimpl.toolchain import ToolError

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
    found = (_buffers(job, source, names) for names in _OPERANDS.values())
    buffers = next(filter(None, found), {})
    return _float_in(buffers.get("x") or buffers.get("a") or buffers.get(OUT)) or F32


def declared_output(job: Job, source: KernelSource, arity: int) -> Format | None:
    """None if it seems to be the inputs' type, since integers may hold the bits of any."""
    buffers = _buffers(job, source, unnamed(arity).operands)
    first, output = buffers.get("a"), buffers.get(OUT)
    if first and output and not _float_in(output):
        differ = (first.scalar, first.components) != (output.scalar, output.components)
        return U8 if arity == 2 and (differ or job.width > 1) else None
    return _float_in(output)


def _buffers(job: Job, source: KernelSource, operands: tuple[str, ...]) -> Mapping[str, Formal]:
    """The parameter that each tensor goes to, as far as the signature alone shows that."""
    if (signature := _signature(job, source)) is None:
        return {}
    formals = signature.at(Place.BINDING) or signature.at(Place.POSITION)
    lists = dict(job.interface.flags)
    if terms := lists.get("args") or lists.get("bind"):
        names = {at: x.text for at, x in enumerate(terms) if x.text in (*operands, OUT)}
        is_sure = operands[-1] in names.values() or len(operands) == len(names) == 1
    elif is_usual(signature, len(operands)):
        names, is_sure = dict(enumerate((*operands, OUT))), True
    else:
        names, is_sure = tensor_names(formals, operands)
    return {names[x.number]: x for x in formals if x.number in names} if is_sure else {}


def _signature(job: Job, source: KernelSource) -> Signature | None:
    """None where the kernel or the overload is chosen only once the types are known."""
    try:
        if source.language == "cuda":
            return source.ptx_signature()
        module, entry = source.module(), job.entry
        overloads = (overload(module, entry or "", t.dtype, n) for t in NUMBERS for n in _OPERANDS)
        is_library = not module.entry_points and len(module.exports) > 1
        if any(overloads) or (is_library and entry is None):
            return None
        if module.is_shader and (entry is None or entry in module.entry_points):
            shader = reflect(module, source.name, entry)
            if not job.interface.is_stored:  # whose constants may switch off what is refused
                prepare(module, source.name, entry, spec=dict(constants(job, shader).literal))
            return shader
        return kernel_signature(prepare(module, source.name, entry))
    except (InputError, ToolError):
        if job.interface.is_stored:  # it may need that interface's macros
            return None
        raise


def _float_in(buffer: Formal | None) -> Format | None:
    scalar = buffer.scalar if buffer and buffer.kind is not Kind.IMAGE else None
    return scalar.format if scalar is not None and scalar.kind == "float" else None
