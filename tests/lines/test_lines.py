"""The line at fault in each command, and when none is named."""

from itertools import islice

import numpy as np
import planted_faults
import pytest

import refimpl
from commandline import cli
from devices import LAVAPIPE, POCL, need_device
from interpreting import line_of, need_compiler, saved, write
from refimpl import Layout
from support import ROOT, need_module, shared

pytestmark = pytest.mark.usefixtures("shared_devices")
NAIVE = ROOT / "examples/naive_tanh.cl"


def run(op, device="interp", **options):
    return refimpl.run(op, device=device, explain=True, **{"count": 1024} | options)


def found(report):
    return [(each.kind, each.line) for each in report.lines]


@pytest.mark.parametrize("seed", range(3))
def test_a_planted_fault_gets_no_wrong_line(seed):
    need_compiler(".cl"), need_compiler(".comp"), need_module("cuda.bindings")
    for mutant in islice(planted_faults.mutants(seed), 4):
        first, has_wrong_line = planted_faults.grade(mutant, mutant.run(explain=True).lines)
        assert first in ("right line", "formula-differs") and not has_wrong_line, str(mutant)


def test_failures_are_grouped_by_line_and_the_first_explanation_has_its_own():
    need_compiler(".cl")
    report = run("tanh", need_device(POCL), kernel=NAIVE, range="finite")
    overflow, cancellation = line_of(NAIVE, "E = exp"), line_of(NAIVE, "(E - 1")
    assert found(report) == [("cancellation", cancellation), ("overflow", overflow)]
    first = report.explanations[0]
    assert (first.kind, first.file, first.line) == ("overflow", str(NAIVE), overflow)
    assert f"naive_tanh.cl:{overflow}: exp overflows f32\n    | {first.source}\n" in str(report)


def test_a_sweep_names_the_line():
    need_compiler(".cl")
    report = refimpl.sweep("tanh", device="interp", kernel=NAIVE, range="44.3:44.4", jobs=1)
    assert found(report) == [("overflow", line_of(NAIVE, "E = exp"))]
    assert report.explanations[0].line == report.lines[0].line


def test_explain_names_the_line_of_a_dump(tmp_path):
    need_compiler(".cl")
    x = np.linspace(40, 50, 64, dtype=np.float32)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", np.where(x > 44.36, np.float32("nan"), 1))
    files = ("--input", tmp_path / "x.npy", tmp_path / "y.npy")
    data = cli("explain", "--op=tanh", *files, "--kernel", NAIVE, "--json").json
    assert data["explanations"][0]["line"] == data["lines"][0]["line"] == line_of(NAIVE, "E = exp")


@pytest.mark.parametrize("language", ["glsl", "opencl", "cuda"])
def test_an_expression_has_lines_of_its_own(language):
    need_compiler(".cl"), need_compiler(".comp"), need_module("cuda.bindings")
    report = run("expm1", f"interp:{language}", expr="2.0f * 0.5f *\n(exp(x) - 1.0f)", range="-1:1")
    first = report.lines[0]
    assert (first.kind, first.file, first.line) == ("cancellation", "<expr>", 2)
    assert first.source == "(exp(x) - 1.0f)"


def test_a_line_may_be_in_a_header(tmp_path):
    header = saved(tmp_path, "f.h", "float f(float x) {\n  return x * x;\n}\n")
    path = write(tmp_path, ".cl", "outputs[i] = sqrt(f(x));", functions='#include "f.h"')
    first = run("abs", kernel=path, range="1:1e30").lines[0]
    assert (first.kind, first.file, first.line) == ("overflow", str(header), 2)


def test_a_product_that_is_fused_keeps_its_own_line(tmp_path):
    path = write(tmp_path, ".comp", "float s = x * x;\nfloat t = s + 1.0;\noutputs[i] = sqrt(t);")
    report = run("hypot(x, 1)", kernel=path, range="1:1e30")
    assert found(report) == [("overflow", line_of(path, "x * x"))]


def test_only_the_tail_is_blamed_if_only_it_is_wrong(tmp_path):
    body = "if (i < n - n % 4) outputs[i] = expm1(x);\nelse outputs[i] = exp(x) - 1;"
    path = write(tmp_path, ".cl", body)
    x = np.full(23, 1e-5, np.float32)
    report = run("expm1", kernel=path, inputs=x, count=None, layout=Layout([23], in_place=True))
    assert found(report) == [("cancellation", line_of(path, "else"))]


def test_mediump_is_blamed_where_it_overflows():
    need_compiler(".comp")
    path = shared("cases/mediump_pade.comp")
    report = run("tanh", kernel=path, compute="f16", rule="abs:1e-3", range="-9:9")
    assert found(report)[0] == ("overflow", line_of(path, "float p ="))


def test_another_formula_has_no_line(tmp_path):
    path = write(tmp_path, ".comp", "float e = exp(-1.7 * x);\noutputs[i] = 1.0 / (1.0 + e);")
    report = run("sigmoid", kernel=path, range="-9:9")
    assert found(report) == [("formula-differs", None)]
    assert [each.line for each in report.explanations] == [None]


def test_roundings_that_only_add_up_have_no_line():
    need_compiler(".cl")
    report = run("x ** 3", expr="x * x * x", range="1:2", rule="ulp:0")
    assert found(report) == [("rounded-steps", None)]


def test_a_failure_on_the_driver_alone_has_no_line():
    need_compiler(".cl")
    report = run("tanh", need_device(LAVAPIPE), expr="tanh(x)", range="0.01:0.1")
    assert found(report) == [("within-rights", None)]
    report = run("tanh", need_device(POCL), expr="tanh(x)", rule="opencl")
    assert found(report) == [("driver-fault", None)]


