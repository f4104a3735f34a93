"""Which inputs a sweep takes, and how they are cut into units of work."""

import math
from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.errors import InputError
from refimpl.formats import F64, I32
from refimpl.input_ranges import InputRange, Runs, runs_of, size_of
from refimpl.judge.cells import is_comparison
from refimpl.judge.failing_ranges import Census
from refimpl.judge.patterns import cut, patterns
from refimpl.judge.tally import count_below
from refimpl.literals import decimal, hex_bits
from refimpl.ops import AboutCall, Call
from refimpl.sweeping.enumeration import combinations, partners, scattered, stratified
from refimpl.vectors.inputs import inputs_of

# Checkpoints list units by number, so these sizes and the sampling are part of their format.
CHUNK = 1 << 22  # one launch; it lies within one f32 binade
DIGEST_BLOCK = 1 << 24
SLOW_UNIT = 1 << 16  # where each true value may take MPFR

MOST_INPUTS = 1 << 34
_FEW_SAMPLES = 1 << 20  # each may take MPFR
_MANY_SAMPLES = 1 << 24
_HARD_SAMPLES = 1 << 14
_NOUNS = {1: "inputs", 2: "pairs", 3: "triples"}


@dataclass(frozen=True, kw_only=True)
class Coverage(AboutCall):
    """A unit is a run of numbers: of samples, of combinations of operands, or of bit patterns."""

    call: Call
    inputs: InputRange | None = None  # of each operand, or a comparison's first; None is all
    samples: int | None = None
    seed: int = 0
    digests: bool = False
    no_shortcuts: bool = False  # every output goes to the full judge

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def runs(self) -> Runs:
        return runs_of(self.inputs, self.storage)

    @property
    def operand_runs(self) -> list[Runs]:
        others = runs_of(None, self.storage) if is_comparison(self.op) else self.runs
        return [self.runs, *[others] * (self.op.arity - 1)]

    @property
    def total(self) -> int:
        return self.samples or math.prod(map(size_of, self.operand_runs))

    @property
    def is_exhaustive(self) -> bool:
        return self.samples is None and self.total == 1 << self.storage.width * self.op.arity

    @property
    def is_consecutive(self) -> bool:
        """Whether an input's number is its bit pattern."""
        return self.samples is None and self.op.arity == 1

    @property
    def has_cells(self) -> bool:
        """A comparison's samples are stored in the formats that have no room for them."""
        return self.op.arity > 1 and not (is_comparison(self.op) and self.samples)

    @property
    def noun(self) -> str:
        return _NOUNS[self.op.arity]

    @cached_property
    def units(self) -> list[range]:
        step = CHUNK if self.samples is None and self.storage is not F64 else CHUNK // 4
        step = DIGEST_BLOCK if self.digests else SLOW_UNIT if self._is_slow else step
        runs = self.runs if self.is_consecutive else (range(self.total),)
        return [unit for run in runs for unit in cut(run, step)]

    @staticmethod
    def choose(
        call: Call,
        inputs: InputRange | None,
        samples: int | Literal["all"] | None,
        seed: int,
        digests: bool,
    ) -> "Coverage":
        """Every input, unless there are too many or `samples` asks for fewer."""
        whole = Coverage(call=call, inputs=inputs)
        if samples == "all" and whole.total > MOST_INPUTS:
            raise InputError(
                f"there are {whole.total:.3g} {whole._what}, and a sweep takes at most 2^34; "
                "narrow them with --range, or give --samples a number"
            )
        count = None if samples == "all" else samples or whole._usual_samples
        stays_sampled = is_comparison(call.op) and call.storage.size > 1
        if count and count >= whole.total and not stays_sampled:
            count = None
        return replace(whole, samples=count, seed=seed if count else 0, digests=digests)

    def __post_init__(self) -> None:
        if not self.digests:
            return
        fmt, arity = self.storage, self.op.arity
        if fmt.width * arity != 32 or self.samples or (arity > 1 and self.inputs):
            raise InputError(
                "digests are defined for every f32 input of a one-input op, every i32 input, or "
                "every pair of a 16-bit type"
            )
        runs = self.runs if arity == 1 else ()
        if any(end % DIGEST_BLOCK for run in runs for end in (run.start, run.stop)):
            first = self.runs[0].start // DIGEST_BLOCK * DIGEST_BLOCK
            last = (self.runs[0].stop - 1) | (DIGEST_BLOCK - 1)
            raise InputError(
                "digests need whole blocks of 2^24 bit patterns, and the range cuts one; "
                f"try --range {hex_bits(first, fmt)}:{hex_bits(last, fmt)}"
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
        if where and is_comparison(self.op):
            where = f", the first{where}"
        if self.samples is not None:
            return (
                f"sampled, not exhaustive: {self.samples:,} stratified samples "
                f"(seed {self.seed}) of the {self._what}{where}"
            )
        if self.is_exhaustive:
            return f"all {self.total:,} {self._what}"
        return f"only the {self.total:,} {self._what}{where}, out of 2^{fmt.width * self.op.arity}"

    def sample(self, count: int) -> list[Array]:
        """A few of the inputs, the hardest first."""
        return replace(self, samples=count, digests=False).operands(range(count))

    def operands(self, unit: range) -> list[Array]:
        """The inputs of a unit, or of a part of one."""
        if self.is_consecutive:
            return [patterns(self.storage, unit.start, unit.stop)]
        if self.samples is None:
            return combinations(self.operand_runs, unit, self.storage)
        numbers = np.arange(unit.start, unit.stop, dtype=np.uint64)
        hard = [x[: self.samples // 4] for x in self._hard]
        drawn = range(hard[0].size, self.samples)
        first = stratified(self.runs, numbers, drawn, self.seed, self.storage)
        operands = [first, *(self._beside(first, numbers, name) for name in self.op.operands[1:])]
        for operand, values in zip(operands, hard, strict=True):
            part = values[unit.start : unit.stop]
            as_uint(operand)[: part.size] = as_uint(part)
        return operands

    def neighbours(self, unit: range) -> Array:
        """The swept inputs that are next in value to a run of patterns, and not in it."""
        fmt, halves = self.storage, cut(unit, self.storage.sign_mask)
        ends = fmt.rank(fmt.from_bits([end for half in halves for end in (half[0], half[-1])]))
        ranks = {rank + step for rank in ends.tolist() for step in (-1, 1)} - {-1, 1 << fmt.width}
        near = as_uint(fmt.unrank(sorted(ranks))).tolist()
        return fmt.from_bits(
            [x for x in near if x not in unit and any(x in run for run in self.runs)]
        )

    def census(self, done: Collection[int]) -> Census:
        """Counts the inputs of the units that have these numbers, for an op of one operand."""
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

    @property
    def _what(self) -> str:
        return (f"{self.noun} of " if self.op.arity > 1 else "") + f"{self.storage} inputs"

    @property
    def _is_slow(self) -> bool:
        is_wide = self.storage is F64 or self.output is F64 or self.storage is I32
        return self.op.estimate is None or (is_wide and self.call.rounds and not self.op.is_exact)

    @property
    def _usual_samples(self) -> int | None:
        if self.op.arity == 1:
            return _FEW_SAMPLES if self.storage is F64 else None
        if self.op.arity == 2 and self.storage.size == 2 and not is_comparison(self.op):
            return None
        return _FEW_SAMPLES if self._is_slow else _MANY_SAMPLES

    @cached_property
    def _hard(self) -> list[Array]:
        """The hardest of the default inputs that lie in the range."""
        if self.has_cells or self.call.has_own_output:  # these have many more hard inputs
            within = None if is_comparison(self.op) else self.inputs
            operands = inputs_of(self.call, seed=self.seed, within=within)
        else:
            operands = inputs_of(self.call, count=_HARD_SAMPLES, seed=self.seed)
        inside = np.s_[:] if self.inputs is None else self.inputs.holds(operands[0])
        return [x[inside] for x in operands]

    def _beside(self, first: Array, numbers: Array, name: str) -> Array:
        """A later operand. A comparison's always goes with the first, and other pairs' often."""
        fmt = self.storage
        if is_comparison(self.op):
            return partners(first, numbers, self.seed, fmt)
        values = scattered(self.runs, numbers, self.seed, name, fmt)
        if self.op.arity == 2:
            lanes = np.flatnonzero(numbers % np.uint64(4) == 0)
            related = partners(first[lanes], numbers[lanes], self.seed, fmt)
            inside = np.s_[:] if self.inputs is None else self.inputs.holds(related)
            as_uint(values)[lanes[inside]] = as_uint(related)[inside]
        return values
