"""Which products ptxas joins to the sums that they feed, and to a scaling by a power of two."""

from collections.abc import Iterator
from typing import NamedTuple

from refimpl.formats import F32, F64
from refimpl.ir.expression import Expr
from refimpl.ir.opcodes import Opcode
from refimpl.ir.rewriting import Rewriter
from refimpl.ir.routine import Operation, Routine
from refimpl.nvidia.instructions import is_plain, step

_SCALES = (2, 4, 8, 1 / 2, 1 / 4, 1 / 8)


class _Use(NamedTuple):
    user: Operation
    side: int  # which of its operands the product is
    is_negated: bool


class _Fusing:
    def __init__(self, code: Routine) -> None:
        self.build = Rewriter(code)
        # Nothing fuses from one stretch to another. A block ends one, and so does a slow path.
        self._stretches: dict[Operation, int] = {}
        stretch = 0
        for block in code.blocks:
            stretch += 1
            for each in block.operations:
                stretch += _has_slow_path(code, each)
                self._stretches[each] = stretch
        self._chosen = self._choose()

    def _uses(self, product: Operation, value: Operation, is_negated: bool) -> Iterator[_Use]:
        for user in dict.fromkeys(self.build.users[value.result]):
            if user.opcode is Opcode.NEG and (
                product.attributes.flushes or not user.attributes.flushes
            ):
                yield from self._uses(product, user, not is_negated)
            else:
                sides = (n for n, register in enumerate(user.operands) if register == value.result)
                yield from (_Use(user, side, is_negated) for side in sides)

    def _may_fuse(self, product: Operation, uses: list[_Use]) -> bool:
        return len({use.user for use in uses}) == len(uses) > 0 and all(
            is_plain(user, Opcode.ADD, Opcode.SUB)
            and self._stretches[user] == self._stretches[product]
            and user.attributes.flushes == product.attributes.flushes
            for user, _, _ in uses
        )

    def _choose(self) -> dict[Operation, tuple[Operation, _Use]]:
        """The product that each sum takes in. A product fuses into all its uses, or into none.

        Those that are used once go first. Of two that feed one sum, its first operand wins.
        """
        order = {each: n for n, each in enumerate(self._stretches)}
        products = {x: [*self._uses(x, x, False)] for x in order if is_plain(x, Opcode.MUL)}

        def turn(product: Operation) -> tuple[bool, tuple[int, int]]:
            uses = products[product]
            return len(uses) > 1, min((order[use.user], use.side) for use in uses)

        chosen: dict[Operation, tuple[Operation, _Use]] = {}
        for product in sorted((x for x in products if self._may_fuse(x, products[x])), key=turn):
            if not any(use.user in chosen for use in products[product]):
                chosen |= {use.user: (product, use) for use in products[product]}
        return chosen

    def multiply_add(self, build: Rewriter, operation: Operation, *terms: Expr) -> Expr | None:
        if operation not in self._chosen:
            return None
        (product, use), subtracts = self._chosen[operation], operation.opcode is Opcode.SUB
        (a, b), c = build.operands(product), terms[1 - use.side]
        if use.is_negated != (subtracts and use.side == 1):
            a = step(Opcode.NEG, a, auxiliary=True)
        if subtracts and use.side == 0:
            c = step(Opcode.NEG, c, auxiliary=True)
        return step(Opcode.FMA, a, b, c, flushes=operation.attributes.flushes)

    def scaled_product(self, build: Rewriter, operation: Operation, *factors: Expr) -> Expr | None:
        """(a · b) · k is one instruction, which rounds once and flushes as the outer step does."""
        if operation.opcode is not Opcode.MUL or operation.attributes.rounding != "rte":
            return None
        for x, k in (factors, factors[::-1]):
            inner, scale = build.source(x, Opcode.MUL), build.number(k)
            if not inner or scale is None or scale not in _SCALES or x.dtype != F32.dtype:
                continue
            is_near = self._stretches[inner] == self._stretches[operation]
            if is_plain(inner, Opcode.MUL) and is_near and len(build.users[x.register]) == 1:
                flushes = operation.attributes.flushes
                a, b = (
                    y.convert(F64.dtype, flushes=flushes, auxiliary=True)
                    for y in build.operands(inner)
                )
                exact = step(
                    Opcode.MUL, step(Opcode.MUL, a, b, auxiliary=True), scale, auxiliary=True
                )
                return exact.convert(F32.dtype, flushes=flushes, one_nan=True, name="mul")
        return None


def _has_slow_path(code: Routine, operation: Operation) -> bool:
    if operation.name == "rsqrt.approx":
        return code.type_of(operation) == F64.dtype
    return operation.opcode in (Opcode.DIV, Opcode.SQRT)


def fuse(code: Routine) -> None:
    first = _Fusing(code)
    first.build.run(first.multiply_add)
    second = _Fusing(code)
    second.build.run(second.scaled_product)
