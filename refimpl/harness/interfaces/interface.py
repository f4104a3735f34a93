"""An interface as data, and the one way in which its argument list becomes launches."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from refimpl.errors import InputError
from refimpl.formats import Format
from refimpl.harness.launch import GUARD, Batch, Dispatch, LaunchLimits, Pointer
from refimpl.harness.signature import Place, Signature
from refimpl.layout import Layout, Triple
from refimpl.ops import Call
from refimpl.toolchain import Flags

# Sources that mean the same in every interface. Any other is a number that its grid supplies.
OPERANDS = "*operands"  # a buffer for each of the op's operands, in turn
OUT = "out"
COUNT = "n"


class Argument(NamedTuple):
    """One thing that is passed. Those of one place are numbered in order, from 0."""

    place: Place
    # A number's type. A buffer has one only if the kernel's pointer is not to its elements.
    type: type[np.integer[Any]] | None
    source: str


@dataclass(frozen=True, kw_only=True)
class Interface:
    name: str
    # The lists that a kernel may take. One that does not say what it takes gets the first.
    arguments: tuple[tuple[Argument, ...], ...]
    grid: Callable[["Launcher", Layout], Iterator[Batch]]  # covers a whole buffer
    # Covers at least that many consecutive elements in one batch, for a kernel used as a model.
    block: Callable[["Launcher", int], Iterator[Batch]]
    # Macros, as NAME=VALUE. A kernel that has them is built only once the layout is known.
    defines: Callable[[Call, Layout], tuple[str, ...]] | None = None
    # For errors: what it passes by position and as push constants; how others suggest it.
    wording: Mapping[Place, str] = field(default_factory=dict, compare=False)
    suggestion: str = ""

    language: str | None = None  # if it is only for users' kernels in that one
    is_unary: bool = False
    is_flat: bool = False  # invocations take the buffer in order, whatever its shape or length
    in_place: bool = False  # whatever the layout says
    vector_bytes: int | None = None  # if it has each invocation take a vector, so rows have tails
    composes_formulas: bool = False  # its kernels write ops such as sinh in terms of built-ins
    model: str | None = None  # the model whose thresholds and layout the default inputs follow
    default_layout: Callable[[Format, int], Layout] | None = None  # for a type and a --width

    def layout_for(self, call: Call, width: int) -> Layout | None:
        return self.default_layout(call.storage, width) if self.default_layout else None

    def overridden(self, flags: Mapping[str, str]) -> "Interface":
        if flags:
            raise InputError(f"--{min(flags)} is not supported")
        return self

    def macros(self, call: Call, layout: Layout, flags: Flags) -> tuple[str, ...]:
        """Its macros for this layout, except any that the user defines."""
        given = {define.partition("=")[0] for define in flags.defines}
        own = self.defines(call, layout) if self.defines else ()
        return tuple(define for define in own if define.partition("=")[0] not in given)


@dataclass(frozen=True, kw_only=True)
class Launcher:
    """A built kernel, with the list of its interface that fits it. `matching.match` makes one."""

    file: str  # for messages
    call: Call
    flags: Flags
    spec: tuple[tuple[int, str], ...]
    interface: Interface
    arguments: tuple[Argument, ...]  # with each operand by its name
    signature: Signature
    limits: LaunchLimits
    local_size: Triple | None  # after specialization
    step: int  # elements that one invocation handles
    whole_steps: bool  # it has pointers to vectors, so it cannot stop inside one
    filled: int | None  # the lanes in use, where the rest of each buffer item is padding

    @property
    def group(self) -> int:
        """The elements that one row of a work-group handles."""
        return self.step * (self.local_size or (1,))[0]

    @property
    def room(self) -> int:
        """The most elements that a batch may have."""
        room = self.limits.buffer_bytes - 2 * GUARD
        size = max(self.call.storage.size, self.call.output.size)
        return min(room, self.signature.constant_bytes or room) // size

    def takes(self, source: str) -> bool:
        return any(argument.source == source for argument in self.arguments)

    def plan(self, layout: Layout) -> Iterator[Batch]:
        """The batches that run the kernel over a whole buffer."""
        self._check_padding_lanes(layout)
        if layout.operands and not self.interface.is_flat:
            raise InputError(
                f"--interface {self.interface.name} gives the input and the output one layout; "
                "leave out the input's own, or use the default interface"
            )
        defines = self.interface.macros(self.call, layout, self.flags)
        return (replace(batch, defines=defines) for batch in self.interface.grid(self, layout))

    def bind(self, dispatch: Dispatch, in_place: bool, /, **numbers: int) -> Dispatch:
        """The dispatch with every argument in its place, given the values of the sources."""
        names = (*self.call.op.operands, OUT)
        buffers = {name: index - in_place for index, name in enumerate(names)}
        if in_place:
            buffers[names[0]] = buffers[OUT]
        passed: list[Any] = []
        push = b""
        for place, type, source in self.arguments:
            if source in buffers:
                passed.append(Pointer(buffers[source]))
            elif place is Place.PUSH:
                push += np.array(numbers[source], type).tobytes()
            else:
                passed.append(np.dtype(type).type(numbers[source]))
        return replace(dispatch, arguments=tuple(passed), push=push)

    def _check_padding_lanes(self, layout: Layout) -> None:
        """A float3 takes the room of four floats. Only a layout with gaps there suits it."""
        filled, step = self.filled, self.step
        *outer, inner = layout.strides
        is_aligned = not any(n % step for n in (*outer, layout.offset))
        if filled is None or (layout.row == filled and inner == 1 and is_aligned):
            return
        lanes = f"lane {filled} is" if filled == step - 1 else f"lanes {filled} to {step - 1} are"
        raise InputError(
            f"each item of {self.file}'s buffers takes the room of {step} elements but holds "
            f"{filled}: counting from 0, {lanes} padding. Leave gaps there, as with "
            f"--shape {-(-layout.count // filled)},{filled} --strides {step},1 --padding ignore"
        )
