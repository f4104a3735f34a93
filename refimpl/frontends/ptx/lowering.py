"""Functions, calls and control flow: everything that one kernel can reach, inlined."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import refimpl.frontends.ptx.instructions  # noqa: F401  (it fills the table of forms)
from refimpl.errors import InputError
from refimpl.frontends.ptx.builder import PtxBuilder
from refimpl.frontends.ptx.datatypes import type_named
from refimpl.frontends.ptx.frame import CallFrame
from refimpl.frontends.ptx.instructions.forms import PtxInstruction, lowering_of
from refimpl.frontends.ptx.module import (
    DEEPEST_CALL,
    Name,
    Operand,
    PtxFunction,
    PtxModule,
    Statement,
    Variable,
    call_parts,
    damaged,
)
from refimpl.frontends.ptx.refusals import UnsupportedFamily
from refimpl.frontends.ptx.spaces import Spaces
from refimpl.frontends.ptx.tokens import shortened
from refimpl.ir.errors import Malformed, Unsupported
from refimpl.ir.expression import Expr
from refimpl.ir.opcodes import Family, Opcode
from refimpl.ir.routine import BasicBlock, Site

_CONTROL = {"bra": (), "call": (), "ret": (), "brx": ("idx",), "exit": (), "trap": ()}
_PREDICATE = type_named("pred")


class PtxLowering:
    def __init__(self, module: PtxModule, file: str, entry: PtxFunction) -> None:
        self._module, self._file, self._entry = module, file, entry
        self.build = PtxBuilder()
        self.spaces = Spaces(self.build)
        self._stack: list[PtxFunction] = []
        self._labels: dict[int, int] = {}  # a number for each statement, by its id

    def frame_for(self, function: PtxFunction) -> CallFrame:
        """A call begins here."""
        build = self.build
        frame = CallFrame(build, self.spaces, self._module, function, self._entry.required_size)
        self._go_on(frame.prologue)
        self._go_on(build.new_block())
        return frame

    @contextmanager
    def placed(self, line: int, what: str) -> Iterator[None]:
        """Say where in the file something was wrong."""
        try:
            yield
        except Unsupported as error:
            raise self.refusal(error, self.build.site, line) from None
        except Malformed as error:
            raise damaged(self._module.name, line, f"{shortened(what)}: {error}") from None

    def refusal(self, error: Unsupported, site: Site, line: int | None = None) -> InputError:
        """`line` is that of the PTX."""
        place, name = str(site), self._module.name
        if line:
            place = f"{name}:{line}" if site.file in (None, name) else f"{site} (PTX line {line})"
        subject = error.family if isinstance(error, UnsupportedFamily) else "it is"
        message = f"{place} uses {error}; {subject} not supported by the interpreter"
        prefix = "" if place.startswith(self._file) else f"{self._file}: "
        return InputError(prefix + message, error.kind)

    def inline(self, frame: CallFrame, outer: Site | None = None) -> None:
        """`outer` is the user's line that calls it. What is built next follows its return."""
        build, function = self.build, frame.function
        self._stack.append(function)
        blocks = {index: build.new_block() for index in _jumped_to(function)}
        end = blocks.setdefault(len(function.statements), build.new_block())
        source = outer
        for index, statement in enumerate(function.statements):
            if index in blocks:
                self._go_on(blocks[index])
                frame.registers.join()
            source = self._module.source_of(statement, function.name) or outer or source
            build.site = source or Site(self._module.name, statement.line, function.name)
            with self.placed(statement.line, statement.spelling):
                self._statement(frame, statement, blocks, source)
        self._go_on(end)
        frame.registers.join()
        self._stack.pop()

    def _go_on(self, block: BasicBlock) -> None:
        self.build.jump(block)
        self.build.block = block

    def _statement(
        self,
        frame: CallFrame,
        statement: Statement,
        blocks: dict[int, BasicBlock],
        source: Site | None,
    ) -> None:
        build, guard = self.build, statement.guard
        label = self._labels.setdefault(id(statement), len(self._labels) + 1)
        if guard is None:
            self._unguarded(frame, statement, blocks, source, label)
            return
        into, around = build.new_block(), build.new_block()
        if_true, if_false = (around, into) if guard.sign else (into, around)
        condition = frame.read(guard._replace(sign=""), _PREDICATE)
        build.block.label = label
        build.branch(condition.register, if_true, if_false, "the condition")
        build.block, into.is_predicated = into, statement.opcode not in ("bra", "ret", "exit")
        with frame.registers.skippable():
            self._unguarded(frame, statement, blocks, source, label)
        self._go_on(around)

    def _unguarded(
        self,
        frame: CallFrame,
        statement: Statement,
        blocks: dict[int, BasicBlock],
        source: Site | None,
        label: int,
    ) -> None:
        build, opcode = self.build, statement.opcode
        instruction = PtxInstruction(frame, statement, label)
        if opcode not in _CONTROL:
            start = len(build.block.operations)
            lowering_of(opcode, statement.modifiers)(instruction)
            _show_if_single(build.block, start)
            return
        if tuple(each for each in statement.modifiers if each != "uni") != _CONTROL[opcode]:
            raise Unsupported(f"the unknown instruction {shortened(statement.spelling)}")
        if opcode == "call":
            self._call(frame, statement, source)
            return
        operands = instruction.operands({"bra": 1, "brx": 2}.get(opcode, 0))
        if opcode == "bra":
            build.jump(blocks[_target(statement, operands[0])])
        elif opcode == "brx":
            index = frame.read(operands[0], type_named("u32"))
            self._switch(index, [blocks[each] for each in _targets(statement, operands[1])], label)
        elif opcode == "ret":
            build.jump(blocks[len(frame.function.statements)])
        elif opcode == "trap":
            self._fail("trap", "reaches a trap, which ends the launch with an error")
        build.block = build.new_block()

    def _switch(self, index: Expr, targets: Sequence[BasicBlock], label: int) -> None:
        build = self.build
        for case, target in enumerate(targets):
            rest, build.block.label = build.new_block(), label
            build.branch((index == case).register, target, rest, f"the test for case {case}")
            build.block = rest
        self._fail("out-of-bounds", "jumps by an index beyond its list of targets")

    def _fail(self, fault: str, wording: str) -> None:
        """The thread ends there."""
        self.build.check(self.build.code.constant(True), fault, wording)
        self.build.block = self.build.new_block()

    def _call(self, caller: CallFrame, statement: Statement, source: Site | None) -> None:
        if (parts := call_parts(statement)) is None:
            raise Malformed("it names no function")
        results, name, arguments = parts
        if name.variable is not None:
            raise UnsupportedFamily(f"a call through {shortened(name.text)}", "indirect calls are")
        if (function := self._module.functions.get(name.text)) is None or function.is_entry:
            raise Malformed(f"{shortened(name.text)} has not been declared as a .func")
        if not function.is_defined:
            self._call_runtime(function.name, caller, results)
            return
        if function in self._stack:
            raise Unsupported(f"recursion, in {shortened(function.name)}")
        if len(self._stack) >= DEEPEST_CALL:
            raise Unsupported(f"calls nested over {DEEPEST_CALL} deep")
        if (len(results), len(arguments)) != (len(function.results), len(function.parameters)):
            raise Malformed(f"its operands do not match those of {shortened(function.name)}")
        callee, site = self.frame_for(function), self.build.site
        given = zip(arguments, function.parameters, strict=True)
        for actual, formal in _unshared(caller, callee, list(given)):
            _put(callee, Name(formal.name, formal), _get(caller, actual, formal), formal)
        copied = _unshared(caller, callee, list(zip(results, function.results, strict=True)))
        self.inline(callee, source)
        self.build.site = site
        for actual, formal in copied:
            _put(caller, actual, _get(callee, Name(formal.name, formal), formal), formal)

    def _call_runtime(self, name: str, caller: CallFrame, results: Sequence[Operand]) -> None:
        """The functions that the driver supplies. What printf prints is dropped."""
        if name == "__assertfail":
            self._fail("trap", "fails an assertion")
        elif name != "vprintf":
            raise Unsupported(f"{shortened(name)}, a function that the file does not define")
        for result in results:
            status = Variable(name="", line=0, space="param", type="b32")
            _put(caller, result, self.build.number(0, type_named("b32").dtype), status)


