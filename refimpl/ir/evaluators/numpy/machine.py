"""Running prepared code, a block of invocations at a time.

A register is an array with a lane for each invocation, or 0-D while all lanes agree. When lanes
diverge, each basic block runs on just the lanes that reached it, gathered together, and its results
are scattered back.
"""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from refimpl.arithmetic import BLOCK
from refimpl.bits import Array
from refimpl.errors import DeviceError
from refimpl.ir import flow
from refimpl.ir.code import SELF_CONTAINED, Block, Code, Kind, Operation, Register, chosen
from refimpl.ir.evaluators.numpy.faults import Faults
from refimpl.ir.evaluators.numpy.memory import Memory, private_bytes
from refimpl.models.base import Setting
from refimpl.outcome import KernelFault

DEFAULT_STEP_LIMIT = 200_000  # scalar operations and branches in one invocation
MOST_LANES = 4 * BLOCK  # an interpreted operation has more overhead to spread than a model's

_PRIVATE_BUDGET = 16 << 20  # bytes of private variables for one block of invocations
_REGISTER_BUDGET = 1 << 24  # live lanes, over all registers
_LEDGER_LENGTH = 64
_SCOUT_AT = 100  # at this fraction of the step limit
_FEW_LANES = 1024
_LANES = np.arange(MOST_LANES)

Triple = tuple[int, int, int]
Registers = dict[Register, Any]


class Watcher:
    """Sees every operation that has a result, and every branch. Values are lanes or 0-D."""

    def begin(self, code: Code) -> None:
        pass

    def operation(
        self, operation: Operation, operands: list[Array], result: Array, invocations: Array
    ) -> None:
        pass

    def branch(self, block: Block, condition: Array, invocations: Array) -> None:
        pass


@dataclass(frozen=True, kw_only=True)
class Launch:
    """`buffers` are bytes, by binding or by argument; a read-only one is an input."""

    grid: Triple
    local_size: Triple = (1, 1, 1)
    buffers: Mapping[int | str, Array]
    scalars: Mapping[int, int] = field(default_factory=dict)
    setting: Setting = field(default_factory=Setting)
    step_limit: int = DEFAULT_STEP_LIMIT
    timeout: float = math.inf
    first_invocation: int = 0  # added to the numbers in faults
    watcher: Watcher | None = None
    # To run just the end of a launch: how many invocations to skip, and the bytes that each buffer
    # lacks at its start.
    skipped: int = 0
    origins: Mapping[int | str, int] = field(default_factory=dict)


@dataclass
class _Stage:
    """A basic block, with what running it on some of the lanes needs."""

    block: Block
    steps: list[tuple[Operation, list[Register]]]  # each with the registers that die at it
    reads: set[Register]
    writes: set[Register]
    live_in: set[Register]
    targets: list[int]
    only_copies: bool


