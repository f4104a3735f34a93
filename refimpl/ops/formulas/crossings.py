"""A formula's hard inputs: where a branch flips, or a step leaves the type's range.

Each is where some part of the formula crosses a level. They are found from true values alone, so
they are the same on every host.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.bits import Array
from refimpl.formats import F32, F64, TYPES, Format
from refimpl.ops.formulas.evaluation import Evaluator
from refimpl.ops.formulas.identities import simplified
from refimpl.ops.formulas.terms import Term, in_order
from refimpl.ops.formulas.tree import Node, Step, Tree, Word, is_test, walk

_MOST_PARTS = 32  # of a formula that are searched, its branches first
_MOST_CROSSINGS = 6  # of one level along one line, those nearest zero: sin has no end of them
_MOST_ROWS = 4096
_MOST_ADDED = 32  # crossings of one part that join the grid
_CHOOSES = ("min", "max", "fmin", "fmax", "minimum", "maximum", "clamp")
_WRAPS = ("fmod", "floor_mod")
_BRANCH, _RANGE, _OWN = range(3)  # why a level matters, the weightiest reason first

Look = Callable[[Array, Array, Array], Array]


class _Level(NamedTuple):
    reason: int
    value: float


def hard_rows(
    tree: Tree, terms: Mapping[Node, Term], output: Format, fmt: Format
) -> list[tuple[float, ...]]:
    """Operands on each side of every crossing, one row for each side."""
    levels: dict[Term, dict[_Level, None]] = {}
    for part, reason, values in _levels(tree, terms, output, fmt):
        if part.varies:
            levels.setdefault(part, {}).update((_Level(reason, value), None) for value in values)
    chosen = sorted(levels, key=lambda part: min(levels[part]).reason)[:_MOST_PARTS]
    search = _Lines(len(tree.operands), fmt)
    # Inner parts come first, since their crossings show where to look for the outer ones'.
    found = [
        row
        for part in in_order(chosen)
        if part in chosen
        for row in search.rows(part, [*levels[part]])
    ]
    return list(dict.fromkeys(row for _, row in sorted(found, key=lambda row: row[0])))[:_MOST_ROWS]


def _levels(
    tree: Tree, terms: Mapping[Node, Term], output: Format, fmt: Format
) -> Iterator[tuple[Term, int, Sequence[float]]]:
    for step in dict.fromkeys(walk(tree.root)):
        if not isinstance(step, Step):
            continue
        numbers = [terms[n] for n in step.arguments if not (isinstance(n, Word) or is_test(n))]
        if is_test(step) or step.function in _CHOOSES:
            yield from ((simplified(p - q), _BRANCH, [0]) for p, q in combinations(numbers, 2))
        elif step.function in _WRAPS:
            yield numbers[0] / numbers[1], _BRANCH, _signed([1, 2, 3])
        elif step.function in TYPES:
            yield numbers[0], _BRANCH, [*_ends(TYPES[step.function]), *_ties(TYPES[step.function])]
        if step.op and step.op.arity == 1 and step.function != "neg":
            own = step.op.thresholds(fmt if fmt.is_float else F32)
            yield numbers[0], _BRANCH if step.op.is_exact else _OWN, own
            yield numbers[0], _BRANCH, [0]
        elif step.function not in ("add", "sub", "mul", "neg", "where"):
            yield from ((each, _BRANCH, [0]) for each in numbers)
        if not is_test(step) and step.function not in ("neg", "abs", "where", *_CHOOSES):
            yield terms[step], _RANGE, [0, *_ends(fmt)]
    if not is_test(tree.root):
        yield terms[tree.root], _RANGE, _ends(output)


def _signed(values: Sequence[float]) -> list[float]:
    return [sign * value for value in values for sign in (1, -1)]


def _ends(fmt: Format) -> list[float]:
    """Where rounding overflows, gives a subnormal, and gives zero; as near as float64 has them."""
    if not fmt.is_float:
        return [fmt.lowest - 0.5, fmt.largest + 0.5]
    overflow = min(fmt.largest + 2.0 ** (fmt.emax - fmt.precision), F64.largest)
    return _signed([overflow, fmt.smallest_normal, fmt.smallest_subnormal / 2 or math.ulp(0)])


def _ties(fmt: Format) -> list[float]:
    half = 2.0**-fmt.precision if fmt.is_float else 0.5
    return _signed([1 + half, 1 + 3 * half])


class _Lines:
    """Looks along lines on which one operand varies and the others stay still."""

    def __init__(self, arity: int, fmt: Format) -> None:
        self.arity, self.fmt = arity, fmt
        least, most = fmt.smallest_subnormal or 1, fmt.largest
        exponents = np.linspace(math.frexp(least)[1], math.frexp(most)[1] - 1, 24).astype(int)
        steps = np.arange(1, 128) / 8 if arity == 1 else np.arange(1, 8) / 2
        sizes = [0, least, most, *np.ldexp(1.0, [*range(-8, 12), *exponents]), *steps]
        self.grid = np.unique(self._ranks(_signed(sizes)))
        still = [1.0, -1.5, 0.3, 11.0, 1.3 * math.sqrt(most), -1.7 * math.sqrt(least)]
        still = still if fmt.is_float else [1, -3, 2, 11, 0.7 * math.sqrt(most), -100]
        turns = range(len(still) if arity > 1 else 1)
        rows = [[still[(turn + n) % len(still)] for n in range(arity)] for turn in turns]
        self.still = self._ranks(rows)

    def _ranks(self, values: Sequence[float] | Sequence[Sequence[float]]) -> Array:
        held = np.clip(np.array(values, np.float64), self.fmt.lowest, self.fmt.largest)
        return self.fmt.rank(narrow(held, self.fmt)).astype(np.uint64)

    def _operands(self, free: int, lines: Array, ranks: Array) -> list[Array]:
        columns = (ranks if n == free else self.still[lines, n] for n in range(self.arity))
        return [widen(self.fmt.unrank(column)) for column in columns]

    def rows(self, part: Term, levels: list[_Level]) -> Iterator[tuple[int, tuple[float, ...]]]:
        """The rows beside each crossing, with its reason."""
        used = sorted(each.detail for each in in_order([part]) if each.kind == "operand")
        reasons, heights = np.array(levels, np.float64).T
        evaluator = Evaluator(part)
        for free in used:
            look = partial(self._look, evaluator, free)
            lines, which, ranks, gaps = self._brackets(look, heights)
            # What is hard for one op alone need not be tried beside everything.
            kept = (lines < 2) | ((reasons[which] != _OWN) & (len(used) > 1))
            lines, which, ranks, gaps = lines[kept], which[kept], ranks[kept], gaps[kept]
            while (wide := np.flatnonzero(ranks[:, 1] - ranks[:, 0] > 1)).size:
                ranks[wide], gaps[wide] = self._narrowed(
                    look, lines[wide], heights[which[wide]], ranks[wide], gaps[wide]
                )
            self.grid = np.union1d(self.grid, ranks[reasons[which] == _BRANCH][:_MOST_ADDED])
            operands = self._operands(free, lines.repeat(2), ranks.reshape(-1))
            rows = zip(*(x.tolist() for x in operands), strict=True)
            yield from zip(reasons[which].repeat(2).tolist(), rows, strict=True)

    def _look(
        self, part: Evaluator, free: int, lines: Array, ranks: Array, heights: Array
    ) -> Array:
        """Roughly how far past its level each value is. The sign is sure, and NaN has none.

        `ranks` has a row for each line, and the result has the shape that it gives with `heights`.
        """
        fmt = F64 if self.fmt is F64 else F32
        operands = self._operands(free, lines.repeat(ranks.shape[-1]), ranks.reshape(-1))
        truth = part.truth(operands, fmt)
        nearest = np.where(truth.known, widen(truth.nearest), np.nan)
        is_normal = np.isfinite(nearest) & (np.abs(nearest) >= fmt.smallest_normal)
        steps = np.where(is_normal, nearest / truth.ulp, truth.value / truth.ulp + truth.offset)
        nearest, steps, ulp = (each.reshape(ranks.shape) for each in (nearest, steps, truth.ulp))
        ratio = steps * (ulp / heights)
        ratio = np.where(np.abs(heights) == math.ulp(0), 2 * ratio, ratio)  # half of it rounds up
        # Taking the exponent makes powers and exponentials nearly straight.
        size = np.where(np.abs(ratio - 1.25) < 0.75, ratio - 1, np.frexp(ratio)[1] - 0.5)
        size = np.where(heights == 0, nearest, size)
        is_short = np.where(heights == 0, steps < 0, nearest * np.sign(heights) < np.abs(heights))
        size = np.clip(np.abs(size), math.ulp(0), 2.0**1000)
        return np.where(np.isnan(nearest), np.nan, np.where(is_short, -size, size))

    def _brackets(self, look: Look, heights: Array) -> tuple[Array, Array, Array, Array]:
        """For each crossing: its line and level, and the grid point on each side with its gap."""
        count = len(self.still)
        gaps = look(np.arange(count), np.tile(self.grid, (count, 1, 1)), heights[:, None])
        crosses = np.sign(gaps[..., :-1]) == -np.sign(gaps[..., 1:])
        sizes = np.abs(widen(self.fmt.unrank(self.grid[:-1])))
        outward = np.argsort(sizes, kind="stable")
        crosses = crosses[..., outward]
        line, level, place = np.nonzero(crosses & (crosses.cumsum(axis=-1) <= _MOST_CROSSINGS))
        sides = outward[place, None] + np.arange(2)
        return line, level, self.grid[sides], gaps[line[:, None], level[:, None], sides]

    def _narrowed(
        self, look: Look, lines: Array, heights: Array, ranks: Array, gaps: Array
    ) -> tuple[Array, Array]:
        """Narrower brackets: cut in quarters, and just each side of where a secant points."""
        width = (ranks[:, 1:] - ranks[:, :1]).astype(np.float64)
        guess = width * (gaps[:, :1] / (gaps[:, :1] - gaps[:, 1:]))
        slack = 1 + np.minimum(width * width / 2.0 ** (self.fmt.precision + 1), width / 16)
        cuts = np.hstack([width * [0.25, 0.5, 0.75], guess - slack, guess + slack])
        cuts = np.sort(np.clip(cuts, 1, width - np.maximum(1, width * 2.0**-50)), axis=1)
        probes = ranks[:, :1] + cuts.astype(np.uint64)
        probes = np.hstack([ranks[:, :1], probes, ranks[:, 1:]])
        found = np.hstack(
            [gaps[:, :1], look(lines, probes[:, 1:-1], heights[:, None]), gaps[:, 1:]]
        )
        turned = np.argmax(np.sign(found) == -np.sign(gaps[:, :1]), axis=1)
        found = np.where(np.isnan(found), gaps[:, :1], found)
        sides = np.arange(lines.size)[:, None], turned[:, None] + np.arange(-1, 1)
        return probes[sides], found[sides]
