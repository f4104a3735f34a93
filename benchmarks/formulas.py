"""Time a formula's true values against those of the built-in op that it spells out.

    python benchmarks/formulas.py [--size N] [--dtype T] [--times K]

Each row gives nanoseconds of CPU time for one input, on 2^N of the built-in's default inputs, which
include huge and tiny values, and on as many from a normal distribution with a deviation of 3. The
two must give the same bits wherever the operands are finite and not zero.
"""

import argparse
import time

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.bits import as_uint
from refimpl.formats import get_format
from refimpl.ops import Call, get_op, true_values
from refimpl.vectors.sequence import InputSequence

FORMULAS = {
    "x * sigmoid(x)": "silu",
    "x / (1 + exp(-x))": "silu",
    "0.5 * x * (1 + erf(x / sqrt(2)))": "gelu",
    "0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x ** 3)))": "gelu_tanh",
    "silu(a) * b": "swiglu",
    "1 / (1 + exp(-x))": "sigmoid",
    "exp(x) / (1 + exp(x))": "sigmoid",
    "log(1 + exp(x))": "softplus",
    "x * tanh(log(1 + exp(x)))": "mish",
    "x * (exp(x) * (exp(x) + 2)) / (exp(x) * (exp(x) + 2) + 2)": "mish",
    "(exp(x) - exp(-x)) / (exp(x) + exp(-x))": "tanh",
    "exp(x) - 1": "expm1",
    "x * clamp(x + 3, 0, 6) / 6": "hardswish",
    "a * b + c": "fma",
}


def compare(calls, inputs, times):
    best, results = [float("inf")] * 2, [None] * 2
    for _ in range(times):
        for side, call in enumerate(calls):
            began = time.process_time()
            results[side] = true_values(call.op, inputs).nearest
            best[side] = min(best[side], (time.process_time() - began) / inputs[0].size * 1e9)
    ordinary = np.all([np.isfinite(x) & (x != 0) for x in map(widen, inputs)], axis=0)
    assert (as_uint(results[0]) == as_uint(results[1]))[ordinary].all(), calls[1].op
    return f"{best[1]:.0f} / {best[0]:.0f} = {best[1] / best[0]:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=22)
    parser.add_argument("--dtype", default="f32")
    parser.add_argument("--times", type=int, default=3)
    options = parser.parse_args()
    fmt, count = get_format(options.dtype), 1 << options.size
    print("| Formula | Built-in | Default inputs | Ordinary inputs |\n|---|---|---|---|")
    for text, name in FORMULAS.items():
        calls = [Call(get_op(each), fmt) for each in (name, text)]
        default = list(map(fmt.from_bits, InputSequence(calls[0], 0, None).take(np.arange(count))))
        drawn = np.random.default_rng(0).normal(0, 3, (len(default), count))
        cells = [compare(calls, x, options.times) for x in (default, list(narrow(drawn, fmt)))]
        print(f"| `{text}` | {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
