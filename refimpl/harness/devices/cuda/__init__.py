"""The `cuda` device: an NVIDIA GPU. Its driver gets CUDA C++ as machine code, and compiles PTX."""

import re

from refimpl.decoding import decode_text
from refimpl.errors import DeviceError
from refimpl.harness.devices.cuda.modules import architecture
from refimpl.harness.job import Job
from refimpl.harness.source import SM_90, KernelSource
from refimpl.harness.worker.backend import BuildRequest
from refimpl.harness.worker.device import DriverDevice, Scratch
from refimpl.harness.worker.discovery import Driver
from refimpl.toolchain import ToolError

_UNKNOWN_GPU = re.compile(r"(invalid value for --|Unsupported )gpu.architecture")


class CudaDevice(DriverDevice):
    driver = Driver("cuda", "nvidia-driver", has_rivals=False)

    def __init__(self, text: str = "") -> None:
        """`text` may also be a GPU's number, as in cuda:1."""
        if text.isdecimal():
            self.driver, text = self.driver._replace(number=int(text)), ""
        super().__init__(text)

    def source_of(self, job: Job) -> KernelSource:
        return KernelSource(job, "cuda", architecture=architecture(self.info))

    def request(
        self, job: Job, source: KernelSource, defines: tuple[str, ...], scratch: Scratch
    ) -> BuildRequest:
        try:
            kernel = source.ptx(defines)
        except ToolError as error:
            if not _UNKNOWN_GPU.search(error.log) or any("arch" in x for x in job.flags.options):
                raise
            if architecture(self.info) <= SM_90:
                raise DeviceError(
                    f"the CUDA compiler no longer builds for {self.info.platform}. Name an older "
                    "nvcc with --compiler, or use --device interp",
                    "missing",
                ) from None
            # The GPU is newer than the compiler, but its driver can compile older PTX.
            source = KernelSource(job, "cuda")
            kernel = source.ptx(defines)
        return BuildRequest(
            name=source.name,
            code=kernel.cubin or _as_ascii(kernel.text),
            entry=kernel.symbol,
            signature=source.ptx_signature(defines),
        )


def _as_ascii(ptx: bytes) -> bytes:
    """The driver takes nothing else, even in a comment."""
    return "\n".join(decode_text(ptx).lstrip("\ufeff").splitlines()).encode("ascii", "replace")
