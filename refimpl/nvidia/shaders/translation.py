"""From a routine to its graph, and back."""

import itertools

from refimpl.ir import flow, passes
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import BOOL, BasicBlock, Operation, Register, Routine
from refimpl.nvidia.shaders.graph import Graph, Node


def graph_of(code: Routine) -> Graph:
    """What a specification leaves undefined loses its mark, since this device's answer is known."""
    code.blocks = passes.without_undefined(code).blocks
    graph, live_in, places = Graph(code), flow.liveness(code), itertools.count()
    graph.sources, assignments = flow.predecessors(code), code.assignments()
    single: dict[Register, Node] = {}
    ends: dict[BasicBlock, dict[Register, Node]] = {}  # registers that are set more than once
    phis: list[tuple[Node, Register]] = []

    def value(register: Register, block: BasicBlock) -> Node:
        return ends[block].get(register) or single.get(register) or graph.fixed(register)

    for block in code.blocks:
        sources, ends[block] = graph.sources[block], {}
        site = block.operations[0].site if block.operations else block.site
        for register in sorted(r for r in live_in[block] if assignments[r] > 1):
            if len(sources) == 1:
                ends[block][register] = value(register, sources[0])
                continue
            phi = Node(graph, "phi", code.dtypes[register], site=site, block=block)
            phi.place, ends[block][register] = next(places), graph.add(phi)
            phis.append((phi, register))
        for operation in block.operations:
            operands = [value(each, block) for each in operation.operands]
            node = _node(graph, operation, operands, block, next(places))
            if (result := operation.result) is not None:
                (ends[block] if assignments[result] > 1 else single)[result] = node
        if block.condition is not None:
            branch = Node(graph, "branch", BOOL, site=block.site, block=block, place=next(places))
            graph.add(branch, value(block.condition, block))
    for phi, register in phis:
        assert phi.block is not None
        phi.read(*(value(register, source) for source in graph.sources[phi.block]))
    return graph


def _node(
    graph: Graph, operation: Operation, operands: list[Node], block: BasicBlock, place: int
) -> Node:
    opcode, dtype = operation.opcode, graph.code.type_of(operation)
    if opcode is Opcode.COPY:
        return operands[0]
    if opcode is Opcode.NEG:
        opcode, operands = Opcode.SUB, [graph.constant(-0.0, dtype), *operands]
    kind = operation.attributes.name if opcode is Opcode.CALL else opcode.name.lower()
    node = Node(graph, kind, dtype, opcode=opcode, attributes=operation.attributes)
    node.site, node.block, node.place = operation.site, block, place
    node.register = operation.result
    return graph.add(node, *operands)


def write_back(graph: Graph) -> None:
    code = graph.code
    registers = {node: code.register(node.dtype) for node in graph}
    arriving = {node: code.register(node.dtype) for node in graph if node.kind == "phi"}

    def register(node: Node) -> Register:
        found = registers.get(node, node.register)
        assert found is not None
        return found

    for block in code.blocks:
        block.operations = []
        for node in graph.in_block(block):
            opcode, operands = node.opcode, tuple(map(register, node.operands))
            if node.kind == "phi":
                block.operations.append(Operation.copy(arriving[node], register(node), node.site))
            elif opcode is None:
                (block.condition,) = operands
            else:
                if node.negated:
                    opcode, operands = Opcode.NEG, operands[1:]
                result = register(node) if node.is_pure or node.register is not None else None
                block.operations.append(
                    Operation(opcode, operands, result, node.attributes, node.site)
                )
    for phi, target in arriving.items():
        assert phi.block is not None
        for source, operand in zip(graph.sources[phi.block], phi.operands, strict=True):
            source.operations.append(Operation.copy(register(operand), target, source.site))
    passes.simplify(code)
