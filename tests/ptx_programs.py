"""Handwritten PTX for what compilers seldom write. Each body computes the word y from x."""

from ptx_support import kernel_around

REGISTERS = ".reg .b32 r, s, t; .reg .b64 at, w; .reg .b16 h, l; .reg .f32 f; .reg .pred p, q;\n"

# Each is what goes before the kernel, and its body.
PROGRAMS = {
    "register arguments": (
        """.func (.reg .b32 low, .reg .b32 high) split (.reg .b32 n, .reg .b32 by) {
            shr.u32 high, n, by; xor.b32 n, n, high; mov.b32 low, n; ret; }""",
        "call (r, s), split, (x, 9); call.uni (r, t), split, (r, 3); sad.u32 y, r, s, x;",
    ),
    "registers for parameters": (
        """.func (.param .b32 out) twice (.param .b32 in) {
            .reg .b32 n; ld.param.b32 n, [in]; add.u32 n, n, n; st.param.b32 [out], n; }""",
        "setp.gt.s32 p, x, 0; mov.b32 y, 7; @p call (y), twice, (x);",
    ),
    "indexed branch": (
        "",
        """rem.u32 r, x, 3; mov.b32 y, x;
        ways: .branchtargets zero, one, two; brx.idx r, ways;
        zero: add.u32 y, y, 1;
        one: mul.lo.u32 y, y, 5; bra.uni end;
        two: not.b32 y, y;
        end:""",
    ),
    "guards": (
        "",
        """mov.b32 y, 1; mov.b32 r, x; setp.lt.s32 p|q, x, 100;
        @p add.u32 y, r, 2; @!p shr.u32 r, r, 4;
        @q setp.gt.u32 q, r, 99999; @!q xor.b32 y, y, r;""",
    ),
    "early exit": (
        ".func leave (.reg .b32 n) { .reg .pred p; setp.lt.s32 p, n, 0; @p exit; ret; }",
        "call leave, (x); mov.b32 y, x;",
    ),
    "swap in a loop": (
        "",
        """mov.b32 r, x; mov.b32 s, 1; and.b32 y, x, 7;
        again: mov.b32 t, r; mov.b32 r, s; mad.lo.u32 s, t, 3, 1;
        sub.s32 y, y, 1; setp.ge.s32 p, y, 0; @p bra again;
        sub.u32 y, r, t;""",
    ),
    "loop with two entries": (
        "",
        """and.b32 r, x, 15; mov.b32 y, 0; setp.lt.s32 p, x, 0; @p bra middle;
        top: add.u32 y, y, 3;
        middle: mul.lo.u32 y, y, 7; sub.s32 r, r, 2; setp.gt.s32 p, r, 0; @p bra top;""",
    ),
    "literals": (
        "",
        """add.u32 y, x, 010 + 0x10 * 0b11 - (7U << 2) + (3 > 2 ? -9 / 2 : 1) + WARP_SZ + ~5 + !0;
        mov.f32 f, 0.1; mov.b32 r, f; xor.b32 y, y, r; mov.f32 f, -1.5e-3 * 2.0; mov.b32 r, f;
        add.u32 y, y, r; mov.f32 f, 0d3FF0000010000001; mov.b32 r, f; add.u32 y, y, r;
        mov.b32 r, 0f40490FDB; add.u32 y, y, r; mov.pred p, -1; @p add.u32 y, y, 1;
        { .reg .f64 d; mov.f64 d, 0f3DCCCCCD; mov.b64 {r, s}, d;
          add.u32 y, y, r; add.u32 y, y, s; }""",
    ),
    "initialisers": (
        """.const .align 8 .s16 grid[][3] = {{1, -2, 3}, {4, 5, 6}, {7, 8, 9}};
        .global .f32 reals[4] = {1.0, 0f40000000, -0.1};
        .global .u64 second = generic(reals) + 4;
        .global .u32 zeros[4];""",
        """rem.u32 r, x, 9; mov.u64 at, grid; mad.wide.u32 at, r, 2, at; ld.const.s16 y, [at];
        ld.global.u64 at, [second]; ld.u32 r, [at+4]; add.u32 y, y, r;
        ld.global.u32 r, [zeros+8]; add.u32 y, y, r; ld.global.u32 r, reals[1]; add.u32 y, y, r;
        mov.u64 at, reals[3]; ld.global.u32 r, [at+-12]; add.u32 y, y, r;""",
    ),
    "narrow accesses": (
        "",
        """.local .align 8 .b8 bytes[8]; .reg .b8 c<4>;
        st.local.v2.u32 [bytes], {x, 0x80FF0102}; shr.u32 r, x, 9; st.local.u8 [bytes+5], r;
        ld.local.s8 y, [bytes+3]; ld.local.s16 w, [bytes+6]; shr.u64 w, w, 20; cvt.u32.u64 r, w;
        add.u32 y, y, r; ld.local.v4.u8 {c0, c1, _, c3}, [bytes+4]; mov.b32 r, {c3, c0, c1, c1};
        xor.b32 y, y, r; ld.local.v2.s8 {h, l}, [bytes]; mov.b32 r, {l, h}; add.u32 y, y, r;
        cvt.s32.s8 r, x; add.u32 y, y, r; cvt.s8.s32 r, x; mad.lo.u32 y, y, 3, r;
        cvt.u8.s32 r, x; mad.lo.u32 y, y, 3, r;""",
    ),
    "vector registers": (
        "",
        """.reg .v4 .b32 v; .reg .v2 .b32 u; .reg .b128 big; .local .align 16 .b8 room[16];
        mov.v4.b32 v, {x, 1, 2, 3}; add.u32 r, v.x, v.w; mov.b32 v.y, r; st.local.v4.b32 [room], v;
        ld.local.b128 big, [room]; mov.b128 {at, w}, big; mov.b128 big, {w, at};
        st.local.b128 [room], big; ld.local.v2.b32 u, [room+8]; mad.lo.u32 y, u.r, 3, u.g;
        mov.b64 {h, _, l, _}, at; mov.b32 r, {h, l}; add.u32 y, y, r;""",
    ),
    "spaces": (
        ".const .u32 fixed = 5; .global .u32 table = 6;",
        """.local .u32 own; st.local.u32 [own], x; and.b32 r, x, 3; cvta.local.u64 at, own;
        setp.eq.u32 p, r, 1; @p cvta.const.u64 at, fixed;
        setp.eq.u32 p, r, 2; @p cvta.global.u64 at, table;
        ld.u32 y, [at]; shl.b32 y, y, 4;
        isspacep.local p, at; @p or.b32 y, y, 1; isspacep.const p, at; @p or.b32 y, y, 2;
        isspacep.global p, at; @p or.b32 y, y, 4; isspacep.shared p, at; @p or.b32 y, y, 8;""",
    ),
    "cache hints": (
        ".global .align 16 .u32 table[4] = {3, 1, 4, 1};",
        """mov.u64 at, table; prefetch.global.L2 [at];
        createpolicy.fractional.L2::evict_first.b64 w, 1.0;
        ld.global.nc.L1::no_allocate.L2::cache_hint.L2::128B.v2.u32 {r, s}, [at], w;
        ld.volatile.global.u32 t, [at+8]; mad.lo.u32 y, x, r, s; add.u32 y, y, t;
        ld.relaxed.gpu.global.u32 r, [at]; ldu.global.u32 s, [at]; ld.global.cs.u32 t, [at];
        mad.lo.u32 r, r, s, t; add.u32 y, y, r;""",
    ),
    "mixed carries": (
        "",
        """brev.b32 r, x; sub.cc.u32 s, x, r; addc.u32 y, 0, 0;
        add.cc.u32 s, x, r; subc.u32 t, 8, 0; mad.lo.u32 y, t, 4, y;""",
    ),
    "special registers": (
        "",
        """mov.u32 y, %laneid; mov.u32 r, %nctaid.x; mad.lo.u32 y, y, 99, r; mov.u16 h, %tid.x;
        cvt.u32.u16 r, h; mad.lo.u32 y, y, 999, r; mov.u32 r, %ntid.y; add.u32 y, y, r;
        mov.u32 r, %ctaid.z; add.u32 y, y, r; mov.b32 r, %envreg3; add.u32 y, y, r;""",
    ),
}


def program(name):
    before, body = PROGRAMS[name]
    return kernel_around(REGISTERS + body, {"x": "b32"}, {"y": "b32"}, before)
