"""Random bits as a pure function of a position, so that they never depend on NumPy or the host."""

import hashlib

import numpy as np

from refimpl.bits import Array


def random_bits(seed: int, purpose: str, positions: Array) -> Array:
    """64 bits for each position: SplitMix64's output (Steele, Lea and Flood) at that count."""
    key = int.from_bytes(hashlib.sha256(f"{purpose}:{seed}".encode()).digest()[:8], "little")
    state = positions.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key)
    state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(state ^ (state >> 31))


def random_fractions(noise: Array) -> Array:
    """Numbers from 0 up to 1, from the high 53 of 64 random bits."""
    return np.asarray((noise >> 11).astype(np.float64) * 2.0**-53)
