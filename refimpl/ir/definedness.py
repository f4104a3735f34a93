"""Following uninitialised values to where they matter: a buffer, an address or a branch.

Each register that may hold one gets a shadow, true in the lanes where it does. Code that plainly
initialises everything gets no shadows, and pays nothing.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np

from refimpl.ir.code import BOOL, Block, Code, Kind, Operation, Register, Site
from refimpl.ir.passes import remove_dead

_ADDRESS = ("uninitialised", "uses an address that comes from a value that was never initialised")
_BRANCH = ("uninitialised", "branches on a value that was never initialised")


def spread(code: Code, seeds: Iterable[Register]) -> set[Register]:
    """The seeds, and every register that is computed from one."""
    users = defaultdict(list)
    for operation in code.operations():
        if operation.result is not None:
            for operand in operation.operands:
                users[operand].append(operation.result)
    found, waiting = set(), list(seeds)
    while waiting:
        register = waiting.pop()
        if register not in found:
            found.add(register)
            waiting += users[register]
    return found


def add_shadows(code: Code) -> None:
    seeds = list(code.undefined.values())
    in_memory = any(region.is_private for region in code.regions.values())
    if in_memory:
        seeds += [
            op.result for op in code.operations() if op.kind is Kind.LOAD and op.result is not None
        ]
    shadows = {register: code.register(BOOL) for register in sorted(spread(code, seeds))}
    shadows.update(dict.fromkeys(code.undefined.values(), code.constant(True)))
    for block in code.blocks:
        _shadow_block(code, block, shadows, in_memory)
    remove_dead(code)


def _any(*shadows: Any) -> Any:
    return reduce(np.bitwise_or, shadows)


def _selected(condition: Any, unknown: Any, if_true: Any, if_false: Any) -> Any:
    return unknown | (condition & if_true) | (~condition & if_false)


def _masked(a: Any, b: Any, a_unknown: Any, b_unknown: Any) -> Any:
    """Anything and zero is zero, which is how compilers select between vectors."""
    return (a_unknown & (b_unknown | (b != 0))) | (b_unknown & (a != 0))


def _shadow_block(
    code: Code, block: Block, shadows: dict[Register, Register], in_memory: bool
) -> None:
    operations, clean = [], code.constant(False)

    def check(register: Register, site: Site, fault: tuple[str, str]) -> None:
        if register in shadows:
            operations.append(Operation(Kind.CHECK, None, (shadows[register],), site, detail=fault))

    for operation in block.operations:
        kind, result, operands = operation.kind, operation.result, operation.operands
        site, theirs = operation.site, tuple(shadows.get(each, clean) for each in operands)
        if kind in (Kind.LOAD, Kind.STORE):
            check(operands[0], site, _ADDRESS)
        if result is not None and result in shadows:
            function: Callable[..., Any] = _any
            if kind is Kind.SELECT:
                function, theirs = _selected, (operands[0], *theirs)
            elif operation.name == "bitwise_and":
                function, theirs = _masked, (*operands, *theirs)
            shadow = Operation(Kind.PURE, shadows[result], theirs, site, function=function)
            if kind is Kind.LOAD and in_memory:
                size = code.dtypes[result].itemsize
                shadow = Operation(Kind.IS_UNSET, shadows[result], operands, site, detail=size)
            elif len(theirs) == 1:
                shadow = Operation(Kind.COPY, shadows[result], theirs, site)
            elif not theirs:
                shadow = Operation(Kind.COPY, shadows[result], (clean,), site)
            operations.append(shadow)
        operations.append(operation)
        if kind is Kind.STORE and operands[1] in shadows:
            detail = (code.dtypes[operands[1]].itemsize, operation.detail)
            marked = (operands[0], shadows[operands[1]])
            operations.append(Operation(Kind.MARK_UNSET, None, marked, site, detail=detail))
    if block.condition is not None:
        check(block.condition, block.site, _BRANCH)
    block.operations = operations
