"""Rows for this checkout beside the commit of --beside: start-up, the models and some sweeps."""

from functools import partial

from measuring import command_beside, rate_row, statement_beside, time_row

FUNCTIONS = ("tanh", "exp", "log", "log2", "sin", "cos", "tan", "asin", "acos", "atan")
VALUES = 1 << 24
SETUP = f"""
import numpy, refimpl
x = numpy.random.default_rng(0).uniform(-4, 4, {VALUES}).astype("f4")
"""
STARTS = (
    "--help",
    "eval tanh 1",
    "eval tanh 1 --model libclc",
    "run exp --device opencl:portable",
    "run tanh --device interp",
)
SWEEPS = (
    "sweep tanh --model libclc --digests",
    "sweep exp --model libclc",
    "sweep log --model libclc --mad unfused",
    "sweep sin --model libclc --range 0:1e9",
    "sweep exp --device opencl:portable",
    "sweep tanh --device vulkan:llvmpipe --range 1e-3:100",
    "sweep tanh --device c --kernel examples/tanh.c --range 1e-3:100",
    "sweep tanh --device interp --range 1:16",
)


def models(options):
    for op in FUNCTIONS:
        for mad in ("fused", "unfused"):
            fp = f"refimpl.Arithmetic(mad={mad!r})"
            work = f"refimpl.evaluate({op!r}, x, model='libclc', arithmetic={fp})"
            now, then = statement_beside(options.beside, SETUP, work)
            yield rate_row(f"libclc {op}, {mad}", VALUES, now, options.beside, then)


def commands(lines, turns, options):
    for line in lines:
        now, then = command_beside(options.beside, *line.split(), turns=turns)
        yield time_row(f"`refimpl {line}`", now, options.beside, then)


BENCHMARKS = {
    "startup": partial(commands, STARTS, 10),
    "models-beside": models,
    "sweeps-beside": partial(commands, SWEEPS, 2),
}
