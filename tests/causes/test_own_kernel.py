"""A kernel's own goldens against a device: which setting gives the device's bits."""

import numpy as np
import pytest

import refimpl
from commandline import cli
from devices import LAVAPIPE, POCL, RUSTICL, need_device
from kernels import SHADER_OF_X
from refimpl import InputError
from support import need_programs

COUNT = 2048
OPENCL = """\
kernel void k(global const float *in, global float *out) {
    float x = in[get_global_id(0)];
    out[get_global_id(0)] = %s;
}
"""
CUBIC = "x * x * x + x"
UNFUSED = {"mad": "unfused"}


def written(folder, name, expression):
    need_programs("glslangValidator")
    path = folder / name
    path.write_text((OPENCL if name.endswith(".cl") else SHADER_OF_X) % expression)
    return path


def names(report):
    return [each.name for each in report.explanations]


def says(report, text):
    return any(text in note for note in report.notes)


@pytest.fixture
def cubic(tmp_path):
    """A shader, its goldens, and what a device that does not fuse returns for them."""
    kernel = written(tmp_path, "k.comp", CUBIC)
    vectors = refimpl.generate(CUBIC, tmp_path / "set", kernel=kernel, count=COUNT)
    (x,) = vectors.inputs
    with np.errstate(all="ignore"):
        return kernel, vectors, x * x * x + x


@pytest.mark.parametrize(
    ("device", "file", "op", "made_with", "name", "flags"),
    [
        (LAVAPIPE, "k.comp", CUBIC, {}, "unfused", ["--mad", "unfused"]),
        (POCL, "k.cl", CUBIC, {"arithmetic": UNFUSED}, "with the default settings", []),
        (
            RUSTICL,
            "k.cl",
            "tanh(x) * x + x",
            {},
            "unfused, libclc built-ins",
            ["--mad", "unfused", "--builtins", "libclc"],
        ),
    ],
)
def test_a_drivers_setting_is_named_and_its_flags_work(
    tmp_path, device, file, op, made_with, name, flags
):
    kernel, chosen = written(tmp_path, file, op), {"count": COUNT, "range": "0.001:100"}
    vectors = refimpl.generate(op, kernel=kernel, **chosen, **made_with)
    report = refimpl.run(vectors, device=device, kernel=kernel, rule="bits", explain=True)
    (found,) = report.explanations
    assert (found.name, found.kind, found.exact) == (f"kernel:{file}, {name}", "model", True)
    assert found.fix.endswith(" ".join(flags) or "the default settings")
    made = cli(
        "generate", op, "--kernel", kernel, "--range", "0.001:9", "-o", tmp_path / "s", *flags
    )
    assert made.code == 0
    assert refimpl.run(tmp_path / "s", device=device, kernel=kernel, rule="bits").passed


def test_a_driver_with_built_ins_of_its_own_gets_no_setting(tmp_path):
    """Nor is the kernel's cancellation named, for the goldens have that too."""
    kernel = written(tmp_path, "k.comp", "(exp(2.0 * x) - 1.0) / (exp(2.0 * x) + 1.0)")
    vectors = refimpl.generate("tanh", kernel=kernel, count=COUNT)
    dump = tmp_path / "y.npy"
    ran = refimpl.run(
        vectors, device=LAVAPIPE, kernel=kernel, rule="bits", explain=True, output=dump
    )
    for report in (ran, refimpl.explain(vectors, np.load(dump), kernel=kernel, rule="bits")):
        assert report.failed
        assert names(report) == []
        assert says(report, "No choice of arithmetic or built-ins makes kernel:k.comp give")


def test_diff_and_explain_take_the_kernel(tmp_path, cubic):
    kernel, _, output = cubic
    np.save(tmp_path / "y.npy", output)
    files = tmp_path / "set", tmp_path / "y.npy"
    loose = "--op", CUBIC, "--input", tmp_path / "set/input0.bin", "--dtype", "f32", files[1]
    for arguments, code in (
        (("diff", *files), 1),
        (("explain", *files), 0),
        (("explain", *loose), 0),
    ):
        ending = cli(*arguments, "--kernel", kernel, "--json")
        assert ending.code == code
        assert ("kernel:k.comp, unfused", 1) in [
            (x["name"], x["rank"]) for x in ending.json["explanations"]
        ]


def test_without_the_kernel_a_note_asks_for_it(cubic):
    _, vectors, output = cubic
    report = refimpl.diff(vectors, output, explain=True)
    assert says(report, "Give that kernel with --kernel")
    assert not any("kernel:" in name for name in names(report))


