"""The module that the pool preloads is now `unit`."""

import refimpl.sweeping.unit  # noqa: F401
