"""A Python function as a kernel: finding it, calling it, and showing what it raised."""

import contextlib
import functools
import importlib
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from refimpl.errors import DeviceError, InputError, unknown
from refimpl.files import explained
from refimpl.harness.devices.python.neighbours import leave_other_folders
from refimpl.ops import Call

_OURS = (str(Path(__file__).parent), contextlib.__file__, importlib.__file__, "<frozen importlib")


@dataclass(frozen=True)
class ArrayFunction:
    """It has one or both of `apply(*operands)`, which returns the result, and `into(out, ...)`."""

    name: str
    apply: Any = None
    into: Any = None
    users: Callable[..., Any] | None = None  # as the user wrote it
    files: tuple[Path, ...] = ()  # that it was read from


@contextlib.contextmanager
def own_traceback(doing: str) -> Iterator[None]:
    """An exception becomes a DeviceError whose text has the frames below ours, in any process."""
    earlier = sys.exception()  # whatever our caller is handling is no part of it
    try:
        yield
    except (Exception, SystemExit) as error:
        first: BaseException = error
        while (context := first.__context__) is not None and context is not earlier:
            first = context
        first.__context__ = None
        shown = traceback.TracebackException.from_exception(error)
        shown.stack[:] = [frame for frame in shown.stack if not frame.filename.startswith(_OURS)]
        text = "".join(shown.format()).rstrip()
        raise DeviceError(f"{doing} raised an exception:\n{text}", "exception") from error


def users_function(function: Callable[..., Any], call: Call, name: str = "") -> ArrayFunction:
    """It gets the operands in order, and by name those of `out` and the parameters that it has."""
    inner = function.func if isinstance(function, functools.partial) else function
    name = name or getattr(inner, "__name__", type(inner).__name__)
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # compiled code need not say
        return ArrayFunction(name, function, users=function)
    given = function.keywords if isinstance(function, functools.partial) else {}
    free = {key: each for key, each in signature.parameters.items() if key not in given}
    params = {key: value for key, value in call.params if key in free}
    takes_out = "out" in free and free["out"].default is inspect.Parameter.empty
    in_order = [key for key, each in free.items() if each.kind <= each.POSITIONAL_OR_KEYWORD]

    def arguments(operands: Sequence[Any], named: dict[str, Any]) -> tuple[list[Any], Any]:
        """The operands fill the first places that `named` does not claim."""
        args, left = [], list(operands)
        for key in in_order:
            if key in named and (left or free[key].kind is inspect.Parameter.POSITIONAL_ONLY):
                args.append(named.pop(key))
            elif left:
                args.append(left.pop(0))
        return args + left, named

    def called(*operands: Any, **out: Any) -> Any:
        args, keywords = arguments(operands, params | out)
        return function(*args, **keywords)

    named = [*params, *["out"] * takes_out]
    args, keywords = arguments(call.op.operands, dict(zip(named, named, strict=True)))
    try:
        signature.bind(*args, **keywords)
    except TypeError as error:
        passed = ", ".join([*args, *(f"{key}=..." for key in keywords)])
        raise InputError(
            f"for {call.op.name}, {name}{signature} would be called as {name}({passed}): {error}"
        ) from None
    if takes_out:
        return ArrayFunction(name, into=lambda out, *xs: called(*xs, out=out), users=function)
    return ArrayFunction(name, called, users=function)


def load_function(kernel: Path, entry: str | None, call: Call) -> ArrayFunction:
    """From FILE.py:NAME or [FOLDER/]MODULE:NAME. What it prints goes to stderr."""
    place, _, name = kernel.name.partition(":")
    if name and entry:
        raise InputError(f"{kernel.name} names its function already, so leave out --entry")
    name = name or entry or ""
    if not name or not (place.endswith(".py") or re.fullmatch(r"\w+(\.\w+)*", place)):
        raise InputError(
            f"this device calls a Python function, so --kernel is FILE.py:NAME or MODULE:NAME, "
            f"not {kernel.name}"
        )
    leave_other_folders(kernel.parent.absolute())
    # As for a script, and for good: a function may import its neighbours when it is called.
    if (folder := str(kernel.parent.absolute())) not in sys.path:
        sys.path.insert(0, folder)
    with contextlib.redirect_stdout(sys.stderr):
        module = _run(Path(folder, place)) if place.endswith(".py") else _import(place)
    found: Any = module
    for part in name.split("."):
        if not hasattr(found, part):
            known = [key for key, value in vars(found).items() if callable(value) and key[0] != "_"]
            hint = str(unknown("function", part, known))
            raise InputError(f"{place}: {hint.partition(' Choose')[0] if known[20:] else hint}")
        found = getattr(found, part)
    if not callable(found):
        raise InputError(f"{place}:{name} is {type(found).__name__}, not a function")
    function, file = users_function(found, call, f"{place}:{name}"), vars(module).get("__file__")
    return replace(
        function,
        apply=function.apply and functools.partial(_aside, function.apply),
        into=function.into and functools.partial(_aside, function.into),
        files=(Path(file),) if file else (),
    )


def _aside(function: Callable[..., Any], *args: Any) -> Any:
    with contextlib.redirect_stdout(sys.stderr):
        return function(*args)


def _run(path: Path) -> ModuleType:
    """Afresh each time, and never from cached bytecode, so that an edit counts."""
    with explained("read", path):
        source = path.read_bytes()
    name = f"refimpl_kernel_{path.stem}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    with own_traceback(f"loading {path.name}"):
        exec(compile(source, path, "exec"), vars(module))
    return module


def _import(name: str) -> ModuleType:
    try:
        with own_traceback(f"importing {name}"):
            return importlib.import_module(name)
    except DeviceError as error:
        cause = error.__cause__
        if isinstance(cause, ModuleNotFoundError) and f"{name}.".startswith(f"{cause.name}."):
            raise InputError(f"there is no module {name}; for a file, write FILE.py:NAME") from None
        raise
