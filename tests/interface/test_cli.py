import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from commandline import cli
from refimpl import evaluate, load_set
from support import ROOT


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def vectors():
    assert cli("generate", "tanh", "--model", "libclc", "--count", 500, "-o", "set").code == 0
    return load_set("set")


def test_the_installed_command_lists_every_subcommand():
    done = subprocess.run(
        [sys.executable, "-m", "refimpl_cli", "--help"], capture_output=True, text=True, check=True
    )
    for name in ("list", "eval", "generate", "diff", "run", "sweep", "explain", "trace", "export"):
        assert f"\n  {name} " in done.stdout


def test_list():
    data = cli("list", "ops", "models", "rules", "--json").json
    assert len(data["ops"]) == 77
    assert {"exact", "libclc", "nnacl"} <= {model["name"] for model in data["models"]}
    assert "opencl-relaxed" in cli("list", "rules").out


def test_eval_reads_every_spelling_and_rounds_once():
    # The last decimal lies just above an f32 midpoint, and exactly on it once rounded to f64.
    values = ["-1e-3", "0x1.8p1", "0x7fc00001", "-inf", "-0", "1.00000005960464477539062500001"]
    results = cli("eval", "neg", *values, "--json").json["results"]
    inputs = [int(each["inputs"][0]["bits"], 16) for each in results]
    assert inputs == [0xBA83126F, 0x40400000, 0x7FC00001, 0xFF800000, 0x80000000, 0x3F800001]
    assert results[1]["output"] == {"decimal": "-3", "hex": "-0x1.8p+1", "bits": "0xc0400000"}
    assert "less(-1, 2) = 1" in cli("eval", "less", "-1,2", "--dtype", "i32").out


def test_diff_passes_the_golden_and_fails_one_wrong_bit(vectors):
    passing = cli("diff", "set", "set/expected.bin", "--json")
    assert (passing.code, passing.json["checked"], list(passing.json["rules"])) == (
        0,
        500,
        ["bits"],
    )
    y = np.array(vectors.expected)
    place = np.flatnonzero(y == 1)[0]
    y.view(np.uint32)[place] ^= 1
    np.save("y.npy", y)
    failing = cli("diff", "set", "y.npy", "--json", "--junit", "out.xml")
    assert (failing.code, failing.json["passed"], failing.json["failed"]) == (1, False, 1)
    assert failing.json["rules"]["bits"]["worst"][0]["index"] == place
    assert ElementTree.parse("out.xml").getroot().get("failures") == "1"
    assert cli("diff", "--op", "tanh", "--input", "set/input0.bin", "y.npy").code == 0
    assert (
        cli("diff", "set", "set/expected.bin", "y.npy", "--json").json["differences"][
            "second_fails"
        ]
        == 1
    )


def test_short_decimals_are_not_blamed_on_the_kernel_and_hide_no_fault():
    x = np.linspace(-3, 3, 200, dtype=np.float32)
    np.save("x.npy", x)
    y = evaluate("tanh", x)
    np.savetxt("y.txt", y, "%f")
    command = ["diff", "--op", "tanh", "--input", "x.npy", "y.txt"]
    undecided = cli(*command)
    assert undecided.code == 2
    assert "too short" in undecided.err
    assert cli(*command, "--rule", "ulp:4,abs:2e-6").code == 0
    y[7] += 1e-4
    np.savetxt("y.txt", y, "%f")
    assert cli(*command, "--json").json["failed"] == 1


def test_numpys_printing_is_not_blamed_on_the_kernel(folder):
    x = np.linspace(-3, 3, 200, dtype=np.float32)
    np.save("x.npy", x)
    (folder / "y.txt").write_text(str(evaluate("tanh", x)))
    ending = cli("diff", "--op", "tanh", "--input", "x.npy", "y.txt")
    assert (ending.code, "too short" in ending.err) == (2, True)


@pytest.mark.parametrize(
    ("dtype", "swap", "flags"),
    [
        ("f16", False, "--dtype f16"),
        ("bf16", False, "--dtype bf16"),
        ("f64", False, "--dtype f64"),
        ("f32", True, "--byte-order"),
    ],
)
def test_two_raw_files_that_are_both_misread_are_called_that(dtype, swap, flags):
    x = evaluate("neg", np.linspace(-3, 3, 200).tolist(), dtype=dtype)
    for name, values in (("x.bin", x), ("y.bin", evaluate("tanh", x))):
        (values.byteswap() if swap else values).tofile(name)
    command = ["diff", "--op", "tanh", "--input", "x.bin", "y.bin"]
    ending = cli(*command)
    assert (ending.code, flags in ending.err) == (2, True)
    assert cli(*command, *flags.split(), *["big"] * swap).code == 0
    assert cli(*command[:-1], "x.bin").code == 1


def test_inputs_may_have_a_byte_order_of_their_own(vectors):
    np.array(vectors.expected).byteswap().tofile("y.bin")
    orders = ["--byte-order", "big", "--input-byte-order", "little"]
    assert cli("diff", "--op", "tanh", "--input", "set/input0.bin", "y.bin", *orders).code == 0


