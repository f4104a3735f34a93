"""The digest of a block of outputs: SHA-256 of little-endian bits, with one pattern for NaN."""

import hashlib
from functools import lru_cache
from typing import Any

import numpy as np

from refimpl.bits import Array, all_are, as_uint
from refimpl.formats import Format
from refimpl.judge.patterns import WIDE_BLOCK

_DIGITS = 16


class Digest:
    """Takes multiples of WIDE_BLOCK. Saturated blocks are many, so their hashes are kept."""

    def __init__(self, fmt: Format) -> None:
        self._fmt = fmt
        self._hash: Any = None  # not started for as long as every output has been `_constant`
        self._constant, self._repeats = 0, 0

    def update(self, output: Array) -> None:
        for start in range(0, output.size, WIDE_BLOCK):
            values = output[start : start + WIDE_BLOCK]
            bits = as_uint(values)
            if self._hash is None and not self._repeats:
                self._constant = int(_canonical(values[:1], self._fmt)[0])
            if self._hash is None and all_are(bits, self._constant):
                self._repeats += 1
                continue
            bits = _canonical(values, self._fmt)
            if self._hash is None and all_are(bits, self._constant):
                self._repeats += 1
                continue
            self._hash = self._so_far().copy() if self._hash is None else self._hash
            self._hash.update(bits.astype(f"<u{self._fmt.size}", copy=False))

    def text(self) -> str:
        return str(self._so_far().hexdigest()[:_DIGITS])

    def _so_far(self) -> Any:
        return self._hash or _of_constant(self._constant, self._repeats, self._fmt)


def _canonical(values: Array, fmt: Format) -> Array:
    bits, nans = as_uint(values), np.isnan(values) if fmt.size >= 4 else fmt.is_nan(values)
    return np.where(nans, fmt.uint.type(fmt.nan_bits), bits) if nans[nans.argmax()] else bits


@lru_cache(maxsize=16)
def _of_constant(bits: int, repeats: int, fmt: Format) -> Any:
    digest, block = hashlib.sha256(), np.full(WIDE_BLOCK, bits, f"<u{fmt.size}")
    for _ in range(repeats):
        digest.update(block.data)
    return digest
