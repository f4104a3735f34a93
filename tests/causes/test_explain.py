"""Naming models, ties and follow-up sets, through the library and the command line."""

import numpy as np
import pytest

import refimpl
from commandline import cli
from devices import RUSTICL
from refimpl import Arithmetic, InputError
from refimpl.bits import as_float
from support import shared

UNFUSED = Arithmetic(mad="unfused")


def best(report):
    return [each.name for each in report.explanations if each.rank == 1]


def test_rusticls_tanh_is_libclc_unfused(tmp_path):
    vectors = refimpl.generate("tanh")
    assert refimpl.run(vectors, device=RUSTICL, output=tmp_path / "run.npy").passed
    np.save(tmp_path / "x.npy", vectors.inputs[0])
    np.load(tmp_path / "run.npy").tofile(tmp_path / "y.bin")
    ending = cli(
        "explain", "--op", "tanh", "--input", tmp_path / "x.npy", tmp_path / "y.bin", "--json"
    )
    (found,) = ending.json["explanations"]
    assert (ending.code, ending.json["passed"], found["name"]) == (0, True, "libclc, unfused")
    assert (found["rank"], found["exact"], found["matches"]) == (1, True, vectors.layout.count)


@pytest.mark.parametrize(
    ("file", "names"),
    [
        ("acl-2019.exp.f32.fused", ["acl-neon, fused"]),
        ("acl-2019.exp.f32.unfused", ["acl-neon, unfused"]),
        ("acl-2024.exp.f32.any", ["acl-neon-2024"]),
        ("acl-2019.log.f32.fused", ["acl-neon, fused", "acl-neon-2024, fused"]),
    ],
)
def test_acls_own_outputs(file, names):
    path = shared(f"data/acl/{file}.npz")
    arguments = ["--op", file.split(".")[1], "--input", path, path, "--dtype", "f32", "--json"]
    ending = cli("explain", *arguments, "--input-column", "x", "--column", "y")
    first = [each for each in ending.json["explanations"] if each["rank"] == 1]
    assert (ending.code, [each["name"] for each in first]) == (0, names)
    assert all(each["exact"] and each["matches"] == 8000 for each in first)
    assert "subnormals" not in [each["kind"] for each in ending.json["explanations"]]


FLUSHED_ON_H200 = {
    **dict.fromkeys(["abs", "neg", "asin", "atan", "tanh"], "operands or results"),
    **dict.fromkeys(["sqrt", "rsqrt", "log"], "operands"),
    **dict.fromkeys(["square", "exp"], "results"),
    "reciprocal": "operands and results",
    # The first two keep subnormals, and in the others flushing would change nothing.
    **dict.fromkeys(["floor", "ceil", "cos", "acos"]),
    # These are zero for every input up to 5e-8, so flushing cannot be what makes them so.
    **dict.fromkeys(["sin", "tan"]),
}


@pytest.mark.parametrize(("op", "which"), FLUSHED_ON_H200.items())
@pytest.mark.parametrize("rule", [None, "vulkan"])
def test_the_h200s_flushing(op, which, rule):
    data = np.load(shared("data/devices/h200-vulkan.npz"))
    report = refimpl.explain(op, as_float(data["x"]), as_float(data[op]), rule=rule)
    found = [each.name.split(",")[0] for each in report.explanations if each.kind == "subnormals"]
    assert found == ([f"subnormals flushed to zero: {which}"] if which else [])


@pytest.mark.parametrize(
    ("op", "options", "name"),
    [
        ("sin", {"model": "libclc", "arithmetic": UNFUSED}, "libclc, unfused"),
        ("tanh", {"model": "libclc", "arithmetic": {"divide": "reciprocal"}}, "by reciprocal"),
        ("tanh", {"model": "libclc", "dtype": "f64"}, "libclc, fused"),
        ("rsqrt", {"model": "libclc", "arithmetic": {"subnormals": "flush"}}, "subnormals flushed"),
        ("log10", {"model": "ncnn", "builtins": "libclc"}, "libclc built-ins"),
        ("rsqrt", {"model": "acl-neon", "dtype": "f16"}, "acl-neon"),
        ("exp", {"model": "acl-neon"}, "acl-neon, fused"),
        ("round_even", {"model": "acl-cl"}, "acl-cl"),
        ("less", {"dtype": "i32"}, "exact"),
    ],
)
def test_a_model_is_recognised_from_its_outputs(op, options, name):
    vectors = refimpl.generate(op, count=2047, **options)
    shape = vectors.layout.shape
    inputs = tuple(vectors.layout.view(x) for x in vectors.inputs)
    report = refimpl.explain(op, inputs, vectors.layout.view(vectors.expected).reshape(shape))
    found = next(each for each in report.explanations if each.kind == "model")
    assert name in found.name
    assert (found.rank, found.exact) == (1, True)


def test_a_failing_diff_names_the_arithmetic_that_the_device_has(tmp_path):
    vectors = refimpl.generate("tanh", tmp_path / "set", model="libclc", count=4096)
    y = refimpl.evaluate("tanh", vectors.inputs[0], model="libclc", arithmetic=UNFUSED)
    y.tofile(tmp_path / "y.bin")
    ending = cli("diff", tmp_path / "set", tmp_path / "y.bin")
    assert ending.code == 1
    assert "libclc, unfused" in ending.out
    assert "--model libclc --mad unfused" in ending.out


def test_settings_that_are_left_open_share_a_row():
    x = np.linspace(0.1, 20, 2000, dtype=np.float32)
    y = refimpl.evaluate("rsqrt", x, model="libclc")
    (found,) = refimpl.explain("rsqrt", x, y).explanations
    assert found.name == "libclc"
    assert "leave --subnormals open" in found.evidence