def test_a_blob_is_aligned_for_its_inputs_type():
    np.save("x.npy", np.ones(27, np.float16))
    cli("generate", "exp", "--model", "ncnn", "--input", "x.npy", "--blob", "3x3x3", "-o", "blob")
    assert load_set("blob").layout.strides == (16, 3, 1)


def test_compute_contradicts_a_set_only_where_its_bits_are_read():
    cli("generate", "tanh", "--dtype", "bf16", "--count", 100, "-o", "set")
    command = ["diff", "set", "set/expected.bin", "--compute", "f32", "--rule"]
    assert (cli(*command, "opencl").code, cli(*command, "bits").code) == (0, 2)


def test_trace_takes_negative_values_with_capitals():
    for value, bits in (("-Inf", "0xff800000"), ("-0x1.Dp0", "0xbfe80000")):
        assert bits in cli("trace", "tanh", value).out


def test_a_saved_run_tells_diff_about_its_device():
    fixture = ROOT / "tests/fixtures/run-1"
    shutil.copytree(fixture, ".", dirs_exist_ok=True)
    command = ["diff", "--op", "exp", "--input", "x.npy", "y.npy", "--json"]
    report = cli(*command).json
    assert report["device"]["platform"] == "rusticl"
    assert report["rules"]["opencl"]["permitted_flushes"] == 1
    assert report["passed"]
    np.save("y.npy", np.load("y.npy")[::-1])
    assert "earlier dump" in " ".join(cli(*command).json["notes"])
    record = json.loads((fixture / "y.npy.device.json").read_text())
    with open("y.npy.device.json", "w") as stream:  # noqa: PTH123
        json.dump({**record, "format": 2}, stream)
    assert "format 2" in cli(*command).json["error"]["message"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("eval tnah 1", "Did you mean 'tanh'"),
        ("eval tanh 0x3f80", "bit pattern of f32 has 8"),
        ("eval tanh one", "not a number"),
        ("eval tanh 1 --modle libclc", "--model"),
        ("eval less 1", "A,B"),
        ("evl tanh 1", "Did you mean 'eval'"),
        ("generate tanh -o set", "--force"),
        ("generate tanh -o new --count 0", "count"),
        ("generate tanh -o new --shape 3,5 --strides 4,1", "overlap"),
        ("generate tanh -o new --strides 4,1", "--shape"),
        ("generate tanh -o new --width 4", "needs a kernel"),
        ("diff set", "SET OUTPUT"),
        ("diff set absent.bin", "absent.bin"),
        ("diff absent set/expected.bin", "absent"),
        ("diff set empty.bin", "empty"),
        ("diff set short.bin", "too short"),
        ("diff set long.bin", "too long"),
        ("diff set double.npy", "f64"),
        ("diff set swapped.bin", "byte"),
        ("diff set set/expected.bin --mad unfused", "contradicts the set"),
        ("diff set set/expected.bin --dtype f16", "contradicts the set"),
        ("diff set set/expected.bin --rule vulcan", "Did you mean 'vulkan'"),
        ("diff --op tanh set/expected.bin", "--input"),
        ("run set --device metal", "unknown"),
        ("run set --device interp -o set/expected.bin", "belongs to a vector set"),
        ("diff set long.bin --junit long.bin", "would replace"),
        ("diff set long.bin --junit set/manifest.json", "belongs to a vector set"),
        ("run tanhh --device interp", "Did you mean 'tanh'"),
    ],
)
def test_bad_input_is_exit_2_with_a_cause(vectors, folder, arguments, message):
    y = np.array(vectors.expected)
    for name, values in {
        "empty": y[:0],
        "short": y[1:],
        "long": np.append(y, y[:1]),
        "swapped": y.byteswap(),
    }.items():
        values.tofile(f"{name}.bin")
    with np.errstate(invalid="ignore"):
        np.save("double.npy", y.astype(np.float64))
    ending = cli(*arguments.split())
    assert (ending.code, ending.out) == (2, "")
    assert message in ending.err
    as_json = cli(*arguments.split(), "--json").json
    assert as_json["passed"] is False
    assert message in as_json["error"]["message"]
    assert not (folder / "new").exists()


def test_a_bug_is_exit_4_and_an_interrupt_130(monkeypatch):
    for error, code in ((ZeroDivisionError, 4), (KeyboardInterrupt, 130)):

        def broken(*arguments, error=error, **options):
            raise error

        monkeypatch.setattr("refimpl.evaluate", broken)
        ending = cli("eval", "tanh", "1", "--json")
        assert (ending.code, ending.json["passed"]) == (code, False)


def test_an_error_leaves_no_earlier_pass_behind(vectors):
    assert cli("diff", "set", "set/expected.bin", "--junit", "out.xml").code == 0
    assert cli("diff", "set", "absent.bin", "--junit", "out.xml").code == 2
    assert ElementTree.parse("out.xml").getroot().get("errors") == "1"
