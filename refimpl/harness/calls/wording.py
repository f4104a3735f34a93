"""Signatures and calls as a user reads them."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from refimpl.errors import InputError
from refimpl.harness.interfaces.interface import Convention
from refimpl.harness.interfaces.syntax import CallExprs, listing
from refimpl.harness.signature import Formal, Kind, Place, Signature
from refimpl.layout import Layout


def as_flags(lists: Iterable[tuple[str, CallExprs | None]]) -> str:
    return " ".join(f"--{flag} {shlex.quote(listing(exprs))}" for flag, exprs in lists if exprs)


def untried(convention: Convention, layout: Layout) -> list[str]:
    """A note, if the kernel could ignore some of what it is told and still pass."""
    words, layouts = convention.words(), (layout, *layout.operands)
    is_idle = {
        "offset": not any(each.offset for each in layouts),
        "strides": layout.size - layout.offset == layout.count and not layout.operands,
    }
    if not (names := [name for name, idle in is_idle.items() if idle and f".{name}" in words]):
        return []
    lacks = " and no ".join(name.replace("strides", "gaps") for name in names)
    flags = " and ".join(f"--{name}" for name in names)
    return [f"The layout has no {lacks}. To test how the kernel handles that, give {flags}."]


@contextmanager
def with_signature(signature: Signature) -> Iterator[None]:
    """Show what the kernel declares under any error."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{error}{declaration(signature)}") from None


def declaration(signature: Signature) -> str:
    """Lines to follow a message; none if the kernel does not say what it takes."""
    if signature.parameters is None:
        return ""
    if signature.language != "glsl":
        parameters = ", ".join(_declared(x) for x in signature.parameters if not x.is_optional)
        if signature.language == "cuda":
            parameters = parameters.replace("__global ", "")
        return f"\nThe kernel is:\n  {signature.name}({parameters})"
    lines = [f"binding {each.number}: {_declared(each)}" for each in signature.at(Place.BINDING)]
    if push := signature.at(Place.PUSH):
        lines.append(f"push constants: {', '.join(map(_declared, push))}")
    return "\n  ".join([f"\n{signature.name} has:", *(lines or ["no bindings"])])


def _declared(formal: Formal) -> str:
    type, name = formal.type or str(formal.scalar or "?"), formal.name
    if formal.kind is Kind.UNIFORM:
        members = ", ".join(each.title for each in formal.members[:8])
        more = f" and {len(formal.members) - 8} more" if len(formal.members) > 8 else ""
        return f"uniform {name} {{{members}{more}}}".replace("  ", " ")
    if formal.place is Place.POSITION and formal.kind is Kind.BUFFER:
        space = "__constant" if formal.is_constant else "__global" + " const" * formal.is_read_only
        return f"{space} {type} *{name}"
    gap = "" if formal.place is Place.BINDING else "_"
    access = f"read{gap}only " * formal.is_read_only + f"write{gap}only " * formal.is_write_only
    access = "" if formal.kind is Kind.VALUE else access
    return f"{access}{type} {name}".strip() + " (unused)" * (not formal.is_used)
