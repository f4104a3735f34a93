"""The faults of an interpreted kernel whose outputs depend on an undefined value."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.formats import format_of
from refimpl.harness.job import Job
from refimpl.ir.undefined import Origin, Trial, dependents
from refimpl.layout import Layout
from refimpl.literals import decimal
from refimpl.ops import Call, rounded, true_values
from refimpl.outcome import UNDEFINED, KernelFault, Outcome, undefined_bits

ONLY_ON_NVIDIA = "The result there is what is expected of NVIDIA's driver, but any would be legal."


def run_marking_undefined(
    run: Callable[[Trial], Outcome],
    job: Job,
    inputs: Sequence[Array],
    layout: Layout,
    step: int | None,
    advice: str = "",
) -> Outcome:
    """The verdict is left in the outputs themselves, so a dump or a sweep reaches the same one."""
    trial = Trial()
    outcome = run(trial)
    if not trial.met:
        return outcome

    def elements(buffer: Array) -> Array:
        return layout.view(buffer).reshape(-1)

    operands = [x.reshape(-1) for x in layout.views(inputs)]
    finite = has_finite_value(job.call, operands)
    if not finite.any() and not any(origin.is_fault for origin in trial.met):
        return outcome
    found = dependents(trial, elements(outcome.output), lambda each: elements(run(each).output))
    faults = [*outcome.faults, *division_faults(found, step)]
    for origin, reached in found.items():
        if not origin.is_fault and (lanes := reached & finite).any():
            marked = layout.view(as_uint(outcome.output))
            marked[lanes.reshape(marked.shape)] = undefined_bits(job.output)
            shown = "NaN" if job.output.is_float else f"{undefined_bits(job.output):#x}"
            usual = f"A driver may return anything there, so the interpreter returns {shown}."
            message = f"{describe(origin, operands, lanes)} {advice or usual}"
            site = origin.site
            faults.append(KernelFault(UNDEFINED, message, int(lanes.sum()), site.file, site.line))
    return replace(outcome, faults=tuple(faults))


def with_faults_as_written(compiled: Outcome, written: Outcome) -> Outcome:
    """What NVIDIA's compiler hid. An undefined result is only a note, as that driver has one."""
    hidden = [each for each in written.faults if each.kind == "uninitialised"]
    if any(each.kind == "uninitialised" for each in compiled.faults):
        hidden = []
    notes = tuple(each.message for each in written.faults if each.kind == UNDEFINED)
    return replace(compiled, faults=(*compiled.faults, *hidden), notes=notes)


def division_faults(
    found: dict[Origin, Array], step: int | None, start: int = 0
) -> list[KernelFault]:
    """`step` is the number of outputs for each invocation, if they are simply in order."""
    faults = []
    for origin, reached in found.items():
        if origin.is_fault:
            site, index = origin.site, start + int(reached.argmax())
            invocation = None if step is None else index // step
            who = "the kernel" if invocation is None else f"invocation {invocation}"
            message = f"{site}: {who} divides an integer by zero, and output {index} depends on it."
            count = int(reached.sum())
            faults.append(
                KernelFault("division-by-zero", message, count, site.file, site.line, invocation)
            )
    return faults


@np.errstate(all="ignore")
def has_finite_value(call: Call, operands: Sequence[Array]) -> Array:
    """Where there is a result to be right about, and it is neither infinite nor NaN."""
    if not call.rounds:
        return np.ones(operands[0].size, bool)
    if call.output.is_float:
        return np.asarray(np.isfinite(rounded(call.op, operands, call.output)))
    return true_values(call.op, operands, call.output).known


def describe(origin: Origin, operands: Sequence[Array], lanes: Array) -> str:
    index = int(lanes.argmax())
    example = ", ".join(decimal(int(as_uint(x)[index]), format_of(x)) for x in operands)
    return (
        f"{origin.site}: {origin.what} is undefined, and an output depends on it, "
        f"as at the input {example}."
    )
