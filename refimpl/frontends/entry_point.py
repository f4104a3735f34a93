"""A kernel in the IR, ready to run, whichever language it came from."""

import difflib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from refimpl.errors import InputError
from refimpl.frontends.supplied import Supplied
from refimpl.ir.evaluators.numpy.launch import Launch
from refimpl.ir.evaluators.numpy.machine import Executable
from refimpl.ir.routine import DType, Routine
from refimpl.layout import Triple
from refimpl.ops.catalogue.library import SUPPLIED
from refimpl.outcome import KernelFault

_MOST_LISTED = 8


@dataclass(frozen=True)
class Slot:
    """A kernel's argument or a shader's binding. `dtype` is None for structs and images."""

    is_buffer: bool
    dtype: DType | None
    width: int = 1  # the room that an element takes, in scalars


@dataclass(frozen=True, kw_only=True)
class EntryPoint:
    """What every front end of kernels gives.

    `slots` has each argument or binding by its number. The code finds a buffer's elements in the
    segment whose key is that number, and an argument's own bytes under `parameter_key`.
    """

    name: str
    slots: Mapping[int, Slot]
    code: Routine
    remake: Callable[[Supplied], "EntryPoint"]
    required_size: Triple | None = None  # of a work-group: reqd_work_group_size, or PTX's .reqntid
    is_shader: bool = False
    is_function: bool = False
    float_controls: tuple[tuple[str, str], ...] = ()  # as in DeviceInfo
    _variants: dict[Supplied, "EntryPoint"] = field(default_factory=dict)

    def given(self, supplied: Supplied) -> "EntryPoint":
        """The same kernel, for launches that pass null pointers, constant memory or images."""
        supplied = supplied._replace(nulls=supplied.nulls.intersection(self.slots))
        if not any(supplied):
            return self
        if supplied not in self._variants:
            self._variants[supplied] = self.remake(supplied)
        return self._variants[supplied]

    @cached_property
    def float_types(self) -> frozenset[DType]:
        """Those that its float steps take or give."""
        steps = (each for each in self.code.operations() if each.opcode.is_step)
        used = {r for each in steps for r in (each.result, *each.operands) if r is not None}
        return frozenset(self.code.dtypes[r] for r in used if self.code.dtypes[r].kind == "f")

    @property
    def borrows_builtins(self) -> bool:
        """Whether it calls a function whose bits a real driver would choose."""
        return any(each.attributes.name in SUPPLIED for each in self.code.operations())

    @cached_property
    def _executable(self) -> Executable:
        return Executable(self.code)

    def run(self, launch: Launch) -> list[KernelFault]:
        return self._executable.run(launch)


def choose_entry(
    file: str, entry: str | None, kernels: Collection[str], others: Collection[str] = ()
) -> str:
    """The name that --entry gives, or else that of the only kernel. `others` must be asked for."""
    offered = list(dict.fromkeys([*others, *kernels]))
    if entry is None and len(kernels) == 1:
        return next(iter(kernels))
    if entry is not None and entry in offered:
        return entry
    names = list(kernels)
    if entry is not None:
        overloads = [name for name in offered if name.startswith(f"_Z{len(entry)}{entry}")]
        names = sorted(overloads, key=len) or difflib.get_close_matches(entry, offered) or names
    more = len(names) - _MOST_LISTED
    listing = ", ".join(names[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")
    problem = "several functions" if entry is None else f"no function {entry!r}"
    raise InputError(f"{file} has {problem}; choose with --entry (entry=) from: {listing}")
