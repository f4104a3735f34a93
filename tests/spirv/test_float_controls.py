"""What a shader declares about its arithmetic wins over the flags, and mediump may run in f16."""

import gmpy2
import numpy as np
import pytest

import refimpl
from devices import LAVAPIPE
from interpreting import outputs, with_controls, write
from refimpl import Arithmetic, load_kernel
from refimpl.api.generate import generate_with_notes
from refimpl.errors import InputError
from refimpl.formats import F16
from refimpl.models import Setting
from support import assert_same_bits, need_programs

HALVES = "#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require"
FLUSH = Arithmetic(subnormals="flush")
X = np.random.default_rng(0).uniform(0.1, 2, 512).astype(np.float32)
ONCE, TWICE = np.float32(X.astype(float) ** 2 - 1), X * X - 1
SUBTRACT, MULTIPLY = 131, 133  # opcodes
RECIPROCAL, FAST, CONTRACT = 0x8, 0x10, 0x10000


def shader(folder, expression, *controls, type="float", **options):
    body = f"outputs[i] = {expression};"
    # These put the fast-math flags among the module's constants.
    flags = f"uvec2 flags = uvec2({RECIPROCAL}, {CONTRACT});"
    source = write(folder, ".comp", flags + body, header=HALVES, type=type)
    return with_controls(source, *controls, **options)


@pytest.mark.parametrize("expression", ["x * 0.5", "x + x", "-x", "abs(x)", "exp(x * 1e30 * 1e12)"])
@pytest.mark.parametrize("width", [32, 64, 16])
def test_flush_to_zero_reaches_its_own_width_only(tmp_path, expression, width):
    x = np.float32([-1e-40, -1e-40])
    result = outputs(shader(tmp_path, expression, ("DenormFlushToZero", width)), x)
    if width == 32:
        assert result.tolist() == [1 if "exp" in expression else 0] * 2
    else:
        assert_same_bits(result, outputs(shader(tmp_path, expression), x))
        assert result.all()


def test_flushing_holds_inside_a_side_of_a_select(tmp_path):
    expression = "x < 1.0 ? (x * 0.5 * 3.0 * 5.0 * 7.0 + float(x > 0.0)) : x"
    path = shader(tmp_path, expression, ("DenormFlushToZero", 32))
    assert outputs(path, [1e-40, 2]).tolist() == [0, 2]


def test_halves_have_controls_of_their_own(tmp_path):
    expression, x = "float(float16_t(x)) * 1e-34", np.float32([1e-6, 1e-4])
    for controls, arithmetic, kept in [
        ([("DenormFlushToZero", 16)], None, [False, True]),
        ([("DenormPreserve", 16)], None, [True, True]),
        ([("DenormPreserve", 16)], FLUSH, [False, False]),
    ]:
        kernel = load_kernel(shader(tmp_path, expression, *controls))
        assert (kernel(x, arithmetic=arithmetic) != 0).tolist() == kept
    kernel = load_kernel(shader(tmp_path, "float(float16_t(x) * 0.5hf)", ("DenormPreserve", 16)))
    assert kernel(x, arithmetic=FLUSH).all()


def test_flushing_against_denorm_preserve_is_refused(tmp_path):
    path = shader(tmp_path, "x * x", ("DenormPreserve", 32))
    assert refimpl.run("square", device="interp", kernel=path, count=500).passed
    for call in (
        lambda: refimpl.run("square", device="interp", kernel=path, arithmetic=FLUSH),
        lambda: refimpl.generate("square", kernel=path, arithmetic=FLUSH),
        lambda: refimpl.trace(path, 1.0, arithmetic=FLUSH),
    ):
        with pytest.raises(InputError, match=r"DenormPreserve for f32.*--subnormals flush"):
            call()