def _show_if_single(block: BasicBlock, start: int) -> None:
    """An integer instruction that is one operation of the IR is one step of a trace."""
    new = (each for each in block.operations[start:] if each.opcode.family is not Family.MARK)
    match [each for each in new if each.opcode is not Opcode.BITCAST]:
        case [only] if only.opcode.family is Family.EXACT:
            only.attributes = only.attributes._replace(auxiliary=False)


def _jumped_to(function: PtxFunction) -> Iterator[int]:
    """The statements that a branch names. Debug information has many other labels."""
    lists = set()
    for statement in function.statements:
        last = statement.operands[-1] if statement.operands else None
        if statement.opcode in ("bra", "brx") and isinstance(last, Name):
            found = statement.labels.find(last.text)
            if isinstance(found, int):
                yield found
            elif found and (key := (id(found), statement.labels)) not in lists:
                lists.add(key)
                places = map(statement.labels.find, found)
                yield from (each for each in places if isinstance(each, int))


def _target(statement: Statement, label: Operand) -> int:
    found = statement.labels.find(label.text) if isinstance(label, Name) else None
    if not isinstance(found, int):
        name = shortened(label.text) if isinstance(label, Name) else "its operand"
        raise Malformed(f"{name} is not a label of this function")
    return found


def _targets(statement: Statement, table: Operand) -> list[int]:
    found = statement.labels.find(table.text) if isinstance(table, Name) else None
    if not isinstance(found, tuple):
        raise Malformed("its second operand is not a list of .branchtargets")
    return [_target(statement, Name(each)) for each in found]


def _is_in_memory(operand: Operand) -> bool:
    return isinstance(operand, Name) and bool(
        operand.variable and operand.variable.space == "param"
    )


def _unshared(
    caller: CallFrame, callee: CallFrame, pairs: list[tuple[Operand, Variable]]
) -> list[tuple[Operand, Variable]]:
    """Where both sides are .param variables they are one. The rest have to be copied."""
    rest = []
    for actual, formal in pairs:
        if (
            isinstance(actual, Name)
            and actual.variable
            and _is_in_memory(actual)
            and formal.space == "param"
        ):
            callee.addresses[formal] = caller.address_of(actual.variable)
        elif formal.size > 8 or formal.shape or formal.width > 1:
            raise Unsupported(f"an array or a vector in registers, for {shortened(formal.name)}")
        else:
            rest.append((actual, formal))
    return rest


def _get(frame: CallFrame, operand: Operand, formal: Variable) -> Expr:
    build, type = frame.build, type_named(formal.type)
    if _is_in_memory(operand):
        value = Expr(build, build.load(frame.address(operand).register, type.dtype))
    else:
        value = frame.read(operand, type)
    return build.hidden_from_ptxas(value, by_call=True)


def _put(frame: CallFrame, operand: Operand, value: Expr, formal: Variable) -> None:
    if _is_in_memory(operand):
        frame.build.store(frame.address(operand).register, value.register)
    else:
        frame.write(operand, value, type_named(formal.type))
