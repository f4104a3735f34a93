"""What the interpreter refuses, and that no damaged module gets further than a clear error."""

import os
import random
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from interpreting import need_compiler, need_libclc, run, write
from refimpl.api.load_kernel import load_kernel
from refimpl.errors import DeviceError, InputError, RefimplError
from refimpl.toolchain import Flags, compile_glsl, compile_opencl
from support import ROOT

MUTANTS = int(os.environ.get("REFIMPL_TEST_MUTANTS", "300"))
X = np.float32([0.5, -2, 50, np.nan])
BUSY = """
    float t[3]; t[0] = x; t[1] = 2.5f; t[2] = exp(x);
    for (int k = 0; k < 2; ++k) x = x > 1.0f && k != 1 ? halved(x) : x * x + t[(i + k) % 3];
    switch (i) { case 1: x = clamp(x, -1.0f, ldexp(x, 2)); break; case 2: x += VECTOR.y; }
    outputs[i] = x;
"""


def compiled(path):
    if path.suffix == ".cl":
        return compile_opencl(path, Flags())
    return compile_glsl(path, Flags(), lines=True)


def busy_module(folder, suffix):
    vector = "((float2)(x, 1) * x)" if suffix == ".cl" else "(vec2(x, 1) * x)"
    function = "float halved(float x) { return x / 2.0f; }"
    return compiled(write(folder, suffix, BUSY.replace("VECTOR", vector), functions=function))


def starts(words):
    """Where each instruction begins."""
    position = 5
    while position < len(words):
        yield position
        position += words[position] >> 16


def saved(folder, words):
    path = folder / "module.spv"
    path.write_bytes(struct.pack(f"<{len(words)}I", *words))
    return path


@pytest.mark.parametrize(
    ("suffix", "declarations", "body", "name"),
    [
        (".cl", "", "barrier(CLK_GLOBAL_MEM_FENCE);", "OpControlBarrier; barriers"),
        (".cl", "", "x = atomic_inc((__global int *)outputs);", "OpAtomicIIncrement; atomics"),
        (".cl", "", 'printf("%d", i);', "OpenCL.std printf"),
        (".cl", "float absent(float);", "x = absent(x);", "absent, a function that"),
        (".cl", "float f(float x) { return x > 1 ? f(x / 2) : x; }", "x = f(x);", "recursion"),
        (".comp", "", "barrier();", "OpControlBarrier; barriers"),
        (".comp", "shared float tile[16];", "tile[i] = x;", "shared memory"),
        (".comp", "layout(binding = 2) buffer C { uint n; };", "atomicAdd(n, 1u);", "OpAtomicIAdd"),
        (
            ".comp",
            "layout(binding = 2, r32f) uniform image1D m;",
            "x = imageLoad(m, 0).x;",
            "an image format other than four numbers",
        ),
        (".comp", "", "x = subgroupAdd(x);", "OpGroupNonUniformFAdd; subgroup"),
        (".comp", "", "x = gl_SubgroupSize;", "subgroup variable gl_SubgroupSize"),
        (".comp", "", "x = determinant(mat2(x));", "OpTypeMatrix"),
    ],
)
def test_refused_by_name_though_no_input_would_get_there(
    tmp_path, suffix, declarations, body, name
):
    path = write(
        tmp_path,
        suffix,
        f"if (x == 1234.0f) {{ {body} }}\noutputs[i] = x;",
        functions=declarations,
        header="#extension GL_KHR_shader_subgroup_arithmetic : enable",
    )
    with pytest.raises(InputError, match=rf"{path.name}:\d+ uses .*{name}") as caught:
        load_kernel(path)
    assert caught.value.kind == "unsupported"


def test_local_memory_is_refused(tmp_path):
    path = write(tmp_path, ".cl", "__local float tile[4]; tile[0] = x; outputs[i] = tile[0];")
    with pytest.raises(InputError, match="shared memory"):
        load_kernel(path)


def test_unreachable_code_may_hold_anything(tmp_path):
    unused = (
        "__kernel void other(__global int *n) { barrier(CLK_GLOBAL_MEM_FENCE); atomic_inc(n); }"
    )
    path = write(tmp_path, ".cl", "outputs[i] = -x;", functions=unused)
    assert load_kernel(path, entry="k")(np.float32([2])).tolist() == [-2]
    with pytest.raises(InputError, match=r"several functions.*other, k"):
        load_kernel(path)


def test_an_unknown_opcode_is_refused_by_number(tmp_path):
    words = np.frombuffer(busy_module(tmp_path, ".comp"), "<u4").tolist()
    multiply = next(at for at in starts(words) if words[at] & 0xFFFF == 133)
    words[multiply] += 9999 - 133
    with pytest.raises(InputError, match="Opcode 9999"):
        load_kernel(saved(tmp_path, words))


