"""The `cuda` device: an NVIDIA GPU, for CUDA C++ and PTX."""

from refimpl.harness.job import Job
from refimpl.harness.source import KernelSource
from refimpl.harness.worker.backend import BuildRequest
from refimpl.harness.worker.device import DriverDevice, Scratch
from refimpl.harness.worker.discovery import Driver


class CudaDevice(DriverDevice):
    driver = Driver("cuda", "nvidia-driver")

    def __init__(self, text: str = "") -> None:
        """`text` may also be a GPU's number, as in cuda:1."""
        if text.isdecimal():
            self.driver, text = self.driver._replace(number=int(text)), ""
        super().__init__(text)

    def request(
        self, job: Job, source: KernelSource, defines: tuple[str, ...], scratch: Scratch
    ) -> BuildRequest:
        return BuildRequest(name=source.name, code=source.binary(defines), entry=job.entry)
