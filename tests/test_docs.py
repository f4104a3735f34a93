"""Every `sh` and `python` block in the README and the manual runs, and ends as it says."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from devices import LAVAPIPE, POCL, RUSTICL, need_device
from support import ROOT, need_module, need_programs

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NEEDS = {
    r"opencl:portable|device.{1,3}opencl\b(?!:)": lambda: need_device(POCL),
    r"opencl:rusticl": lambda: need_device(RUSTICL),
    r"device.{1,3}vulkan": lambda: need_device(LAVAPIPE),
    r"(trace|generate|load_kernel|interp|diff).*\.cl\b|\.cl\b.*interp": lambda: need_programs(
        "clang-15", "llvm-spirv-15"
    ),
    r"\.comp\b|device.{1,3}interp|api.{1,3}vulkan": lambda: need_programs("glslangValidator"),
    r"\.cu\b|interp:cuda": lambda: need_module("cuda.bindings"),
    r"aarch64": lambda: need_programs("aarch64-linux-gnu-gcc", "qemu-aarch64"),
    r"\bcc |device c\b": lambda: need_programs("cc"),
    r"\.[ch]pp\b": lambda: need_programs("c++", "nm"),
    r"\btorch\b": lambda: need_module("torch"),
    r"device.{1,3}jax": lambda: need_module("jax"),
    r"device.{1,3}onnxruntime": lambda: need_module("onnxruntime"),
    r"--html": lambda: need_module("matplotlib"),
    r"import ncnn|examples/ncnn": lambda: need_module("ncnn"),
}


def as_script(language, code):
    if language == "python":
        return f"python - <<'END_OF_BLOCK'\n{code}END_OF_BLOCK\n"
    # `set -e` ignores the left of `||`, so the status is recorded and then tested.
    ending = r"&& status=0 || status=$?; test $status = \1"
    return re.sub(r"#\s*exits (\d+).*$", ending, code, flags=re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_run(page, tmp_path):
    # The README's two installing commands need a package index, and .ci/run runs them.
    blocks = [block for block in BLOCK.findall(page.read_text()) if "pip install" not in block[1]]
    script = "".join(as_script(*block) for block in blocks)
    for pattern, need in NEEDS.items():
        if re.search(pattern, script):
            need()
    for folder in ("examples", "vectors", "benchmarks"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-exo", "pipefail", "-c", script],
        cwd=tmp_path,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, f"{done.stdout[-2000:]}\n{done.stderr[-2000:]}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
