"""Rows for `bound` and for the line at fault, beside a run of the kernel on the interpreter."""

import tempfile
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from unittest import mock

import planted_faults
from measuring import ROOT, best_of, cores, time_row

import refimpl
from refimpl.api.asking_source import AskedSource

_GELU = "0.5 * x * (1.0 + tanh(0.7978846 * (x + 0.044715 * x * x * x)))"
# Each fails on the interpreter, so that there is a line to find.
KERNELS = {
    "naive_tanh.comp": ("tanh", {"kernel": ROOT / "examples/naive_tanh.comp"}),
    "naive_tanh.cl": ("tanh", {"kernel": ROOT / "examples/naive_tanh.cl"}),
    "softplus.comp": ("softplus", {"kernel": ROOT / "examples/softplus.comp"}),
    "GELU in GLSL": ("gelu_tanh", {"expr": _GELU}),
    "the same in f16": ("gelu_tanh", {"expr": _GELU, "dtype": "f16"}),
    "hypot in GLSL": ("hypot", {"expr": "sqrt(a * a + b * b)"}),
}


def _kernels():
    """Each with a run of it, and its bound."""
    for name, (op, given) in KERNELS.items():
        device, api = ("interp:glsl", "vulkan") if "expr" in given else ("interp", None)
        run = partial(refimpl.run, op, device=device, rule="ulp:1", **given)
        yield name, run, partial(refimpl.bound, op, api=api, rule="ulp:1", **given)


def bound(options):
    for name, run, bounded in _kernels():
        with cores(1):
            ours, theirs = best_of(3, bounded, run)
        yield time_row(f"`bound`, {name}", ours, "`run`", theirs)


def bound_of_sound_kernels(options):
    """Those of planted_faults.toml. A pass takes longer, as other orders and builds are tried."""
    rows = []
    for (name, kernel), language in product(planted_faults.KERNELS.items(), ("comp", "cl")):
        with tempfile.TemporaryDirectory() as folder, cores(1):
            path = Path(folder, f"{name}.{language}")
            path.write_text(planted_faults.spell(name, language, planted_faults.lines_of(name)))
            given = {"kernel": path, "rule": "inference", "params": kernel.get("params", {})}
            op = kernel.get("op", name)
            run = partial(refimpl.run, op, device="interp", **given)
            ours, theirs = best_of(2, partial(refimpl.bound, op, **given), run)
        rows.append(time_row(f"`bound`, {path.name}", ours, "`run`", theirs))
    rows.sort(key=lambda row: row.figure)
    for which, row in (("median", rows[len(rows) // 2]), ("slowest", rows[-1])):
        yield replace(row, work=f"{row.work}, the {which} of {len(rows)}")


def line(options):
    """What a run with explanations takes beyond one that looks for known causes alone."""
    for name, run, _ in _kernels():

        def without_lines(run=run):
            with mock.patch.object(AskedSource, "with_lines", lambda _, __, report: report):
                run(explain=True)

        if not run(explain=True).lines:
            raise RuntimeError(f"{name} has no line to find")
        with cores(1):
            whole, without, plain = best_of(3, partial(run, explain=True), without_lines, run)
        yield time_row(f"Finding the line, {name}", whole - without, "`run`", plain)


BENCHMARKS = {"bound": bound, "bound-sound": bound_of_sound_kernels, "line": line}
