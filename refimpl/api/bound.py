"""Asking what any conformant device may return for a kernel."""

from dataclasses import replace
from typing import Unpack

import numpy as np

from refimpl.api.choices import Choices
from refimpl.api.options import RunOptions, parse
from refimpl.api.suite_file import is_suite
from refimpl.api.targets import Problem, Target, from_target
from refimpl.bits import Array
from refimpl.bounding.band import APIS, Band, refuse_cuda
from refimpl.bounding.builds import other_builds, unknown_macros
from refimpl.bounding.verdict import judge_band
from refimpl.causes.kinds import STEPWISE
from refimpl.causes.lines.finding import is_wrong, lines_at_fault
from refimpl.errors import InputError, unknown
from refimpl.float_mode import in_default_mode
from refimpl.harness.devices.interp.program import interpretable
from refimpl.harness.replay import Replay
from refimpl.judge import Code, Explanation, Reference, Report, Rule, Terms
from refimpl.judge.rules.latitude import any_device
from refimpl.models import Setting
from refimpl.outcome import UNDEFINED

_LANGUAGES = {api: language for language, api in APIS.items()}
_NAMES = {"vulkan": "a Vulkan shader", "opencl": "OpenCL C"}
_NO_CHOICE = "means nothing to bound, which covers every choice that the API leaves to a device"
_MOST = 1 << 24  # elements


@in_default_mode
def bound(target: Target, /, *, api: str | None = None, **options: Unpack[RunOptions]) -> Report:
    """Judge everything that a conformant device may return for `kernel` or `expr`, with no device.

    `api` is "vulkan" or "opencl", which a kernel's file already tells. The report passes only if,
    for every input taken, every result that the API allows in source order passes the rule. Its
    `lines` say where a value may be anything, and what widens the results most.
    """
    if is_suite(target):
        raise InputError(
            f"{target} is a suite, which only run takes; give bound an op and a kernel"
        )
    choices = parse(options, RunOptions)
    choices.model.refuse(_NO_CHOICE, "model", "arithmetic", "builtins")
    if choices.rules.strict_nan:
        raise InputError("strict_nan cannot go with bound, since no API fixes a NaN's bits")
    if not choices.kernel.has_source:
        raise InputError("bound needs a kernel's source; give --kernel FILE or --expr TEXT")
    if api is not None and (not isinstance(api, str) or api not in _LANGUAGES):
        raise unknown("API", api, _LANGUAGES)
    if api is None and choices.kernel.kernel is None:
        raise InputError("an expression may be GLSL or OpenCL C; give --api vulkan or --api opencl")
    for rule in choices.rules.rule:
        _check_rule(rule)
    problem = from_target(target, choices)
    if problem.layout.count > _MOST:
        raise InputError(f"bound takes at most {_MOST:,} inputs, not {problem.layout.count:,}")
    call = problem.call.on_a_device()
    job = replace(choices.kernel.job(call, Setting(), choices.model.compute), halves_mediump=True)
    refuse_cuda(source := interpretable(job, _LANGUAGES.get(api or "", "")))
    replay = Replay(job, source, problem.inputs, problem.layout)
    if api not in (None, own := APIS[replay.language]):
        raise InputError(f"{source.name} is {_NAMES[own]}, so its API is {own}, not {api}")
    problem = replace(problem, call=call, reference=Reference())
    report = _bounded(replay, problem, choices)
    for sort, build in other_builds(replay) if report.passed else ():
        if not (other := _bounded(build, problem, choices)).passed:
            note = f"This is for a device {sort}, which builds the source as other code."
            return replace(other, notes=(note, *other.notes))
    return report


def _bounded(replay: Replay, problem: Problem, choices: Choices) -> Report:
    is_embedded = any(rule.name == "opencl-embedded" for rule in choices.rules.rule)
    band = Band(replay, replace(any_device(APIS[replay.language]), embedded=is_embedded))
    device = replace(band.device, interface=replay.job.interface.name)
    terms = problem.terms(choices.rules, device)
    terms = replace(terms, conditions=replace(terms.conditions, finite_only=band.api == "vulkan"))
    # Faults of memory and of the call do not depend on the arithmetic, so one run shows them.
    outcome = replay.program.run(problem.inputs, replay.layout)
    faults = [each for each in outcome.faults if each.kind != UNDEFINED]
    output = replay.layout.view(outcome.output).reshape(-1)
    found = [] if faults else _at_fault_anyway(band, terms, output)
    found += unknown_macros(replay)
    return judge_band(band, terms, faults, found, problem.given.notes)


def _at_fault_anyway(band: Band, terms: Terms, output: Array) -> list[Explanation]:
    """The lines behind failures that the interpreter has too, with no built-in to blame."""
    block = terms.block(band.replay.operands, output, None)
    codes = np.where(band.in_order.cause == 0, terms.assess(block).overall, Code.UNJUDGED)
    found = lines_at_fault(band.replay, terms, output, codes) if is_wrong(codes).any() else []
    return [each for each in found if each.kind != STEPWISE.kind]


def _check_rule(rule: Rule) -> None:
    if rule.name == "conformant":
        raise InputError(
            "rule conformant holds a device to what bound finds; use it in run or diff"
        )
    if not rule.is_per_element:
        raise InputError(
            f"rule {rule.name} compares one device's outputs with each other, so bound cannot "
            "apply it; use run"
        )