def test_overruling_a_default_is_said_everywhere(tmp_path):
    path = shader(tmp_path, "x * x", ("DenormFlushToZero", 32))
    report, trace = (
        refimpl.run("square", device="interp", kernel=path, inputs=X),
        refimpl.trace(path, 1e-20),
    )
    _, generated = generate_with_notes("square", None, False, {"kernel": path, "inputs": X})
    for notes in (report.notes, trace.notes, generated):
        assert any("DenormFlushToZero for f32" in note for note in notes)
    assert trace.first.event == "flush"
    device = report.conditions.device
    assert (device.float_controls, device.flushes) == ((("DenormFlushToZero", "f32"),), ("f32",))


@pytest.mark.parametrize(("type", "width"), [("float", 32), ("float16_t", 16)])
@pytest.mark.parametrize(
    ("expression", "exact"),
    [
        ("x + Y", lambda mp, x, y: mp.add(x, y)),
        ("x - Y", lambda mp, x, y: mp.sub(x, y)),
        ("x * Y", lambda mp, x, y: mp.mul(x, y)),
        ("fma(x, Y, x)", lambda mp, x, y: mp.fma(x, y, x)),
    ],
)
def test_rounding_towards_zero_is_mpfrs(tmp_path, type, width, expression, exact):
    x = np.random.default_rng(1).integers(0, 1 << width, 2048).astype(f"u{width // 8}")
    x = x.view(f"f{width // 8}")
    x[:64] = np.finfo(x.dtype).max / np.linspace(-3, 3, 64).clip(1).astype(x.dtype)
    path = shader(
        tmp_path, expression.replace("Y", "inputs[i ^ 1]"), ("RoundingModeRTZ", width), type=type
    )
    context = gmpy2.ieee(width)
    context.round = gmpy2.RoundToZero
    values = [gmpy2.mpfr(value) for value in x.tolist()]
    expected = [float(exact(context, value, values[n ^ 1])) for n, value in enumerate(values)]
    assert_same_bits(outputs(path, x), np.array(expected, x.dtype), any_nan=True)


def test_conversions_round_as_their_result_type_says(tmp_path):
    path = shader(tmp_path, "float(float16_t(x))", ("RoundingModeRTZ", 16))
    assert outputs(path, [1e6, -2047.9]).tolist() == [65504, -2047]
    path = shader(tmp_path, "float(int(x) + 3)", ("RoundingModeRTZ", 32))
    assert outputs(path, [2.0**24]).tolist() == [2**24 + 2]
    with pytest.raises(InputError, match="RoundingModeRTZ for f64"):
        load_kernel(shader(tmp_path, "x * x", ("RoundingModeRTZ", 64), type="double"))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ONCE),
        ({"fast_math": 0}, TWICE),
        ({"fast_math": CONTRACT}, ONCE),
        ({"decorated": {MULTIPLY: 0}}, TWICE),
        ({"decorated": {SUBTRACT: RECIPROCAL}}, TWICE),
        ({"decorated": {SUBTRACT: FAST}}, ONCE),
        ({"fast_math": 0, "decorated": {MULTIPLY: CONTRACT, SUBTRACT: CONTRACT}}, ONCE),
    ],
)
def test_fusing_needs_its_fast_math_flag(tmp_path, options, expected):
    assert_same_bits(outputs(shader(tmp_path, "x * x - 1.0", **options), X), expected)


def test_dividing_by_reciprocal_needs_its_fast_math_flag(tmp_path):
    for flags, expected in ((0, X / 3), (RECIPROCAL, X * np.float32(1 / 3))):
        kernel = load_kernel(shader(tmp_path, "x / 3.0", fast_math=flags))
        assert_same_bits(kernel(X, arithmetic=Arithmetic(divide="reciprocal")), expected)


def test_what_the_interpreter_does_anyway_is_accepted(tmp_path):
    path = shader(tmp_path, "x * x", ("RoundingModeRTE", 32), ("SignedZeroInfNanPreserve", 32))
    assert_same_bits(outputs(path, X), X * X)


