"""Two devices, or two versions of a driver, on the same inputs."""

from typing import Any, Unpack

from refimpl.api.checking import judged
from refimpl.api.options import CheckOptions, given
from refimpl.api.problem import from_recorded, from_set
from refimpl.judge.pairing import pair
from refimpl.judge.results import Pair


def diff_pair(
    target: Any,
    first: Any,
    second: Any,
    /,
    *,
    inputs: Any = None,
    explain: bool = False,
    **options: Unpack[CheckOptions],
) -> Pair:
    """Judge two outputs against the truth, and sort their differences into noise and faults.

    `target` is a set, or an op if `inputs` are given.
    """
    chosen = given(options, CheckOptions)
    problem = from_set(target, chosen) if inputs is None else from_recorded(target, inputs, chosen)
    return pair(
        judged(problem, first, chosen, explain=explain),
        judged(problem, second, chosen, explain=explain, number=1),
    )
