"""One unit of a sweep, as any process or machine carries it out."""

import mmap
import os
import pickle
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from refimpl.arithmetic import BLOCK
from refimpl.bits import Array, as_uint
from refimpl.errors import DeviceError
from refimpl.harness import Job, Program, stream
from refimpl.harness.tails import special_operands, try_tails
from refimpl.judge.tails import tail_faults
from refimpl.judge.tally import Tally
from refimpl.layout import Layout
from refimpl.literals import hex_bits
from refimpl.models import Model, Setting, Span, run_block
from refimpl.outcome import UNDEFINED, DeviceInfo, KernelFault, Outcome
from refimpl.sweeping.coverage import CHUNK, Coverage, cut
from refimpl.sweeping.digests import Digest
from refimpl.sweeping.judging import has_shortcuts, judge_plainly, judge_strip
from refimpl.sweeping.lines import RAMP, WIDE_BLOCK, looks_straight
from refimpl.sweeping.plain import Strip, Terms
from refimpl.sweeping.programs import borrowed
from refimpl.sweeping.sources import source_digest, source_files

_ODD_LENGTH = 191  # the longest tail for every vector length up to 64
_TAIL_POOL = 1 << 12  # inputs from which the tail is filled
_ENDLESS_ROW = 1 << 40  # so that a model takes every input through its vector loop, not its tail


@dataclass(frozen=True)
class Identity:
    """What a kernel was when a sweep began. Wherever it is built again, it must be the same."""

    info: DeviceInfo
    source: str | None


@dataclass(frozen=True)
class Kernel:
    sweep: str  # a key that no other sweep has
    device: str
    job: Job = field(compare=False)


@dataclass(frozen=True, kw_only=True)
class Work:
    """The model is what `bits` compares a kernel with; with no kernel, it is under test."""

    coverage: Coverage
    terms: Terms
    setting: Setting
    model: Model | None = None
    kernel: Kernel | None = None
    identity: Identity | None = None
    shortcuts: bool = True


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

    def outcome(self, count: int) -> Outcome:
        # A descriptor's path is used again for other memory, so the inode is part of the key.
        memory = _mapped(self.path, Path(self.path).stat().st_ino)
        output = np.frombuffer(memory, np.float32, count, self.offset)
        return Outcome(output, self.unwritten, self.faults)


def identify(kernel: Kernel) -> Identity:
    with borrowed(kernel.sweep, kernel.device, kernel.job) as program:
        return _identity(program, kernel)


def probe_tail(work: Work) -> Findings:
    """The faults of short launches of an odd length, since a sweep's own are round numbers."""
    kernel, coverage, terms = work.kernel, work.coverage, work.terms
    assert kernel is not None
    specials = special_operands(kernel.job)
    held = [any(bits in run for run in coverage.runs) for bits in as_uint(specials[0]).tolist()]
    samples = replace(coverage, samples=_TAIL_POOL).operands(range(_TAIL_POOL - sum(held)))
    inputs = [np.concatenate([x[held], rest]) for x, rest in zip(specials, samples, strict=True)]
    with borrowed(kernel.sweep, kernel.device, kernel.job) as program:
        try:
            outputs = program.run(inputs, Layout([_TAIL_POOL]), probing=False).output
        except DeviceError:
            # Some input is fatal. The sweep will meet it too, and can say how far it got.
            inputs = [np.resize(x, _TAIL_POOL) for x in coverage.operands(coverage.units[0][:64])]
            outputs = program.run(inputs, Layout([_TAIL_POOL]), probing=False).output
        results, faults = try_tails(program, kernel.job, Layout([_ODD_LENGTH]), inputs, outputs)
    faults += tail_faults(
        results, terms.conditions, terms.rules, terms.waivers, work.model, work.setting
    )
    return Findings(faults=[(coverage.units[0].start, fault) for fault in faults])


def run_pickled(
    work: bytes, unit: range, delivered: Sequence[Delivery | Outcome] | None = None
) -> Findings:
    """`run_unit` for work that is pickled once, rather than for every unit."""
    return run_unit(_unpickled(work), unit, delivered)


