"""Refusals and damage: an error with the line, before anything runs."""

import random
import re
import tracemalloc
from functools import cache

import numpy as np
import pytest

from ptx_programs import PROGRAMS, program
from ptx_support import HEADER, kernel_around, launch, prepared
from refimpl.errors import DeviceError, InputError

REGISTERS = ".reg .b32 r; .reg .b64 at; .reg .pred p;"
BEFORE = """.shared .b32 room[4]; .extern .global .b32 elsewhere; .extern .func missing ();
.func again () { call again; }"""


def error_of(text):
    with pytest.raises(InputError) as caught:
        prepared(text)
    return caught.value


def error_in(body):
    """The error, which has to start with the body's line."""
    text = kernel_around(f"{REGISTERS}\n{body}", {"x": "b32"}, {"y": "b32"}, BEFORE)
    error = error_of(text)
    assert re.match(rf"k\.ptx:{text.splitlines().index(body) + 1}\b", str(error))
    return error


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("bar.sync 0;", "uses bar.sync; barriers are not supported"),
        ("@p barrier.sync.aligned 0;", "barriers are"),
        ("ld.shared.b32 y, [room];", "uses ld.shared.b32; shared memory is not supported"),
        ("mov.u32 r, room;", "the .shared variable room; shared memory is"),
        ("shfl.sync.bfly.b32 y, x, 1, 31, -1;", "shfl.sync.bfly.b32; warp operations are"),
        ("atom.global.add.u32 y, [at], 1;", "atom.global.add.u32; atomics are"),
        ("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {at}, {at};", "tensor operations are"),
        ("tex.1d.v4.u32.s32 {y, r, r, r}, [at, {x}];", "textures and surfaces are"),
        ("frobnicate.f32 y, x;", "the unknown instruction frobnicate.f32"),
        ("add.fast.f32 y, x, x;", "the modifier .fast, in add.fast.f32"),
        ("add.f32x2 at, at, at;", "the modifier .f32x2"),
        ("add.sat.f64 at, at, at;", "modifiers that sm_90 lacks, in add.sat.f64"),
        ("add.rn.rz.f32 y, x, x;", "modifiers that sm_90 lacks"),
        ("fma.f32 y, x, x, x;", "modifiers that sm_90 lacks"),
        ("mov.u32 y, %clock;", "the special register %clock"),
        ("ld.global.b32 y, [elsewhere];", "elsewhere, which the file does not define"),
        ("call missing;", "missing, a function that the file does not define"),
        ("call at, (x), shape;", "a call through at; indirect calls are"),
        ("mov.u64 at, again;", "the address of again; indirect calls are"),
        ("max.f32 y, x, x, x;", "max of three numbers, which sm_90 lacks"),
        (
            ".global .b32 t[4]; mov.u64 at, t; mad.wide.u32 at, x, 4, at; st.b32 [at], x;",
            "a store to the .global variable t",
        ),
        ("ld.global.b32 y, [r];", "a 32-bit address"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(body, words):
    error = error_in(body)
    assert error.kind == "unsupported"
    assert words in str(error)


def test_recursion_is_refused():
    text = kernel_around("call again;", {}, {"y": "b32"}, BEFORE)
    assert "k.ptx:5 uses recursion, in again" in str(error_of(text))


def test_a_refusal_gives_the_users_line_too():
    text = kernel_around(".loc 1 12 3\nbar.sync 0;", {}, {"y": "b32"}) + '.file 1 "/a/k.cu"'
    assert re.match(r"k\.ptx: k\.cu:12 \(PTX line \d+\) uses bar", str(error_of(text)))


def test_only_what_the_kernel_can_reach_is_refused():
    text = kernel_around("mov.b32 y, 1;", {}, {"y": "b32"}, ".entry other() { bar.sync 0; }")
    assert prepared(text, "k").name == "k"
    assert "choose with --entry (entry=) from: other, k" in str(error_of(text))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("add.u32 y, x;", "add.u32: it takes 3 operands, not 2"),
        ("add.u32 y, x, %r7;", "%r7 has not been declared"),
        ("add.u32 y, x, at;", "at is 64 bits wide, but .u32 is needed"),
        ("add.u32 5, x, x;", "its result needs a register"),
        ("add.f32 y, x, 1;", "an integer stands where .f32 is needed"),
        ("@x mov.b32 y, x;", "x is 32 bits wide, but .pred is needed"),
        ("bra nowhere;", "nowhere is not a label"),
        ("{ inner: } bra inner;", "inner is not a label"),
        ("a: a:", "defined twice"),
        (".reg .b32 r;", "r is declared twice"),
        (".reg .b33 q;", ".b33 is not a type"),
        ("add.u32 y, x x;", "expected ',' or ';', but found 'x'"),
        ("mov.b32 y, 0f3F80;", "'0f3F80' is not a number"),
        ("mov.b32 y, 1 / 0;", "1 / 0 has no value"),
        ("mov.b32 y, x; /* open", "found '/*'"),
        ("ld.global.v2.b32 {y}, [at];", "it moves 2 values, not 1"),
        ("call again, (x);", "its operands do not match those of again"),
    ],
)
def test_damage_is_named_with_its_line(body, words):
    error = error_in(body)
    assert (error.kind, error.exit_code) == ("input", 2)
    assert "invalid PTX" in str(error)
    assert words in str(error)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "k.ptx:1: invalid PTX: expected '.version'"),
        ("__global__ void k() {}", "expected '.version', with which PTX starts"),
        ("\x7fELF\2\1\0\0\0\0\0\0\xfe\0\1", "is not PTX"),
        (HEADER, "has no kernel"),
        (HEADER + ".entry k() {\nret;\n", "k.ptx:5: invalid PTX: expected an instruction or '}'"),
        (".version 9.0 .target sm_90 .entry k() { ret; }", "32-bit addresses"),
    ],
)
def test_a_file_that_is_no_kernel_says_so(text, words):
    assert words in str(error_of(text))


