"""What a kernel did wrong, gathered by place."""

from dataclasses import replace

import numpy as np

from refimpl.bits import Array
from refimpl.ir.routine import Site
from refimpl.outcome import KernelFault


class Faults:
    def __init__(self, first_invocation: int = 0) -> None:
        self._first = first_invocation
        self._found: dict[tuple[str, Site, str], KernelFault] = {}

    def add(
        self, kind: str, site: Site, invocations: Array, wording: str, detail: str = ""
    ) -> None:
        """`detail` is about the first of `invocations`; only the earliest one's is kept."""
        if invocations.size == 0:
            return
        invocation, key = self._first + int(np.min(invocations)), (kind, site, wording)
        message = f"{site}: invocation {invocation} {wording}{detail}."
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
