"""The digest of a block of outputs: SHA-256 of little-endian f32 bits, with one pattern for NaN."""

import hashlib
from functools import lru_cache
from typing import Any

import numpy as np

from refimpl.bits import QNANBITPATT_SP32, Array
from refimpl.judge.patterns import WIDE_BLOCK, all_are

_DIGITS = 16


class Digest:
    """Takes multiples of WIDE_BLOCK. Saturated blocks are many, so their hashes are kept."""

    def __init__(self) -> None:
        self._hash: Any = None  # not started for as long as every output has been `_constant`
        self._constant, self._repeats = 0, 0

    def update(self, output: Array) -> None:
        for start in range(0, output.size, WIDE_BLOCK):
            values = output[start : start + WIDE_BLOCK]
            bits = values.view(np.uint32)
            if self._hash is None and not self._repeats:
                self._constant = int(_canonical(values[:1])[0])
            if self._hash is None and all_are(bits, self._constant):
                self._repeats += 1
                continue
            bits = _canonical(values)
            if self._hash is None and all_are(bits, self._constant):
                self._repeats += 1
                continue
            self._hash = self._hash or _of_constant(self._constant, self._repeats).copy()
            self._hash.update(bits.astype("<u4", copy=False))

    def text(self) -> str:
        return str(
            (self._hash or _of_constant(self._constant, self._repeats)).hexdigest()[:_DIGITS]
        )


def _canonical(values: Array) -> Array:
    bits, nans = values.view(np.uint32), np.isnan(values)
    return np.where(nans, np.uint32(QNANBITPATT_SP32), bits) if nans[nans.argmax()] else bits


@lru_cache(maxsize=16)
def _of_constant(bits: int, repeats: int) -> Any:
    digest, block = hashlib.sha256(), np.full(WIDE_BLOCK, bits, "<u4")
    for _ in range(repeats):
        digest.update(block.data)
    return digest
