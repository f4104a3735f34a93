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
    judge_says,
    run_on_host,
    table_accepts,
)
from refimpl import InputError, Layout
from refimpl.bits import as_uint
from refimpl.exporting.table import PADDING
from refimpl.judge import FIRST_FAILURE
from refimpl.layout import poison
from refimpl.vectors.dumps.reading import read_dump
from refimpl_cli.main import invoke
from support import ROOT, assert_same_bits, need_programs

PADDED = Layout((7, 11), strides=(13, 1), offset=3)


CASES = [
    ("tanh", {"model": "libclc"}, {}),
    ("exp", {"model": "acl-neon", "layout": Layout((20, 7))}, {}),
    ("exp", {}, {"rule": "opencl", "allow_flush": True}),
    ("tanh", {}, {"rule": "vulkan"}),
    ("log", {}, {"rule": ["vulkan", "ulp:2"], "allow_flush": True}),
    ("tan", {}, {"rule": "opencl-relaxed"}),
    ("reciprocal", {}, {"rule": "opencl", "allow_flush": True}),
    ("round_away", {}, {"rule": "vulkan"}),
    ("gelu", {}, {"rule": "ulp:2.5,abs:1e-6"}),
    ("sqrt", {"dtype": "f64"}, {"rule": "ulp:1", "allow_flush": True}),
    ("sin", {"dtype": "f16", "compute": "f32"}, {"rule": "vulkan"}),
    ("less", {"model": "nnacl"}, {"rule": "ulp:0", "allow_flush": True}),
    ("neg", {"dtype": "i32"}, {}),
]


@pytest.mark.parametrize(("op", "made", "options"), CASES, ids=str)
def test_ranges_end_exactly_where_the_judge_changes_its_verdict(tmp_path, op, made, options):
    vectors = refimpl.generate(op, **({} if "layout" in made else {"count": 700}), **made)
    assert_agrees_with_the_judge(vectors, tmp_path, options)


@pytest.mark.parametrize(
    ("op", "rule"), [("exp", "opencl"), ("sqrt", "ulp:3"), ("square", "vulkan"), ("cos", "vulkan")]
)
def test_ranges_agree_with_the_judge_on_every_f16_output(tmp_path, op, rule):
    bits = [0x0001, 0x0003, 0x83FF, 0x0400, 0x8000, 0x1FFF, 0x498C, 0xCC55, 0x7C00, 0x7E00]
    vectors = refimpl.generate(op, inputs=np.array(bits, np.uint16).view(np.float16))
    options = {"rule": rule, "allow_flush": True}
    lanes, output = np.divmod(np.arange(len(bits) << 16), 1 << 16)
    output = vectors.output.from_bits(output)
    passes = (judge_says(vectors, options, lanes, output) < FIRST_FAILURE).all(axis=0)
    table = exported(vectors, tmp_path, **options)
    assert (table_accepts(table, vectors.output, lanes, output) == passes).all()


