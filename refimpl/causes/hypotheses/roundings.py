"""Hypotheses that a kernel has the right value, but rounds it in another way or more than once."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from refimpl.arithmetic import Arithmetic, Rounding, narrow, widen
from refimpl.arithmetic.rounding import TO_WHOLE, odd_sum, ties_away, to_odd
from refimpl.bits import Array
from refimpl.causes import kinds
from refimpl.causes.fitting import Hypothesis, Predict, Reading, Sign
from refimpl.causes.hypotheses.rivals import rival
from refimpl.causes.kinds import Cause
from refimpl.causes.observations import Observations, is_narrower
from refimpl.errors import InputError
from refimpl.formats import F32, F64, WIDE_FLOATS, Format, format_of
from refimpl.ops import Call, rounded, true_values
from refimpl.ops.truth import ulp_of

_Transform = Callable[[Array], Array]

_FP = Arithmetic()
# What a kernel's own f32 result may be before it is stored. Only the second keeps a tie a tie.
_F32_ERRORS: Sequence[_Transform] = [partial(np.multiply, 1 + k * 2.0**-18) for k in (0, 1, -1)]
_ROUNDED_ONCE: Sequence[_Transform] = (np.asarray, lambda values: widen(narrow(values, F32)))
_MODES: dict[Rounding, str] = {
    "rte": "to nearest",
    "rtz": "toward zero (truncation)",
    "rtp": "up",
    "rtn": "down",
}
_TIES: dict[str, _Transform] = {
    "to even": np.rint,
    "away from zero": ties_away,
    "up": np.ceil,
    "down": np.floor,
    "toward zero": np.trunc,
}
_OPS_OF_TIES = {"to even": "round_even", "away from zero": "round_away"}
# Each with the way that it sends ties.
_SUMS: dict[tuple[str, str], _Transform] = {
    ("up", "floor(x + 0.5)"): lambda x: _FP.floor(_FP.add(x, 0.5)),
    ("down", "ceil(x - 0.5)"): lambda x: _FP.ceil(_FP.sub(x, 0.5)),
    ("away from zero", "trunc(x + copysign(0.5, x))"): lambda x: _FP.trunc(
        _FP.add(x, _FP.copysign(0.5, x))
    ),
}


class _Fault(NamedTuple):
    cause: Cause
    text: str
    suppositions: int = 1


def hypotheses(seen: Observations) -> Iterator[Hypothesis]:
    if not ((seen.error > 0) & ~seen.exotic).any():
        return
    call, out = seen.call, seen.out
    if seen.op.name in _OPS_OF_TIES.values() and out is seen.fmt:
        yield from _of_rounding_ops(call)
    elif seen.is_built_in("quantize"):
        yield from _of_quantize(call)
    elif seen.op.margin == 0 and out is not F64:
        for fault, rule in _rules(call):
            yield _rival([fault], partial(_stored, call, rule))
        yield from _twice(call)
    elif out.size <= 2 or not out.is_float:
        for fault, rule in _rules(call) if seen.op.formula else _modes(call):
            errors = _ROUNDED_ONCE if fault.cause is kinds.TIES else _F32_ERRORS
            yield _rival([fault], *(partial(_stored, call, rule, error=each) for each in errors))


def unrounded(call: Call, inputs: Sequence[Array]) -> Array:
    """The true values, rounded to odd in float64. A conversion's are not yet saturated."""
    if call.op.is_conversion:
        estimate = Call(call.op, call.storage, call.compute, F64, call.params).op.estimate
        assert estimate is not None
        x = widen(inputs[0])
        return np.asarray(estimate(x) * np.where(np.isinf(x), np.inf, 1))
    truth = true_values(call.op, inputs, call.output)
    return to_odd(truth.value, truth.offset)


def own_mode(call: Call) -> Rounding:
    return next((each for each in _MODES if ("rounding", each) in call.params), "rte")


