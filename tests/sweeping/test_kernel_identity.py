"""A sweep's hash of its kernel covers all that builds and calls it."""

import pytest

import refimpl
from kernels import c, glsl
from refimpl.api.options import RunOptions, parse
from refimpl.formats import F32
from refimpl.models import Setting
from refimpl.ops import Call, get_op
from refimpl.sweeping.sources import source_digest, source_files, unfiled
from support import need_programs

CALL = 'format = 1\nincludes = ["inner"]\npreamble = "pre.h"\nargs = "x, out, n"\n'
FILES = {
    "k.c": '#include "found.h"\n' + c("out[i] = -in[i];"),
    "k.h": '#define NAMED "deep.h"\n#include NAMED',
    "k.comp": glsl("y[i] = -x[i];"),
    "more.c": '#define NAMED "deep.h"\n#include NAMED',
    "pre.h": '#include "deep.h"',
    "deep.h": "",
    "inner/found.h": "",
    "call.toml": CALL,
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    need_programs("cc", "glslangValidator")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "inner").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def digest(api, **options):
    job = parse(options, RunOptions).kernel.job(Call(get_op("neg"), F32), Setting())
    return source_digest(source_files(job, api), unfiled(job))


@pytest.mark.parametrize(
    ("api", "options", "changed"),
    [
        ("vulkan", {"kernel": "k.comp", "preamble": "pre.h"}, "pre.h"),
        ("interp", {"kernel": "k.comp", "preamble": "pre.h"}, "deep.h"),
        ("opencl", {"expr": "-x", "preamble": "pre.h"}, "deep.h"),
        ("c", {"kernel": "k.h"}, "deep.h"),
        ("c", {"kernel": ["pre.h", "more.c"]}, "more.c"),
        ("c", {"kernel": ["inner/found.h", "more.c"]}, "deep.h"),
        ("c", {"kernel": "k.h", "interface": "call.toml"}, "call.toml"),
    ],
    ids=range(7),
)
def test_every_file_counts(folder, api, options, changed):
    before = digest(api, **options)
    assert digest(api, **options) == before
    (folder / changed).write_text(FILES[changed] + "\n\n")
    assert digest(api, **options) != before


def test_the_compiler_and_each_flag_of_the_call_count():
    choices = [{}, {"compiler": "glslangValidator"}, {"bind": "x, out"}, {"bind": "out, x"}]
    choices += [{flag: "64"} for flag in ("args", "push", "grid", "local")]
    assert len({digest("vulkan", kernel="k.comp", **each) for each in choices}) == len(choices)


def test_a_sweep_is_not_resumed_after_a_change_to_a_header_that_its_interface_finds(folder):
    options = {"device": "c", "kernel": "k.c", "interface": "call.toml", "range": "1:1", "jobs": 1}
    assert refimpl.sweep("neg", checkpoint="state.json", **options).passed
    (folder / "inner/found.h").write_text("\n")
    with pytest.raises(refimpl.InputError, match="kernel is not the same"):
        refimpl.sweep("neg", checkpoint="state.json", resume=True, **options)
