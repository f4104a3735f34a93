"""A suite's file as tables of options, each of which knows its place in the file."""

import bisect
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeGuard

from refimpl.api.flags import ARITHMETIC_FLAGS, respelt
from refimpl.api.operands import is_path
from refimpl.api.options import RunOptions, listed, parse
from refimpl.api.suite_keys import ALIASES, KEYS, TypedReal, read_key
from refimpl.device_kinds import kind_of
from refimpl.errors import InputError, unknown
from refimpl.files import PathLike
from refimpl.toml_files import toml_file

_FORMAT = 1
_TOP_LEVEL = ("format", "defaults", "check")
# A line that may start a table or a key.
_STATEMENT = re.compile(r"""^[ \t]*+(\[[\[ "']*[A-Za-z]|[^\n=#{\[]+=)""", re.MULTILINE)

_Steps = tuple[str | int, ...]  # from the top of the file to a value


def is_suite(target: object) -> TypeGuard[PathLike]:
    """No op or formula ends in .toml, and a set is a folder."""
    return is_path(target) and str(target).lower().endswith(".toml") and not os.path.isdir(target)  # noqa: PTH112


@dataclass(frozen=True)
class SuiteTable:
    """`[defaults]`, or one `[[check]]`. An option that is False takes back a default."""

    path: PathLike
    text: str
    steps: _Steps = ()
    label: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    spelling: dict[str, str] = field(default_factory=dict)  # each option's key in the file

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path)  # noqa: PTH120

    @contextmanager
    def at(self, *keys: str) -> Iterator[None]:
        """Give an InputError the place of this table, or of a key in it."""
        try:
            yield
        except InputError as error:
            line = _line_of(self.text, (*self.steps, *keys))
            place = filter(None, (str(self.path), f"line {line}" if line else "", self.label))
            raise InputError(f"{', '.join(place)}: {error}", error.kind) from None


def _line_of(text: str, steps: _Steps) -> int | None:
    """tomllib keeps no places, so this finds the shortest start of the file that has the value."""
    starts = [*(match.start() for match in _STATEMENT.finditer(text)), len(text)]

    def parsed(index: int) -> tuple[int, Any]:
        """All before this statement, or if it is just a line of a long string, an earlier one."""
        while True:
            with suppress(tomllib.TOMLDecodeError):
                return starts[index], tomllib.loads(text[: starts[index]])
            index -= 1

    def has_it(index: int) -> bool:
        value = parsed(index)[1]
        with suppress(LookupError):
            for step in steps:
                value = value[step]
            return True
        return False

    after = bisect.bisect_left(range(len(starts)), True, key=has_it)
    return text.count("\n", 0, parsed(after - 1)[0]) + 1 if 0 < after < len(starts) else None


def read_tables(path: PathLike) -> tuple[SuiteTable, list[SuiteTable]]:
    """The defaults and the checks. Each value has been checked, but only by itself."""
    with toml_file(path, "cannot read the suite", parse_float=TypedReal) as file:
        text, data = file.text, file.data
    _check_top_level(SuiteTable(path, text), data)
    given = data.get("defaults", {})
    defaults = _filled(SuiteTable(path, text, ("defaults",), "[defaults]"), given, {})
    if "name" in given:
        with defaults.at("name"):
            raise InputError("a name belongs to one [[check]]")
    checks = []
    for index, entry in enumerate(data["check"]):
        name = entry.get("name", entry.get("op"))
        label = f"check {index + 1}" + (f" ({name!r})" if isinstance(name, str) else "")
        checks.append(_filled(SuiteTable(path, text, ("check", index), label), entry, given))
    return defaults, checks


def _check_top_level(top: SuiteTable, data: dict[str, Any]) -> None:
    with top.at("format"):
        if "format" not in data:
            raise InputError(f"a suite must start with the line: format = {_FORMAT}")
        if type(data["format"]) is not int:
            raise InputError(f"format must be the number {_FORMAT}, not {data['format']!r}")
        if data["format"] != _FORMAT:
            newer = "; upgrade refimpl" * (data["format"] > _FORMAT)
            raise InputError(
                f"it has format {data['format']}, and this release reads {_FORMAT}{newer}"
            )
    for key, value in data.items():
        with top.at(key):
            if key in KEYS:
                raise InputError(f"{key} must come under [defaults] or a [[check]]")
            if key not in _TOP_LEVEL:
                raise unknown("key", key, _TOP_LEVEL)
            if key == "defaults" and not isinstance(value, dict):
                raise InputError("the defaults are one table, under the heading [defaults]")
            are_tables = isinstance(value, list) and all(isinstance(x, dict) for x in value)
            if key == "check" and not are_tables:
                raise InputError("each check is a table, under the heading [[check]]")
    if not data.get("check"):
        with top.at():
            raise InputError("it has no [[check]]")


def _filled(table: SuiteTable, entry: dict[str, Any], defaults: dict[str, Any]) -> SuiteTable:
    spelling = table.spelling
    inherited = {_option_of(key) for key in defaults}
    for key, value in entry.items():
        name = _option_of(key)
        with table.at(key):
            takes_back = value is False and name in inherited and key not in ARITHMETIC_FLAGS
            option: Any = False if takes_back else _read(key, value, table.folder)
            earlier: Any = table.options.get(name)
            if name == "waivers" and earlier and option:
                option = [*earlier, *option]
            elif {key, spelling.get(name)} <= {*ARITHMETIC_FLAGS} and earlier and option:
                option = earlier | option
            elif name in spelling:
                raise InputError(f"{key} and {spelling[name]} set the same thing; keep one")
            table.options[name], spelling[name] = option, key
    return table


def _option_of(key: str) -> str:
    return (
        "arithmetic" if key in ARITHMETIC_FLAGS else {**ALIASES, "waive": "waivers"}.get(key, key)
    )


def _read(key: str, value: Any, folder: str) -> Any:
    flag = "param" if key in ("param", "params") else ALIASES.get(key, key)
    ((name, option),) = respelt({flag: read_key(key, value, folder)}).items()
    if any("\0" in each for each in listed(option) if isinstance(each, str)):
        raise InputError(f"{key} cannot hold a NUL character")
    check_option(name, option)
    return option


def check_option(name: str, option: Any) -> None:
    """Refuse a value that is wrong whatever goes with it."""
    if name == "device":
        kind_of(option)
    elif name in RunOptions.__annotations__:
        parse({name: option}, RunOptions).model.setting()
