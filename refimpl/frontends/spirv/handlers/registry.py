"""The tables of handlers, by instruction name, and the ways into them."""

from collections.abc import Callable

from refimpl.frontends.spirv.scope import Call, Handler
from refimpl.ir.code import Register

Scalar = Callable[..., Register]

HANDLERS: dict[str, Handler] = {}
STATEMENTS: dict[str, Callable[[Call], None]] = {}  # instructions without a result

_PREFIXES = {"gl:": "GLSL.std.450 ", "cl:": "OpenCL.std "}


def handles(names: str) -> Callable[[Handler], Handler]:
    """Register a handler. Among `names`, "gl:" and "cl:" mark the two extended sets."""

    def register(handler: Handler) -> Handler:
        for name in names.split():
            prefix = _PREFIXES.get(name[:3])
            HANDLERS[name if prefix is None else prefix + name[3:]] = handler
        return handler

    return register


def per_component(names: str, arity: int) -> Callable[[Scalar], Scalar]:
    """Register a function of the builder and `arity` scalars, to be applied across vectors."""

    def register(scalar: Scalar) -> Scalar:
        handles(names)(
            lambda call: [scalar(call.build, *parts) for parts in call.components(arity)]
        )
        return scalar

    return register
