"""`bound`: what the API allows each step, and what the report says of it."""

import re

import numpy as np
import pytest

import refimpl
from commandline import cli
from interpreting import line_of, need_compiler, with_controls, write
from refimpl import DeviceError, InputError
from support import ROOT, need_module, shared

TANH = "1 - 2 / (exp(2 * clamp(x, -10, 10)) + 1)"
SUFFIXES = {"vulkan": ".comp", "opencl": ".cl"}


def bound(op, api, expr, **options):
    need_compiler(SUFFIXES[api])
    return refimpl.bound(op, api=api, expr=expr, **{"count": 2048} | options)


def ends(path, x, op="copy", **options):
    """The least and greatest error in ULP that one input may have."""
    _, low, high, _ = refimpl.bound(op, kernel=path, inputs=np.float32([x]), **options).band
    return low.item(), high.item()


@pytest.mark.parametrize(
    ("api", "op", "dtype"),
    [
        *(("vulkan", op, "f32") for op in ("exp", "log", "sin", "sqrt", "tanh", "asinh", "atan")),
        *(("opencl", op, "f32") for op in ("exp", "log1p", "tan", "rsqrt", "erfc", "pow", "fmod")),
        ("vulkan", "exp2", "f16"),
        ("opencl", "sin", "f16"),
        ("opencl", "cosh", "f64"),
    ],
)
def test_one_built_in_keeps_to_its_own_rule(api, op, dtype):
    operands = "a, b" if op in ("pow", "fmod") else "x"
    assert bound(op, api, f"{op}({operands})", rule=api, dtype=dtype).passed


# The figures are the specifications'.
@pytest.mark.parametrize(
    ("api", "op", "expr", "ulps"),
    [
        ("opencl", "exp", "exp(x)", 3),
        ("opencl", "tanh", "tanh(x)", 5),
        ("opencl", "erf", "erf(x)", 16),
        ("opencl", "reciprocal", "1 / x", 2.5),
        ("opencl", "exp", "half_exp(x)", 8192),
        ("vulkan", "exp", "exp(x)", 3 + 2 * 4),
        ("vulkan", "rsqrt", "inversesqrt(x)", 2),
        ("vulkan", "atan", "atan(x)", 4096),
        ("vulkan", "square", "x * x", 1),
    ],
)
def test_one_built_in_may_use_all_of_its_bound(api, op, expr, ulps):
    assert ulps - 1 <= bound(op, api, expr, range="0.5:4").max_ulp <= ulps


def test_a_clamped_tanh_is_within_1e_5_but_not_2e_7():
    assert bound("tanh", "vulkan", TANH, rule="abs:1e-5").passed
    report = bound("tanh", "vulkan", TANH, rule=["abs:2e-7", "abs:1e-5"])
    assert [each.passed for each in report.rules.values()] == [False, True]
    assert [(each.kind, each.file) for each in report.lines] == [("widest", "<expr>")]


def test_mediump_overflows_at_its_line_and_highp_passes(tmp_path):
    need_compiler(".comp")
    path = shared("cases/mediump_pade.comp")
    report = refimpl.bound("tanh", kernel=path, rule="abs:1e-3", count=2048)
    first = report.explanations[0]
    assert (first.kind, first.line) == ("overflow", line_of(path, "float p ="))
    (highp := tmp_path / "highp.comp").write_text(path.read_text().replace("mediump", "highp"))
    assert refimpl.bound("tanh", kernel=highp, rule="abs:1e-3", count=2048).passed


def test_mediump_may_be_f16_or_f32(tmp_path):
    path = write(tmp_path, ".comp", "mediump float v = x; outputs[i] = v * 1.0001;")
    low, high = ends(path, 1.5, op="x * 1.0001")
    assert low < -1000 and high > 1000  # in f16 the constant is 1, or the next value up


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        ("float y = pow(x, 3.0);", "undefined", "pow(x, y) for x < 0 is undefined"),
        ("float y = sin(x);", "undefined", "sin may get operands for which no accuracy"),
        ("float y = exp(x * x * 9.0);", "overflow", "exp may overflow f32"),
        ("float y = float(bitCount(floatBitsToInt(exp(x))));", "unbounded", "cannot be bounded"),
        ("float y = t[int(exp(x) * 1e9) & 7];", "unbounded", "uncertain address"),
    ],
)
def test_a_value_that_may_be_anything_fails_at_its_line(tmp_path, body, kind, words):
    table = "float t[8] = float[](1., 2., 3., 4., 5., 6., 7., 8.);"
    path = write(tmp_path, ".comp", f"{table}\n{body}\noutputs[i] = min(y, 1.0);")
    report = refimpl.bound("copy", kernel=path, inputs=np.float32([-4]), rule="abs:1e30")
    assert not report.passed
    assert (report.lines[0].kind, report.lines[0].line) == (kind, line_of(path, "float y"))
    assert words in report.lines[0].name


