"""Kernels that fail even on real numbers, since their constants are rounded."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from refimpl.causes import kinds
from refimpl.causes.lines.bench import Rerun
from refimpl.causes.lines.blame import Blame, real_number, written
from refimpl.causes.lines.inaccuracy import blamed, cancels
from refimpl.causes.lines.rounding import makes_whole
from refimpl.causes.lines.trials import Change, Failure, Trials, across
from refimpl.formats import get_format
from refimpl.ir.evaluators.reals.domain import ROUNDINGS, Trail
from refimpl.ir.evaluators.reals.functions import as_real
from refimpl.ir.evaluators.reals.values import RealValue
from refimpl.ir.opcodes import PRODUCTS, Opcode
from refimpl.ops.deferred import mp

_MOST_PIECES = 4
_SHORT = 6  # a constant with so many trailing zeros is taken to be exact


def blame_reduction(trials: Trials, failures: Sequence[Failure]) -> None:
    found = {each: list(_longer_reductions(each.real.trail)) for each in failures}
    tried = trials.tried({each: [change for change, _ in found[each]] for each in failures})
    for failure in failures:
        for (_, blame), (_, rerun) in zip(found[failure], tried[failure], strict=False):
            failure.blame = blame if rerun.passes else failure.blame


def blame_rounded_terms(trials: Trials, failures: Sequence[Failure]) -> None:
    """A sum that cancels, where its terms are as right as their type can be, but not real.

    So it is with a library's polynomial. Then an error of one ULP in a term spans the truth.
    """
    for failure, tried in trials.tried({x: _nudges(x.real) for x in failures}).items():
        for step, _ in islice(across(tried, failure.want), 1):
            what = f"{written(step)} leaves only {real_number(step.value)}"
            name = blamed(trials, step).name
            failure.blame = Blame(kinds.CANCELLATION, step.operation, what, name=name)


def blame_constants(trials: Trials, failures: Sequence[Failure]) -> None:
    """A constant is as right as its type allows, and so what magnifies its rounding errs."""
    changes = {x: _shifted_constants(x.real) for x in failures if x.is_nearly_right}
    for failure, tried in trials.tried(changes).items():
        for step, rerun in across(tried, failure.want):
            if worse := _first_to_magnify(step, failure.real.trail, rerun.trail):
                what = f"{written(worse)} magnifies the rounding of a constant before it"
                failure.blame = blamed(trials, worse)._replace(what=what)
                break


def is_past_reducing(failure: Failure) -> bool:
    """Whether it counts more multiples of a constant than a float can, and so shows nothing."""
    found = _multiples(failure.real.trail).items()
    return any(k > 2 ** get_format(pieces[0][0].local.dtype).fraction_bits for k, pieces in found)


def _nudges(rerun: Rerun) -> Iterator[Change]:
    """Each sum that cancels, with an ULP of its terms less, and then with one more."""
    assert rerun.stored is not None
    is_rounded, is_whole = dict[RealValue, bool](), dict[RealValue, bool]()
    for step in rerun.stored.history():
        sources = [x for x in step.sources() if x.varies]
        # A range reduction cancels on purpose, by a whole number or a multiple of one.
        is_whole[step] = makes_whole(step) or (bool(sources) and all(map(is_whole.get, sources)))
        may_err = any(map(is_rounded.get, sources)) or step.opcode is Opcode.BITCAST
        is_rounded[step] = may_err or (step.is_float and as_real(step.bits) != step.value)
        if may_err and cancels(step) and not any(map(is_whole.get, sources)):
            precision = min(x.grain or get_format(x.bits.dtype).precision for x in step.operands)
            ulp = abs(step.operands[-1].value) * 2.0 ** (1 - precision)
            yield from (Change(step, step.value - ulp), Change(step, step.value + ulp))


def _shifted_constants(rerun: Rerun) -> Iterator[Change]:
    """Each product with a constant that looks rounded, with a rounding less, and one more."""
    assert rerun.stored is not None
    for step in rerun.stored.history():
        for constant, x in itertools.permutations(step.operands[:2] * (step.opcode in PRODUCTS), 2):
            precision = get_format(constant.bits.dtype).precision
            is_long = mp.mpfr(constant.value, precision - _SHORT) != constant.value
            if x.varies and not constant.varies and is_long:
                shift = x.value * constant.value * 2.0**-precision
                yield from (Change(step, step.value - shift), Change(step, step.value + shift))


def _first_to_magnify(changed: RealValue, before: Trail, after: Trail) -> RealValue | None:
    """The first step that makes more than a few roundings of one that was changed by one."""
    for old, new in zip(before.steps, after.steps, strict=False):
        if old.operation is not new.operation:
            break
        if old.is_float and old.number >= changed.number:
            unit = 2.0 ** -get_format(changed.local.dtype).precision * abs(old.value)
            if abs(new.value - old.value) > ROUNDINGS * unit:
                return old
    return None


def _multiples(trail: Trail) -> dict[Any, list[tuple[RealValue, Any, Any]]]:
    """By k: each product of a constant and a whole number ±k that was worked out, with both."""
    found = defaultdict(list)
    for step in trail.steps:
        if step.opcode in PRODUCTS:
            for k, constant in itertools.permutations(step.operands[:2]):
                is_whole = k.varies and k.operation and k.value != 0 and mp.is_integer(k.value)
                if (
                    is_whole
                    and not constant.varies
                    and mp.mpfr(constant.value, 4) != constant.value
                ):
                    found[abs(k.value)].append((step, k.value, constant.value))
    return found


def _longer_reductions(trail: Trail) -> Iterator[tuple[Change, Blame]]:
    """Where k times the pieces of pi or log(2) is subtracted: the last piece, made exact."""
    periods = {"pi": mp.const_pi(), "log(2)": mp.const_log2(), "log10(2)": mp.log10(2)}
    for pieces in _multiples(trail).values():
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
