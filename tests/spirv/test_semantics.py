"""What --mad, --subnormals, --divide and --builtins decide, and what they leave alone."""

import numpy as np
import pytest

import refimpl
from devices import POCL
from interpreting import outputs, write
from refimpl.api.load_kernel import load_kernel
from refimpl.arithmetic import Arithmetic
from refimpl.bits import as_uint
from refimpl.errors import InputError
from refimpl.models import MODELS, Setting
from refimpl.ops import get_op
from support import assert_same_bits, run_op

X = np.random.default_rng(0).uniform(0.1, 2, 500).astype(np.float32)
C = np.float32(0.7)
WIDE = X.astype(np.float64)  # a product of two f32 is exact here, and so are these sums
ONCE, TWICE = np.float32(WIDE * WIDE - C), X * X - C


@pytest.mark.parametrize(
    ("suffix", "body", "fused", "unfused"),
    [
        (".cl", "y = x * x - 0.7f;", ONCE, TWICE),
        (".cl", "y = mad(x, x, -0.7f);", ONCE, TWICE),
        (".cl", "y = fma(x, x, -0.7f);", ONCE, ONCE),
        (".cl", "float t = x * x; y = t - 0.7f;", TWICE, TWICE),
        (".cl", "{\n#pragma OPENCL FP_CONTRACT OFF\ny = x * x - 0.7f; }", TWICE, TWICE),
        (".comp", "y = x * x - 0.7;", ONCE, TWICE),
        (".comp", "y = 0.7 - x * x;", -ONCE, -TWICE),
        (".comp", "y = -(x * x) + 0.7;", -ONCE, -TWICE),
        (".comp", "y = fma(x, x, -0.7);", ONCE, TWICE),
        (".comp", "float t = x * x; y = t - 0.7;", ONCE, TWICE),
        (".comp", "y = (vec2(1, x) * x - 0.7).y;", ONCE, TWICE),
        (".comp", "precise float t = x * x - 0.7; y = t;", TWICE, TWICE),
        (".comp", "precise float t = x * x; y = t - 0.7;", TWICE, TWICE),
    ],
)
def test_what_mad_decides(tmp_path, suffix, body, fused, unfused):
    assert (ONCE != TWICE).any()
    kernel = load_kernel(write(tmp_path, suffix, f"float y; {body} outputs[i] = y;"))
    assert_same_bits(kernel(X), fused)
    assert_same_bits(kernel(X, arithmetic=Arithmetic(mad="unfused")), unfused)


def test_a_product_is_fused_with_the_factors_that_it_had(tmp_path):
    body = "float s = x; for (int k = 0; k < 3; ++k) { float t = s * s; s = 0.5; s += t; }"
    fp, expected = Arithmetic(), X
    for _ in range(3):
        expected = fp.fma(expected, expected, 0.5)
    assert_same_bits(outputs(write(tmp_path, ".comp", body + "outputs[i] = s;"), X), expected)


@pytest.mark.parametrize("suffix", [".cl", ".comp"])
def test_division_and_flushing(tmp_path, suffix):
    kernel = load_kernel(write(tmp_path, suffix, "outputs[i] = x / 3.0f;"))
    assert_same_bits(kernel(X), X / np.float32(3))
    assert_same_bits(kernel(X, arithmetic=Arithmetic(divide="reciprocal")), X * np.float32(1 / 3))
    tiny = np.float32([2e-38, -1e-40])
    assert kernel(tiny).all()
    assert as_uint(kernel(tiny, arithmetic=Arithmetic(subnormals="flush"))).tolist() == [0, 1 << 31]


@pytest.mark.parametrize("suffix", [".cl", ".comp"])
def test_the_source_of_built_ins(tmp_path, suffix):
    kernel = load_kernel(write(tmp_path, suffix, "outputs[i] = sin(x);"))
    for name in ("exact", "libclc"):
        expected = run_op(MODELS[name], get_op("sin"), [X], Setting())
        assert_same_bits(kernel(X, builtins=name), expected)
    assert (kernel(X) != kernel(X, builtins="libclc")).any()


def test_a_built_in_that_libclc_lacks_is_refused(tmp_path):
    kernel = load_kernel(write(tmp_path, ".cl", "outputs[i] = sinh(x);"))
    with pytest.raises(InputError, match="no f32 sinh"):
        kernel(X, builtins="libclc")


