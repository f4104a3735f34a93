"""Check the libclc model on all 2^32 f32 inputs against digests of real libclc's outputs.

    python benchmarks/digests.py [--engine NAME] [--jobs N] [--mad fused|unfused] [FUNCTION ...]

Block k holds the bit patterns k * 2^24 to (k + 1) * 2^24 - 1. Its digest is the first 16 hex digits
of the SHA-256 of the outputs as little-endian uint32, with every NaN replaced by 0x7FC00000.
"""

import argparse
import hashlib
import json
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from refimpl.arithmetic import Arithmetic
from refimpl.bits import QNANBITPATT_SP32
from refimpl.errors import RefimplError
from refimpl.formats import F32
from refimpl.ir.evaluators.choice import ENGINES, described
from refimpl.models import Setting, Span, get_model, run_block
from refimpl.ops import Call, get_op

DATA = Path(__file__).resolve().parent.parent / "tests/data"
STEP = 1 << 17
MODES = ("fused", "unfused")


def load_table():
    """[function][mode] is a list of 256 digests."""
    table = {}
    for path in sorted(DATA.glob("libclc-f32-*.json")):
        table |= json.loads(path.read_text())
    return table


def block_digest(function, mad, block):
    model, op, setting = get_model("libclc"), get_op(function), Setting(Arithmetic(mad=mad))
    offsets = np.arange(STEP, dtype=np.uint32)
    digest = hashlib.sha256()
    for start in range(block << 24, (block + 1) << 24, STEP):
        x = (offsets + start).view(np.float32)
        y = run_block(model, Call(op, F32), [x], setting, Span(0, STEP, STEP))
        bits = y.view(np.uint32)
        np.copyto(bits, QNANBITPATT_SP32, where=np.isnan(y))
        digest.update(bits.astype("<u4", copy=False))
    return digest.hexdigest()[:16]


def main():
    table = load_table()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("functions", nargs="*", metavar="FUNCTION", help="default: all ten")
    parser.add_argument("--mad", choices=MODES, help="default: both")
    parser.add_argument("--engine", choices=ENGINES, help="default: as REFIMPL_ENGINE says")
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1, help="default: every core")
    options = parser.parse_args()
    if unknown := set(options.functions) - set(table):
        parser.error(f"no digests for {', '.join(sorted(unknown))}; choose from {', '.join(table)}")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")

    if options.engine:
        os.environ["REFIMPL_ENGINE"] = options.engine
    try:
        print(*(f"{name}: {use}" for name, use in described().items()), sep="\n")
    except RefimplError as error:
        parser.error(str(error))

    failed = False
    with ExitStack() as stack:
        run = (
            stack.enter_context(ProcessPoolExecutor(options.jobs)).map if options.jobs > 1 else map
        )
        for function in options.functions or table:
            for mad in [options.mad] if options.mad else MODES:
                began = time.perf_counter()
                found = list(run(partial(block_digest, function, mad), range(256)))
                wrong = [k for k in range(256) if found[k] != table[function][mad][k]]
                failed |= bool(wrong)
                print(
                    f"{function:5} {mad:8} {256 - len(wrong)}/256 blocks match",
                    f"({time.perf_counter() - began:.0f} s)",
                    *(f"0x{k:02X}" for k in wrong),
                    flush=True,
                )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
