"""Check models on all 2^32 f32 inputs against digests of real libclc's and a real GPU's outputs.

    python benchmarks/digests.py [--engine NAME] [--jobs N] [--of SOURCE ...] [FUNCTION ...]

The sources are libclc, fused and unfused; and an H200's PTX instructions and Vulkan built-ins.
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
from functools import cache, partial
from pathlib import Path

import numpy as np

from refimpl.arithmetic import Arithmetic
from refimpl.bits import QNANBITPATT_SP32
from refimpl.errors import RefimplError
from refimpl.formats import F32
from refimpl.frontends.python.tracer import traced
from refimpl.ir.evaluators.choice import ENGINES, described
from refimpl.models import Setting, Span, get_model, run_block
from refimpl.nvidia.instructions import approximation
from refimpl.ops import Call, get_op

DATA = Path(__file__).resolve().parent.parent / "tests/data"
STEP = 1 << 17
SOURCES = ("fused", "unfused", "ptx", "vulkan")


def load_table():
    """[function][source] is a list of 256 digests."""
    table = {}
    for path in sorted(DATA.glob("libclc-f32-*.json")):
        table |= json.loads(path.read_text())
    for source in ("ptx", "vulkan"):
        digests = json.loads((DATA / f"nvidia-{source}-digests.json").read_text())
        for function in digests:
            table.setdefault(function, {})[source] = digests[function]
    return table


@cache
def modelled(function, source):
    """As a function of an array."""
    if source == "ptx":
        name, *modifiers = function.split(".")
        line = traced(partial(approximation, name, flushes="ftz" in modifiers), F32.dtype)
        return partial(Setting().run, line)
    model = get_model("nvidia" if source == "vulkan" else "libclc")
    setting = Setting() if source == "vulkan" else Setting(Arithmetic(mad=source))
    call = Call(get_op(function), F32)
    return lambda x: run_block(model, call, [x], setting, Span(0, STEP, STEP))


def block_digest(function, source, block):
    offsets = np.arange(STEP, dtype=np.uint32)
    digest = hashlib.sha256()
    for start in range(block << 24, (block + 1) << 24, STEP):
        y = modelled(function, source)((offsets + start).view(np.float32))
        bits = y.view(np.uint32)
        np.copyto(bits, QNANBITPATT_SP32, where=np.isnan(y))
        digest.update(bits.astype("<u4", copy=False))
    return digest.hexdigest()[:16]


def main():
    table = load_table()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("functions", nargs="*", metavar="FUNCTION", help="default: all")
    parser.add_argument("--of", choices=SOURCES, action="append", help="default: all four")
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
            for source in (each for each in options.of or SOURCES if each in table[function]):
                began = time.perf_counter()
                found = list(run(partial(block_digest, function, source), range(256)))
                wrong = [k for k in range(256) if found[k] != table[function][source][k]]
                failed |= bool(wrong)
                print(
                    f"{function:20} {source:8} {256 - len(wrong)}/256 blocks match",
                    f"({time.perf_counter() - began:.0f} s)",
                    *(f"0x{k:02X}" for k in wrong),
                    flush=True,
                )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
