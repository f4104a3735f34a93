"""Sorting a strip's lanes among the shortcuts and the full judge."""

import itertools

import numpy as np

from refimpl.arithmetic import BLOCK
from refimpl.formats import F32
from refimpl.judge.patterns import cut
from refimpl.judge.shortcuts.envelopes import envelopes
from refimpl.judge.shortcuts.screen import Screen
from refimpl.judge.shortcuts.straight_outputs import OutputLine, find_lines
from refimpl.judge.shortcuts.stretches import is_monotonic, judge_stretch
from refimpl.judge.shortcuts.strip import Strip
from refimpl.judge.tally import Tally

# Stretches that are not worth halving again. The screen is quick, but leaves special outputs alone.
_LEAST_ORDINARY = 2 * BLOCK
_LEAST_SPECIAL = 1 << 11


class Sorter:
    """Every output is looked at: to see that it is on a line, by the screen, or by the judge."""

    def __init__(self, strip: Strip) -> None:
        # A binade's first input is special: zero, infinity, one, or just where the ULP changes.
        skipped = int(strip.start & F32.fraction_mask == 0)
        edges = np.r_[skipped, BLOCK : strip.output.size : BLOCK, strip.output.size]
        self._strip, self._edges = strip, edges
        self._envelopes = envelopes(strip, edges)
        self._screen = Screen(strip, self._envelopes)
        self._tally = Tally()
        self._waiting = [np.arange(edges[0])]  # for the full judge, which likes many at once
        self._count = int(edges[0])

    def run(self) -> Tally:
        strip, edges = self._strip, self._edges
        any_nan = not strip.terms.conditions.strict_nan
        lines = find_lines(strip.output, edges, any_nan=any_nan)
        wanted: list[OutputLine | None] = [None] * len(lines)
        if strip.expected is not None and any(lines):
            wanted = find_lines(strip.expected, edges, any_nan=any_nan)
        first = 0
        for pair, group in itertools.groupby(zip(lines, wanted, strict=True)):
            stop = first + len(list(group))
            self._settle(range(edges[first], edges[stop]), *pair)
            first = stop
        self._flush()
        self._tally.merge(self._screen.tally())
        return self._tally

    def _settle(self, lanes: range, line: OutputLine | None, wanted: OutputLine | None) -> None:
        """Judge lanes that share a line as one stretch, or else as two, or else one by one."""
        strip, cells = self._strip, slice(lanes[0] // BLOCK, lanes[-1] // BLOCK + 1)
        if line is None or not is_monotonic(strip, lanes, line, wanted):
            self._sift(lanes)
        elif tally := judge_stretch(strip, lanes, line, self._envelopes, cells):
            self._tally.merge(tally)
        elif len(lanes) <= (_LEAST_SPECIAL if line.is_special else _LEAST_ORDINARY):
            self._sift(lanes)
        else:
            self._settle(lanes[: len(lanes) // 2], line, wanted)
            self._settle(lanes[len(lanes) // 2 :], line, wanted)

    def _sift(self, lanes: range) -> None:
        for part in cut(lanes, BLOCK):
            left = self._screen.sift(part.start // BLOCK, part.start, part.stop)
            if self._count + left.size > BLOCK:
                self._flush()
            self._waiting.append(left)
            self._count += left.size

    def _flush(self) -> None:
        if self._count:
            self._tally.merge(self._strip.tally(np.concatenate(self._waiting)))
        self._waiting, self._count = [], 0
