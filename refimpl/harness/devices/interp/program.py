"""A kernel on the interpreter, launched as a driver would, whatever its language."""

import contextlib
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from refimpl.arithmetic import Arithmetic
from refimpl.bits import Array
from refimpl.errors import DeviceError, InputError
from refimpl.files import resolved
from refimpl.formats import F16
from refimpl.frontends.entry_point import EntryPoint
from refimpl.harness.calls.matching import choose
from refimpl.harness.device import Program
from refimpl.harness.devices.interp.races import MOST_WATCHED, run_watching_for_races
from refimpl.harness.guards import GuardedKernel
from refimpl.harness.interpreting import launches_of
from refimpl.harness.job import Job
from refimpl.harness.launch import GUARD, Batch, LaunchLimits
from refimpl.harness.signature import Signature
from refimpl.harness.source import KernelSource
from refimpl.harness.undefined import ONLY_ON_NVIDIA, run_marking_undefined, with_faults_as_written
from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.numpy.launch import Watcher
from refimpl.ir.undefined import Trial
from refimpl.layout import Layout
from refimpl.models import Setting
from refimpl.models.claims import NVIDIA_CLAIM, caveats_of
from refimpl.outcome import DeviceInfo, KernelFault, Outcome

_LIMITS = LaunchLimits()
INFO = DeviceInfo(
    api="interp",
    name="SPIR-V interpreter",
    platform="refimpl",
    types=("f16", "f32", "f64", "i32"),
)
_LANGUAGES = {".cl": "opencl", ".comp": "glsl", ".glsl": "glsl", ".spv": "glsl"}
_LANGUAGES |= {".cu": "cuda", ".cuh": "cuda", ".ptx": "cuda"}
_FOR_MACHINE_CODE = ". Give its source, or any PTX that cuobjdump -ptx finds in it"
_MAX_STEP = 1024  # elements for one invocation


def interpretable(job: Job, language: str = "") -> KernelSource:
    """A job's kernel, which may then travel to a process with another working folder."""
    if job.kernel is not None:
        source = KernelSource(job, _LANGUAGES.get(job.kernel.suffix.lower(), ""), lines=True)
        if source.contents and not source.language:
            advice = _FOR_MACHINE_CODE * (job.kernel.suffix.lower() in (".cubin", ".fatbin"))
            raise InputError(
                f"the interpreter takes {', '.join(_LANGUAGES)} files, not {source.name}{advice}"
            )
        source.path = resolved(job.kernel)
        return source
    language = language or "glsl" * (job.setting.builtins == "nvidia")
    job.check(language or "opencl")
    source = KernelSource(job, language or "opencl", lines=True)
    if language == "cuda":
        return source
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
    """A subclass reads one kind of module. `interpreted` chooses it."""

    def __init__(self, job: Job, source: KernelSource, language: str) -> None:
        self.job, self.source = job, source
        if job.step_limit is not None and job.step_limit < 1:
            raise InputError(f"the step limit is at least 1, not {job.step_limit}")
        job.check(language)
        sources = {job.flags: source}

        def build(own: Job, defines: tuple[str, ...]) -> Signature:
            if own.flags not in sources:
                sources[own.flags] = interpretable(replace(own, kernel=source.path))
            self.job, self.source = own, sources[own.flags]
            return self._signature(defines)

        self.launcher = launcher = choose(job, language, _LIMITS, source.width, build)
        self.source = sources[launcher.job.flags]
        if launcher.step > _MAX_STEP:
            raise InputError(f"{source.name} has buffers whose items are over {_MAX_STEP} elements")
        super().__init__(launcher.job, self._describe(launcher.signature), launcher)
        if not job.interface.is_stored:  # whose constants may depend on the layout
            batch, on = launcher.block(1), self.environment(job.setting)
            self._check_setting(self.entry_point(batch.defines, batch.spec, on), on.arithmetic)
        if language == "cuda" or job.setting.builtins == "nvidia":
            self.info = replace(self.info, claims=(NVIDIA_CLAIM, *self._caveats()))

    def _caveats(self) -> list[str]:
        with contextlib.suppress(InputError):  # a stored interface may need the layout
            batch, on = self.launcher.block(1), self.environment(self.job.setting)
            return caveats_of(self.entry_point(batch.defines, batch.spec, on).code)
        return []

    def run(self, inputs: Sequence[Array], layout: Layout, *, probing: bool = True) -> Outcome:
        job = self.job
        outcome, plain = self._run(inputs, layout, job.setting, probing), job.setting.as_written()
        if not probing or plain == job.setting or not (job.kernel or job.expr):
            return outcome
        written = self._run(inputs, layout, plain, False, ONLY_ON_NVIDIA)
        return with_faults_as_written(outcome, written)

    def _run(
        self,
        inputs: Sequence[Array],
        layout: Layout,
        setting: Setting,
        probing: bool,
        advice: str = "",
    ) -> Outcome:
        job, launcher = self.job, self.launcher

        def run(trial: Trial) -> Outcome:
            # The interpreter checks every access, so the kernel never gets to see a guard band.
            def execute(batch: Batch, buffers: list[Array]) -> list[KernelFault]:
                def watched(memory: Sequence[Array], watcher: Watcher | None) -> list[KernelFault]:
                    return self.execute(batch, memory, on, watcher)

                buffers = [x[GUARD:-GUARD] for x in buffers]
                if probing and batch.in_place and batch.count <= MOST_WATCHED:
                    return run_watching_for_races(watched, batch, buffers, job.output.size)
                return watched(buffers, None)

            on = self.environment(setting, trial)
            return GuardedKernel(execute, job, launcher).run(inputs, layout, probing=probing)

        step = launcher.step if launcher.is_in_order and layout.is_dense else None
        return run_marking_undefined(run, job, inputs, layout, step, advice)

    def environment(self, setting: Setting, trial: Trial | None = None) -> Environment:
        """What the kernel is run on."""
        return setting.environment(trial)

    @abstractmethod
    def entry_point(
        self, defines: tuple[str, ...], spec: tuple[tuple[int, str], ...], on: Environment
    ) -> EntryPoint:
        """The kernel in the IR, with an interface's macros and these specialization constants."""

    @abstractmethod
    def _signature(self, defines: tuple[str, ...]) -> Signature: ...

    @abstractmethod
    def _describe(self, signature: Signature) -> DeviceInfo: ...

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
        made = launches_of(entry, self.job, batch, buffers, on, step, is_linear, watcher, skip)
        return [fault for each, launch in made for fault in each.run(launch)]

    def _check_setting(self, entry: EntryPoint, arithmetic: Arithmetic) -> None:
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
