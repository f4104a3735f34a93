"""A Python function as a kernel: finding it, calling it, and showing what it raised."""

import functools
import importlib
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from refimpl.errors import DeviceError, InputError, unknown
from refimpl.files import explained
from refimpl.harness.devices.python.neighbours import forget_if_edited, leave_other_folders
from refimpl.harness.devices.python.surroundings import ONE_AT_A_TIME, Surroundings
from refimpl.harness.job import Job
from refimpl.ops import Call

_OURS = (str(Path(__file__).parent), importlib.__file__, "<frozen importlib")


@dataclass(frozen=True)
class ArrayFunction:
    """It has one or both of `apply(*operands)`, which returns the result, and `into(out, ...)`."""

    name: str
    apply: Any = None
    into: Any = None
    users: Callable[..., Any] | None = None  # as the user wrote it
    files: tuple[Path, ...] = ()  # that it was read from
    surroundings: Surroundings | None = None  # if loading it has begun them
    not_given: tuple[str, ...] = ()  # the op's parameters for which it has no argument


class OwnTraceback:
    """An exception becomes a DeviceError whose text has the frames below ours, in any process.

    It is no generator, since contextlib would turn that error back into a StopIteration.
    """

    def __init__(self, doing: str, advice: str = "") -> None:
        self._doing, self._advice = doing, advice

    def __enter__(self) -> None:
        self._earlier = sys.exception()  # whatever our caller is handling is no part of it

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> None:
        if not isinstance(error, Exception | SystemExit):
            return
        first: BaseException = error
        while (context := first.__context__) is not None and context is not self._earlier:
            first = context
        first.__context__ = None
        shown = traceback.TracebackException.from_exception(error)
        shown.stack[:] = [frame for frame in shown.stack if not frame.filename.startswith(_OURS)]
        text = f"{''.join(shown.format())}{self._advice}".rstrip()
        raise DeviceError(f"{self._doing} raised an exception:\n{text}", "exception") from error


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    """A torch.nn.Module passes whatever it is given to its `forward`."""

    def unwrapped(each: Any) -> Any:
        if isinstance(each, functools.partial):
            return functools.partial(unwrapped(each.func), *each.args, **each.keywords)
        if (torch := sys.modules.get("torch")) and isinstance(each, torch.nn.Module):
            return getattr(each, "_orig_mod", each).forward  # the first is torch.compile's
        return each

    return inspect.signature(unwrapped(function))


def users_function(function: Callable[..., Any], call: Call, name: str = "") -> ArrayFunction:
    """It gets the operands in order, and by name those of `out` and the parameters that it has."""
    inner = function.func if isinstance(function, functools.partial) else function
    name = name or getattr(inner, "__name__", type(inner).__name__)
    numbers = tuple(key for key, value in call.params if not isinstance(value, str | bool))
    try:
        signature = _signature(function)
    except (TypeError, ValueError):  # compiled code need not say
        return ArrayFunction(name, function, users=function, not_given=numbers)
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
    not_given = tuple(key for key in numbers if key not in params and key not in given)
    found = ArrayFunction(name, users=function, not_given=not_given)
    if takes_out:
        return replace(found, into=lambda out, *xs: called(*xs, out=out))
    return replace(found, apply=called)


def load_function(kernel: Path, job: Job) -> ArrayFunction:
    """From FILE.py:NAME or [FOLDER/]MODULE:NAME."""
    entry = job.entry
    place, _, name = kernel.name.partition(":")
    if name and entry:
        raise InputError(f"{kernel.name} names its function already, so leave out --entry")
    name = name or entry or ""
    if not name or not (place.endswith(".py") or re.fullmatch(r"\w+(\.\w+)*", place)):
        raise InputError(
            f"this device calls a Python function, so --kernel is FILE.py:NAME or MODULE:NAME, "
            f"not {kernel.name}"
        )
    folder = kernel.parent.absolute()
    with ONE_AT_A_TIME:
        leave_other_folders(folder)
        # As for a script, and for good: a function may import its neighbours when it is called.
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
        if place.endswith(".py"):
            module, surroundings = _run(folder / place, job)
        else:
            module, surroundings = _import(place, job)
    found: Any = module
    for part in name.split("."):
        if not hasattr(found, part):
            known = [key for key, value in vars(found).items() if callable(value) and key[0] != "_"]
            hint = str(unknown("function", part, known))
            raise InputError(f"{place}: {hint.partition(' Choose')[0] if known[20:] else hint}")
        found = getattr(found, part)
    if not callable(found):
        raise InputError(f"{place}:{name} is {type(found).__name__}, not a function")
    function = users_function(found, job.call, f"{place}:{name}")
    files = (Path(file),) if (file := vars(module).get("__file__")) else ()
    return replace(function, files=files, surroundings=surroundings)


def _run(path: Path, job: Job) -> tuple[ModuleType, Surroundings]:
    """Afresh each time, and never from cached bytecode, so that an edit counts."""
    with explained("read", path):
        source = path.read_bytes()
    forget_if_edited(path.parent)
    name, surroundings = (
        f"refimpl_kernel_{path.stem}",
        Surroundings(job.float_mode, (str(path), source)),
    )
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    try:
        with surroundings.entered(), OwnTraceback(f"loading {path.name}"):
            exec(compile(source, path, "exec"), vars(module))
    except DeviceError as error:
        if isinstance(error.__cause__, ImportError) and "no known parent" in str(error.__cause__):
            example = f"{path.parent.name}.{path.stem}:NAME"
            advice = f"Name a function in a package as MODULE:NAME, such as {example}."
            raise DeviceError(f"{error}\n{advice}", error.kind) from error.__cause__
        raise
    return module, surroundings


def _import(name: str, job: Job) -> tuple[ModuleType, Surroundings]:
    surroundings = Surroundings(job.float_mode, (name, b""))
    try:
        with surroundings.entered(), OwnTraceback(f"importing {name}"):
            return importlib.import_module(name), surroundings
    except DeviceError as error:
        cause = error.__cause__
        if isinstance(cause, ModuleNotFoundError) and f"{name}.".startswith(f"{cause.name}."):
            raise InputError(f"there is no module {name}; for a file, write FILE.py:NAME") from None
        raise
