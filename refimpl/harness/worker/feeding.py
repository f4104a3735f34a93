"""Feeding a kernel consecutive 32-bit patterns from the host, for devices that share its memory."""

import os
from collections.abc import Callable

import numpy as np

from refimpl.bits import EXSIGNBIT_SP32, Array, as_uint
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


class HostFeeder:
    """A `Feed` that leaves it to the slot's reader to call `is_all_written`.

    The next launch then need not wait for that search, which also brings the outputs into the
    reader's cache.
    """

    def __init__(
        self,
        execute: Callable[[Batch, list[Array]], None],
        batch: Batch,
        buffers: list[Array],
        trusted: bool,
    ) -> None:
        """`buffers` are the input and then the slots. A `trusted` kernel leaves its input alone."""
        self._execute, self._batch, self._trusted = execute, batch, trusted
        self._source, *self._slots = buffers
        self._itemsize = (buffers[1].size - 2 * GUARD) // batch.length
        self._ramp = np.arange(_BLOCK, dtype=np.uint32)
        self._poison = np.full(_BLOCK, _POISONS[self._itemsize], f"u{self._itemsize}")

    def __call__(self, start: int, slot: int, twist: int = 0) -> bool:
        poison = self._poison ^ twist if twist else self._poison
        source, whole = self._source.view(np.uint32), self._slots[slot].view(poison.dtype)
        # Unlike a loop of stores, a copy need not first read the memory that it replaces.
        rows, rest = _in_rows(whole)
        rows[:], rest[:] = poison, poison[0]
        self._write_patterns(start, source)
        self._execute(self._batch, [self._source, self._slots[slot]])
        guard = GUARD // self._itemsize
        if any(
            band.tobytes() != poison[:guard].tobytes() for band in (whole[:guard], whole[-guard:])
        ):
            return False
        return self._trusted or self._has_patterns(start, source)

    def _write_patterns(self, start: int, out: Array) -> None:
        firsts, (rows, rest) = _firsts(start, out.size), _in_rows(out)
        np.add(self._ramp, firsts[:-1, None], out=rows)
        np.add(self._ramp[: rest.size], firsts[-1], out=rest)

    def _has_patterns(self, start: int, found: Array) -> bool:
        (rows, rest), wanted = _in_rows(found), np.empty(_BLOCK, np.uint32)
        return all(
            (row == np.add(self._ramp, first, out=wanted)[: row.size]).all()
            for row, first in zip([*rows, rest], _firsts(start, found.size), strict=True)
        )


def is_all_written(output: Array, feed_twisted: Callable[[], bool]) -> bool:
    """Whether a `HostFeeder`'s launch wrote every output. If in doubt, it is made again."""
    bits, poison = output.view(f"i{output.itemsize}"), _POISONS[output.itemsize]
    # As a signed integer, a wide poison is greater than any float that is not a NaN.
    if output.itemsize > 1 and bits.max() < poison:
        return True
    bits = as_uint(output)
    rows, rest = _in_rows(bits)
    if not any((row == poison).any() for row in (*rows, rest)):
        return True
    kept = bits == poison
    return feed_twisted() and not (kept & (bits == poison ^ TWIST)).any()


def _in_rows(buffer: Array) -> tuple[Array, Array]:
    """Whole rows that each fit in a core's cache, and the rest."""
    end = buffer.size - buffer.size % _BLOCK
    return buffer[:end].reshape(-1, _BLOCK), buffer[end:]


def _firsts(start: int, size: int) -> Array:
    """The pattern that begins each row of an input buffer, and its rest."""
    first = start - GUARD_WORDS
    return np.arange(first, first + size + 1, _BLOCK).astype(np.uint32)
