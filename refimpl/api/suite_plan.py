"""From a suite's tables, and the caller's own options, to the checks that are ready to run."""

import contextlib
import fnmatch
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from refimpl.api.choices import Choices
from refimpl.api.flags import LAYOUT_FLAGS, with_layout
from refimpl.api.options import KernelOptions, RunOptions, listed, parse
from refimpl.api.suite_file import SuiteTable, check_option, is_suite, read_tables
from refimpl.api.suite_keys import files_of, path_from
from refimpl.api.targets import Problem, from_op, from_set, names_an_op
from refimpl.device_kinds import kind_of
from refimpl.errors import InputError, RefimplError, unknown
from refimpl.files import PathLike, explained, resolved
from refimpl.judge.results import CheckResult, SuiteResult
from refimpl.vectors.dumps.reading import check_writable
from refimpl.vectors.manifest import refuse_member

_OWN = ("name", "op", "device", "output", "explain")  # the keys that are not `RunOptions`
_PLACING = ("layout", *LAYOUT_FLAGS)
# What only a kernel that is compiled can use.
_BUILDING = KernelOptions.__annotations__.keys() - {"kernel", "entry", "expr", "sources"}
# Giving an option drops these from the tables before it.
_REPLACES = {
    "kernel": ("expr",),
    "expr": ("kernel", "sources", "entry"),
    "inputs": ("count", "seed"),
    **dict.fromkeys(("shape", "blob", "layout"), _PLACING),
}


@dataclass(frozen=True)
class PlannedCheck:
    name: str
    device: str
    problem: Callable[[], Problem]  # made when it is needed, since inputs may be large
    choices: Choices
    output: PathLike | None
    explain: bool | None


@dataclass(frozen=True)
class SuitePlan:
    path: PathLike
    checks: Sequence[PlannedCheck]  # those that were picked
    files: frozenset[Path]  # all that any check reads or writes, and the suite itself

    def result(self, done: Sequence[CheckResult]) -> SuiteResult:
        """`done` are its first checks. Any others were never finished."""
        error = RefimplError("the suite was interrupted", "interrupted")
        left = [CheckResult(x.name, x.device, None, error) for x in self.checks[len(done) :]]
        return SuiteResult.of(str(self.path), [*done, *left])


def plan_suite(
    path: PathLike, overrides: Mapping[str, Any], only: str | Sequence[str] | None = None
) -> SuitePlan:
    """Refuse whatever can be refused with no device. `overrides` are as `flags.respelt` gives."""
    overrides = {name: value for name, value in overrides.items() if value is not None}
    for key, value in overrides.items():
        check_option(key, value)  # or it would be blamed on the file
    defaults, tables = read_tables(path)
    named = _named(tables, defaults)
    picked = picked_names(list(named), only)
    layers = (defaults.options, *(table.options for table in tables), overrides)
    used = {resolved(path), *(file for each in layers for file in _files_read(each))}
    merged = {name: _merged(defaults.options, x.options, overrides) for name, x in named.items()}
    in_python = {n for n, x in merged.items() if "device" in x and kind_of(x["device"]).is_library}
    checks = []
    for name, table in named.items():
        if name not in picked:
            continue
        options = merged[name]
        if name in in_python and len(in_python) < len(named):  # these were meant for the others
            options = {
                k: v for k, v in options.items() if k not in _BUILDING - table.options.keys()
            }
        source_of = partial(_source_of, overrides, table, defaults)
        for key in (each for each in options if each != "output"):
            with source_of(key):
                for file in files_of(key, options[key]):
                    with explained("find", file):
                        file.stat()
        blaming = partial(_blaming, options, overrides, table, defaults)
        with blaming(_choices):
            choices = _choices(options)
        with source_of("op"):
            problem = _problem(options["op"], choices, table.folder)
        with blaming(partial(_try_out, table.folder)):
            _try_out(table.folder, options)
        if (output := options.get("output")) is not None:
            with source_of("output"):
                used.add(_new_output(output, used))
        explain = options.get("explain")
        checks.append(PlannedCheck(name, options["device"], problem, choices, output, explain))
    return SuitePlan(path, checks, frozenset(used))


def _source_of(
    overrides: Mapping[str, Any], table: SuiteTable, defaults: SuiteTable, key: str
) -> contextlib.AbstractContextManager[None]:
    if key in overrides:
        return contextlib.nullcontext()
    source = table if key in table.options else defaults
    return source.at(source.spelling[key])