def test_a_module_of_either_byte_order_runs(tmp_path):
    words = np.frombuffer(busy_module(tmp_path, ".cl"), "<u4")
    little = load_kernel(saved(tmp_path, words.tolist()))(X)
    big = load_kernel(saved(tmp_path, words.byteswap().tolist()))(X)
    assert little.tobytes() == big.tobytes()


@pytest.mark.parametrize("suffix", [".cl", ".comp"])
def test_every_truncation_is_an_input_error(tmp_path, suffix):
    need_compiler(suffix)
    binary, path = compiled(ROOT / f"examples/naive_tanh{suffix}"), tmp_path / "cut.spv"
    for size in [*range(0, len(binary), 4), len(binary) - 1]:
        path.write_bytes(binary[:size])
        with pytest.raises(InputError):
            load_kernel(path)


@pytest.mark.parametrize("suffix", [".cl", ".comp"])
def test_seeded_mutations_end_in_a_result_or_a_clear_error(tmp_path, suffix):
    original = np.frombuffer(busy_module(tmp_path, suffix), "<u4").tolist()
    heads, rng, endings = list(starts(original)), random.Random(1), set()
    for _ in range(MUTANTS):
        words = original[:]
        for _ in range(rng.choice([1, 1, 2, 5])):
            head = rng.choice(heads)
            at = min(head + rng.randrange(original[head] >> 16), len(words) - 1)
            match rng.randrange(6):
                case 0:
                    words[at] ^= 1 << rng.randrange(32)
                case 1:
                    words[at] = rng.choice([0, 1, 0xFFFF, 0x7FFFFFFF, 0xFFFFFFFF])
                case 2:
                    words[head] = words[head] & ~0xFFFF | rng.randrange(260)
                case _ if at != head:
                    words[at] = rng.randrange(original[3])  # another id
        try:
            run(saved(tmp_path, words), X, step_limit=2000)
            endings.add("ran")
        except RefimplError as error:
            endings.add(error.kind)
    assert (
        {"ran", "input", "unsupported"} <= endings <= {"ran", "input", "unsupported", "step-limit"}
    )


def test_huge_declared_sizes_take_little_memory(tmp_path):
    words = np.frombuffer(busy_module(tmp_path, ".comp"), "<u4").tolist()
    array = next(at for at in starts(words) if words[at] & 0xFFFF == 28)
    length = next(
        at
        for at in starts(words)
        if words[at] == 4 << 16 | 43 and words[at + 2] == words[array + 3]
    )
    words[3] = words[length + 3] = 0xFFFFFFFF  # the bound on ids, and an array's length
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="a variable of over 1 MiB"):
            load_kernel(saved(tmp_path, words))
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


def test_calls_that_multiply_are_refused(tmp_path):
    functions = ["float f0(float x) { return x + 1; }"]
    functions += [f"float f{n + 1}(float x) {{ return f{n}(f{n}(x)); }}" for n in range(40)]
    path = write(tmp_path, ".comp", "outputs[i] = f40(x);", functions="\n".join(functions))
    with pytest.raises(InputError, match="once calls are inlined"):
        load_kernel(path)


def test_names_in_a_module_are_only_ever_text(tmp_path):
    marker = tmp_path / "marker"
    name = f"{{__import__('pathlib').Path('{marker}').touch()}}"
    path = write(tmp_path, ".cl", f'#line 7 "{name}"\noutputs[i] = 1 / i;')
    (fault,) = run(path, X).faults
    assert fault.file.endswith(".touch()}")
    assert not marker.exists()


def test_files_and_entries_that_cannot_be_used(tmp_path):
    (tmp_path / "empty.cl").touch()
    (tmp_path / "kernel.txt").write_text("x")
    (tmp_path / "text.spv").write_text("this is not SPIR-V at all")
    for name, message in {
        "absent.cl": "cannot read",
        "empty.cl": "is empty",
        "kernel.txt": "takes .cl, .comp, .glsl, .spv",
        "text.spv": "magic number",
    }.items():
        with pytest.raises(InputError, match=message):
            load_kernel(tmp_path / name)
    with pytest.raises(InputError, match=r"no function '_Z4tanf'.*_Z4tanhf"):
        load_kernel(need_libclc(), entry="_Z4tanf")
    with pytest.raises(InputError, match=r"takes \(float32\), not \(float64\)"):
        load_kernel(need_libclc(), entry="_Z4tanhf")(np.zeros(3))
    with pytest.raises(InputError, match="already compiled"):
        load_kernel(need_libclc(), defines=["A"])


@pytest.mark.parametrize("suffix", [".cl", ".comp"])
def test_a_failed_build_and_a_missing_compiler(tmp_path, monkeypatch, suffix):
    path = write(tmp_path, suffix, "outputs[i] = nonsense;")
    with pytest.raises(DeviceError, match="nonsense") as caught:
        load_kernel(path)
    assert caught.value.kind == "build"
    monkeypatch.setenv("PATH", str(Path(tmp_path, "nothing")))
    with pytest.raises(DeviceError, match="apt-get install") as caught:
        load_kernel(path)
    assert caught.value.kind == "missing"