def run_unit(
    work: Work, unit: range, delivered: Sequence[Delivery | Outcome] | None = None
) -> Findings:
    """Judge a unit, running the kernel or the model unless its outputs are `delivered`."""
    chunks, kernel = list(cut(unit, CHUNK)), work.kernel
    if delivered is not None:
        outcomes = (
            each.outcome(len(chunk)) if isinstance(each, Delivery) else each
            for chunk, each in zip(chunks, delivered, strict=True)
        )
        return _judge(work, chunks, outcomes)
    if kernel is None:
        return _judge(work, chunks, (Outcome(model_outputs(work, chunk)) for chunk in chunks))
    with borrowed(kernel.sweep, kernel.device, kernel.job) as program:
        _check_identity(work, _identity(program, kernel))
        if work.coverage.samples is not None:
            operands = work.coverage.operands(unit)
            outcome = program.run(operands, Layout([len(unit)]), probing=False)
            return _judge(work, [unit], [outcome])
        starts = [chunk.start for chunk in chunks]
        with closing(stream(program, kernel.job, starts, len(chunks[0]))) as results:
            return _judge(work, chunks, (result.outcome for result in results))


def model_outputs(work: Work, chunk: range) -> Array:
    assert work.model is not None
    coverage, fmt = work.coverage, work.coverage.storage
    output = np.empty(len(chunk), work.terms.conditions.output.dtype)
    start, step = chunk.start, BLOCK
    while start < chunk.stop:
        count = min(step, chunk.stop - start)
        if coverage.samples is None and fmt.size == RAMP.itemsize:
            inputs = [(RAMP[:count] + np.uint32(start)).view(fmt.dtype)]
        else:
            inputs = coverage.operands(range(start, start + count))
        span = Span(0, count, _ENDLESS_ROW)
        result = run_block(work.model, coverage.call, inputs, work.setting, span)
        output[start - chunk.start :][:count] = result
        start, step = start + count, WIDE_BLOCK if looks_straight(result) else BLOCK
    return output


def _judge(work: Work, chunks: Sequence[range], outcomes: Iterable[Outcome]) -> Findings:
    findings, digest = Findings(), Digest()
    for chunk, outcome in zip(chunks, outcomes, strict=True):
        tally = _tally(work, chunk, outcome)
        shown = [each for each in outcome.faults if each.kind != UNDEFINED or tally.overall.failed]
        findings.merge(Findings(tally, [(chunk.start, _placed(f, work, chunk)) for f in shown]))
        if work.coverage.digests:
            digest.update(outcome.output)
    if work.coverage.digests:
        findings.digests[chunks[0].start] = digest.text()
    return findings


def _tally(work: Work, chunk: range, outcome: Outcome) -> Tally:
    terms, coverage, expected = work.terms, work.coverage, None
    if work.kernel and work.model and any(rule.name == "bits" for rule in terms.rules):
        expected = model_outputs(work, chunk)
    consecutive = coverage.samples is None and outcome.unwritten is None
    if work.shortcuts and consecutive and has_shortcuts(terms):
        return judge_strip(Strip(terms, chunk.start, outcome.output, expected))
    inputs = coverage.operands(chunk)
    return judge_plainly(terms, chunk.start, inputs, outcome.output, expected, outcome.unwritten)


def _placed(fault: KernelFault, work: Work, chunk: range) -> KernelFault:
    if work.coverage.samples is None:
        where = f"the {len(chunk):,} inputs from {hex_bits(chunk.start, work.coverage.storage)}"
    else:
        where = f"the {len(chunk):,} samples from number {chunk.start:,}"
    return replace(fault, message=f"{fault.message} First seen in the launch on {where}.")


def _fault_order(entry: tuple[int, KernelFault]) -> tuple[int, str, str]:
    return entry[0], entry[1].kind, entry[1].message


def _identity(program: Program, kernel: Kernel) -> Identity:
    return Identity(program.info, source_digest(_sources(kernel, program.info.api)))


@lru_cache(maxsize=2)
def _sources(kernel: Kernel, api: str) -> tuple[Path, ...]:
    return source_files(kernel.job, api)


def _check_identity(work: Work, found: Identity) -> None:
    assert work.identity is not None
    if found.source != work.identity.source:
        raise DeviceError("the kernel's source changed during the sweep, or differs on a worker")
    own, first = found.info, work.identity.info
    if (own.name, own.driver) != (first.name, first.driver):
        raise DeviceError(
            f"a worker has {own.name} (driver {own.driver}), but the sweep began on {first.name} "
            f"(driver {first.driver}); one report cannot speak for both"
        )


@lru_cache(maxsize=2)
def _unpickled(work: bytes) -> Work:
    found: Work = pickle.loads(work)
    return found


@lru_cache(maxsize=1)
def _mapped(path: str, inode: int) -> mmap.mmap:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
    finally:
        os.close(descriptor)
