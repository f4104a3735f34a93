"""The ways to call a kernel, each in a module of its own."""

from refimpl.errors import unknown
from refimpl.harness.interfaces.acl import ACL
from refimpl.harness.interfaces.default import DEFAULT
from refimpl.harness.interfaces.interface import Interface
from refimpl.harness.interfaces.ncnn import NCNN

__all__ = ["CALL_FLAGS", "DEFAULT", "INTERFACES", "STORED", "Interface", "get_interface"]

INTERFACES = {each.name: each for each in (DEFAULT, NCNN, ACL)}
STORED = tuple(INTERFACES)
CALL_FLAGS = ("args", "bind", "push", "grid", "local")


def get_interface(name: str) -> Interface:
    if name not in INTERFACES:
        raise unknown("interface", name, INTERFACES)
    return INTERFACES[name]