def test_hex_and_csv_hold_the_same_table_and_read_back(tmp_path):
    vectors = refimpl.generate("exp", layout=PADDED)
    options = {"rule": "opencl", "allow_flush": True}
    table = exported(vectors, tmp_path, **options)
    assert table["format"] == json.loads(str(table["about"]))["format"] == 1
    assert ((table["flags"] == PADDING) == PADDED.is_padding(np.arange(PADDED.size))).all()
    names = [name for name in table if name not in ("format", "about")]

    (path,) = refimpl.export(vectors, tmp_path / "v.csv", format="csv", **options)
    rows = list(csv.DictReader(path.read_text().splitlines()))
    for name in names:
        assert [int(row[name], 0) for row in rows] == table[name].tolist()
    assert_same_bits(read_dump(path, None, role="input").values, vectors.inputs[0])
    decimals = read_dump(path, None, column="expected_value").values
    assert_same_bits(decimals, vectors.expected, any_nan=True)

    (path,) = refimpl.export(vectors, tmp_path / "v.hex", format="hex", **options)
    words = [line.split() for line in path.read_text().splitlines() if not line.startswith("//")]
    for name, column in zip(names, zip(*words, strict=True), strict=True):
        assert [int(word, 16) for word in column] == table[name].tolist()
    assert_same_bits(read_dump(path, None, column="expected").values, vectors.expected)


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        ("exp", "f16"),
        ("exp", "bf16"),
        ("exp", "f32"),
        ("exp", "f64"),
        ("abs", "i32"),
        ("less", "f32"),
    ],
)
def test_the_header_checks_outputs_in_c(tmp_path, op, dtype):
    need_programs("gcc")
    vectors = refimpl.generate(op, dtype=dtype, layout=PADDED)
    options, fmt, places = {"rule": "ulp:2", "allow_flush": True}, vectors.output, np.arange(94)
    refimpl.export(vectors, tmp_path, format="c", prefix="my", **options)
    (tmp_path / "main.c").write_text(CHECKER)
    subprocess.run(["gcc", *STRICT_C, "main.c"], cwd=tmp_path, check=True)

    steps = np.array([0, 1, -2, 3, -3], fmt.sint).view(fmt.uint)
    outputs = [fmt.from_bits(as_uint(vectors.expected) + step) for step in steps]
    stdin = b"".join(output.tobytes() for output in outputs)
    done = subprocess.run([tmp_path / "a.out"], input=stdin, capture_output=True, check=True)
    prepared, *verdicts = ([*map(int, line.split())] for line in done.stdout.splitlines())
    assert prepared == as_uint(poison(fmt, places)).tolist()
    table = exported(vectors, tmp_path, **options)
    for output, (failures, *each) in zip(outputs, verdicts, strict=True):
        assert each == table_accepts(table, fmt, places, output).tolist()
        assert failures == each.count(0)
    assert verdicts[0][0] == 0
    assert verdicts[1][0] >= PADDED.size - PADDED.count


NEGATE = """void kernel(const float *x, float *y, int n)
    {{ int i; for (i = 0; i < {}; i++) y[i] = -x[i]; }}"""


@pytest.mark.parametrize(
    "layout",
    [
        PADDED,
        Layout((2, 3, 5), strides=(16, 5, 1), in_place=True),
        Layout((4, 6), strides=(1, 5)),
        Layout((4, 6), strides=(1, 5), in_place=True),
    ],
)
def test_the_runner_follows_the_layout(tmp_path, layout):
    vectors = refimpl.generate("neg", layout=layout)
    assert run_on_host(tmp_path, vectors, NEGATE.format("n")).returncode == 0
    assert (tmp_path / "y.bin").read_bytes() == vectors.expected.tobytes()


def test_the_runner_takes_two_inputs(tmp_path):
    source = """void kernel(const int *a, const int *b, unsigned char *y, int n)
        { while (n--) y[n] = a[n] < b[n]; }"""
    run_on_host(tmp_path, refimpl.generate("less", dtype="i32", count=500), source)
    assert refimpl.diff(tmp_path / "set", tmp_path / "y.bin").passed


def test_a_forgotten_tail_shows_as_never_written(tmp_path):
    run_on_host(tmp_path, refimpl.generate("neg", count=103), NEGATE.format("n / 4 * 4"))
    report = refimpl.diff(tmp_path / "set", tmp_path / "y.bin")
    assert report.failed == 3
    assert "never written" in refimpl.render_report(report)


def test_the_runner_reports_results_that_depend_on_the_old_output(tmp_path):
    source = "void kernel(const float *x, float *y, int n) { while (n--) y[n] = 0 * y[n] - x[n]; }"
    done = run_on_host(tmp_path, refimpl.generate("neg", count=103), source)
    assert (done.returncode, "held before" in done.stderr) == (1, True)