def doubling_calls(depth, body=""):
    functions = [f".func f0 () {{ {body} }}"]
    functions += [f".func f{n + 1} () {{ call f{n}; call f{n}; }}" for n in range(depth)]
    return "\n".join(functions), f"call f{depth};"


HUGE = {
    "table": (".global .b8 t[99999999999999];", "ld.global.u8 y, [t];", "over 64 MiB of tables"),
    "local": ("", ".local .b8 t[9999999][9999999]; ld.local.u8 y, [t];", "KiB of local memory"),
    "braces": ("", "{" * 50_000, "braces are nested over 200 deep"),
    "parentheses": ("", "mov.b32 y, " + "(" * 50_000, "nested over 40 deep"),
    "signs": ("", "mov.b32 y, " + "- " * 50_000, "nested over 40 deep"),
    "choices": ("", "mov.b32 y, " + "1 ? 1 : " * 20_000, "nested over 40 deep"),
    "initialiser": (".global .b8 t[1] = " + "{" * 50_000, "", "nested over 40 deep"),
    "number": ("", f"mov.b32 y, {'9' * 50_000};", "is not a number"),
    "float": ("", f"mov.b32 y, {'9' * 50_000}e;", "is not a number"),
    "name": ("", f"mov.b32 y, {'a1' * 50_000};", "has not been declared"),
    "targets": ("", "t: .branchtargets a<99999999999>;", "not a list of branch targets"),
    "calls": (*doubling_calls(50), "instructions, once calls are inlined"),
    "deep calls": (*doubling_calls(500), "instructions, once calls are inlined"),
}


@pytest.mark.parametrize("name", HUGE)
def test_a_small_file_cannot_ask_for_much_memory(name):
    before, body, words = HUGE[name]
    text = kernel_around(body, {}, {"y": "b32"}, before)
    tracemalloc.start()
    try:
        message = str(error_of(text))
        assert tracemalloc.get_traced_memory()[1] < 30 << 20
    finally:
        tracemalloc.stop()
    assert words in message
    assert len(message) < 400


def test_registers_cost_nothing_until_they_are_used():
    body = ".reg .b32 %r<99999999999>; mov.b32 %r99999999998, 7; mov.b32 y, %r99999999998;"
    y = np.zeros(1, np.uint32)
    assert (launch(kernel_around(body, {}, {"y": "b32"}), [y], 1), y[0]) == ([], 7)


FLOATS = """.reg .b16 h, l; .reg .b32 r; .reg .f64 d; .reg .pred p, q;
.loc 1 2 3, function_name name, inlined_at 1 4 5
cvt.rn.satfinite.e4m3x2.f32 h, x, 0f3F800000; cvt.rn.f16x2.e4m3x2 r, h;
fma.rn.relu.f16x2 r, r, r, x;
setp.ltu.f16x2 p|q, r, x; mov.b32 {h, l}, r; cvt.f64.f16 d, l; mul.f64 d, d, 1.5;
add.f64 d, d, d;
cvt.rzi.s32.f64 r, d; div.full.ftz.f32 y, x, r;
@!q ex2.approx.f32 y, y; lop3.b32 y, y, r, x, 0x96;"""
SEEDS = [*map(program, PROGRAMS), *[kernel_around(FLOATS, {"x": "b32"}, {"y": "b32"})] * 3]
PIECES = re.compile(r"\s+|\.?[\w%$]+|.")
ODD = [
    "99999999999",
    "-1",
    "0",
    "_",
    ".b128",
    ".v4",
    ".pred",
    ".u8",
    "0d7FF0000000000000",
    "\0",
    "é",
]


def mutated(rng):
    pieces = PIECES.findall(rng.choice(SEEDS))
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        at, others = rng.randrange(len(pieces)), [*PIECES.findall(rng.choice(SEEDS)), *ODD * 5]
        # One of its own sort more often gets past the reader.
        alike = [each for each in pieces + others if _sort(each) == _sort(pieces[at])]
        choices = [[], [rng.choice(others)], [pieces[at], rng.choice(others)]]
        pieces[at : at + 1] = rng.choice(choices + [[rng.choice(alike)]] * 5)
    return "".join(pieces[: rng.randrange(len(pieces)) if rng.random() < 0.03 else None])


@cache
def _sort(piece):
    return re.sub(r"[\w%$]+", "a", piece.strip())


def outcome_of(text):
    x = np.arange(4, dtype=np.uint32)
    try:
        launch(prepared(text), [x, x.copy()], 4, step_limit=300)
    except InputError as error:
        return (
            "refused" if re.match(r"k\.ptx(:\d+| is not PTX| has no kernel)", str(error)) else error
        )
    except DeviceError as error:
        return "ran" if error.kind == "step-limit" else error
    return "ran"


def test_mutated_ptx_runs_or_is_refused_with_its_line():
    rng = random.Random(14)
    outcomes = [outcome_of(mutated(rng)) for _ in range(800)]
    assert set(outcomes) == {"ran", "refused"}
    assert 150 < outcomes.count("ran") < 650
