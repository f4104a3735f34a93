"""The call that a kernel's signature makes plain, or failing that a call to start from."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from refimpl.harness.calls.grids import UNKNOWN, count_texts
from refimpl.harness.calls.scope import OUT
from refimpl.harness.interfaces.interface import Convention
from refimpl.harness.interfaces.syntax import read_exprs
from refimpl.harness.signature import Formal, Kind, Member, Place, Scalar, Signature
from refimpl.ops import Call

_OUTPUT = re.compile(r"out|dst|dest|result|^(y|top.*)$", re.IGNORECASE)
_COUNT = re.compile(r"(p\.)?(n|ne|len|length|size|count|total|num\w*|n_?elem\w*)", re.IGNORECASE)
_NO_COUNT = re.compile(
    r"off|stride|step|pitch|byte|^op|mode|type|axis|flag|row|col|width|height|chan|zero|seed",
    re.IGNORECASE,
)


class Guess(NamedTuple):
    convention: Convention  # with every list that the kernel needs
    is_sure: bool  # if not, each number that nothing explains is 0


def is_usual(signature: Signature, arity: int, params: Collection[str] = ()) -> bool:
    """Whether it takes the inputs, the output and perhaps a count, and nothing else."""
    if signature.parameters is None:
        return True
    if signature.language == "glsl":
        buffers, numbers = signature.at(Place.BINDING), signature.at(Place.PUSH)
    else:
        formals = [each for each in signature.at(Place.POSITION) if not each.is_optional]
        buffers, numbers = formals[: arity + 1], formals[arity + 1 :]
    return (
        max((each.number for each in buffers), default=-1) == arity
        and all(each.kind in (None, Kind.BUFFER) for each in buffers)
        and not all(each.is_read_only for each in buffers if each.number == arity)
        and len(numbers) <= 1
        and not (signature.sharing and signature.sharing.row is not None)
        and not any(each.name in params for each in numbers)
        and all(each.kind in (None, Kind.VALUE) and each.components == 1 for each in numbers)
        and all(each.is_used or each.place is Place.PUSH for each in numbers)
        and all(_holds_a_count(each.scalar) or _is_typedef(each) for each in numbers)
    )


def guess(call: Call, convention: Convention, signature: Signature) -> Guess:
    """Fill in the lists that `convention` leaves open."""
    operands, is_shader = call.op.operands, signature.language == "glsl"
    flag = "bind" if is_shader else "args"
    formals = signature.at(Place.BINDING if is_shader else Place.POSITION)
    formals = [each for each in formals if not each.is_optional]
    counts = count_texts(call.output, signature)
    push = signature.at(Place.PUSH) if convention.push is None else []
    if getattr(convention, flag) is not None:
        formals = []
    elif is_usual(signature, len(operands), dict(call.params)):
        has_count = signature.parameters is None or len(formals) > len(operands) + 1
        count = [counts.get(len(operands) + 1, "n")] * (has_count and not is_shader)
        texts = {flag: ", ".join([*operands, OUT, *count])}
        return Guess(_with(convention, texts | ({"push": "n"} if push else {})), True)

    tensors, is_sure = tensor_names(formals, operands) if formals else ({}, True)
    others = [each for each in (*formals, *push) if each.is_used and each.kind in _NUMBERS]
    known = {leaf: counts[x.number] for x in others if x.number in counts for leaf in _leaves(x)}
    numbers = _Numbers(call, [leaf for each in others for leaf in _leaves(each)], known)
    is_sure &= numbers.are_explained and UNKNOWN not in known.values()
    is_sure &= not (numbers.has_count and any(each.kind is Kind.IMAGE for each in formals))
    texts = {}
    if formals or getattr(convention, flag) is None:
        values = {each.number: _text(each, numbers.text) for each in formals if each in others}
        values = {each.number: "0" for each in formals if not is_shader} | values | tensors
        texts[flag] = ", ".join(values.get(at, "0") for at in range(max(values, default=-1) + 1))
    if push:
        names = (f"{each.name}=" if all(each.name for each in push) else "" for each in push)
        texts["push"] = ", ".join(
            name + _text(each, numbers.text) for name, each in zip(names, push, strict=True)
        )
    in_place = convention.in_place or list(tensors.values()) == [OUT]
    return Guess(replace(_with(convention, texts), in_place=in_place), is_sure)


def tensor_names(formals: Sequence[Formal], operands: Sequence[str]) -> tuple[dict[int, str], bool]:
    """Which buffer each position or binding takes, and whether that is sure."""
    kinds = (Kind.BUFFER, Kind.IMAGE)
    declared = {x.number: x for x in formals if x.kind in kinds}
    used = {x.number: x for x in formals if x.kind in kinds and x.is_used}
    slots = [x for _, x in sorted((used if len(used) > len(operands) else declared).items())]
    outputs = [x for x in slots if x.is_write_only] or [x for x in slots if not x.is_read_only]
    if len(slots) == len(outputs) == len(operands) == 1:
        return {slots[0].number: OUT}, not slots[0].is_write_only
    if len(outputs) > 1:
        are_first = slots[-1].number == len(operands)
        named = [each for each in outputs if _OUTPUT.search(each.name)]
        outputs = named or (outputs[-1:] if are_first else outputs)
    if not slots:
        return {}, False
    output = (outputs or slots)[-1].number
    inputs = (each.number for each in slots if each.number != output)
    names = dict(zip(inputs, operands, strict=False)) | {output: OUT}
    return names, len(outputs) == 1 and len(slots) == len(operands) + 1


_NUMBERS = (Kind.VALUE, Kind.UNIFORM)


class _Numbers:
    """What to pass for each number: a parameter of that name, the only real one, or the count.

    `known` has those that the kernel's own code shows to be counts.
    """

    def __init__(self, call: Call, leaves: Sequence[Member], known: Mapping[Member, str]) -> None:
        params = call.numeric_params()
        self._texts = {x: name for x in leaves for name in params if x.name.lower() == name.lower()}
        rest = [each for each in leaves if each not in self._texts]
        reals = [k for k, v in params.items() if type(v) is float and k not in self._texts.values()]
        floats = [each for each in rest if each.scalar.kind == "float"]
        if len(floats) == len(reals) == 1:
            self._texts[floats[0]] = reals[0]
        counts = [x for x in rest if _holds_a_count(x.scalar) and not _NO_COUNT.search(x.name)]
        if known:
            counts = list(known)
        elif len(counts) > 1 or params.keys() - set(self._texts.values()):
            counts = [each for each in counts if _COUNT.fullmatch(each.name)]
        self._texts |= {each: known.get(each, "n") for each in counts}
        self.has_count = bool(counts)
        # Two counts may be of different things.
        self.are_explained = len(self._texts) == len(leaves) and len(counts) < 2

    def text(self, leaf: Member) -> str:
        return self._texts.get(leaf, "0")


def _leaves(formal: Formal) -> Sequence[Member]:
    """Each has an offset that tells it from those of the other parameters."""
    if formal.members:
        far = formal.number + 1 << 32 if formal.place is Place.BINDING else 0
        return [each._replace(offset=each.offset + far) for each in formal.members]
    scalar = formal.scalar if formal.components == 1 else None
    first = Member(formal.name, formal.number << 8, scalar or Scalar("bool", 8))
    return [first._replace(offset=first.offset + lane) for lane in range(formal.components)]


def _text(formal: Formal, value: Callable[[Member], str]) -> str:
    values = list(map(value, _leaves(formal)))
    return values[0] if len(values) == 1 and formal.kind is Kind.VALUE else f"[{', '.join(values)}]"


def _with(convention: Convention, texts: dict[str, str]) -> Convention:
    return convention.with_lists({flag: read_exprs(x, named=True) for flag, x in texts.items()})


def _holds_a_count(scalar: Scalar | None) -> bool:
    return scalar is not None and scalar.is_integer and scalar.bits >= 32


def _is_typedef(formal: Formal) -> bool:
    return formal.place is Place.POSITION and formal.scalar is None
