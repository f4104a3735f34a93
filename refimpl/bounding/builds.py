"""One text of OpenCL C is different code on different devices.

Without f64, `1.0` is a float. And `#if` may test the device's version and extensions.
"""

import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from refimpl.device_kinds import DEVICE_KINDS
from refimpl.errors import RefimplError
from refimpl.harness.devices.interp.program import interpretable
from refimpl.harness.job import Job
from refimpl.harness.replay import Replay, SourceLine
from refimpl.ir.routine import Site
from refimpl.judge import Explanation
from refimpl.outcome import DeviceInfo

_WITHOUT = {
    "f64": ("-Xclang", "-cl-ext=-cl_khr_fp64,-__opencl_c_fp64"),
    "f16": ("-Ucl_khr_fp16",),
}
_OTHER_DEVICES = {
    **{f"without {name}": options for name, options in _WITHOUT.items()},
    "of OpenCL 3.0": ("-D__OPENCL_VERSION__=300",),
}
_KNOWN = (b"cl_khr_fp64", b"cl_khr_fp16", b"__OPENCL_VERSION__", b"__cplusplus")
_CONDITION = re.compile(rb"\s*#\s*(el)?if")
_OF_A_DRIVER = re.compile(rb"\b(?:cl_|__|FP_FAST_FMA)\w*")


def _with(job: Job, features: tuple[str, ...]) -> Job:
    return replace(job, flags=replace(job.flags, features=features))


def as_built_on(job: Job, device: DeviceInfo | None) -> Job:
    """A job that the interpreter compiles as that device did."""
    if device is None or device.api != "opencl" or not device.types:
        return job
    features = [x for name, own in _WITHOUT.items() if name not in device.types for x in own]
    if version := re.match(r"OpenCL (\d)\.(\d)", device.version):
        features.append(f"-D__OPENCL_VERSION__={version[1]}{version[2]}0")
    return _with(job, tuple(features))


def other_builds(replay: Replay) -> Iterator[tuple[str, Replay]]:
    """Each sort of device, as in "without f64", on which it builds and is other code."""
    if replay.language != "opencl":
        return
    seen = [_code_of(replay)]
    files = [x.read_bytes() for x in replay.job.flags.preamble] + [replay.program.source.contents]
    may_test = any(re.search(rb"#\s*(if|include)", text) for text in files)
    sorts_of_device = list(_OTHER_DEVICES) if may_test else ["without f64"]
    sizes = range(1, len(sorts_of_device) + 1)
    for sorts in (x for size in sizes for x in itertools.combinations(sorts_of_device, size)):
        job = _with(replay.job, tuple(x for sort in sorts for x in _OTHER_DEVICES[sort]))
        with suppress(RefimplError):  # such a device cannot run it at all
            other = Replay(job, interpretable(job, "opencl"), replay.inputs, replay.layout)
            if (code := _code_of(other)) not in seen:
                seen.append(code)
                yield " and ".join(sorts), other


def _code_of(replay: Replay) -> object:
    code = next(replay.launches()).route.code
    steps = [(x.opcode, x.operands, x.attributes) for x in code.operations()]
    return steps, code.dtypes, {key: x.tobytes() for key, x in code.constants.items()}


def doubts(replay: Replay, device: DeviceInfo | None) -> list[Explanation]:
    """Why a device may have run other code than the interpreter's."""
    if device and DEVICE_KINDS[device.api].interprets:
        return []
    found = list(unknown_macros(replay))
    if device is None and (other := next(other_builds(replay), None)):
        sort, _ = other
        found.append(_doubt(SourceLine(), f"the outputs may be from a device {sort}"))
    return found


def unknown_macros(replay: Replay) -> Iterator[Explanation]:
    """The lines of a kernel's own file that choose by something that only its driver knows."""
    source = replay.program.source
    text = source.contents if source.language == "opencl" and source.path else b""
    for number, line in enumerate(text.splitlines(), 1):
        for name in _OF_A_DRIVER.findall(line) if _CONDITION.match(line) else ():
            if name not in _KNOWN and not re.search(rb"define\s+" + name + rb"\b", text):
                place = replay.line_of(Site(str(source.path), number))
                yield _doubt(place, f"a driver may or may not define {name.decode()}")


def _doubt(line: SourceLine, name: str) -> Explanation:
    evidence = "so a device may build other code than the interpreter does"
    fix = "choose code by macros of your own, and write a float constant as 1.0f"
    return line.explanation("other-build", name, evidence, fix, 0)
