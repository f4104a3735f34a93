"""Run seeded random kernels on an NVIDIA GPU and on the interpreter, and compare every bit.

    python benchmarks/random_kernels.py cuda|glsl [--first SEED] [--count N] [--show SEED]

It prints each kernel that differs, and then how many match on every input.
"""

import argparse
import os
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import random_cuda
import shader_generator

from refimpl.api.options import KernelOptions, parse
from refimpl.arithmetic import narrow
from refimpl.bits import as_uint
from refimpl.errors import RefimplError
from refimpl.formats import get_format
from refimpl.harness import open_device
from refimpl.harness.kernel_model import Kernel
from refimpl.layout import Layout
from refimpl.models import Setting, run_model
from refimpl.ops import Call, get_op

COUNT = 1 << 14
DEVICES = {"cuda": "cuda", "glsl": "vulkan:nvidia"}


class Case(NamedTuple):
    name: str
    source: str
    dtype: str
    options: dict
    builtins: str = "exact"


def case_of(language, seed):
    if language == "glsl":
        push = f"n, {shader_generator.ALPHA}, {shader_generator.BETA}"
        return Case("k.comp", shader_generator.shader(seed), "f32", {"push": push}, "nvidia")
    kernel = random_cuda.random_kernel(seed)
    options = {"args": "a, b, out, n // width", "width": kernel.width}
    return Case("k.cu", kernel.source, kernel.dtype, options | {"build_options": kernel.options})


@cache
def inputs(fmt, count=COUNT):
    """Every pair of 18 special values, then everyday values, wide ones and any bits."""
    rng, signalling = np.random.default_rng(0), fmt.infinity_bits | fmt.quiet_bit >> 1 | 1
    sizes = [0, 1, fmt.quiet_bit + 3, fmt.fraction_mask + 1, fmt.last_bits - 1, fmt.infinity_bits]
    sizes += [fmt.nan_bits | 5, signalling, fmt.bias << fmt.fraction_bits]
    special = np.array([size | sign for size in sizes for sign in (0, fmt.sign_mask)], fmt.uint)

    def operand(first):
        rest = count - first.size
        everyday = rng.standard_normal(rest) * rng.choice([0.5, 1, 4], rest)
        wide = rng.standard_normal(rest) * 2 ** rng.uniform(-24, 24, rest)
        kinds = [as_uint(narrow(each, fmt)) for each in (everyday, wide)]
        kinds += [rng.integers(0, 1 << fmt.width, rest, fmt.uint), rng.choice(special, rest)]
        mixed = np.choose(rng.choice(4, rest, p=[0.6, 0.15, 0.2, 0.05]), kinds)
        return fmt.from_bits(np.concatenate([first, mixed]))

    return [operand(each.ravel()) for each in np.meshgrid(special, special)]


@cache
def opened(device):
    return open_device(device)


def compare(language, device, seed):
    """The kind of result, whether the interpreter warned of it, and a description."""
    case = case_of(language, seed)
    fmt, setting = get_format(case.dtype), Setting(builtins=case.builtins)
    call, operands = Call(get_op("add"), fmt), inputs(fmt)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, case.name)).write_text(case.source)
        job = parse(case.options | {"kernel": path}, KernelOptions).kernel.job(call, setting)
        with closing(opened(device).build(job)) as program:
            real = program.run(operands, Layout([COUNT]), probing=False).output
        try:
            kernel = Kernel(job)
            predicted = run_model(kernel, call, operands, setting)
        except RefimplError as error:
            return "refused", False, str(error)
        warned = bool(kernel.program(call, setting).code.caveats)
    differs = as_uint(real) != as_uint(predicted)
    in_value = differs & ~(fmt.is_nan(real) & fmt.is_nan(predicted))
    if not differs.any():
        return "match", warned, ""
    at = (in_value if in_value.any() else differs).argmax()
    a, b, gpu, model = (f"{as_uint(x)[at]:#x}" for x in (*operands, real, predicted))
    example = f"{differs.sum()} of {COUNT} {fmt} inputs; {a}, {b} gives {gpu}, not {model}"
    return "differ in value" if in_value.any() else "differ only in a NaN's bits", warned, example


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("language", choices=DEVICES)
    parser.add_argument("--first", type=int, default=1_000_000, help="the first seed")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--show", type=int, metavar="SEED", help="only print that kernel")
    parser.add_argument("--device", help="default: the first NVIDIA GPU")
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1, help="default: every core")
    options = parser.parse_args()
    if options.show is not None:
        case = case_of(options.language, options.show)
        print(f"// {case.options}\n{case.source}")
        return
    seeds, tally = range(options.first, options.first + options.count), Counter()
    work = partial(compare, options.language, options.device or DEVICES[options.language])
    with ProcessPoolExecutor(options.jobs) as pool:
        for seed, (kind, warned, example) in zip(seeds, pool.map(work, seeds), strict=True):
            tally.update([kind, (kind, warned)])
            if example:
                print(f"seed {seed}: {kind}{' (warned)' * warned}: {example}", flush=True)
    for kind in sorted((each for each in tally if isinstance(each, str)), reverse=True):
        share = f"{tally[kind]} of {len(seeds)} ({tally[kind] / len(seeds):.1%})"
        print(f"{kind}: {share}, {tally[kind, True]} of them with a warning")


if __name__ == "__main__":
    main()
