"""Libraries that are slow to load, and so load on first use."""

import importlib
from typing import Any


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, getattr(importlib.import_module(self._module), name))


mp, flint, special = _Deferred("gmpy2"), _Deferred("flint"), _Deferred("scipy.special")
