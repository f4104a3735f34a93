"""The shape of the code: which blocks can run, in what order, and what each one needs."""

import heapq
from collections import Counter
from dataclasses import replace

from refimpl.ir.errors import Unsupported
from refimpl.ir.opcodes import Family
from refimpl.ir.routine import BasicBlock, Operation, Register, Routine

_MAX_VISITS = 20_000_000  # of a register or a block, in any one analysis


def copied(code: Routine) -> Routine:
    """A routine with blocks of its own. It shares the original's operations and registers."""
    blocks = {block: replace(block, operations=list(block.operations)) for block in code.blocks}
    for block in blocks.values():
        block.targets = [blocks[target] for target in block.targets]
    return replace(code, blocks=list(blocks.values()))


def predecessors(code: Routine) -> dict[BasicBlock, list[BasicBlock]]:
    found: dict[BasicBlock, list[BasicBlock]] = {block: [] for block in code.blocks}
    for block in code.blocks:
        for target in block.targets:
            found[target].append(block)
    return found


def has_loop(code: Routine) -> bool:
    """For code that has been arranged, in which only a loop jumps back."""
    numbers = {block: number for number, block in enumerate(code.blocks)}
    return any(numbers[target] <= numbers[block] for block in numbers for target in block.targets)


def _spend(visits: int) -> int:
    if visits > _MAX_VISITS:
        raise Unsupported("control flow too tangled to analyse")
    return visits


def arrange(code: Routine) -> None:
    """Drop the blocks that cannot run, and put each loop's body before its exits.

    The machine always runs the earliest block that has lanes waiting, so in this order lanes that
    diverged meet again as soon as they can.
    """
    entry = code.blocks[0]
    back_edges, open_blocks, seen = set(), {entry}, {entry: 0}
    stack = [(entry, iter(entry.targets))]
    while stack:
        block, targets = stack[-1]
        target = next(targets, None)
        if target is None:
            open_blocks.remove(stack.pop()[0])
        elif target in open_blocks:
            back_edges.add((block, target))
        elif target not in seen:
            seen[target] = len(seen)
            open_blocks.add(target)
            stack.append((target, iter(target.targets)))
    code.blocks = list(seen)
    depth = _loop_depths(code, back_edges)
    forward = {b: [t for t in b.targets if (b, t) not in back_edges] for b in code.blocks}
    unmet = Counter(target for targets in forward.values() for target in targets)
    ready, code.blocks = [(0, 0, entry)], []
    while ready:
        code.blocks.append(heapq.heappop(ready)[2])
        for target in forward[code.blocks[-1]]:
            unmet[target] -= 1
            if not unmet[target]:
                heapq.heappush(ready, (-depth[target], seen[target], target))


def _loop_depths(
    code: Routine, back_edges: set[tuple[BasicBlock, BasicBlock]]
) -> Counter[BasicBlock]:
    """How many loops each block is in, not counting one that it heads."""
    sources, visits = predecessors(code), 0
    depth: Counter[BasicBlock] = Counter()
    for header in {header for _, header in back_edges}:
        body, waiting = {header}, [b for b in sources[header] if (b, header) in back_edges]
        while waiting:
            block = waiting.pop()
            if block not in body:
                body.add(block)
                waiting += sources[block]
        depth.update(body - {header})
        visits = _spend(visits + 10 * len(body))
    return depth


def join_straight_lines(code: Routine) -> None:
    """Skip empty blocks, and merge each block with a successor that only it leads to."""
    for block in reversed(code.blocks):
        block.targets = [
            target.targets[0] if not target.operations and len(target.targets) == 1 else target
            for target in block.targets
        ]
    arrange(code)
    sources, merged = predecessors(code), {code.blocks[0]}
    for block in code.blocks:
        if block in merged and block is not code.blocks[0]:
            continue
        while len(block.targets) == 1:
            (after,) = block.targets
            if len(sources[after]) > 1 or after in merged or after is block:
                break
            merged.add(after)
            block.operations += after.operations
            block.targets, block.condition = after.targets, after.condition
            block.site, block.question, block.label = after.site, after.question, after.label
    arrange(code)


def needed(block: BasicBlock, live: set[Register]) -> list[Operation]:
    """The operations that matter, given what is `live` after them, which becomes what is before."""
    kept = []
    if block.condition is not None:
        live.add(block.condition)
    for operation in reversed(block.operations):
        if operation.result in live or operation.opcode.family is Family.EFFECT:
            live.discard(operation.result)
            live.update(operation.operands)
            kept.append(operation)
    return kept[::-1]


def live_after(block: BasicBlock, live_in: dict[BasicBlock, set[Register]]) -> set[Register]:
    return set().union(*(live_in[target] for target in block.targets))


def liveness(code: Routine) -> dict[BasicBlock, set[Register]]:
    """The registers, fixed ones aside, whose values on entry to each block still matter."""
    fixed = {*code.constants, *code.unset.values(), *code.arguments.values()}
    live_in: dict[BasicBlock, set[Register]] = {block: set() for block in code.blocks}
    sources, stale, visits = predecessors(code), set(code.blocks), 0
    while stale:
        for block in reversed(code.blocks):
            if block in stale:
                stale.remove(block)
                live = live_after(block, live_in)
                needed(block, live)
                live = live - fixed
                if live != live_in[block]:
                    live_in[block] = live
                    stale.update(sources[block])
                visits = _spend(visits + len(live) + len(block.operations))
        visits = _spend(visits + len(code.blocks))
    return live_in
