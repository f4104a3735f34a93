import json
import re
import runpy

import numpy as np
import pytest

import refimpl
from refimpl.arithmetic import Arithmetic
from refimpl.bits import as_float, as_uint
from refimpl.formats import F32, F64
from refimpl.models import MODELS, Setting
from refimpl.models.libclc import FUNCTIONS
from refimpl.ops import Call, get_op, rounded, true_values
from support import ROOT, assert_same_bits, run_op, shared

LIBCLC = MODELS["libclc"]
MODES = ("fused", "unfused")
NINE = ("tanh", "exp", "log", "sin", "cos", "tan", "asin", "acos", "atan")
ALGORITHMS = [(name, F32) for name in (*NINE, "log2")] + [("tanh", F64), ("exp", F64)]

DIGESTS = runpy.run_path(str(ROOT / "benchmarks/digests.py"))
TABLE = DIGESTS["load_table"]()


def libclc(name, x, fp):
    return run_op(LIBCLC, get_op(name), [x], Setting(fp))


def near_thresholds(name, fmt, reach):
    edges = as_uint(
        np.array([*LIBCLC.thresholds(Call(get_op(name), fmt)), np.inf, -np.inf], fmt.dtype)
    )
    return (edges[:, None] + np.arange(-reach, reach + 1).astype(fmt.uint)).ravel()


def blocks_with_a_threshold(name):
    return sorted(set((near_thresholds(name, F32, 1) >> 24).tolist()))


@pytest.mark.parametrize("mad", MODES)
@pytest.mark.parametrize("name", ["tanh", "exp"])
@pytest.mark.usefixtures("on_one_engine")
def test_every_block_with_a_threshold_matches_its_digest(name, mad):
    blocks = blocks_with_a_threshold(name)
    assert {0x00, 0x7F, 0x80, 0xFF} < set(blocks)
    found = {k: DIGESTS["block_digest"](name, mad, k) for k in blocks}
    assert found == {k: TABLE[name][mad][k] for k in blocks}


@pytest.mark.parametrize("mad", MODES)
@pytest.mark.parametrize(
    ("name", "block"),
    [
        *[(name, 0x3F) for name in ("log", "log2", "asin", "atan")],
        ("log2", 0x00),
        ("acos", 0xBF),
        ("sin", 0x4A),
        ("cos", 0x3F),
        ("tan", 0xE5),
    ],
)
@pytest.mark.usefixtures("on_one_engine")
def test_a_busy_block_matches_its_digest(name, block, mad):
    assert DIGESTS["block_digest"](name, mad, block) == TABLE[name][mad][block]


def test_the_digests_are_the_published_ones():
    published = json.loads(shared("data/libclc/f32-digests.json").read_text())
    assert {name: {mad: TABLE[name][mad] for mad in MODES} for name in NINE} == published


@pytest.mark.parametrize("mad", MODES)
@pytest.mark.parametrize(("name", "fmt"), [case for case in ALGORITHMS if case[0] != "log2"])
@pytest.mark.usefixtures("on_one_engine")
def test_samples_match_real_libclc(name, fmt, mad):
    data = np.load(shared(f"data/libclc/{fmt}.npz"))
    actual = libclc(name, fmt.from_bits(data["x"]), Arithmetic(mad=mad))
    assert_same_bits(actual, data[f"{name}.{mad}"])


CLAIM = r"(\w+) +([\d.]+) ULP at (\S+):\s+got (\S+), want (\S+)"


@pytest.mark.parametrize(("name", "fmt"), ALGORITHMS)
def test_the_worst_errors_are_as_the_headers_say(name, fmt):
    op, modes = get_op(name), []
    for mode, ulp, *numbers in re.findall(CLAIM, FUNCTIONS[name][fmt].__doc__):
        x, got, want = (np.array([float.fromhex(each)], fmt.dtype) for each in numbers)
        truth = true_values(op, [x])
        assert want == rounded(op, [x])
        error = abs((got - truth.value) / truth.ulp - truth.offset)
        assert error[0] == pytest.approx(float(ulp), abs=6e-4)
        for mad in MODES if mode == "either" else [mode]:
            assert libclc(name, x, Arithmetic(mad=mad)) == got
            modes.append(mad)
    assert tuple(modes) == MODES


def test_a_trace_shows_the_kernels_steps_and_its_sign_handling():
    trace = refimpl.trace("tanh", -2.0, model="libclc")
    own = [step for step in trace.steps if step.function == "tanh"]
    assert [step.name for step in own[:5]] == ["as_uint", "and", "xor", "as_float", "mul"]
    assert own[1].operands[1] == 0x7FFFFFFF and "EXSIGNBIT_SP32" in own[1].source
    assert own[3].result == 2
    signed = next(step for step in own if step.name == "or")
    assert signed.operands[0] == 0x80000000
    assert signed.result == as_uint(trace.result) == as_uint(trace.steps[-1].result)
    assert "and(0xc0000000, 0x7fffffff)" in str(trace)
    assert json.dumps(trace.to_dict())


def test_a_trace_leaves_out_what_a_select_discards():
    assert refimpl.trace("tanh", 1e30, model="libclc").first is None  # y * y overflows, unused
    steps = refimpl.trace("tanh", 0.5, model="libclc", arithmetic={"mad": "unfused"}).steps
    assert {step.function for step in steps} == {"tanh"}
    assert [step.name for step in steps if step.name in ("div", "fma")] == ["div"]


@pytest.mark.parametrize("name", ["tanh", "exp"])
def test_f64_is_close_to_the_truth_at_every_threshold(name):
    x = np.concatenate([F64.from_bits(near_thresholds(name, F64, 3)), np.linspace(-750, 750, 999)])
    x = x[~np.isnan(x)]
    actual, true = libclc(name, x, Arithmetic()), rounded(get_op(name), [x])
    assert np.abs((F64.rank(actual) - F64.rank(true)).view(np.int64)).max() <= 2


def test_flushing_reaches_the_algorithms():
    flush = Arithmetic(subnormals="flush")
    assert libclc("exp", np.float64([-720]), Arithmetic()) > 0
    assert libclc("exp", np.float64([-720]), flush) == 0
    # The kernel returns a tiny x without computing anything, so nothing can flush it.
    assert_same_bits(libclc("tanh", as_float([1]), flush), as_float([1]))


def test_the_ops_with_no_algorithm():
    fp, x = Arithmetic(), np.random.default_rng(2).uniform(0, 9, 999).astype(np.float32)
    assert_same_bits(libclc("rsqrt", x, fp), 1 / np.sqrt(x))
    assert (libclc("rsqrt", x, fp) != rounded(get_op("rsqrt"), [x])).any()
    x = np.concatenate([x, -x, np.float32([0.0, -0.0, 2.5, -0.5, np.inf, np.nan, 1e-40])])
    for name in set(LIBCLC.supported()) - {*NINE, "log2", "rsqrt"}:
        assert_same_bits(libclc(name, x, fp), rounded(get_op(name), [x]))
