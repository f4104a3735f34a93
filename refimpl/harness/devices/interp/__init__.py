"""The `interp` device: kernels run by refimpl's own interpreter."""

from refimpl.errors import DeviceError
from refimpl.harness.device import Device
from refimpl.harness.devices.interp.program import INFO, InterpProgram, interpretable
from refimpl.harness.devices.interp.spirv import SpirvProgram
from refimpl.harness.job import Job
from refimpl.harness.source import KernelSource

_LANGUAGES = ("opencl", "glsl", "cuda")


class InterpDevice(Device):
    """`language` is that of --expr and of the harness's own kernels: opencl, glsl or cuda.

    By default it is OpenCL C, or GLSL where there is no compiler for that.
    """

    info = INFO

    def __init__(self, language: str = "") -> None:
        is_its_name = language.lower() in f"{INFO.platform} {INFO.name}".lower()
        self._language = "" if is_its_name else language.lower()
        if self._language not in ("", *_LANGUAGES):
            found = ", ".join(f"interp:{each}" for each in _LANGUAGES)
            raise DeviceError(f"no interp device matches {language!r}. Found: {found}", "missing")

    def build(self, job: Job) -> InterpProgram:
        return interpreted(job, interpretable(job, self._language))


def interpreted(job: Job, source: KernelSource) -> InterpProgram:
    if source.language != "cuda":
        return SpirvProgram(job, source)
    from refimpl.harness.devices.interp.ptx import PtxProgram

    return PtxProgram(job, source)
