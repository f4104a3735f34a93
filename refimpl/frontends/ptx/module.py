"""A PTX file as plain data: its functions, their statements, and its variables."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from refimpl.errors import InputError
from refimpl.ir.routine import Site
from refimpl.layout import Triple

# Calls are inlined, so a small file can ask for any amount of work.
MOST_STATEMENTS, DEEPEST_CALL = 60_000, 60

# Files of the toolkit, of clang and of Triton, whose functions are inlined into a user's.
_LIBRARY_FILE = re.compile(
    r"(^|/)(cuda_(fp|bf)\d+|(device|math|vector|common)_\w*functions|sm_\d+_\w+|__(nv|clang)_\w+)"
    r"\.h(pp)?$|/(include|cccl)/(crt|cuda|c\+\+)/|/triton/language/|(^|/)libdevice"
    r"|/toolchain/cuda/[^/]+$"
)


def damaged(file: str, line: int, problem: object) -> InputError:
    return InputError(f"{file}:{line}: invalid PTX: {problem}")


class FloatLiteral(NamedTuple):
    """A float literal, as the bits of an f32 (`0f...`) or of an f64 (any other)."""

    bits: int
    width: int


class Name(NamedTuple):
    """A register, a variable, a label or a function. Only the first two have a `variable`."""

    text: str
    variable: "Variable | None" = None
    component: str = ""  # the x of %tid.x
    offset: int = 0  # in bytes, as in table+8
    sign: str = ""  # ! or -
    byte: int | None = None  # in an initialiser, the one byte of the address that is meant


class Address(NamedTuple):
    """`[base+offset]`. A texture's coordinates and the like are in `more`."""

    base: Name | None
    offset: int
    more: tuple["Operand", ...] = ()


class Group(NamedTuple):
    """`{a, b}`, `(a, b)` or `a|b`, by its `mark`: {, ( or |."""

    mark: str
    items: tuple["Operand", ...]


Operand: TypeAlias = int | FloatLiteral | Name | Address | Group


@dataclass(eq=False, kw_only=True)
class Variable:
    """Anything that is declared: a register, a parameter, or memory."""

    name: str
    line: int
    space: str  # reg, param, local, global, const or shared
    type: str  # such as f32 or b8
    width: int = 1  # 4 for .v4
    shape: tuple[int, ...] = ()  # of an array; 0 where the length is left open
    alignment: int = 1
    pointer: str | None = None  # with .ptr, the space that it points into, which may be generic
    pointer_alignment: int = 4
    family: int | None = None  # the 8 of %r<8>, which declares %r0 to %r7
    initialiser: Operand | None = None
    is_extern: bool = False

    @property
    def item_size(self) -> int:
        """The bytes of one element, which may be a vector."""
        return self.width * size_of(self.type)

    @property
    def size(self) -> int:
        return self.item_size * math.prod(self.shape)


def size_of(type: str) -> int:
    """In bytes. A handle, such as a texture's, takes 8."""
    found = re.fullmatch(r"(?:[bsuf]|bf|tf)(\d{1,3})(x2)?", type)
    return int(found[1]) // 8 * (2 if found[2] else 1) if found else 1 if type == "pred" else 8


class Location(NamedTuple):
    """What `.loc` says. `file` is a key of `PtxModule.files`, or else the end of a path."""

    file: int | str
    line: int
    inlined_at: "Location | None" = None


@dataclass(eq=False)
class Labels:
    """Those of one pair of braces. Each stands before a statement, or names a list of others."""

    outer: "Labels | None" = None
    own: dict[str, int | tuple[str, ...]] = field(default_factory=dict)

    def find(self, name: str) -> int | tuple[str, ...] | None:
        scope: Labels | None = self
        while scope is not None and name not in scope.own:
            scope = scope.outer
        return None if scope is None else scope.own[name]


class Statement(NamedTuple):
    """One instruction, such as `@%p1 add.rn.f32 %f1, %f2, %f3;`."""

    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[Operand, ...]
    guard: Name | None
    line: int  # of the PTX
    location: Location | None
    labels: Labels

    @property
    def spelling(self) -> str:
        return ".".join((self.opcode, *self.modifiers))

    @property
    def width(self) -> int:
        """4 for .v4."""
        return next((int(each[1]) for each in self.modifiers if each in ("v2", "v4", "v8")), 1)


@dataclass(eq=False, kw_only=True)
class PtxFunction:
    """An `.entry`, which is a kernel, or a `.func`."""

    name: str
    line: int
    is_entry: bool
    parameters: tuple[Variable, ...]
    results: tuple[Variable, ...] = ()
    required_size: Triple | None = None  # .reqntid
    largest_size: Triple | None = None  # .maxntid, of which only the product binds
    is_defined: bool = False
    statements: list[Statement] = field(default_factory=list)


@dataclass(eq=False)
class PtxModule:
    name: str  # of its file
    version: str = ""
    target: tuple[str, ...] = ()
    address_size: int = 32
    functions: dict[str, PtxFunction] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    files: dict[int, str] = field(default_factory=dict)

    @property
    def entries(self) -> dict[str, PtxFunction]:
        return {name: f for name, f in self.functions.items() if f.is_entry and f.is_defined}

    def inlined_size(self, function: PtxFunction) -> int:
        """Its statements and, at each call, those of the callee. Recursion counts once."""
        sizes: dict[PtxFunction, int] = {}

        def size(caller: PtxFunction, depth: int) -> int:
            if caller not in sizes and depth <= DEEPEST_CALL:
                sizes[caller] = len(caller.statements)
                calls = (call_parts(each) for each in caller.statements if each.opcode == "call")
                callees = (self.functions.get(each[1].text) for each in calls if each)
                sizes[caller] += sum(size(each, depth + 1) for each in callees if each)
            return sizes.get(caller, 1)

        return size(function, 0)

    def source_of(self, statement: Statement, function: str = "") -> Site | None:
        """The user's innermost line that led to a statement, if `.loc` tells."""
        location = statement.location
        while location is not None:
            file = self._path(location.file)
            if file and location.line and not _LIBRARY_FILE.search(file.replace("\\", "/")):
                return Site(file, location.line, function)
            location = location.inlined_at
        return None

    def _path(self, file: int | str) -> str | None:
        if isinstance(file, int):
            return self.files.get(file)
        return next((each for each in self.files.values() if each.endswith(f"/{file}")), file)


def names_in(operand: Operand | None) -> Iterator[Name]:
    if isinstance(operand, Name):
        yield operand
    elif isinstance(operand, Address):
        yield from names_in(operand.base)
    elif isinstance(operand, Group):
        for item in operand.items:
            yield from names_in(item)


def call_parts(call: Statement) -> tuple[tuple[Operand, ...], Name, tuple[Operand, ...]] | None:
    """Its results, what it calls, and its arguments."""
    match call.operands:
        case (Group("(", results), Name() as callee, Group("(", arguments), *_):
            return results, callee, arguments
        case (Group("(", results), Name() as callee, *_):
            return results, callee, ()
        case (Name() as callee, Group("(", arguments), *_):
            return (), callee, arguments
        case (Name() as callee, *_):
            return (), callee, ()
    return None
