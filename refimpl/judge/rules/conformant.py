"""The rule `conformant`: a result is one that the API allows this kernel's source to return."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.bits import Array, as_uint
from refimpl.device_kinds import DEVICE_KINDS
from refimpl.formats import format_of
from refimpl.judge.codes import Code
from refimpl.judge.conditions import Conditions
from refimpl.judge.measure import Block
from refimpl.judge.rules.base import Errors, Rule, name_mismatch
from refimpl.outcome import undefined_bits

if TYPE_CHECKING:
    from refimpl.ir.evaluators.intervals.values import Interval


class Allowed(Protocol):
    api: str

    def at(self, inputs: Sequence[Array], *, regrouped: bool = False) -> "Interval":
        """What the kernel may return for these inputs: in source order, or else in any."""


def is_among(output: Array, allowed: "Interval") -> Array:
    fmt, got = format_of(output), widen(output)
    low, high = (fmt.rank(narrow(end, fmt)) for end in (allowed.low, allowed.high))
    is_inside = (low <= fmt.rank(output)) & (fmt.rank(output) <= high) & ~np.isnan(allowed.low)
    return np.where(np.isnan(got), allowed.nan != 0, is_inside)


@dataclass(frozen=True, eq=False)
class Conformant(Rule):
    allowed: Allowed | None = None  # until a command has read the kernel

    name = "conformant"
    pins_values = False  # to the op's, at any rate
    is_per_element = False  # another launch may take another path through the kernel

    def lacks(self, conditions: Conditions) -> str | None:
        if self.allowed is not None:
            return None
        return (
            "rule conformant needs the kernel's source, in GLSL or OpenCL C. It works in run, and "
            "in diff with --kernel; to ask what any device may return, use bound"
        )

    def describe(self, conditions: Conditions) -> str:
        assert self.allowed is not None
        api = {"vulkan": "Vulkan", "opencl": "OpenCL"}[self.allowed.api]
        return f"a result that {api} allows this kernel's source to return"

    def codes(self, block: Block) -> Array:
        assert self.allowed is not None
        allowed = self.allowed.at(block.inputs)
        is_open, device = allowed.cause != 0, block.conditions.device
        if device and DEVICE_KINDS[device.api].interprets:  # which marks what is undefined
            is_open |= as_uint(block.output) == undefined_bits(block.conditions.output)
        codes = np.where(is_open, Code.UNJUDGED, Code.PASSED).astype(np.uint8)
        lanes = np.flatnonzero(~is_open & ~is_among(block.output, allowed))
        if lanes.size:
            part = block.take(lanes)
            wider = self.allowed.at(part.inputs, regrouped=True)
            may_be_regrouped = (wider.cause != 0) | is_among(part.output, wider)
            wrong = name_mismatch(part, self.wanted(part), Code.INACCURATE)
            codes[lanes] = np.where(may_be_regrouped, Code.UNJUDGED, wrong)
        return codes

    def is_in_ulps(self, conditions: Conditions) -> bool:
        return not conditions.has_true_value

    def wanted(self, block: Block) -> Array:
        """The allowed result that is nearest to the output."""
        assert self.allowed is not None
        allowed, fmt = self.allowed.at(block.inputs), block.conditions.output
        low, high = (fmt.rank(narrow(end, fmt)) for end in (allowed.low, allowed.high))
        return fmt.unrank(np.clip(fmt.rank(block.output), low, high))

    def measure(self, block: Block) -> Errors:
        """In steps from the nearest allowed result, and NaN for those that are allowed."""
        fmt, wanted = block.conditions.output, self.wanted(block)
        got, want = fmt.rank(block.output), fmt.rank(wanted)
        steps = (np.maximum(got, want) - np.minimum(got, want)) * np.where(got < want, -1.0, 1.0)
        counts = fmt.is_finite(block.output) & fmt.is_finite(wanted) & (steps != 0)
        return Errors(np.where(counts, steps, np.nan), np.full(steps.size, "steps"))
