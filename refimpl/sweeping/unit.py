"""One unit of a sweep, as any process or machine carries it out."""

import mmap
import pickle
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from refimpl.arithmetic import BLOCK
from refimpl.bits import Array, as_uint
from refimpl.errors import DeviceError
from refimpl.float_mode import in_default_mode
from refimpl.formats import Format
from refimpl.harness import Program
from refimpl.harness.devices.python.program import LibraryProgram
from refimpl.harness.tails import special_operands, try_tails
from refimpl.judge.patterns import RAMP, WIDE_BLOCK, cut, looks_straight
from refimpl.judge.shortcuts import tally_consecutive
from refimpl.judge.tails import tail_faults
from refimpl.judge.tally import Tally
from refimpl.literals import hex_bits
from refimpl.models import Span
from refimpl.outcome import UNDEFINED, KernelFault, Outcome
from refimpl.sweeping.coverage import CHUNK, Coverage
from refimpl.sweeping.digests import Digest
from refimpl.sweeping.program_cache import SweptKernel, borrowed, source_hash
from refimpl.sweeping.settings import SweepSettings

_ODD_LENGTH = 191  # the longest tail for every vector length up to 64
_ODD_FOR_NUMPY = 1087  # as that, but too long for the allocator's caches, which have no poison
_TAIL_POOL = 1 << 12  # inputs from which the tail is filled
_ENDLESS_ROW = 1 << 40  # so that a model takes every input through its vector loop, not its tail
_ROUND_LENGTH = 256  # so that a kernel does too

Beside = tuple[Array, Array]  # inputs, and their outputs


@dataclass(frozen=True)
class Work:
    """What travels to wherever a unit runs."""

    settings: SweepSettings
    kernel: SweptKernel | None


@dataclass
class Findings:
    """What some units gave. Like tallies, findings merge in any order."""

    tally: Tally = field(default_factory=Tally)
    faults: list[tuple[int, KernelFault]] = field(default_factory=list)  # with where each was first
    digests: dict[int, str] = field(default_factory=dict)  # by the block's first pattern

    def merge(self, other: "Findings") -> None:
        self.tally.merge(other.tally)
        self.digests |= other.digests
        merged: dict[object, tuple[int, KernelFault]] = {}
        for start, fault in sorted([*self.faults, *other.faults], key=_fault_order):
            key = fault.kind, fault.file, fault.line
            if key in merged:
                start, first = merged[key]
                fault = replace(first, count=first.count + fault.count)
            merged[key] = start, fault
        self.faults = list(merged.values())


@dataclass(frozen=True)
class Delivery:
    """A chunk that another process on this machine has run, with its outputs in shared memory."""

    path: str
    offset: int
    unwritten: Array | None
    faults: tuple[KernelFault, ...]

    def outcome(self, count: int, fmt: Format) -> Outcome:
        # A descriptor's path is used again for other memory, so the inode is part of the key.
        memory = _mapped(self.path, Path(self.path).stat().st_ino)
        output = np.frombuffer(memory, fmt.dtype, count, self.offset)
        return Outcome(output, self.unwritten, self.faults)


@in_default_mode
def probe_tail(work: Work) -> Findings:
    """The faults of short launches of an odd length, since a sweep's own are round numbers."""
    kernel, coverage = work.kernel, work.settings.coverage
    assert kernel is not None
    specials = special_operands(kernel.job)
    held = np.ones(specials[0].size, bool)
    for x, runs in zip(specials, coverage.operand_runs, strict=True):
        held &= [any(bits in run for run in runs) for bits in as_uint(x).tolist()]
    pairs = zip(specials, coverage.sample(_TAIL_POOL), strict=True)
    inputs = [np.concatenate([x[held], rest])[:_TAIL_POOL] for x, rest in pairs]
    with borrowed(kernel) as program:
        try:
            outputs = program.run(inputs, kernel.layout(_TAIL_POOL), probing=False).output
        except DeviceError:
            # Some input is fatal. The sweep will meet it too, and can say how far it got.
            inputs = [np.resize(x, _TAIL_POOL) for x in coverage.operands(coverage.units[0][:64])]
            outputs = program.run(inputs, kernel.layout(_TAIL_POOL), probing=False).output
        length = _ODD_FOR_NUMPY if program.info.api == "numpy" else _ODD_LENGTH
        results, faults = try_tails(program, kernel.layout(length), inputs, outputs)
    faults += tail_faults(results, work.settings.terms)
    return Findings(faults=[(coverage.units[0].start, fault) for fault in faults])


@in_default_mode
def run_pickled(
    work: bytes, unit: range, delivered: Sequence[Delivery | Outcome] | None = None
) -> Findings:
    """`run_unit` for work that is pickled once, rather than for every unit."""
    return run_unit(_unpickled(work), unit, delivered)


