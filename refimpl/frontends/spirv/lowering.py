"""Functions, calls and control flow: everything reachable from one function, inlined."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from refimpl.errors import InputError
from refimpl.frontends.spirv import names
from refimpl.frontends.spirv.binary import Decoration, RawInstruction, text
from refimpl.frontends.spirv.builder import MAX_WORK
from refimpl.frontends.spirv.controls import ALLOW_CONTRACTION, ALLOW_RECIPROCAL
from refimpl.frontends.spirv.datatypes import Type, Typed
from refimpl.frontends.spirv.symbols import Decoded, Symbols, UnsupportedName
from refimpl.ir.errors import Malformed, Unsupported
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import BasicBlock, DType, Register, Site
from refimpl.ops.catalogue.library import SUPPLIED

_MAX_CALL_DEPTH = 60
_BY_VALUE = 2
_IGNORED = ("Nop", "LoopMerge", "SelectionMerge", "LifetimeStart", "LifetimeStop")
_WITHOUT_RESULT = ("Store", "CopyMemory", "CopyMemorySized", "ImageWrite")
_TERMINATORS = ("Branch", "BranchConditional", "Switch", "Return", "ReturnValue", "Unreachable")
_INSTRUCTION_SETS = {"GLSL.std.450": names.GLSL, "OpenCL.std": names.OPENCL}
_COMMENTARY = ("NonSemantic.", "OpenCL.DebugInfo.", "DebugInfo", "SPIRV.debug")
_MANGLED = {"float16": "Dh", "float32": "f", "float64": "d", "int32": "i"}
_MANGLED |= {"int16": "s", "int8": "c", "uint8": "h"}


@dataclass
class Definition:
    name: str
    result: int  # a type's id
    parameters: list[Sequence[int]] = field(default_factory=list)  # type and id of each
    blocks: dict[int, list[RawInstruction]] = field(default_factory=dict)


@dataclass
class _Frame:
    """One inlined call."""

    function: Definition
    results: list[Register]
    after: BasicBlock
    blocks: dict[int, BasicBlock] = field(default_factory=dict)
    waiting: list[int] = field(default_factory=list)
    arriving: dict[int, list[Register]] = field(default_factory=dict)  # for each phi


class Refusal(InputError):
    """A `Malformed` or an `Unsupported` that has been given its place."""


@contextmanager
def placed(symbols: Symbols, what: str) -> Iterator[None]:
    """Say where in the module something was wrong."""
    try:
        yield
    except Unsupported as error:
        family = error.family if isinstance(error, UnsupportedName) else None
        why = f"{family} are" if family else "it is"
        message = f"{symbols.build.site} uses {error}; {why} not supported by the interpreter"
        raise Refusal(message, error.kind) from None
    except Malformed as error:
        raise Refusal(f"corrupt SPIR-V: {what} in {symbols.build.site}: {error}") from None
    except InputError:
        raise
    except (IndexError, ValueError):
        # Handlers index and unpack their operands without counting them first.
        raise Refusal(
            f"corrupt SPIR-V: {what} in {symbols.build.site} has the wrong number of operands"
        ) from None


def mangled(name: str, dtype: DType, arity: int, length: int = 1) -> str:
    """The symbol of an overload whose parameters all have one type."""
    scalar = _MANGLED.get(dtype.name, "?")
    parameters = scalar * arity if length == 1 else f"Dv{length}_{scalar}" + "S_" * (arity - 1)
    return f"_Z{len(name)}{name}{parameters}"


class Lowering:
    def __init__(self, symbols: Symbols, halves: bool) -> None:
        self._halves = halves
        self.symbols, self.build, self.module = symbols, symbols.build, symbols.module
        self._functions: dict[int, Definition] = {}
        self._stack: list[int] = []
        self._sizes: dict[int, int] = {}

    def function(self, id: int) -> Definition:
        if id not in self._functions:
            opening, *body = self.module.body(id)
            linkage = self.module.decoration(id, Decoration.LINKAGE)
            name = self.module.names.get(id) or (text(linkage) if linkage else f"function %{id}")
            function, block = Definition(name, opening.words[0]), []
            for instruction in body:
                if instruction.name == "FunctionParameter" and not function.blocks:
                    function.parameters.append(instruction.words)
                elif instruction.name == "Label":
                    block = function.blocks[instruction.words[0]] = []
                else:
                    block.append(instruction)
            self._functions[id] = function
        return self._functions[id]

    def call(self, id: int, arguments: Sequence[Typed]) -> Typed:
        symbols, build, function = self.symbols, self.build, self.function(id)
        if not function.blocks:
            what = f"{function.name}, a function that the module does not define"
            raise UnsupportedName(what, function.name)
        if id in self._stack:
            raise Unsupported(f"recursion, in {function.name}")
        if len(self._stack) >= _MAX_CALL_DEPTH:
            raise Unsupported(f"calls nested over {_MAX_CALL_DEPTH} deep")
        if self._calls(id, 0) > MAX_WORK:
            build.spend(MAX_WORK)  # refuses at once what would take seconds to run into
        result = symbols.type(function.result)
        frame = _Frame(function, self._registers(result), build.new_block())
        caller = symbols.locals, build.site
        symbols.locals = {
            name: self._passed(name, symbols.typed(symbols.type(type_id), argument.registers))
            for (type_id, name), argument in zip(function.parameters, arguments, strict=True)
        }
        self._stack.append(id)
        build.site = build.site._replace(function=function.name)
        build.jump(self._reach(frame, next(iter(function.blocks))))
        # A block is taken up only once a branch leads to it, so its dominators come before it,
        # and code that a specialization constant switches off is never looked at.
        while frame.waiting:
            self._block(frame, frame.waiting.pop())
        self._stack.pop()
        symbols.locals, build.site = caller
        build.block = frame.after
        return Typed(result, frame.results)

    def _calls(self, id: int, depth: int) -> int:
        """How many calls one call leads to, itself included."""
        if id not in self._sizes and id in self.module.functions and depth < _MAX_CALL_DEPTH:
            self._sizes[id] = 1  # recursion is refused where it is met
            self._sizes[id] += sum(
                self._calls(words[2], depth + 1)
                for block in self.function(id).blocks.values()
                for name, words in block
                if name == "FunctionCall"
            )
        return self._sizes.get(id, 1)

    def _registers(self, type: Type) -> list[Register]:
        self.build.spend(len(type.leaves))
        return [self.build.code.register(dtype) for _, dtype in type.leaves]

    def _passed(self, id: int, argument: Typed) -> Typed:
        """A struct passed by value comes as a pointer, and the callee gets a copy."""
        if self.module.decoration(id, Decoration.PARAMETER) != [_BY_VALUE]:
            return argument
        contents = self.symbols.read(argument.registers[0], self.symbols.pointee(argument))
        return self.symbols.private(id, argument.type, contents)

    def _reach(self, frame: _Frame, label: int) -> BasicBlock:
        if label not in frame.function.blocks:
            raise Malformed(f"%{label} is not a block of this function")
        if label not in frame.blocks:
            frame.blocks[label] = self.build.new_block()
            frame.waiting.append(label)
        return frame.blocks[label]

    def _edge(self, frame: _Frame, source: int, label: int) -> BasicBlock:
        """The block to branch to, after handing its phis their values."""
        target = self._reach(frame, label)
        self.build.spend(1 + len(frame.function.blocks[label]) // 16)
        for name, words in frame.function.blocks[label]:
            if name == "Phi":
                value = self.symbols.value(words[2::2][words[3::2].index(source)])
                if words[1] not in frame.arriving:
                    frame.arriving[words[1]] = self._registers(self.symbols.type(words[0]))
                for register, part in zip(frame.arriving[words[1]], value.registers, strict=True):
                    self.build.assign(register, part)
        return target

    def _block(self, frame: _Frame, label: int) -> None:
        self.build.block = frame.blocks[label]
        for instruction in frame.function.blocks[label]:
            with placed(self.symbols, f"Op{instruction.name}"):
                self.build.spend(1)
                if instruction.name in _TERMINATORS:
                    self._terminate(frame, label, instruction)
                    return
                self._instruction(frame, instruction)
        raise Malformed(f"block %{label} does not end in a branch")

    def _instruction(self, frame: _Frame, instruction: RawInstruction) -> None:
        symbols, build = self.symbols, self.build
        name, words = instruction
        if name == "Line":
            build.site = Site(self.module.strings.get(words[0]), words[1], frame.function.name)
        elif name in _IGNORED or name == "NoLine":
            pass  # after OpNoLine, the line before is still the best guide
        elif name in _WITHOUT_RESULT:
            symbols.handler(name)(Decoded(symbols, Type("void"), 0, words))
        elif name == "Phi":
            if words[1] not in frame.arriving:
                raise Malformed("no branch leads to it")
            value = Typed(type := symbols.type(words[0]), self._registers(type))
            for register, arrived in zip(value.registers, frame.arriving[words[1]], strict=True):
                build.assign(register, arrived)
            symbols.locals[words[1]] = value
        elif name == "FunctionCall":
            self._inline(words[0], words[1], words[2], *words[3:])
        elif name == "ExtInst":
            self._extended(words)
        else:
            symbols.handler(name)  # refuse by name first: it may have no result at all
            self._evaluate(name, words[0], words[1], words[2:])

    def _evaluate(self, name: str, type_id: int, id: int, words: Sequence[int]) -> None:
        build, module = self.build, self.module
        if module.is_shader:
            dtype = self.symbols.type(type_id).dtype
            decoration = module.literal(id, Decoration.FAST_MATH)
            flags = build.controls.fast_math(decoration, 0 if dtype is None else 8 * dtype.itemsize)
            precise = module.decoration(id, Decoration.NO_CONTRACTION) is not None
            build.contracts = bool(flags & ALLOW_CONTRACTION) and not precise
            build.may_use_reciprocal = bool(flags & ALLOW_RECIPROCAL)
            build.halves = self._halves and module.is_relaxed(id)
        self.symbols.locals[id] = self.symbols.evaluate(name, type_id, id, words)

    def _extended(self, words: Sequence[int]) -> None:
        type_id, id, set_id, number, *operands = words
        family = self.module.strings.get(set_id)
        if family is None:
            raise Malformed(f"%{set_id} is not an instruction set")
        if family.startswith(_COMMENTARY):
            return
        if family not in _INSTRUCTION_SETS:
            raise Unsupported(f"instruction {number} of the set {family}")
        name = _INSTRUCTION_SETS[family].get(number, f"instruction {number}")
        type = self.symbols.type(type_id)
        if (own := self._own_definition(name, type, len(operands))) is not None:
            scalar = type.members[0] if type.members else type
            results = [
                self.call(own, [Typed(scalar, [part.register]) for part in parts]).registers[0]
                for parts in Decoded(self.symbols, type, id, operands).scalars(len(operands))
            ]
            self.symbols.locals[id] = self.symbols.typed(type, results)
        elif (own := self._own_definition(name, type, len(operands), type.count)) is not None:
            self._inline(type_id, id, own, *operands)
        else:
            self.build.builtin = name
            self._evaluate(f"{family} {name}", type_id, id, operands)
            self.build.builtin = ""

    def _inline(self, type_id: int, id: int, function: int, /, *arguments: int) -> None:
        returned = self.call(function, list(map(self.symbols.value, arguments)))
        self.symbols.locals[id] = self.symbols.typed(self.symbols.type(type_id), returned.registers)

    def _own_definition(self, name: str, type: Type, arity: int, length: int = 1) -> int | None:
        """The module's own `exp`, say: llvm-spirv makes a built-in of every call to that name."""
        if name not in SUPPLIED or type.scalar.kind != "f":
            return None
        own = self.module.exports.get(mangled(name, type.scalar, arity, length))
        return None if own in self._stack else own

    def _terminate(self, frame: _Frame, label: int, instruction: RawInstruction) -> None:
        symbols, build = self.symbols, self.build
        name, words = instruction
        build.block.label = label
        if name == "Branch":
            build.jump(self._edge(frame, label, words[0]))
        elif name == "BranchConditional":
            (condition,) = symbols.value(words[0]).registers
            if condition in build.code.constants:
                taken = words[1 if build.code.constants[condition] else 2]
                build.jump(self._edge(frame, label, taken))
            else:
                if_false, if_true = (self._edge(frame, label, words[n]) for n in (2, 1))
                build.branch(condition, if_true, if_false, "the condition")
        elif name == "Switch":
            self._switch(frame, label, words)
        elif name == "Unreachable":
            wording = "reaches code that has no way on, such as a missing return"
            build.check(build.code.constant(True), "unreachable", wording)
        else:
            returned = symbols.value(words[0]).registers if name == "ReturnValue" else ()
            for register, part in zip(frame.results, returned, strict=True):
                build.assign(register, part)
            build.jump(frame.after)

    def _switch(self, frame: _Frame, label: int, words: Sequence[int]) -> None:
        build = self.build
        (selector,) = self.symbols.value(words[0]).registers
        step = 3 if build.alike("i", selector).itemsize == 8 else 2
        for start in range(2, len(words), step):
            number = words[start] | (words[start + 1] << 32 if step == 3 else 0)
            case = build.like(selector, number)
            matches, target = build.apply(Opcode.EQUAL, selector, case), words[start + step - 1]
            if matches not in build.code.constants:
                rest, question = build.new_block(), f"the test for case {number}"
                build.branch(matches, self._edge(frame, label, target), rest, question)
                build.block = rest
            elif build.code.constants[matches]:
                build.jump(self._edge(frame, label, target))
                return
        build.jump(self._edge(frame, label, words[1]))
