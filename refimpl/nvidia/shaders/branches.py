"""What the optimiser does to branches."""

from itertools import compress

from refimpl.ir import flow
from refimpl.ir.routine import BasicBlock
from refimpl.nvidia.shaders.graph import Graph
from refimpl.nvidia.shaders.routines import ROUTINES
from refimpl.nvidia.shaders.simplifying import simplified

_COSTLY = {"div", "rcp", "sign", "phi", *ROUTINES}


def flatten(graph: Graph, budget: int = 2) -> None:
    """Where the ways meet again within `budget` steps, both are taken, and a select follows."""
    settle(graph)
    for join in list(graph.code.blocks):
        if join in graph.nodes and (fork := _fork_before(graph, join, budget)):
            _flatten(graph, fork, join)


def settle(graph: Graph) -> None:
    """A branch on a constant goes one way."""
    for node in graph:
        if node.kind == "branch" and node.operands[0].is_constant and (block := node.block):
            block.targets, block.condition = [block.targets[not node.operands[0].value]], None
            graph.remove(node)
    flow.arrange(graph.code)
    for block in graph.nodes.keys() - set(graph.code.blocks):
        for node in list(graph.nodes[block]):
            graph.remove(node)
        del graph.nodes[block]
    for block in graph.code.blocks:
        kept = [each in graph.nodes and block in each.targets for each in graph.sources[block]]
        graph.sources[block] = list(compress(graph.sources[block], kept))
        for phi in (each for each in graph.nodes[block] if each.kind == "phi"):
            phi.read(*compress(phi.operands, kept))
    graph.rewrite(lambda node: simplified(node) if node.kind == "phi" else None)
    for block in list(graph.code.blocks):
        match graph.sources[block]:
            case [source] if len(source.targets) == 1:
                _absorb(graph, source, block)


def _absorb(graph: Graph, block: BasicBlock, after: BasicBlock) -> None:
    """It takes over the steps and the targets of the block after it."""
    for node in list(graph.nodes[after]):
        graph.move(node, block)
    block.targets, block.condition, block.site = after.targets, after.condition, after.site
    block.question, block.label = after.question, after.label
    for target in after.targets:
        graph.sources[target] = [block if x is after else x for x in graph.sources[target]]
    graph.code.blocks.remove(after)
    del graph.nodes[after]


def _is_cheap(graph: Graph, arm: BasicBlock, budget: int) -> bool:
    steps = [each for each in graph.nodes[arm] if not each.is_parameter]
    return len(steps) <= budget and all(x.is_pure and x.kind not in _COSTLY for x in steps)


def _fork_before(graph: Graph, join: BasicBlock, budget: int) -> BasicBlock | None:
    """The block whose two ways lead here, each at once or through one cheap block."""
    sources = graph.sources[join]
    arms = [x for x in sources if len(x.targets) == len(graph.sources[x]) == 1]
    forks = [graph.sources[x][0] if x in arms else x for x in sources]
    if len(forks) != 2 or forks[0] is not forks[1] or not arms or forks[0] is join:
        return None
    return forks[0] if all(_is_cheap(graph, arm, budget) for arm in arms) else None


def _flatten(graph: Graph, fork: BasicBlock, join: BasicBlock) -> None:
    sources = graph.sources[join]
    (branch,) = (each for each in graph.nodes[fork] if each.kind == "branch")
    first = sources.index(fork if fork.targets[0] is join else fork.targets[0])
    for arm in (each for each in sources if each is not fork):
        _absorb(graph, fork, arm)
    for phi in [each for each in graph.nodes[join] if each.kind == "phi"]:
        graph.at, phi.site = phi, fork.site
        sides = phi.operands[first], phi.operands[1 - first]
        graph.replace(phi, graph.make("select", branch.operands[0], *sides, label=fork.label))
        graph.remove(phi)
    graph.remove(branch)
    _absorb(graph, fork, join)
