"""The parent's end of a worker, in which a driver's hang or crash becomes an error message."""

import contextlib
import itertools
import os
from typing import Any

from refimpl.device_kinds import DEVICE_KINDS
from refimpl.errors import DeviceError
from refimpl.harness.worker.backend import answer
from refimpl.harness.worker.memory import SharedRegion
from refimpl.process import Child, Ticket
from refimpl.toolchain import DEFAULT_TIMEOUT, ToolError


class Worker(Child):
    """One process that holds the backend of an API. Once it has ended, start another."""

    def __init__(self, api: str) -> None:
        backend = DEVICE_KINDS[api].backend
        if os.name != "posix":
            raise DeviceError(f"the {api} harness needs Linux or macOS; use WSL", "missing")
        try:
            super().__init__(backend, native=True)
        except OSError as error:
            raise DeviceError(f"cannot start a process for the driver: {error}") from error
        self._backend = backend
        self.is_taken = False  # by one program, which shares it with no other
        self.new_key = itertools.count().__next__  # for a kernel or a stream in the backend

    def send(self, method: str, *arguments: object, region: SharedRegion | None = None) -> Ticket:
        """Queue a call of the `Backend`, with the region's buffers as its last argument."""
        extents, fds = (region.extents, [region.descriptor]) if region else ((), [])
        return self.submit(answer, self._backend, method, arguments, extents, fds=fds)

    def receive(self, ticket: Ticket, timeout: float, doing: str) -> Any:
        """A call's answer. `doing` completes "the driver crashed while ..."."""
        if self.is_stopped and not ticket.done():
            raise DeviceError(f"the driver's process was stopped before {doing}")
        try:
            return self.result(ticket, timeout)
        except TimeoutError:
            advice = "If it is slow rather than stuck, raise --timeout"
            raise DeviceError(
                f"gave up after {timeout:g} s of {doing}. {advice}", "timeout"
            ) from None
        except ChildProcessError as cause:
            log = self.log.decode(errors="replace").strip()
            said = f". Its last output:\n{log}" if log else ""
            message = f"the device's process crashed ({cause}) while {doing}{said}"
            raise ToolError(message, log=log) from None

    def ask(self, method: str, *arguments: object, doing: str) -> Any:
        return self.receive(self.send(method, *arguments), DEFAULT_TIMEOUT, doing)

    def close(self) -> None:
        """Let the driver free what it holds, unless it is stuck, and end the process."""
        if self.alive:
            with contextlib.suppress(DeviceError):
                self.receive(self.send("close"), 2.0, "closing")
        self.stop()
