"""The default interface: the inputs, the output, and their length if the kernel takes it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from refimpl.errors import InputError
from refimpl.harness.interfaces.interface import COUNT, OPERANDS, OUT, Argument, Interface, Launcher
from refimpl.harness.launch import Batch, Dispatch
from refimpl.harness.signature import Place
from refimpl.ir.routine import round_up
from refimpl.layout import Layout

_OFFSET_ALIGNMENT = 256  # the most that Vulkan lets a device demand of a binding's offset


def _grid(launcher: Launcher, layout: Layout) -> Iterator[Batch]:
    # A group that is not flat may reach further than the places that it was launched for.
    _, y, z = launcher.local_size or (1, 1, 1)
    most = max(launcher.room // (launcher.group * y * z), 1) * launcher.group
    most = _per_dispatch(launcher, most)
    if layout.operands:
        yield _whole_batch(launcher, layout, most)
        return
    for start in range(0, layout.size, most):
        yield flat_batch(launcher, start, min(most, layout.size - start), layout.in_place)


def _whole_batch(launcher: Launcher, layout: Layout, most: int) -> Batch:
    """Only the kernel knows where in its inputs a part of the output comes from."""
    sizes = tuple(each.size for each in layout.operands[layout.in_place :])
    if layout.size > most or max(sizes, default=0) > launcher.room:
        raise InputError(
            f"operands with layouts of their own need one launch, in which {launcher.file} can "
            f"take {most:,} elements on this device, not {max((layout.size, *sizes)):,}; use a "
            "smaller shape"
        )
    return replace(flat_batch(launcher, 0, layout.size, layout.in_place), input_sizes=sizes)


def _block(launcher: Launcher, count: int) -> Iterator[Batch]:
    return launcher.plan(Layout([round_up(count, launcher.group)]))


def flat_batch(launcher: Launcher, start: int, count: int, in_place: bool = False) -> Batch:
    """The launches for `count` consecutive places."""
    step, local = launcher.step, launcher.local_size
    _, y, z = local or (1, 1, 1)
    most, dispatches, length = _per_dispatch(launcher, count), [], count
    # Last first, so that one dispatch cannot repair what the one before it wrote past its end.
    for offset in reversed(range(0, count, most)):
        n = min(most, count - offset)
        items = round_up(n, launcher.group) // step
        # Work-items that only round the grid up may write: the kernel did not ask for them.
        # One that is told n, and has some of it to do, must stop there.
        reach = items * step * y * z
        exact = launcher.takes(COUNT) and not launcher.whole_steps and reach < n + step
        length = max(length, offset + (n if exact else reach))
        visible = round_up(n, step) if launcher.signature.measures_arrays else None
        dispatch = Dispatch(grid=(items, y, z), local_size=local, offset=offset, visible=visible)
        dispatches.append(launcher.bind(dispatch, in_place, n=n))
    return Batch(
        start=start,
        count=count,
        length=length,
        dispatches=tuple(dispatches),
        in_place=in_place,
        spec=launcher.spec,
    )


def _per_dispatch(launcher: Launcher, count: int) -> int:
    """How many of `count` elements one dispatch can take. Only Vulkan limits its work-groups."""
    if launcher.signature.language != "glsl":
        return count
    groups = max(launcher.limits.groups[0] // _OFFSET_ALIGNMENT * _OFFSET_ALIGNMENT, 1)
    return min(count, groups * launcher.group)


_POINTERS = (Argument(Place.POSITION, None, OPERANDS), Argument(Place.POSITION, None, OUT))
_BINDINGS = (Argument(Place.BINDING, None, OPERANDS), Argument(Place.BINDING, None, OUT))

DEFAULT = Interface(
    name="default",
    arguments=(
        (*_POINTERS, Argument(Place.POSITION, np.uint32, COUNT)),
        _POINTERS,
        (*_BINDINGS, Argument(Place.PUSH, np.uint32, COUNT)),
        _BINDINGS,
    ),
    grid=_grid,
    block=_block,
    wording={
        Place.POSITION: "({pointers}) and an optional int n",
        Place.PUSH: "one 32-bit integer, n",
    },
    is_flat=True,
)
