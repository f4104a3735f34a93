"""Hypothesis strategies for bit patterns, and for arrays biased to an op's hard inputs."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from refimpl.bits import Array
from refimpl.errors import InputError, import_extra
from refimpl.formats import F32, Format, get_format
from refimpl.models import Model, get_model, resolve_op
from refimpl.ops import Call, Op
from refimpl.vectors.hard_values import hard_inputs, patterns, specials

if TYPE_CHECKING:
    from hypothesis import strategies as st
else:
    st = import_extra("hypothesis.strategies", "testing")

__all__ = ["arrays", "bit_patterns"]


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
    fields = st.booleans(), st.integers(0, 2 * fmt.emax + 1), st.integers(0, fmt.fraction_mask)
    return anything | st.builds(assemble, *fields) | special


def arrays(
    op: str,
    dtype: object = None,
    *,
    model: str | Model | Callable[..., Array] | None = None,
    min_size: int = 1,
    max_size: int | None = None,
) -> st.SearchStrategy[Any]:
    """1-D inputs for an op: an array, or a tuple of two for a comparison. f32 by default.

    Elements are often special values or neighbours of the op's and the model's thresholds. An
    example shrinks toward a short array of simple numbers.
    """
    resolved = None if model is None else get_model(model)
    operation, implied = resolve_op(op, resolved)
    fmt = (implied or F32) if dtype is None else get_format(dtype)
    call = Call(operation, fmt)
    sizes = (min_size, min_size if max_size is None else max_size)
    if not all(type(size) is int for size in sizes) or not 0 <= sizes[0] <= sizes[1]:
        raise InputError(
            f"sizes are whole numbers with 0 <= min_size <= max_size, not {min_size!r} and "
            f"{max_size!r}"
        )

    def build(rows: list[tuple[int, ...]]) -> Any:
        columns = np.array(rows, fmt.uint).reshape(-1, operation.arity).T
        operands = tuple(fmt.from_bits(column.copy()) for column in columns)
        return operands if operation.arity > 1 else operands[0]

    elements = _elements(call, resolved)
    return st.lists(elements, min_size=min_size, max_size=max_size).map(build)


def _elements(call: Call, model: Model | None) -> st.SearchStrategy[tuple[int, ...]]:
    """One pattern for each operand. Hypothesis shrinks toward the earlier alternatives."""
    op, fmt = call.op, call.storage
    hardest = st.sampled_from([tuple(row) for row in hard_inputs(call, model).T.tolist()])
    value = _plain(op, fmt) | bit_patterns(fmt)
    if op.arity == 1:
        return st.tuples(value) | hardest

    def adjacent(first: int, step: int) -> tuple[int, ...]:
        return first, (first + step) % (1 << fmt.width)

    return st.tuples(value, value) | st.builds(adjacent, value, st.integers(-1, 1)) | hardest


def _plain(op: Op, fmt: Format) -> st.SearchStrategy[int]:
    """Numbers that shrink as numbers do: any at all, or from where the op does its work."""
    if not fmt.is_float:
        whole = st.integers(-fmt.sign_mask, fmt.magnitude_mask)
        return whole.map(lambda number: number % (1 << fmt.width))
    ranges = [(-fmt.largest, fmt.largest), *op.focus]
    numbers = st.one_of([st.floats(low, high) for low, high in ranges])
    return numbers.map(lambda number: int(patterns([number], fmt)[0]))
