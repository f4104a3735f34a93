"""The exported runner, calling a function as --args or --interface describes."""

import subprocess

import pytest

import refimpl
from exports import STRICT_C
from refimpl import InputError, Layout
from refimpl_cli.main import invoke
from support import need_programs

HEADERS = "#include <math.h>\n#include <stddef.h>\n#include <stdint.h>\n"
ELU = """
struct params { float prescale, alpha, beta; };
void kernel(size_t bytes, const float *x, float *y, const struct params *p) {
    volatile float past_the_end = x[bytes / 4 + 3];
    for (size_t i = 0; i < bytes / 4 + EXTRA; i++)
        y[i] = x[i] < 0 ? (float)(p->alpha * expm1(x[i] * p->prescale)) : x[i] * p->beta;
    (void)past_the_end;
}
"""


@pytest.fixture
def board(tmp_path, monkeypatch):
    """Builds the runner with a kernel, and gives its exit status and what it said."""
    monkeypatch.chdir(tmp_path)

    def board(source, *flags, tools=("gcc",)):
        need_programs(*tools)
        (tmp_path / "k.h").write_text(HEADERS + source)
        kernel = [] if "static" in source else ["-x", "c", "k.h"]
        subprocess.run([tools[0], *STRICT_C, *flags, "runner.c", *kernel, "-lm"], check=True)
        command = [*tools[1:], "./a.out", "set", "y.bin"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return done.returncode, done.stderr

    return board


def export(op, args, **options):
    refimpl.save_set(refimpl.generate(op, **options), "set")
    return refimpl.export("set", ".", format="c", args=args)[1].read_text()


@pytest.mark.parametrize("extra", [0, 1, -1])
def test_a_micro_kernel_makes_the_round_trip_under_qemu(board, extra):
    assert invoke(["generate", "elu", "--param", "alpha=0.5", "--shape", "9,7", "-o", "set"]) == 0
    assert invoke(["export", "set", "--format", "c", "--interface", "xnnpack", "-o", "."]) == 0
    tools = ("aarch64-linux-gnu-gcc", "qemu-aarch64")
    status, said = board(ELU, "-static", f"-DEXTRA={extra}", tools=tools)
    assert (status, "wrote outside its buffers" in said) == (extra == 1, extra == 1)
    report = refimpl.diff("set", "y.bin")
    assert (report.passed, "never written" in str(report)) == (extra >= 0, extra == -1)


def test_numbers_keep_their_values_and_the_targets_types(board):
    args = "out, f64(0.1), size_t(n), 0, b, i64(-2**63), -inf, u64(2**64 - 1), a, i8(-3), bf16(2)"
    runner = export("sub", args, layout=Layout([5, 3], strides=[8, 2], in_place=True))
    assert "(output_t *, double, size_t, intptr_t, const input_t *, int64_t, float, u" in runner
    source = """static void kernel(float *y, double d, size_t n, void *null, const float *b,
        int64_t l, float r, uint64_t u, const float *a, int8_t i, uint16_t h) {
        if (d == 0.1 && !null && l == INT64_MIN && r == -HUGE_VAL && !~u && i == -3 && h == 0x4000)
            while (n--) y[n] = a[n] - b[n];
    }"""
    assert board(source, '-DREFIMPL_HEADER="k.h"') == (0, "")
    assert refimpl.diff("set", "y.bin").passed


def test_a_function_that_is_told_the_layout_gets_the_buffers_as_they_are(board):
    args = "shape[0], shape[1], a, a.strides[0], b, b.strides[0], b.offset, out, out.strides[0]"
    operands = Layout([4, 5], strides=[7, 1]), Layout([5], offset=2)
    export("sub", args, layout=Layout([4, 5], strides=[6, 1], operands=operands))
    source = """void kernel(int h, int w, const float *a, int as, const float *b, int bs, int first,
        float *y, int ys) {
        for (int r = 0; r < h; r++)
            for (int c = 0; c < w; c++) y[r * ys + c] = a[r * as + c] - b[first + r * bs + c];
    }"""
    assert board(source) == (0, "")
    assert refimpl.diff("set", "y.bin").passed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"args": "n, out"}, "--in-place"),
        ({"args": "n, x, out, beta"}, "beta"),
        ({"args": "i8(n), x, out"}, "does not fit"),
        ({"args": "cdiv(n, 4), x, out"}, "last is a multiple of 4"),
        ({"args": "shape[0], shape[1], x, out"}, "the layout has one axis"),
        ({"interface": "mnn"}, "not a C function"),
        ({"interface": "ggml", "format": "csv"}, "for the runner"),
    ],
    ids=range(7),
)
def test_a_call_that_does_not_suit_the_set_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        refimpl.export(
            refimpl.generate("neg", count=131), tmp_path / "x", **{"format": "c"} | options
        )
    assert not list(tmp_path.iterdir())
