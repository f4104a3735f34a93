"""What a launch binds, as far as that changes the code, and the keys of what it passes."""

from typing import NamedTuple

from refimpl.ir.routine import DType

PUSH_CONSTANTS = "push constants"


def parameter_key(number: int) -> str:
    """For an argument or a binding: its bytes by value, its constants, or its image's extent."""
    return f"parameter {number}"


class Supplied(NamedTuple):
    """By argument or by binding. Elements and texels have that number itself as their key."""

    nulls: frozenset[int] = frozenset()  # null pointers, and bindings with nothing
    constants: frozenset[int] = frozenset()  # memory that holds parameters, and no elements
    images: frozenset[tuple[int, DType]] = frozenset()  # with the type of each one's channels
