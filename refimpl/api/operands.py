"""Reading what a caller gives as inputs or outputs: arrays, lists, or the paths of dumps."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np

from refimpl.api.choices import ReadChoice
from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.files import PathLike
from refimpl.formats import Accepts, Format, format_of
from refimpl.ops import Op
from refimpl.vectors.dumps.arrays import as_array
from refimpl.vectors.dumps.request import Dump, Role


@dataclass(frozen=True)
class Operands:
    """Each input as it was given, and as it was read."""

    sources: Sequence[Any] = ()
    dumps: Sequence[Dump] = ()

    @property
    def arrays(self) -> list[Array]:
        """Each in its own shape."""
        return [dump.values for dump in self.dumps]

    @property
    def storage(self) -> Format:
        return format_of(self.arrays[0])

    @property
    def notes(self) -> list[str]:
        return [note for dump in self.dumps for note in dump.notes]


def is_path(value: object) -> TypeGuard[PathLike]:
    return isinstance(value, str | os.PathLike)


def read_values(
    source: Any,
    fmt: Format | None,
    reading: ReadChoice,
    role: Role,
    number: int = 0,
    *,
    accepts: Accepts = "patterns",
    operand: int | None = None,
) -> Dump:
    """A file or an array. `number` counts the inputs, or the outputs, from 0."""
    if not is_path(source):
        return Dump(as_array(source, fmt, f"the {role}", accepts))
    columns = reading.input_column if role == "input" else reading.column
    from refimpl.vectors.dumps.reading import read_dump  # most commands read no file

    return read_dump(
        source,
        fmt,
        role=role,
        byte_order=(role == "input" and reading.input_byte_order) or reading.byte_order,
        column=columns[min(number, len(columns) - 1)] if columns else None,
        encoding=reading.encoding,
        type_is_stated=reading.dtype is not None,
        accepts=accepts,
        operand=operand,
    )


def require_arity(op: Op, count: int) -> None:
    if count != op.arity:
        wanted = ("one input", "two inputs", "three inputs")[op.arity - 1]
        how = f"; repeat --input, or pass a tuple: {', '.join(op.operands)}" * (op.arity > 1)
        raise InputError(f"{op.name} takes {wanted}, not {count}{how}")


def read_operands(op: Op, fmt: Format | None, inputs: Any, reading: ReadChoice) -> Operands:
    """A lone value stands for a scalar operand."""
    several = isinstance(inputs, tuple | list) and len(inputs) > 0
    if several and op.arity == 1:
        several = isinstance(inputs, tuple) and not isinstance(inputs[0], int | float | np.generic)
    sources = list(inputs) if several else [inputs]
    require_arity(op, len(sources))
    read: dict[int, Dump] = {}
    # With no type named, unsigned integers beside floats are more likely a second type than bits.
    accepts: Accepts = "patterns" if fmt or op.is_boolean else "values"
    # Python numbers have no type of their own, so they are read last and take the other's.
    for number in sorted(range(op.arity), key=lambda n: isinstance(sources[n], int | float | list)):
        read[number] = read_values(
            sources[number],
            fmt,
            reading,
            "input",
            number,
            accepts=accepts,
            operand=number if op.arity > 1 else None,
        )
        fmt = format_of(read[number].values)
    assert fmt is not None
    op.require(fmt)
    return Operands(sources, [read[number] for number in range(op.arity)])
