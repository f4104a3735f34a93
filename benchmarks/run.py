"""Measure each piece of work against its baseline, both in the same run.

    python benchmarks/run.py [NAME ...] [--gpu TEXT] [--cts PATH]

It prints a Markdown table. With no names it runs all of them, which takes about ten minutes and
wants an idle machine. It needs the extras `opencl` and `dask`.
"""

import argparse
import json
import math
import os
import re
import runpy
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from measuring import REFIMPL, best_of, cores, run

import refimpl
from refimpl.ops import OPS

ROOT = Path(__file__).resolve().parent.parent
DIGESTS = ROOT / "tests/data/libclc-f32-digests.json"
NEEDED = runpy.run_path(str(ROOT / "vectors/rebuild.py"))["NEEDED"]
VALUES = 1 << 24
COMPARE = """
import sys, numpy, refimpl
x, y = (numpy.fromfile(f"{sys.argv[1]}/{name}.bin", "f4") for name in ("input0", "expected"))
assert refimpl.compare("tanh", x, y, rule="ulp:4")
"""


@dataclass
class Row:
    work: str
    measured: str
    baseline: str
    figure: float
    unit: str

    def __str__(self):
        figure = f"{self.figure:.0f}" if self.figure >= 100 else f"{self.figure:.2f}"
        return f"| {self.work} | {self.measured} | {self.baseline} | {figure}{self.unit} |"


def numpy_tanh(x):
    return np.tanh(x.astype(np.float64)).astype(np.float32)


def uniform_values():
    return np.random.default_rng(0).uniform(-4, 4, VALUES).astype(np.float32)


def rate(count, seconds):
    return f"{count / seconds / 1e6:.3g} M/s"


def libclc(options):
    x = uniform_values()
    for mad in ("fused", "unfused"):
        fp = refimpl.Arithmetic(mad=mad)
        with cores(1):
            ours, theirs = best_of(
                5,
                lambda fp=fp: refimpl.evaluate("tanh", x, model="libclc", arithmetic=fp),
                lambda: numpy_tanh(x),
            )
        sides = rate(x.size, ours), f"`np.tanh` {rate(x.size, theirs)}"
        yield Row(f"libclc tanh, {mad}", *sides, theirs / ours, "× rate")


def exact(options):
    import gmpy2

    x = uniform_values()
    few = x[: 1 << 18].tolist()

    def with_mpfr():
        with gmpy2.context(precision=24):
            return np.array([float(gmpy2.tanh(gmpy2.mpfr(value))) for value in few], np.float32)

    with cores(1):
        ours, theirs = best_of(3, lambda: refimpl.evaluate("tanh", x), with_mpfr)
    sides = rate(x.size, ours), f"gmpy2 {rate(len(few), theirs)}"
    yield Row("`exact` tanh", *sides, theirs / len(few) / (ours / x.size), "× rate")


def sweep(*arguments, watch=True):
    # A verdict of failure is as good a measurement: PoCL's tanh is wrong at the infinities.
    ran = run(*REFIMPL, "sweep", *arguments, "--json", watch=watch, codes=(0, 1))
    report = json.loads(ran.output)
    assert report["sweep"]["exhaustive"]
    return ran, report


def memory_row(work, ran):
    return Row(f"{work}, peak memory of all processes", "", "", ran.total_mib, " MiB")


def model_sweep(options):
    ramp = np.arange(1 << 15, dtype=np.uint32)

    def baseline():
        for start in range(0, 1 << 32, ramp.size):
            numpy_tanh((ramp + np.uint32(start)).view(np.float32))

    with cores(1), np.errstate(all="ignore"):
        (theirs,) = best_of(1, baseline)
    with cores(2):
        ran, report = sweep("tanh", "--model", "libclc", "--digests")
    assert report["digests"] == json.loads(DIGESTS.read_text())["tanh"]["fused"]
    work, sides = "`sweep tanh --model libclc --digests`", f"`np.tanh` {theirs:.1f} s"
    yield Row(work, f"{ran.seconds:.1f} s", sides, ran.seconds / theirs, "× time")
    yield memory_row("the same", ran)


def find_pocl():
    """PoCL's platform, and its number."""
    import pyopencl

    for number, platform in enumerate(pyopencl.get_platforms()):
        if "Portable" in platform.name:
            return platform, number
    raise RuntimeError("PoCL is not installed")


