"""The spellings that are known, each with the function that lowers it.

A form is written as `add|sub [rn|rz] [ftz] f32`: opcodes, then groups of modifiers. One is chosen
from each group, or none if it is in brackets. Only the order of the types matters.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from refimpl.arithmetic import Rounding
from refimpl.frontends.ptx.datatypes import PtxType, type_named
from refimpl.frontends.ptx.frame import CallFrame
from refimpl.frontends.ptx.module import Operand, Statement
from refimpl.frontends.ptx.refusals import UnsupportedFamily, family_of
from refimpl.frontends.ptx.tokens import shortened
from refimpl.ir.errors import Malformed, Unsupported
from refimpl.ir.expression import Expr
from refimpl.ir.opcodes import Opcode

ROUNDING = "rn|rz|rm|rp"
_ROUNDINGS: dict[str, Rounding] = {"rn": "rte", "rz": "rtz", "rm": "rtn", "rp": "rtp"}
_TYPE = re.compile(r"pred|([bsuf]|bf|tf)\d+(x2)?|e\dm\dx2")


class PtxInstruction:
    """A statement whose spelling is known. Operand 0 is its result, if it has one."""

    def __init__(self, frame: CallFrame, statement: Statement, label: int) -> None:
        self.frame, self.build, self.label = frame, frame.build, label
        self.opcode, self.modifiers = statement.opcode, statement.modifiers
        self._operands, self.operand_count = statement.operands, len(statement.operands)
        self.type_names = [each for each in self.modifiers if _TYPE.fullmatch(each)]

    @property
    def type(self) -> PtxType:
        """The last that it names, which is that of its sources."""
        return type_named(self.type_names[-1])

    @property
    def first_type(self) -> PtxType:
        return type_named(self.type_names[0])

    def has(self, modifier: str) -> bool:
        return modifier in self.modifiers

    def chosen(self, choices: str) -> str | None:
        return next((each for each in choices.split("|") if each in self.modifiers), None)

    @property
    def rounding(self) -> Rounding:
        named = (each.removesuffix("i") for each in self.modifiers)
        return next((_ROUNDINGS[each] for each in named if each in _ROUNDINGS), "rte")

    def operands(self, count: int) -> tuple[Operand, ...]:
        if self.operand_count != count:
            raise Malformed(f"it takes {count} operands, not {self.operand_count}")
        return self._operands

    def sources(self, *types: PtxType | str) -> list[Expr]:
        """The operands after the first. Untyped ones come as integers."""
        values = []
        for operand, given in zip(self.operands(1 + len(types))[1:], types, strict=True):
            type = type_named(given) if isinstance(given, str) else given
            if type.is_untyped:
                values.append(self.frame.read(self.frame.or_zero(operand), type).bits)
            else:
                values.append(self.frame.read(operand, type))
        return values

    def give(self, value: Expr) -> None:
        """The result, whose size its register must have."""
        if not self._operands:
            raise Malformed("it has no operands")
        name = "pred" if value.dtype.kind == "b" else f"b{value.width}"
        self.frame.write(self._operands[0], value, type_named(name))

    def lanes(self, value: Expr, type: PtxType) -> list[Expr]:
        """The two halves of a pair, or a value by itself."""
        lanes = (each.view(type.dtype) for each in self.build.unpacked(value, type.lanes))
        return [each.with_sign if type.signed else each for each in lanes]

    def in_each_lane(self, count: int, function: Callable[..., Expr]) -> None:
        """Give `function` of `count` sources, all of the instruction's type."""
        sources = [self.lanes(each, self.type) for each in self.sources(*[self.type] * count)]
        self.give(self.build.packed([function(*lane) for lane in zip(*sources, strict=True)]))

    def step(self, opcode: Opcode, *operands: Expr, **attributes: Any) -> Expr:
        """A float operation, which flushes if the instruction has .ftz, unless it is of f64."""
        flushes = self.has("ftz") and operands[0].width < 64
        registers = (each.register for each in operands)
        result = self.build.apply(opcode, *registers, flushes=flushes, **attributes)
        return self.build.shown(Expr(self.build, result))


Lower = Callable[[PtxInstruction], None]
_L = TypeVar("_L", bound=Lower)


class Form(NamedTuple):
    groups: Sequence[tuple[Sequence[str], bool]]  # of modifiers, and whether one is required
    types: Sequence[Sequence[str]]
    lower: Lower

    def fits(self, modifiers: Sequence[str], types: Sequence[str]) -> bool:
        if len(types) != len(self.types) or any(
            each not in choices for each, choices in zip(types, self.types, strict=True)
        ):
            return False
        counts = [sum(each in choices for each in modifiers) for choices, _ in self.groups]
        return sum(counts) == len(modifiers) and all(
            required <= count <= 1 for count, (_, required) in zip(counts, self.groups, strict=True)
        )


FORMS: dict[str, list[Form]] = defaultdict(list)


def lowers(*forms: str) -> Callable[[_L], _L]:
    def register(lower: _L) -> _L:
        for opcodes, *words in map(str.split, forms):
            groups = [(word.strip("[]").split("|"), word[0] != "[") for word in words]
            types = [choices for choices, _ in groups if _TYPE.fullmatch(choices[0])]
            form = Form([each for each in groups if each[0] not in types], types, lower)
            for opcode in opcodes.split("|"):
                FORMS[opcode].append(form)
        return lower

    return register


@lru_cache(maxsize=4096)
def lowering_of(opcode: str, modifiers: tuple[str, ...]) -> Lower:
    spelling, forms = shortened(".".join((opcode, *modifiers))), FORMS.get(opcode, [])
    if family := family_of(opcode, modifiers):
        raise UnsupportedFamily(spelling, family)
    types = [each for each in modifiers if _TYPE.fullmatch(each)]
    others = [each for each in modifiers if not _TYPE.fullmatch(each)]
    for form in forms:
        if form.fits(others, types):
            return form.lower
    if not forms:
        raise Unsupported(f"the unknown instruction {spelling}")
    known = {
        each
        for form in forms
        for choices in (*form.types, *(choices for choices, _ in form.groups))
        for each in choices
    }
    strange = [shortened(each) for each in modifiers if each not in known]
    what = f"the modifier .{strange[0]}" if strange else "a set of modifiers that sm_90 lacks"
    raise Unsupported(f"{what}, in {spelling}")
