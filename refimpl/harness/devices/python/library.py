"""What every array library provides as a device, and how a job becomes a function of its arrays."""

import importlib.metadata
import importlib.util
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from refimpl.errors import DeviceError, InputError
from refimpl.float_mode import DEFAULT_MODE, set_mode
from refimpl.formats import TYPES, Format
from refimpl.harness.device import Device, Program
from refimpl.harness.devices.python.arrays import Arrays
from refimpl.harness.devices.python.functions import ArrayFunction, load_function, users_function
from refimpl.harness.devices.python.program import LibraryProgram
from refimpl.harness.job import Job
from refimpl.layout import Layout
from refimpl.ops import Call
from refimpl.ops.catalogue import CATALOGUE
from refimpl.outcome import DeviceInfo


class Library(Device, Arrays):
    api: str  # and its module's name

    @classmethod
    def survey(cls) -> Iterator[DeviceInfo]:
        """From what is installed, since importing takes seconds."""
        if importlib.util.find_spec(cls.api) is None:
            raise DeviceError(f"the Python package {cls.api} is not installed", "missing")
        installed = importlib.metadata.distributions(name=cls.api)
        yield cls.described("cpu", next((each.version for each in installed), ""))

    @classmethod
    def described(cls, name: str, version: str) -> DeviceInfo:
        platform = f"{cls.api} {version}".strip()
        return DeviceInfo(
            api=cls.api, name=name, platform=platform, version=version, types=tuple(TYPES)
        )

    def only_cpu(self, text: str) -> None:
        if text.lower() not in ("", "cpu"):
            raise DeviceError(f"{self.api} has no device {text!r} here, only cpu", "missing")

    @abstractmethod
    def own(self, call: Call) -> ArrayFunction | None:
        """The library's function for one of the catalogue's ops, if it has one."""

    def from_file(self, path: Path, job: Job) -> ArrayFunction:
        return load_function(path, job)

    def build(self, job: Job) -> Program:
        set_mode(DEFAULT_MODE)  # importing the library may have changed it
        job.check_for_library(self.api)
        if job.kernel is not None:
            function = self.from_file(job.kernel, job)
        elif job.function is not None:
            function = users_function(job.function, job.call)
        else:
            return self._built_in(job)
        return LibraryProgram(job, self.info, self, function)

    def _built_in(self, job: Job) -> Program:
        call = job.call
        if job.named_compute not in (None, call.storage) and not call.op.is_conversion:
            function = self._between_casts(call)
        elif call.has_own_output and not call.op.is_conversion:
            raise InputError(
                f"{self.api}'s {call.op.name} gives no {call.output} for {call.storage}. Name a "
                "--compute type to cast through, or give a function of your own with --kernel"
            )
        else:
            function = self._found(call)
        program = LibraryProgram(job, self.info, self, function)
        try:
            ones = [np.ones(2, call.storage.dtype)] * call.op.arity
            program.run(ones, Layout([2]), probing=False)
        except (DeviceError, InputError) as error:
            why = str(error.__cause__ or error).strip().partition("\n")[0]
            raise self.lacks(call, f": {why}") from None
        return program

    def _found(self, call: Call) -> ArrayFunction:
        op = call.op.generic
        if CATALOGUE.get(op.name) is not op or (function := self.own(call)) is None:
            raise InputError(
                f"{self.api} has no {op.name}; give a function for it with --kernel (kernel=)"
            )
        return function

    def _between_casts(self, call: Call) -> ArrayFunction:
        def cast(source: Format, target: Format) -> Any:
            if source is target:
                return lambda x: x
            return self._found(Call(CATALOGUE["cast"], source, None, target)).apply

        inner = Call(call.op, call.compute, params=call.params)
        function = self._found(inner)
        before, after = cast(call.storage, call.compute), cast(inner.output, call.output)
        return replace(
            function, apply=lambda *xs: after(function.apply(*map(before, xs))), into=None
        )

    def lacks(self, call: Call, why: str = "") -> InputError:
        types = f"from {call.storage} to {call.output}" if call.op.is_conversion else ""
        return InputError(f"{self.api} has no {call.op.name} {types or f'in {call.storage}'}{why}")

    def require_cast(self, call: Call, *, saturates: bool = False) -> None:
        """Every library rounds to a float, and truncates to an integer."""
        truncates = call.storage.is_float and not call.output.is_float
        its = {"rounding": "rtz" if truncates else "rte", "saturate": saturates}
        for name, value in call.params:
            if value != its[name]:
                asked, only = str(value).lower(), str(its[name]).lower()
                raise self.lacks(call, f" with {name}={asked}; give --param {name}={only}")
