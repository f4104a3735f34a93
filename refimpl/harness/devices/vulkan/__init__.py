"""The `vulkan` device. Its driver is given SPIR-V."""

from refimpl.errors import InputError
from refimpl.formats import F16
from refimpl.harness.job import Job
from refimpl.harness.reflection import reflect
from refimpl.harness.source import KernelSource
from refimpl.harness.worker.backend import BuildRequest
from refimpl.harness.worker.device import DriverDevice, Scratch
from refimpl.harness.worker.discovery import Driver

_FLOAT16 = 9  # a SPIR-V capability


class VulkanDevice(DriverDevice):
    driver = Driver("vulkan", "libvulkan1 mesa-vulkan-drivers")

    def request(
        self, job: Job, source: KernelSource, defines: tuple[str, ...], scratch: Scratch
    ) -> BuildRequest:
        shader = reflect(source.module(defines), source.name, job.entry)
        has_halves = shader.relaxed_precision or _FLOAT16 in shader.capabilities
        if job.compute is F16 and job.storage is not F16 and not has_halves:
            raise InputError(
                f"{source.name} has no mediump or float16_t arithmetic, so it cannot be computed "
                "as f16; leave out --compute"
            )
        return BuildRequest(name=source.name, code=shader.code, signature=shader)