def test_a_fault_of_memory_is_not_put_down_to_arithmetic(tmp_path):
    report = run("exp", kernel=write(tmp_path, ".cl", "outputs[i] = exp(inputs[i + 1]);"))
    assert report.faults and not report.lines


def test_a_kernel_that_the_interpreter_refuses_still_gets_its_verdict(tmp_path):
    path = write(tmp_path, ".comp", "barrier(); outputs[i] = x;")
    report = run("exp", need_device(LAVAPIPE), kernel=path)
    assert report.failed and not report.lines
    assert any(
        note.startswith("No line is named") and "barrier" in note.lower() for note in report.notes
    )


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("float y;\nif (x > 0.0f) y = x;\noutputs[i] = y + 1.0f;", "uninitialised"),
        ("float t[2] = {1.0f, 2.0f};\noutputs[i] = t[(int)x & 3];", "out-of-bounds"),
    ],
)
def test_a_driver_is_not_blamed_for_what_the_language_forbids(tmp_path, body, kind):
    path, x = write(tmp_path, ".cl", body), np.float32([-2, -1, 0, 1] * 16)
    at = (kind, line_of(path, "outputs[i] ="))
    report = run("exp", need_device(POCL), kernel=path, inputs=x, count=None)
    assert found(report) == [(x.kind, x.line) for x in report.explanations] == [at]
    report = refimpl.compare("copy", x, x * 9, kernel=path, rule="conformant")
    assert found(report) == [at]
    assert (report.passed, report.failed, report.faults[0].kind) == (False, 0, kind)


def test_a_dump_may_be_another_kernels(tmp_path):
    path, x = write(tmp_path, ".cl", "outputs[i] = exp(x);"), np.float32([0, 1])
    (first,) = refimpl.explain("exp", x, np.float32([1, 3]), kernel=path).lines
    assert first.kind == "driver-fault" and "either another kernel" in first.name
    assert "at x = 1 it is 3, where 2.7182813 to 2.7182825 is allowed" in first.evidence


def test_a_reordering_is_the_cause_and_no_line_is_blamed(tmp_path):
    body = """float n = (x * 1.442695 + 12582912.0) - 12582912.0;
        float r = x - n * 0.693359375 + n * 2.12194440e-4;
        outputs[i] = ldexp(exp(r), int(n));"""
    path = write(tmp_path, ".comp", body)
    report = run("exp", need_device(LAVAPIPE), kernel=path, range="1:9", rule="rel:1e-4")
    (first,) = report.explanations
    assert (first.kind, first.line) == ("within-rights", None)
    assert first.evidence.endswith(f"another order at kernel.comp:{line_of(path, 'float n')}")


def test_a_vector_that_is_cut_to_bf16_is_blamed_at_its_store(tmp_path):
    body = """vec2 v = exp(vec2(uintBitsToFloat(x << 16), uintBitsToFloat(x & 0xffff0000u)));
        outputs[i] = floatBitsToUint(v.x) >> 16 | floatBitsToUint(v.y) & 0xffff0000u;"""
    path = write(tmp_path, ".comp", body, type="uint")
    report = run("exp", kernel=path, dtype="bf16", width=2, range="0.5:4", rule="ulp:0.6")
    assert found(report) == [("rounding-mode", line_of(path, ">> 16"))]


def test_a_branch_that_would_mend_a_formula_is_mentioned(tmp_path):
    body = "if (x < 0.5) outputs[i] = x - x * x * x / 3.0;\nelse outputs[i] = tanh(x);"
    path = write(tmp_path, ".comp", body)
    (only,) = run("tanh", kernel=path, range="0.2:1").lines
    assert only.kind == "formula-differs"
    assert f"< 0.5 in kernel.comp:{line_of(path, 'x < 0.5')} goes the other way" in only.evidence


@pytest.mark.parametrize("suffix", [".cl", ".comp"])
@pytest.mark.parametrize(
    ("body", "line", "quoted"),
    [
        ("\n#line 50\nfloat e = exp(x);\noutputs[i] = e - 1.0f;", 51, "outputs[i] = e - 1.0f;"),
        ("\n#line 50\nfloat e = exp(x);\n#line 50\noutputs[i] = e - 1.0f;", 50, ""),
    ],
)
def test_the_quote_follows_a_line_directive(tmp_path, suffix, body, line, quoted):
    first = run("expm1", kernel=write(tmp_path, suffix, body), range="-1:1").lines[0]
    assert (first.line, first.source) == (line, quoted)


def test_an_operator_alone_is_quoted_with_its_operands(tmp_path):
    path = write(tmp_path, ".cl", "outputs[i] =\nexp(x)\n-\n1.0f;")
    assert run("expm1", kernel=path, range="-1:1").lines[0].source == "exp(x) - 1.0f;"


@pytest.mark.parametrize(
    ("op", "expr", "range", "kind"),
    [
        ("log", "__logf(x)", "0.5:2", "approximation"),
        ("tanh", "tanhf(0.5f * (x + x))", "0.5:2", "approximation"),
        ("sqrt", "sqrtf(x)", "-1e-39:1e-39", "subnormals"),
    ],
)
def test_a_fast_instruction_is_blamed_for_its_own_error(op, expr, range, kind):
    need_module("cuda.bindings")
    report = run(
        op, "interp:cuda", expr=expr, range=range, rule="ulp:4", build_options="--use_fast_math"
    )
    assert found(report) == [(kind, 1)]
