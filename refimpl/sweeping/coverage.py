"""Which inputs a sweep takes, and how they are cut into units of work."""

import math
from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.errors import InputError
from refimpl.formats import F32, F64, Format
from refimpl.input_ranges import InputRange, Runs, runs_of, size_of
from refimpl.judge.failing_ranges import Census
from refimpl.judge.patterns import cut, patterns
from refimpl.judge.tally import count_below
from refimpl.literals import decimal, hex_bits
from refimpl.ops import AboutCall, Call
from refimpl.vectors.inputs import default_inputs
from refimpl.vectors.random_bits import random_bits

# Checkpoints list units by number, so these sizes and the sampling are part of their format.
CHUNK = 1 << 22  # one launch; it lies within one f32 binade
DIGEST_BLOCK = 1 << 24
SLOW_UNIT = 1 << 16  # where each true value may take MPFR

_F64_SAMPLES = 1 << 20  # each takes MPFR
_PAIR_SAMPLES = 1 << 24
_HARD_SAMPLES = 1 << 14
_WORKING = (2.0**-30, 2.0**10)  # the magnitudes at which most ops do anything


@dataclass(frozen=True, kw_only=True)
class Coverage(AboutCall):
    """A unit is a run of bit patterns, or with `samples`, of sample numbers."""

    call: Call
    inputs: InputRange | None = None  # of the first operand; None is all of them
    samples: int | None = None
    seed: int = 0
    digests: bool = False

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def runs(self) -> Runs:
        return runs_of(self.inputs, self.storage)

    @property
    def total(self) -> int:
        return self.samples or size_of(self.runs)

    @cached_property
    def units(self) -> list[range]:
        step = DIGEST_BLOCK if self.digests else CHUNK
        if self.op.estimate is None and not self.digests:
            step = SLOW_UNIT
        elif self.samples is not None or self.storage is F64:
            step = SLOW_UNIT if self.storage is F64 and self.op.precise else CHUNK // 4
        runs = self.runs if self.samples is None else (range(self.samples),)
        return [unit for run in runs for unit in cut(run, step)]

    @staticmethod
    def choose(
        call: Call, inputs: InputRange | None, samples: int | None, seed: int, digests: bool
    ) -> "Coverage":
        """Every input, unless there are too many or `samples` asks for fewer."""
        if samples is None and (call.op.arity > 1 or call.storage is F64):
            samples = _PAIR_SAMPLES if call.op.arity > 1 else _F64_SAMPLES
        if call.op.arity == 1 and samples and samples >= size_of(runs_of(inputs, call.storage)):
            samples = None
        seed = seed if samples else 0
        return Coverage(call=call, inputs=inputs, samples=samples, seed=seed, digests=digests)

    def __post_init__(self) -> None:
        if not self.digests:
            return
        if self.storage is not F32 or self.samples is not None:
            raise InputError("digests are defined for every f32 input of a one-input op")
        if any(end % DIGEST_BLOCK for run in self.runs for end in (run.start, run.stop)):
            first = self.runs[0].start // DIGEST_BLOCK * DIGEST_BLOCK
            last = (self.runs[0].stop - 1) | (DIGEST_BLOCK - 1)
            raise InputError(
                "digests need whole blocks of 2^24 bit patterns, and the range cuts one; "
                f"try --range {hex_bits(first, F32)}:{hex_bits(last, F32)}"
            )

    def describe(self) -> str:
        fmt, where = self.storage, ""
        if self.inputs is not None and self.inputs.by_pattern:
            ends = (hex_bits(int(end), fmt) for end in (self.inputs.low, self.inputs.high))
            where = " from {} to {}".format(*ends)
        elif self.inputs is not None and math.isnan(self.inputs.low):
            where = " that are NaN"
        elif self.inputs is not None:
            values = np.array([self.inputs.low, self.inputs.high]).astype(fmt.dtype)
            where = " in [{}, {}]".format(*(decimal(end, fmt) for end in as_uint(values).tolist()))
        if self.samples is not None:
            what = f"{fmt} inputs" if self.op.arity == 1 else f"pairs of {fmt} inputs"
            where = where and f", the first{where}" if self.op.arity == 2 else where
            return (
                f"sampled, not exhaustive: {self.samples:,} stratified samples "
                f"(seed {self.seed}) of the {what}{where}"
            )
        if self.total == 1 << fmt.width:
            return f"all {self.total:,} {fmt} inputs"
        return f"only the {self.total:,} {fmt} inputs{where}, out of 2^{fmt.width}"

    def sample(self, count: int) -> list[Array]:
        """A few of the inputs, the hardest first."""
        return replace(self, samples=count, digests=False).operands(range(count))

    def operands(self, unit: range) -> list[Array]:
        """The inputs of a unit, or of a part of one."""
        if self.samples is None:
            return [patterns(self.storage, unit.start, unit.stop)]
        numbers = np.arange(unit.start, unit.stop, dtype=np.uint64)
        hard = [x[: self.samples // 4] for x in self._hard]
        fmt, skipped = self.storage, hard[0].size
        spread = (self.samples - skipped + 1) // 2
        first = np.zeros(numbers.size, fmt.uint)
        for name, runs, start, count in (
            ("all", self.runs, skipped, spread),
            ("working", self._working, skipped + spread, self.samples - skipped - spread),
        ):
            lanes = np.flatnonzero((numbers >= start) & (numbers < start + count))
            if lanes.size:
                jitter = random_bits(self.seed, f"sweep-{name}", numbers[lanes])
                first[lanes] = _stratified(runs, numbers[lanes] - np.uint64(start), count, jitter)
        operands = [first.view(fmt.dtype)]
        for name in self.op.operands[1:]:
            if self.op.is_boolean:
                operands.append(_partners(operands[0], numbers, self.seed, fmt))
            else:
                noise = random_bits(self.seed, f"sweep-operand-{name}", numbers)
                operands.append(fmt.from_bits(noise.astype(fmt.uint)))
        for operand, values in zip(operands, hard, strict=True):
            part = values[unit.start : unit.stop]
            as_uint(operand)[: part.size] = as_uint(part)
        return operands

    def census(self, done: Collection[int]) -> Census:
        """Counts the inputs of the units that have these numbers."""
        fmt, units = self.storage, [self.units[number] for number in done]

        def by_counting(ranks: Array, inclusive: bool) -> Array:
            return count_below((self.operands(unit)[0] for unit in units), ranks, inclusive)

        def by_arithmetic(ranks: Array, inclusive: bool) -> Array:
            halves = [half for unit in units for half in cut(unit, fmt.sign_mask)]
            ends = fmt.rank(fmt.from_bits([(half[0], half[-1]) for half in halves]))
            firsts, lasts = np.sort(np.sort(ends.astype(np.uint64), axis=1), axis=0).T
            sizes = (lasts - firsts).astype(np.int64) + 1
            place = np.maximum(firsts.searchsorted(ranks, "right") - 1, 0)
            within = (np.clip(ranks, firsts[place], lasts[place]) - firsts[place]).astype(np.int64)
            within += (ranks > lasts[place]) | (inclusive & (ranks >= firsts[place]))
            return np.asarray((np.cumsum(sizes) - sizes)[place] + within)

        return by_arithmetic if self.samples is None else by_counting

    @cached_property
    def _hard(self) -> list[Array]:
        """The hardest of the default inputs that lie in the range."""
        operands = default_inputs(self.op, self.storage, count=_HARD_SAMPLES, seed=self.seed)
        inside = np.s_[:] if self.inputs is None else self.inputs.holds(operands[0])
        return [x[inside] for x in operands]

    @property
    def _working(self) -> Runs:
        """The part of the range that has everyday magnitudes, or all of it if none has."""
        fmt = self.storage
        if fmt.is_float:
            low, high = max(_WORKING[0], fmt.smallest_subnormal), _WORKING[1]
            bands = runs_of(InputRange(low, high), fmt) + runs_of(InputRange(-high, -low), fmt)
        else:
            bands = runs_of(InputRange(-(1 << 16), 1 << 16), fmt)
        shared = (
            range(max(a.start, b.start), min(a.stop, b.stop)) for a in self.runs for b in bands
        )
        return tuple(filter(None, shared)) or self.runs


def _stratified(runs: Runs, strata: Array, count: int, jitter: Array) -> Array:
    """One pattern from each of some of the `count` equal parts of the runs."""
    size = min(size_of(runs), (1 << 64) - 1)
    width, spare = map(np.uint64, divmod(size, count))
    if width:
        offsets = strata * width + np.minimum(strata, spare) + jitter % (width + (strata < spare))
    else:
        offsets = strata % np.uint64(size)
    before = np.array([size_of(runs[:number]) for number in range(len(runs))], np.uint64)
    which = before.searchsorted(offsets, "right") - 1
    starts = np.array([run.start for run in runs], np.uint64)
    return np.asarray(starts[which] + (offsets - before[which]))


def _partners(first: Array, numbers: Array, seed: int, fmt: Format) -> Array:
    """A comparison's second operands: equal, a step away, of the other sign, near, or anything."""
    bits, noise = as_uint(first), random_bits(seed, "sweep-partner", numbers)
    anything = (noise >> np.uint64(64 - fmt.width)).astype(fmt.uint)
    nearby = bits ^ (anything >> (fmt.width // 2))
    choices = [bits, bits + 1, bits - 1, bits ^ fmt.sign_mask, nearby, anything]
    kinds = np.minimum(noise % np.uint64(8), len(choices) - 1).astype(np.intp)
    return fmt.from_bits(np.choose(kinds, choices))
