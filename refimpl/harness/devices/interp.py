"""The `interp` device: kernels run by the SPIR-V interpreter, launched as a driver would."""

from collections.abc import Sequence
from dataclasses import replace

from refimpl.arithmetic import Arithmetic
from refimpl.bits import Array
from refimpl.errors import DeviceError, InputError
from refimpl.files import resolved
from refimpl.formats import F16, F32, F64
from refimpl.frontends.spirv.controls import Controls
from refimpl.frontends.spirv.entry_point import SpirvEntry, overload, prepare
from refimpl.harness.calls.matching import choose
from refimpl.harness.device import Device, Program
from refimpl.harness.guards import GuardedKernel
from refimpl.harness.interfaces import DEFAULT
from refimpl.harness.interpreting import carry_out
from refimpl.harness.job import Job
from refimpl.harness.kernel_signature import kernel_signature
from refimpl.harness.launch import GUARD, Batch, LaunchLimits
from refimpl.harness.reflection import reflect
from refimpl.harness.signature import Signature
from refimpl.harness.source import KernelSource
from refimpl.harness.undefined import run_marking_undefined
from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.numpy.launch import Watcher
from refimpl.ir.undefined import Trial
from refimpl.layout import Layout
from refimpl.outcome import DeviceInfo, KernelFault, Outcome

_LIMITS = LaunchLimits()
_INFO = DeviceInfo(
    api="interp",
    name="SPIR-V interpreter",
    platform="refimpl",
    types=("f16", "f32", "f64", "i32"),
)
_LANGUAGES = {".cl": "opencl", ".comp": "glsl", ".glsl": "glsl", ".spv": "glsl"}
_MAX_STEP = 1024  # elements for one invocation


class InterpDevice(Device):
    """`language` is that of --expr and of the harness's own kernels: opencl or glsl.

    By default it is OpenCL C, or GLSL where there is no compiler for that.
    """

    info = _INFO

    def __init__(self, language: str = "") -> None:
        is_its_name = language.lower() in f"{_INFO.platform} {_INFO.name}".lower()
        self._language = "" if is_its_name else language.lower()
        if self._language not in ("", "opencl", "glsl"):
            raise DeviceError(
                f"no interp device matches {language!r}. Found: interp:opencl, interp:glsl",
                "missing",
            )

    def build(self, job: Job) -> "InterpProgram":
        return InterpProgram(job, interpretable(job, self._language))


def interpretable(job: Job, language: str = "") -> KernelSource:
    """A job's kernel, which may then travel to a process with another working folder."""
    if job.kernel is not None:
        source = KernelSource(job, _LANGUAGES.get(job.kernel.suffix.lower(), ""), lines=True)
        if source.contents and not source.language:
            raise InputError(
                f"the interpreter takes {', '.join(_LANGUAGES)} files, not {source.name}"
            )
        source.path = resolved(job.kernel)
        return source
    job.check(language or "opencl")
    source = KernelSource(job, language or "opencl", lines=True)
    try:
        source.module()
    except DeviceError as error:
        if language or error.kind != "missing":
            raise
        try:
            return interpretable(job, "glsl")
        except DeviceError as second:
            raise (error if second.kind == "missing" else second) from None
    return source


