"""An OpenCL kernel's parameters: what its module says of them, and the values that they get."""

from dataclasses import dataclass

from refimpl.frontends.spirv.binary import Decoration
from refimpl.frontends.spirv.datatypes import Storage, Type, Typed
from refimpl.frontends.spirv.images import Addressing
from refimpl.frontends.spirv.symbols import Symbols
from refimpl.frontends.supplied import parameter_key
from refimpl.ir.routine import U32, U64, Segment

_NO_WRITE = 6


@dataclass(frozen=True, kw_only=True)
class KernelParameter:
    """Names and spellings are empty if the compiler did not keep them."""

    name: str
    spelling: str  # of its type, without a star
    type: Type  # of its value, or of what it points to
    storage: int | None  # where it points; None if it is passed by value
    is_const: bool


def declared(
    symbols: Symbols, kernel: str, parameters: list[tuple[Type, int]]
) -> list[KernelParameter]:
    module, found = symbols.module, []

    def kept(what: str) -> list[str]:
        """llvm-spirv can leave a list with an entry for each parameter in a string."""
        prefix = f"kernel_arg_{what}.{kernel}."
        lists = (each for each in module.strings.values() if each.startswith(prefix))
        entries = next(lists, "").removeprefix(prefix).split(",")[:-1]
        return entries if len(entries) == len(parameters) else [""] * len(parameters)

    for (type, id), spelling, qualifiers in zip(
        parameters, kept("type"), kept("type_qual"), strict=True
    ):
        is_pointer = type.kind == "pointer"
        found.append(
            KernelParameter(
                name=module.names.get(id, ""),
                spelling=spelling.rstrip("* "),
                type=symbols.type(type.pointee) if is_pointer else type,
                storage=type.storage if is_pointer and type.storage != Storage.FUNCTION else None,
                is_const="const" in qualifiers.split()
                or module.literal(id, Decoration.PARAMETER) == _NO_WRITE,
            )
        )
    return found


def passed(symbols: Symbols, position: int, type: Type, id: int) -> Typed:
    """What the kernel is called with."""
    build, name = symbols.build, symbols.module.names.get(id)
    name = f"argument {name!r}" if name else f"argument {position}"
    if type.image:
        return Typed(type, symbols.image(position, f"the image of {name}"))
    if type.is_sampler:
        return Typed(type, [build.code.constant(Addressing.CLAMP_TO_EDGE, U32)])
    if type.kind == "pointer" and type.storage != Storage.FUNCTION:
        if type.storage == Storage.WORKGROUP or position in symbols.supplied.nulls:
            return Typed(type, [build.code.constant(0, U64)])
        return Typed(type, [symbols.buffer(position, f"the buffer of {name}")])
    address = build.segment(Segment(name, key=parameter_key(position)))
    if type.kind == "pointer":  # to a struct, of which each invocation gets a copy
        return symbols.private(id, type, symbols.read(address, symbols.type(type.pointee)))
    return Typed(type, symbols.read(address, type))
