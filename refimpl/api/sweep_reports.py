"""A sweep's settings as JSON data, and its report from those and its findings alone.

A merge has nothing else to go by, so every sweep's report is made this way, and all are the same.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from refimpl.api.options import make_setting
from refimpl.api.problem import Problem
from refimpl.api.verdicts import annotate
from refimpl.arithmetic import BLOCK
from refimpl.bits import as_uint
from refimpl.errors import InputError
from refimpl.formats import get_format
from refimpl.judge import Conditions, Report, get_rules
from refimpl.judge.report import build_report
from refimpl.judge.waivers import InputRange, Waiver
from refimpl.layout import Layout
from refimpl.literals import hex_bits
from refimpl.models import MODELS, run_model
from refimpl.ops import Call, get_op, rounded
from refimpl.ops.catalogue import BUILT_IN
from refimpl.records import arithmetic_record, device_record, read_device
from refimpl.sweeping.checkpoint import State
from refimpl.sweeping.coverage import DIGEST_BLOCK, Coverage
from refimpl.sweeping.work import Work

_WITNESSES = 1 << 12
_WAIVER_1 = ("op", "device", "range", "reason", "rule", "dtype")  # as checkpoint format 1 has it


def settings_of(work: Work, *, rules_named: bool) -> dict[str, Any]:
    coverage, conditions = work.coverage, work.terms.conditions
    inputs, job = coverage.inputs, work.kernel and work.kernel.job
    settings = {
        "op": coverage.op.name,
        "dtype": coverage.storage.name,
        "compute": conditions.compute.name,
        "range": inputs and [repr(inputs.low), repr(inputs.high), inputs.by_pattern],
        "samples": coverage.samples,
        "seed": coverage.seed,
        "digests": coverage.digests,
        "model": work.model and work.model.name,
        "arithmetic": arithmetic_record(work.setting.arithmetic),
        "builtins": work.setting.builtins,
        "function_sha256": _function_digest(work),
        "device": conditions.device and device_record(conditions.device),
        "kernel_sha256": work.identity and work.identity.source,
        "entry": job and job.entry,
        "spec": job and sorted(job.spec),
        "rules": [rule.name for rule in work.terms.rules],
        "rules_named": rules_named,
        "allow_flush": conditions.allow_flush,
        "strict_nan": conditions.strict_nan,
        "composed": conditions.composed,
        "waivers": [
            {name: getattr(waiver, name) for name in _WAIVER_1} for waiver in work.terms.waivers
        ],
    }
    return dict(json.loads(json.dumps(settings)))


def coverage_of(settings: Mapping[str, Any]) -> Coverage:
    try:
        inputs = None
        if settings["range"] is not None:
            low, high, by_pattern = settings["range"]
            number = int if by_pattern else float
            inputs = InputRange(number(low), number(high), by_pattern)
        return Coverage(
            call=Call(
                get_op(settings["op"]),
                get_format(settings["dtype"]),
                get_format(settings["compute"]),
            ),
            inputs=inputs,
            samples=settings["samples"],
            seed=settings["seed"],
            digests=settings["digests"],
        )
    except (KeyError, TypeError) as error:
        raise InputError(f"the checkpoint's settings are damaged: {error}") from None


def report_of(state: State, coverage: Coverage) -> Report:
    settings, findings = state.settings, state.findings
    device = settings["device"] and read_device(settings["device"])
    conditions = Conditions(
        call=coverage.call,
        device=device,
        **{key: settings[key] for key in ("allow_flush", "strict_nan", "composed")},
    )
    report = build_report(
        findings.tally,
        conditions,
        get_rules(settings["rules"], conditions),
        coverage.census(state.done),
        waivers=[Waiver(**waiver) for waiver in settings["waivers"]],
        faults=[fault for _, fault in findings.faults],
    )
    report = replace(report, sweep=_covered(state, coverage))
    if coverage.digests:
        report = replace(report, digests=tuple(v for _, v in sorted(findings.digests.items())))
    problem = Problem(
        call=coverage.call,
        setting=make_setting(settings),
        layout=Layout([BLOCK]),
        inputs=(),
        # A model under test is compared with the exact one, so it is no reference to warn about.
        model=MODELS.get(settings["model"]) if device else None,
        model_name=settings["model"],
    )
    options = {"rule": settings["rules"]} if settings["rules_named"] else {}
    report = annotate(report, problem, options, _notes(state, report))
    if state.shard[1] == 1:
        return report
    rules = {name: replace(verdict, passed=False) for name, verdict in report.rules.items()}
    return replace(report, passed=False, rules=rules)


def _covered(state: State, coverage: Coverage) -> dict[str, Any]:
    fmt, (index, count) = coverage.storage, state.shard
    swept, summary = sum(state.findings.tally.overall.counts), coverage.describe()
    if count > 1:
        summary = f"just shard {index}/{count}, {swept:,} inputs (the whole sweep: {summary})"
    covered = {
        "summary": summary,
        "complete": count == 1,
        "exhaustive": count == 1 and coverage.samples is None and swept == 1 << fmt.width,
        "sampled": coverage.samples is not None,
        "inputs": swept,
        "patterns": [[hex_bits(run[0], fmt), hex_bits(run[-1], fmt)] for run in coverage.runs],
        "seed": coverage.samples and coverage.seed,
        "shard": [index, count] if count > 1 else None,
    }
    if coverage.digests:
        covered["blocks"] = sorted(start // DIGEST_BLOCK for start in state.findings.digests)
    return covered


def _notes(state: State, report: Report) -> list[str]:
    notes, model = [], MODELS.get(state.settings["model"])
    if state.shard[1] > 1:
        notes.append("One shard never passes by itself. Merge all of them for the sweep's verdict.")
    if model is not None and report.conditions.device is None and "bits" in report.rules:
        notes.append(f"Model {model.name} is under test, so bits holds it to the exact results.")
    if model is not None and model.vector_length(report.conditions.storage) > 1:
        notes.append(f"Every input took {model.name}'s vector loop; a row's tail is not swept.")
    return notes


def _function_digest(work: Work) -> str | None:
    """A user's Python function has no file to go by, so it is known by some of its results."""
    coverage, results = work.coverage, []
    is_users_model = work.model is not None and work.model.name not in MODELS
    if not is_users_model and coverage.op.name in BUILT_IN:
        return None
    inputs = replace(coverage, samples=_WITNESSES).operands(range(_WITNESSES))
    if is_users_model and work.model is not None:
        results.append(run_model(work.model, coverage.op, inputs, work.setting, coverage.compute))
    if coverage.op.name not in BUILT_IN:
        results.append(rounded(coverage.op, inputs))
    fmt = work.terms.conditions.output
    joined = np.concatenate(results)
    bits = np.where(fmt.is_nan(joined), 0, as_uint(joined)).astype(f"<u{fmt.size}")
    return hashlib.sha256(bits.tobytes()).hexdigest()
