"""Where variables live. All state spaces share one range of addresses, each in a window of it."""

import math
from collections.abc import Iterator

import numpy as np

from refimpl.bits import Array
from refimpl.frontends.ptx.builder import PtxBuilder
from refimpl.frontends.ptx.datatypes import literal_bits, type_named
from refimpl.frontends.ptx.module import FloatLiteral, Group, Name, Operand, Variable, size_of
from refimpl.frontends.ptx.refusals import SHARED_MEMORY, TEXTURES, UnsupportedFamily
from refimpl.ir.errors import Malformed, Unsupported
from refimpl.ir.expression import Expr
from refimpl.ir.opcodes import PLAIN, Opcode
from refimpl.ir.routine import (
    SEGMENT_SHIFT,
    U64,
    BasicBlock,
    Operation,
    Routine,
    Segment,
    address_of,
)

_WINDOWS = ("global", "param", "const", "local", "shared")
_WINDOW = 1 << 17  # segments; the builder's budget keeps them fewer
_MOST_LOCAL = 512 << 10  # bytes for a thread, as on the GPU
_MOST_IN_TABLES = 64 << 20


def is_in(space: str, address: Expr) -> Expr:
    """A kernel's parameters lie within global memory."""
    first = 1 + _WINDOWS.index(space) * _WINDOW
    return (address >> SEGMENT_SHIFT) - first < _WINDOW * (2 if space == "global" else 1)


class Spaces:
    def __init__(self, build: PtxBuilder) -> None:
        self._build = build
        self._counts = dict.fromkeys(_WINDOWS, 0)
        self._local_bytes = self._table_bytes = 0
        self._tables: dict[Variable, int] = {}
        self._unfilled: list[tuple[Variable, Array]] = []

    def allocate(self, space: str, segment: Segment) -> int:
        """A new segment's address."""
        self._build.spend(8)
        number = _WINDOWS.index(space) * _WINDOW + self._counts[space]
        self._counts[space] += 1
        self._build.code.segments[number] = segment
        return address_of(number)

    def private(self, variable: Variable, prologue: BasicBlock) -> int:
        """Memory of each thread's own, which is uninitialised whenever `prologue` has run."""
        self._local_bytes += variable.size
        if self._local_bytes > _MOST_LOCAL:
            raise Unsupported(f"over {_MOST_LOCAL >> 10} KiB of local memory, with {variable.name}")
        is_depot = variable.name.startswith("__local_depot")  # where compilers put all of it
        name = "its local memory" if is_depot else f"the variable {variable.name}"
        address = self.allocate("local", Segment(name, variable.size))
        operands, hidden = (
            (self._build.code.constant(address, U64),),
            PLAIN._replace(auxiliary=True),
        )
        prologue.operations.append(
            Operation(Opcode.FORGET, operands, None, hidden, self._build.site)
        )
        return address

    def table(self, variable: Variable) -> int:
        """A variable of the module. The tables that it points to are made with it."""
        address = self._placed(variable)
        while self._unfilled:
            self._fill(*self._unfilled.pop())
        return address

    def _placed(self, variable: Variable) -> int:
        if variable in self._tables:
            return self._tables[variable]
        name = f"the .{variable.space} variable {variable.name}"
        if variable.space == "shared":
            raise UnsupportedFamily(name, SHARED_MEMORY)
        if variable.type.endswith("ref") or variable.space == "tex":
            raise UnsupportedFamily(name, TEXTURES)
        if variable.is_extern or variable.space not in ("global", "const"):
            raise Unsupported(f"{name}, which the file does not define")
        size = math.prod(_shape(variable)) * size_of(variable.type)
        self._table_bytes += size
        if self._table_bytes > _MOST_IN_TABLES:
            raise Unsupported(f"over {_MOST_IN_TABLES >> 20} MiB of tables, with {name}")
        data = np.zeros(size, np.uint8)
        self._unfilled.append((variable, data))
        self._tables[variable] = self.allocate(variable.space, Segment(name, size, data))
        return self._tables[variable]

    def _fill(self, variable: Variable, data: Array) -> None:
        if variable.initialiser is None:
            return
        if variable.type in ("b128", "pred"):
            raise Unsupported(f"an initialiser of type .{variable.type}, for {variable.name}")
        type = type_named(variable.type)
        elements = data.view(f"u{type.size}")
        try:
            for index, value in _elements(variable.initialiser, _shape(variable), 0):
                literal = self._address(value) if isinstance(value, Name) else value
                elements[index] = literal_bits(literal, type)
        except Malformed as error:
            place = f"the initialiser of {variable.name}, on line {variable.line}"
            raise Malformed(f"in {place}, {error}") from None

    def _address(self, name: Name) -> int:
        """A function's is null: a call through it is refused."""
        address = self._placed(name.variable) + name.offset if name.variable else 0
        return address if name.byte is None else address >> 8 * name.byte & 255


def stores_to_tables(code: Routine) -> Iterator[tuple[Operation, Segment]]:
    """Those whose address is plainly worked out from that of a module's variable."""
    places = ((register, code.place_of(register)) for register in code.constants)
    targets = {register: code.segments[at[0]] for register, at in places if at}
    tables = {register: each for register, each in targets.items() if each.data is not None}
    for operation in code.operations():
        table = next((tables[each] for each in operation.operands if each in tables), None)
        if operation.opcode is Opcode.STORE and operation.operands[0] in tables:
            yield operation, tables[operation.operands[0]]
        elif table and operation.opcode is Opcode.IADD and operation.result is not None:
            tables[operation.result] = table


def _shape(variable: Variable) -> tuple[int, ...]:
    shape, given = variable.shape, variable.initialiser
    if shape[:1] == (0,) and isinstance(given, Group):
        shape = (len(given.items), *shape[1:])
    return shape + (variable.width,) * (variable.width > 1)


def _elements(
    given: Operand, shape: tuple[int, ...], start: int
) -> Iterator[tuple[int, int | FloatLiteral | Name]]:
    """Each value with its index. A short row leaves zeros."""
    if not shape and isinstance(given, int | FloatLiteral | Name):
        yield start, given
    elif shape and isinstance(given, Group) and len(given.items) <= shape[0]:
        for n, item in enumerate(given.items):
            yield from _elements(item, shape[1:], start + n * math.prod(shape[1:]))
    else:
        raise Malformed("the values do not fit the variable's shape")
