"""Finding what is to blame for each of a few failing elements."""

from collections.abc import Sequence

import numpy as np

from refimpl.arithmetic import widen
from refimpl.causes import kinds
from refimpl.causes.lines.bench import Bench, Rerun
from refimpl.causes.lines.blame import Blame
from refimpl.causes.lines.choices import blame_choice, blame_lost_sign
from refimpl.causes.lines.constants import (
    blame_constants,
    blame_reduction,
    blame_rounded_terms,
    is_past_reducing,
)
from refimpl.causes.lines.inaccuracy import blame_inaccuracy, blame_lost
from refimpl.causes.lines.integers import blame_integers
from refimpl.causes.lines.nans import blame_lost_nan, blame_nan, born_nan
from refimpl.causes.lines.rounding import blame_rounding, blame_ties
from refimpl.causes.lines.trials import Failure, Trials
from refimpl.judge import Block

_SEARCHES = (  # in order, each of the elements that are still without blame
    blame_inaccuracy,
    blame_lost,
    blame_reduction,
    blame_nan,
    blame_rounded_terms,
    blame_constants,
    blame_rounding,
    blame_ties,
    blame_integers,
    blame_choice,
    blame_lost_sign,
    blame_lost_nan,
)


def failures_among(
    bench: Bench, elements: Sequence[int], got: np.ndarray, passing: Sequence[int], most: int
) -> list[Failure]:
    """Each with its blame, if any can be told. `passing` and `most` are as `Trials` has them."""
    reruns, controls = ([Rerun(element) for element in some] for some in (elements, passing))
    bench.run([*reruns, *controls])
    trials = Trials(bench, most, controls)
    wanted = widen(Block(bench.terms.conditions, bench.inputs(elements), got).nearest)
    found = list(map(Failure, reruns, widen(got).tolist(), wanted.tolist()))
    found = [each for each in found if each.real.stored is not None]
    for search in _SEARCHES:
        search(trials, [each for each in found if each.blame is None])
    for each in found:
        if each.blame is None and not (each.is_unclear or is_past_reducing(each)):
            what = f"real numbers give {each.real.output:.9g}, and the op is {each.want:.9g}"
            if step := born_nan(each.real):
                each.hint = f"the NaN is from {trials.placed(step)}"
            each.blame = Blame(kinds.OTHER_FORMULA, what=what + f" ({each.hint})" * bool(each.hint))
    return found
