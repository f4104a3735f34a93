import pickle

import gmpy2
import numpy as np
import pytest

from refimpl.arithmetic import widen
from refimpl.bits import as_float, as_uint
from refimpl.errors import InputError
from refimpl.formats import BF16, F16, F32, F64, FLOATS
from refimpl.ops import OPS, get_op, register_op, rounded, true_values
from refimpl.ops.catalogue.library import FUNCTIONS
from refimpl.ops.truth import settled
from support import assert_same_bits

REAL = [op for op in OPS.values() if op.precise is not None]

# Written as textbooks have them, not as the product does; the precision absorbs the cancellation.
TEXTBOOK = {
    "square": gmpy2.square,
    "rsqrt": gmpy2.rec_sqrt,
    "reciprocal": lambda x: 1 / x,
    "sigmoid": lambda x: (1 + gmpy2.tanh(x / 2)) / 2,
    "silu": lambda x: x * (1 + gmpy2.tanh(x / 2)) / 2,
    "softplus": lambda x: gmpy2.log(1 + gmpy2.exp(x)),
    "gelu": lambda x: x * (1 + gmpy2.erf(x / gmpy2.sqrt(2))) / 2,
    "gelu_tanh": lambda x: (
        x * (1 + gmpy2.tanh(gmpy2.sqrt(2 / gmpy2.const_pi()) * (x + 44715 * x**3 / 10**6))) / 2
    ),
}


