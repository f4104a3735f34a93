"""Measure this checkout beside an earlier commit, the two taking turns.

    python benchmarks/beside.py COMMIT [NAME ...]

It prints a Markdown table. With no names it runs all of them, which takes about twenty minutes
and wants an idle machine. The sweeps on a device need PoCL and the extra `opencl`.
"""

import argparse
import compileall
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import REFIMPL, best_of, cores, run

ROOT = Path(__file__).resolve().parent.parent
FUNCTIONS = ("tanh", "exp", "log", "log2", "sin", "cos", "tan", "asin", "acos", "atan")
VALUES = 1 << 24
TIME_MODEL = f"""
import sys, timeit, numpy, refimpl
x = numpy.random.default_rng(0).uniform(-4, 4, {VALUES}).astype("f4")
op, fp = sys.argv[1], refimpl.Arithmetic(mad=sys.argv[2])
work = lambda: refimpl.evaluate(op, x, model="libclc", arithmetic=fp)
print(min(timeit.repeat(work, number=1, repeat=3)))
"""
COMMANDS = {
    "startup": (10, "--help", "eval tanh 1", "eval tanh 1 --model libclc"),
    "model-sweeps": (
        3,
        "sweep tanh --model libclc --digests",
        "sweep exp --model libclc",
        "sweep log --model libclc --mad unfused",
        "sweep sin --model libclc --range 0:1e9",
    ),
    "device-sweeps": (
        4,
        "sweep exp --device opencl:portable",
        "sweep tanh --device vulkan:llvmpipe --range 1e-3:100",
        "sweep tanh --device interp --range 1:16",
    ),
}


def in_tree(tree, *command):
    # A verdict of failure is as good a measurement. -P keeps the working folder off the path.
    python, *arguments = command
    path = f"PYTHONPATH={tree}:{tree / 'cli'}"
    return run("env", path, python, "-P", *arguments, watch=False, codes=(0, 1))


def models(trees):
    for op in FUNCTIONS:
        for mad in ("fused", "unfused"):
            with cores(1):
                turns = [in_tree(t, sys.executable, "-c", TIME_MODEL, op, mad) for t in trees * 4]
            now, then = (min(float(each.output) for each in turns[n::2]) for n in (0, 1))
            rates = (f"{VALUES / seconds / 1e6:.0f} M/s" for seconds in (now, then))
            yield f"libclc {op}, {mad}", *rates, f"{then / now:.2f}× rate"


def commands(trees, turns, *lines):
    for line in lines:
        command = (*REFIMPL, *line.split())
        with cores(2):
            now, then = best_of(turns, *(lambda t=t, c=command: in_tree(t, *c) for t in trees))
        yield f"`{line}`", f"{now:.3g} s", f"{then:.3g} s", f"{now / then:.2f}× time"


def main():
    names = ("models", *COMMANDS)
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("commit")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(names))
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"no benchmark {', '.join(unknown)}; choose from {', '.join(names)}")
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", options.commit])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        trees = [ROOT, Path(folder)]
        for package in (tree / name for tree in trees for name in ("refimpl", "cli")):
            compileall.compile_dir(package, quiet=1)
        print(f"| Work | This checkout | {options.commit} | Result |\n|---|--:|--:|--:|")
        for name in options.names or names:
            for row in models(trees) if name == "models" else commands(trees, *COMMANDS[name]):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
