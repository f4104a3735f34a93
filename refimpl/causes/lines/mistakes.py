"""What may be wrong with one step if the kernel fails even on real numbers.

Each is a change to try. It is believed only if the element then passes.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from refimpl.causes import kinds
from refimpl.causes.lines.bench import Rerun
from refimpl.causes.lines.blame import Blame, number, real_number, written
from refimpl.causes.lines.inaccuracy import cancels, is_float
from refimpl.causes.lines.rounding import makes_whole
from refimpl.formats import get_format
from refimpl.harness.step_names import step_name
from refimpl.ir.evaluators.reals.domain import ROUNDINGS, Trail
from refimpl.ir.evaluators.reals.functions import as_real
from refimpl.ir.evaluators.reals.values import RealValue
from refimpl.ir.opcodes import COMPARISONS, Opcode
from refimpl.ir.routine import Operation
from refimpl.ops.deferred import mp

_EXTREMES = (Opcode.MIN, Opcode.MAX, Opcode.IMIN, Opcode.IMAX)
_MOVES = (Opcode.ABS, Opcode.NEG, Opcode.COPYSIGN, Opcode.CONVERT, Opcode.MIN, Opcode.MAX)
_PRODUCTS = (Opcode.MUL, Opcode.FMA, Opcode.MAD)
_MOST_PIECES = 4
_SHORT = 6  # a constant with so many trailing zeros is taken to be exact


class Change(NamedTuple):
    step: RealValue
    value: Any
    rounded: Sequence[RealValue] = ()  # earlier steps, which then give their bits to every user

    def values(self) -> dict[tuple[int, Operation | None], Any]:
        pairs = (*((x, as_real(x.bits)) for x in self.rounded), (self.step, self.value))
        return {(step.number, step.operation): value for step, value in pairs}


def other_choices(trail: Trail) -> Iterator[Change]:
    """Each comparison the other way, and each min or max with its other operand."""
    for step in trail.steps:
        assert step.operation is not None
        if step.operation.attributes.auxiliary or not any(x.varies for x in step.operands):
            continue
        if step.opcode in COMPARISONS:
            yield Change(step, not step.value)
        elif step.opcode in _EXTREMES:
            a, b = (x.value for x in step.operands)
            yield Change(
                step, b if step.value is a or (isinstance(a, int) and step.value == a) else a
            )


def choice_blamed(step: RealValue, before: Rerun, after: Rerun, is_test: bool) -> Blame | None:
    """For a choice whose other way passes, unless what it chose has arithmetic of its own."""
    assert step.operation and before.stored and after.stored
    what = f"{written(step)} gives {number(step.bits)}; the other way, the element passes"
    floats = [x.value for x in step.operands if is_float(x)]
    if any(map(mp.is_nan, floats)):
        return Blame(
            kinds.NAN_LOST if step.opcode in _EXTREMES else kinds.NAN_ABSENT, step.operation, what
        )
    if floats and not any(floats) and before.output == after.output:
        return Blame(kinds.ZERO_ORDER, step.operation, what)
    if is_test:
        return Blame(kinds.WRONG_ORDER, step.operation, what)
    # A threshold is a constant.
    if all(x.varies or x.is_chosen for x in step.operands) or (
        step.opcode in _EXTREMES and step.varies and floats
    ):
        return None
    if not _is_a_shortcut(step, before.stored, after.stored) or before.output == -after.output != 0:
        return None
    return Blame(kinds.CUT_OFF, step.operation, what, name=f"{step_name(step.operation)} cuts off")


def _is_a_shortcut(choice: RealValue, short: RealValue, long: RealValue) -> bool:
    """Whether one way only leaves work out, and gives a constant, x or what was compared."""
    kept, whole = _work(short), _work(long)
    chosen = {x.operation for x in short.history() if x.is_chosen and _is_work(x)}
    if choice.opcode in COMPARISONS and not chosen <= {x.operation for x in long.history()}:
        return False
    skipped = [x for x in long.history() if x.operation in whole - kept]
    # What the skipped steps start from, the shortcut hands on as it is, if it uses it at all.
    handed_on = kept & set().union(*(_work(x) for step in skipped for x in step.sources()))
    return kept <= whole and handed_on in (set(), *map(_work, choice.operands))


def _work(result: RealValue) -> set[Operation | None]:
    return {x.operation for x in result.history() if x.varies and _is_work(x)}


def _is_work(step: RealValue) -> bool:
    return step.opcode is not None and step.opcode.is_step and step.opcode not in _MOVES


def born_nan(rerun: Rerun) -> RealValue | None:
    """The step that makes NaN of numbers, if the output is that NaN."""
    assert rerun.stored is not None
    for step in rerun.stored.history() if math.isnan(rerun.output) else ():
        values = [x.value for x in step.sources() if is_float(x)]
        if is_float(step) and mp.is_nan(step.value) and values and not any(map(mp.is_nan, values)):
            return step
    return None


def nan_blamed(step: RealValue, inputs: Sequence[float]) -> Blame | None:
    """For ordinary inputs, it may be an earlier line that gives this step the wrong operands."""
    assert step.operation is not None
    what, name = f"{written(step)} is NaN", f"{step_name(step.operation)} has no value"
    if any(map(math.isinf, inputs)):
        return Blame(kinds.INFINITE_INPUT, step.operation, what)
    if not ({0, 1} & set(map(abs, inputs)) or all(x.operation is None for x in step.operands)):
        return None
    is_product = step.opcode in _PRODUCTS
    return Blame(
        kinds.ESTIMATE if is_product else kinds.OUTSIDE_DOMAIN, step.operation, what, name=name
    )


def nudges(rerun: Rerun) -> Iterator[Change]:
    """Each sum that cancels, with an ULP of its terms less, and then with one more."""
    assert rerun.stored is not None
    is_rounded, is_whole = dict[RealValue, bool](), dict[RealValue, bool]()
    for step in rerun.stored.history():
        sources = [x for x in step.sources() if x.varies]
        # A range reduction cancels on purpose, by a whole number or a multiple of one.
        is_whole[step] = makes_whole(step) or (bool(sources) and all(map(is_whole.get, sources)))
        may_err = any(map(is_rounded.get, sources)) or step.opcode is Opcode.BITCAST
        is_rounded[step] = may_err or (is_float(step) and as_real(step.bits) != step.value)
        if may_err and cancels(step) and not any(map(is_whole.get, sources)):
            precision = min(x.grain or get_format(x.bits.dtype).precision for x in step.operands)
            ulp = abs(step.operands[-1].value) * 2.0 ** (1 - precision)
            yield from (Change(step, step.value - ulp), Change(step, step.value + ulp))


def shifted_constants(rerun: Rerun) -> Iterator[Change]:
    """Each product with a constant that looks rounded, with a rounding less, and one more."""
    assert rerun.stored is not None
    for step in rerun.stored.history():
        for constant, x in itertools.permutations(
            step.operands[:2] * (step.opcode in _PRODUCTS), 2
        ):
            precision = get_format(constant.bits.dtype).precision
            is_long = mp.mpfr(constant.value, precision - _SHORT) != constant.value
            if x.varies and not constant.varies and is_long:
                shift = x.value * constant.value * 2.0**-precision
                yield from (Change(step, step.value - shift), Change(step, step.value + shift))


def first_to_magnify(changed: RealValue, before: Trail, after: Trail) -> RealValue | None:
    """The first step that makes more than a few roundings of one that was changed by one."""
    for old, new in zip(before.steps, after.steps, strict=False):
        if old.operation is not new.operation:
            break
        if is_float(old) and old.number >= changed.number:
            unit = 2.0 ** -get_format(changed.local.dtype).precision * abs(old.value)
            if abs(new.value - old.value) > ROUNDINGS * unit:
                return old
    return None


def multiples(trail: Trail) -> dict[Any, list[tuple[RealValue, Any, Any]]]:
    """By k: each product of a constant and a whole number ±k that was worked out, with both."""
    found = defaultdict(list)
    for step in trail.steps:
        if step.opcode in _PRODUCTS:
            for k, constant in itertools.permutations(step.operands[:2]):
                is_whole = k.varies and k.operation and k.value != 0 and mp.is_integer(k.value)
                if (
                    is_whole
                    and not constant.varies
                    and mp.mpfr(constant.value, 4) != constant.value
                ):
                    found[abs(k.value)].append((step, k.value, constant.value))
    return found


def longer_reductions(trail: Trail) -> Iterator[tuple[Change, Blame]]:
    """Where k times the pieces of pi or log(2) is subtracted: the last piece, made exact."""
    periods = {"pi": mp.const_pi(), "log(2)": mp.const_log2(), "log10(2)": mp.log10(2)}
    for pieces in multiples(trail).values():
        *earlier, (step, k, last) = pieces[:_MOST_PIECES]
        for signs in itertools.product((1, -1), repeat=len(earlier)):
            total = last + sum(sign * c for sign, (_, _, c) in zip(signs, earlier, strict=True))
            for name, period in periods.items() if mp.is_regular(total) else ():
                rest = (
                    mp.copy_sign(period * mp.exp2(mp.rint(mp.log2(abs(total) / period))), total)
                    - total
                )
                if abs(rest) < abs(last) * 2.0**-6:
                    what = (
                        f"{real_number(abs(k))} multiples are taken of a constant that falls short "
                        f"of its share of {name} by {real_number(abs(rest))}"
                    )
                    blame = Blame(kinds.REDUCTION, step.operation, what, is_firm=True)
                    yield Change(step, step.value + k * rest), blame
