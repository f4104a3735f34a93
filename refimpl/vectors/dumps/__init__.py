"""Dumps as people have them: binary, text and JSON files, and other libraries' arrays."""
