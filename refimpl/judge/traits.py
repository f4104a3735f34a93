"""What can be said, in words, of all the elements in a cell."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from refimpl.arithmetic import narrow
from refimpl.bits import Array, as_uint
from refimpl.formats import Format
from refimpl.judge.cells import Cells, Magnitude, Parity, Ratio, closeness, farness
from refimpl.literals import decimal
from refimpl.ops import Call

# What is said of several operands at once.
_RARE = ("zero", "NaN", "infinite", "subnormal", "negative")
_SHARED = (*_RARE, "positive", "finite", "normal")


class Trait(NamedTuple):
    """A clause, and the cells whose elements all satisfy it."""

    text: str
    holds: Array
    cost: float = 1.0  # how much it asks of a reader
    is_of_result: bool = False
    threshold: float = 0.0  # which stands in the text as {0}
    reaches: Array | None = None  # the cells in which some element may, if there are more of those

    def spelt(self, fmt: Format) -> str:
        if not fmt.is_float:  # the magnitude of the lowest integer is not in its type
            return self.text.format(int(self.threshold))
        bits = as_uint(narrow(np.array([self.threshold]), fmt))
        return self.text.format(decimal(int(bits[0]), fmt))


class Quantity(NamedTuple):
    """Something that can be held to a threshold, with its range in each cell; NaN if it has none.

    Only lower bounds are tried, so for an upper bound the values are negated.
    """

    clause: str
    sign: int
    cost: float
    lows: Array
    highs: Array

    def at_least(self, threshold: float) -> Trait:
        holds, reaches = self.lows >= threshold, self.highs >= threshold
        return Trait(self.clause, holds, self.cost, False, self.sign * threshold + 0.0, reaches)


def traits(cells: Cells, call: Call) -> list[Trait]:
    """Of two that say the same of these cells, the plainer comes first."""
    names, fmt = call.op.operands, call.storage
    signs, kinds = _signs(cells), _kinds(cells, fmt)
    found = []
    for number, name in enumerate(names):
        found += [Trait(f"{name} {text}", holds[number]) for text, holds in signs.items()]
        found += [Trait(f"{name} is {text}", holds[number]) for text, holds in kinds.items()]
    for text, holds in ({"negative": signs["< 0"], "positive": signs["> 0"]} | kinds).items():
        every, some = np.logical_and.reduce(holds), np.logical_or.reduce(holds)
        if text in _SHARED:
            found.append(Trait(f"{_all_are(names)} {text}", every, 0.9 if text in _RARE else 1.1))
        if text in _RARE:
            found.append(Trait(f"an operand is {text}", some, 1.1))
            found.append(Trait(f"no operand is {text}", ~some, 1.1))
    found += [*_relations(cells, names, fmt), *_results(cells, call)]
    return [each for each in found if each.holds.any() and not each.holds.all()]


def quantities(cells: Cells, names: Sequence[str]) -> Iterator[Quantity]:
    ends = np.abs(cells.lows), np.abs(cells.highs)
    least, most = np.minimum(*ends), np.maximum(*ends)
    sizes = [f"|{name}|" for name in names]
    columns = zip(names, cells.lows, cells.highs, strict=True), zip(sizes, least, most, strict=True)
    for name, lows, highs in itertools.chain(*columns):
        yield Quantity(name + " ≥ {0}", 1, 2, lows, highs)
        yield Quantity(name + " ≤ {0}", -1, 2, -highs, -lows)
    for sign, bound, lows, highs in ((1, "≥ {0}", least, most), (-1, "≤ {0}", -most, -least)):
        some = " or ".join(f"{each} {bound}" for each in sizes)
        yield Quantity(some, sign, 2.5, np.fmax.reduce(lows), np.fmax.reduce(highs))
        yield Quantity(f"{_all_are(sizes)} {bound}", sign, 2.5, lows.min(0), highs.min(0))


def _all_are(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]} are {'both' if len(names) == 2 else 'all'}"


def _signs(cells: Cells) -> dict[str, Array]:
    x = cells.lows
    return {"< 0": x < 0, "> 0": x > 0, "= 1": x == 1, "= -1": cells.highs == -1}


def _kinds(cells: Cells, fmt: Format) -> dict[str, Array]:
    """Each has a row for each operand. A cell's least value speaks for it."""
    x, size = cells.lows, np.abs(cells.lows)
    odd, even = cells.parities == Parity.ODD, cells.parities == Parity.EVEN
    if not fmt.is_float:
        return {"zero": x == 0, "not zero": x != 0, "odd": odd, "even": even}
    kinds = {
        "zero": x == 0,
        "-0": (x == 0) & np.signbit(x),
        "+0": (x == 0) & ~np.signbit(x),
        "not zero": x != 0,
        "NaN": np.isnan(x),
        "not NaN": ~np.isnan(x),
        "infinite": np.isinf(x),
        "+inf": x == np.inf,
        "-inf": x == -np.inf,
        "finite": np.isfinite(x),
        "subnormal": (size > 0) & (size < fmt.smallest_normal),
        "normal": (size >= fmt.smallest_normal) & np.isfinite(x),
    }
    if len(x) == 2:
        kinds["a whole number"] = odd | even
        kinds["an odd whole number"], kinds["an even whole number"] = odd, even
        kinds["fractional"] = np.isfinite(x) & ~(odd | even)
    return kinds


