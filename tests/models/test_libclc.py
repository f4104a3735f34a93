import json
import runpy

import numpy as np
import pytest

from refimpl.arithmetic import Arithmetic, Observed
from refimpl.bits import as_float, as_uint
from refimpl.formats import F32, F64
from refimpl.models import MODELS, Setting, run_model
from refimpl.ops import Call, get_op, rounded, true_values
from support import ROOT, assert_same_bits, shared

LIBCLC = MODELS["libclc"]
MODES = ("fused", "unfused")
NINE = ("tanh", "exp", "log", "sin", "cos", "tan", "asin", "acos", "atan")
ALGORITHMS = [(name, F32) for name in (*NINE, "log2")] + [("tanh", F64), ("exp", F64)]

DIGESTS = runpy.run_path(str(ROOT / "benchmarks/digests.py"))
TABLE = DIGESTS["load_table"]()


def libclc(name, x, fp):
    return run_model(LIBCLC, get_op(name), [x], Setting(fp))


def near_thresholds(name, fmt, reach):
    edges = as_uint(
        np.array([*LIBCLC.thresholds(Call(get_op(name), fmt)), np.inf, -np.inf], fmt.dtype)
    )
    return (edges[:, None] + np.arange(-reach, reach + 1).astype(fmt.uint)).ravel()


def blocks_with_a_threshold(name):
    return sorted(set((near_thresholds(name, F32, 1) >> 24).tolist()))


@pytest.mark.parametrize("mad", MODES)
@pytest.mark.parametrize("name", ["tanh", "exp"])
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
def test_a_busy_block_matches_its_digest(name, block, mad):
    assert DIGESTS["block_digest"](name, mad, block) == TABLE[name][mad][block]


def test_the_digests_are_the_published_ones():
    published = json.loads(shared("data/libclc/f32-digests.json").read_text())
    assert {name: TABLE[name] for name in NINE} == published


@pytest.mark.parametrize("mad", MODES)
@pytest.mark.parametrize(("name", "fmt"), [case for case in ALGORITHMS if case[0] != "log2"])
def test_samples_match_real_libclc(name, fmt, mad):
    data = np.load(shared(f"data/libclc/{fmt}.npz"))
    actual = libclc(name, fmt.from_bits(data["x"]), Arithmetic(mad=mad))
    assert_same_bits(actual, data[f"{name}.{mad}"])


@pytest.mark.parametrize(
    ("name", "mad", "bits", "ulp"),
    [
        ("tanh", "fused", 0x41051593, 2.000),
        ("exp", "unfused", 0xC2171ADB, 0.910),
        ("log", "fused", 0x3F8782AF, 1.291),
        ("log", "unfused", 0x3F8E8116, 1.298),
        ("sin", "fused", 0x4A04F83D, 2.478),
        ("sin", "unfused", 0x4A80CCA2, 2.410),
        ("cos", "fused", 0x49899C66, 2.374),
        ("tan", "fused", 0x4AB66E20, 3.471),
        ("tan", "unfused", 0x4AB40E92, 3.563),
        ("asin", "fused", 0x3F01C8DF, 0.852),
        ("asin", "unfused", 0x3F0042C1, 0.858),
        ("acos", "fused", 0xBF0354E2, 1.257),
        ("acos", "unfused", 0xBF0101FE, 1.256),
        ("atan", "fused", 0x3F329EC3, 1.216),
    ],
)
def test_the_worst_errors_are_as_the_headers_say(name, mad, bits, ulp):
    x = as_float([bits])
    truth = true_values(get_op(name), [x])
    error = abs(libclc(name, x, Arithmetic(mad=mad)) - truth.value) / truth.ulp
    assert error[0] == pytest.approx(ulp, abs=6e-4)


@pytest.mark.parametrize("divide", ["exact", "reciprocal"])
@pytest.mark.parametrize("mad", MODES)
@pytest.mark.parametrize(("name", "fmt"), ALGORITHMS)
def test_the_fast_path_and_the_observed_one_agree(name, fmt, mad, divide):
    rng = np.random.default_rng(1)
    bits = [
        near_thresholds(name, fmt, 2),
        rng.integers(0, 1 << fmt.width, 1000, fmt.uint),
        as_uint(rng.uniform(-3, 3, 1000).astype(fmt.dtype)),
    ]
    x = fmt.from_bits(np.concatenate(bits))
    x.flags.writeable = False
    fp, steps = Arithmetic(mad=mad, divide=divide), []
    observed = Observed(fp, steps.append)
    few_at_a_time = [libclc(name, part, observed) for part in np.array_split(x, 10)]
    assert_same_bits(np.concatenate(few_at_a_time), libclc(name, x, fp))
    assert {"branch", "mul"} <= {step.name for step in steps}


def test_one_input_can_be_followed_step_by_step():
    steps = []
    y = libclc("tanh", np.float32([0.5]), Observed(Arithmetic(mad="unfused"), steps.append))
    names = [step.name for step in steps]
    assert names[:3] == ["branch", "branch", "mul"]
    assert names.count("div") == 1
    assert_same_bits(steps[-1].result, y)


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
