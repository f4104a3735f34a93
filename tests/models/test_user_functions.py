"""A user's function is traced only where that changes nothing."""

import numpy as np
import pytest

import refimpl
from refimpl import Arithmetic
from refimpl.bits import EXSIGNBIT_SP32, as_float, as_uint
from refimpl.errors import InputError
from refimpl.formats import F32
from refimpl.models import Setting, get_model
from refimpl.ops import Call, get_op
from support import assert_same_bits

X = as_float(np.random.default_rng(0).integers(0, 1 << 32, 5000, np.uint32))
TABLE = np.float32([1, 2, 3, 4])
SCALE = 2.0


def rational(fp, x):
    square = fp.mul(x, x)
    curve = fp.div(fp.mul(x, fp.add(square, 27.0)), fp.mad(square, 9, 27.0))
    return fp.select(fp.gt(fp.abs(x), 3.0), fp.copysign(1.0, x), curve)


def on_bits(fp, x):
    magnitude = as_uint(x) & EXSIGNBIT_SP32
    whole = fp.from_int(fp.to_int(x) >> 1, np.float32)
    return fp.select(magnitude < 0x39000000, as_float(magnitude), whole)


def branching(fp, x):
    return fp.branch(fp.lt(x, 0.0), lambda v: fp.neg(v), lambda v: rational(fp, v), x)


def by_way_of_half(fp, x):
    return fp.convert(fp.convert(x, "f16", "rtz"), "f32")


def scaled(fp, x):
    return fp.mul(x, SCALE)


def catching(fp, x):
    try:
        return np.sqrt(x)
    except TypeError:
        return x


def piecewise_linear(fp, x):
    y = fp.mul(x, 0.0)
    for i in range(300):
        y = fp.select(fp.ge(x, i / 40), fp.mad(x, 1 / (i + 1), i / 300), y)
    return y


TRACED = [rational, on_bits, branching, by_way_of_half, lambda fp, x: fp.select(fp.lt(x, 0), -1, 1)]
CALLED = [
    catching,
    piecewise_linear,
    lambda fp, x: np.tanh(x),
    lambda fp, x: x * 0.5,  # the host's product, which no arithmetic flushes
    lambda fp, x: np.where(x > 0, x, fp.neg(x)),
    lambda fp, x: TABLE[as_uint(x) & 3],
    lambda fp, x: as_float(as_uint(x) % 1000),
    lambda fp, x: fp.select(as_uint(x) < 0.5, x, 1.0),
    lambda fp, x: fp.add(x, float(len(x))),
    lambda fp, x: x if isinstance(x, np.ndarray) else fp.neg(x),
]


@pytest.mark.parametrize("fp", [Arithmetic(), Arithmetic(mad="unfused", subnormals="flush")])
@pytest.mark.parametrize("function", TRACED + CALLED)
def test_a_function_gives_what_calling_it_gives(function, fp):
    line = get_model(function).code(Call(get_op("tanh"), F32), Setting(fp))
    assert (line is not None) == (function in TRACED)
    with np.errstate(all="ignore"):
        expected = function(fp, X)
    assert_same_bits(refimpl.evaluate("tanh", X, model=function, arithmetic=fp), expected)


def test_a_faulty_side_that_only_low_bits_lead_to_is_reported():
    def faulty(fp, x):
        return fp.branch((as_uint(x) & 1) == 1, lambda v: 0.0, lambda v: v, x)

    with pytest.raises(InputError, match="raised AttributeError"):
        refimpl.evaluate("tanh", X, model=faulty)


def test_a_changed_global_is_seen(monkeypatch):
    assert refimpl.evaluate("tanh", 1.0, model=scaled) == 2
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert refimpl.evaluate("tanh", 1.0, model=scaled) == 3


def test_a_function_with_effects_is_called_once_and_with_arrays():
    seen = []

    def noting(fp, x):
        seen.append(x)
        return fp.neg(x)

    refimpl.evaluate("neg", X, model=noting)
    (given,) = seen
    assert_same_bits(given, X)


def test_its_trace_has_every_step_that_it_takes():
    trace = refimpl.trace("tanh", 1e30, model=rational)
    assert (trace.first.event, trace.first.source) == ("overflow", "square = fp.mul(x, x)")
    assert trace.steps[-1].result == trace.result == 1
