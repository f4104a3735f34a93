"""Choosing inputs, and reading and writing vector sets and dumps."""
