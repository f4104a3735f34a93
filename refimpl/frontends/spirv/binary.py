"""A SPIR-V binary cut into instructions and indexed. Nothing here knows what they compute."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from refimpl.errors import InputError
from refimpl.frontends.spirv.names import CORE
from refimpl.ir.errors import Malformed

MAX_BYTES = 32 << 20  # all of libclc is 2.5 MB

_MAGIC = b"\x03\x02\x23\x07"
_HEADER_WORDS = 5
_COMPUTE_MODELS = (5, 6)  # GLCompute and Kernel
_OPENCL_MEMORY_MODEL = 2
_EXPORT = 0
_NUMBERS = {name: number for number, name in CORE.items()}

_Target = tuple[int, int | None]  # an id, and perhaps one of its members


class Decoration(IntEnum):
    RELAXED_PRECISION = 0
    SPEC_ID = 1
    BUFFER_BLOCK = 3
    ARRAY_STRIDE = 6
    PACKED = 10
    BUILT_IN = 11
    SATURATED = 28
    BINDING = 33
    DESCRIPTOR_SET = 34
    OFFSET = 35
    PARAMETER = 38
    ROUNDING = 39
    FAST_MATH = 40
    LINKAGE = 41
    NO_CONTRACTION = 42


class Mode(IntEnum):
    """Execution modes, spelt as SPIR-V spells them."""

    LocalSize = 17
    LocalSizeId = 38
    DenormPreserve = 4459
    DenormFlushToZero = 4460
    SignedZeroInfNanPreserve = 4461
    RoundingModeRTE = 4462
    RoundingModeRTZ = 4463
    FPFastMathDefault = 6028


class RawInstruction(NamedTuple):
    name: str  # without the leading "Op"
    words: Sequence[int]


@dataclass
class Module:
    """Declarations by id, and the extent of each function, whose body is read only if needed."""

    words: list[int]
    is_shader: bool | None = None
    capabilities: set[int] = field(default_factory=set)
    declarations: dict[int, RawInstruction] = field(default_factory=dict)
    decorations: dict[_Target, dict[int, Sequence[int]]] = field(default_factory=dict)
    functions: dict[int, tuple[int, int]] = field(default_factory=dict)
    entry_points: dict[str, int] = field(default_factory=dict)
    exports: dict[str, int] = field(default_factory=dict)
    # By entry point and mode: the operands, once for each time that it is declared.
    modes: dict[tuple[int, int], list[Sequence[int]]] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)
    strings: dict[int, str] = field(default_factory=dict)  # file names and instruction sets

    def decoration(
        self, target: int, which: Decoration, member: int | None = None
    ) -> Sequence[int] | None:
        return self.decorations.get((target, member), {}).get(which)

    def literal(self, target: int, which: Decoration, member: int | None = None) -> int | None:
        """The number that a decoration gives, if it is there."""
        words = self.decoration(target, which, member)
        return None if words is None else words[0]

    def is_relaxed(self, target: int, member: int | None = None) -> bool:
        return self.decoration(target, Decoration.RELAXED_PRECISION, member) is not None

    def mode(self, entry: int, which: Mode) -> list[Sequence[int]]:
        return self.modes.get((entry, which), [])

    def in_host_order(self) -> bytes:
        """The module as a driver takes it."""
        return np.array(self.words, np.uint32).tobytes()

    def reachable(self, entry: int) -> list[RawInstruction]:
        """The bodies of a function and of all that it calls."""
        functions, instructions = [entry], []
        for function in functions:
            body = self.body(function)
            called = {words[2] for name, words in body if name == "FunctionCall"}
            functions += called.difference(functions)
            instructions += body
        return instructions

    def body(self, function: int) -> list[RawInstruction]:
        """From OpFunction up to, but without, OpFunctionEnd."""
        if function not in self.functions:
            raise Malformed(f"%{function} is called, but is not a function")
        position, end = self.functions[function]
        instructions = []
        while position < end:
            instructions.append(self.instruction_at(position))
            position += self.words[position] >> 16
        return instructions

    def instruction_at(self, position: int) -> RawInstruction:
        length, opcode = divmod(self.words[position], 1 << 16)
        name = CORE.get(opcode) or f"code {opcode}"  # after "Op", this reads "Opcode 9999"
        return RawInstruction(name, self.words[position + 1 : position + length])


def read_module(binary: bytes, name: str) -> Module:
    """A module in either byte order."""
    try:
        return _parse(binary)
    except Malformed as error:
        raise InputError(f"{name} is not a usable SPIR-V module: {error}") from None


def _parse(binary: bytes) -> Module:
    if len(binary) > MAX_BYTES:
        raise Malformed(f"it is over the limit of {MAX_BYTES >> 20} MiB")
    if binary[:4] not in (_MAGIC, _MAGIC[::-1]):
        raise Malformed("it does not start with SPIR-V's magic number, 0x07230203")
    if len(binary) % 4 or len(binary) < 4 * _HEADER_WORDS:
        raise Malformed(f"it is cut short after {len(binary)} bytes")
    words = np.frombuffer(binary, "<u4" if binary[:4] == _MAGIC else ">u4").tolist()
    if words[1] >> 16 != 1:
        raise Malformed(f"its version is {words[1] >> 16}.{words[1] >> 8 & 0xFF}, not 1.x")
    module = Module(words)
    _scan(module)
    if module.is_shader is None or not module.functions:
        raise Malformed("it has no memory model or no function; is it cut short?")
    for name, target in (module.entry_points | module.exports).items():
        if target not in module.functions and target not in module.declarations:
            raise Malformed(f"{name!r} is announced, but never defined; is it cut short?")
    module.exports = {n: f for n, f in module.exports.items() if f in module.functions}
    return module


def _scan(module: Module) -> None:
    words, position = module.words, _HEADER_WORDS
    opening, closing = _NUMBERS["Function"], _NUMBERS["FunctionEnd"]
    start = None
    while position < len(words):
        length, opcode = words[position] >> 16, words[position] & 0xFFFF
        if length == 0:
            raise Malformed(f"the instruction at word {position} has no length")
        if position + length > len(words):
            raise Malformed(f"it is cut short in the instruction at word {position}")
        if opcode in (opening, closing):
            if (start is None) != (opcode == opening) or length != (5 if start is None else 1):
                raise Malformed(f"Op{CORE[opcode]} at word {position} is out of place")
            if start is not None:
                module.functions[words[start + 2]] = (start, position)
            start = position if start is None else None
        elif start is None:
            instruction = module.instruction_at(position)
            try:
                _declare(module, instruction)
            except IndexError:
                raise Malformed(f"Op{instruction.name} at word {position} lacks operands") from None
        position += length
    if start is not None:
        raise Malformed("it is cut short inside a function")


def _declare(module: Module, instruction: RawInstruction) -> None:
    name, words = instruction
    match name:
        case "Name":
            module.names[words[0]] = text(words[1:])
        case "String" | "ExtInstImport":
            module.strings[words[0]] = text(words[1:])
        case "Capability":
            module.capabilities.add(words[0])
        case "MemoryModel":
            module.is_shader = words[1] != _OPENCL_MEMORY_MODEL
        case "EntryPoint" if words[0] in _COMPUTE_MODELS:
            module.entry_points[text(words[2:])] = words[1]
        case "ExecutionMode" | "ExecutionModeId":
            module.modes.setdefault((words[0], words[1]), []).append(words[2:])
        case "Decorate":
            module.decorations.setdefault((words[0], None), {})[words[1]] = words[2:]
            if words[1] == Decoration.LINKAGE and words[-1] == _EXPORT:
                module.exports[text(words[2:-1])] = words[0]
        case "MemberDecorate":
            module.decorations.setdefault((words[0], words[1]), {})[words[2]] = words[3:]
        case "GroupDecorate":
            group = module.decorations.get((words[0], None), {})
            known = {key: group[key] for key in Decoration if key in group}
            for target in words[1:]:
                module.decorations.setdefault((target, None), {}).update(known.items())
        case _ if name in ("Variable", "Undef") or name.startswith(("Constant", "SpecConstant")):
            module.declarations[words[1]] = instruction
        case _ if name.startswith("Type") and name != "TypeForwardPointer":
            module.declarations[words[0]] = instruction


def text(words: Sequence[int]) -> str:
    """A literal string, safe to print."""
    raw = b"".join(word.to_bytes(4, "little") for word in words).partition(b"\0")[0]
    decoded = raw.decode(errors="replace")
    return decoded if decoded.isprintable() else "".join(filter(str.isprintable, decoded))
