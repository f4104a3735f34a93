"""Faults in a kernel are reported with their line and invocation, and sound kernels have none."""

import numpy as np
import pytest

from interpreting import line_of, outputs, run, write
from refimpl.api.load_kernel import load_kernel
from refimpl.errors import DeviceError, RefimplError

X = np.arange(48, dtype=np.float32)


@pytest.mark.parametrize("suffix", [".cl", ".comp"])
@pytest.mark.parametrize(
    ("body", "kind", "invocation", "count"),
    [
        ("outputs[i] = inputs[i + 1]; // here", "out-of-bounds", 47, 1),
        ("outputs[i] = inputs[i - 1]; // here", "out-of-bounds", 0, 1),
        ("outputs[i] = x;\noutputs[i + 2] = x; // here", "out-of-bounds", 46, 2),
        ("float t[2]; t[0] = t[1] = x;\noutputs[i] = t[i / 20]; // here", "out-of-bounds", 40, 8),
        ("float y; if (x != 5.0f) y = x;\noutputs[i] = y * 2.0f; // here", "uninitialised", 5, 1),
        ("float t[2]; t[i & 1] = x;\noutputs[i] = t[0]; // here", "uninitialised", 1, 24),
        (
            "float y; if (i > 0) y = x;\nif (y > 3.0f) // here\noutputs[i] = x;",
            "uninitialised",
            0,
            1,
        ),
        (
            "int d = 7; if (i % 16 == 9) d = 0;\noutputs[i] = 5 / d; // here",
            "division-by-zero",
            9,
            3,
        ),
        ("outputs[i] = 5u % (i ^ 3u); // here", "division-by-zero", 3, 1),
    ],
)
def test_a_fault_has_a_line_and_an_invocation(tmp_path, suffix, body, kind, invocation, count):
    path = write(tmp_path, suffix, body)
    (fault,) = run(path, X).faults
    line = line_of(path, "// here")
    assert (fault.kind, fault.line, fault.invocation, fault.count) == (
        kind,
        line,
        invocation,
        count,
    )
    assert fault.file.endswith(path.name)
    assert fault.message.startswith(f"{path.name}:{line}: invocation {invocation} ")


def test_writing_to_an_input(tmp_path):
    path = write(tmp_path, ".cl", "outputs[i] = x;\n((__global float *)inputs)[i] = 0; // here")
    (fault,) = run(path, X).faults
    assert (fault.kind, fault.line) == ("input-modified", line_of(path, "// here"))


def test_a_variable_is_uninitialised_again_on_each_call(tmp_path):
    function = "float f(int k) { float y; if (k == 0) y = 1; return y; }"
    body = "for (int k = 0; k <= (i == 4); ++k) outputs[i] = f(k);"
    (fault,) = run(write(tmp_path, ".cl", body, functions=function), X).faults
    assert (fault.kind, fault.invocation, fault.count) == ("uninitialised", 4, 1)


@pytest.mark.parametrize(
    "body",
    [
        "float y; if (x > 9) y = x; outputs[i] = x > 9 ? y : x;",
        "float y; if (x > 9) y = x; outputs[i] = select(x, y, x > 9);",
        "float2 v, w = x; v.x = x; outputs[i] = ((int2)(-1, 0) ? v : w).y;",
        "struct { char c; float y; } a[2], b; b.c = 1; b.y = x; a[i & 1] = b;"
        "outputs[i] = a[i & 1].y;",
        "outputs[i] = i != 0 && 100 / i < 0 ? 0 : x;",
        "int wild = (int)(x * 1e30f); outputs[i] = x < 0 ? wild : x;",
        "outputs[i] = i + 1 < n && inputs[i + 1] < 0 ? 0 : x;",
    ],
)
def test_what_is_never_used_is_no_fault(tmp_path, body):
    assert np.array_equal(outputs(write(tmp_path, ".cl", body), X), X)


def test_a_faulty_kernel_gives_no_goldens(tmp_path):
    kernel = load_kernel(write(tmp_path, ".cl", "float y; if (x < 40) y = x; outputs[i] = y;"))
    with pytest.raises(RefimplError, match=r"never initialised.*The input there is 40") as caught:
        kernel(X)
    assert (caught.value.exit_code, caught.value.kind) == (1, "fault")
    kernel = load_kernel(write(tmp_path, ".cl", "if (x != 7) outputs[i] = x;"))
    with pytest.raises(RefimplError, match="never writes output 7"):
        kernel(X)


@pytest.mark.parametrize("suffix", [".cl", ".comp"])
def test_an_endless_loop_stops_at_the_step_limit(tmp_path, suffix):
    path = write(tmp_path, suffix, "while (x == 6.0f) x *= 1.0f;\noutputs[i] = x;")
    expected = rf"invocation 6 passed the limit of 1,000 steps at {path.name}:\d+.*--step-limit"
    with pytest.raises(DeviceError, match=expected) as caught:
        run(path, np.resize(X, 2000), step_limit=1000)
    assert caught.value.kind == "step-limit"


def test_the_default_step_limit_stops_an_empty_loop(tmp_path):
    with pytest.raises(DeviceError, match="limit of 200,000 steps"):
        run(write(tmp_path, ".comp", "for (;;) {}\noutputs[i] = x;"), X)


def test_the_step_limit_is_for_one_invocation(tmp_path):
    """Ten loops, each taken by other lanes, do not add up."""
    loops = [f"if (i == {n}) for (int k = 0; k < 50; ++k) x += 1;" for n in range(10)]
    path = write(tmp_path, ".cl", "\n".join([*loops, "outputs[i] = x;"]))
    assert outputs(path, X, step_limit=1000)[9] == 59
    with pytest.raises(DeviceError, match="limit of 100 steps"):
        run(path, X, step_limit=100)
