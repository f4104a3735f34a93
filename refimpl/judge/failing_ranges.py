"""Failures grouped into a few ranges of inputs, each with a sentence."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.formats import Format
from refimpl.judge.codes import PHRASES, Code
from refimpl.judge.conditions import Conditions
from refimpl.judge.tally import NAN_BUCKET, Failures
from refimpl.literals import decimal, hex_bits, value_of

MOST_RANGES = 6  # for each kind of failure

# How many inputs have a rank below each of some sorted uint64 ranks (or, if told, up to it).
Census = Callable[[Array, bool], Array]


@dataclass(frozen=True)
class FailingRange:
    """`count` of the `tested` inputs from `first` to `last` (bit patterns) fail in one way."""

    kind: str
    first: int
    last: int
    count: int
    tested: int
    message: str


def failing_ranges(
    code: Code, failures: Failures, conditions: Conditions, census: Census
) -> list[FailingRange]:
    fmt, x = conditions.storage, conditions.op.operands[0]

    def bits(rank: np.uint64) -> int:
        return int(as_uint(fmt.unrank(rank)))

    if conditions.op.arity > 1 or code is Code.NEVER_WRITTEN:
        # One operand's value says nothing here, so these make a single group.
        count = int(failures.counts.sum())
        total = int(census(np.array([(1 << fmt.width) - 1], np.uint64), True)[0])
        message = f"{PHRASES[code]}: {count:,} of {total:,} elements"
        first, last = bits(failures.firsts.min()), bits(failures.lasts.max())
        return [FailingRange(code.kind, first, last, count, total, message)]

    ordered = failures.buckets != NAN_BUCKET
    counts, firsts, lasts = (
        failures.counts[ordered],
        failures.firsts[ordered],
        failures.lasts[ordered],
    )
    ranges = []
    if counts.size:
        before, through = census(firsts, False), census(lasts, True)
        for start, stop in _groups(firsts, lasts, before[1:] - through[:-1], fmt):
            count, tested = int(counts[start:stop].sum()), int(through[stop - 1] - before[start])
            first, last = bits(firsts[start]), bits(lasts[stop - 1])
            message = f"{PHRASES[code]} {_where(x, first, last, count, tested, fmt)}"
            ranges.append(FailingRange(code.kind, first, last, count, tested, message))
    if not ordered.all():
        count, tested = int(failures.counts[-1]), _count_nans(fmt, census)
        share = "every NaN input" if count == tested else f"{count:,} of {tested:,} NaN inputs"
        first, last = bits(failures.firsts[-1]), bits(failures.lasts[-1])
        message = f"{PHRASES[code]} for {share}, such as {hex_bits(last, fmt)}"
        ranges.append(FailingRange(code.kind, first, last, count, tested, message))
    return ranges


def _groups(firsts: Array, lasts: Array, between: Array, fmt: Format) -> list[tuple[int, int]]:
    """Cut between buckets where inputs pass: at every such gap if few, else at the widest."""
    widths = (firsts[1:] - lasts[:-1]).astype(np.float64)
    cuts = np.flatnonzero(between > 0)
    if cuts.size >= MOST_RANGES:
        crosses_zero = (firsts[1:] >= fmt.sign_mask) & (lasts[:-1] < fmt.sign_mask)
        widths[crosses_zero] = np.inf
        cuts = cuts[
            widths[cuts] > 2.0 ** (fmt.fraction_bits + 1 if fmt.is_float else fmt.width // 2)
        ]
        cuts = np.sort(cuts[np.argsort(-widths[cuts], kind="stable")[: MOST_RANGES - 1]])
    edges = [0, *(cuts + 1).tolist(), firsts.size]
    return list(itertools.pairwise(edges))


def _count_nans(fmt: Format, census: Census) -> int:
    ends = fmt.rank(fmt.from_bits([fmt.sign_mask | fmt.last_bits, fmt.last_bits]))
    low, high = ends.astype(np.uint64)
    up_to = census(np.array([low - 1, high, (1 << fmt.width) - 1], np.uint64), True)
    return int(up_to[0] + up_to[2] - up_to[1])


def _where(x: str, first: int, last: int, count: int, tested: int, fmt: Format) -> str:
    low, high = decimal(first, fmt), decimal(last, fmt)
    if first == last:
        times = "" if count == tested else f", {count:,} of the {tested:,} times that it appears"
        return f"at {x} = {low} ({hex_bits(first, fmt)}){times}"
    start = first
    if fmt.is_float and value_of(first, fmt) > 0 and value_of(last, fmt) >= fmt.largest:
        place = f"{x} ≥ {low}" if high == "inf" else f"finite {x} ≥ {low}"
    elif fmt.is_float and value_of(last, fmt) < 0 and value_of(first, fmt) <= -fmt.largest:
        place, start = f"{x} ≤ {high}" if low == "-inf" else f"finite {x} ≤ {high}", last
    else:
        place = f"{x} in [{low}, {high}]"
    if count == tested:
        return f"for every {place}, first at {hex_bits(start, fmt)} ({count:,} inputs)"
    return f"for {count:,} of {tested:,} inputs with {place}, first at {hex_bits(start, fmt)}"
