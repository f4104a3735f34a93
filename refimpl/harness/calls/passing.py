"""A call's values as what a kernel is passed, each checked against the parameter that takes it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from refimpl.errors import InputError, unknown
from refimpl.formats import Format
from refimpl.harness.calls.evaluation import (
    Axes,
    Tensor,
    Value,
    as_float,
    as_integer,
    flattened,
    in_words,
    number,
)
from refimpl.harness.launch import ConstantData, Image, IntptrT, Passed, Pointer, Sampler
from refimpl.harness.signature import Formal, Kind, Member, Place, Scalar, Signature
from refimpl.ir.routine import round_up
from refimpl.layout import Triple

_ZEROS = ConstantData(bytes(256))  # a shader has no null pointer
_NOUNS: dict[Kind | None, str] = {
    Kind.VALUE: "a number",
    Kind.BUFFER: "a buffer",
    Kind.UNIFORM: "a uniform buffer, which takes a list such as [n]",
    Kind.IMAGE: "an image",
    Kind.SAMPLER: "a sampler, which takes 0",
}


class MisfitError(InputError):
    """A call has too many values or too few, or one of the wrong kind."""


@contextmanager
def about(subject: str, advice: str = "") -> Iterator[None]:
    """Say where an error lies."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{subject}: {error}{advice}") from None


def paired(signature: Signature, values: Sequence[Value]) -> list[tuple[Formal, Value]]:
    """Each parameter, or each binding that is used, with its value."""
    if signature.parameters is None:
        return [(Formal(Place.POSITION, at), value) for at, value in enumerate(values)]
    if signature.language != "glsl":
        takes = sum(not each.is_optional for each in signature.parameters)
        if takes <= len(values) < len(signature.parameters):
            values = [*values, *[0] * (len(signature.parameters) - len(values))]
        if len(values) != len(signature.parameters):
            raise MisfitError(f"the kernel takes {takes} argument(s), and {len(values)} are given")
        return list(zip(signature.parameters, values, strict=True))
    bindings = signature.at(Place.BINDING)
    if unset := [each for each in bindings if each.is_used and each.number >= len(values)]:
        raise MisfitError(f"nothing is given for {unset[0].title}")
    if len(values) > max((each.number + 1 for each in bindings), default=0):
        raise MisfitError(f"the shader has no binding {len(values) - 1}")
    return [(each, values[each.number]) for each in bindings if each.number < len(values)]


