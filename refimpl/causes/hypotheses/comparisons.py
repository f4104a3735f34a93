"""Hypotheses for comparisons and integer ops, whose results are right or wrong outright."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.arithmetic.special import flushed
from refimpl.bits import Array, as_uint
from refimpl.causes import kinds
from refimpl.causes.fitting import FEWEST, Hypothesis, Predict, Reading, Sign, symptom_bits
from refimpl.causes.hypotheses.parameters import other_calls
from refimpl.causes.hypotheses.substitutes import Arrange, other_operands, other_ops, untouched
from refimpl.causes.kinds import Cause
from refimpl.causes.observations import Observations, is_narrower
from refimpl.formats import F32, F64, I32, WIDE_FLOATS, Format
from refimpl.ops import Call, Op, rounded

# Each comparison as it is written by someone for whom two values are always ordered.
_IF_ORDERED = {
    "less": "!(a >= b)",
    "less_equal": "!(a > b)",
    "greater": "!(a <= b)",
    "greater_equal": "!(a < b)",
    "equal": "!(a < b || a > b)",
    "not_equal": "a < b || a > b",
}


def hypotheses(seen: Observations) -> Iterator[Hypothesis]:
    op, fmt = seen.op, seen.fmt
    for other in other_ops(seen.call):
        if other.is_boolean or other.wraps:
            text = f"the outputs are those of {other.name}"
            yield _exactly(kinds.OTHER_OP, text, partial(rounded, other))
    for cause, text, arrange in other_operands(op):
        yield _exactly(cause, text, partial(_arranged, op, arrange))
    for text, call in other_calls(seen):
        yield _exactly(kinds.PARAMETER, text, partial(rounded, call.op))
    if not fmt.is_float and op.arity > 1 and not op.formula:
        text = f"operands are compared as {'unsigned' if fmt.lowest else 'signed'}"
        cause = kinds.WRONG_ORDER if op.is_boolean else kinds.SIGNEDNESS
        yield _exactly(cause, text, partial(_with_other_sign, seen.call))
    yield from _of_comparison(op, fmt) if op.is_boolean else _of_integer_op(op, fmt)


def _of_integer_op(op: Op, fmt: Format) -> Iterator[Hypothesis]:
    def in_floats(through: Format, inputs: Sequence[Array]) -> Array:
        return narrow(widen(rounded(op, [_as(through, x) for x in inputs])), fmt)

    text = "the outputs are the inputs" if op.arity == 1 else untouched(op)
    yield _exactly(kinds.NOTHING_RAN, text, lambda inputs: inputs[0])
    text = f"results stop at the ends of {fmt}, and do not wrap"
    yield _exactly(kinds.SATURATED, text, partial(in_floats, F64))
    if fmt is I32:
        by_f32 = _exactly(kinds.NARROW, "it goes by way of f32", partial(in_floats, F32))
        yield replace(by_f32, suppositions=2)


def _of_comparison(op: Op, fmt: Format) -> Iterator[Hypothesis]:
    def on(change: Callable[[Array], Array]) -> Predict:
        return lambda inputs: rounded(op, [change(x) for x in inputs])

    def by_difference(inputs: Sequence[Array]) -> Array:
        a, b = inputs
        gap = _as(fmt, widen(a) - widen(b)) if fmt.is_float else a - b
        return rounded(op, [gap, np.zeros_like(gap)])

    yield _exactly(kinds.MASK, "true is 0xFF", lambda inputs: rounded(op, inputs) * np.uint8(0xFF))
    wraps = replace(kinds.OVERFLOW, fix=kinds.WRONG_ORDER.fix)
    cause = kinds.WRONG_ORDER if fmt.is_float else wraps
    if not op.formula:
        yield _exactly(cause, "it compares a - b with zero", by_difference)
    for each in [own for own in WIDE_FLOATS if is_narrower(own, fmt)] if fmt.is_float else [F32]:
        yield _exactly(kinds.NARROW, f"operands are rounded to {each}", on(partial(_as, each)))
    if not fmt.is_float:
        return
    yield _exactly(kinds.FLUSH, "operands", on(flushed))
    if op.formula:
        return
    yield _exactly(
        kinds.WRONG_ORDER, "bit patterns are compared as integers", partial(_bits, op, fmt)
    )
    yield _exactly(
        kinds.NAN_ABSENT,
        f"{op.summary} as {_IF_ORDERED[op.name]}",
        lambda inputs: rounded(op, inputs) ^ (fmt.is_nan(inputs[0]) | fmt.is_nan(inputs[1])),
    )
    yield Hypothesis(
        text="only comparisons with NaN are wrong", read=_read_nans, tolerance="", local=True
    )


def _as(fmt: Format, x: Array) -> Array:
    return narrow(widen(x), fmt)


def _bits(op: Op, fmt: Format, inputs: Sequence[Array]) -> Array:
    assert op.estimate is not None
    return op.estimate(*(as_uint(x).view(fmt.sint) for x in inputs)).view(np.uint8)


def _arranged(op: Op, arrange: Arrange, inputs: Sequence[Array]) -> Array:
    return rounded(op, arrange(inputs))


def _with_other_sign(call: Call, inputs: Sequence[Array]) -> Array:
    fmt = call.storage
    assert call.op.estimate is not None
    results = call.op.estimate(*(x.view(fmt.uint if fmt.lowest else fmt.sint) for x in inputs))
    return results.view(call.output.dtype)


def _exactly(cause: Cause, text: str, predict: Predict) -> Hypothesis:
    def read(seen: Observations) -> Reading | None:
        values = predict(seen.inputs)
        agrees, telling = seen.output == values, values != seen.nearest
        if not telling.any() or (telling & ~agrees & ~seen.failing).any():
            return None
        # A boolean is one bit of evidence, and all of them must be right, not just the odd ones.
        # To be wrong at just the NaNs, though, is to mishandle NaN however few they are.
        is_boolean = values.itemsize == 1 and cause is not kinds.NAN_ABSENT
        worth = min(10.0, seen.size / np.count_nonzero(telling)) if is_boolean else 10.0
        bits = np.where(agrees, worth, -worth) * telling
        fewest = 1 if cause is kinds.NAN_ABSENT else FEWEST
        return Reading(agrees, [Sign(cause, bits, 0.98, fewest=fewest)])

    return Hypothesis(text=text, read=read, tolerance="exactly", predictors=[predict])


def _read_nans(seen: Observations) -> Reading | None:
    """Compilers that assume no NaN may get just some of its cases wrong."""
    unordered = seen.fmt.is_nan(seen.inputs[0]) | seen.fmt.is_nan(seen.inputs[1])
    wrong = seen.failing & (seen.output <= 1)
    if (seen.failing & ~unordered).any() or wrong.sum() < max(4, unordered.sum() / 4):
        return None
    bits = symptom_bits(seen, wrong, wrong, float(unordered.mean()))
    return Reading(wrong | ~seen.failing, [Sign(kinds.NAN_ABSENT, bits)])
