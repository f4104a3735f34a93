"""Holding a device's outputs to a kernel's band, and saying why some could not be."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from refimpl.bits import Array
from refimpl.bounding.band import Band
from refimpl.bounding.findings import openings, widest
from refimpl.bounding.hull import LEFT_OUT, Hull
from refimpl.harness.step_names import step_name
from refimpl.ir.evaluators.intervals.licence import Why
from refimpl.ir.evaluators.intervals.values import Interval
from refimpl.ir.evaluators.paths.domain import taken
from refimpl.judge import Block, Code, Conditions, Explanation
from refimpl.judge.phrasing import inputs_text
from refimpl.judge.rules.conformant import Conformant

_TRACED = 4  # of the elements that may have been reordered


class Conformance:
    """A band by its inputs. Where those repeat, whatever is allowed in one place is in all."""

    def __init__(self, band: Band) -> None:
        self.band, self.api = band, band.api
        self.rule = Conformant(self)
        self._keys, self._places = np.unique(_keys(band.replay.operands), return_inverse=True)

    @cached_property
    def _in_order(self) -> Interval:
        return self._by_inputs(self.band.in_order)

    @cached_property
    def _regrouped(self) -> Interval:
        return self._by_inputs(self.band.regrouped)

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

    def unjudged(self, conditions: Conditions, output: Array) -> Iterator[Explanation]:
        """The lines because of which the rule says nothing of some of these elements."""
        band, inputs = self.band, self.band.replay.operands
        allowed, is_taken = self.at(inputs), conditions.takes(inputs)
        block = Block(replace(conditions, device=None), inputs, output)
        is_unjudged = self.rule.codes(block) == Code.UNJUDGED
        moved = np.flatnonzero(is_unjudged & is_taken & (allowed.cause == 0))
        seen = set()
        for element in moved[np.linspace(0, moved.size - 1, min(moved.size, _TRACED), dtype=int)]:
            if (found := widest(band, element, regroups=True)) and found[0] not in seen:
                seen.add(found[0])
                where = inputs_text(conditions.call, [x[moved] for x in inputs])
                yield found[0].explanation(
                    "reordered",
                    f"the compiler may reorder {step_name(found[1])} and the steps that feed it",
                    "the device's result is none of those in source order, but another order "
                    f"could give it, for {where}",
                    "declare the result precise"
                    if self.api == "vulkan"
                    else "build without fast maths",
                    moved.size,
                )
        yield from openings(band, allowed.cause, is_taken)


def _keys(inputs: Sequence[Array]) -> Array:
    """One value that can be sorted, for each element's operands together."""
    if len(inputs) == 1:
        return inputs[0].view(f"u{inputs[0].itemsize}")
    rows = np.stack([x.view(f"u{x.itemsize}") for x in inputs], axis=1)
    return rows.view(f"V{rows[0].nbytes}").reshape(-1)
