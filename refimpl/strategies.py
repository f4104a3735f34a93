"""Hypothesis strategies for bit patterns, and for arrays biased to an op's hard inputs."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

import ml_dtypes  # noqa: F401 (a pasted example names its types, maybe before `arrays` is called)
import numpy as np

from refimpl.api.options import CheckOptions, parse
from refimpl.bits import Array, as_uint
from refimpl.errors import InputError, import_extra
from refimpl.float_mode import in_default_mode
from refimpl.formats import F32, Format, format_of, get_format
from refimpl.input_ranges import InputRange
from refimpl.literals import decimal, hex_bits
from refimpl.models import Model, resolve_op
from refimpl.ops import Call, Op
from refimpl.ops.aliases import own_name
from refimpl.vectors.hard_values import patterns, specials
from refimpl.vectors.sequence import InputSequence

if TYPE_CHECKING:
    from hypothesis import strategies as st
else:
    st = import_extra("hypothesis.strategies", "testing")

__all__ = ["arrays", "bit_patterns"]

_LONGEST = 255  # elements, unless `max_size` asks for more
_OWN_ROWS = 16  # of a larger `min_size`, the rest may be repeats
_HARDEST = 256
_IN_PYTHON = {"inf": "np.inf", "-inf": "-np.inf", "nan": "np.nan", "-0": "-0.0"}


@in_default_mode
def bit_patterns(dtype: object = "f32") -> st.SearchStrategy[int]:
    """Any pattern of a type, as an integer, with the special ones likely. It shrinks toward 0."""
    fmt = get_format(dtype)
    anything = st.integers(0, (1 << fmt.width) - 1)
    special = st.sampled_from(sorted(specials(fmt).tolist()))
    if not fmt.is_float:
        return anything | special

    def assemble(negative: bool, exponent: int, fraction: int) -> int:
        return negative * fmt.sign_mask | exponent << fmt.fraction_bits | fraction

    # Hypothesis favours small integers, which alone would nearly all be subnormals.
    fields = st.booleans(), st.integers(0, 2 * fmt.bias + 1), st.integers(0, fmt.fraction_mask)
    return anything | st.builds(assemble, *fields) | special


@in_default_mode
def arrays(
    op: str,
    dtype: object = None,
    *,
    model: str | Model | Callable[..., Array] | None = None,
    min_size: int = 1,
    max_size: int | None = None,
    params: Mapping[str, object] | None = None,
    out_dtype: object = None,
    range: str | tuple[float, float] | None = None,
) -> st.SearchStrategy[Any]:
    """1-D inputs for an op or a formula: an array, or a tuple with one for each operand.

    They are f32 by default. Elements are often the hard ones of the default inputs, and lengths
    reach the bodies and tails of vector loops. An example shrinks toward a short array of simple
    numbers, and is printed as an expression that gives the same bits.
    """
    chosen = {"model": model, "dtype": dtype, "params": params, "out_dtype": out_dtype}
    choices = parse({**chosen, "range": range}, CheckOptions)
    given = choices.model
    operation, implied = resolve_op(own_name(str(op)), given.model)
    call = Call(operation, given.dtype or implied or F32, None, given.out_dtype, given.params or {})
    sizes = (min_size, min_size if max_size is None else max_size)
    if not all(type(size) is int for size in sizes) or not 0 <= sizes[0] <= sizes[1]:
        raise InputError(
            f"sizes are whole numbers with 0 <= min_size <= max_size, not {min_size!r} and "
            f"{max_size!r}"
        )
    sequence = InputSequence(call, 0, given.model, choices.inputs.within(call))
    rows = st.lists(_elements(sequence), min_size=min(min_size, _OWN_ROWS), max_size=max_size)

    @st.composite
    @in_default_mode
    def inputs(draw: st.DrawFn) -> Any:
        columns = np.array(draw(rows), call.storage.uint).reshape(-1, call.op.arity).T
        columns = call.storage.from_bits(sequence.draws.confined(columns, columns))
        # Drawing every element would make long arrays too slow to shrink. Repeating a few also
        # puts each of them in the body, in the tail and in several lanes.
        length = max(draw(_lengths(min_size, max_size)), columns.shape[1]) if columns.size else 0
        operands = tuple(_repeated(column, length) for column in columns)
        return operands if call.op.arity > 1 else operands[0]

    return inputs()


@cache
def _lengths(least: int, most: int | None) -> st.SearchStrategy[int]:
    """A power of two and a remainder, which shrink apart: to one vector and a tail of one."""

    def length(power: int, rest: int) -> int:
        return min(max(power + rest % power, least), most or _LONGEST + least)

    longest = _LONGEST if most is None else min(most, 16 * _LONGEST)
    powers = [1, *(1 << bits for bits in range(3, longest.bit_length()))]
    return st.builds(length, st.sampled_from(powers), st.integers(0, powers[-1] - 1))


def _elements(sequence: InputSequence) -> st.SearchStrategy[tuple[int, ...]]:
    """One pattern for each operand. Hypothesis shrinks toward the earlier alternatives."""
    op, fmt = sequence.call.op, sequence.fmt
    # Zeros come first, for an element that has no part in a failure to shrink to.
    head = np.hstack([np.zeros((op.arity, 1), fmt.uint), sequence.head])
    value = _plain(op, fmt, sequence.draws.within) | bit_patterns(fmt)

    def among_first(count: int) -> st.SearchStrategy[tuple[int, ...]]:
        return st.sampled_from(range(head.shape[1])[: count + 1]).map(
            lambda place: tuple(head[:, place].tolist())
        )

    def related(first: int, step: int, negated: bool) -> tuple[int, ...]:
        near = (first + step) % (1 << fmt.width)
        other = (near ^ fmt.sign_mask if fmt.is_float else -near) % (1 << fmt.width)
        return first, *[other if negated else near] * (op.arity - 1)

    kinds = [st.tuples(*[value] * op.arity)]
    if op.arity > 1:
        kinds.append(st.builds(related, value, st.integers(-1, 1), st.booleans()))
    # Hypothesis can delete only an element that took few choices, so such a kind comes first.
    hardest = among_first(min(sequence.hard_count, _HARDEST))
    return st.one_of(hardest, *kinds, among_first(sequence.hard_count), among_first(head.shape[1]))


def _plain(op: Op, fmt: Format, within: InputRange | None) -> st.SearchStrategy[int]:
    """Numbers that shrink as numbers do: any in the range, or from where the op does its work."""
    least, most = fmt.lowest, fmt.largest
    if within and not within.by_pattern and within.low <= most and within.high >= least:
        least, most = max(least, within.low), min(most, within.high)
    if not fmt.is_float:
        return st.integers(int(least), int(most)).map(lambda number: number % (1 << fmt.width))
    ranges = [(least, most), *((max(low, least), min(high, most)) for low, high in op.focus)]
    # Hypothesis takes 0.0 to -0.0 for an empty range.
    numbers = st.one_of([st.floats(low or -0.0, high) for low, high in ranges if low <= high])
    return numbers.map(lambda number: int(patterns([number], fmt)[0]))


def _repeated(values: Array, length: int) -> Array:
    """A plain array of these values over and over, which Hypothesis prints as an expression.

    NumPy's own text cuts digits and NaN payloads. Hypothesis has no public way to replace it, so
    a version without this one only prints that text.
    """
    x = np.resize(values, length)

    def show(array: Array, printer: Any, cycle: bool) -> None:
        text = _source(values)
        printer.text(text if length == values.size else f"np.resize({text}, {length})")

    with suppress(AttributeError, ImportError):
        from hypothesis.control import current_build_context
        from hypothesis.vendor.pretty import IDKey

        current_build_context().known_object_printers[IDKey(x)].append(show)
    return x


@in_default_mode
def _source(x: Array) -> str:
    """An expression that needs only `np`: of numbers if they give these very bits, else of bits."""
    fmt, bits = format_of(x), as_uint(x).tolist()
    words = [decimal(each, fmt) for each in bits]
    if np.array([float(word) for word in words]).astype(x.dtype).tobytes() == x.tobytes():
        numbers = (_IN_PYTHON.get(word, word) for word in words)
        return f"np.array([{', '.join(numbers)}], {x.dtype.name!r})"
    listed = ", ".join(hex_bits(each, fmt) for each in bits)
    return f"np.array([{listed}], {fmt.uint.name!r}).view({x.dtype.name!r})"
