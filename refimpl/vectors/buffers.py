"""Inputs as whole buffers, each in its operand's layout."""

from collections.abc import Sequence

from refimpl.arithmetic import BLOCK
from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.formats import format_of
from refimpl.layout import Layout
from refimpl.ops import Call
from refimpl.vectors.inputs import Arrangement, allocate


def default_buffers(call: Call, arrangement: Arrangement) -> tuple[Array, ...]:
    layout = arrangement.layout
    operands = [allocate(layout.operand(n).count, fmt) for n, fmt in enumerate(call.inputs)]
    for start in range(0, layout.count, BLOCK):
        if layout.operands:
            parts = [
                arrangement.elements(number, start, min(start + BLOCK, x.size))
                if start < x.size
                else x[:0]
                for number, x in enumerate(operands)
            ]
        else:
            parts = arrangement.block(start, min(start + BLOCK, layout.count))
        for operand, part in zip(operands, parts, strict=True):
            operand[start : start + BLOCK] = part
    return tuple(layout.operand(n).embed(x, format_of(x)) for n, x in enumerate(operands))


def given_buffers(inputs: Sequence[Array], layout: Layout) -> tuple[Array, ...]:
    """Each input is its layout's elements, or its whole buffer."""
    buffers = []
    for number, values in enumerate(inputs):
        own = layout.operand(number)
        whole = is_whole_buffer(values, own)
        buffers.append(values.reshape(-1) if whole else own.embed(values, format_of(values)))
    return tuple(buffers)


def is_whole_buffer(values: Array, layout: Layout) -> bool:
    """Or else they are its elements; anything else is refused."""
    if values.size == layout.size and (layout.is_dense or values.shape != layout.shape):
        return True
    if values.size != layout.count:
        whole = "" if layout.is_dense else f", in a buffer of {layout.size:,}"
        raise InputError(
            f"the input has {values.size:,} values, but shape {layout.shape} holds "
            f"{layout.count:,}{whole}"
        )
    return False
