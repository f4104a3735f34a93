"""Rows for `compare` of gelu on arrays in memory, beside an earlier commit."""

import tempfile
from pathlib import Path

import numpy as np
from measuring import rate_row, statement_beside
from scipy.special import erf

import refimpl

VALUES = 1 << 22
SETUP = "import numpy, refimpl; x, y = numpy.load({!r}); compare = refimpl.compare"
INPUTS = {
    "uniform in [-4, 4]": lambda rng, count: rng.uniform(-4, 4, count).astype(np.float32),
    "normal": lambda rng, count: rng.standard_normal(count, np.float32),
    "any bits": lambda rng, count: rng.integers(0, 1 << 32, count, np.uint32).view(np.float32),
}


def right(x):
    return refimpl.evaluate("gelu", x)


def nearly_right(x):
    y = right(x)
    steps = np.random.default_rng(1).integers(-2, 3, x.size, np.int32)
    is_ordinary = (np.abs(y) > 1e-37) & (np.abs(y) < 1e38)
    return (y.view(np.int32) + steps * is_ordinary).view(np.float32)


def cancelling(x):
    """The usual formula, which fails the default rule for negative x."""
    return 0.5 * x * (1 + erf(x * 0.5**0.5))


def comparing(options):
    def row(work, x, outputs, repeat=5):
        with tempfile.TemporaryDirectory() as folder, np.errstate(all="ignore"):
            path = str(Path(folder) / "arrays.npy")
            np.save(path, [x, outputs(x)])
            ours, theirs = statement_beside(
                options.beside, SETUP.format(path), "compare('gelu', x, y)", repeat=repeat
            )
        return rate_row(f"`compare` gelu, {work}", x.size, ours, options.beside, theirs)

    def inputs(name, count=VALUES):
        return INPUTS[name](np.random.default_rng(0), count)

    for name in INPUTS:
        yield row(f"{name}, correctly rounded", inputs(name), right)
        yield row(f"{name}, up to 2.5 ULP off", inputs(name), nearly_right)
    yield row("normal, failing in a tail", inputs("normal"), cancelling, repeat=3)
    yield row("normal, f16", inputs("normal").astype(np.float16), right)
    # A process's first call also imports SciPy. Only the larger one repays importing llvmlite.
    yield row("normal, first call", inputs("normal"), nearly_right, repeat=1)
    yield row("normal, first call, 2^24", inputs("normal", 4 * VALUES), nearly_right, repeat=1)


BENCHMARKS = {"compare": comparing}
