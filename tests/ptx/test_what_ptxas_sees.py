"""Where the front end has to keep ptxas's rewrites from looking. Each was checked in its output."""

import numpy as np
import pytest

from ptx_support import kernel_around, launch, run_body

# x * x rounds to 1 + 2^-11, so that x * x - (1 + 2^-11) is 2^-24 if fused and 0 if not.
X, FUSED = np.array([1 + 2.0**-12], np.float32), 2.0**-24
SUBTRACT = "sub.f32 y, y, 0f3F801000;"
IN_REGISTERS = ".func (.reg .f32 r) square (.reg .f32 a) { mul.f32 r, a, a; ret; }"
IN_PARAMETERS = """.func (.param .f32 r) square (.param .f32 a) {
    .reg .f32 t; ld.param.f32 t, [a]; mul.f32 t, t, t; st.param.f32 [r], t; ret; }"""
CALL = """.param .f32 a, r; st.param.f32 [a], x; call (r), square, (a); ld.param.f32 y, [r];"""


@pytest.mark.parametrize(
    ("before", "product", "expected"),
    [
        ("", "mul.f32 y, x, x;", FUSED),
        ("", ".local .f32 t; mul.f32 y, x, x; st.local.f32 [t], y; ld.local.f32 y, [t];", FUSED),
        (IN_REGISTERS, "call (y), square, (x);", 0),
        (IN_PARAMETERS, CALL, 0),
    ],
)
def test_nothing_fuses_across_a_call(before, product, expected):
    assert run_body(product + SUBTRACT, {"x": X}, before=before).view(np.float32) == expected


def test_nothing_fuses_in_code_for_a_debugger():
    text, y = kernel_around(f"mul.f32 y, x, x; {SUBTRACT}", {"x": "f32"}, {"y": "f32"}), X.copy()
    assert not launch(text.replace("sm_90", "sm_90, debug"), [X, y], 1)
    assert y == 0


def test_a_divisor_from_a_table_is_no_constant():
    def quotient(divisor):
        table = ".const .f32 table = 0f40490FE2;"
        inputs = {"x": np.ones(1, np.float32), "b": np.array([0x40490FE2], np.uint32)}
        return run_body(f"{divisor} div.approx.ftz.f32 y, x, b;", inputs, before=table)[0]

    assert quotient("ld.const.f32 b, [table];") == quotient("")
    assert quotient("mov.f32 b, 0f40490FE2;") != quotient("")
