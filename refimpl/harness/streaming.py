"""Running any program on consecutive bit patterns."""

from collections.abc import Generator, Iterable
from dataclasses import replace

import numpy as np

from refimpl.errors import InputError
from refimpl.formats import Format
from refimpl.harness.base import Chunk, Job, Program, Streaming
from refimpl.layout import Layout
from refimpl.outcome import Outcome


def stream(
    program: Program, job: Job, starts: Iterable[int], count: int, *, hold: int = 1
) -> Generator[Chunk, None, None]:
    """`Streaming.stream` where the program has it, and the same through `run` where not."""
    if isinstance(program, Streaming):
        return program.stream(starts, count, hold=hold)
    check_stream(job, count, hold)
    return (Chunk(start, run_patterns(program, job.storage, start, count)) for start in starts)


def check_stream(job: Job, count: int, hold: int) -> None:
    if job.op.arity != 1:
        raise InputError(f"{job.op.name} takes two inputs, so consecutive patterns cannot feed it")
    if count < 1 or hold < 1:
        raise InputError(f"count and hold must be at least 1, not {count} and {hold}")


def run_patterns(program: Program, fmt: Format, start: int, count: int) -> Outcome:
    patterns = np.arange(count, dtype=np.uint64).astype(fmt.uint)
    patterns += fmt.uint.type(start % (1 << fmt.width))
    outcome = program.run([patterns.view(fmt.dtype)], Layout([count]), probing=False)
    if outcome.unwritten is not None and not outcome.unwritten.any():
        return replace(outcome, unwritten=None)
    return outcome
