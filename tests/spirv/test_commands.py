"""trace, generate --kernel and run --device interp, as users call them."""

import hashlib
import json

import numpy as np
import pytest

import refimpl
from commandline import cli
from interpreting import line_of, need_compiler, write
from support import ROOT, assert_same_bits, shared


def example(suffix):
    need_compiler(suffix)
    return ROOT / f"examples/naive_tanh{suffix}"


@pytest.mark.parametrize("suffix", [".cl", ".comp"])
def test_trace_at_50_points_to_the_line_that_overflows(suffix):
    path = example(suffix)
    ending, line = cli("trace", path, "50.0"), line_of(path, "exp(")
    assert ending.code == 0
    assert f"{path.name}:{line}  const float E = exp(" in ending.out
    assert "= inf [0x7f800000]  <-- first overflow" in ending.out
    assert f"first overflow: exp at {path.name}:{line}" in ending.out

    data = cli("trace", path, "50.0", "--json").json
    assert [step["name"] for step in data["steps"]] == ["mul", "exp", "sub", "add", "div"]
    marks = [(mark["event"], mark["step"], mark["line"]) for mark in data["marks"]]
    assert marks == [("overflow", 1, line), ("invalid", 4, line + 1)]
    assert data["steps"][1]["operands"][0]["bits"] == "0x42c80000"
    assert data["result"]["decimal"] == "nan"


@pytest.mark.parametrize(
    ("value", "flags", "event", "name"),
    [
        ("-1e-5", [], "cancellation", "sub"),
        ("-50", ["--subnormals", "flush"], "flush", "exp"),
        ("1e-40", ["--subnormals", "flush"], "flush", "mul"),
        ("50", ["--builtins", "libclc"], "overflow", "exp"),
        ("0x3f000000", [], None, None),
        ("nan", [], None, None),
    ],
)
def test_the_first_mark(value, flags, event, name):
    data = cli("trace", example(".comp"), value, *flags, "--json").json
    marked = [(mark["event"], data["steps"][mark["step"]]["name"]) for mark in data["marks"]]
    assert marked[:1] == ([(event, name)] if event else [])


def test_a_pole_is_not_an_overflow_and_a_vector_is_shown_once(tmp_path):
    path = write(tmp_path, ".cl", "outputs[i] = 1 / (x * x + x);", type="double4")
    result = refimpl.trace(path, 0, arithmetic=refimpl.Arithmetic(mad="unfused"))
    assert [step.name for step in result.steps] == ["mul", "add", "div"]
    assert (result.first.event, result.result.dtype) == ("division-by-zero", np.float64)


def test_trace_takes_a_model_and_an_op():
    data = cli("trace", "tanh", "0.5", "--model", "libclc", "--mad", "unfused", "--json").json
    assert {"mul", "add", "div"} <= {step["name"] for step in data["steps"]}
    assert "libclc" in data["steps"][0]["file"] and "as_uint(x)" in data["steps"][0]["source"]
    unfused = refimpl.Arithmetic(mad="unfused")
    expected = refimpl.evaluate("tanh", np.float32([0.5]), model="libclc", arithmetic=unfused)
    assert int(data["result"]["bits"], 16) == expected.view(np.uint32)[0]
    assert refimpl.trace("exp", 100).first.event == "overflow"
    assert len(refimpl.trace("exp", 1.0, model="acl-neon").steps) > 10

    def halved_square(fp, x):
        square = fp.mul(x, x)
        return fp.div(square, 2)

    first = refimpl.trace("square", 1e30, model=halved_square).first
    assert (first.event, first.source) == ("overflow", "square = fp.mul(x, x)")


def test_trace_takes_an_op_with_an_expression_or_an_interface():
    need_compiler(".cl")
    assert cli("trace", "less", "-1,2", "--expr", "a * a < b").out.count("lt(1, 2)") == 1
    shader = shared("upstream/unaryop.comp")
    by_op = cli("trace", "rsqrt", "4", "--kernel", shader, "--interface", "ncnn", "--json").json
    by_spec = cli("trace", shader, "4", "--interface", "ncnn", "--spec", "0=6", "--json").json
    assert by_op["steps"] == by_spec["steps"]
    assert [step["name"] for step in by_op["steps"]] == ["sqrt", "div"]


