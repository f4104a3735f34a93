"""Seeded random kernels of exactly rounded operations, against PoCL and lavapipe."""

import os
import random

import numpy as np
import pytest

from interpreting import driver_for, outputs, write
from refimpl import Arithmetic, load_kernel
from refimpl.bits import as_float
from refimpl.formats import F32
from refimpl.ir.evaluators.numpy.launch import Watcher
from refimpl.models import Setting
from refimpl.ops import Call, get_op
from support import assert_same_bits

FLOATS, INTEGERS = ("a", "b", "c", "t[1]", "v.y"), ("p", "q")
FUNCTIONS_PER_KERNEL = 6
CALLS = "\n".join(
    f"if (i % {FUNCTIONS_PER_KERNEL} == {n}) outputs[i] = f{n}(x, i * 40503u >> 3);"
    for n in range(FUNCTIONS_PER_KERNEL)
)
SEEDS = range(int(os.environ.get("REFIMPL_TEST_KERNELS", "2")))


class Generator:
    """Values stay finite and normal, since a Vulkan driver may do as it likes with the rest."""

    def __init__(self, seed, is_glsl):
        self.random, self.is_glsl, self.loops = random.Random(seed), is_glsl, 0

    def spelled(self, opencl, glsl):
        return glsl if self.is_glsl else opencl

    def number(self):
        return f"({self.random.choice([-1, 1]) * self.random.uniform(0.3, 4):.6f}f)"

    def real(self, depth):
        if depth == 0:
            return self.random.choice([*FLOATS, self.number(), f"t[{self.whole(0)} & 3u]"])
        x, y = self.real(depth - 1), self.real(depth - 1)
        magnitude = self.spelled("fabs", "abs")
        return self.random.choice(
            [
                f"({x} + {y})",
                f"({x} - {y})",
                f"({x} * {y})",
                f"({x} * {y} + a)",
                f"({x} / ({magnitude}({y}) + c * c + 1.0f))",
                f"sqrt({magnitude}({x}))",
                f"floor({x})",
                f"{self.spelled('rint', 'roundEven')}({x})",
                f"{self.spelled('fmax', 'max')}({x}, {y})",
                f"({self.condition(depth - 1)} ? {x} : -{y})",
                f"{self.spelled('(float)', 'float')}({self.whole(1)} % 19u)",
            ]
        )

    def whole(self, depth):
        if depth == 0:
            return self.random.choice([*INTEGERS, f"{self.random.randrange(1, 999)}u"])
        m, n = self.whole(depth - 1), self.whole(depth - 1)
        bits = f"{self.spelled('as_uint', 'floatBitsToUint')}({self.random.choice(FLOATS)})"
        return self.random.choice(
            [
                *(f"({m} {operator} {n})" for operator in "+-*^|"),
                f"({m} >> ({n} & 15u))",
                f"({m} / ({n} | 1u))",
                f"({m} + {bits})",
            ]
        )

    def condition(self, depth):
        relation = self.random.choice(["<", "<=", ">", ">="])
        simple = self.random.choice(
            [f"({self.real(0)} {relation} {self.real(0)})", f"(({self.whole(1)} & 3u) == 1u)"]
        )
        if depth <= 0:
            return simple
        return f"({simple} {self.random.choice(['&&', '||'])} {self.condition(depth - 1)})"

    def statements(self, depth, in_loop=False):
        return "\n".join(self.statement(depth, in_loop) for _ in range(self.random.randint(2, 3)))

    def statement(self, depth, in_loop):
        kinds = ["real", "real", "whole", "leave"] + ["if", "if", "loop", "switch"] * depth
        match self.random.choice(kinds):
            case "real":
                target = self.random.choice([*FLOATS, f"t[{self.whole(0)} & 3u]"])
                return f"e = {self.real(2)}; {target} = tame(e);"
            case "whole":
                return f"{self.random.choice(INTEGERS)} = {self.whole(2)};"
            case "leave":
                ways = ["break;", "continue;"] if in_loop else ["return a - b;"]
                return f"if ({self.condition(0)} && (p & 4u) == 0u) {self.random.choice(ways)}"
            case "if":
                sides = [self.statements(depth - 1, in_loop) for _ in range(2)]
                return f"if ({self.condition(1)}) {{\n{sides[0]}\n}} else {{\n{sides[1]}\n}}"
            case "loop":
                self.loops += 1
                k, body = f"k{self.loops}", self.statements(depth - 1, True)
                return f"for (uint {k} = {self.whole(1)} % 6u; {k} > 0u; --{k}) {{\n{body}\n}}"
        first, second, rest = (self.statements(depth - 1) for _ in range(3))
        cases = f"case 0u: {first}\ncase 2u: {second} break;\ndefault: {rest}"
        return f"switch ({self.whole(1)} & 3u) {{\n{cases}\n}}"

    def functions(self):
        real = self.spelled("float", "precise float")
        magnitude = self.spelled("fabs", "abs")
        parts = [
            self.spelled("#pragma OPENCL FP_CONTRACT OFF", ""),
            f"float tame(float x) {{ return {magnitude}(x) < 0.001f ? 0.75f"
            " : clamp(x, -50.0f, 50.0f); }",
        ]
        for number in range(FUNCTIONS_PER_KERNEL):
            parts.append(f"""float f{number}(float a, uint p) {{
                {real} b = a * 0.37f, c = 1.5f - a, e; float t[4]; uint q = p * 2654435761u;
                t[0] = a; t[1] = b; t[2] = c; t[3] = 2.5f;
                {self.spelled("float2 v = (float2)", "vec2 v = vec2")}(b, c);
                {self.statements(2)}
                e = a + b * c + t[q & 3u] + v.y;
                return e;
            }}""")
        return "\n".join(parts)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("suffix", [".cl", ".comp"])
@pytest.mark.usefixtures("on_one_engine")
def test_the_interpreter_and_a_driver_agree(tmp_path, suffix, seed):
    functions = Generator(seed, suffix == ".comp").functions()
    path = write(tmp_path, suffix, CALLS, functions=functions)
    x = np.random.default_rng(seed).uniform(-8, 8, 6007).astype(np.float32)
    expected = outputs(path, x, on=driver_for(suffix))
    assert np.unique(expected).size > 1000
    assert_same_bits(outputs(path, x), expected)


@pytest.mark.parametrize("suffix", [".cl", ".comp"])
@pytest.mark.usefixtures("on_one_engine")
def test_a_watched_run_takes_no_short_cuts_and_gives_the_same_bits(tmp_path, suffix):
    """With NaNs, infinities and subnormals too, and with contraction on."""
    functions = Generator(7, suffix == ".comp").functions()
    functions = functions.replace("precise", "").replace("OFF", "ON").replace("tame(e)", "e")
    kernel = load_kernel(write(tmp_path, suffix, CALLS, functions=functions))
    rng, op = np.random.default_rng(7), get_op("neg")
    huge_or_nan = as_float(rng.integers(1 << 32, size=3000, dtype=np.uint32) | 0x7E000000)
    for x in (rng.standard_normal(3000, np.float32), huge_or_nan):
        for choices in ({}, {"mad": "unfused", "divide": "reciprocal"}):
            setting = Setting(Arithmetic(**choices))
            watched, _ = kernel.run(Call(op, F32), [x], setting, Watcher())
            assert_same_bits(kernel.run(Call(op, F32), [x], setting)[0], watched)
