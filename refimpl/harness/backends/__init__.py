"""The code that calls drivers. All but `base` runs only in the worker; each API has `load()`."""