def _rival(faults: Sequence[_Fault], *ways: Predict) -> Hypothesis:
    first, *others = faults
    text = "; also ".join([first.text, *(each.text for each in others)])
    fix = "; and ".join(dict.fromkeys(each.cause.fix for each in faults))
    count = sum(each.suppositions for each in faults)
    return rival(replace(first.cause, fix=fix), text, *ways, suppositions=count)


def _held(call: Call, values: Array) -> Array:
    return np.clip(values, *call.op.range) if call.op.is_conversion else values


def _stored(
    call: Call, rule: _Transform, inputs: Sequence[Array], error: _Transform = np.asarray
) -> Array:
    return narrow(rule(_held(call, error(unrounded(call, inputs)))), call.output)


def _with_ties(way: str, steps: Array) -> Array:
    return np.where(np.abs(steps - np.trunc(steps)) == 0.5, _TIES[way](steps), np.rint(steps))


def _in_mode(fmt: Format, mode: Rounding, values: Array) -> Array:
    # An integer's zero point is yet to be added, so it must not saturate here.
    return widen(narrow(values, fmt, mode)) if fmt.is_float else TO_WHOLE[mode](values)


def _modes(call: Call) -> Iterator[tuple[_Fault, _Transform]]:
    own = own_mode(call)
    for mode in (each for each in _MODES if each != own):
        fault = _Fault(kinds.ROUNDING_MODE, f"it rounds {_MODES[mode]}, not {_MODES[own]}")
        yield fault, partial(_in_mode, call.output, mode)


def _rules(call: Call) -> Iterator[tuple[_Fault, _Transform]]:
    """Every wrong way to take float64 values to those of the output type."""
    out, own = call.output, own_mode(call)

    def fault(way: str, spelling: str = "") -> _Fault:
        if own == "rte":
            return _Fault(kinds.TIES, f"ties go {way}{spelling}", 1 + bool(spelling))
        text = f"it rounds to nearest with ties {way}{spelling}, not {_MODES[own]}"
        return _Fault(kinds.ROUNDING_MODE, text, 2 + bool(spelling))

    def nearest(way: str, values: Array) -> Array:
        ulp = ulp_of(values, out)
        return np.asarray(_with_ties(way, values / ulp) * ulp)

    def by_sum(function: _Transform, values: Array) -> Array:
        return widen(function(narrow(values, _working(call))))

    yield from _modes(call)
    for way in list(_TIES)[1:]:
        yield fault(way), partial(nearest, way)
    if not out.is_float:
        for (way, text), function in _SUMS.items():
            yield fault(way, f", as in {text}"), partial(by_sum, function)
        text = "it adds 0.5 and truncates, which rounds negative values up"
        half_up = partial(by_sum, lambda x: _FP.trunc(_FP.add(x, 0.5)))
        yield _Fault(kinds.ROUNDING_MODE, text, 3), half_up


def _working(call: Call) -> Format:
    return call.compute if call.compute in WIDE_FLOATS else F32


def _twice(call: Call) -> Iterator[Hypothesis]:
    out, mode = call.output, own_mode(call)

    def predict(fmt: Format, inputs: Sequence[Array]) -> Array:
        if call.op.is_conversion:
            between = narrow(unrounded(call, inputs), fmt)
        else:
            between = rounded(call.op, inputs, fmt)
        return narrow(_held(call, widen(between)), out, mode)

    for fmt in WIDE_FLOATS:
        if fmt.precision > out.precision:
            text = f"it rounds to {fmt} first, and then to {out}"
            yield rival(kinds.DOUBLE_ROUNDING, text, partial(predict, fmt))


