"""Steps that are inaccurate by themselves.

A step's *local error* is its result on correctly rounded real operands, against its real value.
So it leaves out whatever earlier steps lost.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from refimpl.causes import kinds
from refimpl.causes.lines.bench import Rerun
from refimpl.causes.lines.blame import Blame, number, real_number, written
from refimpl.causes.lines.trials import ADDS_UP, Change, Failure, Trials, apart
from refimpl.formats import Format, get_format
from refimpl.harness.step_names import step_name
from refimpl.ir.evaluators.reals.domain import ROUNDINGS, Trail, has_overflowed, without_half
from refimpl.ir.evaluators.reals.functions import WAY_OF, as_real, called, is_of_nvidia
from refimpl.ir.evaluators.reals.values import RealValue
from refimpl.ir.opcodes import COMPARISONS, SUMS, Opcode
from refimpl.ops.deferred import mp

_CANCELS = 4  # a sum is so many times smaller than its terms
_ALIKE = 16  # errors that are within this factor of each other
_CLOSE = 4  # an output is so many times nearer to the kernel's than the real one is


def blame_inaccuracy(trials: Trials, failures: Sequence[Failure]) -> None:
    """The first step whose local error, all alone, breaks the rule about as the kernel does.

    Where a kernel makes up for a rounding, a fault may show only once that has been made.
    """
    again = []
    changes = {
        each: [
            Change(x, _own_result(x), _rounded_for(x))
            for x in _inaccurate(each.real.trail, trials.job.output)
        ]
        for each in failures
        if each.is_nearly_right
    }
    for failure, tried in trials.tried(changes).items():
        real = failure.real
        whole, own = apart(failure.got, real.output), apart(real.output, failure.want)
        effects = [(x, apart(y.output, real.output)) for x, y in tried if y.stored and y.fails]
        # A larger error than the kernel's is one that a later step makes up for.
        effects = [(x, size) for x, size in effects if size <= _ALIKE * whole or size == math.inf]
        if not real.passes:
            effects = [(step, size) for step, size in effects if size > 4 * own]
        chief = [step for step, size in effects if _ALIKE * size >= whole]
        if steps := chief or [step for step, _ in effects if real.passes]:
            # One that gives the kernel's own output by itself leaves little to the others.
            alike = [x for x, y in tried if _CLOSE * apart(y.output, failure.got) <= whole]
            first = min(
                steps,
                key=lambda x: (_only_rounds(x, trials.job.output), x not in alike),
            )
            failure.blame = blamed(trials, first)._replace(is_firm=True)
        elif real.passes:
            what = f"real numbers give {real.output:.9g}, and the kernel {failure.got:.9g}"
            adds_up = Blame(kinds.STEPWISE, what=what, name=ADDS_UP)
            failure.blame = _cancels_in_a_loop(real) or adds_up
            made_up = (y for x, y in tried if y.passes and _magnifies(x))
            if not real.values and (base := next(made_up, None)):
                failure.real = base
                again.append(failure)
    if again:
        blame_inaccuracy(trials, again)


def _cancels_in_a_loop(real: Rerun) -> Blame | None:
    """A sum of many terms may shrink too gradually for any one of its steps to cancel."""
    assert real.stored is not None
    peaks, goes_on = dict[RealValue, Any](), set[RealValue]()
    for step in (x for x in real.stored.history() if x.opcode in SUMS):
        earlier = [x for x in step.operands if x.operation is step.operation]
        peaks[step] = max([abs(step.value), *map(peaks.__getitem__, earlier)])
        goes_on.update(earlier)
    for step, peak in peaks.items():
        if step not in goes_on and peak > _ALIKE * abs(step.value):
            what = f"the sum reaches {real_number(peak)}, and ends at {real_number(step.value)}"
            return Blame(kinds.CANCELLATION, step.operation, what, True, "the loop's sum cancels")
    return None


def blame_lost(trials: Trials, failures: Sequence[Failure]) -> None:
    """A value too large to follow has overflowed, whatever else may be wrong."""
    for failure in (each for each in failures if each.real.trail.is_lost):
        assert failure.real.stored is not None
        behind = set(failure.real.stored.history())
        if not math.isfinite(failure.got):  # a library tests the bits, and gives a constant
            behind |= set(filter(has_overflowed, failure.real.trail.steps))
        for step in (x for x in failure.real.trail.steps if x in behind):
            if step.is_float and np.isinf(step.local) and step.varies:
                blame = blamed(trials, step)
                failure.blame = blame._replace(what=f"{written(step)} overflows")
                break


def _own_result(step: RealValue) -> Any:
    """What the device's step gives, as a value to go on with."""
    return as_real(step.local) if step.is_float else int(step.local)


def _rounded_for(step: RealValue) -> list[RealValue]:
    """The steps whose rounded results it takes. Another use of one may make up for its error."""
    found = []
    for x in (each for each in step.sources() if each.is_float):
        while x.opcode in (Opcode.SELECT, Opcode.UNDEFINED):
            x = next(x.sources())
        found += [x, *_behind_the_bits(x)]
    return [x for x in found if x.operation is not None]


def _behind_the_bits(x: RealValue) -> Iterator[RealValue]:
    """The floats that one was made from by work on their bits, as in a library's logarithm."""
    for each in x.operands if x.opcode is Opcode.BITCAST or x.carried else ():
        yield from [each] if each.is_float else _behind_the_bits(each)


