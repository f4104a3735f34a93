"""What a kernel did wrong, gathered by place."""

from dataclasses import replace

import numpy as np

from refimpl.bits import Array
from refimpl.ir.evaluators.numpy.launch import Launch
from refimpl.ir.routine import Site
from refimpl.outcome import KernelFault


class Faults:
    def __init__(self, launch: Launch) -> None:
        self._first, self._grid = launch.first_invocation, launch.grid
        self._found: dict[tuple[str, Site, str], KernelFault] = {}

    def add(
        self, kind: str, site: Site, invocations: Array, wording: str, detail: str = ""
    ) -> None:
        """`detail` is about the first of `invocations`; only the earliest one's is kept."""
        if invocations.size == 0:
            return
        invocation, key = self._first + int(np.min(invocations)), (kind, site, wording)
        z, y, x = np.unravel_index(invocation - self._first, self._grid[::-1])
        place = "" if self._grid[1:] == (1, 1) else f", at ({x}, {y}, {z}) in the grid,"
        message = f"{site}: invocation {invocation}{place} {wording}{detail}."
        fault = KernelFault(
            kind,
            message,
            invocations.size,
            site.file,
            site.line,
            invocation,
            topic=f"{site} {wording}",
        )
        if (known := self._found.get(key)) is not None:
            earliest = fault if invocation < (known.invocation or 0) else known
            fault = replace(earliest, count=known.count + fault.count)
        self._found[key] = fault

    def found(self) -> list[KernelFault]:
        return list(self._found.values())