MIXED = "mediump float h = x; mediump float s = h * h - 1.0; outputs[i] = s + x;"


def test_only_mediump_steps_run_in_f16(tmp_path):
    path, half = write(tmp_path, ".comp", MIXED), X.astype(np.float16)
    for mad, s in ("fused", np.float16(half.astype(float) ** 2 - 1)), ("unfused", half * half - 1):
        setting = Setting(Arithmetic(mad=mad))
        assert_same_bits(outputs(path, X, setting=setting, compute=F16), s + X)
    assert_same_bits(outputs(path, X), ONCE + X)


def test_goldens_in_f16_keep_what_highp_steps_see(tmp_path):
    path = write(tmp_path, ".comp", MIXED)
    vectors = refimpl.generate("neg", kernel=path, compute="f16", inputs=X)
    assert_same_bits(vectors.expected, outputs(path, X, compute=F16))
    assert refimpl.run(vectors, device="interp", kernel=path, rule="bits").passed
    assert refimpl.generate("neg", kernel=path, compute="f16", count=500).layout.count == 500


def test_mediump_gives_the_bits_of_a_driver_that_computes_in_half(tmp_path):
    body = "precise T h = T(x), s = h * h; precise T t = s * h - floor(s); outputs[i] = float(t);"
    real = outputs(
        write(tmp_path, ".comp", body, header=f"{HALVES}\n#define T float16_t"), X, on=LAVAPIPE
    )
    path = write(
        tmp_path, ".comp", body.replace("precise T", "precise mediump float").replace("T(x)", "x")
    )
    assert_same_bits(outputs(path, X, compute=F16), real)


def test_a_constant_that_overflows_in_mediump_is_found(tmp_path):
    body = "mediump float h = x; outputs[i] = -(h * 135135.0) / 135135.0;"
    options = {
        "device": "interp",
        "kernel": write(tmp_path, ".comp", body),
        "rule": "ulp:4,abs:1e-2",
    }
    assert refimpl.run("neg", inputs=X, **options).passed
    report = refimpl.run("neg", inputs=X, compute="f16", **options)
    assert (report.failed, report.conditions.device.relaxed_precision) == (X.size, True)
    assert refimpl.sweep("neg", range="1:1.0000001", compute="f16", jobs=1, **options).failed == 2
    first = refimpl.trace(options["kernel"], 0.5, compute="f16").first
    assert (first.event, first.operands[0]) == ("overflow", 135135)


@pytest.mark.parametrize(("suffix", "compute"), [(".comp", "f16"), (".cl", "f16"), (".cl", "f64")])
def test_a_compute_type_that_the_kernel_never_uses_is_refused(tmp_path, suffix, compute):
    options = {"kernel": write(tmp_path, suffix, "outputs[i] = -x;"), "compute": compute}
    for call in (
        lambda: refimpl.run("neg", device="interp", **options),
        lambda: refimpl.sweep("neg", device="interp", range="1:1", jobs=1, **options),
        lambda: refimpl.generate("neg", **options),
        lambda: refimpl.trace(options["kernel"], 1.0, compute=compute),
    ):
        with pytest.raises(InputError, match=f"has no {compute}.* step"):
            call()


def test_mediump_can_be_f16_over_f16_storage(tmp_path):
    path = tmp_path / "k.comp"
    path.write_text("""#version 450
        #extension GL_EXT_shader_16bit_storage : require
        layout(binding = 0) buffer I { float16_t x[]; };
        layout(binding = 1) buffer O { float16_t y[]; };
        void main() {
            uint i = gl_GlobalInvocationID.x;
            mediump float v = float(x[i]), root = sqrt(v * v);
            y[i] = float16_t(root);
        }""")
    need_programs("glslangValidator")
    options = {"device": "interp", "kernel": path, "inputs": np.float16([2, 300])}
    assert refimpl.run("abs", **options).passed
    assert refimpl.run("abs", compute="f16", **options).failed == 1  # 300^2 overflows
