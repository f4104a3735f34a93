"""The interval of each of a kernel's outputs."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from refimpl.arithmetic import narrow
from refimpl.bits import Array
from refimpl.bounding.hull import LEFT_OUT, Hull
from refimpl.errors import InputError
from refimpl.formats import F32, F64, get_format
from refimpl.harness.devices.interp.program import interpretable
from refimpl.harness.replay import NO_ELEMENT, Launched, Replay, SourceLine
from refimpl.harness.source import KernelSource
from refimpl.ir.evaluators.intervals import packing
from refimpl.ir.evaluators.intervals.domain import Intervals, Opening, lifted
from refimpl.ir.evaluators.intervals.licence import Why
from refimpl.ir.evaluators.intervals.values import Interval
from refimpl.ir.evaluators.paths.domain import Lanes, taken
from refimpl.ir.evaluators.paths.walk import Stored, Walk
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import DType, Operation
from refimpl.judge.measure import as_numbers
from refimpl.judge.rules.latitude import ApiLatitude, any_device
from refimpl.ops import Call
from refimpl.outcome import DeviceInfo

APIS = {"glsl": "vulkan", "opencl": "opencl"}  # by language
_OF_THE_KERNEL = ("kernel", "width", "call", "float_controls", "relaxed_precision", "images")
_LANES = 1 << 15
_NO_CONTRACTION = re.compile(rb"(?m)^\s*#\s*pragma\s+OPENCL\s+FP_CONTRACT\s+(\w+)")


def refuse_cuda(source: KernelSource) -> None:
    if source.language == "cuda":
        raise InputError(
            f"{source.name} is CUDA, whose compiler leaves a device no choices to bound. Run it "
            "with --device interp, which gives an NVIDIA GPU's own bits"
        )


class Written(NamedTuple):
    """Some outputs of one run. An element that several lanes write comes several times."""

    origins: Array
    elements: Array
    value: Interval


@dataclass
class _Watching(Intervals):
    cause: int = 0
    seen: Sequence[Interval] = ()

    def apply(self, operation: Operation, dtype: DType, origins: Array, *operands: Lanes) -> Lanes:
        result = super().apply(operation, dtype, origins, *operands)
        is_it = operation is self.openings[self.cause - 1].operation and not self.seen
        if is_it and (lanes := np.flatnonzero(lifted(result).cause == self.cause)).size:
            shown = operands[2:] if operation.opcode is Opcode.UNDEFINED else operands
            values = [taken(lifted(x), lanes[:1]) for x in shown]
            self.seen = values if all(isinstance(x, Interval) for x in values) else ()
        return result


class Band:
    """What a kernel may return on a device, or with none on any that is conformant."""

    def __init__(
        self, replay: Replay, device: DeviceInfo | None = None, *, gives_up: bool = False
    ) -> None:
        refuse_cuda(replay.program.source)
        self.replay, self.api, own = replay, APIS[replay.language], replay.program.info
        device = device or any_device(self.api)
        self.device = replace(
            device,
            **{name: getattr(own, name) for name in _OF_THE_KERNEL},
            api=self.api,
            build_options=tuple(dict.fromkeys((*device.build_options, *own.build_options))),
        )
        self.openings: list[Opening] = []
        self._gives_up = gives_up  # on an uncertain loop, as a `Walk` may
        # Under Vulkan, nothing is promised for inputs that are not finite.
        is_finite = np.logical_and.reduce(
            [replay.job.storage.is_finite(x) for x in replay.operands]
        )
        self.counts: Array = is_finite | (self.api != "vulkan")
        self._writers = np.zeros((2, self.counts.size), np.int64)  # a launch and an invocation

    @cached_property
    def in_order(self) -> Interval:
        return self.intervals()

    @cached_property
    def regrouped(self) -> Interval:
        return self.intervals(regroups=True)

    @property
    def may_reorder(self) -> bool:
        return self.api == "vulkan" or self._latitude().is_relaxed

    @property
    def is_unpromised(self) -> bool:
        return self._latitude().is_unpromised

    @cached_property
    def _launches(self) -> list[Launched]:
        """An input that does not count becomes 1, so that it cannot make a loop endless."""
        fmt, inputs = self.replay.job.storage, self.replay.inputs
        if self.api == "vulkan":
            inputs = [np.where(fmt.is_finite(x), x, np.ones(1, fmt.dtype)) for x in inputs]
        return list(self._unrounded.launches(inputs))

    @cached_property
    def _unrounded(self) -> Replay:
        """A generated kernel rounds to a narrow type on the bits, which intervals follow poorly.

        That rounding is to nearest on any device, so it is left out, and done at the end.
        """
        job, call = self.replay.job, self.replay.job.call
        is_narrow = call.output.is_float and call.output.size < F32.size
        is_own_step = call.compute is call.output or (job.expr is None and call.op.is_conversion)
        if job.kernel is not None or not is_narrow or is_own_step:
            return self.replay
        wide = F64 if call.compute is F64 else F32
        job = replace(job, call=Call(call.op, call.storage, call.compute, wide, call.params))
        source = interpretable(job, self.replay.language)
        return Replay(job, source, self.replay.inputs, replace(self.replay.layout, in_place=False))

    def line_of(self, step: Operation) -> SourceLine:
        return self._unrounded.line_of(step.site)

    def _latitude(self, flushes: bool = True) -> ApiLatitude:
        contracts = set(_NO_CONTRACTION.findall(self.replay.program.source.contents)) != {b"OFF"}
        return ApiLatitude(self.device, contracts=contracts, flushes=flushes)

    def intervals(self, *, regroups: bool = False, flushes: bool = True) -> Interval:
        """Each element's. A cause is the number of one of `openings`, or `LEFT_OUT`."""
        hull, latitude = Hull(self.counts.size), self._latitude(flushes)
        for number, launched in enumerate(self._launches):
            domain = Intervals(launched.route.code, latitude, self.openings, regroups)
            total = math.prod(launched.launch.grid)
            for first in range(0, total, _LANES):
                invocations = np.arange(first, min(first + _LANES, total))
                for origins, elements, value in self._written(launched, domain, invocations):
                    hull.add(elements, value)
                    self._writers[0, elements], self._writers[1, elements] = number, first + origins
        found, fmt = hull.interval(), self.replay.job.output
        if self._unrounded is not self.replay:
            low, high = (as_numbers(narrow(end, fmt), end) for end in (found.low, found.high))
            found = found._replace(low=low, high=high)
        return found._replace(cause=np.where(self.counts, found.cause, LEFT_OUT))

    def operands(self, element: int, cause: int) -> Sequence[Interval]:
        """Those of the step at which an element gets this cause."""
        number, invocation = self._writers[:, element]
        launched = self._launches[number]
        domain = _Watching(launched.route.code, self._latitude(), self.openings, cause=cause)
        Walk(launched.route, launched.launch, domain, np.array([invocation]), self._gives_up).run()
        return domain.seen

    def by_step(
        self, element: int, *, regroups: bool = False, all_but: bool = False
    ) -> tuple[Array, Interval]:
        """The steps, and for each an element's interval if it alone is free, or all but it."""
        number, invocation = self._writers[:, element]
        launched = self._launches[number]
        steps = np.array([x for x in launched.route.code.operations() if _may_err(x)], object)
        hull, code = Hull(steps.size), launched.route.code
        domain = Intervals(code, self._latitude(), self.openings, regroups, steps, all_but)
        invocations = np.full(steps.size, invocation)
        for written in self._written(launched, domain, invocations) if steps.size else ():
            at = np.flatnonzero(written.elements == element)
            hull.add(written.origins[at], taken(written.value, at))
        return steps, hull.interval()

    def _written(
        self, launched: Launched, domain: Intervals, invocations: Array
    ) -> Iterator[Written]:
        walk, size = (
            Walk(launched.route, launched.launch, domain, invocations, self._gives_up),
            self._unrounded.job.output.size,
        )
        results, spoilt = walk.run(), np.zeros(invocations.size, np.int32)
        for access, origins in walk.astray:
            spoilt[origins] = domain.number_of(access, None, Why.UNFOLLOWED)
        for stored in filter(launched.is_output, results):
            offsets = stored.cell.offsets[stored.origins]
            for place, value in enumerate(self._unpacked(stored, domain)):
                elements = launched.elements_at(offsets + place * size, size)
                value = value._replace(cause=np.maximum(value.cause, spoilt[stored.origins]))
                at = np.flatnonzero(elements != NO_ELEMENT)
                yield Written(stored.origins[at], elements[at], taken(value, at))

    @np.errstate(all="ignore")
    def _unpacked(self, stored: Stored, domain: Intervals) -> Sequence[Interval]:
        """The elements that one cell holds, as values of the output's type."""
        fmt, cell, value = self._unrounded.job.output, stored.cell, lifted(stored.value)
        unfollowed = partial(domain.number_of, cell.store, None, Why.UNFOLLOWED)
        if cell.dtype.itemsize < fmt.size:
            return [Interval(np.zeros(1), np.zeros(1)).anything(np.ones(1, bool), unfollowed)]
        if isinstance(value, Interval):
            if cell.dtype == fmt.dtype:
                return [value]
            value = packing.bits_of(value, get_format(cell.dtype))
        shifts = range(0, 8 * cell.dtype.itemsize, fmt.width)
        return [packing.values_of(value.field(at, fmt.width), fmt, unfollowed) for at in shifts]


def _may_err(operation: Operation) -> bool:
    return operation.opcode.is_step or operation.opcode is Opcode.UNDEFINED
