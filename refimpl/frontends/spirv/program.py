"""The old names, until the harness takes the new ones."""

from refimpl.frontends.spirv.entry_point import EntryPoint as Program
from refimpl.frontends.spirv.entry_point import Slot, overload, prepare

__all__ = ["Program", "Slot", "overload", "prepare"]
