"""Hypotheses that a kernel is sound, except at NaNs, at zeros or beyond the output's range."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.bits import Array, as_uint
from refimpl.causes import kinds
from refimpl.causes.fitting import FEW, FEWEST, MINOR, Hypothesis
from refimpl.causes.hypotheses.rivals import Change, special_case
from refimpl.causes.hypotheses.roundings import own_mode, unrounded
from refimpl.causes.observations import Observations
from refimpl.formats import I32, Format, format_of
from refimpl.ops import Call

_Test = Callable[[Array], Array]

_PARTS: dict[str, _Test] = {
    "": lambda values: ~np.isnan(values),
    ", above the range only": lambda values: values > 0,
    ", below the range only": lambda values: values < 0,
    ", infinities aside": np.isfinite,
    ", for infinities only": np.isinf,
}
_WITHOUT_SIGN: dict[str, dict[str, _Test]] = {
    "neg": {"0 - x": lambda x: 0.0 - x},
    "abs": {
        "x < 0 ? -x : x": lambda x: np.where(x < 0, -x, x),
        "x > 0 ? x : -x": lambda x: np.where(x > 0, x, -x),
    },
}


def saturation(seen: Observations) -> Iterator[Hypothesis]:
    call, out = seen.call, seen.out
    if not seen.failing.any() or (seen.is_curve and not call.has_own_output):
        return  # there, a result that stops at the largest value is a cut-off
    saturates = call.op.is_conversion and call.op.range == (out.lowest, out.largest)
    if (seen.failing & ~(np.abs(seen.truth) < out.largest) | (seen.truth == out.lowest)).any():
        for part, test in _PARTS.items():
            if saturates:
                yield from _unsaturated(call, part, test)
            elif out.is_float:
                yield _saturated(call, part, test)
    if call.op.is_conversion:
        yield from _wrong_limits(seen)


def _beyond(call: Call, test: _Test, result: _Test) -> Change:
    """`result` of each true value that rounds to outside the output's range, and passes `test`."""
    out = call.output

    def change(inputs: Sequence[Array], nearest: Array) -> Array:
        wide = widen(nearest)
        lanes = np.flatnonzero(~((wide > out.lowest) & (wide < out.largest)))
        values, changed = unrounded(call, [x[lanes] for x in inputs]), nearest.copy()
        outside = ((values > out.largest) | (values < out.lowest)) & test(values)
        changed[lanes[outside]] = result(values[outside])
        return changed

    return change


def _unsaturated(call: Call, part: str, test: _Test) -> Iterator[Hypothesis]:
    out = call.output

    def case(text: str, *results: _Test, reach: float | None = None) -> Hypothesis:
        def is_far(seen: Observations) -> Array:
            return np.asarray(np.abs(unrounded(call, seen.inputs)) >= (reach or np.nan))

        return special_case(
            call,
            kinds.UNSATURATED,
            f"values beyond the range of {out} {text}{part}",
            *(_beyond(call, test, each) for each in results),
            fewest=1 if test is np.isinf else FEWEST,
            open_at=is_far if reach else None,
            suppositions=1 + bool(part),
        )

    def wrapped(whole: _Test, values: Array) -> Array:
        remainder = np.mod(np.nan_to_num(whole(values), posinf=0, neginf=0), 2.0**out.width)
        return out.from_bits(remainder.astype(out.uint))

    def overflowed(values: Array) -> Array:
        return narrow(values, out, own_mode(call))

    def nan(values: Array) -> Array:
        return narrow(np.where(np.isfinite(widen(overflowed(values))), values, np.nan), out)

    if out.has_infinity:
        yield case("become infinite", overflowed)
    if out.is_float:
        yield case("become NaN", nan)
    elif test is not np.isinf:
        # Past the integer that a value goes through first, each device has its own answer.
        reach = 2.0 ** (63 if out is I32 else 31)
        if dict(call.params).get("zero_point"):
            reach = 2.0 ** (call.real_type.precision - 1)  # or the sum is rounded
        yield case("wrap around", *(partial(wrapped, f) for f in (np.floor, np.ceil)), reach=reach)
    if out is I32:
        yield case("become -2^31, as on x86", lambda values: np.full(values.size, I32.lowest))


def _saturated(call: Call, part: str, test: _Test) -> Hypothesis:
    out = call.output
    instead = "infinite" if out.has_infinity else "NaN"
    return special_case(
        call,
        kinds.SATURATED,
        f"values beyond the range of {out} stop at ±{out.largest:g} and are not {instead}{part}",
        _beyond(call, test, lambda values: narrow(np.copysign(out.largest, values), out)),
        fewest=1 if test is np.isinf else FEWEST,
        suppositions=1 + bool(part),
    )


def _wrong_limits(seen: Observations) -> Iterator[Hypothesis]:
    """Such as -127 for -128, or 240, the largest value of the other f8e4m3."""
    out, lanes = seen.out, np.flatnonzero(~np.isnan(seen.y) & ~np.isnan(seen.x))
    if np.unique(seen.y[lanes]).size < FEW:
        return
    low, high = seen.y[lanes].min(), seen.y[lanes].max()
    between = (seen.y > low) & (seen.y < high) & ~seen.exotic
    if np.count_nonzero(between & seen.failing) > MINOR * np.count_nonzero(between):
        return  # results that are all a step off have other limits too
    ends = [
        f"{limit:.9g}, not {own:.9g}"
        for limit, own, side in ((low, out.lowest, -1), (high, out.largest, 1))
        if (side * seen.truth > side * limit).any() and limit != own
    ]

    def clipped(inputs: Sequence[Array], nearest: Array) -> Array:
        values = np.where(out.is_nan(nearest), unrounded(seen.call, inputs), widen(nearest))
        return narrow(np.clip(values, low, high), out)

    if ends:
        text = f"results stop at {', and at '.join(ends)}"
        yield special_case(seen.call, kinds.WRONG_LIMIT, text, clipped, fewest=FEWEST)


