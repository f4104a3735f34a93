"""The lines behind a band: those that leave a value undefined, and the one that widens it most."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from refimpl.bits import Array
from refimpl.bounding.band import Band
from refimpl.harness.replay import SourceLine
from refimpl.harness.step_names import step_name
from refimpl.ir.evaluators.intervals.domain import Opening
from refimpl.ir.evaluators.intervals.licence import Why
from refimpl.ir.evaluators.intervals.values import Interval
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import Operation
from refimpl.judge import Explanation
from refimpl.judge.phrasing import inputs_text, oddness
from refimpl.judge.points import spread

_TRACED = 4  # of the elements that may be reordered
_KEEP_FINITE = (
    "clamp the argument first, or rearrange the formula so that nothing in it can overflow"
)
_KINDS = {
    Why.OVERFLOW: ("overflow", _KEEP_FINITE),
    Why.NOT_FINITE: ("undefined", "keep infinities and NaN out of it"),
    Why.OUTSIDE: ("undefined", "keep those operands from it, or select the result for them"),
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
_DOMAINS = {
    **dict.fromkeys(("sin", "cos", "tan"), ". Vulkan bounds sin and cos only in [-pi, pi]"),
    "div": ". Vulkan bounds an f32 quotient only for divisors from 2^-126 to 2^126",
    "sqrt": ". Vulkan bounds sqrt as 1 / inversesqrt, and so not at 0",
}


def openings(band: Band, cause: Array, among: Array) -> Iterator[Explanation]:
    """The lines after which some of these outputs may be anything, from the one with most."""
    by_line: dict[tuple[SourceLine, str], list[int]] = defaultdict(list)
    for number in np.unique(cause[cause > 0]).tolist():
        opening = band.openings[number - 1]
        by_line[band.line_of(opening.operation), _sentence(opening)].append(number)
    reached = {key: np.flatnonzero(np.isin(cause, each) & among) for key, each in by_line.items()}
    for (line, sentence), elements in sorted(reached.items(), key=lambda pair: -pair[1].size):
        if not elements.size:
            break
        operation, why, _ = band.openings[cause[elements[0]] - 1]
        kind, fix = _KINDS[why]
        outcome = "the output may be anything"
        if kind == "unbounded":
            outcome = "nothing is known of the output"
        evidence = f"{outcome} for {inputs_at(band, elements)}"
        if why in (Why.OUTSIDE, Why.UNDEFINED):
            evidence += _example(band, elements, cause)
            fix += _DOMAINS.get(operation.name, "") * (why is Why.OUTSIDE and band.api == "vulkan")
        if why is Why.UNPROMISED and band.is_unpromised:
            options = " ".join((*band.device.build_options, "-cl-std=CL2.0"))
            fix = f"in OpenCL C 1.x, fast maths has no bounds; build with '{options}'"
        yield line.explanation(kind, sentence, evidence, fix, elements.size)


def inputs_at(band: Band, elements: Array) -> str:
    operands = band.replay.operands
    return inputs_text(band.replay.job.call, [x[elements] for x in operands], operands[0])


def _example(band: Band, elements: Array, cause: Array) -> str:
    """What a step gets at the one of these inputs that is nearest to 1."""
    element = elements[oddness([band.replay.operands[0][elements]]).argmin()]
    ends = [
        dict.fromkeys(f"{end.item() + 0.0:.8g}" for end in (x.low, x.high))
        for x in band.operands(element, cause[element])
    ]
    values = " and ".join(" to ".join(each) for each in ends)
    return f"; at {inputs_at(band, np.array([element]))}, it gets {values}" if ends else ""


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


@np.errstate(invalid="ignore")
def _widths(x: Interval) -> Array:
    is_open = (x.cause > 0) | ((x.nan != 0) & ~np.isnan(x.low))
    return np.where(is_open, np.inf, np.fmax(x.high - x.low, 0))


def widest(band: Band, element: int) -> tuple[SourceLine, Operation, float] | None:
    """The line that most widens an element's interval, its chief step, and that one's share."""
    steps, found = band.by_step(element)
    shares = _widths(found)
    if np.isinf(shares).any():
        shares = np.isinf(shares)
    elif not shares.any():  # it takes several steps to move the result
        rest = _widths(band.by_step(element, all_but=True)[1])
        shares = rest < rest.max(initial=0)
    if not shares.any():
        return None
    lines = list(map(band.line_of, steps))
    own = {line: shares * [each == line for each in lines] for line in dict.fromkeys(lines)}
    line = max(own, key=lambda each: own[each].sum())
    chief = own[line].argmax()
    return line, steps[chief], float(shares[chief] / shares.sum())


def reordered(
    band: Band, elements: Array, evidence: str, suffices: Callable[[Array, Interval], Array]
) -> Iterator[Explanation]:
    """For a few elements, the first step whose reordering suffices, or else moves them most."""
    seen = set()
    for element in spread(elements, _TRACED):
        steps, found = band.by_step(element, regroups=True)
        if not steps.size:
            continue
        is_enough = suffices(np.full(steps.size, element), found)
        step = steps[np.argmax(is_enough if is_enough.any() else _widths(found))]
        if (line := band.line_of(step)) not in seen:
            seen.add(line)
            is_shader = band.api == "vulkan"
            yield line.explanation(
                "reordered",
                f"the compiler may reorder {step_name(step)} and the steps that feed it",
                f"{evidence}, for {inputs_at(band, elements)}",
                "declare the result precise" if is_shader else "build without fast maths",
                elements.size,
            )
