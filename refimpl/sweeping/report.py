"""A sweep's report, from its settings and its findings alone."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from refimpl.judge import Report, Terms
from refimpl.judge.asides import from_samples
from refimpl.judge.report import build_report
from refimpl.literals import hex_bits
from refimpl.models import MODELS
from refimpl.sweeping.checkpoint import State
from refimpl.sweeping.coverage import DIGEST_BLOCK, Coverage
from refimpl.sweeping.settings import SweepSettings


def report_of(settings: SweepSettings, state: State) -> Report:
    coverage, terms, findings = settings.coverage, settings.terms, state.findings
    faults = [fault for _, fault in findings.faults]
    notes = [*_notes(terms, state), *from_samples(terms, findings.tally)]
    report = build_report(findings.tally, terms, coverage.census(state.done), faults, notes)
    digests = tuple(digest for _, digest in sorted(findings.digests.items()))
    report = replace(
        report, sweep=_covered(state, coverage), digests=digests if coverage.digests else None
    )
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
        "exhaustive": count == 1 and coverage.is_exhaustive,
        "sampled": coverage.samples is not None,
        "inputs": swept,
        "patterns": [[hex_bits(run[0], fmt), hex_bits(run[-1], fmt)] for run in coverage.runs],
        "seed": coverage.samples and coverage.seed,
        "shard": [index, count] if count > 1 else None,
    }
    if coverage.digests:
        covered["blocks"] = sorted(start // DIGEST_BLOCK for start in state.findings.digests)
    return covered


def _notes(terms: Terms, state: State) -> Iterator[str]:
    model = MODELS.get(terms.reference.name or "")
    if state.shard[1] > 1:
        yield "One shard never passes by itself. Merge all of them for the sweep's verdict."
    if model is not None and terms.conditions.device is None and terms.reads_bits:
        yield f"Model {model.name} is under test, so bits holds it to the exact results."
    if model is not None and model.vector_length(terms.conditions.storage) > 1:
        yield f"Every input took {model.name}'s vector loop; a row's tail is not swept."
