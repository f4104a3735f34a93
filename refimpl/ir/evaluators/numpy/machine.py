"""Running prepared code, a block of invocations at a time.

A register is an array with a lane for each invocation, or 0-D while all lanes agree. When lanes
diverge, each basic block runs on just the lanes that reached it, gathered together, and its results
are scattered back.
"""

import math
import time
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.errors import DeviceError
from refimpl.ir import flattening, flow, passes
from refimpl.ir.evaluators.choice import expecting
from refimpl.ir.evaluators.engines import Runner
from refimpl.ir.evaluators.numpy.faults import Faults
from refimpl.ir.evaluators.numpy.invocations import Invocations
from refimpl.ir.evaluators.numpy.launch import MOST_COMPILED_LANES, MOST_LANES, Launch, Watcher
from refimpl.ir.evaluators.numpy.memory import private_bytes
from refimpl.ir.evaluators.numpy.plan import steps_in
from refimpl.ir.evaluators.numpy.table import Evaluate, bind, chosen
from refimpl.ir.nests import Nest
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import BasicBlock, Operation, Register, Routine, address_of, locate
from refimpl.outcome import KernelFault

_PRIVATE_BUDGET = 16 << 20  # bytes of private variables for one block of invocations
_REGISTER_BUDGET = 1 << 24  # live lanes, over all registers
_LEDGER_LENGTH = 64
_SCOUT_AT = 100  # at this fraction of the step limit
_FEW_LANES = 1024
_MOSTLY = 0.5  # of the operations

Registers = dict[Register, Any]


class Executable:
    """A finished routine. Each form in which it runs is made when a launch first needs it."""

    def __init__(self, code: Routine) -> None:
        self._code = code

    def run(self, launch: Launch) -> list[KernelFault]:
        trial = launch.environment.trial
        if launch.watcher:
            return self._as_written.run(launch)
        return (self._doubting if trial and not trial.only_faults else self._trusting).run(launch)

    @cached_property
    def _as_written(self) -> "_Schedule":
        return _Schedule(self._code)

    @cached_property
    def _doubting(self) -> "_Schedule":
        return _Schedule(flattening.flattened(self._code))

    @cached_property
    def _trusting(self) -> "_Schedule":
        return _Schedule(flattening.flattened(passes.without_undefined(self._code)))


@dataclass
class _Stage:
    """A basic block, with what running it on some of the lanes needs."""

    block: BasicBlock
    steps: list[tuple[Operation, Evaluate, list[Register]]]  # with the registers that die there
    reads: set[Register]
    writes: set[Register]
    live_in: set[Register]
    targets: list[int]
    only_copies: bool
    cost: int  # toward the step limit
    stores: dict[Operation, Operation]  # by the nest whose result goes nowhere but to memory


def _bound(code: Routine, operation: Operation) -> Evaluate:
    return Runner(operation.line) if isinstance(operation, Nest) else bind(code, operation)


def _only_stores(store: Operation, nest: Operation, dying: list[Register]) -> bool:
    is_strided = store.opcode is Opcode.STORE and store.attributes.stride > 0
    return is_strided and isinstance(nest, Nest) and nest.result in set(dying) & {store.operands[1]}


