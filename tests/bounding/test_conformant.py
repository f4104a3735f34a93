"""The rule `conformant`, and whether real devices stay inside the intervals."""

import json

import numpy as np
import pytest
import soundness

import refimpl
from commandline import cli
from devices import LAVAPIPE, POCL, RUSTICL, need_device
from interpreting import line_of, need_compiler, write
from refimpl import InputError
from support import ROOT, shared

pytestmark = pytest.mark.usefixtures("shared_devices")
X = np.linspace(0.5, 3, 200, dtype=np.float32)


def conformant(path, x, output, **options):
    return refimpl.compare("copy", x, output, kernel=path, rule="conformant", **options)


@pytest.mark.parametrize("seed", [1, 2, 4, 5, 6, 7, 8, 10])
def test_random_kernels_stay_in_their_intervals(seed, tmp_path):
    kernel = soundness.random_kernel(seed)
    (path := tmp_path / kernel.name).write_text(kernel.source)
    need_compiler(path.suffix)
    op = "tanh" if kernel.operands == 1 else "add"
    options = {"dtype": kernel.dtype, "inputs": soundness.inputs_of(kernel, op)}
    drivers = (
        [LAVAPIPE] if path.suffix == ".comp" else [POCL, RUSTICL][: 1 + (kernel.dtype == "f32")]
    )
    for device in (*map(need_device, drivers), "interp"):
        report = refimpl.run(op, device=device, kernel=path, rule="conformant", **options)
        assert report.passed and report.checked > report.unjudged
        assert "reordered" not in [each.kind for each in report.lines]


def test_an_h200s_outputs_are_allowed(tmp_path):
    gpu = np.load(shared("data/nvidia/shaders.npz"))
    for name, formula in json.loads(shared("data/nvidia/shaders.json").read_text()).items():
        path = write(tmp_path, ".comp", f"outputs[i] = {formula};")
        report = conformant(path, gpu["x"].view(np.float32), gpu[name].view(np.float32))
        assert report.passed and report.checked > gpu["x"].size / 2, name
        assert "reordered" not in [each.kind for each in report.lines], name


def test_it_tells_a_kernels_fault_from_a_drivers():
    rules = {"rule": ["abs:1e-3", "conformant"], "count": 999, "explain": True}
    kernel = ROOT / "examples/naive_tanh.cl"
    report = refimpl.run("tanh", device=need_device(POCL), kernel=kernel, **rules)
    assert [each.passed for each in report.rules.values()] == [False, True]
    # PoCL's tanh(inf) is one step short of the 1 that OpenCL prescribes.
    report = refimpl.run("tanh", device=POCL, expr="tanh(x)", **rules)
    assert [each.passed for each in report.rules.values()] == [True, False]
    assert [each.kind for each in report.explanations] == ["driver-fault"]
    assert report.worst_case.expected & 0x7FFFFFFF == 0x3F800000


def test_lavapipes_reordering_is_unjudged_at_its_line(tmp_path):
    path = write(tmp_path, ".comp", "float t = x - 1000.0;\noutputs[i] = t + 0.001;")
    options = {"device": need_device(LAVAPIPE), "rule": "conformant", "range": "900:1100"}
    report = refimpl.run("copy", kernel=path, count=999, **options)
    assert report.unjudged and not report.failed
    assert (report.lines[0].kind, report.lines[0].line) == ("reordered", line_of(path, "0.001"))


@pytest.mark.parametrize(
    ("qualifier", "offset", "counts"),
    [("", 0, (0, 1)), ("precise", 0, (1, 0)), ("", 0.01, (1, 0))],
)
def test_only_what_another_order_could_give_is_excused(tmp_path, qualifier, offset, counts):
    path = write(tmp_path, ".comp", f"{qualifier} float t = x - 1000.0 + 0.001; outputs[i] = t;")
    x = np.float32([1000])
    report = conformant(path, x, x - np.float32(999.999) + np.float32(offset))
    assert (report.failed, report.unjudged) == counts


