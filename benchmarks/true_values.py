"""True values in f64, here and at another commit."""

from measuring import rate_row, statement_beside

_COUNT = 1 << 17
_INPUTS = {
    "in [-4, 4]": f"rng.uniform(-4, 4, {_COUNT})",
    "of all binades": f"rng.integers(0, 1 << 64, {_COUNT}, np.uint64).view(np.float64)",
}
# The first call loads the code and makes its tables.
_SETUP = """
import numpy as np, refimpl
rng = np.random.default_rng(0)
x = {inputs}
refimpl.evaluate("{op}", x[: 1 << 14])
"""


def exact_f64(options):
    for op in ("tanh", "gelu"):
        for name, inputs in _INPUTS.items():
            setup, work = _SETUP.format(op=op, inputs=inputs), f"refimpl.evaluate('{op}', x)"
            ours, theirs = statement_beside(options.beside, setup, work, turns=2, repeat=2)
            yield rate_row(f"`exact` f64 {op}, values {name}", _COUNT, ours, options.beside, theirs)


BENCHMARKS = {"exact-f64": exact_f64}
