"""Rows for everyday work: true values in f32, default runs, and files of growing size."""

import math
import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import REFIMPL, ROOT, Row, best_of, cores, rate, run

import refimpl
from refimpl.ops import OPS

NEEDED = runpy.run_path(str(ROOT / "vectors/rebuild.py"))["NEEDED"]
VALUES = 1 << 24
COMPARE = """
import sys, numpy, refimpl
x, y = (numpy.fromfile(f"{sys.argv[1]}/{name}.bin", "f4") for name in ("input0", "expected"))
assert refimpl.compare("tanh", x, y, rule="ulp:4")
"""


def exact(options):
    import gmpy2

    x = np.random.default_rng(0).uniform(-4, 4, VALUES).astype(np.float32)
    few = x[: 1 << 18].tolist()

    def with_mpfr():
        with gmpy2.context(precision=24):
            return np.array([float(gmpy2.tanh(gmpy2.mpfr(value))) for value in few], np.float32)

    with cores(1):
        ours, theirs = best_of(3, lambda: refimpl.evaluate("tanh", x), with_mpfr)
    sides = rate(x.size, ours), f"gmpy2 {rate(len(few), theirs)}"
    yield Row("`exact` tanh", *sides, theirs / len(few) / (ours / x.size), "× rate")


def default_runs(options):
    def whole_run(op):
        """A call that needs more than a name takes it from the golden corpus."""
        needed = NEEDED.get(op, {})
        flags = [f"--{key.replace('_', '-')}={needed[key]}" for key in needed.keys() - {"params"}]
        flags += [f"--param={name}={value}" for name, value in needed.get("params", {}).items()]
        command = (*REFIMPL, "run", op, "--device", "opencl:portable", *flags)
        return lambda: run(*command, watch=False, codes=(0, 1))

    times = {op: best_of(2, whole_run(op), whole_run("exp")) for op in OPS}
    ranked = sorted(times, key=lambda op: times[op][0] / times[op][1], reverse=True)
    for which, op in (("the slowest", ranked[0]), ("the median", ranked[len(ranked) // 2])):
        ours, theirs = times[op]
        sides = f"{ours:.2f} s", f"`run exp` {theirs:.2f} s"
        yield Row(f"`run {op}` on PoCL, {which} op", *sides, ours / theirs, "× time")


def scaling(options):
    runs = {"generate": [], "diff": [], "compare": []}
    for count in (10**7, 10**8):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "set")
            making = ("generate", "tanh", "--model", "libclc", "--count", count, "-o", folder)
            runs["generate"].append(run(*REFIMPL, *making))
            runs["diff"].append(run(*REFIMPL, "diff", folder, folder / "expected.bin"))
            runs["compare"].append(run(sys.executable, "-c", COMPARE, folder))
    for name, (small, large) in runs.items():
        work = f"`{name}`, 10^8 elements"
        sides = f"{large.seconds:.1f} s", f"10^7: {small.seconds:.1f} s"
        yield Row(work, *sides, large.seconds / small.seconds, "× time")
        sides = f"{large.private_mib:.0f} MiB", f"10^7: {small.private_mib:.0f} MiB"
        growth = large.private_mib / small.private_mib if small.private_mib else math.nan
        yield Row("the same, private memory", *sides, growth, "× size")


BENCHMARKS = {"exact": exact, "default-runs": default_runs, "scaling": scaling}
