"""Single instructions and small programs on hard inputs, against digests of an H200's outputs."""

import json
import subprocess
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest

from ptx_programs import PROGRAMS, program
from ptx_spellings import COUNT, case, digest, hard_inputs, spellings
from ptx_support import compiled_by_nvrtc, launch
from refimpl.frontends.ptx.entry_point import prepare
from refimpl.frontends.ptx.reader import read_module
from support import ROOT, missing, need_programs

RECORDED = json.loads((ROOT / "tests/data/ptx-digests.json").read_bytes())
SOURCE = Path(__file__).with_name("programs.cu")


def opcode_of(spelling):
    return spelling.partition(".")[0]


BY_OPCODE = {name: list(some) for name, some in groupby(RECORDED["spellings"], opcode_of)}


def digest_of(kernel, inputs=None, sizes=(4,)):
    outputs = [np.zeros(COUNT, f"u{size}") for size in sizes]
    faults = launch(kernel, [*(inputs or [hard_inputs("u32", 0, True)]), *outputs], COUNT)
    return faults or digest(outputs)


@pytest.mark.parametrize("opcode", BY_OPCODE)
def test_an_instruction_gives_the_gpus_bits(opcode):
    recorded = {spelling: RECORDED["spellings"][spelling] for spelling in BY_OPCODE[opcode]}
    assert {spelling: digest_of(*case(spelling)) for spelling in recorded} == recorded


def test_every_modifier_of_every_instruction_has_been_recorded():
    def modifiers(some):
        return {(opcode_of(each), word) for each in some for word in each.split(".")}

    assert modifiers(spellings()) == modifiers(RECORDED["spellings"])


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_handwritten_program_gives_the_gpus_bits(name):
    assert digest_of(program(name)) == RECORDED["programs"][name]


def compiled_by_clang(level):
    need_programs("clang-15")
    options = "-x cuda --cuda-device-only -nocudainc -nocudalib --cuda-gpu-arch=sm_70 -w -S -o -"
    done = subprocess.run(["clang-15", *options.split(), level, SOURCE], capture_output=True)
    if done.returncode:
        missing(f"clang cannot compile CUDA: {done.stderr}")
    return done.stdout.decode()


@pytest.mark.parametrize("option", ["-lineinfo", "-G", "-O0", "-O2"])
def test_each_compilers_code_gives_the_gpus_bits(option):
    is_clangs = option.startswith("-O")
    text = compiled_by_clang(option) if is_clangs else compiled_by_nvrtc(SOURCE, option)
    module = read_module(text.encode(), "programs.ptx")
    found = {name: digest_of(prepare(module, "programs.cu", name)) for name in module.entries}
    assert found == RECORDED["compiled"]
