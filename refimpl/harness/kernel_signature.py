"""The signature of an OpenCL kernel in SPIR-V, as a driver would describe it."""

import re
from dataclasses import replace

from refimpl.frontends.spirv.datatypes import Storage
from refimpl.frontends.spirv.entry_point import SpirvEntry
from refimpl.frontends.spirv.images import CHANNELS
from refimpl.frontends.spirv.parameters import KernelParameter
from refimpl.harness.signature import OPENCL_SCALARS, Formal, Kind, Place, Scalar, Signature
from refimpl.ir.routine import DType

_INTEGER = re.compile(r"(?:(u|unsigned )|signed )?(char|short|int|long)\d*")


def kernel_signature(entry: SpirvEntry) -> Signature:
    """An exported function has a buffer for each argument and for its result."""
    if entry.is_function:
        formals = [
            _of_numbers(Formal(Place.POSITION, n, Kind.BUFFER), slot.dtype, slot.width, slot.width)
            for n, slot in entry.slots.items()
        ]
    else:
        formals = [_formal(n, each) for n, each in enumerate(entry.parameters)]
    return Signature(
        name=entry.name,
        language="opencl",
        parameters=tuple(formals),
        local_size=entry.required_size,
        float_controls=entry.float_controls,
    )


def _formal(position: int, parameter: KernelParameter) -> Formal:
    type, storage = parameter.type, parameter.storage
    formal = Formal(Place.POSITION, position, type=parameter.spelling or None, name=parameter.name)
    if type.is_sampler:
        return replace(formal, kind=Kind.SAMPLER, type="sampler_t")
    if image := type.image:
        return replace(
            formal,
            kind=Kind.IMAGE,
            type=f"image{image.axes}d_t",
            components=CHANNELS,
            axes=image.axes,
            is_read_only=image.is_read_only,
            is_write_only=image.is_write_only,
        )
    while storage is not None and type.is_wrapper:
        type = type.members[0]
    dtype = None if parameter.spelling == "void" else type.dtype
    room = 0 if dtype is None else type.size // dtype.itemsize
    formal = _of_numbers(formal, dtype, type.count, room)
    if storage == Storage.WORKGROUP:
        local = f"__local {formal.type} *"
        return Formal(Place.POSITION, position, Kind.OTHER, type=local, name=parameter.name)
    is_constant = storage == Storage.UNIFORM_CONSTANT
    return replace(
        formal,
        struct_size=type.size if type.members and formal.scalar is None else None,
        kind=Kind.VALUE if storage is None else Kind.BUFFER,
        is_constant=is_constant,
        is_read_only=is_constant or (storage is not None and parameter.is_const),
    )


def _of_numbers(formal: Formal, dtype: DType | None, components: int, room: int) -> Formal:
    """SPIR-V's integers have no sign in a kernel, so only a type's spelling can tell of one."""
    if dtype is None or dtype.kind == "b":
        return replace(formal, type=formal.type or ("struct" if dtype is None else "bool"))
    scalar = Scalar("float" if dtype.kind == "f" else "int", 8 * dtype.itemsize)
    name = formal.type or OPENCL_SCALARS[scalar] + (str(components) if components > 1 else "")
    if scalar.is_integer:
        spelt = _INTEGER.fullmatch(formal.type or "")
        scalar = replace(scalar, kind="integer" if not spelt else "uint" if spelt[1] else "int")
    stride = room * dtype.itemsize
    return replace(formal, scalar=scalar, components=components, stride=stride, type=name)
