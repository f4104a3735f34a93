"""Exported tables and runners, and how the judge would answer in their place."""

import subprocess

import numpy as np

import refimpl
from judging import judged_set
from refimpl.exporting.table import ANY_NAN, UNJUDGED
from refimpl.judge import FIRST_FAILURE, Code
from support import need_programs

STRICT_C = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O1"]


def exported(vectors, folder, **options):
    (path,) = refimpl.export(vectors, folder / "table.npz", format="npz", **options)
    with np.load(path) as archive:
        return dict(archive)


def ranges(table, fmt):
    suffixes = [name.removeprefix("low") for name in table if name.startswith("low")]
    return [[fmt.rank(fmt.from_bits(table[e + s])) for e in ("low", "high")] for s in suffixes]


def table_accepts(table, fmt, lanes, output):
    ranks = fmt.rank(output)
    inside = [(low[lanes] <= ranks) & (ranks <= high[lanes]) for low, high in ranges(table, fmt)]
    return np.where(fmt.is_nan(output), table["flags"][lanes] & ANY_NAN > 0, np.any(inside, axis=0))


def judge_says(vectors, options, lanes, output):
    """Each rule's codes, as diff reaches them."""
    subject, report = judged_set(vectors, **options)
    ((_, block),) = subject.blocks(with_model=True)
    part = block.take(lanes)
    part = type(part)(part.conditions, part.inputs, output, part.expected, part.unclaimed)
    return np.array([r.assess(part) for r in report.applied])


def assert_agrees_with_the_judge(vectors, folder, options, *, everywhere=False):
    """At and around the ends of every range, or on every output there is."""
    fmt, size = vectors.output, vectors.layout.size
    table = exported(vectors, folder, **options)
    ends = [end for pair in ranges(table, fmt) for end in pair]
    steps = np.array([0, 1, -1, 2, -2, 3, -3, 50, -50], fmt.sint).view(fmt.uint)
    anywhere = np.random.default_rng(0).integers(0, 2**fmt.width, (8, size), fmt.uint)
    ranks = [end + step for end in [*ends, fmt.rank(vectors.expected)] for step in steps]
    output = fmt.unrank(np.concatenate([*ranks, *anywhere]))
    if everywhere:
        output = fmt.from_bits(np.arange(1 << fmt.width).repeat(size))
    lanes = np.arange(output.size) % size

    codes = judge_says(vectors, options, lanes, output)
    passes = (codes < FIRST_FAILURE).all(axis=0)
    assert passes.any()
    assert not passes.all()
    assert (table_accepts(table, fmt, lanes, output) == passes).all()
    assert ((table["flags"][lanes] & UNJUDGED > 0) == (codes == Code.UNJUDGED).all(axis=0)).all()


CHECKER = """
#include <stdio.h>
#include "vectors.h"
int main(void) {
    static my_bits buffer[MY_SIZE];
    size_t place, first = 0;
    my_prepare(buffer);
    for (place = 0; place < MY_SIZE; place++) printf("%llu ", (unsigned long long)buffer[place]);
    while (puts(""), fread(buffer, sizeof buffer, 1, stdin) == 1) {
        printf("%d ", (int)my_failures(buffer, &first));
        for (place = 0; place < MY_SIZE; place++) printf("%d ", my_accepts(place, buffer[place]));
    }
    return 0;
}
"""


def run_on_host(tmp_path, vectors, source):
    need_programs("gcc")
    refimpl.save_set(vectors, tmp_path / "set")
    _, runner = refimpl.export(vectors, tmp_path / "v.h", format="c")
    (tmp_path / "k.c").write_text(source)
    subprocess.run(["gcc", *STRICT_C, runner, "k.c", "-lm"], cwd=tmp_path, check=True)
    return subprocess.run(["./a.out", "set", "y.bin"], cwd=tmp_path, capture_output=True, text=True)
