"""Failing elements, and trying a change on one to see whether it then passes."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from refimpl.causes.lines.bench import Bench, Rerun
from refimpl.causes.lines.blame import Blame, written
from refimpl.ir.evaluators.reals.functions import as_real
from refimpl.ir.evaluators.reals.values import RealValue
from refimpl.ir.routine import Operation

NEARLY = 2.0**-7  # a relative error that an approximation may well have on purpose
ADDS_UP = "no one line is at fault: every step is accurate, but their roundings add up"


@dataclass(eq=False)
class Failure:
    """One element that fails on the interpreter."""

    real: Rerun  # with no step rounded
    got: float
    want: float
    blame: Blame | None = None
    hint: str = ""  # what is worth saying, if there is no blame
    is_unclear: bool = False  # some way through the kernel could not be tried

    @property
    def is_nearly_right(self) -> bool:
        """On real numbers."""
        return self.real.passes or apart(self.real.output, self.want) <= NEARLY * abs(self.want)

    @property
    def is_far_off(self) -> bool:
        """By more than any approximation is, even in a tail where the op tends to zero."""
        slight = 1 if self.want.is_integer() and self.real.output.is_integer() else NEARLY
        return not self.is_nearly_right and apart(self.real.output, self.want) > slight


class Change(NamedTuple):
    step: RealValue
    value: Any
    rounded: Sequence[RealValue] = ()  # earlier steps, which then give their bits to every user

    def made_in(self, rerun: Rerun) -> Rerun:
        pairs = (*((x, as_real(x.bits)) for x in self.rounded), (self.step, self.value))
        values = {(step.number, step.operation): value for step, value in pairs}
        return Rerun(rerun.element, {**rerun.values, **values})


class Trials:
    """`most` is how many changes of one sort may be tried on each element.

    `passing` are some elements that pass, and that a change must leave so.
    """

    def __init__(self, bench: Bench, most: int, passing: Sequence[Rerun]) -> None:
        self.bench, self.most, self.passing, self.job = bench, most, passing, bench.replay.job

    def tried(
        self, changes: Mapping[Failure, Iterable[Change]]
    ) -> dict[Failure, list[tuple[RealValue, Rerun]]]:
        tried = {
            failure: [
                (change.step, change.made_in(failure.real)) for change in islice(each, self.most)
            ]
            for failure, each in changes.items()
        }
        self.bench.run([rerun for pairs in tried.values() for _, rerun in pairs])
        return tried

    def placed(self, step: RealValue) -> str:
        assert step.operation is not None
        return f"{written(step)} in {self.bench.replay.line_of(step.operation.site)}"

    def is_users(self, operation: Operation | None) -> bool:
        """As opposed to the code that the harness puts round an expression."""
        assert operation is not None
        return self.job.kernel is not None or bool(self.bench.replay.line_of(operation.site).file)


def apart(a: float, b: float) -> float:
    if a == b or (math.isnan(a) and math.isnan(b)):
        return 0.0
    return abs(a - b) if math.isfinite(a) and math.isfinite(b) else math.inf


def across(
    tried: Sequence[tuple[RealValue, Rerun]], want: float
) -> Iterator[tuple[RealValue, Rerun]]:
    """Of changes that come in pairs, the first of each whose outputs lie on both sides of this."""
    for (step, below), (_, above) in zip(tried[::2], tried[1::2], strict=False):
        if (below.output - want) * (above.output - want) <= 0:
            yield step, below
