"""Feeding a kernel consecutive f32 patterns from the host, for devices that share its memory."""

import os

import numpy as np

from refimpl.bits import EXSIGNBIT_SP32, SIGNBIT_SP32, Array
from refimpl.harness.launch import GUARD, Batch
from refimpl.harness.worker.backend import BuiltKernel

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


class HostFeeder:
    def __init__(
        self,
        kernel: BuiltKernel,
        batch: Batch,
        source: Array,
        slots: list[Array],
        *,
        check_input: bool,
    ) -> None:
        self._kernel, self._batch = kernel, batch
        self._source, self._slots = source, slots
        self._check_input = check_input
        self._ramp = np.arange(_BLOCK, dtype=np.uint32)

    def feed(self, start: int, slot: int) -> bool:
        source, whole = self._source.view(np.uint32), self._slots[slot].view(np.uint32)
        output = whole[GUARD_WORDS:][: self._batch.count]
        places = ((POISON | sign) - start for sign in (0, SIGNBIT_SP32))
        twisted = [place % 2**32 for place in places if place % 2**32 < output.size]
        for first in range(0, source.size, _BLOCK):
            self._patterns(start, first, source[first : first + _BLOCK])
        whole.fill(POISON)
        output[twisted] ^= TWIST

        self._kernel.execute(self._batch, [self._source, self._slots[slot]])

        output[twisted] ^= TWIST
        blocks = range(0, output.size, _BLOCK)
        unwritten = any((output[first : first + _BLOCK] == POISON).any() for first in blocks)
        output[twisted] ^= TWIST
        guards = (whole[:GUARD_WORDS], whole[-GUARD_WORDS:])
        intact = all((guard == POISON).all() for guard in guards) and not unwritten
        return intact and (not self._check_input or self._is_unmodified(source, start))

    def close(self) -> None:
        pass

    def _patterns(self, start: int, first: int, out: Array) -> Array:
        base = np.uint32((start + first - GUARD_WORDS) % 2**32)
        return np.add(self._ramp[: out.size], base, out=out)

    def _is_unmodified(self, source: Array, start: int) -> bool:
        scratch = np.empty(_BLOCK, np.uint32)
        for first in range(0, source.size, _BLOCK):
            block = source[first : first + _BLOCK]
            if (block != self._patterns(start, first, scratch[: block.size])).any():
                return False
        return True
