"""A Python function as one hash, by which a sweep knows that it is still the same kernel."""

import functools
import hashlib
import inspect
import numbers
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from refimpl.tensors import is_tensor, to_numpy


def code_digest(function: object) -> str:
    """Of its code, and of the values and the functions of its own module that it refers to.

    A pickle would not do: it holds paths and addresses, so no two shards' would agree.
    """
    digest = hashlib.sha256()
    for part in _parts(function, None, {}):
        digest.update(part if isinstance(part, bytes) else repr(part).encode())
    return digest.hexdigest()


def _parts(value: Any, home: str | None, seen: dict[int, object]) -> Iterator[object]:
    if value is None or isinstance(value, numbers.Number | str | bytes | np.dtype):
        yield value
        return
    if id(value) in seen or isinstance(value, types.ModuleType):
        return
    seen[id(value)] = value
    inner: list[Any] = []
    if isinstance(value, types.CodeType):
        yield value.co_code
        inner = [*value.co_names, *value.co_consts]
    elif isinstance(value, type | types.BuiltinFunctionType | np.ufunc):
        yield value.__name__
    elif isinstance(value, np.ndarray) or is_tensor(value):
        yield to_numpy(value).tobytes()
    elif isinstance(value, list | tuple):
        inner = list(value)
    elif isinstance(value, dict):
        inner = list(value.items())
    elif isinstance(value, functools.partial):
        inner = [value.func, value.args, value.keywords]
    elif isinstance(value, types.MethodType):
        inner = [value.__func__, value.__self__]
    elif callable(wrapped := getattr(value, "__wrapped__", None) or getattr(value, "fn", None)):
        inner = [wrapped]  # as a jit of JAX's, PyTorch's or Triton's has it
    elif isinstance(value, types.FunctionType):
        yield value.__qualname__
        if (home := home or value.__module__) == value.__module__:
            names = sorted(set(_names(value.__code__)) & value.__globals__.keys())
            used = [value.__globals__[name] for name in names]
            cells = inspect.getclosurevars(value).nonlocals
            inner = [value.__code__, value.__defaults__, value.__kwdefaults__, cells, used]
    else:
        yield type(value).__qualname__
        if callable(value):  # such as a torch.nn.Module
            methods = [getattr(type(value), name, None) for name in ("forward", "__call__")]
            inner = [methods, getattr(value, "__dict__", None)]
    for each in inner:
        yield from _parts(each, home, seen)


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)
