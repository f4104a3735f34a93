"""Checking a GPU against the model of NVIDIA's, bit for bit. The checks are suites in `probes/`."""

import pkgutil
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from refimpl.api.options import RunOptions, parse
from refimpl.api.probe_result import ProbedDevice, ProbeResult
from refimpl.api.run import Progress
from refimpl.api.suite_file import read_tables
from refimpl.api.suite_plan import picked_names
from refimpl.api.sweep import sweep
from refimpl.api.targets import from_op
from refimpl.device_kinds import DEVICE_KINDS, kind_of
from refimpl.errors import DeviceError, InputError, RefimplError, true_or_false
from refimpl.float_mode import in_default_mode
from refimpl.formats import F32
from refimpl.harness import Device, open_device
from refimpl.harness.kernel_model import kernel_model
from refimpl.judge import Reference, Report, judge
from refimpl.judge.results import CheckResult
from refimpl.outcome import DeviceInfo

_APIS = ("cuda", "vulkan")
_PARTS = ("unit", "compiler")  # each API has a suite for each
_BIT_FOR_BIT: dict[str, Any] = {"rule": "bits", "strict_nan": True}


class ProbeCheck(NamedTuple):
    part: str
    name: str
    op: str  # it only chooses the inputs
    options: Mapping[str, Any]


@in_default_mode
def probe(
    device: str | None = None,
    *,
    only: str | Sequence[str] | None = None,
    all_inputs: bool = False,
    progress: Progress | None = None,
) -> ProbeResult:
    """Check that NVIDIA's GPUs here, or else `device`, give the interpreter's bits.

    `only` picks checks by name or by glob. With `all_inputs`, each check of one f32 operand takes
    all 2^32 inputs. `progress(done, total)` is called with counts of checks.
    """
    all_inputs = true_or_false("all_inputs", all_inputs)
    found, notes = _nvidias_devices() if device is None else (_named(device), [])
    listed = {api: _checks_of(api) for _, api in found}
    picked = picked_names(list({x.name: x for each in listed.values() for x in each}), only)
    wanted = {api: [x for x in checks if x.name in picked] for api, checks in listed.items()}
    if wanted != listed:
        notes.append("Only some of the checks were picked, so a verdict speaks of those alone.")
    devices, done, total = [], 0, sum(len(wanted[api]) for _, api in found)
    for name, api in (each for each in found if wanted[each[1]]):
        parts: dict[str, list[CheckResult]] = {}
        with closing(open_device(name)) as opened:
            for check in wanted[api]:
                if progress is not None:
                    progress(done, total)
                try:
                    result = CheckResult(
                        check.name, name, _run(opened, name, check, all_inputs), None
                    )
                except RefimplError as error:
                    result = CheckResult(check.name, name, None, error)
                parts.setdefault(check.part, []).append(result)
                done += 1
            devices.append(ProbedDevice(api, opened.info, parts))
    if progress is not None:
        progress(total, total)
    return ProbeResult(tuple(devices), tuple(notes))


def _nvidias_devices() -> tuple[list[tuple[str, str]], list[str]]:
    """Each one's name for `device=` and its API. Also why an API has none."""
    found, reasons = dict[str, str](), []
    for api in _APIS:
        try:
            offered = list(pkgutil.resolve_name(DEVICE_KINDS[api].device).survey())
            why = f"its devices are {', '.join(each.name for each in offered) or 'none'}"
        except DeviceError as error:
            offered, why = [], str(error).partition("\n")[0].partition(". ")[0]
        own = [each for each in offered if isinstance(each, DeviceInfo) and each.is_nvidias]
        found |= {f"{api}:{info.name}": api for info in own}
        reasons += [] if own else [f"{api} has no usable NVIDIA GPU: {why.rstrip('.')}."]
    if not found:
        raise DeviceError("\n  ".join(["there is no NVIDIA GPU to check.", *reasons]), "missing")
    return list(found.items()), reasons


def _named(device: str) -> list[tuple[str, str]]:
    kind = kind_of(device)
    if not (kind.interprets or kind.name in _APIS):
        raise InputError(f"probe checks a device of cuda or vulkan, not of {kind.name}")
    return [(device, api) for api in _APIS if kind.interprets or kind.name == api]


def _checks_of(api: str) -> list[ProbeCheck]:
    checks = []
    for part in _PARTS:
        defaults, tables = read_tables(Path(__file__).with_name("probes") / f"{api}-{part}.toml")
        for options in (defaults.options | each.options | _BIT_FOR_BIT for each in tables):
            checks.append(ProbeCheck(part, options.pop("name"), options.pop("op"), options))
    return checks


def _run(device: Device, name: str, check: ProbeCheck, all_inputs: bool) -> Report:
    """The kernel is our own, so it needs none of the extra launches that `run` gives a user's."""
    choices = parse(check.options, RunOptions)
    problem, setting = from_op(check.op, choices), choices.model.setting()
    job = choices.kernel.job(problem.call, setting)
    model = kernel_model(job)
    if all_inputs and problem.call.inputs == (F32,):
        return sweep("copy", device=name, model=model, **check.options)
    problem = replace(problem, reference=Reference(model, setting, model.name, wants_bits=True))
    with closing(device.build(job)) as program:
        terms = problem.terms(choices.rules, program.info)
        outcome = program.run(problem.inputs, problem.layout, probing=False)
    return judge(problem.subject(terms, outcome), [])
