"""Moving lanes about quickly: blocks that stay in cache, selects, and branches."""

from collections.abc import Callable

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.errors import InputError

BLOCK = 1 << 15

# glibc hands freed blocks back to the system, and faults them in again for the next operation,
# which costs more than the arithmetic. Freeing one large allocation, never touched, raises the
# size from which it does so (see "dynamic mmap threshold" in mallopt(3)).
np.empty(1 << 24, np.uint8)


def map_blocks(function: Callable[..., Array], *arrays: Array) -> Array:
    """Apply an element-wise function of 1-D arrays to arrays of one shape, a block at a time."""
    shape, size = arrays[0].shape, arrays[0].size
    if size <= BLOCK:
        return function(*(array.reshape(-1) for array in arrays)).reshape(shape)
    first = function(*(flat_slice(array, 0, BLOCK) for array in arrays))
    result = np.empty(size, first.dtype)
    result[:BLOCK] = first
    for start in range(BLOCK, size, BLOCK):
        stop = start + BLOCK
        result[start:stop] = function(*(flat_slice(array, start, stop) for array in arrays))
    return result.reshape(shape)


def flat_slice(array: Array, start: int, stop: int) -> Array:
    """Elements start to stop in C order, without ever copying the rest of a strided array."""
    if array.ndim == 1 or array.flags.c_contiguous:
        return array.reshape(-1)[start:stop]
    return as_uint(array).flat[start:stop].view(array.dtype)


def blend(mask: Array, if_true: Array, if_false: Array) -> Array:
    """`np.where` on two arrays of one type, without its unpredictable branch per element."""
    true_bits, false_bits = as_uint(if_true), as_uint(if_false)
    chosen = (true_bits ^ false_bits) * mask
    chosen ^= false_bits
    return np.asarray(chosen).view(if_true.dtype)


def split(
    mask: Array, if_true: Callable[..., Array], if_false: Callable[..., Array], *operands: Array
) -> Array:
    """Evaluate each side of a branch on just the lanes that take it. Arrays are 1-D."""
    taken = np.count_nonzero(mask)
    if taken == mask.size:
        return if_true(*operands)
    if taken == 0:
        return if_false(*operands)
    true_lanes, false_lanes = np.flatnonzero(mask), np.flatnonzero(~mask)
    part = if_true(*(operand.take(true_lanes) for operand in operands))
    result = np.empty(mask.size, part.dtype)
    result[true_lanes] = part
    rest = if_false(*(operand.take(false_lanes) for operand in operands))
    if rest.dtype != part.dtype:
        raise InputError(f"a branch's sides give {part.dtype} and {rest.dtype}; convert one first")
    result[false_lanes] = rest
    return result
