"""Feeding a kernel consecutive 32-bit patterns from the host, for devices that share its memory."""

import os
from collections.abc import Callable

import numpy as np

from refimpl.bits import EXSIGNBIT_SP32, Array
from refimpl.harness.launch import GUARD, Batch

# Runs a kernel on the patterns from a start, and puts the outputs in the slot of that number, after
# its guard band. Returns whether all looked intact.
Feed = Callable[[int, int], bool]

# In f32 a signalling NaN, which no arithmetic produces. Where a result may equal it, the
# poison is POISON ^ TWIST.
POISON = 0x7FA5C3E1
_POISONS = {1: 0xA5, 2: 0x7FA5, 4: POISON, 8: 0x7FF5C3E1 << 32 | POISON}  # by the output's size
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
    """`buffers` are the input and then the slots. A `trusted` kernel writes just its outputs."""
    source, ramp = buffers[0].view(np.uint32), np.arange(_BLOCK, dtype=np.uint32)
    parts = {at - GUARD_WORDS: source[at : at + _BLOCK] for at in range(0, source.size, _BLOCK)}

    def patterns(first: int, out: Array) -> Array:
        return np.add(ramp[: out.size], np.uint32(first % 2**32), out=out)

    def is_unmodified(start: int) -> bool:
        scratch = np.empty(_BLOCK, np.uint32)
        return all((x == patterns(start + at, scratch[: x.size])).all() for at, x in parts.items())

    itemsize = (buffers[1].size - 2 * GUARD) // batch.length
    poison, guard = _POISONS[itemsize], GUARD // itemsize

    def launch(slot: int, filling: int) -> tuple[bool, Array]:
        """Whether the guard bands kept the filling, and which outputs did."""
        whole = buffers[1 + slot].view(f"u{itemsize}")
        whole.fill(filling)
        execute(batch, [buffers[0], buffers[1 + slot]])
        is_guarded = all((band == filling).all() for band in (whole[:guard], whole[-guard:]))
        return is_guarded, whole[guard:][: batch.count] == filling

    def feed(start: int, slot: int) -> bool:
        for at, part in parts.items():
            patterns(start + at, part)
        intact, kept = launch(slot, poison)
        if intact and kept.any() and not (trusted and itemsize < 4):  # narrow ones often do
            intact, kept_again = launch(slot, poison ^ TWIST)
            intact &= not (kept & kept_again).any()
        return intact and (trusted or is_unmodified(start))

    return feed
