"""The `interp` device: kernels run by the SPIR-V interpreter, launched as a driver would."""

import hashlib
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from refimpl.bits import Array
from refimpl.errors import DeviceError, InputError
from refimpl.files import explained, resolved
from refimpl.formats import F16, F32, F64, TYPES
from refimpl.frontends.spirv.binary import MAX_BYTES, Module, read_module
from refimpl.frontends.spirv.controls import Controls
from refimpl.frontends.spirv.program import Program, Slot, overload, prepare
from refimpl.frontends.spirv.scope import PUSH_CONSTANTS
from refimpl.harness import recipes
from refimpl.harness.backends.base import Built, Parameter
from refimpl.harness.base import Job
from refimpl.harness.guards import run_guarded
from refimpl.harness.kernels import glsl_source, opencl_source
from refimpl.harness.launch import GUARD, Batch, Limits, Pointer, Signature, check_job
from refimpl.harness.reflection import reflect
from refimpl.harness.undefined import run_marking_undefined
from refimpl.ir.evaluators.numpy.machine import DEFAULT_STEP_LIMIT, Launch, Watcher
from refimpl.layout import Layout
from refimpl.models.base import Setting
from refimpl.outcome import DeviceInfo, KernelFault, Outcome
from refimpl.toolchain import compile_glsl, compile_opencl

if TYPE_CHECKING:
    from refimpl.harness.kernel_model import Kernel

LIMITS = Limits()

_INFO = DeviceInfo(
    api="interp",
    name="SPIR-V interpreter",
    platform="refimpl",
    types=tuple(name for name in TYPES if name != "bf16"),
)
_LANGUAGES = {".cl": "opencl", ".comp": "glsl", ".glsl": "glsl", ".spv": "spirv"}
_C_NAMES = {"f2": "half", "f4": "float", "f8": "double"}
_C_NAMES |= {"u1": "char", "u2": "short", "u4": "int", "u8": "long"}
_MAX_STEP = 1024  # elements for one invocation


def kernel_model(job: Job) -> "Kernel":
    """The job's kernel, standing as a model."""
    from refimpl.harness.kernel_model import Kernel

    kernel = Kernel(job, KernelSource(job), storage=job.storage)
    kernel.require(job.call)
    return kernel


class InterpDevice:
    """`language` is that of --expr and of the harness's own kernels: opencl or glsl.

    By default it is OpenCL C, or GLSL where there is no compiler for that.
    """

    def __init__(self, language: str = "") -> None:
        is_its_name = language.lower() in f"{_INFO.platform} {_INFO.name}".lower()
        self._language = "" if is_its_name else language.lower()
        if self._language not in ("", "opencl", "glsl"):
            raise DeviceError(
                f"no interp device matches {language!r}. Found: interp:opencl, interp:glsl",
                "missing",
            )

    @property
    def info(self) -> DeviceInfo:
        return _INFO

    def build(self, job: Job) -> "InterpProgram":
        return InterpProgram(job, KernelSource(job, self._language))

    def close(self) -> None:
        pass


class KernelSource:
    """A job's kernel and its SPIR-V. A pickle carries the SPIR-V, and so needs no compiler."""

    def __init__(self, job: Job, language: str = "") -> None:
        self._flags, self._timeout = job.flags, job.timeout
        self._binaries: dict[tuple[str, ...], bytes] = {}  # by the interface's macros
        self._modules: dict[tuple[str, ...], Module] = {}
        self.path = resolved(job.kernel) if job.kernel else None
        if job.kernel is None:
            self.name = f"the kernel for {job.expr or job.op.name}"
            check_job(job, language or "opencl")
            contents = self._generate(job, language).encode(errors="replace")
        else:
            self.name = job.kernel.name
            contents = self._open(job.kernel)
        self.sha256 = hashlib.sha256(contents).hexdigest()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_modules": {}}

    def binary(self, defines: tuple[str, ...] = ()) -> bytes:
        if self.language == "spirv":
            return self._binaries[()]
        if defines not in self._binaries:
            assert self.path is not None
            self._binaries[defines] = self._compile(self.path, defines)
        return self._binaries[defines]

    def module(self, defines: tuple[str, ...] = ()) -> Module:
        if defines not in self._modules:
            self._modules[defines] = read_module(self.binary(defines), self.name)
        return self._modules[defines]

    def _open(self, path: Path) -> bytes:
        with explained("read", path), path.open("rb") as stream:
            contents = stream.read(min(path.stat().st_size or MAX_BYTES, MAX_BYTES) + 1)
        if path.suffix.lower() not in _LANGUAGES:
            raise InputError(
                f"the interpreter takes {', '.join(_LANGUAGES)} files, not {path.name}"
            )
        if not 0 < len(contents) <= MAX_BYTES:
            size = f"over {MAX_BYTES >> 20} MiB" if contents else "empty"
            raise InputError(f"{path} is {size}, so it is not a kernel")
        self.language = _LANGUAGES[path.suffix.lower()]
        if self.language == "spirv":
            if self._flags.arguments():
                raise InputError(
                    f"{path.name} is already compiled, so -D, -I and --build-options cannot apply"
                )
            self._binaries[()] = contents
        return contents

    def _generate(self, job: Job, language: str) -> str:
        self.language = language or "opencl"
        is_glsl = self.language == "glsl"
        text = (glsl_source if is_glsl else opencl_source)(job).text
        try:
            with tempfile.TemporaryDirectory(prefix="refimpl-") as folder:
                path = Path(folder, "kernel.comp" if is_glsl else "kernel.cl")
                path.write_text(text, encoding="utf-8", errors="replace")
                self._binaries[()] = self._compile(path, ())
        except DeviceError as error:
            if language or error.kind != "missing":
                raise
            try:
                return self._generate(job, "glsl")
            except DeviceError as second:
                raise (error if second.kind == "missing" else second) from None
        return text

    def _compile(self, path: Path, defines: tuple[str, ...]) -> bytes:
        flags = replace(self._flags, defines=(*defines, *self._flags.defines))
        if self.language == "glsl":
            return compile_glsl(path, flags, lines=True, timeout=self._timeout)
        return compile_opencl(path, flags, timeout=self._timeout)


