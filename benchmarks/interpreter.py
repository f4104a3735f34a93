"""Interpreted tanh.cl against the libclc model: the ratio of times, and peak memory.

python benchmarks/interpreter.py PATH/TO/tanh.cl

The file is generic/lib/math/tanh.cl of libclc. Times are process CPU seconds, the best of five.
"""

import argparse
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import refimpl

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


def best_times(calls):
    """Turn about, so that a change in the machine's load falls on both."""
    times = [[] for _ in calls]
    for _ in range(5):
        for call, taken in zip(calls, times, strict=True):
            start = time.process_time()
            call()
            taken.append(time.process_time() - start)
    return [min(taken) for taken in times]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path, help="libclc's tanh.cl")
    parser.add_argument("--count", type=int, default=1 << 22)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name, text in HEADERS.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text)
        source = Path(folder, "lib/math/tanh.cl")
        source.write_bytes(arguments.source.read_bytes())
        kernel = refimpl.load_kernel(source, entry="tanh", includes=[folder])

    rng = np.random.default_rng(0)
    samples = {
        "uniform in [-10, 10]": rng.uniform(-10, 10, arguments.count).astype(np.float32),
        "normal": rng.standard_normal(arguments.count, np.float32),
        "random bits": rng.integers(0, 1 << 32, arguments.count, np.uint32).view(np.float32),
    }
    worst = 0.0
    print(f"{'inputs':22}{'mad':9}{'model s':>9}{'interp s':>10}{'ratio':>7}")
    for name, x in samples.items():
        for mad in ("fused", "unfused"):
            options = {"arithmetic": refimpl.Arithmetic(mad=mad), "builtins": "libclc"}
            calls = [
                lambda m=model, x=x, o=options: refimpl.evaluate("tanh", x, model=m, **o)
                for model in ("libclc", kernel)
            ]
            if calls[0]().tobytes() != calls[1]().tobytes():
                sys.exit(f"the kernel and the model differ on {name}, {mad}")
            modelled, interpreted = best_times(calls)
            ratio = interpreted / modelled
            worst = max(worst, ratio)
            print(f"{name:22}{mad:9}{modelled:9.3f}{interpreted:10.3f}{ratio:7.2f}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    mebibytes = peak / (1 << (20 if sys.platform == "darwin" else 10))
    print(f"worst ratio {worst:.2f}, peak memory {mebibytes:.0f} MiB")


if __name__ == "__main__":
    main()
