"""What a kernel's source adds to a verdict on its outputs: the rule `conformant`, and the lines."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from refimpl.api.choices import Choices, RuleChoice
from refimpl.api.targets import Problem
from refimpl.bits import Array
from refimpl.bounding.band import APIS, Band
from refimpl.bounding.builds import as_built_on
from refimpl.bounding.conformance import Conformance
from refimpl.bounding.findings import widest
from refimpl.causes import kinds
from refimpl.causes.lines.finding import is_wrong, lines_at_fault, on_the_interpreter
from refimpl.device_kinds import DEVICE_KINDS
from refimpl.errors import InputError, RefimplError
from refimpl.harness import Program
from refimpl.harness.devices.interp.program import InterpProgram, interpretable
from refimpl.harness.replay import Replay, SourceLine
from refimpl.harness.step_names import step_name
from refimpl.judge import FIRST_FAILURE, Code, Explanation, Report, Subject, Terms
from refimpl.judge.engine import assess
from refimpl.judge.phrasing import inputs_text
from refimpl.judge.points import spread
from refimpl.judge.report import ranked
from refimpl.layout import Layout
from refimpl.models import Setting
from refimpl.outcome import UNDEFINED, WRONG_IN_TAIL, DeviceInfo

_MOST = 1 << 20  # elements; of more, only some that fail are run again, side by side
_INTERPRETED = {"GLSL": "glsl", "OpenCL C": "opencl", "CUDA": "cuda"}  # by `DeviceInfo.version`
_NO_CAUSES = (kinds.WITHIN_RIGHTS.kind, kinds.ONLY_ON_THE_DEVICE.kind)
# With any other fault, what is wrong is not the arithmetic.
_BESIDE_ARITHMETIC = (
    *(UNDEFINED, WRONG_IN_TAIL, "padding-overwritten"),
    *("tail-only", "body-only", "body-and-tail-differ", "wrong-lanes"),
)


class AskedSource:
    """The kernel that gave some outputs. `device` is None for a dump from an unknown one.

    If the `program` that ran it is the interpreter's, it need not be compiled again.
    """

    def __init__(
        self,
        problem: Problem,
        choices: Choices,
        device: DeviceInfo | None,
        program: Program | None = None,
    ) -> None:
        self._compiled = program.source if isinstance(program, InterpProgram) else None
        self._problem, self._choices, self._device = problem, choices, device
        self._is_a_dump = program is None
        kind = DEVICE_KINDS[device.api] if device else None
        self._is_interpreted = kind is not None and kind.interprets
        self._language = (kind and kind.language) or ""
        if device is not None and self._is_interpreted:
            self._language = _INTERPRETED[device.version]
        self.can_be_read = kind is None or self._language in _INTERPRETED.values()

    def _replay(
        self, setting: Setting, inputs: Sequence[Array], layout: Layout, halves: bool = False
    ) -> Replay:
        call, choices = self._problem.call.on_a_device(), self._choices
        job = as_built_on(choices.kernel.job(call, setting, choices.model.compute), self._device)
        if self._compiled is None or self._compiled.flags != job.flags:
            self._compiled = interpretable(job, self._language)
        return Replay(replace(job, halves_mediump=halves), self._compiled, inputs, layout)

    @cached_property
    def _conformance(self) -> Conformance:
        return self._conformance_on(self._problem.inputs, self._problem.layout)

    def _conformance_on(self, inputs: Sequence[Array], layout: Layout) -> Conformance:
        replay = self._replay(Setting(), inputs, layout, halves=True)
        if self._language and replay.language != self._language:
            raise InputError(
                f"{replay.program.source.name} is not in the language of the device that gave "
                "these outputs, so rule conformant cannot apply"
            )
        return Conformance(Band(replay, self._device, gives_up=True), self._device)

    def with_conformant(self, rules: RuleChoice) -> RuleChoice:
        """The rules, with `conformant` told of this kernel. If there is none, it will refuse."""
        if not self.can_be_read or (self._device is None and not self._choices.kernel.has_source):
            return rules
        if self._device is None and self._choices.kernel.kernel is None:
            raise InputError(
                "rule conformant takes its API from a kernel's language; give --kernel"
            )
        own = [self._conformance.rule if x.name == "conformant" else x for x in rules.rule]
        return rules._replace(rule=own)

    def after_conformant(self, subject: Subject, report: Report) -> Report:
        """The report, with the lines that leave elements unjudged, and whom a failure is due to."""
        conformance, conditions, output = self._conformance, subject.conditions, _outputs(subject)
        lines = list(conformance.unjudged(conditions, output))
        if report.rules["conformant"].failed:
            is_broken = conformance.codes(conditions, output) >= FIRST_FAILURE
            is_broken &= conditions.takes(conformance.band.replay.operands)
            lines[:0] = [self._broken(conformance, output, is_broken)] if is_broken.any() else []
        if conformance.broken_rules and not report.faults:
            faults = [x for x in conformance.band.replay.outcome.faults if x.kind != UNDEFINED]
            report = replace(report, faults=tuple(faults), passed=False)
        return replace(report, lines=ranked(lines))

    def with_lines(self, subject: Subject, report: Report) -> Report:
        """A failing report, with the lines at fault, and its explanations placed on them."""
        if not self.can_be_read:
            return report
        terms = _of_the_op(subject.terms)
        is_of_values = any(report.rules[rule.name].failed for rule in terms.rules)
        found, is_sure = list[Explanation](), False
        if is_of_values and all(each.kind in _BESIDE_ARITHMETIC for each in report.faults):
            try:
                found, is_sure = self._lines(replace(subject, terms=terms))
            except RefimplError as error:
                reason = str(error).partition("\n")[0].rstrip(".:")
                note = f"No line is named, since the interpreter cannot run this kernel: {reason}."
                return replace(report, notes=(*report.notes, note))
        if any(each.kind != UNDEFINED for each in report.faults):
            found = [each for each in found if each.line is not None]
        if report.lines and report.lines[0].kind == kinds.DRIVER_FAULT.kind:
            found = [each for each in found if each.kind != kinds.DRIVER_FAULT.kind]
        lines = ranked([*found, *(x for x in report.lines if replace(x, rank=1) not in found)])
        return replace(
            report, lines=lines, explanations=ranked(found) if is_sure else _placed(report, found)
        )

    def _lines(self, subject: Subject) -> tuple[list[Explanation], bool]:
        """And whether they are surer than any cause that is told from the outputs alone."""
        terms, inputs, layout = subject.terms, self._problem.inputs, self._problem.layout
        codes = np.concatenate([each.overall for _, each in assess(subject)])
        output = _outputs(subject)
        if layout.count > _MOST:
            some = spread(np.flatnonzero(codes >= FIRST_FAILURE), 1 << 12)
            inputs = [subject.elements(x)[some] for x in subject.inputs]
            layout, codes, output = Layout([some.size]), codes[some], output[some]
        replay = self._replay(self._problem.reference.setting, inputs, layout)
        own, own_codes = output, codes
        if not self._is_interpreted:
            if found := replay.broken_rules():
                return found, True
            own, own_codes = on_the_interpreter(replay, terms, codes)
        fails, both = is_wrong(codes), is_wrong(own_codes)
        found = lines_at_fault(replay, terms, own, own_codes) if both.any() else []
        if (alone := fails & ~both).sum() <= both.sum():
            return found, False
        rights = self._rights(replay, terms, alone, output)
        if found and found[0].line:
            return [*found, rights], False
        return [rights], rights.name == kinds.REORDERED.title

    def _rights(self, replay: Replay, terms: Terms, fails: Array, output: Array) -> Explanation:
        """Whether a driver may give results that fail, where the interpreter's pass."""
        inputs, count = [x[fails] for x in replay.operands], int(fails.sum())
        where = inputs_text(terms.conditions.call, inputs, replay.operands[0])
        passes = f"the kernel passes on the interpreter for {where}"
        if replay.language not in APIS or (self._device is None and replay.job.kernel is None):
            return _finding(kinds.ONLY_ON_THE_DEVICE, passes, count)
        conformance = self._conformance_on(replay.inputs, replay.layout)
        codes = conformance.codes(terms.conditions, output)
        if (is_broken := fails & (codes >= FIRST_FAILURE)).any():
            return self._broken(conformance, output, is_broken)
        if (codes[fails] == Code.UNJUDGED).any() and conformance.is_unfollowed(inputs):
            return _finding(kinds.ONLY_ON_THE_DEVICE, passes, count)
        moved = conformance.reordered(terms.conditions, output, fails)
        if moved and conformance.doubts:
            return _finding(kinds.ONLY_ON_THE_DEVICE, f"{passes}, but {moved[0].name}", count)
        if moved and 2 * moved[0].matches > count:
            place = SourceLine(moved[0].file, moved[0].line)
            evidence = f"{passes}; the device's results may be those of another order at {place}"
            return _finding(kinds.REORDERED, evidence, count)
        evidence = f"{passes}, but its source allows the driver's results too"
        if found := widest(conformance.band, np.flatnonzero(fails)[count // 2]):
            evidence += f", chiefly through {step_name(found[1])} at {found[0]}"
        return _finding(kinds.WITHIN_RIGHTS, evidence, count)

    def _broken(self, conformance: Conformance, output: Array, where: Array) -> Explanation:
        cause = kinds.DRIVER_FAULT_OR_ANOTHER_KERNEL if self._is_a_dump else kinds.DRIVER_FAULT
        return _finding(cause, conformance.outside(output, np.flatnonzero(where)), int(where.sum()))


def _outputs(subject: Subject) -> Array:
    return np.asarray(subject.elements(subject.outcome.output))


def _of_the_op(terms: Terms) -> Terms:
    """With just the rules that hold each element to the op's own value."""
    is_exact = terms.reference.is_exact
    rules = [x for x in terms.rules if x.is_per_element and (x.name != "bits" or is_exact)]
    return replace(terms, rules=rules)


def _finding(cause: kinds.Cause, evidence: str, count: int = 0) -> Explanation:
    return SourceLine().explanation(cause.kind, cause.title, evidence, cause.fix, count)


def _placed(report: Report, found: Sequence[Explanation]) -> tuple[Explanation, ...]:
    """Known causes get the line of their kind, and other lines follow. With none, lines lead."""
    known = report.explanations or ()
    if [each.kind for each in found] == [kinds.WITHIN_RIGHTS.kind]:  # so the kernel did run
        known = tuple(each for each in known if each.kind != kinds.NOTHING_RAN.kind)
    leading = [each for each in known if each.rank == 1]
    if not leading:
        of_driver = [x for x in report.lines if x.kind == kinds.DRIVER_FAULT.kind]
        causes = [x for x in (*found, *of_driver) if x.kind not in _NO_CAUSES]
        later = (replace(each, rank=each.rank + len(causes) - 1) for each in known)
        return (*ranked(causes), *later) if causes else known
    lines, placed = [each for each in found if each.line is not None], []
    for each in known:
        own = [x for x in lines if x.kind == each.kind] or (lines if each.rank == 1 else [])
        placed.append(
            replace(each, file=own[0].file, line=own[0].line, source=own[0].source) if own else each
        )
    named = {(each.file, each.line) for each in placed}
    rest = (each for each in lines if (each.file, each.line) not in named)
    return (*placed, *ranked(rest, known[-1].rank + 1))
