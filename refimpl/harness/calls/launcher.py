"""A kernel that is ready to be called: how it treats a buffer, and its launches for one."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from refimpl.errors import InputError
from refimpl.harness.calls.evaluation import OutOfRangeError, whole
from refimpl.harness.calls.scope import TEXEL, Callee, Scope
from refimpl.harness.calls.wording import with_signature
from refimpl.harness.launch import GUARD, OFFSET_ALIGNMENT, Batch, Dispatch, Image, LaunchLimits
from refimpl.ir.routine import round_up
from refimpl.layout import Layout, Triple, times

_OWN_GROUP = 256
_UNITS = (1024, 512, 256, 128, 64, 32, 16, 8, 4, 3, 2)
_SHORTEST_BLOCK = 1 << 12
_FOLDED_ROW = 768  # whole vectors of any width
_FOLDED_IMAGE = {2: (259,), 3: (23, 29)}  # unequal, so that a confusion of axes shows
_LONG = 3 << 20  # a length at which to try a call out: every vector and work-group divides it


@dataclass(frozen=True, kw_only=True)
class Launcher(Callee):
    """`matching.choose` makes one."""

    limits: LaunchLimits
    in_place: bool  # the call has one buffer for the first operand and the output
    whole_steps: bool  # it has pointers to vectors, so it cannot stop inside one
    filled: int | None  # the lanes in use, where the rest of each buffer item is padding
    images: tuple[str, ...]  # the buffers that are images, by name
    shown: str  # the call as flags, unless it goes without saying

    @cached_property
    def is_linear(self) -> bool:
        """Whether one row of invocations takes a flat buffer in order, `step` elements each."""
        return not self.is_shaped and self._step is not None and self._grid(_LONG)[1:] == (1, 1)

    @property
    def is_in_order(self) -> bool:
        """Whether an invocation's elements are neighbours too. A CUDA thread's may lie apart."""
        is_spread = self.signature.sharing is not None and self.step != self.width
        return self.is_linear and not is_spread

    @cached_property
    def step(self) -> int:
        """The elements that one invocation handles."""
        return self._step or self.width

    @cached_property
    def unit(self) -> int | None:
        """How finely it is told the length: 4 if as a number of vectors of four; None if not."""
        told = self._told(_LONG)
        if self.image_axes or told == self._told(2 * _LONG) == self._told(_LONG + 1):
            return None
        unit = next((n for n in _UNITS if self._told(_LONG - n + 1) == told), 1)
        return max(unit, self.width if self.whole_steps else 1)

    @property
    def has_row_tails(self) -> bool:
        takes_vectors = self.step > 1 or self.signature.language == "c"
        return self.is_shaped and takes_vectors and not self.whole_steps

    @cached_property
    def group(self) -> int:
        """The elements that one row of a work-group handles."""
        return self.step * (self._local(self.usual_scope()) or (1,))[0]

    @property
    def whole_group(self) -> int:
        """The shortest length that needs no rounding up."""
        return math.lcm(self.group, self.unit or 1)

    @property
    def room(self) -> int:
        """The most elements that a batch may have."""
        room = self.limits.buffer_bytes - 2 * GUARD
        size = max(self.job.storage.size, self.job.output.size)
        return min(room, self.signature.constant_bytes or room) // size

    def try_out(self) -> None:
        """Raise whatever is wrong with the call at any length."""
        scope = self.usual_scope()
        _ = scope.grid, self._local(scope), scope.spec()
        for values in (scope.arguments, scope.push):
            with suppress(OutOfRangeError):
                values()

    def adjusted(self, layout: Layout) -> Layout:
        """A user's layout as the call takes it. It must have every axis that the call names."""
        if self.in_place and not (self.convention.in_place or layout.in_place):
            with with_signature(self.signature):
                raise InputError(
                    f"the call does not pass both {self.job.op.operands[0]} and out. If they are "
                    "one buffer, add --in-place"
                )
        if len(layout.shape) < self.rank > self.convention.axes and not self.image_axes:
            self.launch(layout)
        return replace(layout, in_place=layout.in_place or self.in_place)

    def plan(self, layout: Layout) -> Iterator[Batch]:
        """The batches that run the kernel over a whole buffer."""
        self._check_padding_lanes(layout)
        layout = replace(layout, in_place=layout.in_place or self.in_place)
        has_offset = any(each.offset for each in (layout, *layout.operands))
        if self.is_linear and not (self.tells_offset and has_offset):
            yield from self._flat_batches(layout)
            return
        start, part = 0, layout
        if not (self.is_shaped or layout.operands):
            offset = layout.offset * self.tells_offset
            part = Layout([layout.size - offset], offset=offset, in_place=layout.in_place)
        elif self.is_shaped and has_offset and not self.tells_offset:
            if layout.operands:
                raise InputError("a buffer has an offset, but the call does not pass .offset")
            start, part = layout.offset, replace(part, offset=0, size=part.size - part.offset)
        for batch in self._batches(start, self._folded(part)):
            if (count := min(batch.count, layout.size - batch.start)) > 0:
                yield replace(batch, count=count)

    def block(self, count: int) -> Batch:
        """Covers at least that many consecutive elements, for a kernel that is used as a model."""
        if self.convention.defines and self.is_shaped:  # each length may be another compilation
            count = max(1 << (count - 1).bit_length(), _SHORTEST_BLOCK)
        batch, *others = self.plan(Layout([round_up(count, self.whole_group)]))
        assert not others, "a block is far smaller than a batch may be"
        return batch

    def streamed(self, count: int, in_place: bool = False) -> Batch | None:
        """One batch for that many consecutive elements, if there is such a one."""
        is_unequal = self.job.output.size != self.job.storage.size
        if self.signature.constant_bytes or ((in_place or self.in_place) and is_unequal):
            return None
        in_place &= self.job.kernel is not None  # a generated kernel always has two buffers
        layout = Layout([count], in_place=in_place)
        batch, *others = (
            [self.flat_batch(0, count, in_place)] if self.is_linear else self.plan(layout)
        )
        return None if others or batch.length > self.room else batch

    def launch(self, layout: Layout, in_place: bool = False) -> Batch:
        """One dispatch that is told this layout. It covers just the layout's own places."""
        scope = Scope(self, layout, in_place or layout.in_place)
        scope.check_needs()
        with with_signature(self.signature):
            local = self._local(scope)
            x, y, z = map(round_up, scope.grid, local or (1, 1, 1))
            measures = self.signature.measures_arrays
            dispatch = Dispatch(
                grid=(x, y, z),
                local_size=local,
                arguments=scope.arguments(),
                push=scope.push(),
                visible=round_up(layout.size, self.width) if measures else None,
            )
            return Batch(
                start=0,
                count=layout.size,
                length=layout.size,
                dispatches=(dispatch,),
                in_place=in_place or layout.in_place,
                spec=scope.spec(),
                defines=scope.defines(),
                input_sizes=tuple(x.size for x in layout.operands[layout.in_place :]),
            )

    def flat_batch(self, start: int, count: int, in_place: bool = False) -> Batch:
        """The launches of a linear call for `count` consecutive places."""
        most, dispatches, length = self._per_dispatch(count), [], count
        # Last first, so that one dispatch cannot repair what the one before it wrote past its end.
        for offset in reversed(range(0, count, most)):
            n = min(most, count - offset)
            batch = self.launch(Layout([n]), in_place or self.in_place)
            length = max(length, offset + self._reach(n, batch.dispatches[0].grid))
            dispatches.append(replace(batch.dispatches[0], offset=offset))
        return replace(batch, start=start, count=count, length=length, dispatches=tuple(dispatches))

    def _flat_batches(self, layout: Layout) -> Iterator[Batch]:
        # A group that is not flat may reach further than the places that it was launched for.
        _, y, z = self._local(self.usual_scope()) or (1, 1, 1)
        most = self._per_dispatch(max(self.room // (self.group * y * z), 1) * self.group)
        sizes = tuple(each.size for each in layout.operands[layout.in_place :])
        if layout.operands and (layout.size > most or max(sizes, default=0) > self.room):
            raise self._needs_one_launch(max((layout.size, *sizes)))
        for start in range(0, layout.size, most):
            batch = self.flat_batch(start, min(most, layout.size - start), layout.in_place)
            yield replace(batch, input_sizes=sizes)

    def _batches(self, start: int, layout: Layout) -> Iterator[Batch]:
        """One, or if the device cannot take that, those of each half."""
        batch = self._per_row(layout) if self.convention.per_row else self.launch(layout)
        grid = batch.dispatches[0].grid
        offset = layout.offset * self.tells_offset
        reach = offset + self._reach(layout.size - offset, grid)
        batch = replace(batch, start=start, length=max(reach, layout.size))
        if self._fits(batch):
            yield batch
            return
        if layout.operands:
            raise self._needs_one_launch(max(batch.length, *batch.input_sizes))
        shape, strides = list(layout.shape), layout.strides
        axis = max(range(len(shape)), key=lambda at: (shape[at] > 1, strides[at]))
        unit = self.step if axis == len(shape) - 1 else 1
        if shape[axis] <= unit:
            raise InputError(
                f"{self.signature.name} cannot be launched on this device, even for "
                f"{layout.count} element(s): its grid is {times(grid)}"
            )
        first = unit << ((shape[axis] - 1) // unit).bit_length() - 1
        middle = layout.offset + first * strides[axis]
        parts = (0, first, layout.offset, middle), (middle, shape[axis] - first, 0, layout.size)
        for begin, shape[axis], offset, end in parts:
            part = replace(layout, shape=tuple(shape), offset=offset, size=end - begin)
            yield from self._batches(start + begin, part)

    def _per_row(self, layout: Layout) -> Batch:
        if layout.operands:
            raise InputError("a call for each row gives every buffer one layout")
        rows = np.sort(layout.positions(np.arange(0, layout.count, layout.row))).tolist()
        stride = layout.strides[-1] if layout.row > 1 else 1
        layouts = (Layout([layout.row], strides=[stride], offset=at) for at in rows)
        batches = [self.launch(row, layout.in_place) for row in layouts]
        dispatches = tuple(each.dispatches[0] for each in batches)
        return replace(batches[0], count=layout.size, dispatches=dispatches)

    def _folded(self, layout: Layout) -> Layout:
        """A flat buffer as the image or the axes that the call needs, filled out at its end."""
        is_plain = layout.is_dense and not layout.operands
        if not self.image_axes:
            if len(layout.shape) >= self.rank or not is_plain:
                return layout
            inner: tuple[int, ...] = (*[1] * (self.rank - 2), _FOLDED_ROW)
        elif len(layout.shape) == 1 and is_plain:
            inner = (*_FOLDED_IMAGE[self.image_axes], TEXEL)
        elif is_plain and layout.row % TEXEL == 0:
            return layout
        else:
            raise InputError(
                f"{self.signature.name} takes images, so every buffer needs the same layout, with "
                f"no gaps and with rows of whole texels of {TEXEL}, as with --shape 60,70,4"
            )
        return Layout([-(-layout.size // math.prod(inner)), *inner], in_place=layout.in_place)

    def _reach(self, n: int, grid: Triple) -> int:
        """How many places a launch for `n` of them may write."""
        if self.is_shaped:
            return round_up(n, self.unit or (self.width if self.whole_steps else 1))
        if sharing := self.signature.sharing:
            # CUDA launches whole blocks, so a kernel that is told n must always stop there.
            if self.unit is not None:
                return round_up(n, self.unit)
            if sharing.row is not None:
                return round_up(n, max(whole(self.usual_scope().values[sharing.row]), 1))
        # Work-items that only round the grid up may write: the kernel did not ask for them.
        # One that is told n, and has some of it to do, must stop there.
        reach = math.prod(grid) * self.step
        if self.unit is not None and (reach < n + self.step or not self.is_linear):
            return round_up(n, self.unit)
        return reach

    def _fits(self, batch: Batch) -> bool:
        dispatch, limits = batch.dispatches[0], self.limits
        groups = zip(dispatch.grid, dispatch.local_size or (1, 1, 1), limits.groups, strict=True)
        side = limits.image_3d if self.image_axes == 3 else limits.image_2d
        extents = (each.extent for each in dispatch.arguments if isinstance(each, Image))
        return (
            max((batch.length, *batch.input_sizes)) <= self.room
            and all(size // local <= most for size, local, most in groups)
            and all(max(extent) <= side for extent in extents)
        )

    def _per_dispatch(self, count: int) -> int:
        """How many of `count` elements one dispatch can take. Only Vulkan limits its groups."""
        if self.signature.language != "glsl":
            return count
        groups = max(self.limits.groups[0] // OFFSET_ALIGNMENT * OFFSET_ALIGNMENT, 1)
        return min(count, groups * self.group)

    def _local(self, scope: Scope) -> Triple | None:
        local, signature, most = scope.local, self.signature, self.limits.group_size
        if local is None and self.job.kernel is None:
            return min(_OWN_GROUP, signature.largest_group), 1, 1
        if local and signature.language == "glsl" and not 0 < math.prod(local) <= most:
            raise InputError(
                f"{signature.name} has work-groups of {times(local)}; the device takes 1 to {most}"
            )
        if local and signature.language == "cuda" and math.prod(local) > signature.largest_group:
            raise InputError(
                f"a block of {signature.name} has at most {signature.largest_group} threads, not "
                f"{times(local)}"
            )
        return local

    @cached_property
    def _step(self) -> int | None:
        """None if the grid does not grow with the length."""
        if self.convention.grid is None or self.image_axes:
            return self.width
        once, twice = (math.prod(self._grid(n)) for n in (_LONG, 2 * _LONG))
        return _LONG // once if twice == 2 * once and _LONG % once == 0 else None

    def _grid(self, count: int) -> Triple:
        with suppress(InputError):
            return self.usual_scope(count).grid
        return 1, 1, 1

    def _told(self, count: int) -> object:
        """All that the kernel could learn the length from."""
        scope = self.usual_scope(count)
        with suppress(InputError):
            return scope.arguments(), scope.push(), scope.spec(), scope.defines()
        return count

    def _needs_one_launch(self, count: int) -> InputError:
        return InputError(
            f"operands with layouts of their own need one launch, in which {self.signature.name} "
            f"cannot take {count:,} elements on this device; use a smaller shape"
        )

    def _check_padding_lanes(self, layout: Layout) -> None:
        """A float3 takes the room of four floats. Only a layout with gaps there suits it."""
        filled, step = self.filled, self.width
        *outer, inner = layout.strides
        is_aligned = not any(n % step for n in (*outer, layout.offset))
        if filled is None or (layout.row == filled and inner == 1 and is_aligned):
            return
        lanes = f"lane {filled} is" if filled == step - 1 else f"lanes {filled} to {step - 1} are"
        file = self.job.kernel.name if self.job.kernel else self.signature.name
        raise InputError(
            f"each item of {file}'s buffers takes the room of {step} elements but holds "
            f"{filled}: counting from 0, {lanes} padding. Leave gaps there, as with "
            f"--shape {-(-layout.count // filled)},{filled} --strides {step},1 --padding ignore"
        )