def samples(op, fmt, count):
    rng = np.random.default_rng(7)
    anywhere = fmt.from_bits(rng.integers(1, fmt.infinity_bits, count, dtype=fmt.uint))
    subnormal = fmt.from_bits([1, 2, 3, 5, 7, fmt.fraction_mask])
    dense = [rng.uniform(low, high, count // 2) for low, high in op.focus]
    x = np.concatenate([widen(anywhere), widen(subnormal), *dense, op.thresholds(fmt)])
    x = x.astype(fmt.dtype)
    return np.concatenate([x, -x[::3]])


def reference(op, x, fmt):
    function = TEXTBOOK.get(op.name) or getattr(gmpy2, op.name)
    target = gmpy2.context(
        precision=fmt.precision, emin=fmt.emin - fmt.precision + 2, emax=fmt.emax + 1
    )
    target.subnormalize = True
    results = []
    for value in widen(x).tolist():
        with gmpy2.context(precision=1300 if fmt is F64 else 400):
            result = function(gmpy2.mpfr(value))
        results.append(float(target.mul(result, 1)))
    return np.array(results).astype(fmt.dtype)


@pytest.mark.parametrize("fmt", FLOATS, ids=str)
@pytest.mark.parametrize("op", REAL, ids=lambda op: op.name)
def test_rounding_matches_mpfr(op, fmt):
    x = samples(op, fmt, 120)
    if op.name == "softplus":
        x = x[widen(x) < 1e8]  # beyond this the textbook's exp leaves MPFR's range
    assert_same_bits(rounded(op, [x]), reference(op, x, fmt), any_nan=True)


@pytest.mark.parametrize("op", REAL, ids=lambda op: op.name)
def test_estimates_keep_their_margin_and_agree_on_special_values(op):
    special = np.float32([0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1])
    x = np.concatenate([samples(op, F32, 1500), special])
    quick, sure = true_values(op, [x]), settled(op, [x])
    assert_same_bits(quick.nearest, sure.nearest, any_nan=True)
    assert np.array_equal(quick.is_zero, sure.is_zero)
    assert np.array_equal(np.isinf(quick.value), np.isinf(sure.value))
    in_range = np.isfinite(sure.nearest)
    gap = np.abs(quick.value[in_range] - sure.value[in_range]) / sure.ulp[in_range]
    assert gap.max() <= op.margin * 2**24 / 4


@pytest.mark.parametrize("op", [op for op in REAL if op.asymptotes], ids=lambda op: op.name)
def test_asymptotes_hold_at_their_inner_ends(op):
    for line in op.asymptotes:
        end = min(line.low, line.high, key=lambda v: abs(np.log(abs(v))))
        with gmpy2.context(precision=600):
            anchor = gmpy2.mpfr(line.scale) * end + line.level
            hair = (op.precise(gmpy2.mpfr(end)) - anchor) * line.side
        assert 0 < hair < (abs(anchor) * 2.0**-54 if anchor else 2.0**-200)


@pytest.mark.parametrize("name", ["silu", "gelu", "gelu_tanh"])
def test_turning_points_are_minima(name):
    (point,) = OPS[name].turning_points
    left, middle, right = OPS[name].estimate(point + np.array([-1e-7, 0, 1e-7]))
    assert left > middle < right


@pytest.mark.parametrize("op", [op for op in REAL if op.turning_points is not None], ids=str)
def test_ops_are_monotonic_between_their_turning_points(op):
    x = np.unique(widen(samples(op, F32, 2000)))
    with np.errstate(all="ignore"):
        y = op.estimate(x)
        for part in np.split(y, x.searchsorted(sorted([0, *op.turning_points]))):
            steps = np.diff(part[np.isfinite(part)])
            assert (steps >= 0).all() or (steps <= 0).all()


@pytest.mark.parametrize("fmt", [F16, F32, F64], ids=str)
def test_a_tiny_angle_is_short_of_its_tangent(fmt):
    """Half of an odd subnormal is a tie, and the least normal number is not quite reached."""
    y = fmt.from_bits([3, fmt.fraction_mask + 1])
    atan2, x = FUNCTIONS["atan2"], np.array([2, 1], fmt.dtype)
    assert as_uint(rounded(atan2, [y, x])).tolist() == [1, fmt.fraction_mask + 1]
    assert as_uint(rounded(atan2, [y, x], flushes=True)).tolist() == [0, 0]


def test_a_hair_breaks_the_tie_of_a_halved_subnormal():
    for fmt in (F16, BF16, F32, F64):
        x = fmt.from_bits([1, 1 | fmt.sign_mask])
        assert as_uint(rounded(OPS["silu"], [x])).tolist() == [1, fmt.sign_mask]


def test_exact_ops():
    x = np.float32([-2.5, -0.5, -0.0, 0.49999997, 1.5, 8388609, np.inf])
    expected = {
        "floor": [-3, -1, -0.0, 0, 1, 8388609, np.inf],
        "ceil": [-2, -0.0, -0.0, 1, 2, 8388609, np.inf],
        "trunc": [-2, -0.0, -0.0, 0, 1, 8388609, np.inf],
        "round_even": [-2, -0.0, -0.0, 0, 2, 8388609, np.inf],
        "round_away": [-3, -1, -0.0, 0, 2, 8388609, np.inf],
        "sign": [-1, -1, -0.0, 1, 1, 1, 1],
    }
    for name, values in expected.items():
        assert_same_bits(rounded(OPS[name], [x]), np.float32(values))
    assert rounded(OPS["abs"], [np.int32([-5, -(2**31)])]).tolist() == [5, -(2**31)]


def test_nan_bits():
    x = as_float([0xFF800001, 0xBF800000])
    assert as_uint(rounded(OPS["log"], [x])).tolist() == [0xFFC00001, 0x7FC00000]
    assert as_uint(rounded(OPS["abs"], [x]))[0] == 0x7F800001
    assert as_uint(rounded(OPS["sign"], [x]))[0] == 0


def test_thresholds_hold_the_overflows_of_usual_formulas():
    assert np.float32(44.36142) in np.float32(OPS["tanh"].thresholds(F32))
    assert np.isclose(OPS["gelu_tanh"].thresholds(F32), 10.0609665, rtol=1e-7, atol=0).any()


def mish(x):
    return x * gmpy2.tanh(gmpy2.log1p(gmpy2.exp(x)))


def test_a_registered_op_is_rounded_from_its_function():
    register_op("mish", mish)
    op = pickle.loads(pickle.dumps(OPS.pop("mish")))
    assert rounded(op, [np.float32([1])]) == np.float32(np.tanh(np.log1p(np.e)))
    with pytest.raises(InputError, match="built-in"):
        register_op("tanh", mish)
    with pytest.raises(InputError, match="Did you mean 'tanh'"):
        get_op("tahn")
