"""Running a suite: one result in every form, whatever happens to a check."""

import contextlib
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import refimpl
from commandline import cli
from devices import need_device
from kernels import c
from refimpl.testing import assert_passed
from support import ROOT, need_module, need_programs

FIXTURE = ROOT / "tests/fixtures/suite-format-1/suite.toml"
HOSTILE = "<script>[/b]&$a$"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    need_device("c")


def suite_of(**bodies):
    """A check of neg for each kernel's body."""
    lines = ["format = 1", "[defaults]", 'op = "neg"', 'device = "c"', "count = 40"]
    for name, (body, *keys) in bodies.items():
        Path(f"{name}.c").write_text(f"#include <stdio.h>\n#include <unistd.h>\n{c(body)}")
        lines += ["[[check]]", f'name = "{name}"', f'kernel = "{name}.c"', *keys]
    Path("s.toml").write_text("\n".join(lines))
    return "s.toml"


def outcomes(path):
    suites = ElementTree.parse(path).getroot()
    return {each.get("name"): [x.tag for x in each.findall("testcase/*")] for each in suites}


def test_format_1_runs_from_any_folder():
    counts = []
    result = refimpl.run(FIXTURE, progress=lambda *each: counts.append(each))
    assert counts == [(done, 4) for done in range(5)]
    assert {
        name: (bool(check), check.report.checked, check.report.failed, check.report.waived)
        for name, check in result.checks.items()
    } == {
        "leaky_relu": (True, 300, 0, 0),
        "leaky_relu#2": (True, 15, 0, 0),
        "wrong slope": (False, 4, 2, 0),
        "waived": (True, 3, 0, 2),
    }
    assert (result.passed, result.errors, len(result.reports)) == (False, {}, 4)
    with pytest.raises(AssertionError, match=r"3 of 4 checks passed(?s:.*)--only 'wrong slope'"):
        assert_passed(result)


def test_one_check_gives_the_report_of_its_command_line():
    shutil.copytree(FIXTURE.parent, "ci")
    flags = "--device c --rule ulp:0 -I ci/include -D SLOPE=0.25 --kernel ci/kernels/leaky.c"
    alone = cli("run", "where(x < 0, x / 2, x)", "--input", "ci/inputs.txt", *flags.split())
    picked = cli("run", "ci/suite.toml", "--only", "wrong*")
    assert alone.code == picked.code == 1
    assert picked.out.endswith(alone.out)


def test_errors_lose_no_other_result_in_any_form():
    need_module("matplotlib")
    path = suite_of(
        unbuilt=["oops"],
        crashes=["*(volatile int *)0 = 0;"],
        absent=["", 'device = "vulkan:no such device"'],
        misjudged=["out[i] = -in[i];", 'rule = "vulkan"', 'dtype = "f64"', 'op = "exp"'],
        right=["out[i] = -in[i];", 'args = "x, out, i32(n)"', 'output = "y.bin"'],
    )
    Path(path).write_text(Path(path).read_text().replace('"right"', f'"{HOSTILE}"'))
    ending = cli("run", path, "--json", "--junit", "r.xml", "--html", "r.html")
    data, errors = ending.json, ["unbuilt", "crashes", "absent", "misjudged"]
    assert (ending.code, data["passed"], data["checked"]) == (3, False, 40)
    assert [(each["name"], each["passed"]) for each in data["checks"]] == [
        *((name, False) for name in errors),
        (HOSTILE, True),
    ]
    kinds = [data["errors"][name]["kind"] for name in errors]
    assert kinds == ["build", "driver", "missing", "input"]
    (report,) = data["reports"]
    assert (report["name"], report["device"]["call"]) == (HOSTILE, "--args 'x, out, i32(n)'")
    assert Path("y.bin").stat().st_size == 160
    assert outcomes("r.xml") == {**{name: ["error"] for name in errors}, HOSTILE: []}
    page = Path("r.html").read_text()
    assert "<script" not in page
    assert '<a href="#part-5">&lt;script&gt;[/b]&amp;$a$</a>' in page
    assert re.search(r'id="part-5">\n<h2>.*PASS.*&lt;script', page)
    assert "--args &#x27;x, out, i32(n)&#x27;" in page
    assert "oops" in page


def test_a_bug_in_one_check_is_exit_4_and_the_others_run(monkeypatch):
    judge = sys.modules[refimpl.run.__module__].judge

    def failing(subject, notes):
        return judge(subject, notes) if subject.layout.count == 40 else 1 // 0

    monkeypatch.setattr("refimpl.api.run.judge", failing)
    monkeypatch.delenv("REFIMPL_TRACEBACK", raising=False)
    ending = cli("run", suite_of(first=["", "count = 4"], second=["out[i] = -in[i];"]))
    assert ending.code == 4
    assert ending.out.startswith("FAIL  s.toml: 1 of 2 checks passed, 1 could not run")
    assert "Error in first\ninternal error, ZeroDivisionError" in ending.out


def test_the_example_suites_described_calls_pass():
    need_programs("glslangValidator", "clang-15", "llvm-spirv-15")
    result = refimpl.run(ROOT / "examples/kernels.toml", device="interp", count=500, only="*elu")
    assert (result.passed, list(result.checks)) == (True, ["elu", "relu"])


def test_a_python_function_is_the_one_beside_its_own_file(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, result in (("ci/right", "-x"), ("ci/wrong", "x")):
        Path(name).mkdir(parents=True)
        Path(name, "suite_helper.py").write_text(f"def neg(x): return {result}")
        Path(name, "k.py").write_text("from suite_helper import neg")
    Path("ci/suite_module.py").write_text("import sys\ndef leave(x): sys.exit(0)")
    kernels = ["right/k.py:neg", "wrong/k.py:neg", "suite_module:leave", "right/k.py:neg"]
    checks = "".join(f'[[check]]\nop = "neg"\nkernel = "{each}"\n' for each in kernels)
    Path("ci/s.toml").write_text(f"format = 1\n{checks}")
    result = refimpl.run("ci/s.toml", device="numpy", count=40)
    assert [check.passed for check in result.checks.values()] == [True, False, False, True]
    assert {name: error.kind for name, error in result.errors.items()} == {"neg#3": "exception"}


def test_a_terminal_gets_a_bar_and_ctrl_c_keeps_what_was_done():
    stuck = 'fclose(fopen("started", "w")); pause();'
    path = suite_of(right=["out[i] = -in[i];"], stuck=[stuck], last=["out[i] = -in[i];"])
    Path(path).write_text(Path(path).read_text().replace('"stuck"', '"[/b]stuck"'))
    Path("r.html").write_text("<p>PASS")
    need_module("matplotlib")
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "refimpl_cli", "run", path, "--junit=r.xml", "--html=r.html"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=theirs,
        env={**os.environ, "TERM": "xterm"},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(theirs)
        shown = b""
        while not (b"[/b]stuck" in shown and Path("started").exists()):
            shown += os.read(ours, 4096)
        os.killpg(process.pid, signal.SIGINT)
        with contextlib.suppress(OSError):  # Linux's word for the end of a terminal
            while more := os.read(ours, 4096):
                shown += more
        os.close(ours)
        table = process.stdout.read().decode()
    assert process.returncode == 130
    assert b"1/3" in shown
    assert shown.endswith(b"refimpl: interrupted\r\n")
    assert b"Traceback" not in shown
    assert table.startswith("FAIL  s.toml: 1 of 3 checks passed, 2 could not run")
    assert outcomes("r.xml") == {"right": [], "[/b]stuck": ["error"], "last": ["error"]}
    assert "did not finish" in Path("r.html").read_text()
