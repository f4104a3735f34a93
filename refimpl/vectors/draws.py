"""Random inputs. Each is a pure function of the seed and its position, and lies in the range."""

import math

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.formats import Format
from refimpl.input_ranges import InputRange, patterns_at, runs_of, size_of
from refimpl.ops import Op
from refimpl.vectors.hard_values import is_comparison, patterns, specials
from refimpl.vectors.random_bits import random_bits, random_fractions


class Draws:
    """Bit patterns for the operands of an op."""

    def __init__(self, op: Op, fmt: Format, seed: int, within: InputRange | None = None) -> None:
        self.op, self.fmt, self.seed, self.within = op, fmt, seed, within
        self.runs = runs_of(within, fmt)

    def holds(self, bits: Array) -> Array:
        """Which of these patterns lie in the range."""
        if self.within is None:
            return np.ones(bits.shape, bool)
        return self.within.holds(self.fmt.from_bits(bits))

    def inside(self, rows: Array) -> Array:
        """The inputs, one row for each operand, that have every operand in the range."""
        return rows if self.within is None else rows[:, self.holds(rows).all(axis=0)]

    def shuffled(self, bits: Array, purpose: str) -> Array:
        keys = random_bits(self.seed, purpose, np.arange(bits.shape[-1]))
        return bits[..., np.argsort(keys, kind="stable")]

    def values(self, positions: Array) -> Array:
        """Half in the op's focus, a quarter of moderate size, a quarter any pattern."""
        fmt = self.fmt
        choice = random_bits(self.seed, "choice", positions)
        noise = random_bits(self.seed, "value", positions)
        anything = noise.astype(fmt.uint)
        kind, pick = choice & 3, choice >> 32
        if not fmt.is_float:
            shift = np.where(kind < 2, pick % fmt.width, 0).astype(fmt.sint)
            return self.confined(as_uint(anything.view(fmt.sint) >> shift), positions)
        lowest = max(1, fmt.bias - fmt.precision - 2)
        highest = fmt.bias + min(fmt.emax, fmt.precision + 2)
        exponent = (lowest + pick % (highest - lowest + 1)).astype(fmt.uint)
        moderate = anything & (fmt.sign_mask | fmt.fraction_mask) | exponent << fmt.fraction_bits
        bits = np.where(kind == 2, moderate, anything)
        return self.confined(np.where(kind < 2, self._in_focus(pick, noise), bits), positions)

    def ordinary(self, positions: Array) -> Array:
        """Values from where the op does its work."""
        noise = random_bits(self.seed, "ordinary", positions)
        if self.fmt.is_float:
            return self.confined(self._in_focus(noise & 0x7FF, noise), positions)
        small = noise.astype(self.fmt.uint).view(self.fmt.sint) >> self.fmt.width // 2 - 1
        return self.confined(as_uint(small), positions)

    def rows(self, positions: Array) -> Array:
        """One row for each operand. A quarter of the inputs have all theirs in the focus."""
        if self.op.arity == 1 or is_comparison(self.op):
            return self.beside(self.values(positions), positions)
        kind = random_bits(self.seed, "row", positions) & 7
        places = _apart(positions, np.arange(self.op.arity)[:, None])
        rows = np.where(kind < 2, self.ordinary(places), self.values(places))
        short, related, special = (np.flatnonzero(kind == each) for each in (2, 3, 4))
        rows[:, short] = self._shortened(rows[:, short], places[:, short])
        rows[-1, related] = self.partners(rows[0, related], positions[related])
        choice = random_bits(self.seed, "special", positions[special])
        pool = specials(self.fmt)
        picked = self.confined(pool[(choice >> 32) % pool.size], positions[special])
        rows[choice % self.op.arity, special] = picked
        return rows

    def beside(self, bits: Array, positions: Array, number: int = 0) -> Array:
        """Rows in which one operand is given. The others are mostly ordinary."""
        if is_comparison(self.op):
            others = [self.partners(bits, positions)]
        else:
            places = (_apart(positions, n) for n in range(1, self.op.arity))
            others = [np.where(at & 3, self.ordinary(at), self.values(at)) for at in places]
        return np.stack([*others[:number], bits, *others[number:]])

    def partners(self, first: Array, positions: Array) -> Array:
        """For each value itself, a neighbour, its negation, a near value or an unrelated one."""
        fmt = self.fmt
        choice = random_bits(self.seed, "partner", positions)
        noise = (choice >> 8).astype(fmt.uint)
        negated = first ^ fmt.sign_mask if fmt.is_float else -first
        # Partners that differ only in the low bits collide in a narrower type.
        near = first ^ (noise & ((1 << fmt.width // 4) - 1))
        unrelated = self.values(-1 - positions)
        partners = [first, first, first + 1, first - 1, negated, near, unrelated, unrelated]
        return self.confined(np.choose((choice & 7).astype(np.intp), partners), positions)

    def _in_focus(self, pick: Array, noise: Array) -> Array:
        reach = min(self.fmt.largest, 2.0**1022)
        ranges = np.clip(np.array(self.op.focus or [(-10.0, 10.0)], np.float64), -reach, reach)
        which = (pick % len(ranges)).astype(np.intp)
        low, width = ranges[:, 0][which], (ranges[:, 1] - ranges[:, 0])[which]
        return patterns(low + width * random_fractions(noise), self.fmt)

    def _shortened(self, bits: Array, positions: Array) -> Array:
        """With low bits cleared: whole numbers, and operands whose result is exact or a tie."""
        fmt = self.fmt
        cleared = random_bits(self.seed, "short", positions) % (fmt.precision or fmt.width // 2)
        shift = cleared.astype(fmt.uint)
        return self.confined(bits >> shift << shift, positions)

    def confined(self, bits: Array, positions: Array) -> Array:
        """Each value outside the range gives way to its negation, or else to one drawn inside."""
        fmt, within = self.fmt, self.within
        if within is None or (inside := self.holds(bits)).all():
            return bits
        strays, noise = bits[~inside], random_bits(self.seed, "range", positions[~inside])
        numbers = noise % min(size_of(self.runs), (1 << 64) - 1)
        stand_ins = patterns_at(self.runs, numbers).astype(fmt.uint)
        if fmt.is_float and not within.by_pattern and math.isfinite(within.high - within.low):
            # Most of the patterns of a range that nears zero are tiny, so half go by value.
            even = patterns(within.low + (within.high - within.low) * random_fractions(noise), fmt)
            stand_ins = np.where((noise & 0x400 != 0) & self.holds(even), even, stand_ins)
        negated = strays ^ fmt.sign_mask if fmt.is_float else -strays
        bits = bits.copy()
        bits[~inside] = np.where(self.holds(negated), negated, stand_ins)
        return bits


def _apart(positions: Array, number: Array | int) -> Array:
    """Positions for another operand, which no tensor is large enough to reach."""
    return np.asarray(positions - (number << 48))
