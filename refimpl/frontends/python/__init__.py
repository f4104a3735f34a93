"""Tracing a Python function into the IR."""
