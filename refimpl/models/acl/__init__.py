"""Arm Compute Library's element-wise unary kernels, and the NEON one's interface."""

from refimpl.models.acl.kernel import ElementWiseUnary, NEElementwiseUnaryKernel, Status
from refimpl.models.acl.window import Dimension, Window

__all__ = ["Dimension", "ElementWiseUnary", "NEElementwiseUnaryKernel", "Status", "Window"]
