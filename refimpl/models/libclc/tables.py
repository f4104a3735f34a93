"""libclc's tables, rebuilt from their definitions: a truncated head, then a truncated tail."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.formats import F32, F64, Format


def _heads_and_tails(
    function: str, arguments: Iterable[float], head_bits: int, fmt: Format
) -> tuple[Array, Array]:
    import gmpy2

    def truncating(precision: int) -> Any:
        return gmpy2.context(precision=precision, round=gmpy2.RoundToZero)

    values = [getattr(truncating(200), function)(argument) for argument in arguments]
    heads = [truncating(head_bits).plus(value) for value in values]
    tails = map(truncating(fmt.precision).sub, values, heads)
    return np.array([*map(float, heads)], fmt.dtype), np.array([*map(float, tails)], fmt.dtype)


@cache
def powers_of_two() -> tuple[Array, Array]:
    """2^(j/64) for j from 0 to 63, in f64."""
    return _heads_and_tails("exp2", (j / 64 for j in range(64)), 25, F64)


@cache
def logarithms() -> tuple[Array, Array]:
    """log2(1 + j/128) for j from 0 to 128, in f32."""
    return _heads_and_tails("log2", (1 + j / 128 for j in range(129)), 10, F32)


@cache
def reciprocals() -> Array:
    """2 / (1 + j/128) for j from 0 to 128, to the nearest f32."""
    return np.float32(256) / np.arange(128, 257, dtype=np.float32)
