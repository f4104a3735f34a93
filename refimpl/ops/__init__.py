"""The catalogue of ops, and each op's true value."""

from refimpl.ops.base import Op
from refimpl.ops.catalogue import OPS, get_op, register_op
from refimpl.ops.truth import Truth, rounded, true_values

__all__ = ["OPS", "Op", "Truth", "get_op", "register_op", "rounded", "true_values"]
