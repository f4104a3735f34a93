"""The main job, from the command line to real drivers."""

from xml.etree import ElementTree

import numpy as np
import pytest

from commandline import cli
from devices import LAVAPIPE, POCL, RUSTICL, need_device


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(device, *arguments):
    return cli("run", *arguments, "--device", need_device(device), "--json")


def test_rusticl_runs_libclc_unfused():
    assert run(RUSTICL, "tanh", "--model", "libclc", "--mad", "unfused").code == 0
    fused = run(RUSTICL, "tanh", "--model", "libclc", "--mad", "fused")
    assert (fused.code, list(fused.json["rules"])) == (1, ["bits"])


def test_pocl_passes_exp_and_fails_tanh_at_the_infinities_alone():
    assert run(POCL, "exp", "--rule", "opencl").code == 0
    tanh = run(POCL, "tanh", "--rule", "opencl")
    ranges = tanh.json["rules"]["opencl"]["ranges"]
    assert tanh.code == 1
    ends = [(each["first"]["decimal"], each["last"]["decimal"]) for each in ranges]
    assert ends == [("-inf", "-inf"), ("inf", "inf")]


def test_the_naive_tanh_fails_from_where_it_overflows():
    expr = "(exp(2*x)-1)/(exp(2*x)+1)"
    ending = cli("run", "tanh", "--device", need_device(POCL), "--expr", expr)
    assert ending.code == 1
    assert "NaN for every x ≥ 44.36142, first at 0x42317218" in ending.out


def test_a_saved_dump_gets_the_same_verdict_as_its_run():
    cli("generate", "exp", "--count", 3000, "-o", "exp")
    ran = run(RUSTICL, "./exp", "-o", "y.bin").json
    assert ran["rules"]["opencl"]["permitted_flushes"] > 0
    assert cli("diff", "exp", "y.bin", "--json").json == ran
    np.fromfile("y.bin").tofile("bare.bin")
    assert cli("diff", "exp", "bare.bin", "--rule", "opencl").code == 1
    assert cli("diff", "exp", "bare.bin", "--rule", "opencl", "--allow-flush").code == 0


def test_two_legal_drivers_differ_only_by_noise():
    cli("generate", "log", "--count", 3000, "-o", "set")
    run(POCL, "set", "-o", "one.npy")
    run(RUSTICL, "set", "-o", "other.npy")
    pair = cli("diff", "set", "one.npy", "other.npy", "--json")
    assert (pair.code, pair.json["differences"]["disagreements"]) == (0, 0)
    assert pair.json["differences"]["noise"] > 0


def test_several_ops_give_one_table_and_a_waiver_names_its_device(tmp_path):
    arguments = ["exp", "tanh", "less", "--count", 2000]
    ending = run(POCL, *arguments, "--junit", "out.xml")
    assert ending.code == 1
    assert [report["passed"] for report in ending.json["reports"]] == [True, False, True]
    assert ElementTree.parse("out.xml").getroot().get("tests") == "3"
    entry = '[[waiver]]\nop = "tanh"\ndevice = "{}"\nrange = "{}"\nreason = "known"\n'
    for device, code in ((POCL, 0), (RUSTICL, 1)):
        entries = [entry.format(device, end) for end in ("inf", "-inf")]
        (tmp_path / "waivers.toml").write_text("\n".join(["format = 1", *entries]))
        assert run(POCL, *arguments, "--waivers", "waivers.toml").code == code


def test_all_skips_what_does_not_apply():
    ending = run(LAVAPIPE, "all", "--dtype", "i32", "--count", 300)
    assert ending.code == 0
    ran = [each["op"] for each in ending.json["reports"]]
    assert (len(ran), ran[0], ran[-1]) == (17, "abs", "maximum")
    assert "lo" in ending.json["skipped"]["clamp"]
    assert "not defined on i32" in ending.json["skipped"]["tanh"]


