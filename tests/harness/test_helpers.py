"""The written-out kernels, which must keep every special value and subnormal on any driver."""

import itertools

import numpy as np
import pytest

from devices import LAVAPIPE, RUSTICL, run_on
from refimpl.formats import F32, F64
from refimpl.harness.kernels.helpers import helpers_for
from refimpl.judge import Block, Code, Conditions, get_rule
from refimpl.ops import OPS, Call

PARAMS = {"leaky_relu": {"alpha": 0.2}, "elu": {"alpha": 1.5}}
IN_BOTH = "relu leaky_relu elu selu hardsigmoid hardswish mish gelu_quick softsign swiglu geglu"
IN_GLSL = "cbrt exp10 erfc hypot copysign fmod minimum maximum"


def inputs(op, fmt):
    special = [0, 1, 0.5, 3, 7.3, 19, 150, np.inf, np.nan]
    special += [fmt.smallest_subnormal, fmt.smallest_normal / 3, fmt.largest]
    rows = list(itertools.product([*special, *(-x for x in special)], repeat=OPS[op].arity))
    rng, shape = np.random.default_rng(3), (100, OPS[op].arity)
    anywhere = fmt.from_bits(rng.integers(0, fmt.infinity_bits, shape, dtype=fmt.uint))
    rows = np.concatenate([rows, anywhere, rng.uniform(-12, 12, shape)]).astype(fmt.dtype)
    return list(rows.T.copy())


@pytest.mark.parametrize(
    ("device", "fmt", "width", "ops"),
    [
        (RUSTICL, F32, 4, "selu hardswish geglu floor_mod minimum"),
        (LAVAPIPE, F32, 1, f"{IN_BOTH} {IN_GLSL}"),
        (LAVAPIPE, F64, 1, "geglu elu fmod pow atan2 hypot"),
    ],
)
def test_a_written_out_kernel_is_within_2_ulp_on_a_device_that_flushes(device, fmt, width, ops):
    for op in ops.split():
        operands, params = inputs(op, fmt), PARAMS.get(op, {})
        output = run_on(device, op, *operands, params=params, width=width).output
        block = Block(Conditions(call=Call(OPS[op], fmt, params=params)), operands, output)
        wrong = get_rule("bits" if OPS[op].is_exact else "ulp:2").assess(block) != Code.PASSED
        assert not wrong.any(), (op, [x[wrong][:3] for x in (*operands, output)])


def test_a_kernel_carries_only_the_functions_that_it_calls():
    source = helpers_for("refimpl_hypot(a, b)", ".glsl", F32)
    assert "Extended ext_quotient(" in source
    assert "ext_exp" not in source and "refimpl_silu" not in source
    assert "float refimpl_silu(" in helpers_for("refimpl_silu(refimpl_relu(x))", ".glsl", F32)
