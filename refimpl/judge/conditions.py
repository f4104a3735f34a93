"""Everything besides the numbers that a verdict depends on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.device_kinds import DEVICE_KINDS
from refimpl.input_ranges import InputRange
from refimpl.ops import AboutCall, Call
from refimpl.outcome import DeviceInfo


@dataclass(frozen=True, kw_only=True)
class Conditions(AboutCall):
    call: Call
    device: DeviceInfo | None = None
    range: InputRange | None = None  # an element with any operand outside it is unjudged
    finite_only: bool = False  # and so is one with an infinity or a NaN
    allow_flush: bool = False
    strict_nan: bool = False
    # The kernel is ncnn's shader, which builds some ops from several built-ins.
    composed: bool = False

    @cached_property
    def policies(self) -> dict[object, Any]:
        """What each rule has made of these conditions, since it is asked at every block."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        """A policy may hold functions that cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "policies"}

    @property
    def has_true_value(self) -> bool:
        """Whether results are rounded from a real number, so that an error can be measured."""
        return self.call.rounds

    @property
    def specification(self) -> str | None:
        """The rule that the device must keep, if its kind has one."""
        return DEVICE_KINDS[self.device.api].default_rule if self.device else None

    @property
    def on_library(self) -> bool:
        return self.device is not None and DEVICE_KINDS[self.device.api].is_library

    def takes(self, inputs: Sequence[Array]) -> Array:
        """Which elements have every operand within the range."""
        tests: list[Callable[[Array], Array]] = [self.storage.is_finite] * self.finite_only
        tests += [self.range.holds] if self.range else []
        masks = (test(x) for test in tests for x in inputs)
        return reduce(np.logical_and, masks, np.ones(inputs[0].size, bool))

    def built_with(self, *options: str) -> bool:
        return self.device is not None and not set(options).isdisjoint(self.device.build_options)