def nans(seen: Observations) -> Iterator[Hypothesis]:
    call, fmt, out = seen.call, seen.fmt, seen.out
    if not (out.is_float and (seen.failing & _any_nan(seen.inputs)).any()):
        return

    def at_nans(result: Callable[..., Array]) -> Change:
        return lambda inputs, nearest: np.where(
            _any_nan(inputs), narrow(result(*map(widen, inputs)), out), nearest
        )

    def signalling(inputs: Sequence[Array]) -> Array:
        each = [fmt.is_nan(x) & (as_uint(x) & fmt.quiet_bit == 0) for x in inputs]
        return np.asarray(np.logical_or.reduce(each))

    case = partial(special_case, call, open_at=lambda part: signalling(part.inputs))
    always = at_nans(lambda x, *others: x * np.nan)
    yield case(kinds.NAN_KEPT, "any NaN operand gives NaN, even where a number is due", always)
    yield special_case(
        call,
        kinds.NAN_KEPT,
        "a signalling NaN gives NaN, though a quiet one does not",
        lambda inputs, nearest: np.where(signalling(inputs), always(inputs, nearest), nearest),
        suppositions=3,
    )
    if _chooses(seen):
        cause = kinds.NAN_LOST if (seen.failing & ~np.isnan(seen.y)).any() else kinds.NAN_KEPT
        text = "the other operand is returned, as by fmin and fmax"
        yield case(cause, text, at_nans(np.fmin))
        for position, name in enumerate(seen.op.operands):
            text = f"if either operand is NaN the result is {name}, as when one comparison chooses"
            yield case(cause, text, at_nans(partial(_operand, position)))
    if out.has_infinity and out.precision < fmt.precision and seen.op.arity == 1:
        half = 1 << fmt.precision - out.precision - 1
        text = "a NaN's low bits are cut off, which leaves infinity if it had no others"
        yield special_case(call, kinds.NAN_BITS, text, partial(_shortened, out, 0))
        text = "a NaN's bits are rounded like a number's, which can make infinity or carry to zero"
        ways = (partial(_shortened, out, each) for each in (half - 1, half))
        yield special_case(call, kinds.NAN_BITS, text, *ways)


def _shortened(out: Format, added: int, inputs: Sequence[Array], nearest: Array) -> Array:
    """Each NaN with something added to its fraction, whose low bits are then dropped."""
    fmt, bits = format_of(inputs[0]), as_uint(inputs[0]).astype(np.uint64)
    fraction = (bits & fmt.fraction_mask) + added >> fmt.precision - out.precision
    short = (bits >> fmt.width - 1) * out.sign_mask + out.exponent_mask + fraction
    return np.where(fmt.is_nan(inputs[0]), out.from_bits(short.astype(out.uint)), nearest)


def zeros(seen: Observations) -> Iterator[Hypothesis]:
    call, op, out = seen.call, seen.op, seen.out
    if not (seen.failing & (seen.truth == 0) & (seen.y == 0) & out.is_float).any():
        return
    if seen.is_curve and op.margin:
        return  # whatever formula it has may make such zeros in passing

    def signed_as(sign: Callable[..., Array | float], where: _Test | None = None) -> Change:
        def change(inputs: Sequence[Array], nearest: Array) -> Array:
            wide = np.array([widen(x) for x in inputs])
            lanes = (widen(nearest) == 0) & (where(wide) if where else True)
            return np.where(lanes, narrow(np.copysign(0 * lanes, sign(*wide)), out), nearest)

        return change

    def all_zero(operands: Array) -> Array:
        return np.asarray((operands == 0).all(axis=0))

    case = partial(special_case, call, kinds.ZERO_SIGN)
    for text, function in _WITHOUT_SIGN.get(op.name, {}).items():
        yield case(f"{op.name} as {text}", signed_as(function, all_zero))
    for text, sign in (("+0", 1.0), ("-0", -1.0)):
        always = signed_as(partial(_constant, sign))
        yield case(f"every zero comes out as {text}", always, suppositions=2)
    chooses = _chooses(seen)
    for position, name in enumerate(op.operands if op.arity > 1 else ()):
        own = partial(_operand, position)
        if chooses:
            text = f"of +0 and -0 it returns {name}, since a comparison finds them equal"
            change = signed_as(own, all_zero)
            yield special_case(call, kinds.ZERO_ORDER, text, change, suppositions=2)
        else:
            yield case(f"a zero takes the sign of {name}", signed_as(own), suppositions=3)


def _operand(position: int, *operands: Array) -> Array:
    return operands[position]


def _constant(value: float, *operands: Array) -> float:
    return value


def _any_nan(inputs: Sequence[Array]) -> Array:
    return np.asarray(np.logical_or.reduce([format_of(x).is_nan(x) for x in inputs]))


def _chooses(seen: Observations) -> bool:
    """Whether each result is one of two operands, as min's and max's are."""
    same = [widen(narrow(x, seen.out)) == seen.truth for x in seen.wide]
    return len(same) == 2 and bool((same[0] | same[1] | seen.exotic).all())
