"""Failures grouped into a few ranges or regions of inputs, each with a sentence."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.formats import Format
from refimpl.judge.buckets import Buckets
from refimpl.judge.cells import decode, is_comparison
from refimpl.judge.codes import PHRASES, Code
from refimpl.judge.conditions import Conditions
from refimpl.judge.regions import find_regions
from refimpl.judge.tally import NAN_BUCKET, Failures, Scores
from refimpl.literals import decimal, hex_bits, value_of
from refimpl.ops import Call

MOST_RANGES = 6  # for each kind of failure

# How many inputs have a rank below each of some sorted uint64 ranks (or, if told, up to it).
Census = Callable[[Array, bool], Array]


@dataclass(frozen=True)
class FailingRange:
    """`count` of the `tested` inputs from `first` to `last` (bit patterns) fail in one way.

    With several operands it is a region: `tested` are the elements that the rule checked there,
    and `first` and `last` are the ends of the failing ones' first operands. A comparison has one
    for all its failures of a kind, with a sentence for each of their regions in `regions`.
    """

    kind: str
    first: int
    last: int
    count: int
    tested: int
    message: str
    regions: tuple[str, ...] = ()


def failing_ranges(
    code: Code, scores: Scores, conditions: Conditions, census: Census
) -> list[FailingRange]:
    failures, fmt = scores.failures[code], conditions.storage
    is_by_value = code is not Code.NEVER_WRITTEN
    if is_by_value and conditions.op.arity == 1:
        return _along_the_operand(code, failures, conditions, census)
    regions = list(_by_region(code, scores.cells, conditions.call)) if is_by_value else []
    if regions and not is_comparison(conditions.op):
        return regions
    count, total = scores.counts[code], sum(scores.counts)
    message = f"{PHRASES[code]}: {count:,} of {total:,} elements"
    ends = _bits(failures.firsts.min(), fmt), _bits(failures.lasts.max(), fmt)
    sentences = tuple(each.message.removeprefix(f"{PHRASES[code]} ") for each in regions)
    return [FailingRange(code.kind, *ends, count, total, message, sentences)]


def _bits(rank: np.uint64, fmt: Format) -> int:
    return int(as_uint(fmt.unrank(rank)))


def _by_region(code: Code, table: Buckets, call: Call) -> Iterator[FailingRange]:
    if not table.buckets.size:
        return  # the checkpoints of a sampled comparison have no room for cells
    fmt, cells = call.storage, decode(table, call.storage)
    for region in find_regions(cells, code, call):
        failing = region.cells & (cells.codes == code)
        count, tested = (int(cells.counts[mask].sum()) for mask in (failing, region.cells))
        firsts = [_bits(ranks.min(), fmt) for ranks in table.firsts[:, failing]]
        lasts = [_bits(ranks.max(), fmt) for ranks in table.lasts[:, failing]]
        noun = "remaining " * region.overlaps + ("pair" if call.op.arity == 2 else "triple")
        where = region.text and f" where {region.text}"
        share = f"{count:,} of {tested:,} {noun}{'s' * (tested > 1)}{where}"
        if firsts == lasts:
            values = zip(call.op.operands, firsts, strict=True)
            at = ", ".join(f"{name} = {decimal(x, fmt)}" for name, x in values)
            share = f"at {at} ({share})"
        else:
            share = (
                f"for every {noun}{where} ({count:,} checked)"
                if count == tested
                else f"for {share}"
            )
        yield FailingRange(
            code.kind, firsts[0], lasts[0], count, tested, f"{PHRASES[code]} {share}"
        )


def _along_the_operand(
    code: Code, failures: Failures, conditions: Conditions, census: Census
) -> list[FailingRange]:
    fmt, x = conditions.storage, conditions.op.operands[0]
    ordered = failures.buckets != NAN_BUCKET
    counts, firsts, lasts = (
        failures.counts[ordered],
        failures.firsts[ordered],
        failures.lasts[ordered],
    )
    ranges = []
    if counts.size:
        # One census serves for both ends, since it may have to read every input.
        ends = np.stack([np.maximum(firsts, 1) - 1, lasts], axis=1)
        before, through = census(ends.ravel(), True).reshape(-1, 2).T
        before = np.where(firsts > 0, before, 0)
        for start, stop in _groups(firsts, lasts, before[1:] - through[:-1], fmt):
            count, tested = int(counts[start:stop].sum()), int(through[stop - 1] - before[start])
            first, last = _bits(firsts[start], fmt), _bits(lasts[stop - 1], fmt)
            message = f"{PHRASES[code]} {_where(x, first, last, count, tested, fmt)}"
            ranges.append(FailingRange(code.kind, first, last, count, tested, message))
    if not ordered.all():
        count, tested = int(failures.counts[-1]), _count_nans(fmt, census)
        share = "every NaN input" if count == tested else f"{count:,} of {tested:,} NaN inputs"
        first, last = _bits(failures.firsts[-1], fmt), _bits(failures.lasts[-1], fmt)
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