def test_a_native_function_never_passes():
    report = bound("exp", "opencl", "native_exp(x)", rule="abs:1e30", range="0:1")
    assert (report.failed, report.lines[0].kind) == (report.checked, "unbounded")


def test_fast_maths_has_bounds_only_from_opencl_c_2():
    options = {"range": "0.5:1", "rule": "ulp:5", "build_options": "-cl-fast-relaxed-math"}
    first = bound("exp", "opencl", "exp(x)", **options).lines[0]
    assert first.kind == "unbounded" and "-cl-std=CL2.0" in first.fix
    options["build_options"] += " -cl-std=CL3.0"
    assert bound("exp", "opencl", "exp(x)", **options).passed


def test_an_undefined_value_that_is_not_chosen_does_no_harm():
    assert bound("abs", "vulkan", "x < 0 ? -x : sqrt(x * x)", range="-9:-1").passed


@pytest.mark.parametrize(
    "choice",
    [
        "outputs[i] = e > 1.0 ? 7.0 : 5.0;",
        "if (e > 1.0) { outputs[i] = 7.0; return; } outputs[i] = 5.0;",
        "float t[2] = float[](5., 0.); if (e > 1.0) t[i & 1] = 7.0; outputs[i] = t[i & 1];",
        "outputs[i] = 9.0; for (int n = 0; n < 2; n++) { outputs[i] -= 2.0; if (e > 1.0) break; }",
    ],
)
def test_an_uncertain_branch_goes_both_ways(tmp_path, choice):
    path = write(tmp_path, ".comp", f"float e = exp(x); {choice}")
    assert ends(path, 1e-9, op="6 + 0 * x") == (-(2**21), 2**21)
    assert ends(path, 1, op="7 + 0 * x") == (0, 0)


@pytest.mark.parametrize("guard", ["u == 1.0 ? x : %s", "1.0 != u ? %s : x", "u > 1.0 ? %s : x"])
def test_a_guard_keeps_a_value_from_its_branch(tmp_path, guard):
    quotient, options = "log(u) * x / (u - 1.0)", {"range": "0:1", "rule": "inference"}
    path = write(tmp_path, ".comp", f"float u = 1.0 + x; outputs[i] = {guard % quotient};")
    assert refimpl.bound("log1p", kernel=path, count=999, **options).passed
    path = write(tmp_path, ".comp", f"float u = 1.0 + x; outputs[i] = x == 0.0 ? x : {quotient};")
    assert refimpl.bound("log1p", kernel=path, count=999, **options).lines[0].kind == "overflow"


def test_each_side_of_a_guard_keeps_all_its_values(tmp_path):
    path = write(tmp_path, ".comp", "float e = exp(x); outputs[i] = e == 1.0 ? 1.0 : e;")
    assert ends(path, 1e-9, "exp") == ends(
        write(tmp_path, ".comp", "outputs[i] = exp(x);"), 1e-9, "exp"
    )


def test_the_operands_that_leave_a_step_undefined_are_shown():
    first = bound("abs", "vulkan", "sqrt(max(x - 1.0, 0.0))", range="0.5:1").lines[0]
    assert first.evidence.endswith("at x = 1, it gets 0") and "not at 0" in first.fix


def test_each_step_of_a_line_has_its_own_inputs():
    report = bound("tanh", "vulkan", "min(exp(2 * x), 1)", rule="abs:9")
    assert [(each.name.split(" may")[0], "-3.4" in each.evidence) for each in report.lines[:2]] == [
        ("exp", False),
        ("the multiplication", True),
    ]


