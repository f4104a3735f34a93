"""What each id stands for. Declarations are read on first use, so unused ones can be anything."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from refimpl.errors import InputError
from refimpl.formats import BY_DTYPE
from refimpl.frontends.spirv import datatypes, images
from refimpl.frontends.spirv.binary import Decoration, Module, RawInstruction
from refimpl.frontends.spirv.builder import SpirvBuilder
from refimpl.frontends.spirv.datatypes import Storage, Type, Typed
from refimpl.frontends.spirv.names import CORE
from refimpl.frontends.supplied import PUSH_CONSTANTS, Supplied, parameter_key
from refimpl.ir.errors import Malformed, Unsupported
from refimpl.ir.expression import Expr
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import BOOL, U32, U64, DType, Register, Segment, kind_of, unsigned
from refimpl.literals import is_pattern, parse_bits

_MAX_NESTING = 40
_MAX_VARIABLE_BYTES = 1 << 20
_BUILT_INS = {
    24: "groups",
    25: "local_size",
    26: "group_id",
    27: "local_id",
    28: "global_id",
    29: "local_index",
    30: "dimensions",
    31: "global_size",
    32: "local_size",
    33: "global_offset",
    34: "global_index",
}
_SUBGROUP_BUILT_INS = (*range(36, 42), *range(4416, 4421))
_FAMILIES = {
    "Barrier": "barriers",
    "Atomic": "atomics",
    "ImageTexelPointer": "atomics",
    "ImageSample": "filtering and normalised coordinates",
    "Gather": "filtering and normalised coordinates",
    "Group": "subgroup and work-group operations",
    "Subgroup": "subgroup and work-group operations",
    "Matrix": "matrices",
}


class UnsupportedName(Unsupported):
    """An instruction, a variable or a function, whose name may show a whole family to be so."""

    def __init__(self, what: str, name: str) -> None:
        super().__init__(what)
        self.family = next((family for word, family in _FAMILIES.items() if word in name), None)


@dataclass(frozen=True)
class Decoded:
    """One instruction, as its handler sees it."""

    symbols: "Symbols"
    type: Type
    id: int
    words: Sequence[int]

    @property
    def build(self) -> SpirvBuilder:
        return self.symbols.build

    def operand(self, position: int) -> Typed:
        return self.symbols.value(self.words[position])

    def scalar(self, position: int) -> Register:
        (register,) = self.operand(position).registers
        return register

    def result(self, kind: str) -> DType:
        if kind_of(self.type.scalar) != kind:
            raise Malformed("its result has the wrong type")
        return self.type.scalar

    def vector(self, position: int, kinds: str = "", *, signed: bool = False) -> list[Expr]:
        """An operand's scalars. With `kinds`, they must have one type, of one of those kinds."""
        registers = self.operand(position).registers
        if kinds:
            self.build.alike(kinds, *registers)
        return [Expr(self.build, each, signed) for each in registers]

    def scalars(self, count: int, kinds: str = "", *, signed: bool = False) -> list[list[Expr]]:
        """The first `count` operands side by side, with a scalar repeated beside vectors."""
        columns = [self.operand(position).registers for position in range(count)]
        if kinds:
            self.build.alike(kinds, *(each for column in columns for each in column))
        length = max(map(len, columns))
        spread = (list(column) * length if len(column) == 1 else column for column in columns)
        return [[Expr(self.build, x, signed) for x in row] for row in zip(*spread, strict=True)]

    def decoration(self, which: Decoration) -> Sequence[int] | None:
        return self.symbols.module.decoration(self.id, which)


Results = Sequence[Register | Expr]
Handler = Callable[[Decoded], Results]


