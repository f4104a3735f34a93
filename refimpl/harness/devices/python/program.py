"""Calling a function on a library's arrays, and reading what it did."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from refimpl.bits import Array, as_uint, native
from refimpl.errors import InputError
from refimpl.formats import find_format
from refimpl.harness.device import Program
from refimpl.harness.devices.python.arrays import Arrays
from refimpl.harness.devices.python.functions import ArrayFunction, OwnTraceback
from refimpl.harness.devices.python.memory import GuardedTensor, Lender
from refimpl.harness.devices.python.surroundings import ONE_AT_A_TIME, Surroundings
from refimpl.harness.guards import poisoned
from refimpl.harness.job import Job
from refimpl.layout import Layout
from refimpl.outcome import DeviceInfo, Outcome
from refimpl.tensors import to_numpy


def advice_on(program: Program) -> str:
    return program.advice if isinstance(program, LibraryProgram) else ""


class LibraryProgram(Program):
    def __init__(
        self, job: Job, device: DeviceInfo, arrays: Arrays, function: ArrayFunction
    ) -> None:
        # Like a user's file, the function is a kernel that the harness did not write.
        super().__init__(replace(job, kernel=Path(function.name)), device)
        self.info = replace(self.info, kernel=function.name)
        self.length_unit = 1
        self.function, self._arrays = function, arrays
        self._borrows = function.users is not None  # until it is seen to ask for no memory
        self._surroundings = function.surroundings or Surroundings(job.float_mode)

    @property
    def advice(self) -> str:
        """For when the function fails: what it was never told."""
        if not (names := self.function.not_given):
            return ""
        values, own = self.job.call.spelt_params(), ", ".join((*self.job.op.operands, *names))
        return (
            f"{self.function.name} was not given {', '.join(f'{n}={values[n]}' for n in names)}, "
            "since a parameter goes only to an argument of its own name. Unless the function has "
            f"the value built in, wrap it in one that takes ({own})."
        )

    def notes_on(self, layout: Layout, *, passed: bool) -> list[str]:
        return self._surroundings.notes()

    def _traceback(self) -> OwnTraceback:
        return OwnTraceback(self.function.name, self.advice)

    def run(self, inputs: Sequence[Array], layout: Layout, *, probing: bool = True) -> Outcome:
        with ONE_AT_A_TIME, self._arrays.calling(self.job.call):
            first = self._attempt(inputs, layout, second=False)
            if first.unwritten is None or not layout.view(first.unwritten).any():
                return first
            again = self._attempt(inputs, layout, second=True).unwritten
        assert again is not None
        return replace(first, unwritten=first.unwritten & again)

    def _attempt(self, inputs: Sequence[Array], layout: Layout, *, second: bool) -> Outcome:
        """One call, whose `unwritten` is where the output holds this one poison."""
        function, place, fmt = self.function, self._arrays.place, self.job.output
        operands = [
            GuardedTensor(place, f"its input {name}", inputs[number], layout.operand(number))
            for number, name in enumerate(self.job.op.operands)
        ]
        tensors, unwritten = [each.tensor for each in operands], None
        if layout.in_place:
            self._require_in_place()
            outputs = [operands.pop(0)]
            with self._surroundings.entered(), self._traceback():
                call = partial(function.into, tensors[0]) if function.into else function.apply
                result = call(*tensors)
            output = outputs[0].read()
            self._require_no_copy(result, inputs[0], output, layout)
        elif function.into and not (function.apply and layout.is_dense):
            self._require_mutable(f"{function.name} cannot be given an out")
            before = poisoned(fmt, 0, layout.size, second=second)
            outputs = [GuardedTensor(place, "the output", before, layout)]
            with self._surroundings.entered(), self._traceback():
                function.into(outputs[0].tensor, *tensors)
            output = outputs[0].read()
            unwritten = as_uint(output) == as_uint(before)
        else:
            lender = Lender(place, fmt, layout.count, second)
            lending = self._arrays.lending(lender) if self._borrows else None
            with self._surroundings.entered(), self._traceback(), lending or nullcontext():
                result = function.apply(*tensors)
            if lending and not lender.is_used:
                self._borrows = False  # being watched may have changed what a compiler made of it
                return self._attempt(inputs, layout, second=second)
            values, outputs = self._checked(result, layout), lender.lent
            output, unwritten = layout.embed(values, fmt), np.ones(layout.size, bool)
            layout.view(unwritten)[...] = lender.is_used and as_uint(values) == as_uint(
                lender.poison
            )
        faults = [fault for each in operands for fault in each.damage(is_input=True)]
        faults += [fault for each in outputs for fault in each.damage()]
        return Outcome(output, unwritten, tuple(faults))

    def _require_mutable(self, consequence: str) -> None:
        if not self._arrays.is_mutable:
            raise InputError(f"{self.info.api}'s arrays never change, so {consequence}")

    def _require_in_place(self) -> None:
        job, function = self.job, self.function
        self._require_mutable("nothing runs in place")
        if job.output is not job.storage:
            raise InputError(
                f"{job.op.name} gives {job.output} for {job.storage}, so it cannot run in place"
            )
        if not (function.into or function.users):
            raise InputError(f"{self.info.api} cannot run {function.name} in place")

    def _require_no_copy(self, result: Any, before: Array, after: Array, layout: Layout) -> None:
        """Judging the untouched input would blame the function's arithmetic."""
        if not isinstance(result, self._arrays.array_types):
            return
        is_untouched = after.tobytes() == before.tobytes()
        if is_untouched and to_numpy(result).tobytes() != layout.view(before).tobytes():
            raise InputError(
                f"{self.function.name} returned a new array and left its input as it was, so it "
                "does not work in place"
            )

    def _checked(self, result: Any, layout: Layout) -> Array:
        """A copy of what the function returned, if that is the op's output."""
        job, name, api = self.job, self.function.name, self.info.api
        if isinstance(result, list) and len(result) == 1 and api == "onnxruntime":
            (result,) = result  # as a session returns it
        if not isinstance(result, self._arrays.array_types):
            advice = "; to write to a given array, name an argument out" * (result is None)
            what = "None" if result is None else f"a {type(result).__name__}"
            raise InputError(f"{name} returned {what}, not one of {api}'s arrays{advice}")
        if isinstance(result, np.ma.MaskedArray):
            raise InputError(f"{name} returned a masked array; fill it")
        with self._surroundings.entered(), self._traceback():
            result = self._arrays.finished(result)
        values = native(to_numpy(result, f"the result of {name}"))
        if values.dtype == bool and job.op.is_boolean:
            values = values.view(np.uint8)
        if (fmt := find_format(values.dtype)) is not job.output:
            advice = "; if that is meant, give --out-dtype (out_dtype=)" * bool(fmt)
            raise InputError(
                f"{name} returned {fmt or values.dtype}, but {job.output} is needed"
                + advice * (self.function.users is not None)
            )
        if values.shape != layout.shape:
            raise InputError(f"{name} returned the shape {values.shape}, not {layout.shape}")
        return np.array(values, order="C")