@pytest.mark.parametrize("suffix", [".cl", ".comp"])
def test_a_dump_fails_just_beyond_the_bound(tmp_path, suffix):
    path, inverse = write(tmp_path, suffix, "outputs[i] = 3.0f / x;"), 3 / X
    x, inverse = (
        X[inverse != 2 ** np.rint(np.log2(inverse))],
        inverse[inverse != 2 ** np.rint(np.log2(inverse))],
    )
    for steps, failed in ((-2, 0), (2, 0), (-4, x.size), (4, x.size)):
        assert (
            conformant(path, x, (inverse.view(np.int32) + steps).view(np.float32)).failed == failed
        )


def test_a_product_with_a_root_may_become_a_quotient(tmp_path):
    path = write(tmp_path, ".cl", "outputs[i] = x * rsqrt(x + 5.0f);")
    x, options = np.float32([4]), "-cl-fast-relaxed-math -cl-std=CL3.0"
    for steps, counts in ((4, (0, 1)), (40, (1, 0))):
        y = ((x / 3).view(np.int32) + steps).view(np.float32)
        report = conformant(path, x, y, build_options=options)
        assert (report.failed, report.unjudged) == counts


def test_mix_may_be_written_either_way():
    need_compiler(".cl")
    options = {"expr": "mix(x, 1.0f, 0.3f)", "rule": "conformant", "count": 1500}
    for device in (POCL, RUSTICL):
        assert refimpl.run("copy", device=need_device(device), **options).passed


def test_a_store_that_fast_maths_drops_is_no_fault_of_the_drivers():
    need_compiler(".cl")
    options = {"expr": "(x * 1e25f) * 1e25f", "build_options": "-cl-fast-relaxed-math"}
    report = refimpl.run(
        "copy", device=need_device(POCL), inputs=X * 1e-25, rule="conformant", **options
    )
    assert [each.kind for each in report.lines] == ["reordered"]


def test_a_device_is_held_to_the_subnormals_that_it_reports(tmp_path):
    path, x = write(tmp_path, ".cl", "outputs[i] = x * 2;"), np.float32([1e-40] * 8)
    assert conformant(path, x, 0 * x).passed
    dump = tmp_path / "y.npy"
    refimpl.run("copy", device=need_device(POCL), kernel=path, inputs=x, output=dump)
    assert conformant(path, x, dump).passed
    refimpl.run("copy", device=POCL, expr="0", inputs=x, output=dump)
    assert conformant(path, x, dump).failed == 8


def test_a_tail_with_code_of_its_own_has_its_own_interval(tmp_path):
    path = write(tmp_path, ".cl", "outputs[i] = i < n - n % 4 ? x : -x;")
    report = refimpl.run("copy", device="interp", kernel=path, inputs=X[:11], rule="conformant")
    assert report.rules["conformant"].checked == 11 and not report.failed


def test_an_uncertain_loop_is_unjudged_at_its_line(tmp_path):
    path = write(
        tmp_path, ".comp", "float t = sin(x);\nwhile (t > 0.9)\nt *= 0.5;\noutputs[i] = t;"
    )
    x = np.float32([1, 9])
    report = conformant(path, x, np.sin(x), step_limit=5000)
    assert (report.checked, report.failed, report.unjudged) == (1, 0, 1)
    assert report.lines[0].line == line_of(path, "while")


def test_diff_takes_a_set_and_a_kernel(tmp_path):
    kernel, folder = write(tmp_path, ".comp", "outputs[i] = exp(x);"), tmp_path / "set"
    refimpl.generate("exp", count=500, path=folder)
    arguments = ("diff", folder, folder / "expected.bin", "--rule=conformant")
    assert cli(*arguments, "--kernel", kernel).code == 0
    ending = cli(*arguments)
    assert ending.code == 2 and "needs the kernel's source" in ending.err


def test_it_is_refused_where_there_is_no_source_to_ask():
    with pytest.raises(InputError, match="needs the kernel's source"):
        refimpl.run("exp", device="numpy", rule="conformant")
    with pytest.raises(InputError, match="needs the kernel's source"):
        refimpl.sweep("exp", device="interp", rule="conformant", range="1:1.001")
