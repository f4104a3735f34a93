"""The parent's end of a stream: slots of shared memory, which a worker fills with outputs."""

from collections.abc import Callable
from typing import Any

from refimpl.bits import Array
from refimpl.harness.job import Job
from refimpl.harness.launch import GUARD, Batch
from refimpl.harness.worker.client import Worker
from refimpl.harness.worker.feeding import TWIST, written
from refimpl.harness.worker.memory import SharedRegion
from refimpl.process import Ticket

# Waits for a worker's answer. It is told what the worker is doing, and on which batch if any.
Receive = Callable[[Worker, Ticket, str, Batch | None], Any]


class Ring:
    """For one batch of the kernel that has this key in the worker."""

    def __init__(
        self, worker: Worker, kernel: int, job: Job, batch: Batch, slots: int, receive: Receive
    ) -> None:
        self._worker, self._batch, self._fmt, self._receive = worker, batch, job.output, receive
        formats = [job.storage, *[job.output] * slots]
        self._region = SharedRegion.create([2 * GUARD + fmt.size * batch.length for fmt in formats])
        self.path, self._key = self._region.path, worker.new_key()
        trusted = job.kernel is None and job.expr is None
        request = (self._key, kernel, batch, job.output, trusted)
        try:
            ticket = worker.send("open_stream", *request, region=self._region)
            self._needs_search = receive(worker, ticket, "preparing to run", None)
        except BaseException:
            self.close()
            raise
        self._needs_search &= not (trusted and job.output.size < 4)  # these often equal a poison

    def feed(self, start: int, slot: int) -> Callable[[], Array | None]:
        """Queue a launch. What this returns waits for it, and gives its outputs if intact."""
        ticket = self._send(start, slot)

        def intact() -> Array | None:
            if not self._answer(ticket):
                return None
            if not self._needs_search:
                return self.output(slot)
            return written(self.output(slot), lambda: self._answer(self._send(start, slot, TWIST)))

        return intact

    def output(self, slot: int) -> Array:
        return self._region.buffers[1 + slot][GUARD:].view(self._fmt.dtype)[: self._batch.count]

    def offset(self, slot: int) -> int:
        """Of the slot's outputs, in the file at `path`."""
        return self._region.extents[1 + slot][0] + GUARD

    def close(self) -> None:
        self._worker.send("release", self._key)

    def _send(self, start: int, slot: int, *twist: int) -> Ticket:
        return self._worker.send("feed", self._key, start % 2**32, slot, *twist)

    def _answer(self, ticket: Ticket) -> bool:
        return bool(self._receive(self._worker, ticket, "running", self._batch))