def _of_quantize(call: Call) -> Iterator[Hypothesis]:
    """Each of its three steps may be at fault: the quotient, the rounding and the zero point."""
    out, working, zero = call.output, _working(call), float(dict(call.params)["zero_point"])

    def predict(quotient: Predict, rule: _Transform, early: bool, inputs: Sequence[Array]) -> Array:
        steps = quotient(inputs)
        if out.is_float:
            total = odd_sum(widen(steps), np.array(zero)) if zero else widen(steps)
            return narrow(rule(_held(call, total)), out)
        whole = rule(widen(_FP.add(steps, zero))) if early else rule(widen(steps)) + zero
        return narrow(whole, out)

    quotients: list[tuple[_Fault | None, list[Predict]]] = [(None, _quotients(call, working))]
    text = "it multiplies by 1 / scale"
    quotients += [(_Fault(kinds.RECIPROCAL, text), _quotients(call, working, by_reciprocal=True))]
    for fmt in (each for each in WIDE_FLOATS if each is not working):
        cause = kinds.NARROW if is_narrower(fmt, working) else kinds.WIDE
        # Twice the digits settle every tie that more would.
        rarity = 1 + (fmt is F64 and working is not F32)
        fault = _Fault(cause, f"it divides in {fmt}, not in {working}", rarity)
        quotients += [(fault, _quotients(call, fmt))]
    rules: list[tuple[_Fault | None, _Transform]] = [(None, partial(_in_mode, out, "rte"))]
    rules += _rules(call)
    added_first = _Fault(kinds.ZERO_POINT_FIRST, "the zero point is added before the rounding")
    orders = [None, added_first] if zero and not out.is_float else [None]
    for (divides, ways), (rounds, rule), adds in itertools.product(quotients, rules, orders):
        if faults := [each for each in (rounds, adds, divides) if each]:
            yield _rival(faults, *(partial(predict, way, rule, bool(adds)) for way in ways))


def _quotients(call: Call, fmt: Format, *, by_reciprocal: bool = False) -> list[Predict]:
    """In another type, a kernel may have been given the scale with that type's digits."""

    def quotient(scale: Array, inputs: Sequence[Array]) -> Array:
        x = narrow(widen(inputs[0]), fmt)
        return _FP.mul(x, scale) if by_reciprocal else _FP.div(x, scale)

    scales = [dict(call.params)["scale"]]
    with contextlib.suppress(InputError):
        scales.append(dict(call.computed_in(F64 if by_reciprocal else fmt).params)["scale"])
    factors = np.array(list(dict.fromkeys(scales)), np.float64)[:, None]
    factors = narrow(1 / factors if by_reciprocal else factors, fmt)
    return [partial(quotient, each) for each in factors]


def _of_rounding_ops(call: Call) -> Iterator[Hypothesis]:
    def predict(way: str, inputs: Sequence[Array]) -> Array:
        return narrow(_with_ties(way, widen(inputs[0])), format_of(inputs[0]))

    for way in _TIES:
        like = f", as in {_OPS_OF_TIES[way]}" if way in _OPS_OF_TIES else ""
        yield rival(kinds.TIES, f"ties go {way}{like}", partial(predict, way))
    for (way, text), function in _SUMS.items() if call.storage in WIDE_FLOATS else ():
        yield _by_adding_half(way, f"{call.op.name} as {text}", function)


def _by_adding_half(way: str, text: str, function: _Transform) -> Hypothesis:
    """Such a formula may send ties the wrong way, and its sum may round. Each is a cause."""
    cause = replace(kinds.TIES, title=f"{kinds.TIES.title} (ties go {way})")
    whole = rival(cause, text, lambda inputs: function(inputs[0]))

    def read(seen: Observations) -> Reading | None:
        reading = whole.read(seen)
        if reading is None:
            return None
        (sign,), ties = reading.signs, np.abs(seen.x - np.trunc(seen.x)) == 0.5
        signs = [
            replace(sign, bits=sign.bits * ties, causes=ties),
            # Among numbers of ordinary size, only the one just below 0.5 shows it.
            Sign(kinds.HALF_ADDED, sign.bits * ~ties, sign.rate, ~ties, fewest=1),
        ]
        return replace(reading, signs=signs)

    return replace(whole, read=read)
