"""The harness's own kernels, for an op or an expression, as source text."""
