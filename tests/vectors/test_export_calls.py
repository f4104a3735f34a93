"""Exports of sets with several operands, parameters, other types and layouts of their own."""

import csv
import json
import subprocess

import numpy as np
import pytest

import refimpl
from exports import (
    CHECKER,
    STRICT_C,
    assert_agrees_with_the_judge,
    exported,
    run_on_host,
    table_accepts,
)
from refimpl import InputError, Layout
from refimpl.arithmetic import narrow
from refimpl.bits import as_uint
from refimpl.exporting.table import UNJUDGED
from refimpl.formats import F16
from refimpl.layout import poison
from support import assert_same_bits, need_programs

QUANTIZED = {"out_dtype": "u8", "params": {"scale": 0.05, "zero_point": 3}}
BROADCAST = Layout(
    (3, 4, 5),
    strides=(24, 6, 1),
    operands=[Layout((3, 4, 5), strides=(1, 3, 12), offset=2), Layout((4, 1)), Layout((5,))],
)


@pytest.mark.parametrize(
    ("op", "made", "options"),
    [
        ("fma", {}, {"rule": "ulp:1", "allow_flush": True}),
        ("div", {"dtype": "f16"}, {"rule": "vulkan"}),
        ("pow", {}, {"rule": "opencl"}),
        ("fmin", {}, {"rule": "opencl"}),
        ("mul", {"dtype": "f8e4m3"}, {"rule": "ulp:1", "allow_flush": True}),
        ("exp", {"dtype": "f8e5m2"}, {}),
        ("add", {"dtype": "i8"}, {}),
        ("mul", {"dtype": "i8", "out_dtype": "i16"}, {"rule": "ulp:2"}),
        ("less", {"out_dtype": "f16"}, {}),
        ("cast", {"out_dtype": "f8e4m3"}, {"rule": "ulp:1"}),
        ("cast", {"out_dtype": "i32", "params": {"rounding": "rtz"}}, {}),
        ("cast", {"out_dtype": "i8"}, {"rule": "bits"}),
        ("quantize", QUANTIZED, {"rule": "ulp:1"}),
        ("dequantize", {"dtype": "i8", "params": {"scale": 0.1, "zero_point": 1}}, {}),
        ("tanh", {"dtype": "f16", "out_dtype": "f64"}, {"rule": "ulp:3"}),
        ("k * tanh(x / k)", {"params": {"k": 30}}, {"rule": "ulp:2", "allow_flush": True}),
        ("exp", {"inputs": [-3, 0.5, 1, 7], "range": "0:2"}, {}),
        ("gelu", {}, {"rule": "inference"}),
        ("swiglu", {"dtype": "bf16"}, {"rule": "inference"}),
        ("exp", {"dtype": "f8e4m3"}, {"rule": "inference"}),
        ("sigmoid", {}, {"rule": "in-range"}),
        ("atan2", {"dtype": "f16"}, {"rule": ["in-range", "ulp:8"]}),
        ("exp", {"dtype": "f16"}, {"rule": "rel:0.01,abs:1e-4"}),
        ("hypot", {"dtype": "f64"}, {"rule": "ulp:1,rel:1e-9"}),
    ],
    ids=str,
)
def test_ranges_end_exactly_where_the_judge_changes_its_verdict(tmp_path, op, made, options):
    vectors = refimpl.generate(op, **({} if "inputs" in made else {"count": 300}), **made)
    assert_agrees_with_the_judge(vectors, tmp_path, options)


def test_ranges_for_flushed_operands_agree_on_every_output(tmp_path):
    bits = np.random.default_rng(0).choice([0x01, 0x02, 0x83, 0x04, 0x1D, 0x4A, 0xC4], (3, 150))
    options = {"rule": "ulp:1", "allow_flush": True}
    vectors = refimpl.generate("fma", inputs=tuple(bits.astype(np.uint8)), dtype="f8e5m2")
    assert_agrees_with_the_judge(vectors, tmp_path, options, everywhere=True)


@pytest.mark.parametrize("rule", ["monotonic", "consistent"])
def test_a_rule_about_several_elements_is_refused(tmp_path, rule):
    with pytest.raises(InputError, match=f"rule {rule} compares outputs with one another"):
        exported(refimpl.generate("tanh", count=9), tmp_path, rule=["ulp:4", rule])
    assert not list(tmp_path.iterdir())


def test_an_integer_has_a_tolerance_and_nan_has_no_integer(tmp_path):
    vectors = refimpl.generate("cast", inputs=[2.25, np.nan, 300, -128], out_dtype="i8")
    table = exported(vectors, tmp_path, rule="ulp:1")
    assert table["low"].view(np.int8).tolist() == [2, -128, -128, -128]
    assert table["high"].view(np.int8).tolist() == [3, 127, 127, -127]
    assert table["flags"].tolist() == [0, UNJUDGED, UNJUDGED, 0]
    about = json.loads(str(table["about"]))
    assert (table["format"], about["output_type"], about["params"]["rounding"]) == (2, "i8", "rte")


def test_text_formats_spread_the_operands_and_hold_the_widest_type(tmp_path):
    vectors = refimpl.generate("fma", dtype="f16", out_dtype="f32", layout=BROADCAST)
    table = exported(vectors, tmp_path)
    for number, elements in enumerate(BROADCAST.views(vectors.inputs)):
        assert_same_bits(table[f"operand{number}"], vectors.inputs[number])
        assert_same_bits(BROADCAST.view(table[f"input{number}"]), elements)
    (path,) = refimpl.export(vectors, tmp_path / "v.csv", format="csv")
    rows = list(csv.DictReader(path.read_text().splitlines()))
    assert [int(row["input2"], 0) for row in rows] == table["input2"].tolist()
    decimals = narrow(np.array([float(row["input1_value"]) for row in rows]), F16)
    assert_same_bits(decimals, table["input1"].view(np.float16), any_nan=True)
    (path,) = refimpl.export(vectors, tmp_path / "v.hex", format="hex")
    words = [line.split() for line in path.read_text().splitlines() if not line.startswith("//")]
    assert {len(word) for row in words for word in row} == {8}
    assert [int(row[3], 16) for row in words] == table["expected"].tolist()


