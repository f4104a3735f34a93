"""What a module declares about its own float arithmetic."""

from collections.abc import Sequence

from refimpl.spirv.binary import Instruction, Malformed, Mode, Module

_BY_WIDTH = (
    Mode.DenormPreserve,
    Mode.DenormFlushToZero,
    Mode.SignedZeroInfNanPreserve,
    Mode.RoundingModeRTE,
    Mode.RoundingModeRTZ,
)
_OPPOSITES = (("DenormPreserve", "DenormFlushToZero"), ("RoundingModeRTE", "RoundingModeRTZ"))


def declared_controls(module: Module, entry: int) -> tuple[tuple[str, str], ...]:
    """An entry point's float controls, each as a mode and a type: ("DenormPreserve", "f32")."""
    widths = [(mode, words[0]) for mode in _BY_WIDTH for words in module.mode(entry, mode)]
    for type_id, _ in module.mode(entry, Mode.FPFastMathDefault):
        widths.append((Mode.FPFastMathDefault, _float_width(module, type_id)))
    for mode, width in widths:
        if width not in (16, 32, 64):
            raise Malformed(f"it declares {mode.name} for something other than f16, f32 or f64")
    found = sorted({(mode.name, f"f{width}") for mode, width in widths})
    for one, other in _OPPOSITES:
        for name, type in found:
            if name == one and (other, type) in found:
                raise Malformed(f"it declares both {one} and {other} for {type}")
    return tuple(found)


def has_relaxed_precision(module: Module, body: Sequence[Instruction]) -> bool:
    """Whether some f32 result, variable or member of a buffer is `mediump`."""
    types = []
    for name, words in (*module.declarations.values(), *body):
        if name == "TypeStruct":
            types += [id for n, id in enumerate(words[1:]) if module.is_relaxed(words[0], n)]
        elif len(words) > 1 and module.is_relaxed(words[1]):
            types.append(words[0])
    return any(_float_width(module, type_id) == 32 for type_id in types)


def _float_width(module: Module, type_id: int) -> int:
    """The bits of the floats that a type holds or points to, and otherwise 0."""
    match module.declarations.get(type_id):
        case ("TypeFloat", [_, width, *_]):
            return width
        case ("TypePointer", [_, _, inner]) | (
            "TypeVector" | "TypeMatrix" | "TypeArray" | "TypeRuntimeArray",
            [_, inner, *_],
        ):
            return _float_width(module, inner)
    return 0