def test_steps_that_widen_only_together_are_named():
    report = bound("0 * x", "vulkan", "(1 - exp(-x) * 0.5 - 1) * 1e9", range="200:300")
    assert [(each.kind, each.matches) for each in report.lines] == [("widest", report.failed)]


@pytest.mark.parametrize(("qualifier", "kinds"), [("", ["reordered"]), ("precise", [])])
def test_a_pass_names_the_line_whose_reordering_might_fail(tmp_path, qualifier, kinds):
    body = f"{qualifier} float n = (x + 12582912.0) - 12582912.0;\noutputs[i] = n * 2.0;"
    path = with_controls(write(tmp_path, ".comp", body), ("RoundingModeRTE", 32))
    report = refimpl.bound("2 * round_even(x)", kernel=path, range="1:99", count=500)
    assert report.passed
    assert [(x.kind, x.line) for x in report.lines] == [
        (kind, line_of(tmp_path / "kernel.comp", "float n")) for kind in kinds
    ]


def test_a_suite_is_refused():
    with pytest.raises(InputError, match="is a suite"):
        refimpl.bound(ROOT / "examples/kernels.toml")


def test_a_value_that_is_used_twice_errs_once():
    quotient = bound("tanh", "vulkan", "(exp(2 * x) - 1) / (exp(2 * x) + 1)", range="5:40")
    assert quotient.max_ulp > 100  # two calls may err in two ways
    report = refimpl.bound(
        "tanh", kernel=ROOT / "examples/naive_tanh.comp", range="5:40", count=999
    )
    assert report.max_ulp < 12


@pytest.mark.parametrize("whole", ["round(x * 1.442695)", "x * 1.442695 + 12582912.0 - 12582912.0"])
def test_a_range_reduction_is_undone_by_the_same_whole_number(tmp_path, whole):
    body = f"""precise float n = {whole};
        float r = x - n * 0.693359375 + n * 2.12194440e-4;
        outputs[i] = intBitsToFloat(floatBitsToInt(exp(r)) + (int(n) << 23));"""
    x = np.float32(np.log(2) * np.arange(-60, 60, 0.5))
    assert refimpl.bound("exp", kernel=write(tmp_path, ".comp", body), inputs=x, rule="ulp:16")


def test_precise_and_float_controls_bind(tmp_path):
    x, op = 1 + 2**-12, "x * x - 1"  # the square is a tie

    def of(qualifier, *controls):
        path = write(tmp_path, ".comp", f"{qualifier} float y = x * x - 1.0; outputs[i] = y;")
        return ends(with_controls(path, *controls), x, op)

    assert of("precise") == (-1024, 1024)
    assert of("", ("RoundingModeRTE", 32)) == (-1024, 0)
    assert of("precise", ("RoundingModeRTE", 32)) == (-1024, -1024)
    path = write(tmp_path, ".comp", "outputs[i] = x + x;")
    tiny = {"inputs": np.float32([1e-40]), "rule": "ulp:0"}
    assert not refimpl.bound("x + x", kernel=path, **tiny)
    assert refimpl.bound("x + x", kernel=with_controls(path, ("DenormPreserve", 32)), **tiny)


def test_opencl_fuses_unless_that_is_turned_off(tmp_path):
    body, x = "float p = x * x; outputs[i] = p - 1;", 1 + 2**-12
    assert ends(write(tmp_path, ".cl", body), x, "x * x - 1") == (-1024, 0)
    path = write(tmp_path, ".cl", body, functions="#pragma OPENCL FP_CONTRACT OFF")
    assert ends(path, x, "x * x - 1") == (-1024, -1024)


def test_a_permitted_flush_hides_no_wrong_result():
    options = {"range": "1e-42:1e-39", "rule": "ulp:4", "allow_flush": True}
    assert bound("copy", "opencl", "x * 1", **options).passed
    assert not bound("copy", "opencl", "fmin(x, x * 0.5f + fabs(sin(x) - x) * 1e6f)", **options)


