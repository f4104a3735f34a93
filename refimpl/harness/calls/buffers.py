"""Checks that a kernel's buffers and images can take the tensors that a call gives them."""

from refimpl.errors import InputError
from refimpl.formats import F16, F32, Format
from refimpl.harness.calls.scope import OUT, TEXEL
from refimpl.harness.job import Job
from refimpl.harness.signature import Formal, Kind, Scalar, Signature


def check_buffer_count(job: Job, signature: Signature) -> None:
    kinds = (Kind.BUFFER, Kind.IMAGE)
    has = len({each.number for each in signature.parameters or () if each.kind in kinds})
    if has <= job.op.arity > 1:
        raise InputError(
            f"{job.op.name} has {job.op.arity} inputs and an output, and {signature.name} takes "
            f"{has} buffer(s). If it works in place, pass out for a, and give --in-place"
        )


def axes_of_images(tensors: list[Formal]) -> int:
    axes = {each.axes for each in tensors if each.kind is Kind.IMAGE}
    if len(axes) > 1 or axes - {2, 3}:
        raise InputError("a kernel's images must all be 2-D, or all be 3-D")
    return max(axes, default=0)


def check_access(tensors: list[tuple[Formal, str]]) -> None:
    for formal, name in tensors:
        aliases = [each for each, _ in tensors if each.number == formal.number]
        if all(each.is_read_only if name == OUT else each.is_write_only for each in aliases):
            access = "read" if name == OUT else "written"
            raise InputError(f"{formal.title} can only be {access}, so it cannot take {name}")


def lanes_of(job: Job, buffer: Formal, name: str) -> int:
    """How many elements one of a buffer's items holds; 1 for a type that we cannot size."""
    scalar, flag = buffer.scalar, _flag(job, name)
    fmt = job.output if name == OUT else job.storage
    if buffer.kind is Kind.IMAGE:
        _check_texels(buffer, fmt, flag)
        return TEXEL
    if not buffer.is_used:
        return 1
    if scalar is not None and scalar.kind == "float" and scalar.format is not fmt:
        raise InputError(
            f"{buffer.title} is a buffer of {buffer.type or scalar} where the data is {fmt}; "
            f"check {flag}"
        )
    return max((buffer.stride or 1) // fmt.size, 1)


def _check_texels(image: Formal, fmt: Format, flag: str) -> None:
    """A shader says what kind of number its texels hold, and may say how wide."""
    if fmt.is_float and fmt not in (F16, F32):
        raise InputError(f"{image.title} is an image, which cannot hold {fmt}; check {flag}")
    own, data = image.scalar, Scalar.of(fmt)
    if own and image.is_used and (own != data if image.stride else own.kind != data.kind):
        raise InputError(
            f"{image.title} is an image of {own if image.stride else own.kind}s where the data is "
            f"{fmt}; check {flag}"
        )


def _flag(job: Job, name: str) -> str:
    """What sets a buffer's type."""
    if name != OUT:
        return "--dtype"
    return "--out-dtype" if job.call.has_own_output else "--dtype, or give --out-dtype"
