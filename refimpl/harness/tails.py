"""Extra launches that put each special input in the tail, where a row holds only a few."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.formats import Format
from refimpl.harness.base import Job, Program
from refimpl.judge.tails import TailResult
from refimpl.layout import Layout
from refimpl.outcome import UNDEFINED, KernelFault
from refimpl.vectors import hard

Operands = tuple[int, ...]  # one bit pattern for each of the op's inputs

_MOST_RESULTS = 4  # distinct ones of a launch; a body and a few loops after it make no more
_PAIRED = 10  # specials that are crossed with each other for a comparison
_LARGEST = 1 << 17  # elements; a longer row is shortened
_PERIOD = 3 * 5 * 256  # shortening by multiples of this keeps the tail of any usual vector length


def special_operands(job: Job) -> list[Operands]:
    """Zeros, infinities, NaNs, ±1 and the ends of each range: all that have prescribed results."""
    values = hard.specials(job.storage).tolist()
    if job.op.arity == 1:
        return [(bits,) for bits in values]
    return list(itertools.product(values[:_PAIRED], repeat=2))


def among(candidates: Iterable[Operands], inputs: Sequence[Array]) -> list[Operands]:
    """The candidates that are some element's operands."""
    wanted = list(candidates)
    bits = [as_uint(x) for x in inputs]
    hits = np.isin(bits[0], np.array([each[0] for each in wanted], bits[0].dtype))
    present = set(zip(*(x[hits].tolist() for x in bits), strict=True))
    return [each for each in wanted if each in present]


def can_have_tail(program: Program, job: Job) -> bool:
    """A kernel that is not told its length treats every place alike, and so do generated ones."""
    is_told = job.interface == "acl" or (job.interface == "default" and program.knows_length)
    return job.kernel is not None and is_told


def with_same_tail(layout: Layout, job: Job) -> Layout | None:
    """A layout that is quick to run and has the same tail, if there is one."""
    if layout.size <= _LARGEST:
        return layout
    if len(layout.shape) > 1 or not layout.is_dense or job.interface != "default":
        return None
    return Layout([_PERIOD + layout.size % _PERIOD], in_place=layout.in_place)


def try_tails(
    program: Program, fmt: Format, layout: Layout, candidates: Iterable[Operands]
) -> tuple[list[TailResult], list[KernelFault]]:
    """Fill a tensor with each candidate in turn.

    Returns the results that were not those of the body, and the first faults that a launch showed.
    """
    results: list[TailResult] = []
    faults: list[KernelFault] = []
    for number, operands in enumerate(candidates):
        inputs = [
            layout.embed(fmt.from_bits(np.full(layout.count, x, fmt.uint)), fmt) for x in operands
        ]
        outcome = program.run(inputs, layout, probing=number == 0)
        output = as_uint(layout.view(outcome.output)).reshape(-1)
        missed = np.zeros(layout.count, bool)
        if outcome.unwritten is not None:
            missed = layout.view(outcome.unwritten).reshape(-1)
        certain = [fault for fault in outcome.faults if fault.kind != UNDEFINED]
        faults = faults or [*certain, *_never_written(missed)]
        body = int(output[layout.row // 2])
        places = np.flatnonzero((output != body) & ~missed)[::-1]
        lasts = np.sort(np.unique(output[places], return_index=True)[1])
        results += [
            TailResult(operands, body, int(output[index]), index, layout.row)
            for index in places[lasts[:_MOST_RESULTS]].tolist()
        ]
    said = f"With {layout.count:,} elements: "
    return results, [replace(fault, message=said + fault.message) for fault in faults]


def _never_written(missed: Array) -> list[KernelFault]:
    count = int(missed.sum())
    message = f"never written: {count:,} outputs, first at index {missed.argmax()}."
    return [KernelFault("never-written", message, count)] if count else []