class InterpProgram:
    def __init__(self, job: Job, source: KernelSource) -> None:
        self.job, self.source = job, source
        if job.step_limit is not None and job.step_limit < 1:
            raise InputError(f"the step limit is at least 1, not {job.step_limit}")
        self._programs: dict[object, Program] = {}
        self._defines: tuple[str, ...] = ()
        self._declares: dict[str, Any] = {}  # the fields of `info` that the module decides
        is_shader = source.language == "glsl"
        is_shader |= source.language == "spirv" and bool(source.module().is_shader)
        check_job(job, "glsl" if is_shader else "opencl")
        if job.interface == "acl":
            self.signature = Signature(language="opencl")  # its macros depend on the row
        else:
            program = self.program((), job.spec, job.setting)
            self.signature = self._signature(program)
            if job.interface == "default":  # ncnn's steps depend on the op type
                self._check_setting(program, job.setting)
        if self.signature.step > _MAX_STEP:
            raise InputError(f"{source.name} has buffers whose items are over {_MAX_STEP} elements")

    @property
    def info(self) -> DeviceInfo:
        job = self.job
        options = [*(f"-D{define}" for define in self._defines), *job.flags.arguments()]
        controls = Controls(self._declares.get("float_controls", ()))
        flushes = {fmt.name: controls.flushes(fmt.width) for fmt in (F16, F32, F64)}
        usually = job.setting.arithmetic.flushes
        halves = job.named_compute is F16 and self._declares.get("relaxed_precision")
        return replace(
            _INFO,
            **self._declares,
            compute=F16.name if halves else "",
            version="GLSL" if self.signature.language == "glsl" else "OpenCL C",
            flushes=tuple(
                name for name, does in flushes.items() if (usually if does is None else does)
            ),
            build_options=tuple(options),
            kernel=job.kernel.name if job.kernel else job.expr or "",
            width=max(job.width, self.signature.step) if job.kernel else job.width,
        )

    @property
    def length_unit(self) -> int | None:
        return self.signature.length_unit

    @property
    def covers_padding(self) -> bool:
        return self.signature.covers_padding(self.job)

    def run(self, inputs: Sequence[Array], layout: Layout, *, probing: bool = True) -> Outcome:
        job, signature = self.job, self.signature

        def run(setting: Setting) -> Outcome:
            execute = partial(self._execute_guarded, setting)
            return run_guarded(execute, job, signature, LIMITS, inputs, layout, probing=probing)

        return run_marking_undefined(run, job, inputs, layout, signature.step)

    def close(self) -> None:
        self._programs.clear()

    def program(
        self, defines: tuple[str, ...], spec: tuple[tuple[int, str], ...], setting: Setting
    ) -> Program:
        job, fuses = self.job, setting.arithmetic.fuses
        halves = (job.compute if job.call.converts else job.named_compute) is F16
        key = (defines, spec, fuses, halves)
        if key not in self._programs:
            module, entry = self.source.module(defines), job.entry
            # In a library, `tanh` stands for its overload, and the op's name for a missing entry.
            if entry is not None or not module.entry_points:
                name = entry or job.op.name
                entry = overload(module, name, job.storage.dtype, job.op.arity) or entry
            program = prepare(
                module, self.source.name, entry, spec=dict(spec), fuses=fuses, halves=halves
            )
            if job.interface == "acl":
                self._signature(program)
            self._programs[key] = program
            self._declares = {
                "float_controls": program.float_controls,
                "relaxed_precision": program.relaxed_precision,
            }
        return self._programs[key]

    def execute(
        self,
        batch: Batch,
        buffers: Sequence[Array],
        setting: Setting,
        watcher: Watcher | None = None,
        skip: int = 0,
    ) -> list[KernelFault]:
        """Carry out a batch on the bytes of exactly its elements. Inputs are made read-only.

        The first `skip` elements are left out, both of the buffers and of the grid. In place,
        every pointer and binding shows the one buffer.
        """
        job, faults = self.job, []
        program, self._defines = self.program(batch.defines, batch.spec, setting), batch.defines
        self._check_setting(program, setting)
        sizes = [job.storage.size] * (len(buffers) - 1) + [job.output.size]
        for dispatch in batch.dispatches:
            views = [
                buffer[dispatch.offset * size :][: dispatch.visible and dispatch.visible * size]
                for buffer, size in zip(buffers, sizes, strict=True)
            ]
            for view in views[:-1]:
                view.flags.writeable = False
            bound: dict[int | str, Array] = {PUSH_CONSTANTS: np.frombuffer(dispatch.push, np.uint8)}
            scalars = {}
            for position, argument in enumerate(dispatch.arguments):
                if isinstance(argument, Pointer):
                    bound[position] = views[argument.buffer]
                else:
                    scalars[position] = argument
            if program.is_shader:
                bound.update(enumerate(views * 2 if batch.in_place else views))
            before = batch.start + dispatch.offset if job.interface == "default" else 0
            launch = Launch(
                grid=dispatch.grid,
                local_size=dispatch.local_size or (1, 1, 1),
                buffers=bound,
                scalars=scalars,
                setting=setting,
                step_limit=job.step_limit or DEFAULT_STEP_LIMIT,
                timeout=job.timeout,
                first_invocation=before // self.signature.step,
                watcher=watcher,
                skipped=skip // self.signature.step,
                origins={position: skip * size for position, size in enumerate(sizes)},
            )
            faults += program.run(launch)
        return faults

    def _check_setting(self, program: Program, setting: Setting) -> None:
        """Refuse a flag that says of a kernel what its source contradicts."""
        job, name, used = self.job, self.source.name, program.float_types
        compute = job.compute
        if (
            setting.arithmetic.flushes
            and ("DenormPreserve", compute.name) in program.float_controls
        ):
            raise InputError(
                f"{name} declares DenormPreserve for {compute}, so no device may flush its "
                "subnormals; leave out --subnormals flush"
            )
        # A kernel that only moves bits gives the same in any type that is wide enough.
        fits = compute.dtype in used or (not used and compute.size > job.storage.size)
        if job.kernel is not None and compute is not job.storage and not fits:
            steps = f"{compute} or mediump" if compute is F16 and program.is_shader else compute
            raise InputError(
                f"{name} has no {steps} step, so --compute {compute} cannot apply: its source "
                "decides the type that it computes in. Leave that flag out"
            )

    def _execute_guarded(
        self, setting: Setting, batch: Batch, buffers: list[Array]
    ) -> list[KernelFault]:
        # The interpreter checks every access, so the kernel never gets to see a guard band.
        return self.execute(batch, [each[GUARD:-GUARD] for each in buffers], setting)

    def _signature(self, program: Program) -> Signature:
        job, name = self.job, self.source.name
        if program.is_function:
            return self._function_signature(program)
        if not program.is_shader:
            parameters = tuple(map(_parameter, program.slots.values()))
            built = Built(
                entry=program.name, parameters=parameters, required_size=program.required_size
            )
            return recipes.opencl_signature(job, built)
        shader = reflect(self.source.binary(), name, job.entry)
        for number, value in job.spec:
            if number not in shader.constants:
                known = ", ".join(map(str, sorted(shader.constants))) or "none"
                raise InputError(f"{name} has no specialization constant {number}; it has {known}")
            shader.constants[number].encode(value)
        return recipes.vulkan_signature(job, name, shader, LIMITS)

    def _function_signature(self, program: Program) -> Signature:
        job = self.job
        formats = [job.storage] * job.op.arity + [job.output]
        fits = len(formats) == len(program.slots) and all(
            slot.dtype in (fmt.dtype, fmt.uint)
            for slot, fmt in zip(program.slots.values(), formats, strict=True)
        )
        if not fits or job.interface != "default" or program.is_shader:
            *takes, gives = (_parameter(slot).type or "" for slot in program.slots.values())
            raise InputError(
                f"{program.name} is a function from ({', '.join(takes)}) to {gives}, but one from "
                f"({', '.join(map(str, formats[:-1]))}) to {job.output} is needed; check --dtype"
            )
        return Signature(language="opencl", step=program.slots[0].width, whole_steps=True)


def _parameter(slot: Slot) -> Parameter:
    """As a driver would describe it."""
    if slot.dtype is None:
        return Parameter("struct", slot.is_buffer)
    scalar = _C_NAMES.get(f"{slot.dtype.kind}{slot.dtype.itemsize}", "bool")
    return Parameter(scalar + (str(slot.width) if slot.width > 1 else ""), slot.is_buffer)
