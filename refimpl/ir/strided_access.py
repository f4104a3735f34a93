"""Recognising `buffer[a * id + b]`, so that a block of invocations can load or store a slice.

A loop that strides over the grid gets a copy of its first round, which is usually its only one. A
bounds check that the last invocation passes is not made for each.
"""

from dataclasses import replace

from refimpl.ir import flow
from refimpl.ir.builder import Builder
from refimpl.ir.expression import Expr
from refimpl.ir.id_sums import IdSum, IdSums
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import U64, BasicBlock, DType, Operation, Register, Routine
from refimpl.ir.uninitialised import spread

_MOST_PEELED = 20_000  # operations in a routine
_ACCESSES = (Opcode.LOAD, Opcode.STORE)
_BELOW, _ABOVE = (Opcode.LESS, Opcode.LESS_EQUAL), (Opcode.GREATER, Opcode.GREATER_EQUAL)

_Line = tuple[int, int]  # a value is slope * id + intercept


def mark_strided(code: Routine) -> None:
    """Such an access gets the address for id 0 as its operand, and the slope as its `stride`."""
    sums = IdSums(code)
    if flow.has_loop(code) and sum(1 for _ in code.operations()) < _MOST_PEELED:
        peeled = IdSums(_with_first_rounds(code))
        if _count_strided(peeled) > _count_strided(sums):
            code.blocks, sums = peeled.code.blocks, peeled
    build, blocks = Builder(code), list(code.blocks)
    conditions, varying = {block.condition for block in blocks}, _varying(code)
    for block in blocks:
        steps, block.operations, build.block = list(sums.through(block)), [], block
        for operation, operands, result in steps:
            build.site, lines = operation.site, [_line(sums, each) for each in operands]
            is_check = operation.opcode in _BELOW + _ABOVE and operation.result in conditions
            if operation.opcode in _ACCESSES and lines[0]:
                build.block.operations.append(_strided(code, operation, lines[0]))
            elif is_check and any(lines) and not varying.issuperset(operation.operands):
                _check_last_first(build, operation, lines)
            elif (line := _line(sums, result)) and lines and not any(lines):
                # Dividing the global id into a group's and a local one is slow.
                _assign(
                    build,
                    operation,
                    _along(_query(build, "global_id"), line, code.type_of(operation)),
                )
            else:
                build.block.operations.append(operation)
    if len(code.blocks) > len(blocks):
        flow.arrange(code)


def _line(sums: IdSums, value: IdSum | None) -> _Line | None:
    return (slope, value.constant) if value and (slope := sums.slope(value)) else None


def _count_strided(sums: IdSums) -> int:
    steps = (step for block in sums.code.blocks for step in sums.through(block))
    return sum(each.opcode in _ACCESSES and sums.slope(taken[0]) > 0 for each, taken, _ in steps)


def _varying(code: Routine) -> set[Register]:
    """The registers that are computed from an id."""
    queries = (each for each in code.operations() if each.opcode is Opcode.QUERY)
    ids = (each.result for each in queries if each.attributes.name.endswith(("_id", "_index")))
    return spread(code, (each for each in ids if each is not None))


def _strided(code: Routine, access: Operation, line: _Line) -> Operation:
    operands = (code.constant(line[1], U64), *access.operands[1:])
    return replace(access, operands=operands, attributes=access.attributes._replace(stride=line[0]))


def _query(build: Builder, name: str) -> Expr:
    return Expr(build, build.emit(Opcode.QUERY, U64, name=name))


def _along(id: Expr, line: _Line, dtype: DType) -> Expr:
    index = id.resize(dtype) if line[0] == 1 else id.resize(dtype) * line[0]
    return index + line[1] if line[1] else index


def _assign(build: Builder, operation: Operation, value: Expr) -> None:
    build.block.operations.append(Operation.copy(value.register, operation.result, operation.site))


def _check_last_first(build: Builder, comparison: Operation, lines: list[_Line | None]) -> None:
    """If the last invocation's index is below the bound, every other one's is."""
    side, line = next(each for each in enumerate(lines) if each[1])
    assert line is not None
    bound = Expr(build, comparison.operands[1 - side], comparison.attributes.signed)
    last = _along(_query(build, "global_size") - 1, line, U64)
    all_below = last.with_sign < bound.resize(U64)
    rest = replace(build.block, operations=[])
    ways = [BasicBlock(targets=[rest]), BasicBlock(targets=[rest])]
    build.code.blocks += [*ways, rest]
    build.block.condition, build.block.targets = all_below.register, ways
    build.block = ways[0]
    _assign(build, comparison, all_below.like((comparison.opcode in _BELOW) == (side == 0)))
    build.block = ways[1]
    index = _along(_query(build, "global_id"), line, bound.dtype).register
    operands = (index, bound.register) if side == 0 else (bound.register, index)
    build.block.operations.append(replace(comparison, operands=operands))
    build.block = rest


def _with_first_rounds(code: Routine) -> Routine:
    """A copy in which each outermost loop that stores is entered through a copy of its body."""
    code = flow.copied(code)
    order = {block: number for number, block in enumerate(code.blocks)}
    sources, done = flow.predecessors(code), {code.blocks[0]}
    for header in order:
        body, waiting = {header}, [each for each in sources[header] if order[each] >= order[header]]
        if header in done or not waiting:
            continue
        while waiting:
            if (block := waiting.pop()) not in body and order[block] > order[header]:
                body.add(block)
                waiting += sources[block]
        done |= body
        if any(each.opcode is Opcode.STORE for block in body for each in block.operations):
            copies = {block: replace(block, operations=list(block.operations)) for block in body}
            first = copies.pop(header)
            for block in (first, *copies.values()):
                block.targets = [copies.get(each, each) for each in block.targets]
            for block in (each for each in code.blocks if each not in body):
                block.targets = [first if each is header else each for each in block.targets]
            code.blocks += [first, *copies.values()]
    flow.arrange(code)
    return code
