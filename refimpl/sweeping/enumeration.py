"""Inputs by number: every combination of the operands' patterns in turn, or samples of them."""

import math
from collections.abc import Sequence

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.formats import Format
from refimpl.input_ranges import InputRange, Runs, runs_of, size_of
from refimpl.vectors.random_bits import random_bits

_WORKING = (2.0**-30, 2.0**10)  # the magnitudes at which most ops do anything


def combinations(runs: Sequence[Runs], numbers: range, fmt: Format) -> list[Array]:
    """Each operand has its own runs. The last one changes fastest."""
    sizes, operands = list(map(size_of, runs)), []
    for place, (own, size) in enumerate(zip(runs, sizes, strict=True)):
        repeats = math.prod(sizes[place + 1 :])
        first, last = numbers[0] // repeats, numbers[-1] // repeats
        cycle = np.arange(first, min(last + 1, first + size), dtype=np.uint64) % np.uint64(size)
        bits = np.resize(_nth(own, cycle).astype(fmt.uint), last + 1 - first)
        if repeats > 1:
            edges = np.clip(np.arange(first, last + 2) * repeats, numbers.start, numbers.stop)
            bits = np.repeat(bits, np.diff(edges))
        operands.append(bits.view(fmt.dtype))
    return operands


def stratified(runs: Runs, numbers: Array, among: range, seed: int, fmt: Format) -> Array:
    """Half of the samples `among` are spread over the runs, and half over their working part."""
    half = (len(among) + 1) // 2
    bits = np.zeros(numbers.size, fmt.uint)
    for name, own, part in (
        ("all", runs, among[:half]),
        ("working", _working(runs, fmt), among[half:]),
    ):
        lanes = np.flatnonzero((numbers >= part.start) & (numbers < part.stop))
        if lanes.size:
            jitter = random_bits(seed, f"sweep-{name}", numbers[lanes])
            bits[lanes] = _in_strata(own, numbers[lanes] - np.uint64(part.start), len(part), jitter)
    return bits.view(fmt.dtype)


def scattered(runs: Runs, numbers: Array, seed: int, name: str, fmt: Format) -> Array:
    """Random values for a later operand: from all of the runs, or from the working part."""
    noise = random_bits(seed, f"sweep-operand-{name}", numbers)
    anywhere, working = (_nth(own, noise % _count(own)) for own in (runs, _working(runs, fmt)))
    choice = random_bits(seed, f"sweep-choice-{name}", numbers) & np.uint64(1)
    return fmt.from_bits(np.where(choice, anywhere, working).astype(fmt.uint))


def partners(first: Array, numbers: Array, seed: int, fmt: Format) -> Array:
    """Second operands that are equal, a step away, of the other sign, near, or anything."""
    bits, noise = as_uint(first), random_bits(seed, "sweep-partner", numbers)
    anything = (noise >> np.uint64(64 - fmt.width)).astype(fmt.uint)
    nearby = bits ^ (anything >> (fmt.width // 2))
    choices = [bits, bits + 1, bits - 1, bits ^ fmt.sign_mask, nearby, anything]
    kinds = np.minimum(noise % np.uint64(8), len(choices) - 1).astype(np.intp)
    return fmt.from_bits(np.choose(kinds, choices))


def _working(runs: Runs, fmt: Format) -> Runs:
    """The part of the runs that has everyday magnitudes, or all of them if none has."""
    if fmt.is_float:
        low, high = max(_WORKING[0], fmt.smallest_subnormal), min(_WORKING[1], fmt.largest)
        bands = runs_of(InputRange(low, high), fmt) + runs_of(InputRange(-high, -low), fmt)
    else:
        bands = runs_of(InputRange(max(-(1 << 16), fmt.lowest), min(1 << 16, fmt.largest)), fmt)
    shared = (range(max(a.start, b.start), min(a.stop, b.stop)) for a in runs for b in bands)
    return tuple(filter(None, shared)) or runs


def _count(runs: Runs) -> np.uint64:
    return np.uint64(min(size_of(runs), (1 << 64) - 1))


def _in_strata(runs: Runs, strata: Array, count: int, jitter: Array) -> Array:
    """One pattern from each of some of the `count` equal parts of the runs."""
    width, spare = divmod(_count(runs), np.uint64(count))
    if not width:
        return _nth(runs, strata % _count(runs))
    starts = strata * width + np.minimum(strata, spare)
    return _nth(runs, starts + jitter % (width + (strata < spare)))


def _nth(runs: Runs, offsets: Array) -> Array:
    """The patterns at these places in the runs."""
    before = np.array([size_of(runs[:number]) for number in range(len(runs))], np.uint64)
    which = before.searchsorted(offsets, "right") - 1
    starts = np.array([run.start for run in runs], np.uint64)
    return np.asarray(starts[which] + (offsets - before[which]))
