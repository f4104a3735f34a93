"""What a host must know about a compute shader, read from its SPIR-V."""

import struct
from collections import defaultdict
from dataclasses import dataclass

from refimpl.errors import InputError, unknown
from refimpl.formats import F16, F32, F64
from refimpl.harness.launch import Triple
from refimpl.literals import parse_bits

_MAGIC = 0x07230203
_ENTRY_POINT, _EXECUTION_MODE, _CAPABILITY, _EXECUTION_MODE_ID = 15, 16, 17, 331
_BOOL, _INT, _FLOAT, _VECTOR, _ARRAY, _RUNTIME_ARRAY = 20, 21, 22, 23, 28, 29
_STRUCT, _POINTER, _FUNCTION_END, _VARIABLE, _ARRAY_LENGTH = 30, 32, 56, 59, 68
_CONSTANTS = range(41, 53)
_DECORATE, _MEMBER_DECORATE = 71, 72
_SPEC_ID, _BUFFER_BLOCK, _ARRAY_STRIDE, _BUILT_IN, _BINDING, _SET, _OFFSET = 1, 3, 6, 11, 33, 34, 35
_COMPUTE, _LOCAL_SIZE, _LOCAL_SIZE_ID, _WORKGROUP_SIZE = 5, 17, 38, 25
_PUSH_CONSTANT, _STORAGE_BUFFER = 9, 12
_FLOATS = {16: F16, 32: F32, 64: F64}


