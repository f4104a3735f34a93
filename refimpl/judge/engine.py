"""Judging a subject block by block, in time and memory that grow no faster than it does."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from refimpl.arithmetic import BLOCK
from refimpl.bits import Array, as_uint
from refimpl.errors import InputError
from refimpl.judge.asides import Strays, inference_notes, inference_to_try
from refimpl.judge.caveats import no_result_note
from refimpl.judge.codes import FIRST_FAILURE, Code
from refimpl.judge.measure import Block
from refimpl.judge.place import diagnosis as placement
from refimpl.judge.points import Points
from refimpl.judge.report import Report, build_report
from refimpl.judge.rules.relation import Elements, Related
from refimpl.judge.sieve import Sieve
from refimpl.judge.sifting import sieve_for
from refimpl.judge.subject import Subject
from refimpl.judge.tally import Assessment, Tally, combine, count_below
from refimpl.judge.worst import Extremes
from refimpl.outcome import UNDEFINED, WRONG_IN_TAIL, undefined_bits

DIAGNOSED_UP_TO = 1 << 22  # elements; beyond this, failures are not searched for a pattern of place
_CENSUS_BLOCK = 1 << 20


def judge(subject: Subject, notes: Sequence[str] = ()) -> Report:
    """The report's own notes follow those that are given."""
    terms, conditions, count = subject.terms, subject.conditions, subject.layout.count
    tally, extremes, points = Tally(), Extremes(), Points(conditions, count)
    undefined = [fault for fault in subject.outcome.faults if fault.kind == UNDEFINED]
    undefined_fails, passing_blocks, without_result = False, 0, 0
    strays, of_values, related = Strays(conditions), terms.of_values(), _relate(subject)
    unexcused = {name: np.zeros(count, bool) for name in related}
    is_diagnosed = count <= DIAGNOSED_UP_TO and bool(of_values.rules)
    verdicts = np.zeros(count * is_diagnosed, np.uint8)
    sieve = sieve_for(subject)
    if sieve and sieve.sample:
        points.add(*sieve.sample)
    for index, assessed in _assess_unsettled(subject, sieve, related):
        block, codes = assessed.block, assessed.overall
        strays.add(block, codes)
        if (unjudged := codes == int(Code.UNJUDGED)).any():
            without_result += int(np.count_nonzero(unjudged & ~block.has_result))
        for name, mask in unexcused.items():
            mask[index] = assessed.codes[name] >= FIRST_FAILURE
        tally.merge(assessed.tally(0, by_cell=False).indexed_by(index))
        if tally.overall.failed:
            assessed.add_cells(tally)
        else:
            passing_blocks += 1
        extremes.add(block, terms.rules, assessed.codes, index)
        points.add(index, block, codes)
        if undefined:
            marked = as_uint(block.output) == undefined_bits(conditions.output)
            undefined_fails |= bool((marked & (codes >= FIRST_FAILURE)).any())
        if is_diagnosed:
            own = combine([assessed.codes[rule.name] for rule in of_values.rules])
            lanes = np.flatnonzero(own != int(Code.PASSED))
            verdicts[index[lanes]] = own[lanes]
    if sieve:
        tally.merge(sieve.tally)

    if tally.overall.failed and conditions.op.arity > 1:
        for _, assessed in islice(assess(subject, related), passing_blocks):
            assessed.add_cells(tally)

    undecided = tally.overall.counts[Code.UNDECIDED]
    faults = [*subject.outcome.faults, *placement.padding_faults(subject)]
    notes = [*notes, *subject.outcome.notes]
    if not undefined_fails:
        faults = [fault for fault in faults if fault.kind != UNDEFINED]
        notes += [f"{fault.message} No rule fails those outputs." for fault in undefined]
    if tally.overall.failed:
        # Whatever fails the run's own elements may be what the extra launches saw too.
        faults = [fault for fault in faults if fault.kind != WRONG_IN_TAIL]
    if is_diagnosed and any(tally.rules[rule.name].failed for rule in of_values.rules):
        faults += placement.diagnose(replace(subject, terms=of_values), verdicts)
    if undecided and not tally.overall.failed and not faults:
        raise InputError(
            f"the dump's decimals are too short to fix the bits: for {undecided:,} of {count:,} "
            "values they stand for both passing and failing results, and no value certainly fails. "
            "Print with %a or %.9g (%.17g for f64), dump the bits, or judge by ulp:N,abs:E"
        )
    if terms.reads_bits and terms.reference.has_library_tail(conditions.call, subject.layout.row):
        notes.append(
            f"The tail of each row is the C library's {conditions.op.name}f, not "
            f"{terms.reference.name}'s, so those elements are unjudged under bits."
        )
    for rule in terms.relations:
        notes += rule.name_pairs(related[rule.name], unexcused[rule.name])
    notes += [*no_result_note(conditions, without_result), *strays.notes()]
    if not faults and (lenient := inference_to_try(terms, tally)):
        tried = replace(subject, terms=lenient)
        notes += inference_notes(_assess_unsettled(tried, sieve_for(tried), {}), count)

    def census(ranks: Array, inclusive: bool) -> Array:
        starts = range(0, count, _CENSUS_BLOCK)
        parts = (subject.elements(subject.inputs[0], at, at + _CENSUS_BLOCK) for at in starts)
        return count_below(parts, ranks, inclusive)

    report = build_report(tally, terms, census, faults, notes, extremes)
    return replace(report, points=points.shown())


def assess(
    subject: Subject, related: Mapping[str, Related] | None = None
) -> Iterator[tuple[int, Assessment]]:
    """What the terms say of each block, with its first index."""
    related = _relate(subject) if related is None else related
    for start, block in subject.blocks(with_model=subject.terms.reads_bits):
        ends = [subject.elements(end, start, start + BLOCK) for end in subject.bounds or ()]
        unwritten = partial(placement.never_written, subject, _index(start, block))
        shares = {name: each.take(slice(start, start + BLOCK)) for name, each in related.items()}
        yield start, subject.terms.assess(block, ends or None, unwritten, shares)


def _index(start: int, block: Block) -> Array:
    return np.arange(start, start + block.output.size)


def _assess_unsettled(
    subject: Subject, sieve: Sieve | None, related: Mapping[str, Related]
) -> Iterator[tuple[Array, Assessment]]:
    """What the terms say of all that a sieve does not settle, with each lane's flat index."""
    if sieve:
        return sieve.leftovers()
    return ((_index(start, each.block), each) for start, each in assess(subject, related))


def _relate(subject: Subject) -> dict[str, Related]:
    """Only rules that compare elements with each other need them all in memory at once."""
    if not subject.terms.relations:
        return {}
    outcome = subject.outcome
    elements = Elements(
        subject.conditions,
        [subject.elements(x) for x in subject.inputs],
        subject.elements(outcome.output),
        subject.bounds and [subject.elements(end) for end in subject.bounds],
        None if outcome.unwritten is None else subject.elements(outcome.unwritten),
    )
    return subject.terms.relate(elements)