def _relations(cells: Cells, names: Sequence[str], fmt: Format) -> Iterator[Trait]:
    ratio, x = cells.ratios, cells.lows
    ordered = ratio != Ratio.UNORDERED
    opposite = np.logical_xor.reduce(np.signbit(x)) & ordered
    alike, usual = ~opposite & ordered, (np.isfinite(x) & (x != 0)).all(0)
    close = (ratio >= Ratio.JUST_BELOW) & (ratio <= Ratio.JUST_ABOVE) & usual
    one, other = " * ".join(names[:-1]), names[-1]
    if len(names) == 2:
        equal, zeros = ratio == Ratio.EQUAL, (x == 0).all(0)
        below, above = ratio < Ratio.EQUAL, (ratio > Ratio.EQUAL) & ordered
        less = np.where(opposite, np.signbit(x[0]) & ~zeros, np.where(x[0] < 0, above, below))
        less = np.where(alike & (x[0] == 0), x[1] > 0, less) & ordered
        same = (equal & alike) | zeros
        yield Trait(f"{one} = {other}", same)
        yield Trait(f"{one} = -{other}", (equal & opposite) | zeros)
        yield Trait(f"{one} < {other}", less)
        yield Trait(f"{one} > {other}", ordered & ~less & ~same)
        yield Trait(f"{one} ≠ {other}", ~same)
        yield Trait(f"|{one}| < |{other}|", below)
        yield Trait(f"|{one}| > |{other}|", above)
        yield Trait(f"|{one}| = |{other}|", equal)
        yield Trait(f"{one} and {other} have opposite signs", opposite)
        yield Trait(f"{one} and {other} have the same sign", alike)
        yield Trait(f"|{one} / {other}| ≥ 2^{farness(fmt)}", (ratio >= Ratio.FAR_ABOVE) & ordered)
        yield Trait(f"{one} / {other} overflows", ratio == Ratio.OVERFLOWS)
        yield Trait(f"|{one} / {other}| ≤ 2^-{farness(fmt)}", ratio == Ratio.FAR_BELOW)
    within = f"(to 1 part in {closeness(fmt):,})"
    yield Trait(f"{one} is close to {other} {within}", close & alike)
    yield Trait(f"{one} is close to -{other} {within}", close & opposite)


def _results(cells: Cells, call: Call) -> Iterator[Trait]:
    words = {
        (Magnitude.ZERO,): "zero",
        (Magnitude.SUBNORMAL,): "subnormal",
        (Magnitude.VANISHING,): f"too small for {call.output}",
        (Magnitude.ORDINARY,): "normal" if call.output.is_float else "in range and not zero",
        (Magnitude.BEYOND,): f"beyond the range of {call.output}",
        (Magnitude.INFINITE,): "infinite",
        (Magnitude.NAN,): "NaN",
        tuple(Magnitude)[: Magnitude.BEYOND]: f"within the range of {call.output}",
    }
    for magnitudes, text in words.items():
        yield Trait(f"the true result is {text}", np.isin(cells.results, magnitudes), 1.2, True)
