"""The signature of an OpenCL kernel in SPIR-V, as a driver would describe it."""

from refimpl.frontends.spirv.entry_point import EntryPoint, Slot
from refimpl.harness.signature import OPENCL_SCALARS, Formal, Kind, Place, Scalar, Signature


def kernel_signature(entry: EntryPoint) -> Signature:
    return Signature(
        name=entry.name,
        language="opencl",
        parameters=tuple(_parameter(*each) for each in entry.slots.items()),
        local_size=entry.required_size,
        float_controls=entry.float_controls,
    )


def _parameter(position: int, slot: Slot) -> Formal:
    """As a driver would describe it."""
    kind = Kind.BUFFER if slot.is_buffer else Kind.VALUE
    if slot.dtype is None or slot.dtype.kind == "b":
        name = "struct" if slot.dtype is None else "bool"
        return Formal(Place.POSITION, position, kind, type=name)
    size, width = slot.dtype.itemsize, slot.width
    scalar = Scalar("float" if slot.dtype.kind == "f" else "int", 8 * size)
    name = OPENCL_SCALARS[scalar] + (str(width) if width > 1 else "")
    return Formal(Place.POSITION, position, kind, scalar, width, size * width, name)
