"""Pickling what a worker needs, a user's lambdas and closures included."""

import contextlib
import importlib.machinery
import io
import sys
import threading
import types
from typing import Any

import cloudpickle

_REGISTRY = threading.RLock()  # cloudpickle's is global


def packed(value: object) -> bytes:
    """For `pickle.loads` in a fresh interpreter. What that could not import goes by value."""
    with _REGISTRY, contextlib.ExitStack() as stack, io.BytesIO() as file:

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def reducer_override(self, obj: Any) -> Any:
                if isinstance(obj, type | types.FunctionType):
                    module = sys.modules.get(obj.__module__)
                    known = cloudpickle.list_registry_pickle_by_value()
                    if module and module.__name__ not in known and not _is_importable(module):
                        cloudpickle.register_pickle_by_value(module)
                        stack.callback(cloudpickle.unregister_pickle_by_value, module)
                return super().reducer_override(obj)

        Pickler(file).dump(value)
        return file.getvalue()


def can_travel(value: object) -> bool:
    """One that holds a lock, an open file or a compiled kernel cannot."""
    try:
        packed(value)
    except Exception:  # a user's object may raise anything
        return False
    return True


def _is_importable(module: types.ModuleType) -> bool:
    """Whether its package's name leads, by `sys.path` alone, to the file that was loaded."""
    name = module.__name__.partition(".")[0]
    if name in ("refimpl", "__main__", *sys.stdlib_module_names):
        return True  # cloudpickle knows a script's own functions by itself
    spec = importlib.machinery.PathFinder.find_spec(name)
    return spec is not None and spec.origin == getattr(sys.modules.get(name), "__file__", None)
