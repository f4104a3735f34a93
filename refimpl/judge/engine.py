"""Judging a subject block by block, in time and memory that grow no faster than it does."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from refimpl.arithmetic import BLOCK
from refimpl.bits import Array, as_uint
from refimpl.errors import InputError
from refimpl.judge.codes import FIRST_FAILURE, Code
from refimpl.judge.measure import Block
from refimpl.judge.place import diagnosis as placement
from refimpl.judge.ranges import Census
from refimpl.judge.report import Report, build_report
from refimpl.judge.rules import Rule
from refimpl.judge.subject import Subject
from refimpl.judge.tally import Tally, combine, tally_block
from refimpl.judge.waivers import Waiver
from refimpl.judge.worst import Extremes
from refimpl.outcome import UNDEFINED, WRONG_IN_TAIL, undefined_bits

DIAGNOSED_UP_TO = 1 << 22  # elements; beyond this, failures are not searched for a pattern of place
_PLOTTED = 1 << 16
_CENSUS_BLOCK = 1 << 20


def judge(subject: Subject, rules: Sequence[Rule], waivers: Sequence[Waiver] = ()) -> Report:
    conditions, count = subject.conditions, subject.layout.count
    waivers = [waiver for waiver in waivers if waiver.applies(conditions)]
    tally, extremes = Tally(), Extremes()
    failing = np.zeros(count, bool) if count <= DIAGNOSED_UP_TO else None
    unwritten = np.zeros(count, bool) if failing is not None else None
    points = []
    undefined = [fault for fault in subject.outcome.faults if fault.kind == UNDEFINED]
    undefined_fails = False
    for start, block, verdicts in assess(subject, rules):
        stop = start + block.output.size
        tally.merge(tally_waived(block, verdicts, start, waivers))
        extremes.add(block, rules, verdicts, start)
        codes = combine(list(verdicts.values()))
        failed = codes >= FIRST_FAILURE
        if undefined:
            marked = as_uint(block.output) == undefined_bits(conditions.output)
            undefined_fails |= bool((failed & marked).any())
        if failing is not None and unwritten is not None:
            failing[start:stop] = failed
            unwritten[start:stop] = codes == Code.NEVER_WRITTEN
        if conditions.has_true_value:
            every = slice(None, None, -(-count // _PLOTTED))
            shown = ((codes == Code.PASSED) | (codes == Code.WAIVED) | failed)[every]
            points.append([array[every][shown] for array in (block.inputs[0], block.error, failed)])

    undecided = tally.overall.counts[Code.UNDECIDED]
    faults = [*subject.outcome.faults, *placement.padding_faults(subject)]
    notes = []
    if not undefined_fails:
        faults = [fault for fault in faults if fault.kind != UNDEFINED]
        notes += [f"{fault.message} No rule fails those outputs." for fault in undefined]
    if tally.overall.failed:
        # Whatever fails the run's own elements may be what the extra launches saw too.
        faults = [fault for fault in faults if fault.kind != WRONG_IN_TAIL]
    if tally.overall.failed and failing is not None and unwritten is not None:
        faults += placement.diagnose(subject, rules, failing, unwritten)
    if undecided and not tally.overall.failed and not faults:
        raise InputError(
            f"the dump's decimals are too short to fix the bits: for {undecided:,} of {count:,} "
            "values they stand for both passing and failing results, and no value certainly fails. "
            "Print with %a or %.9g (%.17g for f64), dump the bits, or judge by ulp:N,abs:E"
        )
    report = build_report(
        tally,
        conditions,
        rules,
        _census(subject),
        waivers=waivers,
        faults=faults,
        extremes=extremes,
    )
    report = replace(report, notes=(*report.notes, *notes))
    if points:
        x, error, failed = (np.concatenate(column) for column in zip(*points, strict=True))
        report = replace(report, points=(x, error, failed))
    return report


def assess(
    subject: Subject, rules: Sequence[Rule]
) -> Iterator[tuple[int, Block, dict[str, Array]]]:
    """Each block with its first index, and each rule's codes for it."""
    for start, block in subject.blocks(with_model=any(rule.name == "bits" for rule in rules)):
        if subject.bounds is None:
            verdicts = {rule.name: rule.assess(block) for rule in rules}
        else:
            low, high = (subject.elements(end, start, start + BLOCK) for end in subject.bounds)
            block, verdicts = _assess_between(block, low, high, rules)
        never = placement.never_written(subject, block, start, combine(list(verdicts.values())))
        if never is not None:
            for codes in verdicts.values():
                codes[never] = Code.NEVER_WRITTEN
        yield start, block, verdicts


def tally_waived(
    block: Block, verdicts: dict[str, Array], start: int, waivers: Sequence[Waiver]
) -> Tally:
    """Apply waivers to the verdicts in place, and tally what results."""
    waived = {}
    for number, waiver in enumerate(waivers):
        covered = np.zeros(block.output.size, bool)
        for name, codes in verdicts.items():
            lanes = np.flatnonzero((codes >= FIRST_FAILURE) & (codes != Code.NEVER_WRITTEN))
            lanes = lanes[waiver.covers(name, block.inputs[0][lanes])]
            codes[lanes], covered[lanes] = Code.WAIVED, True
        if covered.any():
            waived[number] = int(covered.sum())
    tally = tally_block(block, verdicts, start)
    tally.waived = waived
    return tally


def _assess_between(
    block: Block, low: Array, high: Array, rules: Sequence[Rule]
) -> tuple[Block, dict[str, Array]]:
    """Judge outputs known only to lie in a range: fail them only if the best of it fails."""
    fmt = block.conditions.output
    known = (as_uint(low) == as_uint(high)) | fmt.is_nan(block.output)

    def having(values: Array) -> Block:
        return replace(block, output=np.where(known, block.output, values))

    def closest_to(target: Array) -> Block:
        return having(fmt.unrank(np.clip(fmt.rank(target), fmt.rank(low), fmt.rank(high))))

    best, ends = closest_to(block.nearest), (having(low), having(high))
    verdicts = {}
    for rule in rules:
        wanted = block.expected if rule.name == "bits" else None
        codes = rule.assess(best if wanted is None else closest_to(wanted))
        for end in ends:
            codes[(codes < FIRST_FAILURE) & (rule.assess(end) >= FIRST_FAILURE)] = Code.UNDECIDED
        verdicts[rule.name] = codes
    return best, verdicts


def _census(subject: Subject) -> Census:
    fmt = subject.conditions.storage

    def census(ranks: Array, inclusive: bool) -> Array:
        totals = np.zeros(ranks.size, np.int64)
        for start in range(0, subject.layout.count, _CENSUS_BLOCK):
            own = fmt.rank(subject.elements(subject.inputs[0], start, start + _CENSUS_BLOCK))
            own.sort()
            totals += own.searchsorted(ranks.astype(fmt.uint), "right" if inclusive else "left")
        return totals

    return census
