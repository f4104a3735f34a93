"""What a kernel does wrong as it runs, and what only looks wrong."""

import numpy as np
import pytest

from ptx_support import HEADER, kernel_around, launch, prepared
from refimpl.errors import DeviceError
from refimpl.frontends.ptx.entry_point import prepare
from refimpl.frontends.ptx.reader import read_module
from refimpl.ir.opcodes import Opcode
from refimpl.ir.undefined import Trial

REGISTERS = ".reg .b32 r, s; .reg .b64 at; .reg .b16 h, l; .reg .pred p;"
TABLE = ".global .align 16 .b32 table[8];"


def kernel_of(body, before=TABLE):
    return kernel_around(f"{REGISTERS}\n{body}", {"x": "b32"}, {"y": "b32"}, before)


def faults_of(body, before=TABLE, **options):
    x = np.arange(8, dtype=np.uint32)
    return launch(kernel_of(body, before), [x, np.zeros_like(x)], 8, **options)


@pytest.mark.parametrize(
    ("body", "kind", "count", "words"),
    [
        (
            "mov.u64 at, table; mad.wide.u32 at, x, 2, at; ld.global.b32 y, [at];",
            "misaligned",
            4,
            "invocation 1 reads 4 bytes at an address that is not a multiple of 4",
        ),
        ("ld.global.v4.b32 {y, r, s, _}, [table+8];", "misaligned", 8, "reads 16 bytes"),
        ("ld.global.b32 y, [table+32];", "out-of-bounds", 8, "outside the .global variable table"),
        ("mov.b32 y, x; setp.gt.u32 p, x, 5; @p trap;", "trap", 2, "invocation 6 reaches a trap"),
        (
            "mov.b32 y, x; ways: .branchtargets a, a; brx.idx x, ways; a:",
            "out-of-bounds",
            6,
            "beyond its list of targets",
        ),
    ],
)
def test_a_fault_has_its_line(body, kind, count, words):
    (fault,) = faults_of(body)
    assert (fault.kind, fault.count, fault.file) == (kind, count, "k.ptx")
    assert kernel_of(body).splitlines()[fault.line - 1] == body
    assert words in fault.message


@pytest.mark.parametrize(
    "body",
    [
        "setp.gt.u32 p, x, 2; @p mov.b32 y, 1;",
        ".local .b32 a[8]; st.local.b32 [a], x; setp.lt.u32 p, x, 3; selp.b32 r, 1, 0, p;"
        "ld.local.b32 y, a[r];",
    ],
)
def test_storing_what_was_never_set_is_a_fault(body):
    (fault,) = faults_of(body)
    assert (fault.kind, fault.count) == ("uninitialised", 3)


@pytest.mark.parametrize(
    "body",
    [
        "cvt.u16.u32 l, x; mov.b32 r, {l, h}; add.f16x2 r, r, r; and.b32 y, r, 0xFFFF;",
        ".local .align 4 .b8 a[8]; st.local.b8 [a], x; ld.local.b32 r, [a];"
        "st.local.b32 [a+4], r; ld.local.u8 y, [a+4];",
        "and.b32 r, s, 0xFFFE; prmt.b32 y, x, r, 0x7531; and.b32 y, y, 0xFFFF;",
        "setp.gt.u32 p, x, 2; @p mov.b32 r, 1; selp.b32 y, r, 0, p;",
    ],
)
def test_padding_and_unused_values_need_not_be_set(body):
    assert faults_of(body) == []


def test_a_failed_assertion_is_a_fault_and_printing_is_not():
    declared = """.extern .func __assertfail (.param .b64 a, .param .b64 b, .param .b32 c);
    .extern .func (.param .b32 n) vprintf (.param .b64 a, .param .b64 b);"""
    body = """mov.b32 y, x; setp.eq.u32 p, x, 3; { .param .b64 a; .param .b32 n;
    st.param.b64 [a], 0; call (n), vprintf, (a, a); @p call __assertfail, (a, a, n); }"""
    (fault,) = faults_of(body, declared)
    assert (fault.kind, fault.invocation, fault.count) == ("trap", 3, 1)
    assert "fails an assertion" in fault.message


def test_dividing_by_zero_is_followed():
    trial = Trial()
    assert faults_of("div.u32 y, 7, x;", trial=trial) == []
    assert [(each.what, each.is_fault) for each in trial.met] == [("dividing by zero", True)]


def test_an_endless_loop_meets_the_limit():
    with pytest.raises(DeviceError, match=r"limit of 1,000 steps at k\.ptx:\d+"):
        faults_of(
            "mov.b32 y, x; a: add.u32 y, y, 2; setp.ne.u32 p, y, 9; @p bra a;", step_limit=1000
        )


@pytest.mark.parametrize(
    ("directive", "block", "is_refused"),
    [
        (".reqntid 4", 4, False),
        (".reqntid 4", 8, True),
        (".maxntid 2, 2", 4, False),
        (".maxntid 4", 8, True),
    ],
)
def test_a_block_has_to_be_of_a_size_that_the_kernel_allows(directive, block, is_refused):
    faults = launch(f"{HEADER}.entry k() {directive} {{ ret; }}", [], 8, block)
    assert [each.kind for each in faults] == ["launch"] * is_refused


def test_a_null_pointer_can_be_tested_for_but_not_followed():
    text = f"""{HEADER}.entry k(.param .u64 bias, .param .u64 y) {{ {REGISTERS}
    ld.param.u64 at, [bias]; mov.b32 r, 5; setp.ne.u64 p, at, 0; @p ld.global.b32 r, [at];
    ld.param.u64 at, [y]; st.global.b32 [at], r; }}"""
    y = np.zeros(1, np.uint32)
    assert (launch(text, [None, y], 1), y[0]) == ([], 5)
    assert (launch(text, [np.full(1, 7, np.uint32), y], 1), y[0]) == ([], 7)
    assert "null pointer" in launch(text, [None, None], 1)[0].message


@pytest.mark.parametrize(("names", "words"), [((), "argument 2"), (("x", "out"), "argument 'out'")])
def test_a_fault_names_the_argument_as_errors_about_the_call_do(names, words):
    module = read_module(kernel_of("mov.b32 y, x;").encode(), "k.ptx")
    buffers = [np.zeros(size, np.uint32) for size in (2, 1)]
    (fault,) = launch(prepare(module, "k.ptx", names=names), buffers, 2)
    assert f"writes outside the buffer of {words}:" in fault.message


def test_addresses_that_are_plainly_aligned_cost_no_check():
    assert Opcode.CHECK not in {
        each.opcode for each in prepared(kernel_of("mov.b32 y, x;")).code.operations()
    }
