"""Arm Compute Library's elementwise_unary: two tensors, and one launch for each row."""

from collections.abc import Iterator

import numpy as np

from refimpl.errors import InputError
from refimpl.harness.interfaces.interface import OPERANDS, OUT, Argument, Interface, Launcher
from refimpl.harness.launch import Batch, Dispatch
from refimpl.harness.signature import Place
from refimpl.layout import Layout
from refimpl.models.acl.cl import build_defines, work_items
from refimpl.ops import Call

_SHORTEST_BLOCK = 1 << 12


def _grid(launcher: Launcher, layout: Layout) -> Iterator[Batch]:
    room, size = launcher.room, launcher.call.storage.size
    items, step = work_items(launcher.call.storage, layout.row)
    stride = layout.strides[-1] if layout.row > 1 else 1
    if stride != 1 and step > 1:
        raise InputError(f"ACL's kernel loads vectors, so a row's stride must be 1, not {stride}")
    span = (layout.row - 1) * stride + 1
    rows = np.sort(layout.positions(np.arange(0, layout.count, layout.row))).tolist()
    interleaved = len(rows) > 1 and rows[1] < rows[0] + span
    if (layout.size if interleaved else span) > room:
        raise InputError(f"a row of {layout.row} is more than the device can take in a launch")
    groups: list[list[int]] = [[]]
    for row in rows:
        if groups[-1] and row + span - groups[-1][0] > room:
            groups.append([])
        groups[-1].append(row)
    dispatch, in_place = Dispatch(grid=(items, 1, 1)), layout.in_place
    along_x = {"stride": stride * size, "step": stride * size * step}
    for index, group in enumerate(groups):
        start = 0 if index == 0 and group[-1] + span <= room else group[0]
        stop = groups[index + 1][0] if index + 1 < len(groups) else layout.size
        count = min(stop - start, room)
        offsets = ((row - start) * size for row in group)
        each = tuple(launcher.bind(dispatch, in_place, **along_x, offset=at) for at in offsets)
        yield Batch(start=start, count=count, length=count, dispatches=each, in_place=in_place)


def _block(launcher: Launcher, count: int) -> Iterator[Batch]:
    # Each length of row is another compilation.
    return launcher.plan(Layout([max(1 << (count - 1).bit_length(), _SHORTEST_BLOCK)]))


def _defines(call: Call, layout: Layout) -> tuple[str, ...]:
    return build_defines(call.op, call.storage, layout.row)


def _tensor(buffer: str) -> tuple[Argument, ...]:
    """Everything is in bytes."""
    numbers = (Argument(Place.POSITION, np.uint32, name) for name in ("stride", "step", "offset"))
    return (Argument(Place.POSITION, np.uint8, buffer), *numbers)


ACL = Interface(
    name="acl",
    arguments=((*_tensor(OPERANDS), *_tensor(OUT)),),
    grid=_grid,
    block=_block,
    defines=_defines,
    wording={
        Place.POSITION: "two tensors, each as a pointer and three uints: "
        "X stride, X step and offset"
    },
    suggestion="; for eight, try --interface acl",
    language="opencl",
    is_unary=True,
    vector_bytes=16,
    model="acl-cl",
)
