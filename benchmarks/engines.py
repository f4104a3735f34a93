"""Rows for the engines: models and interpreted kernels, beside libclc compiled."""

import os
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from measuring import SkippedError, best_of, compiled_libclc, cores, rate_row

import refimpl

VALUES = 1 << 24
ENGINES = (("compiled", 15), ("numpy", 3))  # with the turns that each is timed for
GELU = Path(__file__).resolve().parent.parent / "examples/gelu.cu"
# What tanh.cl needs of the files that it includes.
HEADERS = {
    "clc/clc.h": "#define _CLC_OVERLOAD __attribute__((overloadable))\n#define _CLC_DEF\n",
    "lib/clcmacro.h": "#define _CLC_UNARY_VECTORIZE(...)\n",
    "lib/math/math.h": """
        #define EXSIGNBIT_SP32 0x7fffffff
        #define SIGNBIT_DP64 0x8000000000000000L
        #define PINFBITPATT_DP64 0x7ff0000000000000L
        #define MATH_DIVIDE(a, b) ((a) / (b))
    """,
}


def inputs():
    return np.random.default_rng(0).uniform(-4, 4, VALUES).astype(np.float32)


def with_new_output(function, x):
    out = np.empty_like(x)
    function(x, out)
    return out


def beside_libclc(options, work, op, **model):
    """Each side makes a new array for its results, and the two must have the same bits."""
    theirs = partial(with_new_output, compiled_libclc(options, op), x := inputs())
    ours = partial(refimpl.evaluate, op, x, **model)
    for engine, turns in ENGINES:
        with mock.patch.dict(os.environ, REFIMPL_ENGINE=engine), cores(1):
            if ours().tobytes() != theirs().tobytes():
                raise RuntimeError(f"{work} on {engine} differs from libclc")
            seconds, its_seconds = best_of(turns, ours, theirs)
        name = work if engine == "compiled" else "the same, on NumPy"
        yield rate_row(name, VALUES, seconds, "libclc", its_seconds)


def modelled(options):
    for op in ("tanh", "exp", "sin"):
        yield from beside_libclc(options, f"model `libclc`, {op}", op, model="libclc")


def interpreted(options):
    if options.tanh_cl is None:
        raise SkippedError("it needs --tanh-cl")
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (HEADERS | {"lib/math/tanh.cl": options.tanh_cl.read_text()}).items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text)
        source = Path(folder, "lib/math/tanh.cl")
        kernel = refimpl.load_kernel(source, entry="tanh", includes=[folder])
        work = "libclc's `tanh.cl`, interpreted"
        yield from beside_libclc(options, work, "tanh", model=kernel, builtins="libclc")


def cuda_gelu(options):
    """The two compute different functions, so the engines are compared with each other."""
    theirs = partial(with_new_output, compiled_libclc(options, "tanh"), x := inputs())
    try:
        kernel = refimpl.load_kernel(GELU, entry="gelu<float>")
    except refimpl.DeviceError as error:
        raise SkippedError(str(error)) from None
    ours, results = partial(refimpl.evaluate, "gelu_tanh", x, model=kernel), set()
    for engine, turns in ENGINES:
        with mock.patch.dict(os.environ, REFIMPL_ENGINE=engine), cores(1):
            results.add(ours().tobytes())
            seconds, its_seconds = best_of(turns, ours, theirs)
        name = "a CUDA GELU, interpreted" if engine == "compiled" else "the same, on NumPy"
        yield rate_row(name, VALUES, seconds, "libclc's tanh", its_seconds)
    if len(results) > 1:
        raise RuntimeError("the engines differ on the CUDA GELU")


BENCHMARKS = {"libclc": modelled, "interpreter": interpreted, "cuda": cuda_gelu}
