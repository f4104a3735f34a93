"""Which ways of finding an element become slices. Right or wrong, the element is the same."""

import operator

import numpy as np
import pytest

from ptx_support import HEADER, launch, prepared
from refimpl.ir.flattening import flattened
from refimpl.ir.opcodes import Opcode

BLOCK, BLOCKS = 8, 5
T, G = np.tile(np.arange(BLOCK), BLOCKS), np.repeat(np.arange(BLOCKS), BLOCK)
ID = G * BLOCK + T
FIXED = f".reqntid {BLOCK}"
COPY = "mad.wide.s32 at, i, 4, from; ld.global.b32 v, [at]; mad.wide.s32 at, i, 4, to;"
COPY += "st.global.b32 [at], v;"


def kernel_of(body, directive=""):
    return prepared(f"""{HEADER}.entry k(.param .u64 x, .param .u64 y) {directive} {{
    .reg .b32 g, n, t, i, v; .reg .b64 from, to, at, w; .reg .pred p;
    mov.u32 g, %ctaid.x; mov.u32 n, %ntid.x; mov.u32 t, %tid.x;
    ld.param.u64 from, [x]; ld.param.u64 to, [y]; {body} }}""")


def strides_of(kernel):
    operations = flattened(kernel.code).operations()
    return [each.attributes.stride for each in operations if each.opcode is Opcode.STORE]


def copied_by(kernel):
    x, y = np.arange(1, 1000, dtype=np.uint32), np.zeros(999, np.uint32)
    assert not launch(kernel, [x, y], ID.size, BLOCK)
    assert np.array_equal(y[y != 0], x[y != 0])
    return set(np.flatnonzero(y))


@pytest.mark.parametrize(
    ("body", "directive", "index", "stride"),
    [
        ("mad.lo.u32 i, g, n, t;", "", ID, 4),
        ("mad.lo.u32 i, g, n, t;", FIXED, ID, 4),
        ("mul.wide.u32 w, n, g; cvt.u64.u32 at, t; add.u64 w, w, at; cvt.u32.u64 i, w;", "", ID, 4),
        ("mad.lo.u32 i, g, n, t; shl.b32 i, i, 2; or.b32 i, i, 3;", "", 4 * ID + 3, 16),
        ("shl.b32 g, g, 4; shl.b32 t, t, 1; and.b32 t, t, 14; or.b32 i, g, t;", FIXED, 2 * ID, 8),
        ("mad.lo.u32 i, g, 8, t;", FIXED, ID, 4),
        ("mad.lo.u32 i, g, 8, t;", "", ID, 0),
        ("mad.lo.u32 i, g, 16, t;", FIXED, 16 * G + T, 0),
        ("mad.lo.u32 i, g, n, t; add.u32 i, i, n;", "", ID + BLOCK, 0),
        ("mad.lo.u32 i, g, n, t; or.b32 i, i, 1;", "", ID | 1, 0),
        ("shl.b32 g, g, 3; and.b32 t, t, 3; or.b32 i, g, t;", FIXED, 8 * G + T % 4, 0),
        ("shl.b32 g, g, 3; or.b32 t, t, 8; or.b32 i, g, t;", FIXED, ID | 8, 0),
        (
            "mad.lo.u32 i, g, n, t; setp.eq.u32 p, t, 2; @p add.u32 i, i, 99;",
            "",
            ID + 99 * (T == 2),
            0,
        ),
    ],
)
def test_an_index(body, directive, index, stride):
    kernel = kernel_of(body + COPY, directive)
    assert strides_of(kernel) == [stride]
    assert copied_by(kernel) == set(index)


@pytest.mark.parametrize("count", [13, 40, 131])
def test_the_first_round_of_a_loop_over_the_grid_is_strided(count):
    kernel = kernel_of(f"""mad.lo.u32 i, g, n, t; mov.u32 g, %nctaid.x;
    again: setp.ge.u32 p, i, {count}; @p ret; {COPY} mad.lo.u32 i, g, n, i; bra again;""")
    assert strides_of(kernel) == [4, 0]
    assert copied_by(kernel) == set(range(count))


@pytest.mark.parametrize("bound", [-1, 0, 40, 78, 79, 80])
@pytest.mark.parametrize("type", ["s32", "u32"])
def test_a_bounds_check_holds_whether_or_not_the_last_thread_passes_it(type, bound):
    index, limit = 2 * ID + 1, bound if type == "s32" else bound % 2**32
    for relation in ("lt", "le", "gt", "ge"):
        for operands, values in ((f"i, {bound}", (index, limit)), (f"{bound}, i", (limit, index))):
            kernel = kernel_of(f"""mad.lo.u32 i, g, n, t; mad.lo.u32 i, i, 2, 1;
            setp.{relation}.{type} p, {operands}; @!p ret; {COPY}""")
            assert copied_by(kernel) == set(index[getattr(operator, relation)(*values)])
