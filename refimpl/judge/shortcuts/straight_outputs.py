"""Recognising outputs that are constant, in step with their inputs, or all NaN."""

import itertools
from typing import Literal, NamedTuple

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.formats import F32
from refimpl.frontends.python.tracer import traced
from refimpl.ir.evaluators.engines import run_line
from refimpl.ir.expression import Expr
from refimpl.judge.shortcuts.grades import ENVIRONMENT


class OutputLine(NamedTuple):
    """Every output's bits are `level`, or `level` plus its lane, or those of some NaN."""

    kind: Literal["constant", "sloped", "nan"]
    level: int = 0

    @property
    def is_special(self) -> bool:
        """Whether the outputs are zeros, infinities or NaNs."""
        magnitude = self.level & F32.magnitude_mask
        return self.kind != "sloped" and not 0 < magnitude < F32.infinity_bits


ANY_NAN = OutputLine("nan")


def find_lines(values: Array, edges: Array, *, any_nan: bool) -> list[OutputLine | None]:
    """For each cell of up to BLOCK f32 values between `edges`, the line that every one is on."""
    bits, places = as_uint(values), edges.tolist()
    if values.strides == (0,):  # one value, repeated
        return [_through(bits.item(0), bits.item(0), 0, bits.size, any_nan)] * (edges.size - 1)
    ends = zip(bits[edges[:-1]].tolist(), bits[edges[1:] - 1].tolist(), strict=True)
    guesses = [
        _through(*pair, *cell, any_nan)
        for pair, cell in zip(ends, itertools.pairwise(places), strict=True)
    ]
    lines: list[OutputLine | None] = []
    for line, group in itertools.groupby(guesses):
        own = edges[len(lines) :][: len(list(group)) + 1]
        if line is None:
            lines += [None] * (own.size - 1)
            continue
        is_on = _is_on(line, bits[own[0] : own[-1]])
        if is_on[is_on.argmin()]:
            lines += [line] * (own.size - 1)
        else:
            are_on = np.logical_and.reduceat(is_on, own[:-1] - own[0])
            lines += [line if each else None for each in are_on]
    return lines


def _through(first: int, last: int, start: int, stop: int, any_nan: bool) -> OutputLine | None:
    """The line that a cell's first and last bits suggest."""
    if any_nan and first & F32.magnitude_mask > F32.infinity_bits:
        return ANY_NAN
    if first == last:
        return OutputLine("constant", first)
    return OutputLine("sloped", first - start) if last - first == stop - 1 - start else None


def _is_on(line: OutputLine, bits: Array) -> Array:
    """For cells whose ends are. Only a slope takes two steps, and so gains from compiling."""
    if line.kind == "nan":
        return np.asarray(np.isnan(bits.view(F32.dtype)))
    if line.kind == "constant":
        return np.asarray(bits == np.uint32(line.level))
    is_on = np.empty(bits.size, bool)
    is_on[0] = True
    run_line(traced(_follows, F32.uint, F32.uint), ENVIRONMENT, bits[1:], bits[:-1], out=is_on[1:])
    return is_on


def _follows(bits: Expr, before: Expr) -> Expr:
    return bits - before == 1
