"""Carrying out a batch on the interpreter, as a driver would."""

from collections.abc import Sequence

import numpy as np

from refimpl.bits import Array
from refimpl.frontends.spirv.entry_point import EntryPoint
from refimpl.frontends.spirv.symbols import PUSH_CONSTANTS
from refimpl.harness.job import Job
from refimpl.harness.launch import Batch, Dispatch, Pointer
from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.numpy.launch import DEFAULT_STEP_LIMIT, Launch, Watcher
from refimpl.ir.routine import round_up
from refimpl.outcome import KernelFault


def carry_out(
    entry: EntryPoint,
    job: Job,
    batch: Batch,
    buffers: Sequence[Array],
    on: Environment,
    *,
    step: int,
    watcher: Watcher | None = None,
    skip: int = 0,
) -> list[KernelFault]:
    """Run a batch on the bytes of exactly its elements. Inputs are made read-only.

    An invocation does `step` elements. The first `skip` elements are left out, both of the
    buffers and of the grid.
    """
    faults = []
    sizes = [job.storage.size] * (len(buffers) - 1) + [job.output.size]
    for dispatch in batch.dispatches:
        views = [
            buffer[dispatch.offset * size :][: _reach(batch, dispatch, index, size)]
            for index, (buffer, size) in enumerate(zip(buffers, sizes, strict=True))
        ]
        for view in views[:-1]:
            view.flags.writeable = False
        passed = dict(enumerate(dispatch.arguments))
        pointers = {key: x.buffer for key, x in passed.items() if isinstance(x, Pointer)}
        bound: dict[int | str, Array] = {key: views[index] for key, index in pointers.items()}
        before = batch.start + dispatch.offset if job.interface.is_flat else 0
        launch = Launch(
            grid=dispatch.grid,
            local_size=dispatch.local_size or (1, 1, 1),
            buffers=bound | {PUSH_CONSTANTS: np.frombuffer(dispatch.push, np.uint8)},
            scalars={key: int(x) for key, x in passed.items() if isinstance(x, np.integer)},
            environment=on,
            step_limit=job.step_limit or DEFAULT_STEP_LIMIT,
            timeout=job.timeout,
            first_invocation=before // step,
            watcher=watcher,
            skipped=skip // step,
            origins={key: skip * sizes[index] for key, index in pointers.items()},
        )
        faults += entry.run(launch)
    return faults


def _reach(batch: Batch, dispatch: Dispatch, buffer: int, itemsize: int) -> int | None:
    """The bytes of a buffer that the kernel may touch. Only surplus invocations need its room."""
    count = batch.visible(buffer, dispatch)
    if count is None and batch.input_sizes and batch.length == batch.count:
        count = batch.size(buffer)
    # A narrow input that is broadcast is read in whole words, however short it is.
    return count and round_up(count * itemsize, 4 if batch.size(buffer) != batch.count else 1)
