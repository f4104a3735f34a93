"""Parameters, output types, ranges and formulas, from the command line and the library to sets."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import refimpl
from commandline import cli
from devices import POCL, need_device
from refimpl import InputError, Layout
from refimpl.formats import BF16, F16, F32
from refimpl.ops import OPS, Call, get_op
from support import ROOT, assert_same_bits

FIXTURE = ROOT / "tests/fixtures/set-format-2"
LINEAR = {"scale": 0.1, "zero_point": 3}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = dict(OPS)
    yield
    OPS.clear()
    OPS.update(before)


def test_a_real_parameter_is_rounded_once_to_the_compute_type():
    # By way of f32 or f64, this would become the tie 1 + 2^-11, and then 1.
    alpha = "1.00048828125000000000001"
    call = Call(get_op("leaky_relu"), F16, params={"alpha": alpha})
    assert call.params == (("alpha", 1 + 2.0**-10),)
    assert call.computed_in(F32).params == (("alpha", 1 + 2.0**-11),)
    (y,) = refimpl.evaluate("leaky_relu", np.float32([-3]))
    assert y == np.float32(-3) * np.float32(0.01)


@pytest.mark.parametrize(
    "value", [2, 2.0, "2", " 0x1p1", np.float16(2), np.array([2.0]), np.int8(2)]
)
def test_a_parameter_is_a_number_or_its_text(value):
    assert refimpl.evaluate("leaky_relu", -3.0, params={"alpha": value}) == -6


def test_the_two_zeros_are_two_parameters():
    results = [refimpl.evaluate("clamp", -1.0, params={"lo": lo, "hi": 1}) for lo in (0.0, -0.0)]
    assert list(map(np.signbit, results)) == [False, True]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("clamp 1 --param lo=0", "needs a value for hi"),
        ("tanh 1 --param alpha=1", "alpha is unused"),
        ("elu 1 --param alhpa=1", "Did you mean 'alpha'"),
        ("elu 1 --param alpha", "NAME=VALUE"),
        ("elu 1 --param alpha=1 --param alpha=2", "twice"),
        ("elu 1 --param alpha=one", "parameter alpha of elu"),
        ("elu 1 --param alpha=nan", "cannot be NaN"),
        ("elu 1 --param alpha=1e6 --dtype f16", "beyond f16"),
        ("clamp 1 --param lo=2 --param hi=1", "lo <= hi"),
        ("cast 1", "--out-dtype"),
        ("cast 1 --out-dtype f8e4m2", "Did you mean 'f8e"),
        ("cast 1 --out-dtype f16 --param rounding=rzt", "Did you mean 'rtz'"),
        ("cast 1 --out-dtype i8 --param saturate=maybe", "true or false"),
        ("quantize 1 --out-dtype u8 --param scale=0 --param zero_point=0", "not 0"),
        ("quantize 1 --out-dtype i8 --param scale=1 --param zero_point=128", "-128 to 127"),
        ("quantize 1 --out-dtype i8 --param scale=1 --param zero_point=0.5", "not an integer"),
        ("add 1", "pairs"),
        ("fma 1,2", "triples"),
        ("x/cap 1", "--param cap=VALUE"),
    ],
)
def test_a_bad_call_is_refused_with_its_cause(line, said):
    ending = cli("eval", *line.split())
    assert (ending.code, ending.out) == (2, "")
    assert said in ending.err


def test_a_formula_may_start_with_a_minus():
    (result,) = cli("eval", "-log2(x)", "8", "--json").json["results"]
    assert result["output"]["decimal"] == "-3"
    assert cli("generate", "-x", "-o", "set", "--count", 9).code == 0


def test_an_output_type_is_reached_by_one_rounding():
    a, b = np.float32([1 + 2**-11]), np.float32([2**-40])
    assert refimpl.evaluate("add", a, b, out_dtype="f16") == 1 + 2**-10
    assert refimpl.evaluate("add", np.int8([100]), np.int8([100]), out_dtype="i16") == 200
    assert refimpl.evaluate("add", np.int8([100]), np.int8([100])) == -56


def test_a_target_is_a_first_op_then_a_set_then_a_newer_op_then_a_formula(tmp_path):
    def target(name):
        return refimpl.run(name, device=need_device(POCL)).conditions.op.name

    for name in ("exp", "relu", "x", "a/b"):
        refimpl.generate("neg", name, count=9)
    (tmp_path / "copy").mkdir()
    names = ("exp", "relu", "x", "a/b", "copy", "x/2")
    assert list(map(target, names)) == ["exp", "neg", "neg", "neg", "copy", "x / 2"]
    with pytest.raises(InputError, match="sets/x does not exist"):
        target("sets/x")


@pytest.mark.parametrize(
    ("op", "options", "version"),
    [
        ("tanh", {}, 1),
        ("tanh", {"out_dtype": "f32"}, 1),
        ("less", {"dtype": "i32"}, 1),
        ("relu", {}, 1),
        ("add", {"layout": {"a": Layout([300]), "b": Layout([300])}}, 1),
        ("tanh", {"out_dtype": "f16"}, 2),
        ("tanh", {"range": "-1:1"}, 2),
        ("tanh", {"dtype": "f8e4m3"}, 2),
        ("less", {"dtype": "u8"}, 2),
        ("fma", {}, 2),
        ("elu", {"dtype": "bf16", "params": {"alpha": 0.3}}, 2),
        ("clamp", {"params": {"lo": -0.0, "hi": "inf"}}, 2),
        ("cast", {"out_dtype": "f32"}, 2),
        ("cast", {"out_dtype": "i8", "params": {"rounding": "rtn", "saturate": True}}, 2),
        ("quantize", {"out_dtype": "u8", "params": LINEAR}, 2),
        ("dequantize", {"dtype": "i8", "params": LINEAR}, 2),
        ("silu(a) * b", {}, 2),
        ("a < b + k", {"params": {"k": 0.1}}, 2),
        ("add", {"layout": {"a": Layout([30, 1]), "b": Layout([10], offset=2)}}, 2),
    ],
    ids=str,
)
def test_a_set_has_the_oldest_format_that_holds_it(op, options, version, tmp_path):
    made = refimpl.generate(op, count=300, **options)
    refimpl.generate(op, "set", count=300, **options)
    loaded = refimpl.load_set("set")
    assert json.loads((tmp_path / "set/manifest.json").read_text())["format"] == version
    assert (loaded.call.params, loaded.output) == (made.call.params, made.output)
    assert (loaded.layout, loaded.range) == (made.layout, made.range)
    for stored, own in zip(loaded.buffers(), made.buffers(), strict=True):
        assert_same_bits(stored, own)
    assert refimpl.diff("set", made.expected, rule="bits").passed


def test_a_set_keeps_its_parameters_on_a_device_that_computes_in_a_wider_type():
    vectors = refimpl.generate("leaky_relu", dtype="bf16", count=2000)
    assert vectors.call.on_a_device().params == Call(get_op("leaky_relu"), BF16).params
    assert refimpl.run(vectors, device=need_device(POCL), rule="bits").passed


def test_flags_cannot_contradict_a_sets_call():
    vectors = refimpl.generate("elu", count=50, out_dtype="f16", params={"alpha": 0.3})
    assert refimpl.diff(vectors, vectors.expected, params={"alpha": "0.3"}, out_dtype="f16").passed
    with pytest.raises(InputError, match=r"alpha=0\.5 contradicts the set.*alpha=0\.3"):
        refimpl.diff(vectors, vectors.expected, params={"alpha": 0.5})
    with pytest.raises(InputError, match="--out-dtype bf16 contradicts"):
        refimpl.diff(vectors, vectors.expected, out_dtype="bf16")


def test_a_named_formulas_set_opens_in_another_process():
    refimpl.register_op("softcap", "cap * tanh(x / cap)")
    refimpl.generate("softcap", "set", count=200, params={"cap": 30})
    command = [sys.executable, "-m", "refimpl_cli", "diff", "set", "set/expected.bin", "--json"]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert (report["op"], report["checked"]) == ("softcap", 200)


def test_a_range_chooses_default_inputs_and_limits_given_ones():
    for x in refimpl.generate("pow", range="0.5:2", count=500).inputs:
        assert (x.min(), x.max()) == (0.5, 2)
    x, y = np.float32([0.25, 4, np.inf]), np.float32([0.5, 2, 0])
    report = refimpl.compare("sqrt", x, y, range="finite")
    assert (report.passed, report.checked, report.unjudged) == (True, 2, 1)
    refimpl.generate("sqrt", "set", inputs=x, range=(0, 1))
    assert refimpl.diff("set", y).checked == 1


def test_set_format_2_opens_and_is_written_as_it_was(tmp_path):
    vectors = refimpl.load_set(FIXTURE)
    a, b, c = (x.astype(np.float64) for x in vectors.layout.views(vectors.inputs))
    expected = (a * b * np.float64(np.float32(0.1)) + c).astype(np.float16)
    assert_same_bits(vectors.layout.view(vectors.expected), expected)
    assert refimpl.diff(FIXTURE, FIXTURE / "expected.bin").checked == 12
    refimpl.save_set(vectors, "again")
    for file in FIXTURE.iterdir():
        assert (tmp_path / "again" / file.name).read_bytes() == file.read_bytes()


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"format": 1}, "not a field of this format"),
        ({"params": {}}, "needs a value for k"),
        ({"params": {"k": 0.1}}, "params.k must be text"),
        ({"formula": "__import__('os').getcwd()"}, "formula"),
        ({"range": "2:1"}, "empty"),
        ({"operand_layouts": [{"shape": [4], "strides": [1], "offset": 0, "size": 4}]}, "not 3"),
        (
            {"operand_layouts": [{"shape": [5], "strides": [1], "offset": 0, "size": 5}] * 3},
            "broad",
        ),
    ],
    ids=str,
)
def test_a_damaged_manifest_of_format_2_is_refused(change, said, tmp_path):
    shutil.copytree(FIXTURE, "set")
    path = tmp_path / "set/manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=said):
        refimpl.load_set("set")


def test_consistent_has_repeated_inputs_to_judge_in_a_16_bit_type():
    report = refimpl.run("neg", device=need_device(POCL), dtype="bf16", rule="consistent")
    assert report.passed


def test_a_value_that_is_unjudged_is_not_guessed():
    for line in ("sin(exp(x)) 1e9 1", "cast 300 1 --out-dtype i8", "i8(x) nan 1"):
        first, second = cli("eval", *line.split(), "--json").json["results"]
        assert first["output"] is None and second["output"]
    assert "unjudged" in cli("eval", "sin(exp(x))", "1e9").out
    assert np.isnan(refimpl.evaluate("sin(exp(x))", 1e9))


def test_by_default_a_formula_of_whole_numbers_may_not_be_one_off():
    a, b = np.indices((256, 256), np.uint8)
    total = a.astype(int) + b
    for added, passes in ((1, True), (0, False)):
        halved = ((total + added) // 2).astype(np.uint8)
        assert refimpl.compare("(a + b + 1) // 2", (a, b), halved, dtype="u8").passed is passes


def test_by_default_a_cast_keeps_the_sign_of_zero():
    x = np.float32([-0.0, 1])
    assert not refimpl.compare("cast", x, np.float16([0, 1]), out_dtype="f16").passed


def test_a_legal_driver_passes_a_formulas_own_kernel():
    assert refimpl.run("silu(a) * b", device=need_device(POCL), count=5000).passed


def test_a_range_may_be_open_in_a_type_with_no_infinity():
    (x,) = refimpl.generate("neg", dtype="f8e4m3", range="256:inf").inputs
    assert set(x.astype(float)) == set(range(256, 449, 32))


@pytest.mark.parametrize(("dtype", "out_dtype"), [("i32", "f32"), ("i16", "f16"), ("i8", "f32")])
@np.errstate(over="ignore")
def test_by_default_dequantize_may_work_in_f32(dtype, out_dtype):
    options = {"dtype": dtype, "out_dtype": out_dtype, "params": {"scale": 0.1, "zero_point": 0}}
    vectors = refimpl.generate("dequantize", count=4000, **options)
    product = vectors.inputs[0].astype(np.float32) * np.float32(0.1)
    assert refimpl.diff(vectors, product.astype(vectors.expected.dtype)).passed
