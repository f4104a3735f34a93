"""The lines behind a band: those that leave a value undefined, and the one that widens it most."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from refimpl.bits import Array
from refimpl.bounding.band import Band
from refimpl.harness.replay import SourceLine
from refimpl.harness.step_names import step_name
from refimpl.ir.evaluators.intervals.domain import Opening
from refimpl.ir.evaluators.intervals.licence import Why
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import Operation
from refimpl.judge import Explanation
from refimpl.judge.phrasing import inputs_text

_KEEP_FINITE = (
    "clamp the argument first, or rearrange the formula so that nothing in it can overflow"
)
_KINDS = {
    Why.OVERFLOW: ("overflow", _KEEP_FINITE),
    Why.NOT_FINITE: ("undefined", "keep infinities and NaN out of it, or declare float controls"),
    Why.OUTSIDE: (
        "undefined",
        "reduce or clamp the operands first. Vulkan, for one, bounds sin and cos only in "
        "[-pi, pi], and a quotient only for divisors from 2^-126 to 2^126",
    ),
    Why.UNDEFINED: ("undefined", "test for those operands first, and select the result for them"),
    Why.UNPROMISED: (
        "unbounded",
        "call the function that has a bound, or test each device with run",
    ),
    Why.UNFOLLOWED: (
        "unbounded",
        "write it with float steps, or test each device with run or sweep",
    ),
}


def openings(band: Band, cause: Array, *groups: Array) -> Iterator[Explanation]:
    """The lines after which outputs may be anything: those that reach the first group first."""
    by_line: dict[tuple[SourceLine, str], list[int]] = defaultdict(list)
    for number in np.unique(cause[cause > 0]).tolist():
        opening = band.openings[number - 1]
        by_line[band.line_of(opening.operation), _KINDS[opening.why][0]].append(number)
    reached = {key: np.isin(cause, numbers) for key, numbers in by_line.items()}
    for line, kind in sorted(reached, key=lambda key: [-(reached[key] & x).sum() for x in groups]):
        if not (elements := np.flatnonzero(reached[line, kind] & groups[-1])).size:
            continue
        commonest = band.openings[np.bincount(cause[elements]).argmax() - 1]
        inputs = inputs_text(band.replay.job.call, [x[elements] for x in band.replay.operands])
        outcome = (
            "nothing is known of the output"
            if kind == "unbounded"
            else "the output may be anything"
        )
        yield line.explanation(
            kind,
            _sentence(commonest),
            f"{outcome} for {inputs}",
            _KINDS[commonest.why][1],
            elements.size,
        )


def _sentence(opening: Opening) -> str:
    operation, why, fmt = opening
    if why is Why.UNDEFINED:
        return f"{operation.attributes.wording} {why.value}"
    if operation.opcode is Opcode.SELECT:
        return "the loop's count is uncertain, so it cannot be bounded"
    if operation.opcode in (Opcode.LOAD, Opcode.STORE):
        return "a load or store of uncertain bits, or at an uncertain address, cannot be bounded"
    if why is Why.OVERFLOW and fmt is not None:
        has_poles = operation.opcode is Opcode.DIV or operation.name in ("log", "log2", "rsqrt")
        return f"{step_name(operation)} may overflow {fmt}" + ", or meet a zero" * has_poles
    return f"{step_name(operation)} {why.value}"


def widest(
    band: Band, element: int, *, regroups: bool = False
) -> tuple[SourceLine, Operation, float] | None:
    """The line that most widens an element's interval, its chief step, and that one's share."""
    widths = band.widths(element, regroups=regroups)
    if any(map(np.isinf, widths.values())):
        widths = {step: float(np.isinf(width)) for step, width in widths.items()}
    elif widths:  # with no step left free, the interval may already have some width
        least = min(widths.values()) if regroups else 0.0
        widths = {step: width - least for step, width in widths.items()}
    lines = {step: band.line_of(step) for step in widths}
    totals = Counter[SourceLine]()
    for step, width in widths.items():
        totals[lines[step]] += width  # type: ignore[assignment]
    if not totals.total():
        return None
    line = totals.most_common(1)[0][0]
    chief = max((step for step in widths if lines[step] == line), key=widths.__getitem__)
    return line, chief, widths[chief] / totals.total()