@contextlib.contextmanager
def _blaming(
    options: Mapping[str, Any],
    overrides: Mapping[str, Any],
    table: SuiteTable,
    defaults: SuiteTable,
    step: Callable[[Mapping[str, Any]], object],
) -> Iterator[None]:
    """Place an error at the key without which `step` does not raise it, or else at the check."""

    def ends(key: str, message: str) -> bool:
        try:
            step({name: value for name, value in options.items() if name != key})
        except InputError as other:
            return str(other) != message
        return True

    try:
        yield
    except InputError as error:
        keys = [key for key in options if key not in _OWN and ends(key, str(error))]
        if keys[1:]:
            keys = [key for key in keys if key in str(error).replace("-", "_")]
        place: contextlib.AbstractContextManager[None] = table.at()
        if len(keys) == 1 and keys[0] not in overrides:
            for_check = replace(defaults, label=f"{defaults.label}, for {table.label}")
            place = _source_of(overrides, table, for_check, keys[0])
        with place:
            raise


def _named(tables: Sequence[SuiteTable], defaults: SuiteTable) -> dict[str, SuiteTable]:
    """A check with no name takes its op's: tanh, and then tanh#2."""
    given: dict[str, SuiteTable] = {}
    for table in tables:
        name = table.options.get("name")
        if name is not None and given.setdefault(name, table) is not table:
            with table.at("name"):
                raise InputError(f"{given[name].label} has this name too; each needs its own")
    named, turns = {}, Counter[str]()
    for table in tables:
        op = table.options.get("op", defaults.options.get("op", False))
        if op is False:
            with table.at():
                raise InputError('it has no op; add one, as in op = "tanh"')
        name, stem = table.options.get("name"), " ".join(str(op).split())
        while name is None or given.get(name, table) is not table or name in named:
            turns[stem] += 1
            name = stem if turns[stem] == 1 else f"{stem}#{turns[stem]}"
        named[name] = table
    return named


def picked_names(names: Sequence[str], only: str | Sequence[str] | None) -> set[str]:
    if only is None:
        return set(names)
    patterns, picked = listed(only), set()
    if not patterns or not all(isinstance(each, str) for each in patterns):
        raise InputError(f"only is a check's name, a glob or a list of those, not {only!r}")
    for pattern in patterns:
        # A formula's name may look like a glob.
        found = {pattern} & {*names} or {n for n in names if fnmatch.fnmatchcase(n, pattern)}
        if not found:
            raise unknown("check", pattern, names)
        picked |= found
    return picked


def _merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            for replaced in () if value is False else _REPLACES.get(name, ()):
                merged.pop(replaced, None)
        for name, value in layer.items():
            can_add = name in merged and merged[name] is not False and value is not False
            merged[name] = _added(name, merged[name], value) if can_add else value
    return {
        name: value for name, value in merged.items() if value is not False or name == "explain"
    }


def _added(name: str, earlier: Any, later: Any) -> Any:
    if name in ("includes", "waivers"):
        return [*listed(later), *listed(earlier)]
    if name == "defines":
        macros = (*listed(earlier), *listed(later))
        return list({str(each).partition("=")[0]: each for each in macros}.values())
    if name in ("spec", "arithmetic") and isinstance(later, Mapping):
        return dict(earlier) | {str(key): value for key, value in later.items()}
    return later


def _choices(options: Mapping[str, Any]) -> Choices:
    if "layout" in options and (flags := [flag for flag in LAYOUT_FLAGS if flag in options]):
        raise InputError(f"{flags[0]} cannot go with layout; give one of them")
    return parse(with_layout({k: v for k, v in options.items() if k not in _OWN}), RunOptions)


def _problem(target: str | int, choices: Choices, folder: str) -> Callable[[], Problem]:
    """Whether a word is an op or a set depends on what lies beside the suite."""
    if is_suite(os.path.join(folder, str(target))):  # noqa: PTH118
        raise InputError("one suite cannot run another")
    if names_an_op(target, choices.model, folder):
        choices.model.resolve(target)
        return partial(from_op, target, choices)
    return partial(from_set, path_from(folder, str(target)), choices)


def _try_out(folder: str, options: Mapping[str, Any]) -> None:
    if "device" not in options:
        raise InputError("it has no device; give one here, in [defaults] or with --device")
    choices = _choices(options)
    problem = _problem(options["op"], choices, folder)()
    call = problem.call.on_a_device()
    job = choices.job(call, problem.reference.setting)
    if (kind := kind_of(options["device"])).is_library:
        job.check_for_library(kind.name)
    else:
        job.check(kind.language or "glsl")  # which refuses the least


def _files_read(options: Mapping[str, Any]) -> list[Path]:
    keys = options.keys() - {"output"}
    return [Path(os.path.realpath(file)) for key in keys for file in files_of(key, options[key])]


def _new_output(output: PathLike, used: set[Path]) -> Path:
    check_writable(output)
    refuse_member(output)
    if resolved(output) in used:
        raise InputError(f"the suite already uses {output}; save this check's outputs elsewhere")
    return resolved(output)
