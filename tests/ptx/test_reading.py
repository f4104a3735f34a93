"""What the reader tells of a kernel: its parameters, and where its steps come from."""

import numpy as np
import pytest

from ptx_programs import program
from ptx_support import HEADER, compiled_by_nvrtc, kernel_around, launch, prepared, run_body
from refimpl.frontends.ptx.addresses import AddressUse, Transfer, address_uses
from refimpl.frontends.ptx.entry_point import prepare
from refimpl.frontends.ptx.reader import read_module

SOURCE = """#include <cuda_fp16.h>
struct Options { char flag; float scale; short shifts[3]; };
__device__ __noinline__ const float4 *at(const float4 *p, size_t i) { return p + i; }
__device__ __forceinline__ __half doubled(__half h) {
    return __hadd(h, h);
}
extern "C" __global__ void k(const float4 *x, size_t n, char *bytes, Options o, __half *y) {
    float v = __ldg(at(x, threadIdx.x)).w;
    bytes[n] = o.flag + o.shifts[threadIdx.x % 3];
    y[threadIdx.x] = doubled(__float2half(v * o.scale));
}
"""


@pytest.fixture(scope="module", params=["-lineinfo", "-G"])
def module(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("cuda") / "k.cu"
    path.write_text(SOURCE)
    return read_module(compiled_by_nvrtc(path, request.param).encode(), "k.ptx")


def test_pointers_are_told_from_numbers_by_their_use(module):
    uses = address_uses(module, module.entries["k"])
    assert {place: (bool(use.loads), bool(use.stores)) for place, use in uses.items()} == {
        (0, 0): (True, False),
        (2, 0): (False, True),
        (4, 0): (False, True),
    }
    assert uses[0, 0].loads == {Transfer("f32", 4)}


def test_a_struct_is_passed_by_value(module):
    options = np.array([(1, 0.25, (10, 20, 30))], np.dtype("i1, f4, 3i2", align=True))
    x, y, data = np.arange(8, dtype=np.float32), np.zeros(2, np.float16), np.zeros(4, np.int8)
    assert not launch(prepare(module, "k.cu"), [x, np.uint64(2), data, options.tobytes(), y], 2)
    assert (y.tolist(), data.tolist()) == ([1.5, 3.5], [0, 0, 21, 0])


def shown_steps(kernel):
    steps = (each for each in kernel.code.operations() if each.opcode.is_step)
    return [(each.name, str(each.site)) for each in steps if not each.attributes.auxiliary]


def test_a_step_has_the_users_innermost_line(module):
    expected = [("mul", "k.cu:10"), ("convert", "k.cu:10"), ("add", "k.cu:5")]
    assert shown_steps(prepare(module, "k.cu")) == expected


def test_triton_tells_of_inlining_in_comments():
    body = """.loc 2 5 3 // standard.py:5:3 @[ standard.py:9:1 @[ mine.py:7:2 @[ mine.py:20:4 ] ] ]
    neg.f32 y, x;"""
    files = '.file 1 "/home/mine.py"\n.file 2 "/lib/triton/language/standard.py"\n'
    kernel = prepared(kernel_around(body, {"x": "f32"}, {"y": "f32"}) + files)
    assert shown_steps(kernel) == [("neg", "mine.py:7")]


def test_without_line_information_a_step_has_its_line_of_ptx():
    text = kernel_around("fma.rn.sat.f32 y, x, x, x;", {"x": "f32"}, {"y": "f32"})
    line = text.splitlines().index("fma.rn.sat.f32 y, x, x, x;") + 1
    assert shown_steps(prepared(text)) == [("fma", f"k.ptx:{line}")]


def test_a_local_address_may_be_cut_to_32_bits():
    """As Triton does."""
    body = """.local .align 4 .b8 depot[8]; .reg .b64 at; .reg .b32 r, s;
    mov.u64 at, depot; cvt.u32.u64 r, at; st.local.b32 [r], 5; st.local.b32 [r+4], 6;
    mad.lo.u32 r, x, 4, r; ld.local.b32 y, [r];
    cvt.u64.u32 at, r; cvta.local.u64 at, at; ld.b32 s, [at]; mad.lo.u32 y, y, 10, s;"""
    assert run_body(body, {"x": np.arange(2, dtype=np.uint32)}).tolist() == [55, 66]


@pytest.mark.parametrize(
    ("expression", "value"),
    [("-7 % 4", 1), ("-8U >> 60", 15), ("-8 >> 60", -1), ("-1 < 0U", 0), ("(.s64)~0 < 0", 1)],
)
def test_a_constant_expression_is_worked_out_in_64_bits(expression, value):
    y = run_body(f"mov.b32 y, {expression};", {"x": np.zeros(1, np.uint32)})
    assert y.view(np.int32)[0] == value


def test_what_the_interpreter_refuses_can_still_be_read():
    text = f"""{HEADER}
    .extern .shared .align 16 .b8 room[]; .global .texref picture;
    .global .samplerref sampler = {{ addr_mode_0 = clamp_to_border, filter_mode = nearest }};
    .global .attribute(.managed) .s32 counter;
    .weak .func (.param .b32 r) f (.param .b32 a) .noreturn; .alias g, f;
    .entry k(.param .u64.ptr.global.align 16 x, .param .align 8 .b8 s[24], .param .u64 n)
    .maxntid 256, 1, 1 .minnctapersm 2 .pragma "nounroll"; {{
        .reg .b32 %r<9>; .reg .b64 %rd<2>; .reg .pred p;
        tex.2d.v4.f32.s32 {{%r0, %r1, %r2, %r3}}|p, [picture, sampler, {{%r4, %r5}}];
        shfl.sync.bfly.b32 %r1|p, %r0, 16, 31, -1; vadd.s32.u32.s32.sat %r1, -%r2.b0, %r3.h1;
        cp.async.cg.shared::cta.global.L2::128B [room+16], [%rd0], 16;
        shape: .callprototype (.param .b32 _) _ (.param .b32 _); call (%r1), %rd1, (%r2), shape;
        mov.b64 %rd1, s; ld.param.u64 %rd0, [%rd1+8]; atom.global.add.f32 %r0, [%rd0], 1.0;
    }}
    .section .debug_info {{ .b32 .debug_abbrev .b8 1, 2 $L: .b64 $L+4 }}\0"""
    module = read_module(text.encode(), "k.ptx")
    kernel, words = module.entries["k"], frozenset({Transfer("f32", 1)})
    facts = [(each.size, each.alignment, each.pointer) for each in kernel.parameters]
    assert facts == [(8, 8, "global"), (24, 8, None), (8, 8, None)]
    assert (kernel.largest_size, kernel.required_size) == ((256, 1, 1), None)
    assert address_uses(module, kernel) == {(0, 0): AddressUse(), (1, 8): AddressUse(words, words)}


@pytest.mark.parametrize(
    ("encoding", "ending"),
    [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r"), ("utf-32", "\n")],
)
def test_a_file_reads_alike_however_it_was_saved(encoding, ending):
    def statements(data):
        found = read_module(data, "k.ptx").entries["k"].statements
        return [(each.spelling, each.line) for each in found]

    text = "// für die GPU\n" + program("guards")
    assert statements(text.replace("\n", ending).encode(encoding)) == statements(text.encode())