@in_default_mode
def run_unit(
    work: Work, unit: range, delivered: Sequence[Delivery | Outcome] | None = None
) -> Findings:
    """Judge a unit, running the kernel or the model unless its outputs are `delivered`."""
    chunks, settings, kernel = list(cut(unit, CHUNK)), work.settings, work.kernel
    if delivered is not None:
        outcomes: Iterable[Outcome] = (
            each.outcome(len(chunk), settings.coverage.output)
            if isinstance(each, Delivery)
            else each
            for chunk, each in zip(chunks, delivered, strict=True)
        )
        return _judge(settings, chunks, outcomes)
    if kernel is None:
        besides = _besides(settings, chunks, partial(_model_outputs, settings))
        outcomes = (Outcome(_model_bits(settings, each)) for each in chunks)
        return _judge(settings, chunks, outcomes, besides)
    with borrowed(kernel) as program:
        _require_the_same(kernel, program, settings)

        def launch(inputs: Sequence[Array]) -> Outcome:
            return program.run(inputs, kernel.layout(inputs[0].size), probing=False)

        if not settings.coverage.is_consecutive:
            return _judge(settings, chunks, map(launch, map(settings.coverage.operands, chunks)))
        besides = _besides(settings, chunks, lambda inputs: launch(inputs).output)
        starts = [chunk.start for chunk in chunks]
        with closing(program.stream(starts, len(chunks[0]), in_place=kernel.in_place)) as results:
            return _judge(settings, chunks, (result.outcome for result in results), besides)


def _besides(
    settings: SweepSettings, chunks: list[range], run: Callable[[Sequence[Array]], Array]
) -> dict[range, Beside]:
    """For a rule that compares neighbouring inputs: those just outside each chunk."""
    found = {}
    for chunk in chunks if settings.terms.relations else ():
        if (x := settings.coverage.neighbours(chunk)).size:
            found[chunk] = x, run([np.resize(x, _ROUND_LENGTH)])[: x.size].copy()
    return found


def _model_outputs(settings: SweepSettings, inputs: Sequence[Array]) -> Array:
    result = settings.terms.model_bits(inputs, Span(0, inputs[0].size, _ENDLESS_ROW))
    assert result is not None
    return result


def _model_bits(settings: SweepSettings, chunk: range) -> Array:
    coverage, fmt = settings.coverage, settings.coverage.storage
    output = np.empty(len(chunk), coverage.output.dtype)
    start, step = chunk.start, 2 * BLOCK
    while start < chunk.stop:
        count = min(step, chunk.stop - start)
        if coverage.is_consecutive and fmt.size == RAMP.itemsize:
            inputs = [(RAMP[:count] + np.uint32(start)).view(fmt.dtype)]
        else:
            inputs = coverage.operands(range(start, start + count))
        result = _model_outputs(settings, inputs)
        output[start - chunk.start :][:count] = result
        start, step = start + count, WIDE_BLOCK if looks_straight(result) else 2 * BLOCK
    return output


def _judge(
    settings: SweepSettings,
    chunks: list[range],
    outcomes: Iterable[Outcome],
    besides: dict[range, Beside] | None = None,
) -> Findings:
    coverage, findings, digest = settings.coverage, Findings(), Digest(settings.coverage.output)
    for chunk, outcome in zip(chunks, outcomes, strict=True):
        tally = _tally(settings, chunk, outcome, besides.get(chunk) if besides else None)
        shown = [each for each in outcome.faults if each.kind != UNDEFINED or tally.overall.failed]
        findings.merge(Findings(tally, [(chunk.start, _placed(f, coverage, chunk)) for f in shown]))
        if coverage.digests:
            digest.update(outcome.output)
    if coverage.digests:
        findings.digests[chunks[0].start] = digest.text()
    return findings


def _tally(settings: SweepSettings, chunk: range, outcome: Outcome, beside: Beside | None) -> Tally:
    terms, coverage, expected = settings.terms, settings.coverage, None
    if terms.conditions.device and terms.reference.model and terms.reads_bits:
        expected = _model_bits(settings, chunk)
    is_plain = coverage.no_shortcuts or outcome.unwritten is not None or beside is not None
    if coverage.is_consecutive and not is_plain:
        return tally_consecutive(terms, chunk.start, outcome.output, expected)
    inputs = coverage.operands(chunk)
    arrays = inputs, outcome.output, expected, outcome.unwritten
    return terms.tally(chunk.start, *arrays, beside, by_cell=coverage.has_cells)


def _placed(fault: KernelFault, coverage: Coverage, chunk: range) -> KernelFault:
    if coverage.is_consecutive:
        where = f"the {len(chunk):,} inputs from {hex_bits(chunk.start, coverage.storage)}"
    else:
        noun = "samples" if coverage.samples else coverage.noun
        where = f"the {len(chunk):,} {noun} from number {chunk.start:,}"
    return replace(fault, message=f"{fault.message} First seen in the launch on {where}.")


def _fault_order(entry: tuple[int, KernelFault]) -> tuple[int, str, str]:
    return entry[0], entry[1].kind, entry[1].message


def _require_the_same(kernel: SweptKernel, program: Program, settings: SweepSettings) -> None:
    """Wherever a kernel is built again, it must be what it was when the sweep began."""
    own, first = program.info, settings.terms.conditions.device
    assert first is not None
    # A function that was given as an object is the very one that was sent.
    if kernel.job.function is None and source_hash(kernel, program) != settings.kernel_sha256:
        raise DeviceError("the kernel's source changed during the sweep, or differs on a worker")
    if (own.name, own.driver) != (first.name, first.driver):
        raise DeviceError(
            f"a worker has {own.name} (driver {own.driver}), but the sweep began on {first.name} "
            f"(driver {first.driver}); one report cannot speak for both"
        )
    if isinstance(program, LibraryProgram) and own.version != first.version:
        raise DeviceError(f"a worker has {own.platform}, but the sweep began on {first.platform}")


@lru_cache(maxsize=2)
def _unpickled(work: bytes) -> Work:
    found: Work = pickle.loads(work)
    return found


@lru_cache(maxsize=1)
def _mapped(path: str, inode: int) -> mmap.mmap:
    with Path(path).open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
