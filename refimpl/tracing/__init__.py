"""Every float step of a kernel or a model, for one input."""

from refimpl.tracing.recording import trace_kernel, trace_model
from refimpl.tracing.steps import Trace, TraceStep

__all__ = ["Trace", "TraceStep", "trace_kernel", "trace_model"]
