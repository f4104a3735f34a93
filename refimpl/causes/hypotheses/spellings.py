"""The ways in which a kernel may spell an op, and hypotheses that are one of them bit for bit."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from refimpl.arithmetic import Arithmetic
from refimpl.bits import Array
from refimpl.causes import kinds
from refimpl.causes.fitting import Hypothesis
from refimpl.causes.hypotheses.rivals import rival
from refimpl.causes.observations import Observations
from refimpl.causes.supposed_device import SupposedDevice
from refimpl.errors import InputError
from refimpl.formats import F32, WIDE_FLOATS, Format
from refimpl.frontends.formula import lower
from refimpl.ops import Call
from refimpl.ops.catalogue import CATALOGUE
from refimpl.ops.formulas.tree import FormulaOp, Step, walk
from refimpl.ops.op import Flaw, Formula

_Steps = Callable[[Sequence[Array]], Array]
_MOST_STEPS = 64  # of a formula that is tried as written
_ANY_FLAW = (Flaw.OVERFLOW, Flaw.CANCELLATION, Flaw.MAGNIFIED_ROUNDING)
_IN_TWO_STEPS = {
    "div": (kinds.RECIPROCAL, Formula("a * (1 / b)")),
    "fma": (kinds.UNFUSED, Formula("a * b + c")),
}
_FUSING = [
    ("", (Arithmetic(mad="unfused"), Arithmetic(mad="unfused", subnormals="flush"))),
    (", with products fused", (Arithmetic(), Arithmetic(subnormals="flush"))),
]


@lru_cache(maxsize=64)
def spellings(call: Call) -> Sequence[Formula]:
    """An op's usual formulas. A formula's are its text, and that with one function spelt out."""
    op = call.op
    if not isinstance(op, FormulaOp):
        return op.formulas
    steps = [each for each in walk(op.tree.root) if isinstance(each, Step)]
    called = dict.fromkeys(each.op for each in steps if each.op)
    if op.generic.is_boolean or len(steps) > _MOST_STEPS or any(f.is_users for f in called):
        return ()
    found = [Formula(op.formula, "written", _ANY_FLAW)]
    try:
        lower(found[0], F32.dtype, params=call.params)
    except InputError:
        return ()
    for function in (each for each in called if each.arity == 1 and not each.params):
        for inner in CATALOGUE[function.name].formulas:
            # One that calls the function itself, or is another function, is no spelling of it.
            if inner.flaws and Flaw.TANH_FORM not in inner.flaws:
                text = f"written, with {function.name} as {inner}"
                found.append(Formula(op.formula, text, _ANY_FLAW, {function.name: inner}))
    return found


def described(call: Call, formula: Formula, fmt: Format) -> str:
    name = "the formula" if call.op.formula else call.op.name
    return f"{name} as {formula}" + ("" if fmt is call.storage else f", in {fmt}")


def predict(formula: Formula, inputs: Sequence[Array], **device: Any) -> Array:
    return SupposedDevice(**device).run(formula, inputs)


def step_by_step(seen: Observations) -> Iterator[Hypothesis]:
    """Roundings on the way, whose errors are too small for anything but their bits to show.

    They come after the formulas' hypotheses, which have a mechanism to name for larger errors.
    """
    call = seen.call
    if not seen.error[~seen.exotic].any():
        return
    if seen.is_built_in(*_IN_TWO_STEPS):
        (cause, formula), fusing = _IN_TWO_STEPS[seen.op.name], _FUSING[:1]
    elif seen.op.formula and seen.fmt.is_float and spellings(call):
        cause, formula, fusing = kinds.STEPWISE, spellings(call)[0], _FUSING
    else:
        return
    types = [each for each in dict.fromkeys([call.compute, seen.fmt, F32]) if each in WIDE_FLOATS]
    for number, (fmt, (words, devices)) in enumerate(itertools.product(types, fusing)):
        keeps, flushes = (partial(predict, formula, call=call, fmt=fmt, fp=fp) for fp in devices)
        text = described(call, formula, fmt) + words
        if cause is kinds.STEPWISE and _fails_by_flushing(seen, keeps, flushes):
            yield rival(kinds.FLUSHED_STEPS, text, flushes, suppositions=3 + number)
        else:
            yield rival(cause, text, keeps, flushes, suppositions=3 + number)


def _fails_by_flushing(seen: Observations, keeps: _Steps, flushes: _Steps) -> bool:
    """Whether most failures are outputs that the same steps give only if they flush."""
    failing = seen.take(np.flatnonzero(seen.failing))
    if not failing.size:
        return False
    only = failing.may_be(flushes(failing.inputs)) & ~failing.may_be(keeps(failing.inputs))
    return bool(only.mean() > 0.5)