def test_a_follow_up_set_separates_tied_models(tmp_path):
    def device(x):
        return refimpl.evaluate("tanh", x, model="libclc", arithmetic=UNFUSED)

    x = np.array([0, 20, -30, 1e-10], np.float32)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", device(x))
    arguments = ["explain", "--op", "tanh", "--input", tmp_path / "x.npy", tmp_path / "y.npy"]
    ending = cli(*arguments, "--follow-up", tmp_path / "next")
    assert ending.code == 0
    assert "a tie of 3" in ending.out
    names = [each["name"] for each in cli(*arguments, "--json").json["explanations"]]
    assert names == ["exact", "libclc, fused", "libclc, unfused"]

    vectors = refimpl.load_set(tmp_path / "next")
    assert vectors.layout.count <= 128
    assert best(refimpl.explain(vectors, device(vectors.inputs[0]))) == ["libclc, unfused"]
    assert cli(*arguments, "--follow-up", tmp_path / "next").code == 2
    assert cli(*arguments, "--follow-up", tmp_path / "next", "--force").code == 0


def test_a_follow_up_set_separates_tied_faults(tmp_path):
    x = np.array([0.5, 1.5, 2.5, 3.5, 4.5], np.float32)
    y = refimpl.evaluate("round_away", x)
    names = best(refimpl.explain("round_even", x, y, follow_up=tmp_path / "next"))
    assert any("round_away" in name for name in names)
    assert any("ceil" in name for name in names)
    vectors = refimpl.load_set(tmp_path / "next")
    (name,) = best(refimpl.explain(vectors, refimpl.evaluate("round_away", vectors.inputs[0])))
    assert "round_away" in name


def test_no_follow_up_is_written_where_nothing_separates(tmp_path):
    vectors = refimpl.generate("abs", count=256)
    report = refimpl.explain(vectors, vectors.expected, follow_up=tmp_path / "next")
    assert len(best(report)) > 1
    assert "No follow-up set was written" in report.notes[-1]
    assert not (tmp_path / "next").exists()


def test_unexplained_is_said_and_exits_zero(tmp_path):
    vectors = refimpl.generate("exp", tmp_path / "set", count=512)
    np.random.default_rng(0).random(512, np.float32).tofile(tmp_path / "y.bin")
    ending = cli("explain", tmp_path / "set", tmp_path / "y.bin")
    assert (ending.code, "unexplained" in ending.out) == (0, True)
    ending = cli("explain", tmp_path / "set", tmp_path / "y.bin", "--json")
    assert (ending.code, ending.json["passed"], ending.json["explanations"]) == (0, False, [])
    vectors.expected[:100].tofile(tmp_path / "short.bin")
    assert cli("explain", tmp_path / "set", tmp_path / "short.bin").code == 2
    with pytest.raises(InputError, match="an op, its inputs and the output"):
        refimpl.explain("exp")


def test_a_huge_dump_is_sampled_and_says_so():
    x = np.random.default_rng(0).uniform(-1, 44.5, 400_000).astype(np.float32)
    with np.errstate(all="ignore"):
        e = np.exp(2 * x)
        y = (e - 1) / (e + 1)
    report = refimpl.compare("tanh", x, y, rule="ulp:4,abs:1e-6", explain=True)
    assert report.explanations[0].kind == "overflow"
    assert "of the 400,000 elements" in report.explanations[0].evidence


def test_flushing_that_the_rule_allows_is_not_a_failures_cause():
    vectors = refimpl.generate("square", count=4096, arithmetic={"subnormals": "flush"})
    y = vectors.expected.copy()
    y[1000] = -1
    options = {"rule": "ulp:0", "allow_flush": True}
    assert refimpl.diff(vectors, y, explain=True, **options).explanations == ()


@pytest.mark.parametrize(
    ("op", "dtype", "kernel", "kind"),
    [
        ("sqrt", "f32", lambda x: x, "never-written"),
        ("exp", "f64", lambda x: np.exp(x.astype("f4")).astype("f8"), "narrow-arithmetic"),
        (
            "sigmoid",
            "f32",
            lambda x: (1 / (1 + np.exp(-x.astype("f2")))).astype("f4"),
            "narrow-arithmetic",
        ),
        ("sin", "f32", lambda x: np.sin(x.astype("f2")).astype("f4"), "narrow-arithmetic"),
        ("neg", "f32", lambda x: 0 - x, "zero-sign"),
        ("floor", "f32", lambda x: np.floor(x).clip(-(2.0**31), 2.0**31), "overflow"),
        (
            "exp",
            "f32",
            lambda x: refimpl.evaluate("exp", np.where(np.isnan(x), np.float32(88), x)),
            "nan-assumed-absent",
        ),
        ("less", "i32", lambda a, b: a.astype("f4") < b.astype("f4"), "narrow-arithmetic"),
        ("less", "i32", lambda a, b: a - b < 0, "overflow"),
        ("less", "f32", lambda a, b: b < a, "other-op"),
        ("equal", "f32", lambda a, b: (a == b) * np.uint8(255), "mask"),
    ],
)
def test_other_kinds(op, dtype, kernel, kind):
    inputs = refimpl.generate(op, dtype=dtype, count=2047).inputs
    with np.errstate(all="ignore"):
        output = kernel(*inputs)
    report = refimpl.compare(op, inputs, output, rule="bits" if op == "neg" else None, explain=True)
    assert report.explanations[0].kind == kind


def test_an_op_applied_twice():
    x = np.random.default_rng(0).uniform(2, 50, 1000).astype(np.float32)
    y = np.sqrt(x)
    y[500:520] = np.sqrt(y[500:520])
    assert refimpl.compare("sqrt", x, y, explain=True).explanations[0].kind == "applied-twice"
