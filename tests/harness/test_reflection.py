"""What a host is told about a shader."""

import numpy as np
import pytest

import refimpl
from interpreting import outputs, with_controls, write
from refimpl.errors import InputError
from refimpl.frontends.spirv.binary import read_module
from refimpl.harness.reflection import reflect
from refimpl.toolchain import Flags, compile_glsl


def reflected(path):
    code = path.read_bytes() if path.suffix == ".spv" else compile_glsl(path, Flags())
    return reflect(read_module(code, "k"), "k")


def test_a_big_endian_shader_is_read(tmp_path):
    little = compile_glsl(write(tmp_path, ".comp", "outputs[i] = -x;"), Flags())
    path = tmp_path / "big.spv"
    path.write_bytes(np.frombuffer(little, "<u4").astype(">u4").tobytes())
    assert reflected(path) == reflect(read_module(little, "k"), "k")
    assert reflected(path).code == np.frombuffer(little, "<u4").astype(np.uint32).tobytes()
    assert outputs(path, [2.0]).tolist() == [-2]
    assert refimpl.trace(path, 1.0).result == -1


def test_float_controls_are_listed_for_each_width(tmp_path):
    source = write(tmp_path, ".comp", "outputs[i] = x * x;")
    assert reflected(source).float_controls == ()
    declared = [("DenormPreserve", 16), ("DenormPreserve", 32), ("RoundingModeRTZ", 64)]
    assert reflected(with_controls(source, *declared, fast_math=0)).float_controls == (
        ("DenormPreserve", "f16"),
        ("DenormPreserve", "f32"),
        ("FPFastMathDefault", "f32"),
        ("RoundingModeRTZ", "f64"),
    )
    with pytest.raises(InputError, match="both DenormPreserve and DenormFlushToZero for f32"):
        reflected(with_controls(source, ("DenormPreserve", 32), ("DenormFlushToZero", 32)))


@pytest.mark.parametrize(
    ("body", "is_relaxed"),
    [
        ("outputs[i] = x * x;", False),
        ("mediump int k = 2; if (k + k > 0) outputs[i] = x;", False),
        ("mediump float y = x; outputs[i] = y;", True),
        ("mediump vec2 y = vec2(x); outputs[i] = (y * y).x;", True),
    ],
)
def test_relaxed_precision_counts_floats_only(tmp_path, body, is_relaxed):
    assert reflected(write(tmp_path, ".comp", body)).relaxed_precision == is_relaxed


@pytest.mark.parametrize(
    ("body", "selects"),
    [
        ("if (K == 0) x = -x; if (K == 1) x = abs(x);", True),
        ("if (K != 0) x = -x;", True),
        ("switch (K) { case 3: x = -x; }", True),
        ("if (uint(K) == 2u || K > 7) x = -x;", True),
        ("x = chosen(K, x);", True),
        ("if (i >= K) return;", False),
        ("if (i == K) return;", False),
        ("if (i >= (K == 0 ? inputs.length() : K)) return;", False),
        ("if ((K == 0 ? inputs.length() : K) == 1) return;", False),
        ("x *= float(K);", False),
        ("", False),
    ],
)
def test_an_op_type_is_told_from_a_count(tmp_path, body, selects):
    declarations = """layout(constant_id = 4) const int K = 0;
        float chosen(int k, float x) { return k == 1 ? x : -x; }"""
    shader = reflected(write(tmp_path, ".comp", body + "outputs[i] = x;", functions=declarations))
    assert shader.selectors == ({4} if selects else set())
    assert shader.constant_names == {4: "K"}
