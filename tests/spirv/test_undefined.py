"""An undefined result fails the outputs that depend on it, and nothing else."""

import numpy as np
import pytest

import refimpl
from devices import LAVAPIPE, POCL
from interpreting import line_of, outputs, run, write
from refimpl.api.generate import generate_with_notes
from refimpl.errors import RefimplError
from support import assert_same_bits

X = np.float32([3, 0.5, 0, -0.5, -3, 1] + [0.25] * 10)
SQUARE = "outputs[i] = pow(x, 2.0); // here"


def undefined_at(path, x=X, **options):
    outcome = run(path, x, **options)
    for fault in outcome.faults:
        assert (fault.kind, fault.line) == ("undefined", line_of(path, "// here"))
    marked = x[np.isnan(outcome.output)].tolist()
    assert sum(fault.count for fault in outcome.faults) == len(marked)
    return marked


@pytest.mark.parametrize(
    ("suffix", "expression", "inputs"),
    [
        (".comp", "pow(x, 3.0)", [-0.5, -3]),
        (".comp", "pow(abs(x), -1.0)", [0]),
        (".comp", "sqrt(x)", [-0.5, -3]),
        (".comp", "inversesqrt(x)", [0, -0.5, -3]),
        (".comp", "exp(log(x))", [0, -0.5, -3]),
        (".comp", "log2(x)", [0, -0.5, -3]),
        (".comp", "asin(x)", [3, -3]),
        (".comp", "acos(x)", [3, -3]),
        (".comp", "acosh(x + 1.0)", [-0.5, -3]),
        (".comp", "atanh(x)", [3, -3, 1]),
        (".comp", "atan(x, x)", [0]),
        (".comp", "mod(1.0, x)", [0]),
        (".comp", "clamp(0.0, x, 1.0)", [3]),
        (".comp", "smoothstep(x, 1.0, 0.7)", [3, 1]),
        (".comp", "min(x / x, 1.0)", [0]),
        (".comp", "clamp(x / x, 0.0, 1.0)", [0]),
        (".comp", "ldexp(1e-30, int(x * 50.0))", [3]),
        (".comp", "float(int(x * 1e9))", [3, -3]),
        (".comp", "float(uint(x))", [-3]),
        (".comp", "float(1 << int(x * 11.0))", [3, -0.5, -3]),
        (".comp", "float(int(x) % 2)", [-3]),
        (".comp", "float(clamp(0, int(x), 1))", [3]),
        (".comp", "float(bitfieldExtract(77u, int(abs(x)), 30))", [3, -3]),
        (".comp", "log(x) > 0.0 ? exp(x) : sin(x)", [0, -0.5, -3]),
        (".cl", "clamp(0.0f, x, 1.0f)", [3]),
        (".cl", "(int)(x * 1e9f)", [3, -3]),
        (".cl", "INT_MIN / (int)(x - 2.0f - (x > 2.0f) * 9.0f)", [0.5, 1] + [0.25] * 10),
        (".cl", "convert_int_sat(x * 1e9f) + pow(x, 3.0f) + atan2(x, x)", []),
    ],
)
def test_each_undefined_result(tmp_path, suffix, expression, inputs):
    assert undefined_at(write(tmp_path, suffix, f"outputs[i] = {expression}; // here")) == inputs


@pytest.mark.parametrize(
    ("body", "inputs"),
    [
        ("outputs[i] = x > 0.0 ? t : x;", []),
        ("outputs[i] = mix(x, t, x > 0.0);", []),
        ("if (t > 5.0) t = 5.0; outputs[i] = x > 0.0 ? t : x;", []),
        ("outputs[i] = t; if (x < 0.0) outputs[i] = x;", []),
        ("outputs[i] = unpackHalf2x16(packHalf2x16(vec2(t, x))).y;", []),
        ("uint n = uint(abs(int(t))); while (n > 0u) n--; outputs[i] = x;", []),
        ("outputs[i] = mix(x, t, step(0.0, x));", [-0.5, -3]),
        ("outputs[i] = t; outputs[i] *= 2.0;", [-0.5, -3]),
        ("outputs[i] = x; if (t > 100.0) outputs[i] = 7.0;", [-0.5, -3]),
        ("float a[2]; a[0] = a[1] = x; a[i & 1] = t; outputs[i] = a[0];", [-3]),
    ],
)
def test_only_what_an_output_depends_on_counts(tmp_path, body, inputs):
    path = write(tmp_path, ".comp", f"float t = pow(x, 3.0); // here\n{body}")
    assert undefined_at(path, step_limit=10_000) == inputs


def test_the_line_is_that_of_the_result_which_was_used(tmp_path):
    body = "float t = sqrt(x);\nfloat u = asin(x); // here\noutputs[i] = x > 0.0 ? t + u : x;"
    assert undefined_at(write(tmp_path, ".comp", body)) == [3]


def test_a_driver_really_returns_something_else_there(tmp_path):
    path = write(tmp_path, ".comp", "outputs[i] = pow(x, 3.0); // here")
    real = run(path, X, on=LAVAPIPE).output
    assert undefined_at(path) == X[~np.isclose(real, X**3)].tolist()


