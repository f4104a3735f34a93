"""Compilers: one module for each language, and what they share."""

from refimpl.toolchain.c import compile_c
from refimpl.toolchain.glsl import compile_glsl
from refimpl.toolchain.opencl import compile_opencl
from refimpl.toolchain.tools import DEFAULT_TIMEOUT, Flags, ToolError

__all__ = ["DEFAULT_TIMEOUT", "Flags", "ToolError", "compile_c", "compile_glsl", "compile_opencl"]