class Symbols:
    def __init__(
        self,
        module: Module,
        handlers: Mapping[str, Handler],
        spec: Mapping[int, str],
        supplied: Supplied,
    ) -> None:
        self.module, self.handlers, self.spec, self.supplied = module, handlers, spec, supplied
        self.build = SpirvBuilder(bool(module.is_shader))
        self.locals: dict[int, Typed] = {}
        self.uncast: dict[int, Type] = {}  # for a pointer that was cast: what it pointed to
        self.bindings: dict[int, Type] = {}
        self._globals: dict[int, Typed] = {}
        self._types: dict[int, Type] = {}
        self._nesting = 0

    def type(self, id: int) -> Type:
        if id not in self._types:
            with self._declaration(id) as instruction:
                self._types[id] = self._read_type(id, instruction)
        return self._types[id]

    def pointee(self, pointer: Typed) -> Type:
        if pointer.type.kind != "pointer":
            raise Malformed(f"it needs a pointer, not a {pointer.type.kind}")
        return self.type(pointer.type.pointee)

    def value(self, id: int) -> Typed:
        if id in self.locals:
            return self.locals[id]
        if id not in self._globals:
            build = self.build
            current, build.block = build.block, build.prologue
            with self._declaration(id) as instruction:
                self._globals[id] = self._read_value(id, instruction)
            build.block = current
        return self._globals[id]

    def integer(self, id: int) -> int:
        (register,) = self.value(id).registers
        self.build.alike("i", register)
        if register not in self.build.code.constants:
            raise Malformed(f"%{id} must be a constant")
        return int(self.build.code.constants[register])

    def typed(self, type: Type, registers: Sequence[Register]) -> Typed:
        self.build.spend(len(registers))
        if [self.build.dtype(each) for each in registers] != [dtype for _, dtype in type.leaves]:
            raise Malformed("a value does not fit its type")
        return Typed(type, registers)

    def handler(self, name: str) -> Handler:
        if name not in self.handlers:
            raise UnsupportedName(name if "." in name else f"Op{name}", name)
        return self.handlers[name]

    def evaluate(self, name: str, type_id: int, id: int, words: Sequence[int]) -> Typed:
        handler = self.handler(name)
        type = self.type(type_id)
        results = handler(Decoded(self, type, id, words))
        return self.typed(type, [x.register if isinstance(x, Expr) else x for x in results])

    def read(self, address: Register, type: Type) -> list[Register]:
        return [self.build.load(self.build.offset(address, at), dt) for at, dt in type.leaves]

    def write(self, pointer: Typed, registers: Sequence[Register]) -> None:
        type = self.pointee(pointer)
        self.typed(type, registers)
        for (at, _), register in zip(type.leaves, registers, strict=True):
            self.build.store(self.build.offset(pointer.registers[0], at), register)

    def private(self, id: int, type: Type, initial: Sequence[Register] | None) -> Typed:
        """A pointer, of this type, to a new variable, of which each invocation has one."""
        name, size = self.module.names.get(id), _sized(self.pointee(Typed(type, ())))
        segment = Segment(f"variable {name!r}" if name else "a private variable", size)
        pointer = Typed(type, [self.build.segment(segment)])
        if initial is not None:
            self.write(pointer, initial)
        return pointer

    def table(self, id: int, contents: Typed) -> Register:
        """The address of a constant."""
        data = np.zeros(_sized(contents.type), np.uint8)
        for (at, dtype), register in zip(contents.type.leaves, contents.registers, strict=True):
            value = self.build.code.constants.get(register, np.zeros((), dtype))
            data[at : at + dtype.itemsize] = value.reshape(1).view(np.uint8)
        name = self.module.names.get(id, "indexable")
        label = "a constant table" if name == "indexable" else f"table {name!r}"
        return self.build.segment(Segment(label, data.size, data))

    def buffer(self, number: int, name: str) -> Register:
        """The address of what a launch gives for an argument or a binding."""
        key = parameter_key(number) if number in self.supplied.constants else number
        name += ", to which nothing is bound" * (number in self.supplied.nulls)
        return self.build.segment(Segment(name, key=key))

    def image(self, number: int, name: str) -> list[Register]:
        build, texels = self.build, self.buffer(number, name)
        if number in self.supplied.nulls:
            return [texels, *(build.code.constant(n, U32) for n in (0, 0, 0, images.NO_IMAGE))]
        sizes = build.segment(Segment(f"the extent of {name}", key=parameter_key(number)))
        extent = [build.load(build.offset(sizes, 4 * axis), U32) for axis in range(3)]
        codes = (
            n for n, each in images.CHANNEL_TYPES.items() if (number, each) in self.supplied.images
        )
        return [texels, *extent, build.code.constant(next(codes, images.ANY_FORMAT), U32)]

    @contextmanager
    def _declaration(self, id: int) -> Iterator[RawInstruction]:
        if id not in self.module.declarations:
            raise Malformed(f"%{id} is used, but not defined")
        if self._nesting >= _MAX_NESTING:
            raise Malformed(f"%{id} is defined in terms of itself")
        self._nesting += 1
        yield self.module.declarations[id]
        self._nesting -= 1

    def _read_type(self, id: int, instruction: RawInstruction) -> Type:
        name, words = instruction.name, instruction.words[1:]
        match name:
            case "TypeVoid":
                return Type("void")
            case "TypeBool":
                return datatypes.scalar_type(BOOL)
            case "TypeInt" if words[0] in (8, 16, 32, 64):
                return datatypes.scalar_type(unsigned(words[0] // 8))
            case "TypeFloat" if words[0] in (16, 32, 64) and len(words) == 1:
                return datatypes.scalar_type(np.dtype(f"f{words[0] // 8}"))
            case "TypeInt" | "TypeFloat":
                raise Unsupported(f"Op{name} {' '.join(map(str, words[:2]))}")
            case "TypeVector":
                return datatypes.vector_type(self.type(words[0]), words[1])
            case "TypeArray" | "TypeRuntimeArray":
                length = self.integer(words[1]) if name == "TypeArray" else 0
                stride = self.module.literal(id, Decoration.ARRAY_STRIDE)
                return datatypes.array_type(self.type(words[0]), length, stride)
            case "TypeStruct":
                self.build.spend(len(words))
                offsets = [self.module.literal(id, Decoration.OFFSET, n) for n in range(len(words))]
                packed = self.module.decoration(id, Decoration.PACKED) is not None
                return datatypes.struct_type(list(map(self.type, words)), offsets, packed=packed)
            case "TypeImage":
                return images.image_type(words, self.module.declarations.get(words[0]))
            case "TypeSampledImage":
                return images.with_sampler(self.type(words[0]))
            case "TypeSampler":
                return images.SAMPLER
            case "TypePointer":
                stride = self.module.literal(id, Decoration.ARRAY_STRIDE) or 0
                return Type(
                    "pointer", 8, 8, 1, U64, stride=stride, storage=words[0], pointee=words[1]
                )
        if name.startswith("Type") and name != "TypeFunction":
            raise UnsupportedName(f"Op{name}", name)
        raise Malformed(f"%{id} is not the type of a value")

    def _read_value(self, id: int, instruction: RawInstruction) -> Typed:
        name, words = instruction.name, instruction.words[2:]
        if name.startswith("Type"):
            raise Malformed(f"%{id} is a type, not a value")
        type, code = self.type(instruction.words[0]), self.build.code
        match name.removeprefix("Spec"):
            case "Variable":
                return self._global_variable(id, type, words)
            case "Undef":
                return self.evaluate("Undef", instruction.words[0], id, ())
            case "ConstantOp":
                inner = CORE.get(words[0], f"code {words[0]}")
                return self.evaluate(inner, instruction.words[0], id, words[1:])
            case "ConstantComposite":
                return self.evaluate("CompositeConstruct", instruction.words[0], id, words)
            case "ConstantNull":
                return self.typed(type, [code.constant(0, dtype) for _, dtype in type.leaves])
            case "ConstantSampler":
                return self.typed(type, [code.constant(images.addressing(words), U32)])
            case "ConstantTrue" | "ConstantFalse":
                bits = int(name.endswith("True"))
            case "Constant":
                bits = words[0] | (words[1] << 32 if type.size == 8 else 0)
            case _:
                raise UnsupportedName(f"Op{name}", name)
        spec_id = self.module.literal(id, Decoration.SPEC_ID)
        if spec_id is not None and spec_id in self.spec:
            bits = _specialized(spec_id, self.spec[spec_id], type.scalar)
        size = type.scalar.itemsize
        value = np.asarray(bits % (1 << 8 * size), unsigned(size))
        return self.typed(
            type, [code.constant(value != 0 if type.scalar == BOOL else value.view(type.scalar))]
        )

    def _global_variable(self, id: int, type: Type, words: Sequence[int]) -> Typed:
        build, contents = self.build, self.pointee(Typed(type, ()))
        storage, initial = words[0], self.value(words[1]).registers if len(words) > 1 else None
        name = self.module.names.get(id, "")
        binding = self.module.literal(id, Decoration.BINDING)
        built_in = self.module.literal(id, Decoration.BUILT_IN)
        if built_in in _SUBGROUP_BUILT_INS:
            raise UnsupportedName(f"subgroup variable {name or built_in}", name)
        if built_in is not None:
            if built_in not in _BUILT_INS:
                raise UnsupportedName(f"built-in variable {name or built_in}", name)
            parts = [
                build.emit(Opcode.QUERY, U64, name=_BUILT_INS[built_in], component=axis)
                for axis in range(min(contents.count, 3))
            ]
            return self.private(id, type, [build.resize(part, contents.scalar) for part in parts])
        if storage == Storage.PRIVATE:
            return self.private(id, type, initial)
        if storage == Storage.PUSH_CONSTANT:
            return Typed(type, [build.segment(Segment("the push constants", key=PUSH_CONSTANTS))])
        if storage == Storage.WORKGROUP:
            raise Unsupported("shared memory (the Workgroup storage class; __local in OpenCL)")
        if binding is not None:
            return self._resource(id, type, binding)
        if storage == Storage.UNIFORM_CONSTANT and initial is not None:
            return Typed(type, [self.table(id, self.typed(contents, initial))])
        raise UnsupportedName(f"global variable {name or id} of storage class {storage}", name)

    def _resource(self, id: int, type: Type, binding: int) -> Typed:
        contents, name = self.pointee(Typed(type, ())), f"binding {binding}"
        if self.module.literal(id, Decoration.DESCRIPTOR_SET):
            raise Unsupported("a descriptor set other than 0")
        if contents.is_sampler or contents.kind == "array":
            what = (
                "a sampler apart from its image" if contents.is_sampler else "an array of resources"
            )
            raise Unsupported(f"{what}, at {name}")
        self.bindings.setdefault(binding, contents)
        if contents.image is None:
            return Typed(type, [self.buffer(binding, name)])
        # Fetching a texel takes no notice of the sampler, if the image comes with one.
        handle = [*self.image(binding, name), self.build.code.constant(images.Addressing.NONE, U32)]
        return self.private(id, type, handle[: contents.count])


def _sized(type: Type) -> int:
    if type.size > _MAX_VARIABLE_BYTES:
        raise Unsupported(f"a variable of over {_MAX_VARIABLE_BYTES >> 20} MiB")
    return type.size


def _specialized(spec_id: int, text: str, dtype: DType) -> int:
    """The bits of a specialization constant, from its value as the user typed it."""
    word = text.strip().lower()
    try:
        if dtype.kind == "f":
            return parse_bits(word, BY_DTYPE[dtype])
        if dtype == BOOL:
            return {"true": 1, "1": 1, "false": 0, "0": 0}[word]
        number, width = int(word, 16 if is_pattern(word) else 10), 8 * dtype.itemsize
        if -(1 << width - 1) <= number < 1 << width:
            return number
    except (KeyError, ValueError):
        pass
    kinds = {"b": "true or false", "f": "a float"}
    wanted = kinds.get(dtype.kind, f"a {8 * dtype.itemsize}-bit integer")
    raise InputError(f"specialization constant {spec_id} takes {wanted}, not {text!r}")
