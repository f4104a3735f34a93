"""Finding a driver's devices, and passing over those that cannot be used."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import NamedTuple

from refimpl.errors import DeviceError
from refimpl.harness.device import Unusable
from refimpl.harness.launch import LaunchLimits
from refimpl.harness.worker.client import Worker
from refimpl.outcome import DeviceInfo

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
    limits: LaunchLimits


class Driver(NamedTuple):
    """How to reach one API's devices."""

    api: str
    packages: str  # Debian's, for a machine that has no device
    alternative: str = ""  # any other way to get one
    has_rivals: bool = True  # another driver might open a device that this one cannot
    number: int | None = None  # the only device to consider, by its place among them from 0

    def connect(self, wanted: str | DeviceInfo) -> Connection:
        """That very device, or the first usable one whose platform or name contains the text."""
        seen: list[DeviceInfo | Unusable] = []

        def matches(device: DeviceInfo | Unusable) -> bool:
            seen.append(device)
            if self.number not in (None, len(seen) - 1):
                return False
            if not isinstance(wanted, str):
                return device == wanted
            return any(
                wanted.casefold() in each.casefold() for each in (device.platform, device.name)
            )

        passed_over = []
        with closing(self.try_each(matches)) as attempts:
            for attempt in attempts:
                if isinstance(attempt, Connection):
                    return attempt
                passed_over.append(f"{_title(attempt)} is unusable: {attempt.reason}")
        if passed_over:
            raise DeviceError("\n".join(passed_over), "missing")
        if self.number is not None:
            listed = "; ".join(f"{self.api}:{n} is {each.name}" for n, each in enumerate(seen))
            raise DeviceError(f"there is no {self.api}:{self.number}. Found: {listed}", "missing")
        text = wanted if isinstance(wanted, str) else wanted.name
        message = f"no {self.api} device matches {text!r}. Found: {'; '.join(map(_title, seen))}"
        raise DeviceError(message + _NAMING_HINTS.get(text.casefold(), ""), "missing")

    def try_each(
        self, matches: Callable[[DeviceInfo | Unusable], bool]
    ) -> Generator[Connection | Unusable, None, None]:
        """Open each device that matches, in a worker of its own, since a bad one may crash."""
        api, install = self.api, f"(on Debian: apt-get install {self.packages})"
        first = Worker(api)
        spare: Worker | None = first
        try:
            found = first.ask("devices", doing=f"loading the {api} drivers")
            if not found:
                message = f"no {api} device was found. Install a driver {install}{self.alternative}"
                raise DeviceError(message, "missing")
            for index, device in enumerate(found):
                if not matches(device):
                    continue
                if isinstance(device, Unusable):
                    yield device
                    continue
                worker, spare = spare or Worker(api), None
                try:
                    limits = worker.ask("open", index, doing="opening it")
                except DeviceError as error:
                    worker.stop()
                    why = " ".join(str(error).split()).rstrip(".")
                    reason = f"{why}. Install another driver {install}" if self.has_rivals else why
                    yield Unusable(api, device.name, device.platform, reason)
                else:
                    yield Connection(worker, device, limits)
        finally:
            if spare is not None:
                spare.stop()


def _title(device: DeviceInfo | Unusable) -> str:
    return f"{device.name} ({device.platform})" if device.platform else device.name
