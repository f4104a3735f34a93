"""The catalogue of ops, and each op's true value."""

from refimpl.ops.call import AboutCall, Call
from refimpl.ops.catalogue import OPS
from refimpl.ops.op import Formula, Op
from refimpl.ops.registry import get_op, register_op
from refimpl.ops.truth import Truth, rounded, true_values

__all__ = [
    "OPS",
    "AboutCall",
    "Call",
    "Formula",
    "Op",
    "Truth",
    "get_op",
    "register_op",
    "rounded",
    "true_values",
]
