"""Running a plan on poisoned buffers between guard bands, and reading the damage."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.errors import InputError
from refimpl.formats import Format, format_of
from refimpl.harness.calls.evaluation import OutOfRangeError
from refimpl.harness.calls.launcher import Launcher
from refimpl.harness.job import Job
from refimpl.harness.launch import GUARD, Batch
from refimpl.ir.routine import round_up
from refimpl.layout import Layout, poison
from refimpl.outcome import KernelFault, Outcome

# Carries out a batch on its uint8 buffers, changing them in place. Returns any faults that it saw.
Execute = Callable[[Batch, list[Array]], Sequence[KernelFault]]

_POISON_BLOCK = 1 << 16
_TURNS = 64  # of a loop in strides of the grid


class _Attempt(NamedTuple):
    """One run of a batch."""

    before: Array  # the bits that the output started with
    after: Array  # and ended with
    inputs: list[Array]  # the input buffers as it left them, guard bands included
    faults: list[KernelFault]


@dataclass(frozen=True)
class GuardedKernel:
    """A kernel on any device that can execute a batch."""

    execute: Execute
    job: Job
    launcher: Launcher

    def run(self, inputs: Sequence[Array], layout: Layout, *, probing: bool = True) -> Outcome:
        """As `Program.run`."""
        job, launcher = self.job, self.launcher
        in_place = layout.in_place or launcher.in_place
        self._check_inputs(inputs, replace(layout, in_place=in_place))
        if job.kernel is None and (layout.in_place or layout.operands or not layout.is_dense):
            return self._run_gathered(inputs, layout)
        probing &= job.kernel is not None
        # A kernel that broadcasts knows the shapes, so no other n need suit it.
        is_flat = launcher.is_linear and not (layout.operands or launcher.in_place)
        probes_count = probing and is_flat and launcher.unit is not None
        output = self._first_output(inputs, layout, in_place)
        unwritten = None if in_place else np.ones(layout.size, bool)
        faults: list[KernelFault] = []
        for batch in launcher.plan(layout):
            part = slice(batch.start, batch.start + batch.count)
            values = inputs if layout.operands else [x[part] for x in inputs]
            first = self._attempt(batch, values, output[part])
            found = first.faults
            if unwritten is not None:
                unwritten[part] = first.after == first.before
                if probing or unwritten[part].any():
                    unwritten[part], found = self._vary_output(batch, values, first)
            if probing and layout.operands:
                found = found + self._vary_surroundings(batch, values, first, layout)
            as_uint(output)[part] = first.after
            if probes_count and not found and batch.length > batch.count:
                with suppress(OutOfRangeError):  # the kernel cannot be told a probe's length
                    found = self._probe_bounds(values)
            faults += found
        if probes_count and not faults:
            with suppress(OutOfRangeError):
                faults = self._probe_check(inputs) or self._probe_stride(inputs)
        return Outcome(output, unwritten, _merged(faults))

    def _check_inputs(self, inputs: Sequence[Array], layout: Layout) -> None:
        job = self.job
        if len(inputs) != job.op.arity:
            raise InputError(f"{job.op.name} takes {job.op.arity} input(s), not {len(inputs)}")
        for number, x in enumerate(inputs):
            size = layout.operand(number).size
            if x.dtype != job.storage.dtype or x.shape != (size,):
                raise InputError(
                    f"the kernel takes buffers of {size} {job.storage} values, "
                    f"not {x.dtype} of shape {x.shape}"
                )
        if layout.in_place and job.output.size != job.storage.size:
            result = "a uint8 result" if job.op.is_boolean else f"its result in {job.output}"
            raise InputError(
                f"{job.op.name} has {result}, so it cannot run in place: the elements of its "
                f"{job.storage} input have another size"
            )

    def _first_output(self, inputs: Sequence[Array], layout: Layout, in_place: bool) -> Array:
        fmt = self.job.output
        return inputs[0].copy().view(fmt.dtype) if in_place else poisoned(fmt, 0, layout.size)

    def _run_gathered(self, inputs: Sequence[Array], layout: Layout) -> Outcome:
        """A generated kernel honours any layout, since it is handed only the elements, in order."""
        dense = self.run([x.reshape(-1) for x in layout.views(inputs)], Layout([layout.count]))
        assert dense.unwritten is not None
        output = self._first_output(inputs, layout, layout.in_place)
        unwritten = np.ones(layout.size, bool)
        missed = dense.unwritten.reshape(layout.shape)
        layout.view(unwritten)[...] = missed
        written = as_uint(dense.output).reshape(layout.shape)
        np.copyto(layout.view(as_uint(output)), written, where=~missed)
        return Outcome(output, unwritten, dense.faults)

    def _vary_surroundings(
        self, batch: Batch, inputs: Sequence[Array], first: _Attempt, layout: Layout
    ) -> list[KernelFault]:
        """Run again with other values round each input in turn. No result may change."""
        before, faults = first.before.view(self.job.output.dtype), []
        for number in range(batch.in_place, len(inputs)):
            changed = self._attempt(batch, inputs, before, spoilt=number).after != first.after
            changed = layout.view(changed)
            if (
                not changed.any()
                or (self._attempt(batch, inputs, before).after != first.after).any()
            ):
                continue
            name, own = self.job.op.operands[number], layout.operand(number)
            index = ", ".join(map(str, np.unravel_index(changed.argmax(), layout.shape)))
            message = (
                f"The kernel reads outside the buffer of {name}, which holds {own.size:,} "
                f"element{'s' * (own.size > 1)} in the shape {own.shape}. The output has the shape "
                f"{layout.shape}, and first depends on what lies outside at [{index}]."
            )
            faults.append(KernelFault("read-outside", message, int(changed.sum()), topic=name))
        return faults

    def _vary_output(
        self, batch: Batch, inputs: Sequence[Array], first: _Attempt
    ) -> tuple[Array, list[KernelFault]]:
        """Run again on an output that starts otherwise: the unwritten places, and all faults."""
        fmt = self.job.output

        def again(before: Array) -> _Attempt:
            return self._attempt(batch, inputs, before.view(fmt.dtype))

        def is_nan(bits: Array) -> Array:
            return fmt.is_nan(bits.view(fmt.dtype))

        second = again(_spoiling(fmt, batch))
        kept = first.after == first.before
        kept &= (second.after == second.before) | (is_nan(second.after) & is_nan(second.before))
        if kept.all() and len(inputs) == 1 and (first.inputs[0] != second.inputs[0]).any():
            flag = "--bind" if self.launcher.signature.language == "glsl" else "--args"
            message = (
                "The buffers are swapped: the kernel reads the output buffer and writes the input "
                f"buffer. If that order is meant, say so with {flag}, as in {flag} 'out, x'."
            )
            return kept, [KernelFault("buffers-swapped", message, batch.count)]

        depends = ~kept & (first.after != second.after)
        if fmt.is_float:
            # Two invocations that race to write sound results differ too, but stay finite.
            depends &= (second.after & fmt.magnitude_mask) >= fmt.overflow_bits
        if kept.any() and not depends.any():
            # Every poison so far would have absorbed a small addend.
            depends = kept & ((again(np.zeros_like(first.before)).after << 1) != 0)
        if not depends.any() or (again(first.before).after != first.after).any():
            return kept, first.faults
        message = (
            "The result depends on what the output buffer held before the launch, first at index "
            f"{batch.start + int(depends.argmax())}. Write the output without reading it: even 0 "
            "times an old NaN or infinity is NaN."
        )
        fault = KernelFault("reads-output", message, int(depends.sum()))
        return np.zeros_like(kept), [*first.faults, fault]

    def _probe_bounds(self, values: Sequence[Array]) -> list[KernelFault]:
        """Slack hides a write just past n, so try once more with an n that needs none."""
        group = self.launcher.whole_group
        probe = self.launcher.flat_batch(0, group)
        inputs = [np.resize(x[:group], group) for x in values]
        faults = self._attempt(probe, inputs, poisoned(self.job.output, 0, group)).faults
        return [replace(fault, message=f"With n = {group}: {fault.message}") for fault in faults]

    def _probe_check(self, inputs: Sequence[Array]) -> list[KernelFault]:
        """Launch past n. Stopping there is right, as is not checking, but stopping late is not."""
        if self.launcher.signature.language == "c":
            return []
        group = self.launcher.whole_group
        n, total = 16 * group, 18 * group
        whole, told = (self.launcher.flat_batch(0, count) for count in (total, n))
        launch = replace(whole.dispatches[0], arguments=told.dispatches[0].arguments)
        launch = replace(launch, push=told.dispatches[0].push)
        batch = replace(whole, dispatches=(launch,), spec=told.spec, defines=told.defines)
        values = [np.resize(x[:total], total) for x in inputs]
        written = np.zeros(total - n, bool)
        for second in (False, True):  # a narrow result may well equal one poison
            before = poisoned(self.job.output, 0, total, second=second)
            attempt = self._attempt(batch, values, before)
            written |= (attempt.after != attempt.before)[n:]
            if not written.any() or written[group:].any():
                return []
        message = (
            f"The kernel's bounds check stops too late: with n = {n} and more invocations than it "
            f"needs, it wrote index {n + int(written.argmax())}."
        )
        return [KernelFault("wrote-outside", message, int(written.sum()))]

    def _probe_stride(self, inputs: Sequence[Array]) -> list[KernelFault]:
        """Launch too few invocations. A kernel that then loops over the rest must miss none."""
        few = round_up(4 * self.launcher.step, self.launcher.whole_group)
        n = _TURNS * few
        if self.launcher.signature.language == "c" or n > self.launcher.room:
            return []
        batch, short = (self.launcher.flat_batch(0, count) for count in (n, few))
        launch = replace(batch.dispatches[0], grid=short.dispatches[0].grid)
        batch = replace(batch, dispatches=(launch,))
        values, written = [np.resize(x[:n], n) for x in inputs], np.zeros(n, bool)
        for second in (False, True):
            attempt = self._attempt(batch, values, poisoned(self.job.output, 0, n, second=second))
            written |= attempt.after != attempt.before
            if written.all() or written.mean() <= 1 / 4:  # more than any unrolling would reach
                return []
        message = (
            f"The kernel loops in strides of the grid, and skips elements: with n = {n} and "
            f"{launch.grid[0]} invocations, it never wrote index {int(written.argmin())}."
        )
        return [KernelFault("never-written", message, int((~written).sum()))]

    def _attempt(
        self, batch: Batch, inputs: Sequence[Array], output: Array, spoilt: int | None = None
    ) -> _Attempt:
        """Run a batch whose output starts as given. The `spoilt` input lies among huge values."""
        numbers = range(batch.in_place, len(inputs))
        names = [*("input" if len(inputs) == 1 else f"input {n}" for n in numbers), "output"]
        # Inputs get the other poison, so that copying one's guard band to the output's shows.
        before = [
            _guarded(inputs[number], batch.start, batch.room(at), True, number == spoilt)
            for at, number in enumerate(numbers)
        ]
        before.append(_guarded(output, batch.start, batch.length))
        after = [buffer.copy() for buffer in before]
        faults = list(self.execute(batch, [buffer.view(np.uint8) for buffer in after]))
        for at, (name, old, new) in enumerate(zip(names, before, after, strict=True)):
            guard = GUARD // old.itemsize
            changed = old != new
            if name == "output":
                changed[guard : guard + batch.length] = False
            if changed.any():
                length = batch.length if batch.size(at) == batch.count else batch.size(at)
                faults += _damage(name, np.flatnonzero(changed) - guard, batch.start, length)
        elements = slice(guard, guard + batch.count)
        return _Attempt(before[-1][elements], after[-1][elements], after[:-1], faults)


def _spoiling(fmt: Format, batch: Batch) -> Array:
    """Bits for the output that spoil any result computed from them: NaN and infinity in turn."""
    if not fmt.is_float:
        return as_uint(poisoned(fmt, batch.start, batch.start + batch.count, second=True))
    return np.resize(np.array([fmt.nan_bits, fmt.overflow_bits], fmt.uint), batch.count)


def _guarded(
    values: Array, start: int, room: int, second: bool = False, is_spoilt: bool = False
) -> Array:
    """The bits of a buffer that holds the places from `start`, with its guard bands."""
    fmt, guard = format_of(values), GUARD // values.itemsize
    front = poisoned(fmt, start - guard, start, second=second)
    back = poisoned(fmt, start + values.size, start + room + guard, second=second)
    if is_spoilt:
        front[:] = back[:] = fmt.largest
    return np.concatenate([as_uint(front), as_uint(values), as_uint(back)])


def poisoned(fmt: Format, start: int, stop: int, *, second: bool = False) -> Array:
    """What these places of an output start as. One that keeps both poisons was never written."""
    buffer = np.empty(stop - start, fmt.dtype)
    for first in range(start, stop, _POISON_BLOCK):
        positions = np.arange(first, min(first + _POISON_BLOCK, stop))
        buffer[first - start :][: positions.size] = poison(fmt, positions, second=second)
    return buffer


def _damage(name: str, places: Array, start: int, length: int) -> list[KernelFault]:
    """Faults for the changed places of one buffer, counted from the batch's first."""
    stretches = (
        ("wrote-outside", f"before the start of the {name}", places < 0),
        ("input-modified", f"of the {name}", (places >= 0) & (places < length)),
        ("wrote-outside", f"past the end of the {name}", places >= length),
    )
    faults = []
    for kind, where, chosen in stretches:
        if count := int(chosen.sum()):
            first, last = (start + places[chosen][[0, -1]]).tolist()
            verb = "overwrote" if kind == "input-modified" else "wrote"
            what = "1 element" if count == 1 else f"{count:,} elements"
            at = f"index {first}" if count == 1 else f"indices {first} to {last}"
            message = f"The kernel {verb} {what} {where} buffer, at {at}."
            faults.append(KernelFault(kind, message, count, topic=where))
    return faults


def _merged(faults: Sequence[KernelFault]) -> tuple[KernelFault, ...]:
    """Each fault once, however many launches showed it."""
    merged: dict[object, KernelFault] = {}
    for fault in faults:
        if first := merged.get(fault.identity):
            fault = replace(first, count=first.count + fault.count)
        merged[fault.identity] = fault
    return tuple(merged.values())