@pytest.mark.parametrize("out", ["f8e4m3", "f8e5m2", "i8", "u8", "i16"])
def test_the_header_checks_each_type_in_c(tmp_path, out):
    need_programs("gcc")
    vectors = refimpl.generate("cast", out_dtype=out, count=90)
    fmt, places = vectors.output, np.arange(90)
    refimpl.export(vectors, tmp_path, format="c", prefix="my", rule="ulp:1")
    (tmp_path / "main.c").write_text(CHECKER)
    subprocess.run(["gcc", *STRICT_C, "main.c"], cwd=tmp_path, check=True)
    outputs = [fmt.from_bits(as_uint(vectors.expected) + step) for step in range(256)]
    stdin = b"".join(output.tobytes() for output in outputs)
    done = subprocess.run([tmp_path / "a.out"], input=stdin, capture_output=True, check=True)
    prepared, *verdicts = ([*map(int, line.split())] for line in done.stdout.splitlines())
    assert prepared == as_uint(poison(fmt, places)).tolist()
    table = exported(vectors, tmp_path, rule="ulp:1")
    for output, (_, *each) in zip(outputs, verdicts, strict=True):
        assert each == table_accepts(table, fmt, places, output).tolist()


def kernel(types, expression):
    *inputs, output = types.split()
    operands = "".join(f"const {t} *{name}, " for t, name in zip(inputs, "abc", strict=False))
    return f"""#include <math.h>
        #include "v.h"
        void kernel({operands}{output} *y, int n) {{ while (n--) y[n] = {expression}; }}"""


SELF_CHECK = """
#include <stdio.h>
#include "v.h"
int main(void) {
    static refimpl_bits y[REFIMPL_SIZE];
    if (fread(y, sizeof y, 1, stdin) == 1) printf("%d", (int)refimpl_failures(y, NULL));
    return 0;
}
"""
QUANTIZE = """(uint8_t)fminf(
    fmaxf({}(a[n] / (float)REFIMPL_PARAM_scale) + REFIMPL_PARAM_zero_point, 0), 255)"""
FMA = ("float float float float", "fmaf(a[n], b[n], c[n])", "fmaf(a[n], c[n], b[n])")
IN_PLACE = Layout((4, 6), in_place=True, operands=[Layout((4, 6)), Layout((4, 1))])


@pytest.mark.parametrize(
    ("op", "made", "types", "right", "wrong"),
    [
        ("fma", {"count": 100}, *FMA),
        ("fma", {"layout": BROADCAST}, *FMA),
        (
            "fma",
            {"layout": Layout((4, 5), strides=(1, 4), operands=[Layout((5,))] * 3)},
            *FMA[:2],
            "a[n] + b[n] + c[n]",
        ),
        ("sub", {"layout": IN_PLACE}, "float float float", "a[n] - b[n]", "b[n] - a[n]"),
        (
            "quantize",
            QUANTIZED | {"count": 2000},
            "float uint8_t",
            *map(QUANTIZE.format, ("rintf", "roundf")),
        ),
        (
            "mul",
            {"dtype": "i8", "out_dtype": "i16", "count": 500},
            "int8_t int8_t int16_t",
            "(int16_t)(a[n] * b[n])",
            "(int8_t)(a[n] * b[n])",
        ),
        ("neg", {"dtype": "f8e4m3", "count": 256}, "uint8_t uint8_t", "a[n] ^ 0x80", "a[n] | 0x80"),
    ],
)
def test_the_runner_and_the_header_agree_with_diff(tmp_path, op, made, types, right, wrong):
    vectors = refimpl.generate(op, **made)
    for expression in (right, wrong):
        folder = tmp_path / str(expression is right)
        folder.mkdir()
        assert run_on_host(folder, vectors, kernel(types, expression)).returncode == 0
        report = refimpl.diff(folder / "set", folder / "y.bin")
        assert report.passed == (expression is right)
        (folder / "check.c").write_text(SELF_CHECK)
        subprocess.run(["gcc", *STRICT_C, "check.c", "-o", "check"], cwd=folder, check=True)
        dump = (folder / "y.bin").read_bytes()
        done = subprocess.run([folder / "check"], input=dump, capture_output=True, check=True)
        assert int(done.stdout) == report.failed


def test_a_formula_stays_a_comment_and_its_parameters_are_constants(tmp_path):
    need_programs("gcc")
    formula = "minimum(x * k, K) // 2 ** 3"
    vectors = refimpl.generate(formula, params={"k": -0.1, "K": "inf"}, count=5)
    header, runner = refimpl.export(vectors, tmp_path, format="c")
    assert not set("*/") & set(header.read_text().splitlines()[1][3:])
    about = json.loads(header.read_text().splitlines()[1].removeprefix(" * "))
    assert (about["op"], about["params"]) == (vectors.op.name, {"k": "-0.1", "K": "inf"})
    subprocess.run(["gcc", *STRICT_C, "-fsyntax-only", "-include", header, runner], check=True)
    main = "int main(void) { return !(REFIMPL_PARAM_k == -0.1f && REFIMPL_PARAM_K > 1e308); }"
    (tmp_path / "main.c").write_text(main)
    subprocess.run(["gcc", *STRICT_C, "-include", header, "main.c"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True)
