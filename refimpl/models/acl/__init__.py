"""Arm Compute Library's element-wise unary kernels."""