def test_exit_codes(tmp_path):
    path = write(tmp_path, ".cl", "float y; if (x > 0) y = x;\nwhile (x > 9) {}\noutputs[i] = y;")
    assert cli("trace", path, "1").code == 0
    ending = cli("trace", path, "-1")
    assert (ending.code, "never initialised" in ending.out) == (1, True)
    ending = cli("trace", path, "10", "--step-limit", "99", "--json")
    assert (ending.code, ending.json["error"]["kind"]) == (3, "step-limit")
    assert (
        cli("generate", "abs", "--kernel", path, "--step-limit", "99", "-o", tmp_path / "s").code
        == 3
    )
    assert not (tmp_path / "s").exists()
    for arguments in (
        [path, "one"],
        [path, "1", "2"],
        [path, "1,2"],
        [path, "1", "--model", "libclc"],
        [path, "1", "--dtype", "f64"],
        [path, "1", "--step-limit", "0"],
        [tmp_path / "absent.cl", "1"],
        ["tanhh", "1"],
        ["tanh", "1", "--entry", "k"],
    ):
        assert cli("trace", *arguments).code == 2, arguments


def test_generate_records_the_kernels_own_bits_and_hash(tmp_path):
    path, folder = example(".cl"), tmp_path / "set"
    assert cli("generate", "tanh", "--kernel", path, "-o", folder).code == 0
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    assert digest in json.dumps(json.loads((folder / "manifest.json").read_text()))
    vectors = refimpl.load_set(folder)
    (x,), fp = vectors.inputs, refimpl.Arithmetic()
    power = refimpl.evaluate("exp", fp.mul(2, x))
    assert_same_bits(vectors.expected, fp.div(fp.sub(power, 1), fp.add(power, 1)))
    on_interp = ["run", folder, "--device", "interp", "--kernel", example(".comp")]
    assert cli(*on_interp, "--rule", "bits").code == 0
    assert cli(*on_interp, "--rule", "ulp:4").code == 1


def test_generate_reports_a_branch_that_no_input_reached(tmp_path):
    path = write(tmp_path, ".comp", "if (x * x < 0) x = 1; // here\noutputs[i] = x;")
    ending = cli("generate", "abs", "--kernel", path, "-o", tmp_path / "set")
    assert f":{line_of(path, '// here')}: the condition was never true" in ending.out + ending.err


def test_ncnns_shader_generates_a_set_that_it_passes(tmp_path):
    need_compiler(".comp")
    shader = ["--kernel", shared("upstream/unaryop.comp"), "--interface", "ncnn"]
    assert cli("generate", "square", *shader, "--blob", "5x3x9", "-o", tmp_path / "s").code == 0
    assert refimpl.load_set(tmp_path / "s").layout.in_place
    assert cli("run", tmp_path / "s", "--device", "interp", *shader).code == 0


def test_run_fails_a_kernel_with_a_fault_though_its_values_are_right(tmp_path):
    path = write(tmp_path, ".cl", "outputs[i] = -x;\noutputs[i + n] = 0; // here")
    ending = cli("run", "neg", "--device", "interp", "--kernel", path, "--count", "100")
    assert ending.code == 1
    assert f"{path.name}:{line_of(path, '// here')}: invocation 0 writes outside" in ending.out


def test_a_loaded_kernel_is_a_model_in_the_library():
    kernel, x = refimpl.load_kernel(example(".comp")), np.float32([0.25, 1, 60])
    y = refimpl.evaluate("tanh", x, model=kernel)
    assert_same_bits(y, kernel(x))
    assert refimpl.compare("tanh", x, y, model=kernel, rule="bits").passed
    assert refimpl.compare("tanh", x, np.tanh(x), model=kernel, rule="bits").failed
