"""`--help`, and the signatures that `help()` shows."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from commandline import cli
from devices import need_device
from refimpl_cli.main import COMMANDS, group
from support import ROOT, need_programs


def sections(text):
    return dict(re.findall(r"(?m)^(\w[^\n]*):\n((?:  .*\n)+)", text))


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_the_examples_run(command, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    lines = sections(cli(*command.split(), "--help").out)["Examples"]
    lines = lines.replace("\\\n", "").splitlines()
    assert any(line.startswith(f"  refimpl {command}") for line in lines)
    need_programs("cc", "glslangValidator", "clang-15", "llvm-spirv-15")
    for line in lines:
        for device in re.findall(r"--device (\S+)", line):
            need_device(device)
        words = shlex.split(line, comments=True)[1:]
        if words[0] in ("run", "generate") and not {"set", "--count"} & set(words):
            words += ["--count", "300"]  # to save time
        ending = cli(*words)
        assert ending.code == int(line.endswith("# exits 1")), f"{line}\n{ending.out}{ending.err}"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_in_one_short_group(command):
    groups = sections(cli(command, "--help").out)
    shown = [re.findall(r"(?m)^  (?:-\w, )?(-[-\w]+)", text) for text in groups.values()]
    flags = [each.opts[-1] for each in group.get_command(None, command).params]
    expected = ["--help", *(flag for flag in flags if flag.startswith("-"))]
    assert sorted(flag for each in shown for flag in each) == sorted(expected)
    assert max(map(len, shown)) <= 8


def test_help_loads_no_library():
    code = (
        "import sys; from refimpl_cli.main import invoke; invoke(['--help']); "
        "invoke(['run', '--help']); sys.exit(bool({'numpy', 'rich'} & sys.modules.keys()))"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
