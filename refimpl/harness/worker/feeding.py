"""Feeding a kernel consecutive 32-bit patterns from the host, and checking what it wrote."""

import os
from collections.abc import Callable

import numpy as np

from refimpl.bits import EXSIGNBIT_SP32, Array, all_are, as_uint
from refimpl.formats import Format
from refimpl.harness.guards import poisoned
from refimpl.harness.launch import GUARD, Batch

# Runs a kernel on the patterns from a start, and puts the outputs in the slot of that number, after
# its guard band. Returns whether all looked intact.
Feed = Callable[[int, int], bool]
_Execute = Callable[[list[Array]], None]  # one batch, on these buffers

# In f32 a signalling NaN, which no arithmetic produces. Where a result may equal it, the
# poison is POISON ^ TWIST.
POISON = 0x7FA5C3E1
_POISONS = {1: 0xA5, 2: 0x7FA5, 4: POISON, 8: 0x7FF5C3E1 << 32 | POISON}  # by the output's size
TWIST = 2
GUARD_WORDS = GUARD // 4

_BLOCK = 1 << 16
_RAMP = np.arange(_BLOCK, dtype=np.uint32)


def shares_memory(is_cpu: bool) -> bool:
    """Whether kernels work on the host's memory. Tests set REFIMPL_FEED to try both ways."""
    return os.environ.get("REFIMPL_FEED", "host" if is_cpu else "device") == "host"


def macros(batch: Batch) -> tuple[str, ...]:
    """The definitions that the feeding kernels of every API are built with."""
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
    """A `Feed` that leaves it to the slot's reader to call `written`.

    The next launch then need not wait for that search, which also brings the outputs into the
    reader's cache. A `trusted` kernel is known to leave its input alone.
    """

    def __init__(
        self, execute: _Execute, source: Array, slots: list[Array], fmt: Format, trusted: bool
    ) -> None:
        self._execute, self._source, self._slots, self._trusted = execute, source, slots, trusted
        self._poison = np.full(_BLOCK, _POISONS[fmt.size], fmt.uint)

    def __call__(self, start: int, slot: int, twist: int = 0) -> bool:
        poison = self._poison ^ twist if twist else self._poison
        source, whole = self._source.view(np.uint32), self._slots[slot].view(poison.dtype)
        # Unlike a loop of stores, a copy need not first read the memory that it replaces.
        rows, rest = _in_rows(whole)
        rows[:], rest[:] = poison, poison[0]
        _write_patterns(start - GUARD_WORDS, source)
        self._execute([self._source, self._slots[slot]])
        band = poison[: GUARD // poison.itemsize].tobytes()
        if _bands(self._slots[slot]) != (band, band):
            return False
        return self._trusted or _has_patterns(start - GUARD_WORDS, source)


def in_place_feeder(execute: _Execute, slots: list[Array], fmt: Format) -> Feed:
    """The guard bands hold ordinary numbers, since an op may leave a NaN as it is."""
    length = (slots[0].size - 2 * GUARD) // fmt.size
    front, back = (
        poisoned(fmt, at, at + GUARD_WORDS).view(np.uint8) for at in (-GUARD_WORDS, length)
    )

    def feed(start: int, slot: int) -> bool:
        whole = slots[slot]
        whole[:GUARD], whole[-GUARD:] = front, back
        _write_patterns(start, whole[GUARD:-GUARD].view(np.uint32))
        execute([whole])
        return _bands(whole) == (front.tobytes(), back.tobytes())

    return feed


def written(output: Array, feed_twisted: Callable[[], bool]) -> Array | None:
    """A `HostFeeder`'s outputs, if its launch wrote them all. If in doubt, that is made again.

    Outputs that prove to be all the same come as one repeated, which nobody need read again.
    """
    bits, poison = as_uint(output), _POISONS[output.itemsize]
    if bits[0] == bits[-1] != poison and all_are(bits, bits[0]):
        return np.broadcast_to(output[:1], output.shape)
    # As a signed integer, a wide poison is greater than any float that is not a NaN.
    if output.itemsize > 1 and output.view(f"i{output.itemsize}").max() < poison:
        return output
    rows, rest = _in_rows(bits)
    if not any((row == poison).any() for row in (*rows, rest)):
        return output
    kept = bits == poison
    return output if feed_twisted() and not (kept & (bits == poison ^ TWIST)).any() else None


def _bands(buffer: Array) -> tuple[bytes, bytes]:
    return buffer[:GUARD].tobytes(), buffer[-GUARD:].tobytes()


def _write_patterns(first: int, out: Array) -> None:
    firsts, (rows, rest) = _firsts(first, out.size), _in_rows(out)
    np.add(_RAMP, firsts[:-1, None], out=rows)
    np.add(_RAMP[: rest.size], firsts[-1], out=rest)


def _has_patterns(first: int, found: Array) -> bool:
    (rows, rest), wanted = _in_rows(found), np.empty_like(_RAMP)
    return all(
        (row == np.add(_RAMP, own, out=wanted)[: row.size]).all()
        for row, own in zip([*rows, rest], _firsts(first, found.size), strict=True)
    )


def _in_rows(buffer: Array) -> tuple[Array, Array]:
    """Whole rows that each fit in a core's cache, and the rest."""
    end = buffer.size - buffer.size % _BLOCK
    return buffer[:end].reshape(-1, _BLOCK), buffer[end:]


def _firsts(first: int, size: int) -> Array:
    """The pattern that begins each row of a buffer, and its rest."""
    return np.arange(first, first + size + 1, _BLOCK).astype(np.uint32)
