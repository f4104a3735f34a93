"""Following every path that an invocation may take, with the values of any `Domain`.

A lane whose branch is uncertain goes both ways, and is merged with itself where the ways meet. As
on NumPy, the earliest block that has lanes waiting always runs next.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from refimpl.bits import Array
from refimpl.errors import DeviceError
from refimpl.ir import flow, passes
from refimpl.ir.evaluators.numpy.faults import Faults
from refimpl.ir.evaluators.numpy.invocations import Invocations
from refimpl.ir.evaluators.numpy.launch import Launch
from refimpl.ir.evaluators.numpy.table import TABLE
from refimpl.ir.evaluators.paths.cells import NOWHERE, Cell, CellTable
from refimpl.ir.evaluators.paths.domain import Domain, Lanes, taken
from refimpl.ir.opcodes import COMPARISONS, PLAIN, Opcode
from refimpl.ir.routine import (
    U64,
    BasicBlock,
    DType,
    Operation,
    Register,
    Routine,
    Site,
    address_of,
)

MOST_SPLITS = 4  # of one lane, each of which doubles the work
_UNCERTAIN_ROUND = 500  # steps; such a loop seldom ends, and each round splits and merges lanes
_SCOUT_AT = 100  # at this fraction of the step limit
# These only find faults, which a run on bits does.
_CHECKS = (Opcode.CHECK, Opcode.MARK_UNSET, Opcode.FORGET)


@lru_cache(1 << 10)
def cast_at(site: Site) -> Operation:
    """What a load or a store does to a value of another type. It is the same one in every run."""
    return Operation(Opcode.BITCAST, (), None, PLAIN, site)


class Route:
    """A routine, made ready to be walked."""

    def __init__(self, code: Routine) -> None:
        self.code = flow.copied(code)
        for block in self.code.blocks:
            block.operations = [each for each in block.operations if each.opcode not in _CHECKS]
        passes.remove_dead(self.code)
        self.live_in = flow.liveness(self.code)
        self.numbers = {block: number for number, block in enumerate(self.code.blocks)}
        self.fixed = code.constants | {r: np.zeros((), dtype) for dtype, r in code.unset.items()}


class Stored(NamedTuple):
    """What one cell of a buffer holds at the end, in the lanes that have it."""

    cell: Cell
    origins: Array
    value: Lanes


@dataclass
class _Path:
    lanes: Array  # ascending
    values: dict[Register | Cell, Lanes]

    def take(self, at: Array) -> "_Path":
        return _Path(self.lanes[at], {key: taken(x, at) for key, x in self.values.items()})


class Walk:
    """One run. It has a lane for each of `invocations`, which may repeat.

    A lane whose uncertain loop passes the step limit is an error, unless the run `gives_up` on it.
    """

    def __init__(
        self,
        route: Route,
        launch: Launch,
        domain: Domain,
        invocations: Array,
        gives_up: bool = False,
    ) -> None:
        self._route, self._launch, self._domain = route, launch, domain
        self._code, self._invocations, count = route.code, invocations, invocations.size
        self._reader = Invocations(self._code.segments, launch, 0, 0, Faults(launch))
        self._cells = CellTable(self._code.segments, launch, count)
        self._origins = np.arange(count)
        self._splits, self._steps = np.zeros((2, count), np.int64)
        self._waiting = {0: _Path(np.arange(count), {})}
        self._gives_up, self._has_scouted = gives_up, gives_up or count == 1
        self._doubted: dict[BasicBlock, Array] = {}  # how often each first lane went both ways
        # Each access or loop that could not be followed, with the first lanes that it spoils.
        self.astray: list[tuple[Operation, Array]] = []

    @np.errstate(all="ignore")
    def run(self) -> list[Stored]:
        blocks, deadline = self._code.blocks, time.monotonic() + self._launch.timeout
        while (number := min(self._waiting, default=len(blocks))) < len(blocks):
            if time.monotonic() > deadline:
                message = f"the interpreter took more than {self._launch.timeout:g} s"
                raise DeviceError(
                    f"{message}, at {blocks[number].site}; raise --timeout", "timeout"
                )
            path = self._within_the_limit(blocks[number], self._waiting.pop(number))
            if not path.lanes.size:
                continue
            for operation in blocks[number].operations:
                path = self._execute(operation, path)
            self._leave(blocks[number], path)
        return list(self._stored(self._waiting[number])) if self._waiting else []

    def _stored(self, path: _Path) -> Iterator[Stored]:
        origins = self._origins[path.lanes]
        for cell in self._cells.of_buffers():
            at = np.flatnonzero(cell.offsets[origins] != NOWHERE)
            yield Stored(cell, origins[at], taken(path.values[cell], at))

    def _value(self, register: Register, path: _Path) -> Lanes:
        return path.values[register] if register in path.values else self._route.fixed[register]

    def _execute(self, operation: Operation, path: _Path) -> _Path:
        opcode, dtype = operation.opcode, self._code.type_of(operation)
        if opcode in COMPARISONS:
            path = self._split_at(operation, path)
        operands = [self._value(register, path) for register in operation.operands]
        origins = self._origins[path.lanes]
        if operation.result is None:
            self._store(operation, dtype, path, *operands)
        elif opcode is Opcode.COPY:
            path.values[operation.result] = operands[0]
        elif opcode is Opcode.LOAD:
            path.values[operation.result] = self._load(operation, dtype, path, *operands)
        elif not opcode.is_self_contained:
            self._reader.lanes = self._invocations[origins]
            path.values[operation.result] = TABLE[opcode](self._reader, operation, dtype, *operands)
        else:
            result = self._domain.apply(operation, dtype, origins, *operands)
            path.values[operation.result] = result
            if halves := self._domain.halves(operation, result):
                return self._split(path, operation.result, *halves)
        return path

    def _split_at(self, comparison: Operation, path: _Path) -> _Path:
        """So that a branch that guards against a value does not get it."""
        for x, y in (comparison.operands, comparison.operands[::-1]) * 2:
            sides = self._domain.sides(comparison, self._value(x, path), self._value(y, path))
            path = self._split(path, x, *sides) if sides else path
        return path

    def _split(
        self, path: _Path, register: Register, where: Array, first: Lanes, second: Lanes
    ) -> _Path:
        """Those lanes take the first value, and a new copy of each takes the second."""
        where = where & (self._splits[path.lanes] < MOST_SPLITS)
        copied, count = path.lanes[where], path.lanes.size
        at = np.concatenate([np.arange(count), np.flatnonzero(where)])
        self._splits[copied] += 1
        both, is_new = path.take(at), np.arange(at.size) >= count
        both.lanes[count:] = np.arange(copied.size) + self._origins.size
        self._origins, self._splits, self._steps = (
            np.concatenate([x, x[copied]]) for x in (self._origins, self._splits, self._steps)
        )
        case = self._domain.merged(taken(first, at), ~is_new, taken(second, at), is_new)
        case = self._put(case, where[at], both.values[register])
        both.values |= {key: case for key, x in path.values.items() if x is path.values[register]}
        return both

    def _put(self, value: Lanes, where: Array, otherwise: Lanes) -> Lanes:
        return value if where.all() else self._domain.merged(value, where, otherwise, ~where)

    def _address(self, operation: Operation, path: _Path, value: Lanes) -> Array:
        address, is_uncertain = self._domain.address(value)
        self._go_astray(operation, path, is_uncertain)
        return np.broadcast_to(address, path.lanes.shape)

    def _go_astray(self, operation: Operation, path: _Path, where: Array) -> None:
        if where.any():
            lanes = path.lanes[np.broadcast_to(where, path.lanes.shape)]
            self.astray.append((operation, self._origins[lanes]))

    def _as_type(self, value: Lanes, have: DType, want: DType, site: Site, path: _Path) -> Lanes:
        if have == want:
            return value
        return self._domain.apply(cast_at(site), want, self._origins[path.lanes], value)

    def _at_launch(self, segment: int, offsets: Array, dtype: DType) -> Lanes:
        """What was there before any store."""
        if (place := self._code.segments[segment]).is_private:
            return np.zeros((), dtype)
        self._reader.lanes = np.zeros(offsets.size, np.intp)
        load = Operation(Opcode.LOAD, (), None, PLAIN, Site())
        address = np.maximum(offsets, 0).astype(U64) + np.uint64(address_of(segment))
        if isinstance(place.key, int):
            return self._domain.element(self._reader.load(load, dtype, address))
        is_one = (address == address[0]).all()
        return self._reader.load(load, dtype, np.asarray(address[0]) if is_one else address)

    def _held(self, key: Register | Cell, path: _Path) -> Lanes:
        if key in path.values or not isinstance(key, Cell):
            return path.values[key]
        return self._at_launch(key.segment, key.offsets[self._origins[path.lanes]], key.dtype)

    def _load(self, load: Operation, dtype: DType, path: _Path, address: Lanes) -> Lanes:
        value, origins = np.zeros((), dtype), self._origins[path.lanes]
        places = self._cells.places(self._address(load, path, address), dtype.itemsize)
        for segment, offsets in places:
            value = self._put(self._at_launch(segment, offsets, dtype), offsets != NOWHERE, value)
            found, across = self._cells.find(segment, offsets, dtype, origins)
            self._go_astray(load, path, across)
            for cell, where in found:
                held = self._as_type(self._held(cell, path), cell.dtype, dtype, load.site, path)
                value = self._put(held, where, value)
        return value

    def _store(
        self, store: Operation, dtype: DType, path: _Path, address: Lanes, value: Lanes
    ) -> None:
        origins = self._origins[path.lanes]
        places = self._cells.places(self._address(store, path, address), dtype.itemsize)
        for segment, offsets in places:
            found, across = self._cells.find(segment, offsets, dtype, origins)
            self._go_astray(store, path, across)
            for _, where in found:
                offsets[where] = NOWHERE
            found += self._cells.make(segment, offsets, dtype, origins, store)
            for cell, where in found:
                new = self._as_type(value, dtype, cell.dtype, store.site, path)
                path.values[cell] = self._put(new, where, self._held(cell, path))

    def _leave(self, block: BasicBlock, path: _Path) -> None:
        if block.condition is None:
            self._send(block.targets[0] if block.targets else None, path, np.ones(1, bool))
            return
        ways = self._domain.ways(self._value(block.condition, path))
        if (both := ways[0] & ways[1]).any():
            lanes = path.lanes[np.broadcast_to(both, path.lanes.shape)]
            times = self._doubted.setdefault(block, np.zeros(self._invocations.size, np.int64))
            self._steps[lanes] += _UNCERTAIN_ROUND * (times[self._origins[lanes]] > 0)
            times[self._origins[lanes]] += 1
        for target, goes in zip(block.targets, ways, strict=True):
            if goes.any():
                self._send(target, path, goes)

    def _send(self, target: BasicBlock | None, path: _Path, goes: Array) -> None:
        """With no target, to the end of the kernel."""
        live = self._route.live_in[target] if target else ()
        values = {key: x for key, x in path.values.items() if key in live or isinstance(key, Cell)}
        path = _Path(path.lanes, values)
        if not goes.all():
            path = path.take(np.flatnonzero(goes))
        number = self._route.numbers[target] if target else len(self._code.blocks)
        other = self._waiting.get(number)
        self._waiting[number] = path if other is None else self._joined(other, path)

    def _joined(self, *paths: _Path) -> _Path:
        lanes = np.union1d(paths[0].lanes, paths[1].lanes)
        places = [np.minimum(each.lanes.searchsorted(lanes), each.lanes.size - 1) for each in paths]
        has = [each.lanes[at] == lanes for each, at in zip(paths, places, strict=True)]
        values = {}
        for key in paths[0].values | paths[1].values:
            first, second = (
                taken(self._held(key, x), at) for x, at in zip(paths, places, strict=True)
            )
            is_same = first is second
            values[key] = first if is_same else self._domain.merged(first, has[0], second, has[1])
        return _Path(lanes, values)

    def _within_the_limit(self, block: BasicBlock, path: _Path) -> _Path:
        """The lanes that may go on into a block."""
        self._steps[path.lanes] += 1 + len(block.operations)
        steps, limit = self._steps[path.lanes], self._launch.step_limit
        origin = int(self._origins[path.lanes[steps.argmax()]])
        loop = next((x for x in reversed(self._doubted) if self._doubted[x][origin] > 1), None)
        if steps.max() > limit and loop is not None and self._gives_up:
            if block not in self._doubted:  # the ways that left the loop go on to their stores
                return path
            branch = Operation(Opcode.SELECT, (), None, PLAIN, loop.site)
            self._go_astray(branch, path, steps > limit)
            return path.take(np.flatnonzero(steps <= limit))
        if steps.max() > limit:
            site = block.operations[-1].site if block.operations else block.site
            where = f"at {site}. Its loop may be endless; if not, raise --step-limit"
            if loop is not None:
                where = (
                    f"in the loop at {loop.site}, whose count is uncertain. Each round that may be "
                    f"the last counts as {_UNCERTAIN_ROUND} steps. Give the loop a fixed limit, "
                    "choose inputs with --range, or raise --step-limit"
                )
            number = self._launch.first_invocation + int(self._invocations[origin])
            raise DeviceError(
                f"invocation {number} passed the limit of {limit:,} steps {where}.", "step-limit"
            )
        if steps.max() > limit // _SCOUT_AT and not self._has_scouted:
            self._has_scouted = True  # alone, a busy invocation meets the limit far sooner
            alone = self._domain.alone(origin), self._invocations[[origin]]
            Walk(self._route, self._launch, *alone).run()
        return path