def test_only_vulkan_leaves_infinities_unjudged():
    inputs = {"inputs": np.float32([np.inf, 1]), "count": None, "rule": "ulp:4"}
    vulkan, opencl = (bound("copy", api, "x - x + x", **inputs) for api in SUFFIXES)
    assert (vulkan.passed, vulkan.unjudged) == (True, 1)
    assert (opencl.failed, opencl.worst_case.kind) == (1, "unexpected-nan")


@pytest.mark.parametrize(
    ("dtype", "compute", "rule"), [("f16", None, "ulp:16"), ("bf16", "f32", "ulp:0.51")]
)
def test_packed_16_bit_values_are_bounded_for_every_input(dtype, compute, rule):
    options = {"dtype": dtype, "compute": compute, "count": None, "range": "-2:2"}
    report = bound("sigmoid", "vulkan", "V(1) / (V(1) + exp(-x))", rule=rule, **options)
    assert report.passed and report.bound["every_input"]


def test_a_users_own_packing_is_followed(tmp_path):
    body = """vec2 v = exp(vec2(uintBitsToFloat(x << 16), uintBitsToFloat(x & 0xffff0000u))) - 1.0;
        outputs[i] = floatBitsToUint(v.x) >> 16 | floatBitsToUint(v.y) & 0xffff0000u;"""
    path = write(tmp_path, ".comp", body, type="uint")
    options = {"dtype": "bf16", "width": 2, "range": "-1:1", "count": 4096}
    assert refimpl.bound("expm1", kernel=path, rule="ulp:1.1,abs:1e-6", **options).passed
    assert not refimpl.bound("expm1", kernel=path, rule="ulp:0.6,abs:1e-6", **options).passed


def test_a_fault_of_memory_fails_as_on_the_interpreter(tmp_path):
    path = write(tmp_path, ".cl", "outputs[i] = inputs[i + 1];")
    assert [x.kind for x in refimpl.bound("copy", kernel=path, count=64).faults] == [
        "out-of-bounds"
    ]
    report = refimpl.bound(
        "copy", kernel=write(tmp_path, ".cl", "if (i) outputs[i] = x;"), count=64
    )
    assert (report.failed, report.worst_case.kind) == (1, "never-written")


def test_a_loop_whose_count_is_uncertain_stops_with_its_line(tmp_path):
    path = write(
        tmp_path, ".comp", "float t = sin(x);\nwhile (t > 0.5)\nt *= 0.5;\noutputs[i] = t;"
    )
    line = line_of(path, "while")
    with pytest.raises(DeviceError, match=f"20,000 steps in the loop at kernel.comp:{line},"):
        refimpl.bound("sin", kernel=path, inputs=np.float32([1, 9]), step_limit=20_000)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "needs a kernel's source"),
        ({"expr": "x"}, "give --api"),
        ({"expr": "x", "api": "metal"}, "unknown API"),
        ({"kernel": ROOT / "examples/naive_tanh.comp", "api": "opencl"}, "its API is vulkan"),
        ({"kernel": ROOT / "examples/triton_silu.ptx"}, "is CUDA"),
        ({"expr": "x", "api": "vulkan", "rule": "monotonic"}, "cannot apply it"),
        ({"expr": "x", "api": "vulkan", "rule": "conformant"}, "use it in run"),
        ({"expr": "x", "api": "vulkan", "model": "libclc"}, "means nothing to bound"),
    ],
)
def test_what_cannot_be_bounded_is_refused(options, words):
    need_compiler(".comp")
    with pytest.raises(InputError, match=words):
        refimpl.bound("tanh", count=64, **options)


def test_the_command_gives_json_and_a_page(tmp_path):
    need_compiler(".comp")
    need_module("matplotlib")
    path = write(tmp_path, ".comp", "outputs[i] = x < 9.0 ? exp(x) : x; // <b>&")
    ending = cli(
        "bound", "exp", "--kernel", path, "--count=512", "--json", "--html", tmp_path / "p"
    )
    data, page = ending.json, (tmp_path / "p").read_text()
    assert ending.code == 1
    assert (data["bound"]["api"], data["bound"]["every_input"]) == ("vulkan", False)
    assert data["lines"][0]["line"] == data["explanations"][0]["line"] == line_of(path, "exp")
    assert "reordering" in data["bound"]["not_modelled"][0]
    assert re.search('<img alt="The band', page) and "// &lt;b&gt;&amp;" in page