def test_many_rows_put_each_special_in_the_runners_tail(tmp_path):
    source = """void kernel(const float *x, float *y, int n)
        { for (int i = 0; i < n; i++) y[i] = i >= n / 2 * 2 && x[i] == 1 ? 0 : -x[i]; }"""
    run_on_host(tmp_path, refimpl.generate("neg", layout=Layout([1024, 127])), source)
    assert refimpl.diff(tmp_path / "set", tmp_path / "y.bin").failed


def test_the_runner_reports_overruns_and_bad_files(tmp_path):
    done = run_on_host(tmp_path, refimpl.generate("neg", count=103), NEGATE.format("n + 1"))
    assert (done.returncode, "wrote outside" in done.stderr) == (1, True)
    refimpl.generate("neg", tmp_path / "other", count=104)
    for folder, cause in (("other", "not the size"), ("nowhere", "No such file")):
        command = ["./a.out", folder, "z.bin"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, cause in done.stderr) == (2, True)
    assert not (tmp_path / "z.bin").exists()


@pytest.mark.parametrize(("defines", "code"), [([], 0), (["-DNAIVE"], 1)])
def test_a_neon_kernel_makes_the_round_trip_under_qemu(tmp_path, monkeypatch, defines, code):
    need_programs("aarch64-linux-gnu-gcc", "qemu-aarch64")
    monkeypatch.chdir(tmp_path)
    assert invoke(["generate", "tanh", "--count", "8255", "-o", "set"]) == 0
    assert invoke(["export", "set", "--format", "c", "-o", "board"]) == 0
    sources = ["board/runner.c", ROOT / "examples/neon_tanh.c", "-DREFIMPL_ENTRY=neon_tanh"]
    subprocess.run(["aarch64-linux-gnu-gcc", *STRICT_C, "-static", *sources, *defines], check=True)
    subprocess.run(["qemu-aarch64", "a.out", "set", "y.bin"], check=True)
    report = refimpl.diff("set", "y.bin")
    assert (report.passed, report.unjudged) == (code == 0, 0)
    assert invoke(["diff", "set", "y.bin"]) == code


def test_a_models_name_stays_a_comment(tmp_path):
    need_programs("gcc")

    def model(fp, x):
        return fp.neg(x)

    model.__name__ = model.__qualname__ = "*/\n#error escaped ??/ /* $arrays\n"
    header, runner = refimpl.export(
        refimpl.generate("neg", model=model, count=5), tmp_path, format="c"
    )
    assert "escaped" in header.read_text()
    subprocess.run(["gcc", *STRICT_C, "-fsyntax-only", "-include", header, runner], check=True)


def test_an_export_that_would_accept_anything_is_refused(tmp_path):
    with pytest.raises(InputError, match="promises nothing"):
        exported(refimpl.generate("sin", inputs=[100.0, 200.0]), tmp_path, rule="vulkan")


def test_export_destroys_nothing(tmp_path):
    folder = tmp_path / "set"
    refimpl.generate("neg", folder, count=5)
    (tmp_path / "runner.c").write_text("mine")
    for path, options, cause in (
        (tmp_path, {"format": "c"}, "runner.c exists and is not an export"),
        (folder / "expected.bin", {"format": "hex"}, "belongs to a vector set"),
        (folder, {"format": "csv"}, "is a folder"),
        (tmp_path / "v.h", {"format": "c", "prefix": "a b"}, "C identifier"),
        (tmp_path / "v", {"format": "cvs"}, "Did you mean 'csv'"),
        (tmp_path / "v", {"format": "csv", "rule": "opncl"}, "Did you mean 'opencl'"),
    ):
        with pytest.raises(InputError, match=cause):
            refimpl.export(folder, path, **options)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["runner.c", "set"]
    assert (tmp_path / "runner.c").read_text() == "mine"
    for _ in range(2):  # its own files are replaced
        refimpl.export(folder, folder, format="c")
    assert refimpl.load_set(folder).layout.count == 5