class _Schedule:
    def __init__(self, code: Routine) -> None:
        self.code = code
        live_in = flow.liveness(code)
        numbers = {block: number for number, block in enumerate(code.blocks)}
        used = {operand for operation in code.operations() for operand in operation.operands}
        used.update(block.condition for block in code.blocks if block.condition is not None)
        self.fixed: Registers = {r: value for r, value in code.constants.items() if r in used}
        self.fixed.update({r: np.zeros((), dtype) for dtype, r in code.unset.items()})
        self.stages, most_live = [], 1
        for block in code.blocks:
            after = flow.live_after(block, live_in)
            live = after if block.condition is None else after | {block.condition}
            live, steps, reads = set(live), [], {block.condition} - {None}
            for operation in reversed(block.operations):
                touched = {operation.result, *operation.operands}
                dying = [
                    r for r in touched if r is not None and r not in live and r not in self.fixed
                ]
                steps.append((operation, _bound(code, operation), dying))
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
                    all(operation.opcode is Opcode.COPY for operation in block.operations),
                    1 + sum(map(steps_in, block.operations)),
                    {
                        nest: store
                        for (store, _, dying), (nest, _, _) in pairwise(steps)
                        if _only_stores(store, nest, dying)
                    },
                )
            )
        room = _PRIVATE_BUDGET // max(private_bytes(code.segments), 1)
        self._most_lanes = max(min(room, _REGISTER_BUDGET // most_live), 1)
        self._runners = [
            run for x in self.stages for _, run, _ in x.steps if isinstance(run, Runner)
        ]
        self._size = sum(len(stage.steps) for stage in self.stages) + sum(
            x.size for x in self._runners
        )

    def _lanes(self, launch: Launch) -> int:
        """How many invocations go in step. In place, that could change a result."""
        compiled = sum(each.size for each in self._runners if each.is_compiled)
        is_quick = compiled > _MOSTLY * self._size and not launch.in_place
        return min(MOST_COMPILED_LANES if is_quick else MOST_LANES, self._most_lanes)

    def run(self, launch: Launch) -> list[KernelFault]:
        faults, total = Faults(launch), math.prod(launch.grid)
        deadline = time.monotonic() + launch.timeout
        if launch.watcher:
            launch.watcher.begin(self.code)
        with np.errstate(all="ignore"), expecting(total - launch.skipped):
            first = launch.skipped
            while count := min(self._lanes(launch), max(total - first, 0)):
                _Machine(self, launch, first, count, faults, deadline).run()
                first += count
        return faults.found()


class _Machine:
    def __init__(
        self,
        schedule: _Schedule,
        launch: Launch,
        first: int,
        count: int,
        faults: Faults,
        deadline: float,
    ) -> None:
        self.code, self.stages, self.launch = schedule.code, schedule.stages, launch
        self.first, self.count, self.faults, self.deadline = first, count, faults, deadline
        self.invocations = Invocations(self.code.segments, launch, first, count, faults)
        self.all_lanes = self.invocations.all_lanes
        self.registers = dict(schedule.fixed)
        self.waiting: dict[int, Array | None] = {0: None}  # a stage's lanes; None is all
        self.schedule = schedule
        # In place, an invocation may have overwritten its input, and so cannot be run again.
        self.has_scouted = launch.in_place or count < _FEW_LANES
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
        watcher, environment = self.launch.watcher, self.launch.environment
        self.invocations.lanes = lanes
        for operation, evaluate, dying in stage.steps:
            operands = [registers[register] for register in operation.operands]
            context = environment if operation.opcode.is_self_contained else self.invocations
            if store := stage.stores.get(operation):
                address = self.schedule.fixed[store.operands[0]]
                out = self.invocations.destination(store, self.code.type_of(store), address)
                result = evaluate(context, *operands, out=out)
            else:
                result = evaluate(context, *operands)
            if operation.result is not None:
                registers[operation.result] = result
                if watcher and not operation.attributes.auxiliary:
                    watcher.operation(operation, operands, result, lanes + self.first)
            elif watcher and operation.opcode is Opcode.STORE:
                self._show_store(watcher, operands[0], operands[1], lanes + self.first)
            # Freeing at once hands the next result memory that is still in cache.
            for register in dying:
                del registers[register]

    def _show_store(self, watcher: Watcher, address: Array, value: Array, who: Array) -> None:
        number, _ = locate(int(address.flat[0]))
        if number in self.code.segments and isinstance(self.code.segments[number].key, int):
            watcher.store(address.view(np.int64) - address_of(number), value.itemsize, who)

    def _scout(self, lane: int) -> None:
        """Run one busy invocation alone, on scratch outputs: it meets the limit far sooner."""
        self.has_scouted, launch = True, self.launch
        scratch = {key: b.copy() if b.flags.writeable else b for key, b in launch.buffers.items()}
        alone = replace(launch, buffers=scratch, watcher=None)
        faults = Faults(launch)
        _Machine(self.schedule, alone, self.first + lane, 1, faults, self.deadline).run()

    def _count_steps(self, stage: _Stage, mask: Array | None) -> None:
        """`most_steps` is a bound, made exact now and then, so the limit is for each invocation."""
        self.most_steps += stage.cost
        self.ledger.append((mask, stage.cost))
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
