"""The ways in which a runtime calls its kernels, as data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from refimpl.errors import InputError
from refimpl.harness.interfaces.syntax import CallExpr, CallExprs, Template, read_exprs
from refimpl.layout import Layout, Triple
from refimpl.models.ncnn import blob_layout
from refimpl.ops import Call

CALL_FLAGS = ("args", "bind", "push", "grid", "local")


class Alias(NamedTuple):
    """What a name in `[let]` stands for: an expression, or a table of plain values."""

    value: CallExpr | Mapping[str, Any]
    parameters: tuple[str, ...] | None = None  # a function's


@dataclass(frozen=True, kw_only=True)
class Convention:
    """One way to call a kernel. A list that is None is worked out from the kernel's signature."""

    args: CallExprs | None = None
    bind: CallExprs | None = None
    push: CallExprs | None = None
    grid: CallExprs | None = None
    local: CallExprs | None = None
    spec: Mapping[str, CallExpr] = field(default_factory=dict)  # by name or id, if it exists
    defines: tuple[Template, ...] = ()
    preamble: tuple[Path, ...] = ()
    includes: tuple[str, ...] = ()  # from the kernel's folder
    build_options: tuple[str, ...] = ()

    language: str | None = None  # if it is just for opencl, glsl, cuda or c
    when: CallExpr | None = None  # whether it is for this op and these types
    needs: Mapping[str, CallExpr] = field(default_factory=dict)  # by what to say if it is false
    let: Mapping[str, Alias] = field(default_factory=dict)

    in_place: bool = False  # whatever the layout says
    per_row: bool = False  # one launch for each row
    axes: int = 1  # a flat buffer is folded to have this many
    padding: str | None = None  # "ignore" if the kernel is handed the gaps too

    def is_for(self, language: str) -> bool:
        is_shaders = self.bind is not None or self.push is not None
        other = self.args is not None if language == "glsl" else is_shaders
        return self.language in (None, language) and not other

    def lists(self) -> list[tuple[str, CallExprs | None]]:
        """By their flags."""
        return [(flag, getattr(self, flag)) for flag in CALL_FLAGS]

    def with_lists(self, lists: Mapping[str, Any]) -> "Convention":
        """`lists` has `CallExprs` for some of `CALL_FLAGS`."""
        return replace(self, **lists)

    def words(self) -> set[str]:
        """The names and attributes that its launches depend on."""
        found, waiting = set[str](), list(self._exprs())
        while waiting:
            new = waiting.pop().words() - found
            found |= new
            values = (self.let[name].value for name in new & self.let.keys())
            waiting += [each for each in values if isinstance(each, CallExpr)]
        return found

    def _exprs(self) -> Iterator[CallExpr]:
        for exprs in (*(each or () for _, each in self.lists()), *self.defines):
            yield from (each for each in exprs if isinstance(each, CallExpr))
        yield from self.spec.values()


@dataclass(frozen=True, kw_only=True)
class Interface:
    """A kernel is called by the first of the conventions that fits it."""

    name: str = "default"
    summary: str = "the inputs, the output, and whatever else the signature makes plain"
    conventions: tuple[Convention, ...] = field(default=(Convention(),), hash=False)
    flags: tuple[tuple[str, CallExprs], ...] = ()  # the user's, which replace each convention's own
    sha256: str = ""  # of a user's own file

    composes_formulas: bool = False  # its kernels write ops such as sinh in terms of built-ins
    model: str | None = None  # the model whose thresholds and layout the default inputs follow
    blob: Triple | None = None  # the default layout, as --blob takes it

    @property
    def is_stored(self) -> bool:
        return self.name != "default" or bool(self.sha256)

    def overridden(self, flags: Mapping[str, str]) -> "Interface":
        read = tuple((flag, read_flag(flag, text)) for flag, text in flags.items())
        return replace(self, flags=read) if read else self

    def layout_for(self, call: Call, width: int) -> Layout | None:
        if self.blob is None:
            return None
        blob = blob_layout(*self.blob, call.storage, elempack=4 if width == 4 else 1)
        return replace(blob, in_place=False)  # the convention decides


def read_flag(flag: str, text: str) -> CallExprs:
    try:
        return read_exprs(text, named=flag == "push")
    except InputError as error:
        raise InputError(f"cannot read --{flag}: {error}") from None
