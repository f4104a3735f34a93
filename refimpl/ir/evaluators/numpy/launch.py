"""What a routine is run on, and who watches."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from refimpl.arithmetic import BLOCK
from refimpl.bits import Array
from refimpl.ir.environment import Environment
from refimpl.ir.routine import BasicBlock, Operation, Routine
from refimpl.layout import Triple

DEFAULT_STEP_LIMIT = 200_000  # scalar operations and branches in one invocation
MOST_LANES = 4 * BLOCK  # an interpreted operation has more overhead to spread than a model's
MOST_COMPILED_LANES = 4 * MOST_LANES  # machine code has no temporaries to keep in the cache


class Watcher:
    """Sees every branch, and every result that is not auxiliary. Values are lanes or 0-D."""

    def begin(self, code: Routine) -> None:
        pass

    def operation(
        self, operation: Operation, operands: list[Array], result: Array, invocations: Array
    ) -> None:
        pass

    def store(self, offsets: Array, size: int, invocations: Array) -> None:
        """`size` bytes go into a buffer of elements, at each of these offsets in bytes."""

    def branch(self, block: BasicBlock, condition: Array, invocations: Array) -> None:
        pass


@dataclass(frozen=True, kw_only=True)
class Launch:
    """`buffers` are bytes, by their segments' keys. An input is read-only."""

    grid: Triple
    local_size: Triple = (1, 1, 1)
    buffers: Mapping[int | str, Array]
    in_place: bool = False  # an input is also the output
    environment: Environment
    step_limit: int = DEFAULT_STEP_LIMIT
    timeout: float = math.inf
    first_invocation: int = 0  # added to the numbers in faults
    watcher: Watcher | None = None
    # To run just the end of a launch: how many invocations to skip, and the bytes that each buffer
    # lacks at its start.
    skipped: int = 0
    origins: Mapping[int | str, int] = field(default_factory=dict)
