"""Measure each piece of work against its baseline, both in the same run.

    python benchmarks/run.py [NAME ...] [--beside COMMIT] [--oracle DIR]
        [--tanh-cl PATH] [--cts PATH] [--gpu TEXT]

It prints a Markdown table. With no names it runs all of them, which wants an idle machine. Each
topic is a file here whose BENCHMARKS maps a name to a function from these options to rows.
"""

import argparse
import importlib
import sys
from pathlib import Path

from measuring import SkippedError

TOPICS = (
    "engines",
    "sweeps",
    "everyday",
    "beside",
    "true_values",
    "comparing",
    "asking_source",
)
FIRST_RELEASE = "59dea3c"


def parse(names):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=", ".join(names))
    add("--beside", default=FIRST_RELEASE, metavar="COMMIT", help="by default, the first release")
    add("--oracle", type=Path, metavar="DIR", help="compiled libclc: fused.so and unfused.so")
    add("--tanh-cl", type=Path, metavar="PATH", help="libclc's generic/lib/math/tanh.cl")
    add("--cts", type=Path, metavar="PATH", help="OpenCL-CTS's test_bruteforce")
    add("--gpu", default="nvidia", metavar="TEXT", help="part of the GPU's name")
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"no benchmark {', '.join(unknown)}; choose from {', '.join(names)}")
    for path in (options.cts, options.tanh_cl, options.oracle and options.oracle / "fused.so"):
        if path is not None and not path.is_file():
            parser.error(f"{path} is not a file")
    return options


def main():
    benchmarks = {}
    for topic in TOPICS:
        benchmarks |= importlib.import_module(topic).BENCHMARKS
    options = parse(benchmarks)
    print("| Work | Measured | Baseline | Result |")
    print("|---|---|---|--:|", flush=True)
    failed = False
    for name in options.names or benchmarks:
        try:
            for row in benchmarks[name](options):
                print(row, flush=True)
        except SkippedError as reason:
            print(f"{name} is skipped, as {reason}", file=sys.stderr)
        except (RuntimeError, ImportError) as error:
            print(f"{name} could not be measured: {error}", file=sys.stderr)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