@dataclass(frozen=True)
class Scalar:
    kind: str  # bool, int, uint or float
    bits: int

    def encode(self, text: str) -> bytes:
        """A value as typed, as a specialization constant's bytes."""
        if self.kind == "float":
            return parse_bits(text, _FLOATS[self.bits]).to_bytes(self.bits // 8, "little")
        try:
            if self.kind == "bool":
                return struct.pack("I", {"0": 0, "false": 0, "1": 1, "true": 1}[text.lower()])
            value = int(text, 16 if "x" in text.lower() else 10)
            return value.to_bytes(self.bits // 8, "little", signed=self.kind == "int")
        except (KeyError, ValueError, OverflowError):
            raise InputError(f"{text!r} is not a value of the constant's type, {self}") from None

    def __str__(self) -> str:
        return "bool" if self.kind == "bool" else f"{self.bits}-bit {self.kind}"


@dataclass(frozen=True)
class Binding:
    """A resource. If it is a buffer that starts with an array, `stride` is that array's."""

    set: int
    number: int
    is_storage: bool
    scalar: Scalar | None = None
    stride: int | None = None


@dataclass(frozen=True, kw_only=True)
class Shader:
    entry: str
    capabilities: frozenset[int]
    bindings: tuple[Binding, ...]
    constants: dict[int, Scalar]  # by specialization id
    push: tuple[tuple[int, Scalar | None], ...]  # each member's offset and type
    local_size: Triple  # before specialization
    local_size_ids: tuple[int | None, ...]
    measures_arrays: bool


def reflect(code: bytes, name: str, entry: str | None = None) -> Shader:
    if len(code) < 20 or len(code) % 4 or code[:4] != struct.pack("I", _MAGIC):
        raise InputError(f"{name} is not a SPIR-V module, or is cut short")
    try:
        return _Module(code).shader(name, entry)
    except InputError:
        raise
    except (IndexError, KeyError, ValueError, RecursionError):
        raise InputError(f"{name} is a damaged or truncated SPIR-V module") from None


class _Module:
    def __init__(self, code: bytes) -> None:
        words = struct.unpack(f"{len(code) // 4}I", code)
        self.operands: dict[int, list[tuple[int, ...]]] = defaultdict(list)
        self.defined: dict[int, tuple[int, ...]] = {}  # types and constants: opcode, then operands
        at, opcode = 5, 0
        while at < len(words):
            size, opcode = divmod(words[at], 1 << 16)
            if size == 0 or at + size > len(words):
                raise ValueError
            operands = words[at + 1 : at + size]
            self.operands[opcode].append(operands)
            if _BOOL <= opcode <= _POINTER:
                self.defined[operands[0]] = (opcode, *operands[1:])
            elif opcode in _CONSTANTS:
                self.defined[operands[1]] = (opcode, operands[0], *operands[2:])
            at += size
        if _FUNCTION_END not in self.operands:
            raise ValueError
        self.decorations = {each[:2]: (*each[2:], 0)[0] for each in self.operands[_DECORATE]}

    def shader(self, name: str, entry: str | None) -> Shader:
        entries = {
            struct.pack(f"{len(rest)}I", *rest).partition(b"\0")[0].decode(): function
            for model, function, *rest in self.operands[_ENTRY_POINT]
            if model == _COMPUTE
        }
        if not entries:
            raise InputError(f"{name} holds no compute shader")
        if entry is None and len(entries) > 1:
            raise InputError(f"{name} has entry points {', '.join(entries)}; pick one with --entry")
        if entry is not None and entry not in entries:
            raise unknown("entry point", entry, entries)
        entry = entry or next(iter(entries))
        bindings, push = [], []
        for pointer, variable, space, *_ in self.operands[_VARIABLE]:
            block = self.defined[pointer][2]
            if space == _PUSH_CONSTANT:
                push += self.members(block)
            elif (variable, _BINDING) in self.decorations:
                bindings.append(self.binding(variable, block, space))
        constants = {
            number: scalar
            for (target, decoration), number in self.decorations.items()
            if decoration == _SPEC_ID and (scalar := self.scalar(self.defined[target][1]))
        }
        (x, y, z), ids = self.local_size(entries[entry])
        return Shader(
            entry=entry,
            capabilities=frozenset(each[0] for each in self.operands[_CAPABILITY]),
            bindings=tuple(bindings),
            constants=constants,
            push=tuple(push),
            local_size=(x, y, z),
            local_size_ids=ids,
            measures_arrays=bool(self.operands[_ARRAY_LENGTH]),
        )

    def scalar(self, type_id: int) -> Scalar | None:
        opcode, *rest = self.defined[type_id]
        if opcode == _INT and rest[0] in (8, 16, 32, 64):
            return Scalar("int" if rest[1] else "uint", rest[0])
        if opcode == _FLOAT and rest[0] in _FLOATS:
            return Scalar("float", rest[0])
        return Scalar("bool", 32) if opcode == _BOOL else None

    def members(self, block: int) -> list[tuple[int, Scalar | None]]:
        return [
            (rest[0], self.scalar(self.defined[block][1 + member]))
            for target, member, decoration, *rest in self.operands[_MEMBER_DECORATE]
            if (target, decoration) == (block, _OFFSET)
        ]

    def binding(self, variable: int, block: int, space: int) -> Binding:
        place = self.decorations.get((variable, _SET), 0), self.decorations[variable, _BINDING]
        is_storage = space == _STORAGE_BUFFER or (block, _BUFFER_BLOCK) in self.decorations
        opcode, *members = self.defined[block]
        if opcode != _STRUCT or not is_storage:
            return Binding(*place, False)
        opcode, element, *_ = self.defined[members[0]]
        if opcode not in (_ARRAY, _RUNTIME_ARRAY):
            return Binding(*place, True)
        if self.defined[element][0] == _VECTOR:
            element = self.defined[element][1]
        stride = self.decorations[members[0], _ARRAY_STRIDE]
        return Binding(*place, True, self.scalar(element), stride)

    def local_size(self, function: int) -> tuple[tuple[int, ...], tuple[int | None, ...]]:
        modes = self.operands[_EXECUTION_MODE] + self.operands[_EXECUTION_MODE_ID]
        declared = {each[1]: each[2:] for each in modes if each[0] == function}
        parts = declared.get(_LOCAL_SIZE_ID)
        for (target, decoration), value in self.decorations.items():
            if (decoration, value) == (_BUILT_IN, _WORKGROUP_SIZE):  # it overrides either mode
                parts = self.defined[target][2:]
        if parts is None:
            return declared[_LOCAL_SIZE], (None, None, None)
        sizes = tuple(self.defined[part][2] for part in parts)
        return sizes, tuple(self.decorations.get((part, _SPEC_ID)) for part in parts)