@pytest.mark.parametrize("op", ["log", "sqrt", "atanh"])
def test_where_the_true_value_is_not_finite_it_is_no_failure(tmp_path, op):
    path = write(tmp_path, ".comp", f"outputs[i] = {op}(x);")
    report = refimpl.run(op, device="interp", kernel=path, count=2000)
    assert (report.passed, report.faults) == (True, ())


def test_a_run_its_dump_and_a_sweep_agree(tmp_path):
    path, dump = write(tmp_path, ".comp", SQUARE), tmp_path / "y.bin"
    for report in (
        refimpl.run("square", device="interp", kernel=path, inputs=X, output=dump),
        refimpl.compare("square", X, dump),
        refimpl.sweep("square", device="interp", kernel=path, range="-1.0000001:-1", jobs=1),
    ):
        assert (report.passed, report.failed) == (False, 2)
        assert [(f.kind, f.line) for f in report.faults] == [("undefined", line_of(path, "here"))]


def test_where_the_rule_does_not_judge_it_is_a_note(tmp_path):
    """Vulkan bounds sin only within [-pi, pi]."""
    path = write(tmp_path, ".comp", "outputs[i] = sin(x) + 0.0 * sqrt(4.0 - x);")
    x, dump = np.float32([1, 5]), tmp_path / "y.npy"
    for report in (
        refimpl.run("sin", device="interp", kernel=path, inputs=x, output=dump, rule="vulkan"),
        refimpl.compare("sin", x, dump, rule="vulkan"),
    ):
        assert (report.passed, report.faults) == (True, ())
        assert any("sqrt(x) for x < 0" in note for note in report.notes)
    assert refimpl.sweep(
        "sin", device="interp", kernel=path, range="3.1:4.1", rule="vulkan", jobs=1
    ).passed
    assert refimpl.compare("sin", x, dump, rule="ulp:4").faults[0].kind == "undefined"


def test_a_comparison_and_a_strided_layout(tmp_path):
    path = write(tmp_path, ".comp", SQUARE)
    layout = refimpl.Layout([2, 8], strides=[12, 1], padding="ignore")
    assert refimpl.run("square", device="interp", kernel=path, inputs=X, layout=layout).failed == 2
    options = {"device": "interp:glsl", "inputs": (X, np.float32(0.75))}
    assert refimpl.run("less", expr="pow(a, 1.0) < b", **options).failed == 2


def test_it_never_blocks_goldens_and_a_trace_marks_it(tmp_path):
    path = write(tmp_path, ".comp", SQUARE)
    vectors, (note,) = generate_with_notes("square", None, False, {"kernel": path, "inputs": X})
    assert_same_bits(vectors.expected, X * X)
    assert note.startswith(f"kernel.comp:{line_of(path, 'here')}: pow(x, y) for x < 0 is undefined")
    trace = refimpl.trace(path, -2.0)
    assert (trace.first.name, trace.first.event, trace.faults) == ("pow", "undefined", ())
    assert refimpl.trace(path, 2.0).first is None


@pytest.mark.parametrize("operator", ["/", "%"])
@pytest.mark.parametrize(("a", "b"), [("x", "x"), ("INT_MIN", "(x == 0 ? -1 : x)")])
def test_opencl_c_may_discard_an_integer_division(tmp_path, operator, a, b):
    body = f"int q = {a} {operator} {b}; outputs[i] = x == 0 ? 7 : q;"
    path, x = write(tmp_path, ".cl", body, type="int"), np.int32([5, 0, -9])
    assert_same_bits(outputs(path, x), outputs(path, x, on=POCL))
    assert refimpl.load_kernel(path)(x)[1] == 7


def test_a_division_by_zero_that_is_used_still_gives_no_goldens(tmp_path):
    path = write(tmp_path, ".cl", "int q = 5 / (int)x; // here\noutputs[i] = q > 3 ? x : 1;")
    with pytest.raises(RefimplError, match=rf"cl:{line_of(path, 'here')}: invocation 1 divides"):
        refimpl.load_kernel(path)(X)
    assert [fault.kind for fault in refimpl.trace(path, 0.5).faults] == ["division-by-zero"]
    path.write_text("int f(int x) { return 5 % x; }")
    with pytest.raises(RefimplError, match="invocation 1 divides"):
        refimpl.load_kernel(path)(np.int32([2, 0]))


def test_an_output_that_takes_two_undefined_values_to_change_names_one_of_those(tmp_path):
    """The logarithm is met first, but the output never depends on it."""
    body = """float unused = log(x);
        float a = sqrt(x); // here
        float b = asin(x);
        outputs[i] = x > 5.0 ? unused : (a == 1000.0 && b == 1000.0 ? 1.0 : 2.0);"""
    x = np.float32([-3, 6] + [0.25] * 14)
    assert undefined_at(write(tmp_path, ".comp", body), x) == [-3]
