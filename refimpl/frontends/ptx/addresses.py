"""Which of a kernel's parameters are pointers. PTX need not say, so their uses have to tell."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from refimpl.frontends.ptx.module import (
    DEEPEST_CALL,
    MOST_STATEMENTS,
    Address,
    Name,
    Operand,
    PtxFunction,
    PtxModule,
    Statement,
    call_parts,
    names_in,
    size_of,
)

_READS = ("ld", "ldu", "atom", "red")
_WRITES = ("st", "atom", "red")
# The operands from which a result can get an address.
_CARRIERS: dict[str, tuple[int, ...]] = {"mov": (1,), "cvta": (1,), "cvt": (1,), "sub": (1,)}
_CARRIERS |= {"mad": (3,), "add": (1, 2), "selp": (1, 2), "and": (1, 2), "or": (1, 2)}
_OF_NUMBERS = ("mul", "mad", "shl", "div", "rem", "setp", "min", "max")


class Transfer(NamedTuple):
    """A kind of load or store. Compilers write b32 for any 32 bits, which may be two f16."""

    type: str
    width: int  # 4 for .v4

    @property
    def size(self) -> int:
        return size_of(self.type) * self.width


class AddressUse(NamedTuple):
    """Neither has anything for a pointer that is not followed."""

    loads: frozenset[Transfer] = frozenset()
    stores: frozenset[Transfer] = frozenset()


def address_uses(module: PtxModule, entry: PtxFunction) -> dict[tuple[int, int], AddressUse]:
    """Each pointer, by its parameter's position and its offset in that: 0, but in a struct.

    A 64-bit parameter that is missing is a number, or is not used at all.
    """
    flows = _Flows(module, MOST_STATEMENTS * (module.inlined_size(entry) <= MOST_STATEMENTS))
    flows.follow(entry, ())
    positions = {((), each, each.name): n for n, each in enumerate(entry.parameters)}
    starts = {(positions[cell[0]], cell[1]): cell for cell in flows.cells if cell[0] in positions}
    reach = {place: flows.reached(start) for place, start in starts.items()}
    certain = {(n, 0) for n, each in enumerate(entry.parameters) if each.pointer}
    certain |= {place for place in reach if not reach[place].isdisjoint(flows.converted)}
    unlike_numbers = {place for place in reach if reach[place].isdisjoint(flows.numbers)}
    leading = {place: flows.reached(start, by_addends=False) for place, start in starts.items()}
    uses = dict.fromkeys(certain, AddressUse())
    for base, use in flows.accesses:
        # In `bytes + n`, both parameters reach the address. Compilers put the pointer first.
        places = {place for place in reach if base in reach[place]}
        for likelier in (certain, unlike_numbers, {p for p in places if base in leading[p]}):
            places = places & likelier or places
        for place in places:
            loads, stores = uses.get(place, AddressUse())
            uses[place] = AddressUse(loads | use.loads, stores | use.stores)
    return dict(sorted(uses.items()))


class _Flows:
    """Where 64-bit values go, in any order: between registers, and cells such as `[%SP+8]`."""

    def __init__(self, module: PtxModule, room: int) -> None:
        self._module, self._room = module, room  # for the statements of the functions it calls
        self._onward: dict[Hashable, set[Hashable]] = defaultdict(set)
        self._added_into: set[tuple[Hashable, Hashable]] = set()  # second operands, and their sums
        self._holders: dict[Hashable, Hashable] = {}
        self._offsets: dict[Hashable, set[int]] = defaultdict(set)
        self.accesses: set[tuple[Hashable, AddressUse]] = set()
        self.converted: set[Hashable] = set()  # by cvta
        self.numbers: set[Hashable] = set()

    @property
    def cells(self) -> list[tuple[Hashable, int]]:
        return [(holder, n) for holder, offsets in self._offsets.items() for n in offsets]

    def reached(self, start: Hashable, *, by_addends: bool = True) -> set[Hashable]:
        found, waiting = {start}, [start]
        while waiting:
            source = waiting.pop()
            new = self._onward[source] - found
            new = {each for each in new if by_addends or (source, each) not in self._added_into}
            found |= new
            waiting += new
        return found

    def follow(self, function: PtxFunction, calls: tuple[int, ...]) -> None:
        """`calls` tells this call of the function from its others."""
        for index, statement in enumerate(function.statements):
            opcode, operands = statement.opcode, statement.operands
            if opcode in (*_READS, *_WRITES):
                self._access(statement, calls)
            elif opcode == "call":
                self._call(statement, calls, (*calls, index))
            elif operands and {"u64", "s64", "b64", "wide"}.intersection(statement.modifiers):
                self._compute(opcode, operands, calls)

    def _compute(self, opcode: str, operands: tuple[Operand, ...], calls: tuple[int, ...]) -> None:
        results = _keys(operands[0], calls)
        for position, operand in enumerate(operands[1:], 1):
            sources = _keys(operand, calls)
            if position in _CARRIERS.get(opcode, ()):
                self._join(sources, results)
            elif opcode in _OF_NUMBERS and 0 not in operands:  # not a test for null
                self.numbers.update(sources)
            if opcode == "cvta":
                self.converted.update(sources)
            elif opcode == "mov":
                self._name_cells(operand, operands[0], calls)
            elif (opcode, position) == ("add", 2):
                self._added_into.update((source, each) for source in sources for each in results)

    def _name_cells(self, source: Operand, result: Operand, calls: tuple[int, ...]) -> None:
        """A struct is often read through a register that holds its parameter's address."""
        if isinstance(source, Name) and source.variable and isinstance(result, Name):
            (own,), (copy,) = _keys(source, calls), _keys(result, calls)
            if source.variable.space == "param" or own in self._holders:
                self._holders[copy] = self._holders.get(own, own)

    def _join(self, sources: Iterable[Hashable], targets: Iterable[Hashable]) -> None:
        for source in sources:
            self._onward[source].update(targets)

    def _cell(self, holder: Hashable, offset: int) -> Hashable:
        self._offsets[holder].add(offset)
        return holder, offset

    def _access(self, statement: Statement, calls: tuple[int, ...]) -> None:
        opcode, modifiers, operands = statement.opcode, statement.modifiers, statement.operands
        address = next((each for each in operands if isinstance(each, Address)), None)
        if address is None or address.base is None or len(operands) < 2 or not modifiers:
            return
        (base,) = _keys(address.base, calls)
        kinds = frozenset({Transfer(modifiers[-1], statement.width)})
        loads, stores = (kinds if opcode in each else frozenset() for each in (_READS, _WRITES))
        self.accesses.add((base, AddressUse(loads, stores)))
        if modifiers[-1] in ("u64", "s64", "b64"):
            for n, value in enumerate(_keys(operands[opcode == "st"], calls)):
                cell = self._cell(self._holders.get(base, base), address.offset + 8 * n)
                self._join(*(([value], [cell]) if opcode == "st" else ([cell], [value])))

    def _call(self, call: Statement, outer: tuple[int, ...], inner: tuple[int, ...]) -> None:
        parts = call_parts(call)
        callee = self._module.functions.get(parts[1].text) if parts else None
        if not parts or not callee or len(inner) > DEEPEST_CALL or self._room <= 0:
            return
        self._room -= len(callee.statements)
        self.follow(callee, inner)
        for actual, formal in zip(parts[2], callee.parameters, strict=False):
            for argument in _keys(actual, outer):
                self._pass(argument, (inner, formal, formal.name))
        for actual, formal in zip(parts[0], callee.results, strict=False):
            for result in _keys(actual, outer):
                self._pass((inner, formal, formal.name), result)

    def _pass(self, source: Hashable, target: Hashable) -> None:
        self._join([source], [target])
        for offset in self._offsets[source] | self._offsets[target]:
            self._join([self._cell(source, offset)], [self._cell(target, offset)])


def _keys(operand: Operand, calls: tuple[int, ...]) -> list[Hashable]:
    return [(calls, name.variable, name.text) for name in names_in(operand)]