def test_lanes_keep_their_places_across_blocks(tmp_path):
    body = "int k = 0; while (k < i % 5) x += k++; outputs[i] = i % 3 ? x : -x;"
    i = np.arange(70_001)
    x = (i % 1000).astype(np.float32)
    expected = np.float32((x + (i % 5) * (i % 5 - 1) // 2) * np.where(i % 3, 1, -1))
    assert_same_bits(outputs(write(tmp_path, ".cl", body), x), expected)


def test_specialization_constants_of_each_kind(tmp_path):
    constants = """
        layout(constant_id = 1) const float SCALE = 2.0;
        layout(constant_id = 2) const bool NEGATE = false;
        layout(constant_id = 3) const int OFFSET = 1;
    """
    body = "float y = x * SCALE + float(OFFSET * 2); outputs[i] = NEGATE ? -y : y;"
    path = write(tmp_path, ".comp", body, functions=constants)
    assert outputs(path, [1.0]).tolist() == [4]
    assert outputs(path, [1.0], spec=((1, "0x1p-1"), (2, "true"), (3, "-4"))).tolist() == [7.5]
    with pytest.raises(InputError, match="no specialization constant 9"):
        outputs(path, [1.0], spec=((9, "1"),))
    with pytest.raises(InputError, match=r"constant 3: '1\.5' is not a value of .* 32-bit int"):
        outputs(path, [1.0], spec=((3, "1.5"),))


@pytest.mark.parametrize("storage", ["", "static", "inline"])
def test_a_files_own_overload_for_vectors_runs(tmp_path, storage):
    own = f"{storage} __attribute__((overloadable)) float2 atan2(float2 y, float2 x)"
    own += "{ return y - x; }"
    path = write(tmp_path, ".cl", "outputs[i] = atan2((float2)x, (float2)1).y;", functions=own)
    assert_same_bits(outputs(path, X), X - 1)


@pytest.mark.parametrize("options", ["-cl-std=CL2.0", "-O2"])
def test_other_build_options(tmp_path, options):
    function = "void twice(float *p) { *p += *p; }"
    path = write(tmp_path, ".cl", "twice(&x); outputs[i] = x > 2 ? x : -x;", functions=function)
    assert_same_bits(load_kernel(path, build_options=options)(X), np.where(X > 1, 2 * X, -2 * X))


@pytest.mark.parametrize("type", ["float", "double"])
@pytest.mark.parametrize(
    "expression",
    ["length(v)", "distance(v, -v / 2)", "normalize(v).x", "normalize(v).z", "normalize(x)"],
)
def test_opencls_geometry_neither_overflows_nor_underflows(tmp_path, type, expression):
    limits = np.finfo(np.float32 if type == "float" else np.float64)
    x = [1e30, -1e-30, np.inf, -np.inf, 0, 3, np.nan, limits.max / 4, limits.tiny * 8]
    body = f"{type}3 v = ({type}3)(x, x / 2, i == 2 ? 1 : x); outputs[i] = {expression};"
    path, x = write(tmp_path, ".cl", body, type=type), np.array(x, limits.dtype)
    if expression == "normalize(x)":
        x = x[~np.isnan(x)]  # PoCL gives 0 for a lone NaN, where OpenCL C says NaN
    np.testing.assert_allclose(outputs(path, x), outputs(path, x, on=POCL), rtol=3 * limits.eps)


@pytest.mark.parametrize("suffix", [".cl", ".comp"])
def test_a_nan_made_on_one_side_of_a_select_has_the_same_bits_on_every_host(tmp_path, suffix):
    """x86 would make it negative."""
    body = "outputs[i] = x > 1.0f ? ((x - x) * 3.0f + 1.0f) / 5.0f - 7.0f : x;"
    result = load_kernel(write(tmp_path, suffix, body))(np.float32([np.inf, 0, 2]))
    assert as_uint(result)[0] == 0x7FC00000


@pytest.mark.parametrize("suffix", [".cl", ".comp"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le"])
def test_a_source_as_editors_save_it_is_traced_or_refused_for_that(tmp_path, suffix, encoding):
    path = write(tmp_path, suffix, "outputs[i] = x + x; // doublé")
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    try:
        said = refimpl.trace(path, 1.0).steps[0].source
    except InputError as error:
        assert encoding not in ("utf-8", "cp1252")
        said = str(error)
    assert said == "outputs[i] = x + x; // doublé" or "save it as UTF-8" in said
