"""The endless sequence of inputs for an op: hardest first, and well mixed from there on.

Only integer operations and IEEE sums and products go into it, so it is the same on every host.
"""

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.models.base import Model
from refimpl.ops import Call
from refimpl.vectors.hard_values import (
    SMALL,
    around,
    binade_starts,
    both_signs,
    distinct,
    hard_inputs,
    patterns,
    ties,
)
from refimpl.vectors.random_bits import random_bits

RECIPE_VERSION = 1  # raise it when a release changes any default input
PATTERNS_16 = 1 << 16

_WIDEST = 16  # lanes in the widest vector whose lanes are arranged on purpose


class InputSequence:
    """A head that is built at once, then values that are each made from their own position."""

    def __init__(self, call: Call, seed: int, model: Model | None) -> None:
        op, fmt = call.op, call.storage
        self.op, self.fmt, self.seed = op, fmt, seed
        first = hard_inputs(call, model)
        self.hard_count = first.shape[1]
        if fmt.size == 1 and op.arity < 3:
            every = self._shuffled(np.arange(1 << 8 * op.arity), "patterns")
            hard = sum(row.astype(np.int64) << 8 * n for n, row in enumerate(first))
            keys = distinct(np.asarray(hard), every)
            self.head = np.stack([keys >> 8 * n for n in range(op.arity)]).astype(fmt.uint)
        elif fmt.size == 2:
            self.head = self._with_every_pattern(first)
        elif op.arity == 1 and fmt.is_float:
            self.head = self._with_coverage(first[0])[None]
        else:
            self.head = first
        # How long a prefix must be to keep the promise of every pattern.
        self.exhaustive_count = self.head.shape[1] if fmt.size <= 2 else 0

    def take(self, positions: Array) -> Array:
        """The patterns at these positions, one row for each operand."""
        in_head = positions < self.head.shape[1]
        if in_head.all():
            return self.head[:, positions]
        first = self._drawn(positions)
        bits = self._with_others(first, positions)
        bits[:, in_head] = self.head[:, positions[in_head]]
        return bits

    def _shuffled(self, bits: Array, purpose: str) -> Array:
        keys = random_bits(self.seed, purpose, np.arange(bits.size))
        return bits[np.argsort(keys, kind="stable")]

    def _with_every_pattern(self, first: Array) -> Array:
        every = self._shuffled(np.arange(PATTERNS_16, dtype=np.uint16), "patterns")
        if self.op.arity == 1:
            return distinct(first[0], every)[None]
        return np.concatenate([first, self._with_others(every, np.arange(PATTERNS_16))], axis=1)

    def _with_coverage(self, first: Array) -> Array:
        """The hard values, the lane patterns, then ties and binades among as many drawn values."""
        fmt = self.fmt
        starts = binade_starts(fmt)
        edges = both_signs(around(starts, fmt, steps=(0, -1)), fmt)
        signed = both_signs(starts, fmt)
        spread = np.minimum((signed & fmt.magnitude_mask) - 1, fmt.fraction_mask)
        noise = random_bits(self.seed, "binades", np.arange(signed.size)).astype(fmt.uint)
        coverage = distinct(ties(fmt), edges, signed | (noise & spread))
        # Drawn from negative positions, which the rest of the sequence never uses.
        rest = np.concatenate([coverage, self._drawn(-1 - np.arange(coverage.size))])
        rest = self._shuffled(rest, "order")
        gap = -first.size % _WIDEST
        return np.concatenate([first, rest[:gap], self._lane_patterns(), rest[gap:]])

    def _lane_patterns(self) -> Array:
        """One vector of small values alone, then the same ones between each kind of bully."""
        fmt = self.fmt
        calm = patterns([SMALL * (-2.0) ** (k - 3) for k in range(_WIDEST)], fmt)
        huge = [1.5 * 2.0**fmt.precision, -fmt.largest, np.inf]
        bullies = [*patterns(huge, fmt), fmt.nan_bits]
        mixed = [np.stack([calm, np.full_like(calm, bully)], axis=1).ravel() for bully in bullies]
        return np.concatenate([calm, *mixed])

    def _drawn(self, positions: Array) -> Array:
        """Half in the op's focus, a quarter of moderate size, a quarter any pattern."""
        fmt = self.fmt
        choice = random_bits(self.seed, "choice", positions)
        noise = random_bits(self.seed, "value", positions)
        anything = noise.astype(fmt.uint)
        kind, pick = choice & 3, choice >> 32
        if not fmt.is_float:
            shift = np.where(kind < 2, pick % fmt.width, 0).astype(fmt.sint)
            shifted: Array = anything.view(fmt.sint) >> shift
            return as_uint(shifted)
        lowest = max(1, fmt.bias - fmt.precision - 2)
        highest = min(fmt.bias + fmt.emax, fmt.bias + fmt.precision + 2)
        exponent = (lowest + pick % (highest - lowest + 1)).astype(fmt.uint)
        moderate = anything & (fmt.sign_mask | fmt.fraction_mask) | exponent << fmt.fraction_bits
        reach = min(fmt.largest, 2.0**1022)
        ranges = np.clip(np.array(self.op.focus or [(-10.0, 10.0)], np.float64), -reach, reach)
        which = (pick % len(ranges)).astype(np.intp)
        low, width = ranges[:, 0][which], (ranges[:, 1] - ranges[:, 0])[which]
        focused = patterns(low + width * ((noise >> 11).astype(np.float64) * 2.0**-53), fmt)
        return np.where(kind < 2, focused, np.where(kind == 2, moderate, anything))

    def _with_others(self, first: Array, positions: Array) -> Array:
        """All operands, given the first. Only a comparison needs them to be related."""
        if self.op.is_boolean and self.op.arity == 2:
            return self._paired(first, positions)
        others = (self._drawn(positions - (n << 48)) for n in range(1, self.op.arity))
        return np.stack([first, *others])

    def _paired(self, first: Array, positions: Array) -> Array:
        """Each value with itself, a neighbour, its negation, a near value or an unrelated one."""
        fmt = self.fmt
        choice = random_bits(self.seed, "partner", positions)
        noise = (choice >> 8).astype(fmt.uint)
        negated = first ^ fmt.sign_mask if fmt.is_float else -first
        # Partners that differ only in the low bits collide in a narrower type.
        near = first ^ (noise & ((1 << fmt.width // 4) - 1))
        unrelated = self._drawn(-1 - positions)
        partners = [first, first, first + 1, first - 1, negated, near, unrelated, unrelated]
        return np.stack([first, np.choose((choice & 7).astype(np.intp), partners)])
