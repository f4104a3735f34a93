"""CUDA and PTX on the interpreter, which always computes them as an sm_90 GPU does."""

from dataclasses import replace

from refimpl.frontends.entry_point import EntryPoint
from refimpl.frontends.ptx.entry_point import prepare
from refimpl.harness.devices.interp.program import INFO, InterpProgram
from refimpl.harness.job import Job
from refimpl.harness.signature import Kind, Place, Signature
from refimpl.harness.source import KernelSource
from refimpl.ir.environment import Environment
from refimpl.ir.undefined import Trial
from refimpl.models import Setting
from refimpl.outcome import DeviceInfo


class PtxProgram(InterpProgram):
    def __init__(self, job: Job, source: KernelSource) -> None:
        self._prepared: dict[object, EntryPoint] = {}
        source.check_settings(job.named_settings)
        super().__init__(job, source, "cuda")

    def environment(self, setting: Setting, trial: Trial | None = None) -> Environment:
        """Each instruction says how it rounds and flushes, so any setting is a model's."""
        return Setting().environment(trial)

    def close(self) -> None:
        self._prepared.clear()

    def entry_point(
        self, defines: tuple[str, ...], spec: tuple[tuple[int, str], ...], on: Environment
    ) -> EntryPoint:
        if (key := (self.job.flags, defines)) not in self._prepared:
            kernel, formals = self.source.ptx(defines), self._signature(defines).at(Place.POSITION)
            pointers = [each.number for each in formals if each.kind is Kind.BUFFER]
            names = [each.name for each in formals]
            self._prepared[key] = prepare(
                kernel.module, self.source.name, kernel.symbol, pointers=pointers, names=names
            )
        return self._prepared[key]

    def _signature(self, defines: tuple[str, ...]) -> Signature:
        return self.source.ptx_signature(defines)

    def _describe(self, signature: Signature) -> DeviceInfo:
        return replace(INFO, name="PTX interpreter", version="CUDA")
