"""OpenCL C that is other code on another device."""

import numpy as np
import pytest

import refimpl
from devices import POCL, RUSTICL, need_device
from interpreting import line_of, write

pytestmark = pytest.mark.usefixtures("shared_devices")
OPTIONS = {"range": "1e-6:1", "count": 500}
CHOICE = "\n#if {}\noutputs[i] = log(1.0f + x);\n#else\noutputs[i] = log1p(x);\n#endif\n"
CASES = [
    ("outputs[i] = log(1.0 + x);", "without f64", RUSTICL),
    (CHOICE.format("!defined(cl_khr_fp64)"), "without f64", RUSTICL),
    (CHOICE.format("!defined(cl_khr_fp16)"), "without f16", RUSTICL),
    (CHOICE.format("__OPENCL_VERSION__ >= 200"), "of OpenCL 3.0", POCL),
    (
        CHOICE.format("!defined(cl_khr_fp64) && !defined(cl_khr_fp16)"),
        "without f64 and without f16",
        RUSTICL,
    ),
]


@pytest.mark.parametrize(("body", "sort", "device"), CASES)
def test_bound_fails_what_one_sort_of_device_does(tmp_path, body, sort, device):
    path = write(tmp_path, ".cl", body)
    assert refimpl.run("log1p", device="interp", kernel=path, **OPTIONS).passed
    report = refimpl.bound("log1p", kernel=path, **OPTIONS)
    assert not report.passed and f"for a device {sort}," in report.notes[0]
    options = OPTIONS | {"rule": ["ulp:4", "conformant"], "explain": True}
    report = refimpl.run("log1p", device=need_device(device), kernel=path, **options)
    assert [each.passed for each in report.rules.values()] == [False, True]
    assert (report.lines[0].kind, report.lines[0].line) == ("cancellation", line_of(path, "log("))


def test_a_kernel_that_needs_f64_is_bounded_with_it(tmp_path):
    path = write(tmp_path, ".cl", "double d = x; outputs[i] = log(1.0 + d);")
    assert refimpl.bound("log1p", kernel=path, **OPTIONS).passed


@pytest.mark.parametrize("body", [CHOICE.format("defined(cl_qcom_perf_hint)"), CASES[0][0]])
def test_no_driver_is_accused_that_may_have_built_other_code(tmp_path, body):
    path, x = write(tmp_path, ".cl", body), np.float32([0, 1e-6])
    report = refimpl.compare("log1p", x, np.log(1 + x), kernel=path, rule="conformant")
    assert (report.failed, report.unjudged) == (0, 1)
    assert [each.kind for each in report.lines] == ["other-build"]
