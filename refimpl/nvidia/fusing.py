"""Which products ptxas joins to the sums that they feed, and to a scaling by a power of two."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from refimpl.formats import F32, F64
from refimpl.ir import flow
from refimpl.ir.expression import Expr, call
from refimpl.ir.opcodes import Opcode
from refimpl.ir.rewriting import Rewriter, rewrite_by
from refimpl.ir.routine import Operation, Routine
from refimpl.nvidia.instructions import is_plain, step

SCALES = (2, 4, 8, 1 / 2, 1 / 4, 1 / 8)


class _Use(NamedTuple):
    user: Operation
    side: int  # which of its operands the product is
    is_negated: bool


class _Fusing:
    def __init__(self, code: Routine) -> None:
        self.build, self._stretches = Rewriter(code), _stretches(code)
        self._chosen = self._choose()
        self._factors: dict[Operation, list[Expr]] = {x: [] for x, _ in self._chosen.values()}

    def _uses(self, product: Operation) -> Iterator[_Use]:
        waiting = [(product, False)]
        while waiting:
            value, is_negated = waiting.pop()
            for user in dict.fromkeys(self.build.users[value.result]):
                if user.opcode is Opcode.NEG and self._sees_through(user, value):
                    waiting.append((user, not is_negated))
                else:
                    sides = (n for n, each in enumerate(user.operands) if each == value.result)
                    yield from (_Use(user, side, is_negated) for side in sides)

    def _sees_through(self, negation: Operation, value: Operation) -> bool:
        is_single = self.build.code.type_of(value) == F32.dtype
        return not negation.attributes.flushes or (is_single and bool(value.attributes.flushes))

    def _is_in_reach(self, product: Operation, user: Operation) -> bool:
        """A product moves to another stretch only if that keeps no more registers busy."""
        is_near = self._stretches[user] == self._stretches[product]
        return is_near or any(map(self.build.is_uniform, self.build.operands(product)))

    def _fusing_uses(self, product: Operation) -> list[_Use]:
        """All of its uses, or none. Those of a flushing negation count each for itself."""
        uses, (first, *others) = [*self._uses(product)], self.build.users[product.result]
        counts = Counter(use.user for use in uses)
        fusing = [
            use
            for use in uses
            if is_plain(use.user, Opcode.ADD, Opcode.SUB)
            and counts[use.user] == 1
            and use.user.attributes.flushes == product.attributes.flushes
            and self._is_in_reach(product, use.user)
        ]
        may_be_some = first.opcode is Opcode.NEG and first.attributes.flushes and not others
        return fusing if may_be_some or fusing == uses else []

    def _choose(self) -> dict[Operation, tuple[Operation, _Use]]:
        """The product that each sum takes in.

        Those that are used once go first. Of two that feed one sum, its first operand wins.
        """
        order = {each: n for n, each in enumerate(self._stretches)}
        plain = (x for x in order if is_plain(x, Opcode.MUL) and self.build.users[x.result])
        products = {x: uses for x in plain if (uses := self._fusing_uses(x))}

        def turn(product: Operation) -> tuple[bool, tuple[int, int]]:
            uses = products[product]
            return len(uses) > 1, min((order[use.user], use.side) for use in uses)

        chosen: dict[Operation, tuple[Operation, _Use]] = {}
        for product in sorted(products, key=turn):
            if not any(use.user in chosen for use in products[product]):
                chosen |= {use.user: (product, use) for use in products[product]}
        return chosen

    def multiply_add(self, build: Rewriter, operation: Operation, *terms: Expr) -> Expr | None:
        if operation in self._factors:
            self._factors[operation] = [*map(build.kept, terms)]
        if operation not in self._chosen:
            return None
        (product, use), subtracts = self._chosen[operation], operation.opcode is Opcode.SUB
        (a, b), c = self._factors[product], terms[1 - use.side]
        if use.is_negated != (subtracts and use.side == 1):
            a = step(Opcode.NEG, a, auxiliary=True)
        if subtracts and use.side == 0:
            c = step(Opcode.NEG, c, auxiliary=True)
        return step(Opcode.FMA, a, b, c, flushes=operation.attributes.flushes)


def _scaled_product(build: Rewriter, operation: Operation, *factors: Expr) -> Expr | None:
    """(a · b) · k is one instruction, which rounds once and flushes as the outer step does."""
    if operation.opcode is not Opcode.MUL or operation.attributes.rounding != "rte":
        return None
    for x, k in (factors, factors[::-1]):
        inner, scale = build.source(x, Opcode.MUL), build.number(k)
        if not inner or scale is None or scale not in SCALES or x.dtype != F32.dtype:
            continue
        if is_plain(inner, Opcode.MUL) and len(build.users[x.register]) == 1:
            return rounded_once(*build.operands(inner), k, flushes=operation.attributes.flushes)
    return None


def rounded_once(*factors: Expr, flushes: bool | None) -> Expr:
    """The product of three, one of which is among `SCALES`."""
    return call("mul.scaled.ftz" if flushes else "mul.scaled", *factors, flushes=False)


def _stretches(code: Routine) -> dict[Operation, int]:
    """Numbers the runs of instructions that no branch cuts, in order."""
    found, stretch, sources = {}, 0, flow.predecessors(code)
    for block in code.blocks:
        stretch += not any(each.is_predicated for each in (block, *sources[block]))
        for each in block.operations:
            stretch += _jumps(code, each)
            found[each] = stretch
    return found


def _jumps(code: Routine, operation: Operation) -> bool:
    """A call, or an instruction that makes one for its hard inputs."""
    if operation.name == "call":
        return True
    if operation.name == "rsqrt.approx":
        return code.type_of(operation) == F64.dtype
    return operation.opcode in (Opcode.DIV, Opcode.SQRT)


def fuse(code: Routine) -> None:
    fusing = _Fusing(code)
    fusing.build.run(fusing.multiply_add)
    rewrite_by(code, _scaled_product)
