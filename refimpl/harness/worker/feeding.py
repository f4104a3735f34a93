"""Feeding a kernel consecutive f32 patterns from the host, for devices that share its memory."""

import os
from collections.abc import Callable

import numpy as np

from refimpl.bits import EXSIGNBIT_SP32, SIGNBIT_SP32, Array
from refimpl.harness.launch import GUARD, Batch

# Runs a kernel on the patterns from a start, and puts the outputs in the slot of that number, after
# its guard band. Returns whether all looked intact.
Feed = Callable[[int, int], bool]

# A signalling NaN, which no arithmetic produces. Only a kernel that is given it can hand it back,
# so opposite that one input, of either sign, the poison is POISON ^ TWIST.
POISON = 0x7FA5C3E1
TWIST = 2
GUARD_WORDS = GUARD // 4

_BLOCK = 1 << 16


def shares_memory(is_cpu: bool) -> bool:
    """Whether kernels work on the host's memory. Tests set REFIMPL_FEED to try both ways."""
    return os.environ.get("REFIMPL_FEED", "host" if is_cpu else "device") == "host"


def macros(batch: Batch) -> tuple[str, ...]:
    """The definitions that the feeding kernels of both APIs are built with."""
    values = {
        "POISON": POISON,
        "TWIST": TWIST,
        "MAGNITUDE": EXSIGNBIT_SP32,
        "GUARD": GUARD_WORDS,
        "COUNT": batch.count,
        "LENGTH": batch.length,
    }
    return tuple(f"{name}={value}u" for name, value in values.items())


def host_feeder(
    execute: Callable[[Batch, list[Array]], None], batch: Batch, buffers: list[Array], trusted: bool
) -> Feed:
    """`buffers` are the input and then the slots. A `trusted` kernel never writes its input."""
    source, ramp = buffers[0].view(np.uint32), np.arange(_BLOCK, dtype=np.uint32)
    parts = {at - GUARD_WORDS: source[at : at + _BLOCK] for at in range(0, source.size, _BLOCK)}

    def patterns(first: int, out: Array) -> Array:
        return np.add(ramp[: out.size], np.uint32(first % 2**32), out=out)

    def is_unmodified(start: int) -> bool:
        scratch = np.empty(_BLOCK, np.uint32)
        return all((x == patterns(start + at, scratch[: x.size])).all() for at, x in parts.items())

    def feed(start: int, slot: int) -> bool:
        whole = buffers[1 + slot].view(np.uint32)
        output = whole[GUARD_WORDS:][: batch.count]
        places = ((POISON | sign) - start for sign in (0, SIGNBIT_SP32))
        twisted = [place % 2**32 for place in places if place % 2**32 < output.size]
        for at, part in parts.items():
            patterns(start + at, part)
        whole.fill(POISON)
        output[twisted] ^= TWIST

        execute(batch, [buffers[0], buffers[1 + slot]])

        output[twisted] ^= TWIST
        blocks = range(0, output.size, _BLOCK)
        unwritten = any((output[first : first + _BLOCK] == POISON).any() for first in blocks)
        output[twisted] ^= TWIST
        guards = (whole[:GUARD_WORDS], whole[-GUARD_WORDS:])
        intact = all((guard == POISON).all() for guard in guards) and not unwritten
        return intact and (trusted or is_unmodified(start))

    return feed
