"""Extra launches that move a run's inputs into the tail, where one row holds only a few."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.errors import DeviceError, InputError
from refimpl.formats import format_of
from refimpl.harness.device import Program
from refimpl.harness.job import Job
from refimpl.judge.tails import TailResult
from refimpl.layout import Layout
from refimpl.outcome import UNDEFINED, KernelFault
from refimpl.vectors import hard_values

_CROSSED = {1: None, 2: 10, 3: 5}  # by the number of operands: how many specials meet each other
_PLACES = 15  # at the end of the last row, which each launch fills anew
_LAUNCHES = 128
_GOLDEN = 0.6180339887498949  # its multiples follow no period
_ELEMENTS = 1 << 22  # in all launches together, unless the specials alone need more


def special_operands(job: Job) -> list[Array]:
    """Zeros, infinities, NaNs, ±1 and the ends of each range: all that have prescribed results."""
    values = hard_values.specials(job.storage).tolist()
    rows = itertools.product(values[: _CROSSED[job.op.arity]], repeat=job.op.arity)
    return [job.storage.from_bits(column) for column in zip(*rows, strict=True)]


def can_have_tail(program: Program) -> bool:
    """A kernel that is not told its length treats every place alike, and so do generated ones."""
    job = program.job
    is_told = program.is_flat and program.length_unit is not None
    return job.kernel is not None and (is_told or program.has_row_tails)


def try_tails(
    program: Program,
    layout: Layout,
    inputs: Sequence[Array],
    outputs: Array,
    *,
    once: bool = False,
    advice: str = "",
) -> tuple[list[TailResult], list[KernelFault]]:
    """Launch on `layout` again and again, with others of the elements `inputs` at its end.

    Returns the results that were not `outputs`, and the first faults that a launch showed. `advice`
    follows any error.
    """
    results: dict[object, TailResult] = {}
    faults: list[KernelFault] = []
    places = min(_PLACES, layout.row)
    schedule = _schedule(program.job, inputs, layout)
    rounds = schedule if can_have_tail(program) and not once else schedule[:1]
    for number, chosen in enumerate(rounds):
        sources = np.arange(layout.count) % outputs.size
        sources[-places:] = chosen[-places:]
        buffers = [layout.embed(x[sources], format_of(x)) for x in inputs]
        try:
            outcome = program.run(buffers, layout, probing=number == 0 and not once)
        except (DeviceError, InputError) as error:
            where = f"That was an extra launch on {layout.size:,} elements, to try the tail."
            message = f"{error}\n{where} {advice}".rstrip()
            raise type(error)(message, error.kind) from error.__cause__
        missed = np.zeros(layout.count, bool)
        if outcome.unwritten is not None:
            missed = layout.view(outcome.unwritten).reshape(-1)
        certain = [fault for fault in outcome.faults if fault.kind != UNDEFINED]
        faults = faults or [*certain, *_never_written(missed)]
        got, before = as_uint(layout.view(outcome.output)).reshape(-1), as_uint(outputs)
        for index in range(layout.count - 1, layout.count - 1 - places, -1):
            source = sources[index]
            if got[index] != before[source] and not missed[index]:
                operands = tuple(int(as_uint(x)[source]) for x in inputs)
                result = TailResult(
                    operands, int(before[source]), int(got[index]), index, layout.row
                )
                results.setdefault((operands, result.tail), result)
    said = f"With {layout.count:,} elements: "
    return list(results.values()), [replace(each, message=said + each.message) for each in faults]


def _schedule(job: Job, inputs: Sequence[Array], layout: Layout) -> Array:
    """For each launch, which elements go to the end of the row.

    Only the very last place is in the tail for every vector length, so each special value gets
    that. Then come the first inputs, which by default are the hardest, and a spread of the rest.
    """
    size = inputs[0].size
    wanted = set(zip(*(as_uint(x).tolist() for x in special_operands(job)), strict=True))
    hits = np.flatnonzero(np.isin(as_uint(inputs[0]), as_uint(special_operands(job)[0])))
    found = zip(*(as_uint(x)[hits].tolist() for x in inputs), strict=True)
    specials = list(
        {key: at for key, at in zip(found, hits, strict=True) if key in wanted}.values()
    )
    launches = min(size, max(len(specials), min(_LAUNCHES, _ELEMENTS // layout.size)))
    spread = np.arange(launches * _PLACES).reshape(-1, launches).T * _GOLDEN % 1
    schedule = (spread * size).astype(np.intp)
    share = launches if launches == size else max(len(specials), launches * 3 // 4)
    hardest = np.array(list(dict.fromkeys([*specials, *range(min(size, 3 * share))])))
    schedule[:share, -3:] = np.resize(hardest, (3, share))[::-1].T
    return schedule


def _never_written(missed: Array) -> list[KernelFault]:
    count = int(missed.sum())
    message = f"never written: {count:,} outputs, first at index {missed.argmax()}."
    return [KernelFault("never-written", message, count)] if count else []
