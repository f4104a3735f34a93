"""Sorting a strip's lanes among the shortcuts and the full judge."""

import itertools

import numpy as np

from refimpl.arithmetic import BLOCK
from refimpl.bits import Array
from refimpl.formats import F32
from refimpl.judge.patterns import cut
from refimpl.judge.shortcuts.envelopes import IRREGULAR, envelopes
from refimpl.judge.shortcuts.screen import Screen
from refimpl.judge.shortcuts.straight_outputs import OutputLine, find_lines
from refimpl.judge.shortcuts.stretches import is_monotonic, judge_stretch
from refimpl.judge.shortcuts.strip import Strip
from refimpl.judge.tally import Tally

# Stretches that are not worth trying. The screen is quick, but leaves special outputs alone.
_ORDINARY_SHARE = 4  # under this fraction of the strip
_LEAST_SPECIAL = 1 << 11


class Sorter:
    """Every output is looked at: to see that it is on a line, by the screen, or by the judge."""

    def __init__(self, strip: Strip) -> None:
        # A binade's first input is special: zero, infinity, one, or just where the ULP changes.
        skipped = int(strip.start & F32.fraction_mask == 0)
        edges = np.r_[skipped, BLOCK : strip.output.size : BLOCK, strip.output.size]
        self._strip, self._edges = strip, edges
        self._envelopes = envelopes(strip, edges)
        self._tally = Tally()
        self._unsettled: list[range] = []  # for the screen, which likes long runs
        self._waiting = np.arange(edges[0])  # for the full judge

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
        for lanes in self._unsettled:
            self._sift(lanes)
        if self._waiting.size:
            self._tally.merge(strip.tally(self._waiting))
        return self._tally

    def _leave(self, lanes: Array) -> None:
        """To the full judge, which takes them once they fill a block."""
        self._waiting = np.concatenate([self._waiting, lanes])
        while self._waiting.size >= BLOCK:
            self._tally.merge(self._strip.tally(self._waiting[:BLOCK]))
            self._waiting = self._waiting[BLOCK:]

    def _settle(self, lanes: range, line: OutputLine | None, wanted: OutputLine | None) -> None:
        """Judge lanes that share a line as one stretch, or else as two, or else one by one."""
        strip = self._strip
        is_special = line is not None and line.is_special
        least = _LEAST_SPECIAL if is_special else strip.output.size // _ORDINARY_SHARE + 2
        if line is None or len(lanes) < least or not is_monotonic(strip, lanes, line, wanted):
            is_next = self._unsettled and self._unsettled[-1].stop == lanes.start
            start = self._unsettled.pop().start if is_next else lanes.start
            self._unsettled.append(range(start, lanes.stop))
        elif tally := judge_stretch(strip, lanes, line, self._envelopes, _cells(lanes)):
            self._tally.merge(tally)
        else:
            self._settle(lanes[: len(lanes) // 2], line, wanted)
            self._settle(lanes[len(lanes) // 2 :], line, wanted)

    def _sift(self, lanes: range) -> None:
        cells = _cells(lanes)
        bases = zip(*(each.base[cells].tolist() for each in self._envelopes.values()), strict=True)
        first = cells.start
        for own, group in itertools.groupby(bases):
            stop = first + len(list(group))
            part = range(max(lanes.start, first * BLOCK), min(lanes.stop, stop * BLOCK))
            if IRREGULAR in own:
                for some in cut(part, BLOCK):
                    self._leave(np.arange(some.start, some.stop))
            else:
                screen = Screen(self._strip, part, self._envelopes, slice(first, stop))
                self._tally.merge(screen.sift(self._leave))
            first = stop


def _cells(lanes: range) -> slice:
    return slice(lanes[0] // BLOCK, lanes[-1] // BLOCK + 1)
