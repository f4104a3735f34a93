"""An interpreted kernel, or an exported function, as a model and as a callable on arrays."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from refimpl import ops
from refimpl.arithmetic import BLOCK, Arithmetic, flat_slice, widen
from refimpl.bits import Array, as_uint, native
from refimpl.errors import InputError, RefimplError
from refimpl.formats import Format, format_of, get_format, typed
from refimpl.frontends.entry_point import EntryPoint
from refimpl.frontends.spirv.controls import controls_note
from refimpl.frontends.spirv.entry_point import prepare
from refimpl.harness.declared import declared_input, declared_output, is_unnamed, unnamed
from refimpl.harness.devices.interp import interpreted
from refimpl.harness.devices.interp.program import InterpProgram, interpretable
from refimpl.harness.guards import poisoned
from refimpl.harness.interfaces import DEFAULT
from refimpl.harness.job import Job
from refimpl.harness.launch import Batch
from refimpl.harness.undefined import ONLY_ON_NVIDIA, describe, division_faults, has_finite_value
from refimpl.ir import flow, probing
from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.numpy.launch import DEFAULT_STEP_LIMIT, MOST_LANES, Launch, Watcher
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import Routine
from refimpl.ir.undefined import Origin, Trial, dependents
from refimpl.layout import Layout
from refimpl.literals import decimal
from refimpl.models import MODELS, Model, Setting, Span, run_model
from refimpl.ops import Call, Op
from refimpl.outcome import KernelFault
from refimpl.vectors.dumps.arrays import as_array

_LONGEST_LAUNCH = 1 << 24  # elements; beyond, positions start again, as in a device's next batch
_SHORT = 1000  # operations
_LONG_BLOCK = 1 << 22  # planning a launch takes as long as a compiled tanh of 2^18 elements

_Ran = tuple[Array, list[KernelFault]]


class KernelFaultError(RefimplError):
    """A kernel that stands as a model did something undefined, so it has no bits to record."""

    exit_code = 1
    kind = "fault"

    def __init__(self, message: str, faults: Sequence[KernelFault] = ()) -> None:
        super().__init__(message)
        self.faults = tuple(faults)


class Kernel(Model):
    """A kernel's own bits. It runs a block at a time, so it cannot look at other elements."""

    summary = "a kernel, interpreted"
    converts_itself = True

    def __init__(self, job: Job, *, storage: Format | None = None) -> None:
        """Any op and type may replace the job's, unless the harness generated the kernel."""
        self._job, self._source, self._storage = job, interpretable(job), storage
        self.name = f"kernel:{job.kernel.name if job.kernel else job.expr or job.op.name}"
        self.source_sha256 = hashlib.sha256(self._source.contents).hexdigest()
        self._programs: dict[Call, InterpProgram] = {}
        self._outputs: dict[int, Format | None] = {}  # by the number of inputs
        self._function: EntryPoint | None = None
        self._thresholds: dict[object, list[float]] = {}

    def __repr__(self) -> str:
        return f"<{self.name}{f' {self._job.entry}' if self._job.entry else ''}>"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_programs": {}, "_function": None}

    def __call__(
        self,
        *inputs: Any,
        arithmetic: Arithmetic | None = None,
        builtins: str | None = None,
        dtype: object = None,
        out_dtype: object = None,
    ) -> Array:
        """The outputs for arrays of one shape, which are never cast."""
        setting = Setting(
            arithmetic or self._job.setting.arithmetic, builtins or self._job.setting.builtins
        )
        named = arithmetic.settings() if arithmetic else {}
        usual = Arithmetic().settings()  # an Arithmetic does not tell which of these were named
        named = {name: value for name, value in named.items() if value != usual[name]}
        setting.check(named)
        setting = self.setting_for(setting, named | ({"builtins": builtins} if builtins else {}))
        fmt = self._storage if dtype is None else get_format(dtype)
        arrays = [
            native(x) if isinstance(x, np.ndarray) else as_array(x, fmt, "the input")
            for x in inputs
        ]
        if len({x.shape for x in arrays}) != 1:
            raise InputError(f"a kernel needs inputs of one shape, not {[x.shape for x in arrays]}")
        if function := self._exported():
            return self._call_function(function, arrays, setting)
        arrays = [typed(x, fmt, "the input") for x in arrays]
        arrays = [typed(x, format_of(arrays[0]), "a later input") for x in arrays]
        op, own = self.op_for(len(arrays)), self._job.call
        output = own.output if own.has_own_output else None
        output = output if out_dtype is None else get_format(out_dtype)
        params = own.spelt_params() if op is own.op else {}
        call = Call(op, format_of(arrays[0]), None, output, params)
        return run_model(self, call, arrays, setting)

    @property
    def job(self) -> Job:
        return self._job

    def rebuilt(self, options: tuple[str, ...]) -> "Kernel":
        """The same text, with these options for its compiler instead."""
        job = replace(self._job, kernel=self._source.path)
        other = Kernel(
            replace(job, flags=replace(job.flags, options=options)), storage=self._storage
        )
        if other.source_sha256 != self.source_sha256:
            raise InputError(f"{self._source.name} has changed since it was loaded")
        return other

    @property
    def is_cuda(self) -> bool:
        return self._source.language == "cuda"

    def may_show(self, file: str) -> bool:
        return self._source.may_show(file)

    def setting_for(self, setting: Setting, named: Mapping[str, str]) -> Setting:
        self._source.check_settings(named)
        return Setting() if self.is_cuda else setting

    def op_for(self, arity: int) -> Op:
        """The job's op, or else one that has only the output type that the kernel declares."""
        job = self._job
        if job.op.arity == arity and not is_unnamed(job.op):
            return job.op
        if arity not in self._outputs:
            self._outputs[arity] = declared_output(job, self._source, arity)
        return unnamed(arity, self._outputs[arity])

    def declared_type(self) -> Format:
        """The type of the first input, where the kernel says so; otherwise f32."""
        return self._storage or declared_input(self._job, self._source)

    def supported(self) -> Mapping[str, tuple[Format, ...]]:
        return {name: op.types for name, op in ops.OPS.items()}

    def require(self, call: Call) -> None:
        job = self._job
        is_same = (call.op, call.storage, call.output) == (job.op, job.storage, job.output)
        if job.kernel is None and not is_same:
            raise InputError(f"{self.name} was generated for {job.op.name} in {job.storage} alone")
        self.built(call)

    def compute(self, call: Call, inputs: Sequence[Array], setting: Setting, span: Span) -> Array:
        out = np.empty(span.count, call.output.dtype)
        self.fill(call, inputs, setting, span, out)
        return out

    def fill(
        self, call: Call, inputs: Sequence[Array], setting: Setting, span: Span, out: Array
    ) -> None:
        fmt = call.storage
        launcher = self.built(call).launcher
        is_in_order = launcher.is_linear and launcher.convention.grid is None
        start = span.start % _LONGEST_LAUNCH if is_in_order and not launcher.in_place else 0
        result, faults = self.run(call, inputs, setting, start=start, out=out)
        if faults:
            first, step = faults[0], self.step(call)
            index = min(max((first.invocation or 0) * step - start, 0), span.count - 1)
            values = ", ".join(decimal(int(as_uint(x)[index]), fmt) for x in inputs)
            is_known = launcher.is_in_order or not self.is_cuda
            message = first.message + f" The input there is {values}." * is_known
            if first.kind == "out-of-bounds" and span.count < max(span.row, span.start):
                message += " As a model, a kernel sees only one block of elements at a time."
            raise KernelFaultError(message, faults)
        out[...] = result  # NumPy copies nothing if they are one

    def block_size(self, call: Call, setting: Setting) -> int:
        """Each block has the whole timeout, so only a kernel that is sure to be quick gets more."""
        code = self.program(call, setting).code
        code_of = self.built(call).environment(setting).code_of
        operations = list(code.operations())
        calls = (each for each in operations if each.opcode is Opcode.CALL)
        is_short = len(operations) <= _SHORT and not flow.has_loop(code)
        is_quick = is_short and all(code_of(x.name, code.type_of(x)) for x in calls)
        return _LONG_BLOCK if is_quick else MOST_LANES

    def borrows_builtins(self, op: Op) -> bool:
        asked = (each for each in self._programs if each.op.generic is op.generic)
        call = next(asked, None) or Call(op, self.declared_type())
        return self.program(call, self._job.setting).borrows_builtins

    def default_layout(self, count: int, fmt: Format) -> Layout | None:
        model = self._job.interface.model
        return None if model is None else MODELS[model].default_layout(count, fmt)

    def thresholds(self, call: Call) -> Sequence[float]:
        """Both neighbours of each input where a branch flips or an intermediate first overflows."""
        if call not in self._thresholds:
            found = [self._probe(call, position) for position in range(call.op.arity)]
            self._thresholds[call] = sorted(set(widen(np.concatenate(found)).tolist()))
        return self._thresholds[call]

    def notes(self, call: Call, inputs: Sequence[Array], setting: Setting) -> list[str]:
        """Its float controls, the undefined values that these inputs meet, and branches missed."""
        coverage, undefined = probing.BranchCoverage(), dict[Origin, str]()
        plain, unset = setting.as_written(), list[str]()
        environment = partial(self.built(call).environment, plain)
        for start in range(0, inputs[0].size, BLOCK):
            block, trial = [flat_slice(x, start, start + BLOCK) for x in inputs], Trial()
            run = partial(self._run, call, block, 0)
            _, faults, found = _followed(run, environment, trial, coverage)
            unset = unset or [each.message for each in faults if each.kind == "uninitialised"]
            finite = has_finite_value(call, block) if found else False
            reached = {origin: lanes & finite for origin, lanes in found.items()}
            here = {o: describe(o, block, lanes) for o, lanes in reached.items() if lanes.any()}
            undefined = here | undefined
        advice = "The set holds what C would give there, but a driver may return anything."
        advice = advice if plain == setting else ONLY_ON_NVIDIA
        return [
            *controls_note(self.program(call, setting).float_controls),
            *(f"{each} {advice}" for each in (*unset, *undefined.values())),
            *coverage.unreached(),
        ]

    def built(self, call: Call) -> InterpProgram:
        if call not in self._programs:
            job = replace(self._job, call=call)
            self._programs[call] = interpreted(job, self._source.for_job(job))
        return self._programs[call]

    def step(self, call: Call) -> int:
        """How many elements one invocation handles."""
        return self.built(call).launcher.step

    def run(
        self,
        call: Call,
        inputs: Sequence[Array],
        setting: Setting,
        watcher: Watcher | None = None,
        start: int = 0,
        out: Array | None = None,
    ) -> tuple[Array, list[KernelFault]]:
        """The outputs for the block from element `start`, where undefined values are C's.

        They may be in `out`, or not.
        """

        def run(on: Environment, watcher: Watcher | None) -> _Ran:
            is_again = on.trial is not None and on.trial.replaced
            return self._run(call, inputs, start, on, watcher, None if is_again else out)

        environment = partial(self.built(call).environment, setting)
        output, faults, found = _followed(run, environment, Trial(only_faults=True), watcher)
        return output, faults + division_faults(found, self.step(call), start)

    def _run(
        self,
        call: Call,
        inputs: Sequence[Array],
        start: int,
        on: Environment,
        watcher: Watcher | None,
        out: Array | None = None,
    ) -> _Ran:
        """The block is filled out to whole work-groups with its own ends."""
        count = inputs[0].size
        program, batch = self.built(call), self._batch(call, start + count)
        step = self.step(call)
        skip = start - start % step if batch.dispatches[0].grid[1:] == (1, 1) else 0
        block = slice(start - skip, start - skip + count)
        bits = [as_uint(np.ascontiguousarray(x)) for x in inputs]
        if batch.length - skip > count:
            bits = [np.pad(x, (block.start, batch.length - start - count), "edge") for x in bits]
        if batch.in_place:
            output = bits[0].copy()
            buffers = [each.view(np.uint8) for each in (*bits[1:], output)]
            faults = program.execute(batch, buffers, on, watcher)
            return output[block].view(call.output.dtype), faults
        result, kept = call.output, np.asarray(True)
        fits = out is not None and out.size == bits[0].size
        output = as_uint(out) if out is not None and fits else np.empty(bits[0].size, result.uint)
        buffers = [each.view(np.uint8) for each in (*bits, output)]
        if program.launcher.signature.is_function:  # its caller stores every result
            faults = program.execute(batch, buffers, on, watcher, skip)
            if not faults:
                return output[block].view(result.dtype), faults
            watcher = None
        for second in (False, True):
            (marker,) = as_uint(poisoned(result, 0, 1, second=second))
            output.fill(marker)
            faults = program.execute(batch, buffers, on, watcher, skip)
            watcher = None  # it has seen every step once
            kept = (output[block] == marker) & kept if second else output[block] == marker
            if faults or not kept.any():
                return output[block].view(result.dtype), faults
        index = start + int(kept.argmax())
        message = f"{self._source.name} never writes output {index}."
        unwritten = KernelFault("unwritten", message, int(kept.sum()), invocation=index // step)
        return output[block].view(result.dtype), [unwritten]

    def _batch(self, call: Call, count: int) -> Batch:
        return self.built(call).launcher.block(count)

    def program(self, call: Call, setting: Setting) -> EntryPoint:
        program, batch = self.built(call), self._batch(call, 1)
        return program.entry_point(batch.defines, batch.spec, program.environment(setting))

    def routine(self, call: Call, setting: Setting) -> Routine:
        return self.program(call, setting).code

    def _probe(self, call: Call, position: int) -> Array:
        """Vary one input, with any other held at 1."""
        setting = self._job.setting
        on = self.built(call).environment(setting)

        def run(elements: Array, watcher: Watcher) -> None:
            inputs = [np.ones_like(elements)] * call.op.arity
            inputs[position] = elements
            self._run(call, inputs, 0, on, watcher)

        probe = probing.Probe(
            run=run,
            length=lambda count: self._batch(call, count).length,
            step=self.step(call),
            output=call.output,
        )
        return probing.find_thresholds(probe, self.program(call, setting).code, call.storage)

    def _exported(self) -> EntryPoint | None:
        """The function, if the entry is exactly an export, which may then have any signature."""
        job, source = self._job, self._source
        may_export = job.kernel is not None and job.interface == DEFAULT and not self.is_cuda
        if self._function is None and may_export:
            module = source.module()
            only = job.entry is None and not module.entry_points and len(module.exports) == 1
            if only or (job.entry in module.exports and job.entry not in module.entry_points):
                self._function = prepare(module, source.name, job.entry)
        return self._function

    def _call_function(self, function: EntryPoint, arrays: list[Array], setting: Setting) -> Array:
        *takes, gives = (np.dtype(slot.dtype) for slot in function.slots.values())
        given = [np.dtype(x.dtype.str.replace("i", "u")) for x in arrays]
        if given != takes:
            wanted, got = (", ".join(map(str, each)) for each in (takes, given))
            raise InputError(
                f"{function.name} takes ({wanted}), not ({got}); arrays are never cast"
            )
        shape, count, width = arrays[0].shape, arrays[0].size, function.slots[0].width
        if count == 0:
            return np.empty(shape, gives)
        length = math.ceil(count / width) * width
        buffers = [np.ascontiguousarray(as_uint(x)).reshape(-1) for x in arrays]
        buffers = [np.pad(x, (0, length - count), "edge") if length > count else x for x in buffers]
        for buffer in buffers:
            buffer.flags.writeable = False

        def run(on: Environment, _: Watcher | None) -> _Ran:
            output = np.empty(length, gives)
            launch = Launch(
                grid=(length // width, 1, 1),
                buffers=dict(enumerate(each.view(np.uint8) for each in (*buffers, output))),
                environment=on,
                step_limit=self._job.step_limit or DEFAULT_STEP_LIMIT,
            )
            return output[:count], function.run(launch)

        output, faults, found = _followed(run, setting.environment, Trial(only_faults=True))
        faults += division_faults(found, width)
        if faults:
            raise KernelFaultError(faults[0].message, faults)
        return output.reshape(shape)


def _followed(
    run: Callable[..., _Ran],
    environment: Callable[[Trial], Environment],
    trial: Trial,
    watcher: Watcher | None = None,
) -> tuple[Array, list[KernelFault], dict[Origin, Array]]:
    """A run's outputs and faults, and the outputs that each undefined value reaches."""
    output, faults = run(environment(trial), watcher)
    found = dependents(trial, output, lambda each: run(environment(each), None)[0])
    return output, faults, found


def kernel_model(job: Job) -> Kernel:
    """The job's kernel, standing as a model."""
    kernel = Kernel(job, storage=job.storage)
    kernel.require(job.call)
    return kernel
