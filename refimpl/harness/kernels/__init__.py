"""The harness's own kernels, for an op or an expression, as source text."""

from refimpl.harness.kernels.common import ENTRY, Source, compute_type
from refimpl.harness.kernels.glsl import glsl_source
from refimpl.harness.kernels.opencl import opencl_source

__all__ = ["ENTRY", "Source", "compute_type", "glsl_source", "opencl_source"]