def upload_run_download(op):
    """Seconds for all 2^32 inputs; neither the build nor making the inputs counts."""
    import pyopencl as cl

    context = cl.Context(find_pocl()[0].get_devices()[:1])
    queue = cl.CommandQueue(context)
    source = "__kernel void k(__global const float *x, __global float *y)"
    source += f" {{ y[get_global_id(0)] = {op}(x[get_global_id(0)]); }}"
    kernel = cl.Kernel(cl.Program(context, source).build(), "k")
    ramp = np.arange(1 << 22, dtype=np.uint32)
    x, y = np.empty_like(ramp), np.empty_like(ramp)
    buffers = [cl.Buffer(context, cl.mem_flags.READ_WRITE, x.nbytes) for _ in range(2)]
    times = []
    for start in (0, *range(0, 1 << 32, ramp.size)):
        np.add(ramp, np.uint32(start), out=x)
        began = time.perf_counter()
        cl.enqueue_copy(queue, buffers[0], x)
        kernel(queue, x.shape, None, *buffers)
        cl.enqueue_copy(queue, y, buffers[1])
        times.append(time.perf_counter() - began)
    return sum(times[1:])  # PoCL compiles at the first launch


def on_pocl(op, options):
    os.environ["POCL_MAX_PTHREAD_COUNT"] = "2"
    with cores(2):
        theirs = upload_run_download(op)
        ran, report = sweep(op, "--device", "opencl:portable", "--rule", "opencl")
        ours = f"{ran.seconds:.1f} s"
        worst = f"{report['max_ulp']:.2f} ULP at {report['max_ulp_at']['inputs'][0]['hex']}"
        baseline = f"upload, run, download {theirs:.1f} s"
        yield Row(f"`sweep {op}` on PoCL", ours, baseline, ran.seconds / theirs, "× time")
        yield memory_row("the same", ran)
        if options.cts is not None:
            flags = ("-1", "-d", "-r", op, f"pid{find_pocl()[1]}", "cpu")
            suite = run(options.cts, *flags, watch=False)
            found = re.search(r"pass\w*\s+(\S+) @ \{?(-?0x[0-9a-f.]+p[-+]\d+)", suite.output)
            baseline = f"OpenCL-CTS {suite.seconds:.1f} s"
            baseline += f", {found[1]} ULP at {found[2]}" if found else ""
            yield Row(
                "the same", f"{ours}, {worst}", baseline, ran.seconds / suite.seconds, "× time"
            )


def gpu(options):
    names = [name for name in refimpl.devices() if options.gpu.lower() in name.lower()]
    if not names:
        print(f"gpu: skipped, as no device's name contains {options.gpu!r}", file=sys.stderr)
    for name in names:
        ran, report = sweep("tanh", "--device", name, watch=False)
        worst = f"{report['max_ulp']:.2f} ULP"
        yield Row(f"`sweep tanh` on {name}", worst, "", ran.seconds, " s")


def startup(options):
    commands = [
        (sys.executable, "-c", "import numpy"),
        (*REFIMPL, "--help"),
        (*REFIMPL, "eval", "tanh", "1"),
    ]
    theirs, *ours = best_of(10, *(lambda each=each: run(*each, watch=False) for each in commands))
    for work, seconds in zip(("--help", "eval tanh 1"), ours, strict=True):
        sides = f"{seconds * 1e3:.0f} ms", f"`import numpy` {theirs * 1e3:.0f} ms"
        yield Row(f"`refimpl {work}`", *sides, seconds / theirs, "× time")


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


BENCHMARKS = {
    "libclc": libclc,
    "exact": exact,
    "startup": startup,
    "model-sweep": model_sweep,
    "pocl-tanh": lambda options: on_pocl("tanh", options),
    "pocl-exp": lambda options: on_pocl("exp", options),
    "default-runs": default_runs,
    "gpu": gpu,
    "scaling": scaling,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--gpu", default="nvidia", metavar="TEXT", help="part of the GPU's name")
    parser.add_argument("--cts", type=Path, metavar="PATH", help="OpenCL-CTS's test_bruteforce")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"no benchmark {', '.join(unknown)}; choose from {', '.join(BENCHMARKS)}")
    if options.cts is not None and not options.cts.is_file():
        parser.error(f"{options.cts} is not a file")
    print("| Work | Measured | Baseline | Result |")
    print("|---|---|---|--:|", flush=True)
    failed = False
    for name in options.names or BENCHMARKS:
        try:
            for row in BENCHMARKS[name](options):
                print(row, flush=True)
        except (RuntimeError, ImportError) as error:
            print(f"{name} could not be measured: {error}", file=sys.stderr)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
