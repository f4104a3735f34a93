"""Finding the kernel whose own goldens some outputs are held to, so that it can be tried again."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from refimpl.api.choices import Choices
from refimpl.api.targets import Problem
from refimpl.arithmetic import BLOCK
from refimpl.causes.hypotheses.models import behaviour
from refimpl.causes.hypotheses.own_kernel import Way, ways_of
from refimpl.errors import RefimplError
from refimpl.harness.kernel_model import Kernel, kernel_model
from refimpl.judge import Reference, Subject

_CHECKED = 4 * BLOCK  # of a set's elements, to show that a kernel is the one that made it


def given_kernel(problem: Problem, choices: Choices) -> Kernel | None:
    """The model, if that is a kernel. Otherwise the one that `kernel` or `expr` names."""
    if isinstance(choices.model.model, Kernel):
        return choices.model.model
    if not choices.kernel.has_source:
        return None
    compute = None if problem.call.converts else choices.model.compute
    return kernel_model(choices.kernel.job(problem.call, problem.reference.setting, compute))


def ways_to_try(
    problem: Problem, choices: Choices, subject: Subject
) -> tuple[list[Way], list[str]]:
    """The ways to compute the kernel, and notes. A set's kernel must first give the set again."""
    name, call = problem.reference.name, problem.call
    untried = "so it was not tried under other settings."
    try:
        kernel = given_kernel(problem, choices)
        ways = ways_of(kernel, call) if kernel else []
    except RefimplError as error:
        reason = str(error).partition("\n")[0].rstrip(".:")
        return [], [f"The interpreter cannot run this kernel ({reason}), {untried}"]
    if problem.source_sha256 is None:
        return ways, []
    if kernel is None:
        note = (
            f"The set holds the goldens of {name}. Give that kernel with --kernel or --expr, to "
            "have it tried under other settings."
        )
        return [], [note]
    is_same = kernel.source_sha256 == problem.source_sha256
    # A set records no build options, so for CUDA any that change only the arithmetic will do.
    builds = [way for way in ways if way.options is not None]
    if _gives_set(builds or [Way(kernel, call, problem.reference.setting)], subject):
        changed = (
            f"The text of {kernel.name} is not that from which the set was made. It still gives "
            "the set's goldens, so it was tried under other settings."
        )
        return ways, [] if is_same else [changed]
    why = "its -D, headers, build options or call must differ" if is_same else "its text differs"
    return [], [
        f"{kernel.name} does not give the set's goldens, which came from {name}: {why}, {untried}"
    ]


def _gives_set(ways: Sequence[Way], subject: Subject) -> bool:
    assert subject.expected is not None
    goldens = behaviour(np.asarray(subject.elements(subject.expected, 0, _checked(subject))))
    for way in ways:
        with contextlib.suppress(RefimplError):
            terms = replace(subject.terms, reference=Reference(way.kernel, way.setting))
            again = replace(subject, terms=terms, expected=None)
            outputs = again.part(0, _checked(subject), with_model=True).expected
            if outputs is not None and behaviour(outputs) == goldens:
                return True
    return False


def _checked(subject: Subject) -> int:
    return min(subject.layout.count, _CHECKED)
