"""Rows for sweeps of all 2^32 f32 inputs: of a model, on PoCL and on a GPU."""

import json
import os
import re
import statistics
import time
from functools import partial

import numpy as np
from measuring import REFIMPL, ROOT, Row, SkippedError, compiled_libclc, cores, run, time_row

import refimpl
from refimpl.formats import F32
from refimpl.harness import Job
from refimpl.harness.kernels.opencl import opencl_source
from refimpl.ops import Call, get_op
from refimpl.sweeping.coverage import CHUNK

DIGESTS = ROOT / "tests/data/libclc-f32-digests.json"
POCL = ("--device", "opencl:portable")
IN_THE_SUITE = ("exp", "tanh", "log", "sin")
MISH = "x * tanh(softplus(x))"
# With one exponential, so that most of the time is the judge's.
QUICK_MISH = "x > 20 ? x : x * (exp(x) * (exp(x) + 2)) / (exp(x) * (exp(x) + 2) + 2)"


def sweep(*arguments, watch=2.0):
    # A verdict of failure is as good a measurement: PoCL's tanh is wrong at the infinities.
    ran = run(*REFIMPL, "sweep", *arguments, "--json", watch=watch, codes=(0, 1))
    report = json.loads(ran.output)
    assert report["sweep"]["exhaustive"]
    return ran, report


def memory_row(ran):
    return Row("the same, peak memory of all processes", "", "", ran.total_mib, " MiB")


def over_all_inputs(step, work, prepare=lambda x: None):
    """The seconds that `work` takes on all inputs, `step` at a time, apart from making them."""
    ramp = np.arange(step, dtype=np.uint32)
    x, times = np.empty_like(ramp), []
    for start in (0, *range(0, 1 << 32, step)):
        prepare(np.add(ramp, np.uint32(start), out=x))
        began = time.perf_counter()
        work(x)
        times.append(time.perf_counter() - began)
    return sum(times[1:])  # PoCL compiles at the first launch


def model_sweep(options):
    tanh, out = compiled_libclc(options, "tanh"), np.empty(1 << 16, np.float32)
    with cores(1):
        theirs = over_all_inputs(out.size, lambda x: tanh(x, out))
    with cores(2):
        ran, report = sweep("tanh", "--model", "libclc", "--digests")
    assert report["digests"] == json.loads(DIGESTS.read_text())["tanh"]["fused"]
    work = "`sweep tanh --model libclc --digests`"
    yield time_row(work, ran.seconds, "compiled libclc on one core", theirs)
    yield memory_row(ran)


def find_pocl():
    """PoCL's platform, and its number."""
    os.environ["POCL_MAX_PTHREAD_COUNT"] = "2"
    import pyopencl

    for number, platform in enumerate(pyopencl.get_platforms()):
        if "Portable" in platform.name:
            return platform, number
    raise RuntimeError("PoCL is not installed")


def kernel_alone(op):
    """Seconds for the kernel that a sweep builds, in launches of the size that it makes."""
    platform, _ = find_pocl()
    import pyopencl as cl

    context = cl.Context(platform.get_devices()[:1])
    queue = cl.CommandQueue(context)
    source = opencl_source(Job(call=Call(get_op(op), F32))).text
    kernel = cl.Kernel(cl.Program(context, source).build(), "refimpl_kernel")
    buffers = [cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 * CHUNK) for _ in range(2)]
    return over_all_inputs(
        CHUNK,
        lambda x: kernel(queue, x.shape, None, *buffers).wait(),
        lambda x: cl.enqueue_copy(queue, buffers[0], x),
    )


def on_pocl(op, options):
    rule = ("--rule", "opencl") if op in IN_THE_SUITE else ()
    with cores(2):
        theirs = kernel_alone(op)
        ran, report = sweep(op, *POCL, *rule)
        yield time_row(f"`sweep {op}` on PoCL", ran.seconds, "the kernel alone", theirs)
        yield memory_row(ran)
        if options.cts is not None and op in IN_THE_SUITE:
            flags = ("-1", "-d", "-r", op, f"pid{find_pocl()[1]}", "cpu")
            suite = run(options.cts, *flags, watch=False, codes=(0, 1))
            row = time_row("the same", ran.seconds, "OpenCL-CTS", suite.seconds)
            worst = report["max_ulp_at"]["inputs"][0]["hex"]
            row.measured += f", {report['max_ulp']:.2f} ULP at {worst}"
            found = re.search(r"pass\w*\s+(\S+) @ \{?(-?0x[0-9a-f.]+p[-+]\d+)", suite.output)
            row.baseline += f", {found[1]} ULP at {found[2]}" if found else ", failed"
            yield row


def formula(options):
    find_pocl()
    with cores(2):
        ours, theirs = (sweep(op, *POCL, "--expr", QUICK_MISH)[0] for op in (MISH, "mish"))
    yield time_row(f"`sweep '{MISH}'` on PoCL", ours.seconds, "`sweep mish`", theirs.seconds)
    yield memory_row(ours)


def gpu(options):
    names = sorted({name for name in refimpl.devices() if options.gpu.lower() in name.lower()})
    if not names:
        raise SkippedError(f"no device's name contains {options.gpu!r}")
    for name in names:
        for op in ("tanh", "sin"):
            watched, report = sweep(op, "--device", name, watch=0.2)
            runs = [sweep(op, "--device", name, watch=False)[0] for _ in range(3)]
            seconds = statistics.median(each.seconds for each in runs)
            yield Row(f"`sweep {op}` on {name}", f"{report['max_ulp']:.2f} ULP", "", seconds, " s")
            yield memory_row(watched)


BENCHMARKS = {
    "model-sweep": model_sweep,
    **{f"pocl-{op}": partial(on_pocl, op) for op in (*IN_THE_SUITE, "gelu")},
    "formula-sweep": formula,
    "gpu": gpu,
}