def _inaccurate(trail: Trail, output: Format) -> Iterator[RealValue]:
    """The steps whose local error is more than rounding, in their own type or in the output's."""
    for step in trail.steps:
        if not step.is_float:
            yield from [step] * bool(step.local != step.bits)
            continue
        own, real = _own_result(step), step.value
        is_nan = mp.is_nan(real) and (mp.is_nan(own) or not _is_approximate(step))
        if own == real or is_nan or step.opcode is Opcode.SELECT or step.grain:
            continue
        precision = max(get_format(step.local.dtype).precision, output.precision)
        is_lossy = step.opcode in (Opcode.CONVERT, Opcode.FROM_INT, *WAY_OF)
        is_lossy |= step.opcode is Opcode.BITCAST and step.local != step.bits
        if is_lossy or not abs(own - real) <= ROUNDINGS * 2.0**-precision * abs(real):
            yield step


def _only_rounds(step: RealValue, output: Format) -> bool:
    """Whether it is a conversion to nearest that keeps all the precision of the output."""
    assert step.operation is not None
    if step.opcode is not Opcode.CONVERT or step.operation.attributes.rounding != "rte":
        return False
    fmt = get_format(step.local.dtype)
    return (
        fmt.precision >= output.precision and fmt.smallest_normal <= abs(step.value) <= fmt.largest
    )


def _magnifies(step: RealValue) -> bool:
    """For one that is inaccurate: whether that comes of its operands' rounding."""
    return step.opcode in COMPARISONS or cancels(step)


def cancels(step: RealValue) -> bool:
    if step.opcode not in SUMS or not mp.is_finite(step.value):
        return False
    return bool(_CANCELS * abs(step.value) < abs(step.operands[-1].value))


def blamed(trials: Trials, step: RealValue) -> Blame:
    """For a step that is inaccurate."""
    operation, output = step.operation, trials.job.output
    assert operation is not None
    if operation.opcode is Opcode.UNDEFINED:
        name = f"{operation.attributes.wording} is undefined"
        return Blame(kinds.UNDEFINED, operation, "a driver may return anything for it", name=name)
    own, real = number(step.local), real_number(step.value)
    if operation.opcode is Opcode.BITCAST and (carried := step.operands[0].carried):
        is_narrow = abs(_own_result(step) - step.value) > 2.0**-output.fraction_bits * abs(
            step.value
        )
        cause = kinds.NARROW if is_narrow else kinds.ROUNDING_MODE
        cause = cause if carried.power is None else kinds.WRAP
        return Blame(
            cause, carried.operation, f"the bits stand for {real}, but as a float are {own}"
        )
    if not step.is_float:
        what = f"{written(step)} gives {own}, but with unrounded operands {number(step.bits)}"
        return Blame(_past_a_step(step), operation, what)
    cause, verb = _cause(step, output, trials.job.setting.arithmetic.flushes)
    what = f"{written(step)} gives {own}, where its real value is {real}"
    return Blame(cause, operation, what, name=f"{step_name(operation)} {verb}")


def _past_a_step(step: RealValue) -> kinds.Cause:
    """For one whose result jumps, as a comparison's or a floor's does."""
    adds_half = without_half(step.operands[0]) is not step.operands[0]
    is_whole = step.opcode in WAY_OF or step.opcode is Opcode.TO_INT
    return kinds.HALF_ADDED if adds_half and is_whole else kinds.PAST_A_STEP


def _is_approximate(step: RealValue) -> bool:
    """As NVIDIA's special functions are. They also take subnormals for zero."""
    assert step.operation is not None
    return step.opcode is Opcode.CALL and is_of_nvidia(step.operation.name)


def _cause(step: RealValue, output: Format, flushes: bool) -> tuple[kinds.Cause, str]:
    assert step.operation is not None
    fmt, own, real = get_format(step.local.dtype), _own_result(step), step.value
    tiny, attributes = fmt.smallest_normal, step.operation.attributes
    flushes = flushes if attributes.flushes is None else attributes.flushes
    floats = [each for each in step.operands if each.is_float]
    if (flushes or _is_approximate(step)) and any(
        0 < abs(as_real(x.bits)) < get_format(x.bits.dtype).smallest_normal for x in floats
    ):
        return kinds.FLUSH, "takes a subnormal for zero"
    if mp.is_infinite(own) and not any(x.bits == 0 and x.value != 0 for x in floats):
        return kinds.OVERFLOW, f"overflows {fmt}"
    if flushes and own == 0 and fmt.smallest_subnormal <= abs(real) < tiny:
        return kinds.FLUSH, "flushes a subnormal to zero"
    if step.opcode in WAY_OF:
        return _past_a_step(step), "is given a rounded value"
    if step.opcode is Opcode.CONVERT and fmt is output and attributes.rounding != "rte":
        return kinds.ROUNDING_MODE, f"does not round to the nearest {fmt}"
    if _is_approximate(step) and abs(real) >= tiny:
        exact = called(attributes.name, *(as_real(x.bits) for x in floats))
        if exact is not None and abs(own - exact) > abs(exact - real):
            return kinds.APPROXIMATION, "is only approximate"
    is_near_one = attributes.name.startswith(("log", "sfu.lg2", "lg2")) and abs(real) < 0.5
    if cancels(step) or is_near_one:
        return kinds.CANCELLATION, "cancels" if cancels(step) else "is given a rounded value near 1"
    if abs(real) < tiny:
        return kinds.UNDERFLOW, f"underflows {fmt}"
    if fmt.precision < output.precision:
        return kinds.NARROW, f"keeps only the precision of {fmt}"
    if step.opcode in (Opcode.CONVERT, Opcode.FROM_INT):
        is_last = fmt is output
        return kinds.ROUNDING_MODE if is_last else kinds.DOUBLE_ROUNDING, f"rounds to {fmt}"
    if all(as_real(x.bits) == x.value for x in floats):
        return kinds.APPROXIMATION, "is only approximate"
    return kinds.MAGNIFIED, "magnifies the rounding of its operand"
