"""Which extra launches a run gets, so that its inputs meet the kernel's tail."""

from dataclasses import replace

from refimpl.api.choices import InputChoice
from refimpl.api.sidecar import RunRecord
from refimpl.api.targets import Problem
from refimpl.harness import Program
from refimpl.harness.tails import can_have_tail, try_tails
from refimpl.layout import Layout
from refimpl.outcome import Outcome
from refimpl.vectors.inputs import DEFAULT_COUNT

_SHORT_ROW = 1087  # a prime, and the longest tail for every vector length up to 64
# No tail at all, and each that one step of a tail, which halves the vector, would take alone.
_OTHER_ROWS = (1024, 1025, 1026, 1028, 1032, 1040, 1056)
_LONGEST = 1 << 20  # elements; more would take too long to launch again and again


def examine_tail(
    program: Program, problem: Problem, outcome: Outcome, chosen: InputChoice
) -> RunRecord:
    """All that a run showed besides its outputs. A length that the user chose is never changed."""
    own, record = problem.layout, RunRecord(faults=outcome.faults)
    # A kernel that broadcasts is written for these shapes, and its inputs cannot move one by one.
    if not can_have_tail(program) or own.operands:
        return record
    is_chosen = (
        problem.expected is not None or problem.given.sources or chosen.count or chosen.layout
    )
    has_no_tail = own.size < DEFAULT_COUNT  # by default, every narrow input once
    may_shorten = program.is_flat and (program.length_unit == 1 or not has_no_tail)
    layout = Layout([_SHORT_ROW], in_place=own.in_place) if may_shorten and not is_chosen else own
    if layout.size > _LONGEST:
        note = f"With over {_LONGEST:,} elements, no extra launches put other inputs in the tail."
        return replace(record, notes=(note,))

    advice = f"If the kernel needs a length of {own.size:,}, give --count {own.size}."
    inputs = [own.view(x).reshape(-1) for x in problem.inputs]
    outputs = own.view(outcome.output).reshape(-1)
    tails, faults = try_tails(program, layout, inputs, outputs, advice=advice * (layout is not own))
    record = replace(record, tails=tuple(tails))
    if layout is not own and not outcome.faults:
        if faults:  # at the default length, with the same tail, the run itself has shown them
            advised = (replace(fault, message=f"{fault.message} {advice}") for fault in faults)
            return replace(record, faults=tuple(advised)) if has_no_tail else record
        for length in _OTHER_ROWS:
            row = Layout([length], in_place=own.in_place)
            more, faults = try_tails(program, row, inputs, outputs, once=True, advice=advice)
            record = replace(record, tails=(*record.tails, *more), faults=tuple(faults))
            if faults:
                break
    if problem.expected is not None and own.shape in ((1 << 8,), (1 << 16,)):
        note = (
            f"This set's {own.size:,} elements leave a vector loop no tail. To test one, generate "
            f"the set with --count {DEFAULT_COUNT}."
        )
        return replace(record, notes=(note,))
    return record
