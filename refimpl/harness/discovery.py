"""Finding a driver's devices, and passing over those that cannot be used."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import NamedTuple

from refimpl.errors import DeviceError
from refimpl.harness.base import Unusable
from refimpl.harness.launch import Limits
from refimpl.harness.worker import Worker
from refimpl.outcome import DeviceInfo
from refimpl.toolchain import DEFAULT_TIMEOUT

_PACKAGES = {"opencl": "pocl-opencl-icd", "vulkan": "libvulkan1 mesa-vulkan-drivers", "c": "gcc"}
_NAMING_HINTS = {
    "rusticl": ". rusticl shows a CPU device only with RUSTICL_ENABLE=llvmpipe set "
    "(on Debian it comes with mesa-opencl-icd)",
    "pocl": ". PoCL's platform is called Portable: try opencl:portable",
    "lavapipe": ". lavapipe's device is called llvmpipe: try vulkan:llvmpipe",
}


class Connection(NamedTuple):
    """A worker with one device open. Whoever takes it must close the worker."""

    worker: Worker
    info: DeviceInfo
    limits: Limits


def connect(api: str, wanted: str | DeviceInfo) -> Connection:
    """That very device, or the first usable one whose platform or name contains the text."""
    seen: list[DeviceInfo | Unusable] = []

    def matches(device: DeviceInfo | Unusable) -> bool:
        seen.append(device)
        if not isinstance(wanted, str):
            return device == wanted
        return any(wanted.casefold() in text.casefold() for text in (device.platform, device.name))

    passed_over = []
    with closing(try_each(api, matches)) as attempts:
        for attempt in attempts:
            if isinstance(attempt, Connection):
                return attempt
            passed_over.append(f"{_title(attempt)} is unusable: {attempt.reason}")
    if passed_over:
        raise DeviceError("\n".join(passed_over), "missing")
    text = wanted if isinstance(wanted, str) else wanted.name
    message = f"no {api} device matches {text!r}. Found: {'; '.join(map(_title, seen))}"
    raise DeviceError(message + _NAMING_HINTS.get(text.casefold(), ""), "missing")


def try_each(
    api: str, matches: Callable[[DeviceInfo | Unusable], bool]
) -> Generator[Connection | Unusable, None, None]:
    """Open each device that matches, in a worker of its own, since a bad one may crash."""
    first = Worker(api)
    spare: Worker | None = first
    try:
        found = first.result(first.submit("devices"), DEFAULT_TIMEOUT, f"loading the {api} drivers")
        if not found:
            extra = ', or try the one in refimpl\'s extra: pip install ".[pocl]"' * (
                api == "opencl"
            )
            message = f"no {api} device was found. Install a driver {_on_debian(api)}{extra}"
            raise DeviceError(message, "missing")
        for index, device in enumerate(found):
            if not matches(device):
                continue
            if isinstance(device, Unusable):
                yield device
                continue
            worker, spare = spare or Worker(api), None
            try:
                limits = worker.result(worker.submit("open", index), DEFAULT_TIMEOUT, "opening it")
            except DeviceError as error:
                worker.kill()
                yield Unusable(api, device.name, device.platform, _advised(api, device, error))
            else:
                yield Connection(worker, device, limits)
    finally:
        if spare is not None:
            spare.kill()


def _title(device: DeviceInfo | Unusable) -> str:
    return f"{device.name} ({device.platform})" if device.platform else device.name


def _advised(api: str, device: DeviceInfo, error: DeviceError) -> str:
    reason = " ".join(str(error).removeprefix(f"{device.name} ").split()).rstrip(".")
    if "unknown target CPU" in reason:
        reason += ". Its compiler is older than this CPU"
    return f"{reason}. Install another driver {_on_debian(api)}"


def _on_debian(api: str) -> str:
    return f"(on Debian: apt-get install {_PACKAGES[api]})"
