"""Each rewrite of ptxas's that goes beyond the recorded probes, against digests from an H100."""

import hashlib

import numpy as np
import pytest

from ptx_support import kernel_around, prepared, run_body

K = "0f3FD9999A"  # 1.7
AROUND = "setp.lt.f32 p, a, c; mov.f32 s, c; @p bra L; ex2.approx.ftz.f32 s, a; L:"
PAIRS = "mov.b32 t, 0x3ECD3ECD; mul.f16x2 t, a, t;"
# The bits of a, b, c and y, and the instructions.
PROBES = {
    "a product stays before a branch": (32, f"mul.f32 t, a, b; {AROUND} add.f32 y, t, s;"),
    "one by a constant crosses it": (32, f"mul.f32 t, b, {K}; {AROUND} add.f32 y, t, s;"),
    "so does a pair": (32, f"{PAIRS} {AROUND} add.f16x2 y, t, s;"),
    "a guard is no branch": (
        32,
        "mul.f32 t, a, b; setp.lt.f32 p, a, c; mov.f32 s, c; @p add.f32 s, a, a; add.f32 y, t, s;",
    ),
    "an exact division is one": (32, "mul.f32 t, a, b; div.rn.f32 s, c, a; add.f32 y, t, s;"),
    "a product with one use goes first": (
        32,
        "mul.f32 t, a, b; mul.f32 s, c, c; add.f32 y, t, s; add.f32 s, t, c; sub.f32 y, y, s;",
    ),
    "a flushing negation fuses for itself": (
        32,
        "mul.ftz.f32 t, a, b; neg.ftz.f32 t, t; add.ftz.f32 s, t, c; min.ftz.f32 y, s, t;",
    ),
    "but not in f16": (16, "mul.ftz.f16 t, a, b; neg.ftz.f16 t, t; add.ftz.f16 y, t, c;"),
    "1 / 2^x is 2^-x": (32, "ex2.approx.ftz.f32 t, a; div.approx.ftz.f32 y, b, t;"),
    "unless 2^x has another use": (
        32,
        "ex2.approx.ftz.f32 t, a; rcp.approx.ftz.f32 s, t; sub.f32 y, t, s;",
    ),
    "min and max make .sat": (32, "min.f32 t, a, 0f3F800000; max.f32 y, t, 0f00000000;"),
    "a select negates a NaN": (32, "neg.f32 t, a; setp.lt.f32 p, b, c; selp.f32 y, t, b, p;"),
    "two negations cancel": (32, "neg.f32 t, a; neg.f32 y, t;"),
    "the later NaN wins": (64, "mul.rn.f64 t, b, b; mul.rn.f64 s, a, c; add.f64 y, s, t;"),
    "a quotient's NaN wins": (64, "div.rn.f64 t, a, c; abs.f64 s, b; mul.f64 y, t, s;"),
    "an addend's NaN beats a factor's": (64, "fma.rn.f64 y, a, 0d4008000000000000, b;"),
}
DIGESTS = {
    "a product stays before a branch": "c9923538b88f888c",
    "one by a constant crosses it": "32a4748468a4f8ff",
    "so does a pair": "58410b76a5bb731e",
    "a guard is no branch": "165efe1f594217ff",
    "an exact division is one": "3ee3e20ffc689974",
    "a product with one use goes first": "7589bc13f00b900b",
    "a flushing negation fuses for itself": "c5767b1c997e9600",
    "but not in f16": "141c412ac7110eb0",
    "1 / 2^x is 2^-x": "8bcfe788fdab309d",
    "unless 2^x has another use": "50b5e6220b69b213",
    "min and max make .sat": "9cbc00ea5ef4f308",
    "a select negates a NaN": "6940190f7f01574b",
    "two negations cancel": "24eb3d7391b17759",
    "the later NaN wins": "2602a7c0cdc4ea5d",
    "a quotient's NaN wins": "10a072a0b4ba8e55",
    "an addend's NaN beats a factor's": "f5a08da66bdf3c5f",
}


def registers(bits):
    return f".reg .b{bits} t, s; .reg .pred p;"


def inputs(bits):
    """Numbers near 1, with a NaN, an infinity or a zero in about one place in four."""
    n = np.arange(3 * 1024, dtype=np.uint64)
    noise = ((n + 1) * (n + 7) * 0x9E3779B97F4A7C15).reshape(3, -1)
    dtype, kind = np.dtype(f"f{bits // 8}"), (noise >> 20) % 16
    x = ((noise >> 11) * 2.0**-51 - 2).astype(dtype)
    x[kind == 0], x[kind == 1] = 0, -np.inf
    x = x.view(f"u{dtype.itemsize}")
    x[kind >= 14] |= np.asarray(np.nan, dtype).view(x.dtype)
    return dict(zip("abc", x, strict=True))


def digest(bits):
    return hashlib.sha256(bits.tobytes()).hexdigest()[:16]


@pytest.mark.parametrize("name", PROBES)
def test_a_probe_gives_the_gpus_bits(name):
    bits, body = PROBES[name]
    assert digest(run_body(registers(bits) + body, inputs(bits))) == DIGESTS[name]


@pytest.mark.parametrize("change", ["neg.ftz.f32", "abs.f32"])
def test_a_long_chain_of_sign_changes_is_followed(change):
    chain = f"mul.ftz.f32 t, a, a; {f'{change} t, t;' * 1100} setp.eq.f32 p, a, a;"
    found = run_body(f"{registers(32)} {chain} selp.f32 y, t, a, p;", {"a": np.float32([1.5])})
    assert found.view(np.float32) == 2.25


def caveats(body):
    text = kernel_around(f"{registers(32)} .reg .u32 n;\n{body}", {"a": "f32"}, {"y": "f32"})
    return [(text.splitlines()[at.line - 1], what) for at, what in prepared(text).code.caveats]


def looping(body):
    return (
        f"mov.f32 t, a; mov.u32 n, 0; L:\n{body}\nadd.u32 n, n, 1; setp.lt.u32 p, n, 9; @p bra L;"
    )


@pytest.mark.parametrize(
    ("body", "line", "words"),
    [
        (looping("add.f32 y, t, a;\nmul.f32 t, y, a;"), "add.f32 y, t, a;", "another round"),
        (
            looping("cvt.rn.f32.u32 s, n;\ndiv.approx.ftz.f32 t, t, s;\nmov.f32 y, t;"),
            "div.approx.ftz.f32 t, t, s;",
            "does not depend on the input",
        ),
        ("mul.f32 t, a, 0f40000000;\nsub.f32 y, t, a;\n", "sub.f32 y, t, a;", "2x - x"),
        (
            f"fma.rn.f32 t, a, a, {K};\nsetp.gt.f32 p, t, 0f00000000;\nselp.f32 y, a, t, p;",
            "setp.gt.f32 p, t, 0f00000000;",
            "same answer for every number",
        ),
    ],
)
def test_what_is_not_modelled_is_noted_with_its_line(body, line, words):
    ((found, sentence),) = caveats(body)
    assert found == line
    assert words in sentence


@pytest.mark.parametrize(
    "body",
    [
        looping("add.rn.f32 y, t, a; mul.f32 t, y, a;"),
        looping("mul.f32 s, t, a; add.f32 t, s, a; div.approx.ftz.f32 y, a, t;"),
        "mul.f32 t, a, 0f40400000; sub.f32 y, t, a;",
        "mul.f32 t, a, a; setp.gt.f32 p, t, 0f00000000; selp.f32 y, a, t, p;",
    ],
)
def test_its_harmless_neighbour_is_not(body):
    assert caveats(body) == []
