"""Replacing operations by rules, for passes that stand for a real compiler's."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from refimpl.arithmetic import Arithmetic
from refimpl.ir import passes
from refimpl.ir.builder import Builder
from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.numpy.table import bind
from refimpl.ir.expression import Expr
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import BasicBlock, DType, Operation, Register, Routine

# It takes the rewriter, an operation and its operands, and gives a replacement or None.
RewriteRule = Callable[..., Expr | None]


class Rewriter(Builder):
    """For code that `renaming.assign_once` has seen. It knows where each value comes from."""

    def __init__(self, code: Routine) -> None:
        super().__init__(code)
        self._assignments = code.assignments()
        self._sources: dict[Register | None, Operation] = {}
        self._homes: dict[Operation, BasicBlock] = {}
        self.users: dict[Register | None, list[Operation]] = defaultdict(list)  # at the start
        for block in code.blocks:
            for each in block.operations:
                self._note(each, block)
                for operand in each.operands:
                    self.users[operand].append(each)

    def _note(self, operation: Operation, block: BasicBlock) -> None:
        self._homes[operation] = block
        if self._assignments[operation.result] <= 1:
            self._sources[operation.result] = operation

    def emit(
        self, opcode: Opcode, dtype: DType, *operands: Register, **attributes: Any
    ) -> Register:
        count, result = (
            len(self.block.operations),
            super().emit(opcode, dtype, *operands, **attributes),
        )
        for each in self.block.operations[count:]:
            self._note(each, self.block)
        return result

    def source(self, x: Expr, *opcodes: Opcode) -> Operation | None:
        """The operation that gives `x`, if it is one of these and its operands still hold."""
        found = self._sources.get(x.register)
        if found is None or found.opcode not in opcodes:
            return None
        holds = self.is_here(found) or all(self._assignments[r] <= 1 for r in found.operands)
        return found if holds else None

    def is_here(self, operation: Operation) -> bool:
        return self._homes[operation] is self.block

    def operands(self, operation: Operation) -> list[Expr]:
        return [Expr(self, register) for register in operation.operands]

    def number(self, x: Expr) -> float | None:
        """Its value, if it is a constant."""
        value = self.code.constants.get(x.register)
        return None if value is None else float(value)

    def are_same(self, a: Expr, b: Expr) -> bool:
        """Whether they are one register, or casts of one."""
        casts = ((x, self.source(x, Opcode.BITCAST)) for x in (a, b))
        return len({cast.operands[0] if cast else x.register for x, cast in casts}) == 1

    def is_uniform(self, x: Expr) -> bool:
        """Whether it is a constant, or one of the launch's parameters."""
        while cast := self.source(x, Opcode.BITCAST):
            (x,) = self.operands(cast)
        if (source := self.source(x, Opcode.LOAD)) is None:
            return x.register in self.code.constants
        return self.code.points_to_a_parameter(source.operands[0])

    def kept(self, x: Expr) -> Expr:
        """Its value now, in a register that nothing else sets."""
        if self._assignments[x.register] <= 1:
            return x
        return Expr(self, self.emit(Opcode.COPY, x.dtype, x.register, auxiliary=True))

    def repeated(self, operation: Operation) -> Expr:
        """The same operation, for a rule that only adds to it."""
        dtype, attributes = self.code.type_of(operation), operation.attributes._asdict()
        return Expr(self, self.emit(operation.opcode, dtype, *operation.operands, **attributes))

    def run(self, *rules: RewriteRule) -> None:
        """Offer each operation that has a result to the rules, until one replaces it."""
        same: dict[Register, Register] = {}
        for block in self.code.blocks:
            self.block, operations, block.operations = block, block.operations, []
            for each in operations:
                each.operands = tuple(same.get(r, r) for r in each.operands)
                self.site, self.is_auxiliary = each.site, each.attributes.auxiliary
                offers = (rule(self, each, *self.operands(each)) for rule in rules)
                new = (
                    next((x for x in offers if x is not None), None)
                    if each.result is not None
                    else None
                )
                if new is None or each.result is None:
                    block.operations.append(each)
                    continue
                self.assign(each.result, new.register)
                self._note(block.operations[-1], block)
                if max(self._assignments[each.result], self._assignments[new.register]) <= 1:
                    same[each.result] = new.register
        passes.propagate(self.code)
        passes.remove_dead(self.code)


def rewrite_by(code: Routine, *rules: RewriteRule) -> None:
    Rewriter(code).run(*rules)


@np.errstate(all="ignore")
def of_constants(build: Rewriter, operation: Operation, *operands: Expr) -> Expr | None:
    """The rule that works out a step that leaves nothing to the device, and gives no NaN."""
    code, opcode = build.code, operation.opcode
    if (
        not opcode.is_step
        or opcode in (Opcode.CALL, Opcode.MAD)
        or operation.attributes.flushes is None
    ):
        return None
    if not code.constants.keys() >= set(operation.operands):
        return None
    environment = Environment(Arithmetic(), np.asarray)
    value = bind(code, operation)(environment, *map(code.constants.get, operation.operands))
    return None if value != value else Expr(build, code.constant(value))
