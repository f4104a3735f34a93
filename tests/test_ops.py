import itertools
import pickle

import gmpy2
import numpy as np
import pytest
from gmpy2 import mpfr

from refimpl.arithmetic import narrow, widen
from refimpl.bits import as_float, as_uint
from refimpl.errors import InputError
from refimpl.formats import BF16, F8E4M3, F16, F32, F64, FLOATS, I8, INTEGERS
from refimpl.ops import OPS, Call, get_op, register_op, rounded, true_values
from refimpl.ops.catalogue import CATALOGUE
from refimpl.ops.catalogue.library import FUNCTIONS
from refimpl.ops.truth import settled
from support import assert_same_bits

PARAMS = {"clamp": {"lo": -1, "hi": 6}, "leaky_relu": {"alpha": 0.375}, "elu": {"alpha": 1.5}}
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 0.5, -3]


def applied(name, fmt=F32, output=None):
    return Call(CATALOGUE[name], fmt, None, output, PARAMS.get(name, {})).op


ORDINARY = [applied(n) for n, op in CATALOGUE.items() if not (op.is_conversion or op.is_boolean)]
REAL = [op for op in ORDINARY if op.precise is not None]


def gated(gate):
    """a * gate(a) * b. A gate never reaches 0 or 1, and the product may be a tie without that."""
    return lambda a, b: a * min(max(gate(a), mpfr(2) ** -9999), 1 - mpfr(2) ** -300) * b


def hardsigmoid(x):
    return min(max(x + 3, mpfr(0)), mpfr(6)) / 6


# Written as textbooks have them, not as the product does; the precision absorbs the cancellation.
TEXTBOOK = {
    "rsqrt": gmpy2.rec_sqrt,
    "reciprocal": lambda x: 1 / x,
    "sigmoid": lambda x: (1 + gmpy2.tanh(x / 2)) / 2,
    "silu": lambda x: x * (1 + gmpy2.tanh(x / 2)) / 2,
    "softplus": lambda x: gmpy2.log(1 + gmpy2.exp(x)),
    "gelu": lambda x: x * (1 + gmpy2.erf(x / gmpy2.sqrt(2))) / 2,
    "gelu_tanh": lambda x: (
        x * (1 + gmpy2.tanh(gmpy2.sqrt(2 / gmpy2.const_pi()) * (x + 44715 * x**3 / 10**6))) / 2
    ),
    "gelu_quick": lambda x: x * (1 + gmpy2.tanh(851 * x / 1000)) / 2,
    "mish": lambda x: x * gmpy2.tanh(gmpy2.log(1 + gmpy2.exp(x))),
    "softsign": lambda x: x / (1 + abs(x)),
    "leaky_relu": lambda x: x if x > 0 else 3 * x / 8,
    "elu": lambda x: x if x > 0 else 3 * gmpy2.expm1(x) / 2,
    "selu": lambda x: (
        mpfr("1.0507009873554804934193349852946")
        * (x if x > 0 else mpfr("1.6732632423543772848170429916717") * gmpy2.expm1(x))
    ),
    "hardsigmoid": hardsigmoid,
    "hardswish": lambda x: x * min(max(x + 3, mpfr(0)), mpfr(6)) / 6,
    "pow": pow,
    "floor_mod": lambda a, b: gmpy2.fmod(gmpy2.fmod(a, b) + b, b) or gmpy2.copy_sign(mpfr(0), a),
    "swiglu": gated(lambda a: 1 / (1 + gmpy2.exp(-a))),
    "geglu": gated(lambda a: gmpy2.erfc(-a / gmpy2.sqrt(2)) / 2),
}


