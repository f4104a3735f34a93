"""Hypotheses for comparisons and integer ops, whose results are right or wrong outright."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from refimpl.arithmetic import Arithmetic, narrow, widen
from refimpl.arithmetic.special import flushed
from refimpl.bits import Array, as_uint
from refimpl.causes import kinds
from refimpl.causes.fitting import FEWEST, Hypothesis, Predict, Reading, Sign, symptom_bits
from refimpl.causes.kinds import Cause
from refimpl.causes.observations import Observations, is_narrower
from refimpl.formats import F32, I32, WIDE_FLOATS, Format
from refimpl.ops import OPS, Op, rounded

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
    for other in OPS.values():
        if (
            other is not op
            and (other.arity, other.result) == (op.arity, op.result)
            and fmt in other.types
            and (other.is_boolean or other.wraps)
            and not other.specialise
        ):
            text = f"the outputs are those of {other.name}"
            yield _exactly(kinds.OTHER_OP, text, partial(rounded, other))
    if op.is_boolean and op.name not in _IF_ORDERED:
        return
    if not op.is_boolean:
        yield _exactly(kinds.NOTHING_RAN, "the outputs are the inputs", lambda inputs: inputs[0])
        if fmt is I32 and op.arity == 1:
            yield _exactly(kinds.NARROW, "it goes by way of f32", partial(_by_way_of_f32, op))
        return

    def on(change: Callable[[Array], Array]) -> Predict:
        return lambda inputs: rounded(op, [change(x) for x in inputs])

    def by_difference(inputs: Sequence[Array]) -> Array:
        gap = Arithmetic().sub(*inputs) if fmt.is_float else inputs[0] - inputs[1]
        return rounded(op, [gap, np.zeros_like(gap)])

    yield _exactly(kinds.MASK, "true is 0xFF", lambda inputs: rounded(op, inputs) * np.uint8(0xFF))
    wraps = replace(kinds.OVERFLOW, fix=kinds.WRONG_ORDER.fix)
    cause = kinds.WRONG_ORDER if fmt.is_float else wraps
    yield _exactly(cause, "it compares a - b with zero", by_difference)
    for each in [own for own in WIDE_FLOATS if is_narrower(own, fmt)] if fmt.is_float else [F32]:
        yield _exactly(kinds.NARROW, f"operands are rounded to {each}", on(partial(_as, each)))
    if not fmt.is_float:
        if fmt.lowest == 0:
            return
        unsigned = on(lambda x: fmt.from_bits(as_uint(x) ^ fmt.sign_mask))
        yield _exactly(kinds.WRONG_ORDER, "operands are compared as unsigned", unsigned)
        return
    yield _exactly(kinds.FLUSH, "operands", on(flushed))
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


def _by_way_of_f32(op: Op, inputs: Sequence[Array]) -> Array:
    return Arithmetic().to_int(rounded(op, [_as(F32, inputs[0])]))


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
