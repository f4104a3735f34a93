"""A kernel's launches on the interpreter, laid open so that any evaluator can run them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from refimpl.arithmetic import Arithmetic
from refimpl.bits import Array, as_uint
from refimpl.frontends.entry_point import EntryPoint
from refimpl.harness.devices.interp import interpreted
from refimpl.harness.devices.interp.program import interpretable
from refimpl.harness.interpreting import launches_of
from refimpl.harness.job import Job
from refimpl.harness.kernels.body import ASSIGNMENT
from refimpl.harness.quoting import line_reader
from refimpl.harness.source import KernelSource
from refimpl.ir.evaluators.numpy.launch import Launch
from refimpl.ir.evaluators.paths.walk import Route, Stored
from refimpl.ir.routine import Site
from refimpl.judge import Explanation
from refimpl.layout import Layout
from refimpl.outcome import UNDEFINED, Outcome

EXPRESSION = "<expr>"  # the file of an --expr
NO_ELEMENT = -1


class SourceLine(NamedTuple):
    """Where a step is in what the user wrote. It has no file if that is nowhere, or unknown."""

    file: str | None = None
    line: int | None = None
    text: str = ""

    def __str__(self) -> str:
        return "the kernel" if self.file is None else f"{PurePath(self.file).name}:{self.line}"

    def explanation(self, kind: str, name: str, evidence: str, fix: str, count: int) -> Explanation:
        return Explanation(
            name=name,
            rank=1,
            exact=False,
            matches=count,
            kind=kind,
            evidence=evidence,
            fix=fix,
            file=self.file,
            line=self.line,
            source=self.text,
        )


class Launched(NamedTuple):
    entry: EntryPoint
    route: Route
    launch: Launch
    elements: Array  # for each place in the launch's output buffer, the element there, if any

    def is_output(self, stored: Stored) -> bool:
        key = self.route.code.segments[stored.cell.segment].key
        return isinstance(key, int) and self.launch.buffers[key].flags.writeable

    def elements_at(self, offsets: Array, size: int) -> Array:
        """Those that start at these offsets in bytes, where each has this size."""
        places = offsets // size
        is_one = (offsets % size == 0) & (places >= 0) & (places < self.elements.size)
        return np.where(is_one, self.elements.take(places, mode="clip"), NO_ELEMENT)


class Replay:
    """`inputs` are whole buffers. Elements are numbered in order, with any padding left out."""

    def __init__(
        self, job: Job, source: KernelSource, inputs: Sequence[Array], layout: Layout
    ) -> None:
        self.program = interpreted(job, source)
        self.job, self.layout, self.inputs = self.program.job, self.program.adjusted(layout), inputs
        self._quote = line_reader(self.program.source.may_show)

    @property
    def language(self) -> str:
        return self.program.launcher.signature.language

    @cached_property
    def operands(self) -> list[Array]:
        """Each element's."""
        return [x.reshape(-1) for x in self.layout.views(self.inputs)]

    @cached_property
    def outcome(self) -> Outcome:
        return self.program.run(self.inputs, self.layout, probing=False)

    def broken_rules(self) -> list[Explanation]:
        """Where the kernel does what its language forbids, so that no driver owes it anything."""
        return [
            self.line_of(Site(each.file, each.line)).explanation(
                each.kind,
                "the kernel does what its language forbids",
                f"on the interpreter, {each.message.rstrip('.')}",
                "mend that first: after it, a driver may return anything",
                each.count,
            )
            for each in self.outcome.faults
            if each.line is not None and each.kind != UNDEFINED
        ]

    def launches(self, inputs: Sequence[Array] | None = None) -> Iterator[Launched]:
        """On these buffers in place of its own. The output starts as NaN, or with all bits set."""
        job, program, layout = self.job, self.program, self.layout
        inputs = self.inputs if inputs is None else inputs
        if job.kernel is None:  # a generated kernel is handed only the elements, in order
            inputs, layout = [x.reshape(-1) for x in layout.views(inputs)], Layout([layout.count])
        elements = np.full(layout.size, NO_ELEMENT)
        layout.view(elements)[...] = np.arange(layout.count).reshape(layout.shape)
        on, launcher = program.environment(job.setting), program.launcher
        for batch in launcher.plan(layout):
            part = slice(batch.start, batch.start + batch.count)
            values = [as_uint(x if layout.operands else x[part]) for x in inputs]
            output = values.pop(0) if batch.in_place else ~np.zeros(batch.count, job.output.uint)
            rooms = [*map(batch.room, range(len(values))), batch.length]
            buffers = [
                np.pad(x, (0, room - x.size), "edge").view(np.uint8)
                for x, room in zip((*values, output), rooms, strict=True)
            ]
            whole = program.entry_point(batch.defines, batch.spec, on)
            made = launches_of(whole, job, batch, buffers, on, launcher.step, launcher.is_linear)
            for dispatch, (entry, launch) in zip(batch.dispatches, made, strict=True):
                yield Launched(entry, Route(entry.code), launch, elements[part][dispatch.offset :])

    def as_written(self) -> "Replay | None":
        """The same, with no steps fused or moved by the compiler, if that can be had."""
        job, source = self.job, self.program.source
        if self.language == "cuda" and not source.is_compiled:
            options = (*job.flags.options, "-G", "-fmad=false")
            job = replace(job, flags=replace(job.flags, options=options))
        elif self.language == "glsl" and job.setting.builtins != "nvidia":
            choices: dict[str, Any] = job.setting.arithmetic.settings() | {"mad": "unfused"}
            job = replace(job, setting=replace(job.setting, arithmetic=Arithmetic(**choices)))
        else:
            return None
        return Replay(job, interpretable(job, self.language), self.inputs, self.layout)

    def line_of(self, site: Site) -> SourceLine:
        if site.file is None or site.line is None:
            return SourceLine()
        if self.job.kernel is not None:
            return SourceLine(site.file, site.line, self._quote(site.file, site.line))
        lines = (self.job.expr or "").split("\n")
        above = self.program.source.contents.rpartition(ASSIGNMENT.encode())[0].count(b"\n")
        # The bracket that closes an expression has a line of its own.
        if self.job.expr is None or not 0 < site.line - above <= len(lines) + 1:
            return SourceLine()
        line = min(site.line - above, len(lines))
        return SourceLine(EXPRESSION, line, " ".join(lines[line - 1].split()))