def samples(op, fmt, count):
    rng = np.random.default_rng(7)
    anywhere = fmt.from_bits(rng.integers(1, fmt.overflow_bits, count, dtype=fmt.uint))
    subnormal = fmt.from_bits([1, 2, 3, 5, 7, fmt.fraction_mask])
    dense = [rng.uniform(low, high, count // 2) for low, high in op.focus]
    x = np.concatenate([widen(anywhere), widen(subnormal), *dense, op.thresholds(fmt)])
    return narrow(np.concatenate([x, -x[::3]]), fmt)


def operands(op, fmt, count):
    """Samples in a random order for each operand, and some of the op's hard rows."""
    x, rng = samples(op, fmt, count), np.random.default_rng(8)
    if op.arity == 1:
        return [x]
    hard = np.array(op.hard_inputs(fmt), float).reshape(-1, op.arity)
    rows = np.stack([rng.permutation(widen(x)) for _ in op.operands], axis=1)
    rows = narrow(np.concatenate([rows, rng.permutation(hard)[: 2 * count]]), fmt)
    return list(rows[(np.isfinite(widen(rows)) & (widen(rows) != 0)).all(axis=1)].T.copy())


def reference(op, inputs, output):
    """The textbook's values, rounded by MPFR; as float64, since an integer may have none."""
    function = TEXTBOOK.get(op.name) or getattr(gmpy2, op.name)
    is_double = 8 in (inputs[0].itemsize, output.size)
    with gmpy2.context(precision=(2300 if op.arity > 1 else 1300) if is_double else 500):
        rows = zip(*(widen(x).tolist() for x in inputs), strict=True)
        values = [function(*map(mpfr, row)) for row in rows]
        if not output.is_float:
            return np.array([float(gmpy2.rint(value)) for value in values])
    least = output.emin - output.precision + 2
    target = gmpy2.context(precision=output.precision, emin=least, emax=output.emax + 1)
    target.subnormalize = True
    results = np.array([float(target.mul(value, 1)) for value in values])
    return results if output.has_infinity else np.where(abs(results) > 448, np.nan, results)


@pytest.mark.parametrize("op", REAL, ids=lambda op: op.name)
def test_rounding_matches_mpfr(op):
    for fmt in FLOATS:
        op = applied(op.name, fmt)
        inputs = operands(op, fmt, 30 if fmt is F64 or fmt.size == 1 else 80)
        if op.name == "softplus":
            # Beyond this the textbook's exp leaves MPFR's range.
            inputs = [x[widen(x) < 1e8] for x in inputs]
        wanted = reference(op, inputs, fmt).astype(fmt.dtype)
        assert_same_bits(rounded(op, inputs), wanted, any_nan=True)


@pytest.mark.parametrize("op", REAL, ids=lambda op: op.name)
def test_an_output_of_another_type_is_rounded_once(op):
    rng = np.random.default_rng(9)
    for fmt, output in [(F32, F16), (F64, BF16), (F16, F32), (F32, F64), (F32, F8E4M3), (F32, I8)]:
        # Few bits make for ties in a narrower type.
        values = rng.choice([-1, 1], (op.arity, 40)) * rng.integers(1, 4096, (op.arity, 40))
        inputs = list(narrow(values * 2.0 ** rng.integers(-16, -7, values.shape), fmt))
        truth = true_values(applied(op.name, fmt, output), inputs, output)
        wanted = reference(op, inputs, output)
        if not output.is_float:
            assert np.array_equal(truth.known, (wanted >= -128) & (wanted <= 127))
        wanted = wanted[truth.known].astype(output.dtype)
        assert_same_bits(truth.nearest[truth.known], wanted, any_nan=True)


@pytest.mark.parametrize("op", REAL, ids=lambda op: op.name)
def test_estimates_keep_their_margin_and_agree_on_special_values(op):
    special = np.float32(list(itertools.product(SPECIAL, repeat=op.arity))).T
    inputs = list(map(np.append, operands(op, F32, 700), special))
    quick, sure = true_values(op, inputs), settled(op, inputs)
    assert_same_bits(quick.nearest, sure.nearest, any_nan=True)
    assert np.array_equal(quick.is_zero, sure.is_zero)
    assert np.array_equal(np.isinf(quick.value), np.isinf(sure.value))
    in_range = np.isfinite(sure.nearest)
    gap = np.abs(quick.value[in_range] - sure.value[in_range]) / sure.ulp[in_range]
    assert gap.max() <= max(op.margin / 4, 2.0**-52) * 2**24


@pytest.mark.parametrize("op", ORDINARY, ids=lambda op: op.name)
def test_no_true_value_is_outside_the_range_and_its_ends_are_approached(op):
    grid = np.float32([*np.arange(-400, 401) / 100, 1e-30, -1e30, 1e30])
    inputs = (
        [grid] if op.arity == 1 else np.float32([*itertools.product(SPECIAL, repeat=op.arity)]).T
    )
    inputs = list(map(np.append, operands(op, F32, 300), inputs))
    value = true_values(op, inputs).value
    value = value[np.isfinite(value)]
    low, high = op.range
    assert low <= value.min() < max(low + 1e-3, -2)
    assert min(high - 1e-3, 2) < value.max() <= high


@pytest.mark.parametrize("op", [op for op in REAL if op.asymptotes], ids=lambda op: op.name)
def test_asymptotes_hold_at_their_inner_ends(op):
    function = TEXTBOOK.get(op.name) or getattr(gmpy2, op.name)
    for line in op.asymptotes:
        end = min(line.low, line.high, key=lambda v: abs(np.log(abs(v))))
        with gmpy2.context(precision=600):
            anchor = mpfr(line.scale) * end + line.level
            hair = (function(mpfr(end), *[1] * (op.arity - 1)) - anchor) * line.side
        assert 0 < hair < (abs(anchor) * 2.0**-54 if anchor else 2.0**-200)


@pytest.mark.parametrize("op", [op for op in REAL if op.turning_points], ids=str)
def test_turning_points_are_minima(op):
    (point,) = op.turning_points
    left, middle, right = op.estimate(point + np.array([-1e-7, 0, 1e-7]))
    assert left > middle < right


@pytest.mark.parametrize("op", [op for op in ORDINARY if op.turning_points is not None], ids=str)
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


@pytest.mark.parametrize(
    ("name", "fmt", "output", "row", "wanted"),
    [
        ("geglu", F16, F16, (1025, 3), 3074),  # a hair under 3075, where a tie would give 3076
        ("swiglu", F16, F16, (1025, 3), 3074),
        ("swiglu", F64, F64, (2.0**-1074, 1), 2.0**-1074),
        ("swiglu", F64, F64, (-1e300, 1e300), -0.0),
        ("geglu", F32, F32, (-1e30, np.inf), -np.inf),
        ("mish", F64, BF16, (5 * 87 * 2.0**-120,), 262 * 2.0**-120),  # over 3 x / 5, at 261
        ("elu", F32, F16, (-3e38,), -1.5),
        ("elu", F64, F64, (-(2.0**-1074),), -(2.0**-1074)),  # a hair short of 1.5 times that
        ("hardswish", F64, F64, (2.0**-1074,), 2.0**-1074),
        ("add", F64, F32, (1 + 2.0**-24, 2.0**-1000), 1 + 2.0**-23),
        ("hypot", F64, F32, (1 + 2.0**-24, 2.0**-1000), 1 + 2.0**-23),
        ("fma", F32, F32, (1 + 2.0**-12, 1 + 2.0**-12, 2.0**-100), 1 + 2.0**-11 + 2.0**-23),
    ],
)
def test_what_no_working_precision_sees_still_rounds_the_right_way(name, fmt, output, row, wanted):
    got = rounded(applied(name, fmt, output), [np.array([x], fmt.dtype) for x in row], output)
    assert_same_bits(got, np.array([wanted], output.dtype))


NAN, INF = np.nan, np.inf


@pytest.mark.parametrize("fmt", [F16, F32, F64], ids=str)
@pytest.mark.parametrize(
    ("name", "cases"),
    {
        # As PyTorch 2.13 has them.
        "relu": [(-0.0, -0.0), (NAN, NAN), (-INF, 0.0), (-3, 0.0)],
        "leaky_relu": [(-0.0, -0.0), (NAN, NAN), (-INF, -INF), (-8, -3)],
        "clamp": [(-0.0, -0.0), (NAN, NAN), (-INF, -1), (INF, 6), (2, 2)],
        "elu": [(-0.0, -0.0), (NAN, NAN), (-INF, -1.5), (INF, INF)],
        "hardsigmoid": [(-3, 0.0), (0, 0.5), (1.5, 0.75), (INF, 1), (NAN, NAN)],
        "floor_mod": [(4, -2, 0.0), (-4, 2, -0.0), (-1, 3, 2), (1, -3, -2), (-1, INF, INF)],
        "fmod": [(-4, 2, -0.0), (-5, 3, -2), (1, INF, 1), (INF, 1, NAN), (1, 0, NAN)],
        "fmin": [(NAN, 1, 1), (1, NAN, 1), (NAN, NAN, NAN), (2, -INF, -INF)],
        "fmax": [(NAN, 1, 1), (1, NAN, 1), (NAN, NAN, NAN), (2, -INF, 2)],
        # IEEE 754-2019's.
        "minimum": [(NAN, 1, NAN), (1, NAN, NAN), (0.0, -0.0, -0.0), (-0.0, 0.0, -0.0)],
        "maximum": [(NAN, 1, NAN), (1, NAN, NAN), (0.0, -0.0, 0.0), (-0.0, 0.0, 0.0)],
        "copysign": [(1, -0.0, -1), (-INF, 0.0, INF), (0.0, -2, -0.0)],
        "pow": [(-0.0, 0.5, 0.0), (-INF, 0.5, INF), (1, NAN, 1), (NAN, 0, 1), (-0.0, -3, -INF)],
        # Limits, where PyTorch has NaN.
        "hardswish": [(-INF, -0.0), (-4, -0.0), (INF, INF), (-1.5, -0.375)],
        "mish": [(-INF, -0.0), (INF, INF), (-0.0, -0.0)],
        "softsign": [(-INF, -1), (INF, 1), (-0.0, -0.0)],
        "swiglu": [(-INF, 2, -0.0), (-INF, INF, NAN), (INF, 0, NAN), (INF, -2, -INF)],
    }.items(),
)
def test_conventions(name, cases, fmt):
    for *row, wanted in np.array(cases, fmt.dtype)[:, :, None]:
        assert_same_bits(rounded(applied(name, fmt), row), wanted, any_nan=True)


@pytest.mark.parametrize("fmt", INTEGERS, ids=str)
def test_integers_wrap_unless_the_output_has_a_type_of_its_own(fmt):
    rng = np.random.default_rng(10)
    values = [fmt.lowest, fmt.largest, 0, 1, *rng.integers(fmt.lowest, fmt.largest, 8).tolist()]
    pairs = list(itertools.product(values, repeat=2))
    inputs = list(np.array(pairs, fmt.dtype).T.copy())
    exact = {
        "add": int.__add__,
        "sub": int.__sub__,
        "mul": int.__mul__,
        "minimum": min,
        "fmax": max,
    }
    for name, function in exact.items():
        true = [function(*pair) for pair in pairs]
        wrapped = [(value - fmt.lowest) % 2**fmt.width + fmt.lowest for value in true]
        assert rounded(applied(name, fmt), inputs).tolist() == wrapped
        single = [float(mpfr(value, 24)) for value in true]
        assert rounded(applied(name, fmt, F32), inputs, F32).tolist() == single
    x = inputs[0]
    assert rounded(applied("relu", fmt), [x]).tolist() == [max(a, 0) for a, _ in pairs]
    clamp = Call(OPS["clamp"], fmt, params={"lo": 1, "hi": 6}).op
    assert rounded(clamp, [x]).tolist() == [min(max(a, 1), 6) for a, _ in pairs]


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("clamp", {"lo": 2, "hi": 1}, "lo <= hi"),
        ("elu", {"alpha": "inf"}, "must be finite"),
        ("leaky_relu", {"alpha": "-inf"}, "must be finite"),
    ],
)
def test_parameters_that_define_no_function_are_refused(name, params, message):
    with pytest.raises(InputError, match=message):
        Call(OPS[name], F32, params=params)


@pytest.mark.parametrize("bits", [53, 160, 700])
def test_the_continued_fraction_of_erfc_has_every_bit(bits):
    with gmpy2.context(precision=bits):
        for x in map(mpfr, (4, 4.3, 5.1, 6.7, 9.2, 14.5, 26.6, 40, -4, -7.3)):
            assert abs(OPS["erfc"].precise(x) / gmpy2.erfc(x) - 1) <= mpfr(2) ** (1 - bits)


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


def logsigmoid(x):
    return -gmpy2.log1p(gmpy2.exp(-x))


def test_a_registered_op_is_rounded_from_its_function():
    register_op("logsigmoid", logsigmoid)
    op = pickle.loads(pickle.dumps(OPS.pop("logsigmoid")))
    assert rounded(op, [np.float32([1])]) == np.float32(-np.log1p(1 / np.e))
    with pytest.raises(InputError, match="built-in"):
        register_op("tanh", logsigmoid)
    with pytest.raises(InputError, match="Did you mean 'tanh'"):
        get_op("tahn")
