import math

import gmpy2
import numpy as np
import pytest

from refimpl import compare
from refimpl.formats import F16, F32, F64, FLOATS, get_format
from refimpl.judge.measure import ulp_error
from refimpl.ops import OPS, true_values
from refimpl.ops.truth import locate
from refimpl.ops.wide.digits import Digits
from support import shared

# Where the conformance suite departs from the specification, what the specification gives.
BY_THE_SPECIFICATION = {
    10: 0,  # no distance; the rule opencl fails it as a zero of the wrong sign
    19: -(2**23 + 1),  # past the range, the ULP stays the last finite gap
    20: 0,  # infinity is the correctly rounded result
    34: 0,
    37: -2,  # a negative power of two has the narrow gap too
    38: 1,  # infinity stands for 2^1024
}


def error(fmt, bits, reference):
    high, exponent = np.frexp(np.array([reference]))
    return ulp_error(fmt.from_bits([bits]), locate(Digits(high, np.zeros(1), exponent), fmt))[0]


def test_worked_examples():
    section = shared("facts/accuracy.md").read_text().split("## 9.")[1]
    rows = [line.replace("`", "").split("|")[1:6] for line in section.splitlines()]
    rows = [[cell.strip() for cell in row] for row in rows if row and row[0].strip().isdigit()]
    assert len(rows) == 38
    for number, fmt, bits, reference, suite in rows:
        expected = BY_THE_SPECIFICATION.get(int(number), float(suite))
        actual = error(get_format(fmt), int(bits, 16), float.fromhex(reference))
        assert actual == pytest.approx(expected, rel=1e-7, nan_ok=True), f"row {number}"


def test_the_ulp_belongs_to_the_true_value():
    assert error(F32, 0x40000001, 2.0) == 2
    assert error(F32, 0x40000001, math.nextafter(2.0, 3)) == pytest.approx(1)
    assert error(F16, 0x0003, 0.0) == 3
    assert error(F64, 0xC000000000000001, -2.0) == -2


@pytest.mark.parametrize("fmt", FLOATS, ids=str)
@pytest.mark.parametrize("name", ["exp", "log", "tanh"])
def test_errors_match_mpfr(name, fmt):
    rng = np.random.default_rng(1)
    x = rng.uniform(0.01, 5, 300).astype(fmt.dtype)
    truth = true_values(OPS[name], [x])
    y = fmt.unrank(fmt.rank(truth.nearest) + rng.integers(0, 4, x.size).astype(fmt.uint))
    expected = []
    with gmpy2.context(precision=300):
        for given, got in zip(x.tolist(), y.tolist(), strict=True):
            exact = getattr(gmpy2, name)(gmpy2.mpfr(given))
            binade = gmpy2.ceil(gmpy2.log2(abs(exact))) - 1 if exact else fmt.emin
            expected.append(float((got - exact) / 2 ** (binade - fmt.precision + 1)))
    assert ulp_error(y, truth) == pytest.approx(expected, abs=1e-7)


def test_a_true_value_a_hair_from_a_power_of_two_keeps_its_side():
    above_one = np.float32([1 + 2**-23])
    for tiny in (1e-30, 1e-16):
        assert compare("exp", np.float32([tiny]), above_one).max_ulp == pytest.approx(1)
        assert compare("exp", np.float32([-tiny]), above_one).max_ulp == pytest.approx(2)
    # One step inside tanh's limit is just under 1 ULP away; one step outside is just over 2.
    for dtype, step in ((np.float32, 2**-24), (np.float64, 2**-53)):
        assert compare("tanh", dtype([1e30]), dtype([1 - step]), rule="ulp:1").passed
        assert not compare("tanh", dtype([1e30]), dtype([1 + 2 * step]), rule="ulp:2").passed


def test_true_values_beyond_float64_are_still_finite():
    x, huge = np.float64([710, -800]), np.finfo(np.float64).max
    assert compare("exp", x, np.float64([np.inf, 5e-324]), rule="opencl").passed
    report = compare("exp", x[:1], np.float64([huge]), rule="opencl")
    assert not report.passed
    assert report.max_ulp == pytest.approx((math.exp(710 - 1024 * math.log(2)) - 1) * 2**53)


def test_an_error_within_a_hair_of_the_bound_is_on_its_true_side():
    x = np.linspace(-149, -105, 300, dtype=np.float32)
    assert compare("exp", x, np.full_like(x, 3 * 2.0**-149), rule="opencl").passed
    assert compare("exp", x, np.full_like(x, -3 * 2.0**-149), rule="opencl").failed == x.size
    # The root is 2^-55 ULP short of a midpoint, so this is just over 1.5 ULP away.
    x, y = np.float64([1024 * (1 + 2**-52)]), np.float64([32 * (1 + 2**-51)])
    assert not compare("sqrt", x, y, rule="ulp:1.5").passed