class Executable:
    def __init__(self, code: Code) -> None:
        self.code = code
        live_in = flow.liveness(code)
        numbers = {block: number for number, block in enumerate(code.blocks)}
        used = {operand for operation in code.operations() for operand in operation.operands}
        used.update(block.condition for block in code.blocks if block.condition is not None)
        self.fixed: Registers = {r: value for r, value in code.constants.items() if r in used}
        self.fixed.update({r: np.zeros((), dtype) for dtype, r in code.undefined.items()})
        lasting = {*self.fixed, *code.arguments.values()}
        self.stages, most_live = [], 1
        for block in code.blocks:
            after = flow.live_after(block, live_in)
            live = after if block.condition is None else after | {block.condition}
            live, steps, reads = set(live), [], {block.condition} - {None}
            for operation in reversed(block.operations):
                touched = {operation.result, *operation.operands}
                dying = [r for r in touched if r is not None and r not in live and r not in lasting]
                steps.append((operation, dying))
                for registers in (live, reads):
                    registers.discard(operation.result)
                    registers.update(operation.operands)
                most_live = max(most_live, len(live))
            written = {operation.result for operation in block.operations}
            self.stages.append(
                _Stage(
                    block,
                    steps[::-1],
                    {r for r in reads if r is not None},
                    {r for r in after if r in written},
                    live_in[block],
                    [numbers[target] for target in block.targets],
                    all(operation.kind is Kind.COPY for operation in block.operations),
                )
            )
        room = _PRIVATE_BUDGET // max(private_bytes(code.regions), 1)
        self.lanes = max(min(MOST_LANES, room, _REGISTER_BUDGET // most_live), 1)

    def run(self, launch: Launch) -> list[KernelFault]:
        faults, total = Faults(launch.first_invocation), math.prod(launch.grid)
        deadline = time.monotonic() + launch.timeout
        if launch.watcher:
            launch.watcher.begin(self.code)
        with np.errstate(all="ignore"):
            for first in range(launch.skipped, total, self.lanes):
                _Machine(
                    self, launch, first, min(self.lanes, total - first), faults, deadline
                ).run()
        return faults.found()


class _Machine:
    def __init__(
        self,
        executable: Executable,
        launch: Launch,
        first: int,
        count: int,
        faults: Faults,
        deadline: float,
    ) -> None:
        self.code, self.stages, self.launch = executable.code, executable.stages, launch
        self.first, self.count, self.faults, self.deadline = first, count, faults, deadline
        self.memory = Memory(
            self.code.regions, launch.buffers, launch.origins, first, count, faults
        )
        self.all_lanes = _LANES[:count]
        self.registers = dict(executable.fixed)
        for position, register in self.code.arguments.items():
            bits = np.asarray(launch.scalars[position])
            self.registers[register] = bits.astype(self.code.dtypes[register])
        self.waiting: dict[int, Array | None] = {0: None}  # a stage's lanes; None is all
        self.executable = executable
        # In place, an invocation may have overwritten its input, and so cannot be run again.
        in_place = 0 not in launch.buffers or launch.buffers[0].flags.writeable
        self.has_scouted = in_place or count < _FEW_LANES
        self.most_steps = 0
        self.steps: Any = 0
        self.ledger: list[tuple[Array | None, int]] = []

    def run(self) -> None:
        while self.waiting:
            number = min(self.waiting)
            stage, mask = self.stages[number], self.waiting.pop(number)
            if mask is not None and not self.waiting and mask.all():
                mask = None
            self._count_steps(stage, mask)
            if mask is None:
                self._execute(stage, self.registers, self.all_lanes)
                self._leave(stage, self.registers, None, None)
            else:
                # Moving values about is cheaper on all lanes than gathering them would be.
                lanes = None if stage.only_copies and not self.launch.watcher else mask.nonzero()[0]
                local = {r: _taken(self.registers[r], lanes) for r in stage.reads}
                self._execute(stage, local, self.all_lanes if lanes is None else lanes)
                for register in stage.writes:
                    self._scatter(register, local[register], mask, lanes)
                self._leave(stage, local, mask, lanes)

    def _scatter(self, register: Register, value: Any, mask: Array, lanes: Array | None) -> None:
        shared = any(register in self.stages[number].live_in for number in self.waiting)
        if lanes is not None and value.ndim:
            whole = np.zeros(self.count, value.dtype)
            if shared:
                whole[...] = self.registers[register]
            whole[lanes] = value
            value = whole
        elif shared:
            value = chosen(mask, value, self.registers[register])
        self.registers[register] = value

    def _leave(
        self, stage: _Stage, registers: Registers, mask: Array | None, lanes: Array | None
    ) -> None:
        if stage.block.condition is None:
            for target in stage.targets:
                self._send(target, mask)
            return
        condition = registers[stage.block.condition]
        if self.launch.watcher:
            invocations = self.first + (self.all_lanes if lanes is None else lanes)
            self.launch.watcher.branch(stage.block, condition, invocations)
        if condition.ndim == 0:
            self._send(stage.targets[0 if condition else 1], mask)
            return
        if lanes is not None:
            taken = np.zeros(self.count, bool)
            taken[lanes] = condition
        else:
            taken = condition if mask is None else condition & mask
        others = ~taken if mask is None else mask ^ taken
        if not taken.any():
            self._send(stage.targets[1], mask)
        elif not others.any():
            self._send(stage.targets[0], mask)
        else:
            self._send(stage.targets[0], taken)
            self._send(stage.targets[1], others)

    def _send(self, target: int, mask: Array | None) -> None:
        already = self.waiting.get(target)
        self.waiting[target] = mask if already is None or mask is None else already | mask

    def _execute(self, stage: _Stage, registers: Registers, lanes: Array) -> None:
        watcher, setting = self.launch.watcher, self.launch.setting
        for operation, dying in stage.steps:
            operands = [registers[register] for register in operation.operands]
            if operation.kind in SELF_CONTAINED:
                result = operation.evaluate(setting, operands)
            else:
                result = self._special(operation, operands, lanes)
            if operation.result is not None:
                registers[operation.result] = result
                if watcher:
                    watcher.operation(operation, operands, result, lanes + self.first)
            # Freeing at once hands the next result memory that is still in cache.
            for register in dying:
                del registers[register]

    def _special(self, operation: Operation, operands: list[Array], lanes: Array) -> Any:
        memory, site, detail = self.memory, operation.site, operation.detail
        if operation.stride:
            return self._strided(operation, operands, lanes)
        match operation.kind:
            case Kind.LOAD if operation.result is not None:
                return memory.load(operands[0], self.code.dtypes[operation.result], lanes, site)
            case Kind.STORE:
                memory.store(operands[0], operands[1], lanes, site)
            case Kind.QUERY:
                return self._query(detail[0], detail[1], lanes)
            case Kind.LENGTH:
                return memory.length(operands[0])
            case Kind.FORGET:
                memory.forget(detail, lanes)
            case Kind.IS_UNSET:
                return memory.is_unset(operands[0], detail, lanes)
            case Kind.MARK_UNSET:
                memory.mark_unset(operands[0], operands[1], detail[0], lanes, site, detail[1])
            case Kind.CHECK if operands[0].any():
                guilty = lanes[operands[0]] if operands[0].ndim else lanes
                self.faults.add(detail[0], site, guilty + self.first, detail[1])
        return None

    def _strided(self, operation: Operation, operands: list[Array], lanes: Array) -> Any:
        dtype = (
            operands[1].dtype if operation.result is None else self.code.dtypes[operation.result]
        )
        start, stride, window = int(operands[0]), operation.stride, None
        if lanes is self.all_lanes and self.launch.grid[1:] == (1, 1):
            window = self.memory.window(start + stride * self.first, stride, self.count, dtype)
        if window is not None and operation.result is not None:
            return window.copy() if window.flags.writeable else np.ascontiguousarray(window)
        if window is not None and window.flags.writeable:
            window[...] = operands[1]
            return None
        address = self._query("global_id", 0, lanes) * stride + operands[0]
        return self._special(replace(operation, stride=0), [address, *operands[1:]], lanes)

    def _query(self, name: str, axis: int, lanes: Array) -> Array:
        grid, local = self.launch.grid, self.launch.local_size

        def position(axis: int) -> Any:
            if grid[axis] == 1:
                return 0
            index = lanes + self.first
            if grid[axis] == math.prod(grid):
                return index
            return index // math.prod(grid[:axis]) % grid[axis]

        answers: dict[str, Any] = {
            "global_id": lambda: position(axis),
            "local_id": lambda: position(axis) % local[axis],
            "group_id": lambda: position(axis) // local[axis],
            "global_size": lambda: grid[axis],
            "local_size": lambda: local[axis],
            "groups": lambda: grid[axis] // local[axis],
            "global_offset": lambda: 0,
            "dimensions": lambda: 3 if grid[2] > 1 else 2 if grid[1] > 1 else 1,
            "global_index": lambda: lanes + self.first,
            "local_index": lambda: sum(
                position(n) % local[n] * math.prod(local[:n]) for n in range(3)
            ),
        }
        return np.asarray(answers[name](), np.int64).view(np.uint64)

    def _scout(self, lane: int) -> None:
        """Run one busy invocation alone, on scratch outputs: it meets the limit far sooner."""
        self.has_scouted, launch = True, self.launch
        scratch = {key: b.copy() if b.flags.writeable else b for key, b in launch.buffers.items()}
        alone = replace(launch, buffers=scratch, watcher=None)
        faults = Faults(launch.first_invocation)
        _Machine(self.executable, alone, self.first + lane, 1, faults, self.deadline).run()

    def _count_steps(self, stage: _Stage, mask: Array | None) -> None:
        """`most_steps` is a bound, made exact now and then, so the limit is for each invocation."""
        self.most_steps += len(stage.steps) + 1
        self.ledger.append((mask, len(stage.steps) + 1))
        limit = self.launch.step_limit
        if time.monotonic() > self.deadline:
            raise DeviceError(
                f"the interpreter took more than {self.launch.timeout:g} s; raise --timeout",
                "timeout",
            )
        if self.most_steps <= limit and len(self.ledger) < _LEDGER_LENGTH:
            return
        totals: dict[int, int] = {}
        for lanes, steps in self.ledger:
            totals[id(lanes)] = totals.get(id(lanes), 0) + steps
        for lanes in {id(lanes): lanes for lanes, _ in self.ledger}.values():
            self.steps = self.steps + totals[id(lanes)] * (1 if lanes is None else lanes)
        self.ledger.clear()
        self.most_steps = int(np.max(self.steps))
        if limit // _SCOUT_AT < self.most_steps <= limit and not self.has_scouted:
            self._scout(int(np.argmax(self.steps)))
        if self.most_steps > limit:
            invocation = self.launch.first_invocation + self.first + int(np.argmax(self.steps))
            block = stage.block
            site = block.operations[-1].site if block.operations else block.site
            earlier = "".join(f" Before that: {fault.message}" for fault in self.faults.found()[:1])
            raise DeviceError(
                f"invocation {invocation} passed the limit of {limit:,} steps at {site}. "
                f"Its loop may be endless; if not, raise --step-limit.{earlier}",
                "step-limit",
            )


def _taken(value: Any, lanes: Array | None) -> Any:
    return value.take(lanes) if value.ndim and lanes is not None else value
