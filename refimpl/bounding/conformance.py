"""Holding a device's outputs to a kernel's band, and saying why some could not be."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from refimpl.arithmetic import narrow
from refimpl.bits import Array, as_uint
from refimpl.bounding.band import Band
from refimpl.bounding.builds import doubts
from refimpl.bounding.findings import inputs_at, openings, reordered
from refimpl.bounding.hull import LEFT_OUT, Hull
from refimpl.formats import format_of
from refimpl.ir.evaluators.intervals.licence import Why
from refimpl.ir.evaluators.intervals.values import Interval
from refimpl.ir.evaluators.paths.domain import taken
from refimpl.judge import Block, Code, Conditions, Explanation
from refimpl.judge.rules.conformant import Conformant, is_among
from refimpl.literals import decimal
from refimpl.outcome import DeviceInfo


class Conformance:
    """A band by its inputs. Where those repeat, whatever is allowed in one place is in all.

    With any `doubts` that the device ran this very code, no output fails.
    """

    def __init__(self, band: Band, device: DeviceInfo | None) -> None:
        self.band, self.api, self._device = band, band.api, device
        self.rule = Conformant(self)
        self._keys, self._places = np.unique(_keys(band.replay.operands), return_inverse=True)

    @cached_property
    def _in_order(self) -> Interval:
        return self._by_inputs(self.band.in_order)

    @cached_property
    def _regrouped(self) -> Interval:
        if self.broken_rules or self.doubts:
            return self._in_order._replace(cause=np.full(1, LEFT_OUT))
        return self._by_inputs(self.band.regrouped)

    @cached_property
    def doubts(self) -> list[Explanation]:
        return doubts(self.band.replay, self._device)

    @cached_property
    def broken_rules(self) -> list[Explanation]:
        return self.band.replay.broken_rules()

    def _by_inputs(self, intervals: Interval) -> Interval:
        hull = Hull(self._keys.size)
        hull.add(self._places, intervals)
        return hull.interval()

    def at(self, inputs: Sequence[Array], *, regrouped: bool = False) -> Interval:
        keys = _keys(inputs)
        places = np.minimum(self._keys.searchsorted(keys), self._keys.size - 1)
        found: Interval = taken(self._regrouped if regrouped else self._in_order, places)
        cause = np.where(self._keys[places] == keys, found.cause, LEFT_OUT)
        low, high, nan = (
            np.broadcast_to(x, keys.shape) for x in (found.low, found.high, found.nan)
        )
        return Interval(low, high, nan, cause)

    def is_unfollowed(self, inputs: Sequence[Array]) -> bool:
        """Whether it is for want of a bound of refimpl's own that some of these may be anything."""
        causes = np.unique(self.at(inputs).cause).tolist()
        return any(
            n < 0 or (n > 0 and self.band.openings[n - 1].why is Why.UNFOLLOWED) for n in causes
        )

    def codes(self, conditions: Conditions, output: Array) -> Array:
        return self.rule.codes(Block(conditions, self.band.replay.operands, output))

    def reordered(self, conditions: Conditions, output: Array, among: Array) -> list[Explanation]:
        """The lines behind those of these outputs that are unjudged for lying outside."""
        is_unjudged = self.codes(replace(conditions, device=None), output) == Code.UNJUDGED
        is_bounded = self.at(self.band.replay.operands).cause == 0
        moved = np.flatnonzero(is_unjudged & is_bounded & among)
        if not moved.size or self.broken_rules:
            return []

        def holds_it(elements: Array, found: Interval) -> Array:
            return np.asarray((found.cause > 0) | is_among(output[elements], found))

        evidence = "source order cannot give the device's result, but another order might"
        return self.doubts or list(reordered(self.band, moved, evidence, holds_it))

    def unjudged(self, conditions: Conditions, output: Array) -> Iterator[Explanation]:
        """The lines because of which the rule says nothing of some of these elements."""
        inputs = self.band.replay.operands
        yield from self.broken_rules
        yield from self.reordered(conditions, output, is_taken := conditions.takes(inputs))
        yield from openings(self.band, self.at(inputs).cause, is_taken)

    def outside(self, output: Array, elements: Array) -> str:
        """That these outputs are not allowed, with what is for one of them."""
        first, fmt = elements[:1], format_of(output)
        allowed = self.at([x[first] for x in self.band.replay.operands])
        low, high, got = (
            decimal(int(as_uint(x)[0]), fmt)
            for x in (narrow(allowed.low, fmt), narrow(allowed.high, fmt), output[first])
        )
        return (
            "in no order does the API allow this source's output for "
            f"{inputs_at(self.band, elements)}; at {inputs_at(self.band, first)} it is {got}, "
            f"where {f'only {low}' if low == high else f'{low} to {high}'} is allowed"
        )


def _keys(inputs: Sequence[Array]) -> Array:
    """One value that can be sorted, for each element's operands together."""
    if len(inputs) == 1:
        return as_uint(inputs[0])
    rows = np.stack([as_uint(x) for x in inputs], axis=1)
    return rows.view(f"V{rows[0].nbytes}").reshape(-1)