class Passing:
    """`buffers` has each tensor's place in the batch, and `real` is an untyped real's type."""

    def __init__(
        self, signature: Signature, buffers: Mapping[str, tuple[int, Format]], real: Format
    ) -> None:
        self._signature, self._buffers, self._real = signature, buffers, real

    def arguments(self, values: Sequence[Value], extent: Triple) -> tuple[Passed, ...]:
        """By position or by binding. `extent` is that of any image."""
        pairs = paired(self._signature, values)
        passed: list[Passed] = [None] * max([len(values), *(x.number + 1 for x, _ in pairs)])
        for formal, value in sorted(pairs, key=lambda pair: pair[0].is_used):
            with about(formal.title):
                passed[formal.number] = self._argument(formal, value, extent)
                _check_struct(formal, passed[formal.number])
        return tuple(passed)

    def push(self, in_order: Sequence[Value], named: Sequence[tuple[str, Value]]) -> bytes:
        formals = self._signature.at(Place.PUSH)
        members = [member for formal in formals for member in formal.members]
        by_name = {each.name: (each,) for each in members if each.name}
        groups = {each.name: each.members for each in formals if each.name} | by_name
        leaves = flattened(list(in_order))
        if len(leaves) > len(members) or (named and not members):
            given = len(leaves) + len(named)
            raise MisfitError(f"the shader has {len(members)} push constant(s), not {given}")
        values = dict(zip(members, leaves, strict=False))
        for name, value in named:
            if not groups:
                raise InputError("the shader's push constants have no names; give them in order")
            if name not in groups:
                raise unknown("push constant", name, groups)
            if len(leaves := flattened(value)) != len(groups[name]):
                raise InputError(f"{name} holds {len(groups[name])} number(s), not {len(leaves)}")
            if values.keys() & set(groups[name]):
                raise InputError(f"{name} is given twice")
            values.update(zip(groups[name], leaves, strict=True))
        return self._block(members, values)

    def _argument(self, formal: Formal, value: Value, extent: Triple) -> Passed:
        kind = formal.kind
        is_zero = type(value) is int and value == 0
        if is_zero and not formal.is_used:
            return bytes(formal.struct_size) if kind is Kind.VALUE and formal.struct_size else None
        if isinstance(value, Tensor) and kind in (None, Kind.BUFFER, Kind.IMAGE):
            if formal.members:
                raise InputError(f"it must start with the array that holds {value.name}")
            index, fmt = self._buffers[value.name]
            return Image(index, extent, fmt) if kind is Kind.IMAGE else Pointer(index)
        if isinstance(value, list | Axes):
            if (struct := self._struct(formal, flattened(value))) is not None:
                return struct if kind is Kind.VALUE else ConstantData(struct)
        elif kind is None and is_zero:
            return IntptrT(0) if self._signature.language == "c" else np.int32(0)
        elif kind in (None, Kind.VALUE) and not isinstance(value, Tensor):
            if formal.components > 1:
                raise InputError(f"it takes a list of {formal.components} numbers")
            return self._scalar(value, formal.scalar)
        elif is_zero and kind is Kind.BUFFER:
            return _ZEROS if formal.place is Place.BINDING else None
        elif is_zero and kind is Kind.SAMPLER:
            return Sampler()
        raise MisfitError(f"it is {_NOUNS.get(kind, formal.type)}, and is given {in_words(value)}")

    def _struct(self, formal: Formal, leaves: list[Value]) -> bytes | None:
        if not leaves:
            raise InputError("its list is empty")
        if formal.kind is Kind.UNIFORM or formal.members:
            if len(leaves) > len(formal.members):
                raise MisfitError(f"it holds {len(formal.members)} number(s), not {len(leaves)}")
            return self._block(formal.members, dict(zip(formal.members, leaves, strict=False)))
        if formal.kind is Kind.VALUE and formal.scalar is not None:
            if formal.components == 1:
                return None
            if len(leaves) != formal.components:
                raise InputError(f"it holds {formal.components} numbers, not {len(leaves)}")
            padded = (
                [*leaves, 0] if len(leaves) == 3 and self._signature.language != "cuda" else leaves
            )
            return b"".join(self._scalar(each, formal.scalar).tobytes() for each in padded)
        if formal.kind not in (None, Kind.VALUE, Kind.BUFFER):
            return None
        data, widest = b"", 1  # as C lays a struct out
        for each in leaves:
            raw = self._scalar(
                each, None if isinstance(each, np.generic) else formal.scalar
            ).tobytes()
            data = data.ljust(round_up(len(data), len(raw)), b"\0") + raw
            widest = max(widest, len(raw))
        return data.ljust(round_up(len(data), widest), b"\0")

    def _block(self, members: Sequence[Member], values: Mapping[Member, Value]) -> bytes:
        if unset := [each.title for each in members if each not in values]:
            more = f" and {len(unset) - 6} more" if len(unset) > 6 else ""
            raise MisfitError(f"nothing is given for {', '.join(unset[:6])}{more}")
        size = max((each.offset + each.scalar.bits // 8 for each in members), default=0)
        data = bytearray(round_up(size, 4))
        for member, value in values.items():
            with about(member.title):
                raw = self._scalar(value, member.scalar).tobytes()
            data[member.offset : member.offset + len(raw)] = raw
        return bytes(data)

    def _scalar(self, value: Value, scalar: Scalar | None) -> np.generic:
        if scalar is not None:
            return typed(value, scalar)
        if isinstance(value, np.generic):
            return value
        is_whole = isinstance(number(value), int)
        return as_integer(value, 32, "int") if is_whole else as_float(value, self._real)


def _check_struct(formal: Formal, passed: Passed) -> None:
    """Of a struct only the size is known, and not every driver checks it."""
    data = passed.data if isinstance(passed, ConstantData) else passed
    if formal.struct_size and isinstance(data, bytes | np.generic):
        size = len(data) if isinstance(data, bytes) else data.nbytes
        if size % formal.struct_size if formal.kind is Kind.BUFFER else size != formal.struct_size:
            raise InputError(
                f"it is a {formal.type} of {formal.struct_size} bytes, and is given {size}. List "
                "each member with its type, as in [i64(n), f32(1)], and zeros for the padding that "
                "aligns a vector"
            )


def check_passable(formal: Formal) -> None:
    if formal.kind is Kind.OTHER and formal.is_used:
        raise InputError(f"{formal.title} is {formal.type}, which refimpl cannot pass")


def typed(value: Value, scalar: Scalar) -> np.generic:
    if scalar.kind == "float":
        return as_float(value, scalar.format)
    if scalar.kind == "bool" and number(value) not in (0, 1):
        raise InputError(f"a bool is 0 or 1, not {in_words(value)}")
    return as_integer(value, scalar.bits, "uint" if scalar.kind == "bool" else scalar.kind)
