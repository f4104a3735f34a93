"""A fault of place, with its parts kept apart for `explain`."""

from dataclasses import dataclass

from refimpl.outcome import KernelFault


@dataclass(frozen=True)
class PlaceFault(KernelFault):
    finding: str = ""  # what was seen
    variety: str = ""  # a closer name than its kind, if there is one


def place_fault(
    kind: str, title: str, finding: str, count: int, *, variety: str = "", advice: str = ""
) -> PlaceFault:
    message = f"{title}: {finding}" + (f". {advice}" if advice else "")
    return PlaceFault(kind, message, count, finding=finding, variety=variety)
