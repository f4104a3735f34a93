"""Counts by key, each with the least and the greatest of what it counts."""

from dataclasses import dataclass, field

import numpy as np

from refimpl.bits import Array


def run_starts(keys: Array) -> Array:
    """Where each run of equal keys begins."""
    is_first = np.ones(keys.size, bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    return np.flatnonzero(is_first)


@dataclass
class Buckets:
    """`firsts` and `lasts` are ranks: one for each bucket, or a row of those for each operand."""

    buckets: Array = field(default_factory=lambda: np.empty(0, np.intp))
    counts: Array = field(default_factory=lambda: np.empty(0, np.int64))
    firsts: Array = field(default_factory=lambda: np.empty(0, np.uint64))
    lasts: Array = field(default_factory=lambda: np.empty(0, np.uint64))

    @property
    def columns(self) -> tuple[Array, Array, Array, Array]:
        return self.buckets, self.counts, self.firsts, self.lasts

    def add(self, other: "Buckets") -> None:
        """Afterwards each key is there once, in order. Those of `other` need not be."""
        parts = [each.columns for each in (self, other) if each.buckets.size]
        if not parts:
            return
        buckets, *rest = (np.concatenate(column, axis=-1) for column in zip(*parts, strict=True))
        order = np.argsort(buckets, kind="stable" if len(parts) > 1 else None)
        counts, firsts, lasts = (column.take(order, axis=-1) for column in rest)
        starts = run_starts(buckets[order])
        self.buckets = buckets[order[starts]].astype(np.intp)
        self.counts = np.add.reduceat(counts, starts)
        self.firsts = np.minimum.reduceat(firsts, starts, axis=-1).astype(np.uint64)
        self.lasts = np.maximum.reduceat(lasts, starts, axis=-1).astype(np.uint64)
