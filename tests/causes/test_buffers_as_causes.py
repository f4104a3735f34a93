"""Kernels that use their buffers wrongly: that is the cause, whatever the values suggest."""

from dataclasses import replace

import numpy as np
import pytest

import refimpl
from judging import judged_set
from refimpl.causes.search import with_likeliest_causes
from refimpl.layout import poison
from refimpl.outcome import KernelFault
from support import need_programs


@pytest.mark.parametrize(
    ("signature", "statement", "kind"),
    [
        ("const float *in, float *out", "out[i] += expf(in[i])", "reads-output"),
        ("const float *in, float *out", "out[i] = expf(in[i]) + 0.0f * out[i]", "reads-output"),
        ("float *out, const float *in", "out[i] = expf(in[i])", "buffers-swapped"),
    ],
)
def test_a_run_and_its_saved_dump(tmp_path, signature, statement, kind):
    need_programs("cc")
    kernel, dump = tmp_path / "k.c", tmp_path / "y.npy"
    loop = f"for (int i = 0; i < n; i++) {statement};"
    kernel.write_text(f"#include <math.h>\nvoid kernel({signature}, int n) {{ {loop} }}\n")
    vectors = refimpl.generate("exp", count=2047)
    ran = refimpl.run(vectors, device="c", kernel=kernel, entry="kernel", output=dump)
    for report in (ran, refimpl.explain(vectors, dump)):
        assert [fault.kind for fault in report.faults] == [kind]
    assert [each.kind for each in report.explanations] == [kind]


@pytest.mark.parametrize(
    ("op", "dtype", "combine"),
    [
        ("exp", "f32", np.add),
        ("exp", "f16", np.add),
        ("tanh", "bf16", np.subtract),
        ("cos", "f64", np.multiply),
        ("abs", "i32", np.add),
    ],
)
def test_a_bare_dump_of_a_kernel_that_accumulates(op, dtype, combine):
    vectors = refimpl.generate(op, dtype=dtype, count=2047)
    before = poison(vectors.storage, np.arange(2047))
    with np.errstate(all="ignore"):
        y = combine(before, vectors.expected)
    assert (y == before).any()
    report = refimpl.diff(vectors, y, explain=True)
    assert [each.kind for each in report.explanations] == ["reads-output"]
    assert "never written" not in refimpl.render_report(report)


def test_a_fault_from_extra_launches_is_explained_though_no_output_fails():
    vectors = refimpl.generate("sqrt", count=256)
    subject, report = judged_set(vectors)
    report = replace(report, faults=(KernelFault("wrong-in-tail", "Any words."),))
    (found,) = with_likeliest_causes(subject, report).explanations
    assert (found.kind, found.rank, found.evidence) == ("body-and-tail", 1, "Any words.")
