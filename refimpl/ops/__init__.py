"""The catalogue of ops, and each op's true value."""

from refimpl.ops.base import Op

__all__ = ["Op"]
