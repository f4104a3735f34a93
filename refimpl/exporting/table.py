"""What every export holds: one row for each place in the set's buffers."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.errors import InputError
from refimpl.exporting.accepted import accepted, extent
from refimpl.judge import Subject
from refimpl.vectors.sets import VectorSet

_TYPES_1 = ("f16", "bf16", "f32", "f64", "i32")  # of format 1

ANY_NAN, UNJUDGED, PADDING = 1, 2, 4
LEGEND = (
    "Values are bit patterns, one row for each place in the buffer, padding included.",
    "An output is accepted if it lies in any range from low to high, in the order of values",
    "with -0 below +0. A range with low above high is empty. Flags add up:",
    f"{ANY_NAN} any NaN is accepted too, {UNJUDGED} nothing is promised, {PADDING} padding.",
)

_AT_ONCE = 1 << 12  # elements, each of which is probed some twenty times


@dataclass(frozen=True)
class Table:
    vectors: VectorSet
    inputs: Sequence[Array]  # each element where the output has it
    rules: tuple[str, ...]
    allow_flush: bool
    # Bit patterns. The first range holds the expected output; the others repeat it where unused.
    low: list[Array]
    high: list[Array]
    flags: Array

    def columns(self) -> dict[str, Array]:
        """Every column's bits, by name."""
        named = {f"input{number}": as_uint(x) for number, x in enumerate(self.inputs)}
        named["expected"] = as_uint(self.vectors.expected)
        for number, (low, high) in enumerate(zip(self.low, self.high, strict=True)):
            named |= {f"low{number or ''}": low, f"high{number or ''}": high}
        return named | {"flags": self.flags}

    def operands(self) -> dict[str, Array]:
        """The inputs' bits as the set has them, if they have layouts of their own."""
        own = self.vectors.inputs if self.vectors.layout.operands else ()
        return {f"operand{number}": as_uint(x) for number, x in enumerate(own)}

    @property
    def format(self) -> int:
        """The earliest version that can describe it."""
        vectors, call = self.vectors, self.vectors.call
        is_plain = not (
            call.has_own_output or call.params or vectors.layout.operands or vectors.range
        )
        return 1 if is_plain and call.op.arity < 3 and call.storage.name in _TYPES_1 else 2

    def _added_in_2(self) -> dict[str, Any]:
        vectors = self.vectors
        return {
            "output_type": vectors.output.name,
            "params": vectors.call.spelt_params(),
            "operand_layouts": [
                {"shape": own.shape, "strides": own.strides, "offset": own.offset}
                for own in vectors.layout.operands
            ],
            "range": vectors.range,
        }

    def about(self) -> str:
        """One line of ASCII JSON that is inert inside a C or Verilog comment."""
        vectors, layout = self.vectors, self.vectors.layout
        text = json.dumps(
            {
                "format": self.format,
                "op": vectors.op.name,
                "type": vectors.storage.name,
                "model": vectors.model,
                "arithmetic": vectors.setting.arithmetic.settings(),
                "rules": self.rules,
                "allow_flush": self.allow_flush,
                "shape": layout.shape,
                "strides": layout.strides,
                "offset": layout.offset,
                "in_place": layout.in_place,
                **(self._added_in_2() if self.format > 1 else {}),
            }
        )
        return text.translate({ord(mark): f"\\u{ord(mark):04x}" for mark in "*/?`"})


def build_table(vectors: VectorSet, subject: Subject) -> Table:
    """`subject` is the set as the judge sees it, with any output."""
    layout, fmt, rules = vectors.layout, vectors.output, subject.terms.rules
    for rule in rules:
        if not rule.is_per_element:
            raise InputError(
                f"rule {rule.name} compares outputs with one another, so no element has a range "
                f"of its own to export. Export with another --rule, and pass --rule {rule.name} "
                "to diff"
            )
    least, most = as_uint(fmt.unrank(extent(fmt)))
    # Every place starts as padding, which must keep its poison or may hold anything.
    if layout.padding == "keep":
        lows, highs = [np.array(as_uint(vectors.expected))], [np.array(as_uint(vectors.expected))]
        flags = np.full(layout.size, PADDING, np.uint8)
    else:
        lows, highs = [np.full(layout.size, least)], [np.full(layout.size, most)]
        flags = np.full(layout.size, PADDING | UNJUDGED | ANY_NAN * fmt.is_float, np.uint8)

    for start, whole in subject.blocks(with_model=True):
        for offset in range(0, whole.output.size, _AT_ONCE):
            indices = np.arange(offset, min(offset + _AT_ONCE, whole.output.size))
            block, places = whole.take(indices), layout.positions(start + indices)
            found = accepted(block, rules)
            flags[places] = ANY_NAN * found.any_nan + UNJUDGED * found.unjudged

            wanted = fmt.rank(vectors.expected[places])[found.lanes]
            order = np.lexsort(((wanted < found.low) | (wanted > found.high), found.lanes))
            lanes = found.lanes[order]
            number = np.arange(lanes.size) - np.searchsorted(lanes, lanes)
            for columns, ends, empty in ((lows, found.low, most), (highs, found.high, least)):
                _enter(columns, places, lanes, number, as_uint(fmt.unrank(ends[order])), empty)
    names = tuple(dict.fromkeys(rule.name for rule in rules))
    if (flags & (UNJUDGED | PADDING)).all():
        raise InputError(
            f"rule {' and '.join(names)} promises nothing for any of these inputs, so the export "
            "would accept every output"
        )
    return Table(vectors, subject.inputs, names, subject.conditions.allow_flush, lows, highs, flags)


def _enter(
    columns: list[Array], places: Array, lanes: Array, number: Array, ends: Array, empty: int
) -> None:
    """Put each lane's range `number` in that column, adding columns as they are needed."""
    while len(columns) <= number.max(initial=0):
        columns.append(columns[0].copy())
    for index, column in enumerate(columns):
        column[places] = columns[0][places] if index else empty
        column[places[lanes[number == index]]] = ends[number == index]