def test_a_missing_device_and_a_failed_build_are_exit_3():
    need_device(POCL)
    absent = cli("run", "exp", "--device", "opencl:no-such-card", "--json")
    assert (absent.code, absent.json["error"]["kind"]) == (3, "missing")
    broken = run(POCL, "exp", "--expr", "undeclared(x)")
    assert (broken.code, broken.json["error"]["kind"]) == (3, "build")
    assert "undeclared" in broken.json["error"]["message"]


BOUNDED = {
    ".cl": """kernel void k(global const float *a, global float *b, int n) {
        int i = get_global_id(0); if (CHECK) b[i] = fabs(a[i]); }""",
    ".comp": """#version 450
        layout(local_size_x = 64) in;
        layout(binding = 0) buffer A { float a[]; };
        layout(binding = 1) buffer B { float b[]; };
        layout(push_constant) uniform P { int n; };
        void main() { int i = int(gl_GlobalInvocationID.x); if (CHECK) b[i] = abs(a[i]); }""",
}


@pytest.mark.parametrize(
    ("device", "suffix"), [(POCL, ".cl"), (LAVAPIPE, ".comp"), ("interp", ".comp")]
)
@pytest.mark.parametrize(("check", "code"), [("i < n", 0), ("n > 0", 0), ("i <= n", 1)])
def test_a_bounds_check_may_be_absent_but_not_late(tmp_path, device, suffix, check, code):
    need_device(LAVAPIPE if device == "interp" else device)
    path = tmp_path / f"k{suffix}"
    path.write_text(BOUNDED[suffix].replace("CHECK", check))
    ending = run(device, "abs", "--kernel", path, "--count", 100)
    assert (ending.code, [fault["kind"] for fault in ending.json["faults"]]) == (
        code,
        ["wrote-outside"] * code,
    )


def sweep(path, *flags):
    device = need_device(POCL)
    return cli(
        "sweep",
        "abs",
        "--device",
        device,
        "--kernel",
        path,
        "--range",
        "0x3f000000:0x3f00ffff",
        *flags,
    )


@pytest.mark.parametrize(("check", "code"), [("i < n", 0), ("i < (n & ~3)", 1), ("i <= n", 1)])
def test_a_sweep_of_a_round_number_of_inputs_still_tries_a_tail(tmp_path, check, code):
    (tmp_path / "k.cl").write_text(BOUNDED[".cl"].replace("CHECK", check))
    assert sweep("k.cl").code == code


@pytest.mark.parametrize("space", ["", " "])
def test_resume_notices_a_header_that_the_build_options_find(tmp_path, space):
    (tmp_path / "include").mkdir()
    header = tmp_path / "include/check.h"
    header.write_text("#define CHECK i < n\n")
    (tmp_path / "k.cl").write_text('#include "check.h"\n' + BOUNDED[".cl"])
    flags = ["--build-options", f"-I{space}{header.parent}", "--checkpoint", "state.json"]
    assert sweep("k.cl", *flags).code == 0
    header.write_text("#define CHECK 0\n")
    assert "kernel is not the same" in sweep("k.cl", *flags, "--resume").err


@pytest.mark.parametrize(
    ("op", "expr", "cause"),
    [
        ("tanh", "sinh(x) / cosh(x)", "an intermediate overflows: tanh as sinh(x) / cosh(x)"),
        ("tanh", "rint(tanh(x) * 1024) / 1024", "multiples of 2^-10"),
        ("sigmoid", "rint(256 / (1 + exp(-x))) / 256", "multiples of 2^-8"),
    ],
)
def test_a_failing_run_names_its_one_cause(op, expr, cause):
    (found,) = run(POCL, op, "--expr", expr).json["explanations"]
    assert cause in found["name"]


def test_a_wrong_sign_on_symmetric_inputs_is_no_fault_of_place():
    np.save("x.npy", np.linspace(-5, 5, 1001, dtype=np.float32))
    ending = run(POCL, "sigmoid", "--expr", "1 / (1 + exp(x))", "--input", "x.npy")
    assert (ending.code, ending.json["faults"]) == (1, [])
