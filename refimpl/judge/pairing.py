"""Telling legal last-bit noise between two devices from real disagreement."""

from dataclasses import replace

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.judge.codes import FIRST_FAILURE, LAST_CHECKED, Code
from refimpl.judge.engine import assess
from refimpl.judge.report import Report
from refimpl.judge.results import Difference, Pair
from refimpl.judge.subject import Subject

_KINDS = ("identical", "noise", "first_fails", "second_fails", "both_fail", "unjudged")
_EXAMPLES = 3


def pair(first: tuple[Subject, Report], second: tuple[Subject, Report]) -> Pair:
    fmt = first[0].conditions.output
    counts, largest = dict.fromkeys(_KINDS, 0), 0
    examples: dict[str, list[Difference]] = {kind: [] for kind in _KINDS[2:5]}
    # A waiver accepts a failure, but the two still disagree there.
    sides = (assess(replace(each, terms=each.terms.unwaived())) for each, _ in (first, second))
    for (start, left), (_, right) in zip(*sides, strict=True):
        one, other, a, b = left.block, right.block, left.overall, right.overall
        same = as_uint(one.output) == as_uint(other.output)
        same |= fmt.is_nan(one.output) & fmt.is_nan(other.output)
        a_fails, b_fails = a >= FIRST_FAILURE, b >= FIRST_FAILURE
        legal = (a <= LAST_CHECKED) & (b <= LAST_CHECKED)
        masks = [same, legal, a_fails & ~b_fails, b_fails & ~a_fails, a_fails]
        kinds = np.select(masks, list(range(len(masks))), len(masks))
        for number, kind in enumerate(_KINDS):
            lanes = np.flatnonzero(kinds == number)
            counts[kind] += lanes.size
            for lane in lanes[: _EXAMPLES - len(examples[kind])] if kind in examples else ():
                inputs = tuple(_bits(x, lane) for x in one.inputs)
                outputs = _bits(one.output, lane), _bits(other.output, lane)
                examples[kind].append(Difference(kind, start + int(lane), inputs, *outputs))
        plain = ~same & (a == Code.PASSED) & (b == Code.PASSED)
        if plain.any():
            ranks = fmt.rank(one.output[plain]), fmt.rank(other.output[plain])
            largest = max(largest, int((np.maximum(*ranks) - np.minimum(*ranks)).max()))
    found = tuple(each for group in examples.values() for each in group)
    return Pair(first[1], second[1], counts, largest, found)


def _bits(array: Array, lane: int) -> int:
    return int(as_uint(array)[lane])
