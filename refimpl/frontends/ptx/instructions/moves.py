"""Moving values between registers and memory."""

from refimpl.frontends.ptx.alignment import check_alignment
from refimpl.frontends.ptx.datatypes import PtxType, type_named
from refimpl.frontends.ptx.frame import CallFrame
from refimpl.frontends.ptx.instructions.forms import PtxInstruction, lowers
from refimpl.frontends.ptx.module import Group, Operand, names_in
from refimpl.frontends.ptx.spaces import is_in
from refimpl.ir.errors import Malformed
from refimpl.ir.expression import Expr

_WORDS = "b16|b32|b64|b128|u16|u32|u64|s16|s32|s64|f32|f64"
_STORED = f"[v2|v4] b8|u8|s8|{_WORDS}"
_PARAMETERS = "param|param::entry|param::func"
# None of these changes a value.
_HINTS = (
    "[weak|volatile|relaxed|acquire|release] [mmio] [cta|cluster|gpu|sys] [L2::cache_hint] "
    "[L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate]"
)
_PRIORITIES = "L2::evict_last|L2::evict_normal|L2::evict_first|L2::evict_unchanged"


def _parts(instruction: PtxInstruction, operand: Operand) -> tuple[PtxType, tuple[Operand, ...]]:
    """The scalars that an operand stands for. 128 bits are two of 64."""
    vector, name = instruction.chosen("v2|v4"), instruction.type_names[-1]
    if not vector and name != "b128":
        return instruction.type, (operand,)
    items, count = instruction.frame.items(operand), int(vector[1]) if vector else 2
    if name == "b128" and len(items) == 1:
        items = instruction.frame.items(items[0])
    if len(items) != count:
        raise Malformed(f"it moves {count} values, not {len(items)}")
    return type_named("b64" if name == "b128" else name), items


@lowers(f"mov pred|{_WORDS}", f"mov v2|v4 {_WORDS}")
def _mov(instruction: PtxInstruction) -> None:
    frame, operands = instruction.frame, instruction.operands(2)
    (type, results), (_, sources) = (_wide_parts(instruction, each) for each in operands)
    values = [frame.read(each, type) for each in sources]
    for result, value in zip(results, values, strict=True):
        frame.write(result, value, type)


def _wide_parts(
    instruction: PtxInstruction, operand: Operand
) -> tuple[PtxType, tuple[Operand, ...]]:
    """`mov.b128` also takes four words."""
    if instruction.has("b128") and isinstance(operand, Group) and len(operand.items) == 4:
        return type_named("b64"), (Group("{", operand.items[:2]), Group("{", operand.items[2:]))
    return _parts(instruction, operand)


def _places(instruction: PtxInstruction, operand: Operand, count: int, size: int) -> list[Expr]:
    first = instruction.frame.address(operand, is_local=instruction.has("local"))
    check_alignment(first, count * size, "writes" if instruction.opcode == "st" else "reads")
    return [first + n * size if n else first for n in range(count)]


@lowers(
    f"ld [global|local|const|{_PARAMETERS}] [nc] [ca|cg|cs|lu|cv] {_HINTS} "
    f"[L2::64B|L2::128B|L2::256B] {_STORED}",
    f"ldu [global] {_STORED}",
)
def _load(instruction: PtxInstruction) -> None:
    build, operands = instruction.build, instruction.operands(2 + instruction.has("L2::cache_hint"))
    type, results = _parts(instruction, operands[0])
    places = _places(instruction, operands[1], len(results), type.size)
    frame, is_parameter = instruction.frame, bool(instruction.chosen(_PARAMETERS))
    for result, place in zip(results, places, strict=True):
        value = build.shown(Expr(build, build.load(place.register, type.dtype)))
        if not instruction.has("local") and not (is_parameter and _is_kernels(frame, operands[1])):
            value = build.hidden_from_ptxas(value, by_call=is_parameter)
        frame.write(result, value, type, may_be_wider=True)


def _is_kernels(frame: CallFrame, parameter: Operand) -> bool:
    """Whether this address of a parameter is not that of a call's argument or result."""
    variables = {name.variable for name in names_in(parameter)} - {*frame.function.parameters}
    return frame.function.is_entry and not any(each and each.space == "param" for each in variables)


@lowers(f"st [global|local|param|param::func] [wb|cg|cs|wt] {_HINTS} {_STORED}")
def _store(instruction: PtxInstruction) -> None:
    build, operands = instruction.build, instruction.operands(2 + instruction.has("L2::cache_hint"))
    type, sources = _parts(instruction, operands[1])
    places = _places(instruction, operands[0], len(sources), type.size)
    for source, place in zip(sources, places, strict=True):
        build.store(
            place.register, instruction.frame.read(source, type, may_be_wider=True).register
        )


@lowers("cvta [to] global|local|const|param|param::entry u64")
def _cvta(instruction: PtxInstruction) -> None:
    (address,) = instruction.sources("u64")
    is_from_local = instruction.has("local") and not instruction.has("to")
    instruction.give(instruction.frame.generic(address) if is_from_local else address)


@lowers("isspacep global|local|const|param|param::entry|shared|shared::cta|shared::cluster")
def _isspacep(instruction: PtxInstruction) -> None:
    (address,) = instruction.sources("u64")
    instruction.give(is_in(instruction.modifiers[0].partition(":")[0], address))


@lowers(
    f"createpolicy [fractional|range] [global] {_PRIORITIES} b64",
    "createpolicy fractional|range [global] L2::evict_last|L2::evict_normal "
    "L2::evict_first|L2::evict_unchanged b64",
    "createpolicy fractional|range [global] L2::evict_first L2::evict_unchanged b64",
    "createpolicy cvt L2 b64",
)
def _create_policy(instruction: PtxInstruction) -> None:
    instruction.give(instruction.build.number(0, instruction.type.dtype))


@lowers(
    "prefetch [global|local] L1|L2|L2::evict_last|L2::evict_normal",
    "prefetchu L1",
    "applypriority [global] L2::evict_normal",
    "griddepcontrol launch_dependents|wait",
    "nanosleep u32",
    "pmevent [mask]",
)
def _changes_only_timing(instruction: PtxInstruction) -> None:
    pass
