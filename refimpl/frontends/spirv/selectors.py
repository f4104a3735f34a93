"""Telling a specialization constant that chooses a path from one that is a size or a count."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from refimpl.frontends.spirv.binary import Module, RawInstruction
from refimpl.frontends.spirv.names import CORE

# From conversions to bit counts, every operand is an id and none is a literal.
_COMPUTING = {name for number, name in CORE.items() if 109 <= number <= 205}
_COMPUTING |= {"Phi", "AccessChain", "CompositeConstruct", "SpecConstantComposite", "TypeArray"}
_VALUES = {"Store": slice(1, 2), "ReturnValue": slice(1), "ExtInst": slice(4, None)}
_EQUALITIES = ("IEqual", "INotEqual")
_ORDERINGS = tuple(name for name in _COMPUTING if "Than" in name)


def find_selectors(
    module: Module, body: Sequence[RawInstruction], constants: Iterable[int]
) -> Iterator[int]:
    """Those of `constants` that are switched on or tested for equality, and never computed with.

    An equality test alone proves nothing: ncnn writes `n == 0 ? p.n : n` for each of its sizes.
    """
    instructions = [*map(_unwrapped, module.declarations.values()), *body]
    stores = Counter(words[0] for name, words in instructions if name == "Store")
    copies: dict[int, list[int]] = defaultdict(list)
    tested, computed = set[int](), set[int]()
    for name, words in instructions:
        fixed = [_literal(module, id) for id in words[2:]]
        if name == "Switch":
            tested.add(words[0])
        elif name in _EQUALITIES and fixed != [None, None]:
            tested.update(words[2:])
        elif name in _ORDERINGS and fixed != [None, None]:
            pass
        elif name in ("Load", "CopyObject", "Bitcast") or (name == "IAdd" and fixed[1] == 0):
            copies[words[2]].append(words[1])  # adding 0 is how glslang changes a constant's sign
        elif name == "Store" and stores[words[0]] == 1:
            copies[words[1]].append(words[0])
        elif name == "FunctionCall":
            parameters = module.body(words[2])[1:]
            for argument, parameter in zip(words[3:], parameters, strict=False):
                copies[argument].append(parameter.words[1])
        elif name in _COMPUTING:
            computed.update(words[2:])
        elif name in _VALUES:
            computed.update(words[_VALUES[name]])
    for constant in constants:
        same = [constant]
        for id in same:
            same += set(copies[id]).difference(same)
        if not tested.isdisjoint(same) and computed.isdisjoint(same):
            yield constant


def _unwrapped(instruction: RawInstruction) -> RawInstruction:
    name, words = instruction
    if name != "SpecConstantOp":
        return instruction
    return RawInstruction(CORE.get(words[2], name), [*words[:2], *words[3:]])


def _literal(module: Module, id: int) -> int | None:
    found = module.declarations.get(id)
    return found.words[2] if found and found.name == "Constant" else None
