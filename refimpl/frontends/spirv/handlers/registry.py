"""The table of handlers, by instruction name, and the ways into it."""

from collections.abc import Callable

from refimpl.frontends.spirv.symbols import Handler
from refimpl.ir.expression import Expr

OfScalars = Callable[..., Expr]

HANDLERS: dict[str, Handler] = {}

_PREFIXES = {"gl:": "GLSL.std.450 ", "cl:": "OpenCL.std "}


def handles(names: str) -> Callable[[Handler], Handler]:
    """Register a handler. Among `names`, "gl:" and "cl:" mark the two extended sets."""

    def register(handler: Handler) -> Handler:
        for name in names.split():
            prefix = _PREFIXES.get(name[:3])
            HANDLERS[name if prefix is None else prefix + name[3:]] = handler
        return handler

    return register


def per_component(names: str, arity: int, kinds: str = "f") -> Callable[[OfScalars], OfScalars]:
    """Register a function of `arity` scalars of one type, to be applied across vectors."""

    def register(scalar: OfScalars) -> OfScalars:
        handles(names)(lambda inst: [scalar(*parts) for parts in inst.scalars(arity, kinds)])
        return scalar

    return register
