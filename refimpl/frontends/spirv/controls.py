"""What a module declares about its own float arithmetic."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from refimpl.frontends.spirv.binary import Mode, Module, RawInstruction
from refimpl.ir.errors import Malformed

ALLOW_RECIPROCAL, ALLOW_CONTRACTION = 0x8, 0x10000  # two of the fast-math flags
_FAST, _EVERY_FLAG = 0x10, -1

_BY_WIDTH = (
    Mode.DenormPreserve,
    Mode.DenormFlushToZero,
    Mode.SignedZeroInfNanPreserve,
    Mode.RoundingModeRTE,
    Mode.RoundingModeRTZ,
)
_OPPOSITES = (("DenormPreserve", "DenormFlushToZero"), ("RoundingModeRTE", "RoundingModeRTZ"))


@dataclass(frozen=True)
class Controls:
    """An entry point's float controls. Widths are in bits."""

    declared: tuple[tuple[str, str], ...] = ()
    default_flags: Mapping[int, int] = field(default_factory=dict)

    @classmethod
    def read(cls, module: Module, entry: int, constant: Callable[[int], int]) -> "Controls":
        declared = declared_controls(module, entry)
        defaults = module.mode(entry, Mode.FPFastMathDefault)
        return cls(declared, {_float_width(module, type): constant(id) for type, id in defaults})

    def has(self, mode: Mode, width: int) -> bool:
        return (mode.name, f"f{width}") in self.declared

    def flushes(self, width: int) -> bool | None:
        """None if the module leaves it to the device."""
        if self.has(Mode.DenormFlushToZero, width):
            return True
        return False if self.has(Mode.DenormPreserve, width) else None

    def fast_math(self, decoration: int | None, width: int) -> int:
        """A shader's flags for one instruction. Once any type has a default, the rest have none."""
        if decoration is None:
            decoration = self.default_flags.get(width, 0) if self.default_flags else _EVERY_FLAG
        return _EVERY_FLAG if decoration & _FAST else decoration


def controls_note(declared: Sequence[Sequence[str]]) -> list[str]:
    """A word for the user, if the module decides something that a flag otherwise would."""
    flags = {"Denorm": "--subnormals", "FPFastMath": "--mad and --divide"}
    return [
        f"The kernel declares {mode} for {type}. The interpreter follows that, over {flag}."
        for mode, type in declared
        for family, flag in flags.items()
        if mode.startswith(family)
    ]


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


def has_relaxed_precision(module: Module, body: Sequence[RawInstruction]) -> bool:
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