def test_a_kernel_that_has_changed_is_not_tried(tmp_path, cubic):
    _, vectors, _ = cubic
    kernel = written(tmp_path, "k.comp", "x * (x * x + 1.0)")
    output = refimpl.load_kernel(kernel)(
        vectors.inputs[0], arithmetic=refimpl.Arithmetic(**UNFUSED)
    )
    report = refimpl.diff(vectors, output, kernel=kernel, explain=True)
    assert says(report, "its text differs, so it was not tried")
    assert not any("kernel:" in name for name in names(report))


def test_nor_is_one_that_is_built_with_other_macros(tmp_path):
    kernel = written(tmp_path, "k.comp", "x * x * x + x * K")
    vectors = refimpl.generate(CUBIC, kernel=kernel, defines=["K=1.0"], count=COUNT)
    other = {"kernel": kernel, "defines": ["K=1.0000002"]}
    report = refimpl.run(vectors, device="interp", explain=True, **other)
    assert says(report, "its -D, headers, build options or call must differ")
    assert not any("kernel:" in name for name in names(report))


def test_other_line_ends_change_nothing_but_are_mentioned(cubic):
    kernel, vectors, output = cubic
    kernel.write_bytes(kernel.read_bytes().replace(b"\n", b"\r\n"))
    report = refimpl.diff(vectors, output, kernel=kernel, explain=True)
    assert names(report) == ["kernel:k.comp, unfused"]
    assert says(report, "is not that from which the set was made")


def test_one_wrong_output_refutes_a_setting(cubic):
    kernel, vectors, output = cubic
    output[np.flatnonzero((output > 2) & (output < 1e9))[-7]] *= np.float32(1 + 2**-22)
    report = refimpl.diff(vectors, output, kernel=kernel, explain=True)
    assert not any("kernel:" in name for name in names(report))


def test_under_a_budget_the_fault_is_named_and_not_the_kernel():
    need_programs("glslangValidator")
    kernel = "examples/naive_tanh.comp"
    vectors = refimpl.generate("tanh", kernel=kernel, count=COUNT)
    report = refimpl.run(vectors, device="interp", kernel=kernel, rule="ulp:4", explain=True)
    assert report.explanations[0].kind == "overflow"


def test_a_kernel_as_the_model_of_a_run_or_a_sweep(cubic):
    kernel, vectors, output = cubic
    model = refimpl.load_kernel(kernel)
    on_device = {"device": need_device(LAVAPIPE), "kernel": kernel, "model": model}
    reports = [
        refimpl.run(CUBIC, count=COUNT, range="1:2", explain=True, **on_device),
        refimpl.sweep(CUBIC, range="1.5:1.501", jobs=1, **on_device),
        refimpl.compare(CUBIC, vectors.inputs[0], output, model=model, explain=True),
        refimpl.diff(vectors, output, model=model, explain=True),
    ]
    assert [names(each) for each in reports] == [["kernel:k.comp, unfused"]] * 4


def test_a_follow_up_set_settles_what_the_inputs_leave_open(tmp_path):
    kernel = written(tmp_path, "k.comp", CUBIC)
    x = np.linspace(1, 2, 100, dtype=np.float32)
    report = refimpl.explain(CUBIC, x, x * x * x + x, kernel=kernel, follow_up=tmp_path / "more")
    (found,) = (each for each in report.explanations if each.kind == "model")
    assert "these inputs leave --subnormals open" in found.evidence
    more = refimpl.load_set(tmp_path / "more")
    flushing = refimpl.Arithmetic(mad="unfused", subnormals="flush")
    output = refimpl.load_kernel(kernel)(more.inputs[0], arithmetic=flushing)
    report = refimpl.explain(more, output, kernel=kernel)
    assert "kernel:k.comp, unfused, subnormals flushed" in names(report)


def test_a_kernel_that_could_do_nothing_is_refused(tmp_path, cubic):
    kernel, vectors, _ = cubic
    with pytest.raises(InputError, match="goes only with a set that was generated from a kernel"):
        refimpl.compare("abs", [1.0], [1.0], kernel=kernel)
    with pytest.raises(InputError, match=r"cannot read .*missing\.cl"):
        refimpl.diff(vectors, vectors.expected, kernel=tmp_path / "missing.cl")
    with pytest.raises(InputError, match="defines needs a kernel"):
        refimpl.explain(vectors, vectors.expected, defines=["A"])