class InterpProgram(Program):
    def __init__(self, job: Job, source: KernelSource) -> None:
        self.job, self.source = job, source
        if job.step_limit is not None and job.step_limit < 1:
            raise InputError(f"the step limit is at least 1, not {job.step_limit}")
        self._prepared: dict[object, SpirvEntry] = {}
        is_shader = source.module().is_shader if source.is_compiled else source.language == "glsl"
        language, sources = "glsl" if is_shader else "opencl", {job.flags: source}
        job.check(language)

        def build(own: Job, defines: tuple[str, ...]) -> Signature:
            if own.flags not in sources:
                sources[own.flags] = interpretable(replace(own, kernel=source.path))
            self.job, self.source = own, sources[own.flags]
            return self._signature(defines, language)

        self.launcher = launcher = choose(job, language, _LIMITS, source.width, build)
        self.source = sources[launcher.job.flags]
        if launcher.step > _MAX_STEP:
            raise InputError(f"{source.name} has buffers whose items are over {_MAX_STEP} elements")
        super().__init__(launcher.job, _describe(job, launcher.signature), launcher)
        if not job.interface.is_stored:  # whose constants may depend on the layout
            batch, on = launcher.block(1), job.setting.environment()
            self._check_setting(self.entry_point(batch.defines, batch.spec, on), on.arithmetic)

    def run(self, inputs: Sequence[Array], layout: Layout, *, probing: bool = True) -> Outcome:
        job, launcher = self.job, self.launcher

        def run(trial: Trial) -> Outcome:
            # The interpreter checks every access, so the kernel never gets to see a guard band.
            def execute(batch: Batch, buffers: list[Array]) -> list[KernelFault]:
                return self.execute(batch, [x[GUARD:-GUARD] for x in buffers], on)

            on = job.setting.environment(trial)
            return GuardedKernel(execute, job, launcher).run(inputs, layout, probing=probing)

        step = launcher.step if launcher.is_linear and layout.is_dense else None
        return run_marking_undefined(run, job, inputs, layout, step)

    def close(self) -> None:
        self._prepared.clear()

    def entry_point(
        self, defines: tuple[str, ...], spec: tuple[tuple[int, str], ...], on: Environment
    ) -> SpirvEntry:
        job, fuses = self.job, on.arithmetic.fuses
        halves = (job.compute if job.call.converts else job.named_compute) is F16
        key = (job.flags, defines, spec, fuses, on.rewrite)
        if key not in self._prepared:
            module, name = self.source.module(defines), job.entry
            # In a library, `tanh` stands for its overload, and the op's name for a missing entry.
            if name is not None or not module.entry_points:
                name = (
                    overload(module, name or job.op.name, job.storage.dtype, job.op.arity) or name
                )
            self._prepared[key] = prepare(
                module,
                self.source.name,
                name,
                spec=dict(spec),
                fuses=fuses,
                rewrite=on.rewrite,
                halves=halves,
            )
        return self._prepared[key]

    def execute(
        self,
        batch: Batch,
        buffers: Sequence[Array],
        on: Environment,
        watcher: Watcher | None = None,
        skip: int = 0,
    ) -> list[KernelFault]:
        """Carry out a batch on the bytes of exactly its elements. Inputs are made read-only.

        The first `skip` elements are left out, both of the buffers and of the grid.
        """
        entry = self.entry_point(batch.defines, batch.spec, on)
        self._check_setting(entry, on.arithmetic)
        step, is_linear = self.launcher.step, self.launcher.is_linear
        return carry_out(
            entry,
            self.job,
            batch,
            buffers,
            on,
            step=step,
            is_linear=is_linear,
            watcher=watcher,
            skip=skip,
        )

    def _check_setting(self, entry: SpirvEntry, arithmetic: Arithmetic) -> None:
        """Refuse a flag that says of a kernel what its source contradicts."""
        job, name, used = self.job, self.source.name, entry.float_types
        compute = job.compute
        if arithmetic.flushes and ("DenormPreserve", compute.name) in entry.float_controls:
            raise InputError(
                f"{name} declares DenormPreserve for {compute}, so no device may flush its "
                "subnormals; leave out --subnormals flush"
            )
        # A kernel that only moves bits gives the same in any type that is wide enough.
        fits = compute.dtype in used or (not used and compute.size > job.storage.size)
        if job.kernel is not None and compute is not job.storage and not fits:
            steps = f"{compute} or mediump" if compute is F16 and entry.is_shader else compute
            raise InputError(
                f"{name} has no {steps} step, so --compute {compute} cannot apply: its source "
                "decides the type that it computes in. Leave that flag out"
            )

    def _signature(self, defines: tuple[str, ...], language: str) -> Signature:
        job, module = self.job, self.source.module(defines)
        if language == "glsl" and (job.entry is None or job.entry in module.entry_points):
            return reflect(module, self.source.name, job.entry)
        entry = self.entry_point(defines, (), job.setting.environment())
        if entry.is_function:
            _check_function(job, entry)
            return replace(kernel_signature(entry), is_function=True)
        return kernel_signature(entry)


def _describe(job: Job, signature: Signature) -> DeviceInfo:
    controls, usually = Controls(signature.float_controls), job.setting.arithmetic.flushes
    flushes = {fmt.name: controls.flushes(fmt.width) for fmt in (F16, F32, F64)}
    return replace(
        _INFO,
        compute=F16.name if job.named_compute is F16 and signature.relaxed_precision else "",
        version="GLSL" if signature.language == "glsl" else "OpenCL C",
        flushes=tuple(
            name for name, does in flushes.items() if (usually if does is None else does)
        ),
    )


def _check_function(job: Job, entry: SpirvEntry) -> None:
    """An exported function is run as a kernel with a buffer for each operand and the result."""
    formats = [*job.call.inputs, job.output]
    fits = len(formats) == len(entry.slots) and all(
        slot.dtype in (fmt.dtype, fmt.uint)
        for slot, fmt in zip(entry.slots.values(), formats, strict=True)
    )
    if not fits or job.interface != DEFAULT or entry.is_shader:
        *takes, gives = (each.type or "" for each in kernel_signature(entry).parameters or ())
        raise InputError(
            f"{entry.name} is a function from ({', '.join(takes)}) to {gives}, but one from "
            f"({', '.join(map(str, formats[:-1]))}) to {job.output} is needed; check --dtype"
            + " and --out-dtype"
            * job.call.has_own_output
        )
