"""OpenCL C and GLSL on the interpreter, by way of SPIR-V."""

from dataclasses import replace

from refimpl.errors import InputError
from refimpl.formats import F16, F32, F64
from refimpl.frontends.spirv.binary import Module
from refimpl.frontends.spirv.controls import Controls
from refimpl.frontends.spirv.entry_point import SpirvEntry, overload, prepare
from refimpl.harness.devices.interp.program import INFO, InterpProgram
from refimpl.harness.interfaces import DEFAULT
from refimpl.harness.job import Job
from refimpl.harness.kernel_signature import kernel_signature
from refimpl.harness.reflection import reflect
from refimpl.harness.signature import Signature
from refimpl.harness.source import KernelSource
from refimpl.ir.environment import Environment
from refimpl.models.builtins import NOT_FOR_OPENCL
from refimpl.outcome import DeviceInfo


class SpirvProgram(InterpProgram):
    def __init__(self, job: Job, source: KernelSource) -> None:
        self._prepared: dict[object, SpirvEntry] = {}
        is_shader = source.module().is_shader if source.is_compiled else source.language == "glsl"
        self._language = "glsl" if is_shader else "opencl"
        super().__init__(job, source, self._language)

    def close(self) -> None:
        self._prepared.clear()

    def entry_point(
        self, defines: tuple[str, ...], spec: tuple[tuple[int, str], ...], on: Environment
    ) -> SpirvEntry:
        job, fuses = self.job, on.arithmetic.fuses
        halves = (job.compute if job.call.converts else job.named_compute) is F16
        halves |= job.halves_mediump
        key = (job.flags, defines, spec, fuses, on.rewrite)
        if key not in self._prepared:
            module, name = self.source.module(defines), job.entry
            # In a library, `tanh` stands for its overload, and the op's name for a missing entry.
            if name is not None or not module.entry_points:
                name = (
                    overload(module, name or job.op.name, job.storage.dtype, job.op.arity) or name
                )
            if on.rewrite:
                self._check_for_nvidia(module, name)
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

    def _check_for_nvidia(self, module: Module, entry: str | None) -> None:
        """Refuse what makes that driver compile in another way."""
        name = self.source.name
        if self._language != "glsl":
            raise InputError(f"{name} is OpenCL C. {NOT_FOR_OPENCL}")
        if entry is not None and entry not in module.entry_points:
            return
        shader = reflect(module, name, entry)
        uses = [f"declares {mode} for {type}" for mode, type in shader.float_controls]
        if uses := uses + ["has mediump values"] * shader.relaxed_precision:
            raise InputError(
                f"{name} {uses[0]}, and what NVIDIA's driver then does has not been worked out. "
                "Use --builtins exact",
                "unsupported",
            )

    def _signature(self, defines: tuple[str, ...]) -> Signature:
        job, module = self.job, self.source.module(defines)
        if self._language == "glsl" and (job.entry is None or job.entry in module.entry_points):
            return reflect(module, self.source.name, job.entry)
        entry = self.entry_point(defines, (), job.setting.environment())
        if entry.is_function:
            _check_function(job, entry)
            return replace(kernel_signature(entry), is_function=True)
        return kernel_signature(entry)

    def _describe(self, signature: Signature) -> DeviceInfo:
        job = self.job
        controls = Controls(signature.float_controls)
        declared = {fmt: controls.flushes(fmt.width) for fmt in (F16, F32, F64)}
        return replace(
            INFO,
            compute=F16.name if job.named_compute is F16 and signature.relaxed_precision else "",
            version="GLSL" if signature.language == "glsl" else "OpenCL C",
            flushes=tuple(
                fmt.name
                for fmt, does in declared.items()
                if (job.setting.flushes(fmt) if does is None else does)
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
