"""A batch as launches for the interpreter, made as a driver would make them."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from refimpl.bits import Array
from refimpl.frontends.entry_point import EntryPoint
from refimpl.frontends.supplied import PUSH_CONSTANTS, Supplied, parameter_key
from refimpl.harness.job import Job
from refimpl.harness.launch import Batch, ConstantData, Dispatch, Image, Passed, Pointer
from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.numpy.launch import DEFAULT_STEP_LIMIT, Launch, Watcher
from refimpl.ir.routine import round_up


def launches_of(
    entry: EntryPoint,
    job: Job,
    batch: Batch,
    buffers: Sequence[Array],
    on: Environment,
    step: int,
    is_linear: bool,
    watcher: Watcher | None = None,
    skip: int = 0,
) -> Iterator[tuple[EntryPoint, Launch]]:
    """Those that run a batch on the bytes of exactly its elements. Inputs are made read-only.

    An invocation does `step` elements; if `is_linear`, those that follow its neighbour's. The first
    `skip` elements are left out, both of the buffers and of the grid.
    """
    sizes = [job.storage.size] * (len(buffers) - 1) + [job.output.size]
    # An invocation that loops over its share of the elements has the limit for each round.
    rounds = max(batch.count // (step * sum(math.prod(x.grid) for x in batch.dispatches)), 1)
    for dispatch in batch.dispatches:
        passed = dict.fromkeys(entry.slots) | dict(enumerate(dispatch.arguments))
        memory: dict[int | str, Array] = {PUSH_CONSTANTS: np.frombuffer(dispatch.push, np.uint8)}
        origins: dict[int | str, int] = {}
        for number, value in passed.items():
            if isinstance(value, Pointer | Image):
                index, size = value.buffer, sizes[value.buffer]
                end = None if isinstance(value, Image) else _reach(batch, dispatch, index, size)
                memory[number] = buffers[index][dispatch.offset * size :][:end]
                memory[number].flags.writeable = index == len(buffers) - 1
                origins[number] = skip * size
            memory[parameter_key(number)] = np.frombuffer(_parameter(value), np.uint8)
        before = batch.start + dispatch.offset if is_linear else 0
        launch = Launch(
            grid=dispatch.grid,
            local_size=dispatch.local_size or entry.required_size or (1, 1, 1),
            buffers=memory,
            in_place=batch.in_place,
            environment=on,
            step_limit=job.step_limit or DEFAULT_STEP_LIMIT * rounds,
            timeout=job.timeout,
            first_invocation=before // step,
            watcher=watcher,
            skipped=skip // step,
            origins=origins,
        )
        yield entry.given(_supplied(passed)), launch


def _parameter(value: Passed) -> bytes:
    """What the kernel may read of it, besides any elements."""
    if isinstance(value, Image):
        return np.array(value.extent, np.uint32).tobytes()
    if isinstance(value, ConstantData):
        return value.data
    if isinstance(value, np.generic):
        return np.asarray(value).tobytes()
    return value if isinstance(value, bytes) else b""


def _supplied(passed: Mapping[int, Passed]) -> Supplied:
    formats = {number: x.format for number, x in passed.items() if isinstance(x, Image)}
    return Supplied(
        nulls=frozenset(number for number, x in passed.items() if x is None),
        constants=frozenset(number for number, x in passed.items() if isinstance(x, ConstantData)),
        images=frozenset((number, fmt.dtype) for number, fmt in formats.items()),
    )


def _reach(batch: Batch, dispatch: Dispatch, buffer: int, itemsize: int) -> int | None:
    """The bytes of a buffer that the kernel may touch. Only surplus invocations need its room."""
    count = batch.visible(buffer, dispatch)
    if count is None and batch.input_sizes and batch.length == batch.count:
        count = batch.size(buffer)
    # A narrow input that is broadcast is read in whole words, however short it is.
    return count and round_up(count * itemsize, 4 if batch.size(buffer) != batch.count else 1)
