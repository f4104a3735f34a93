"""PTX's approximate instructions, as the steps that ptxas makes of them around the unit."""

from collections.abc import Callable
from typing import Any

from refimpl.formats import F32
from refimpl.ir.expression import Expr, auxiliary, call, where
from refimpl.ir.opcodes import Opcode

_TURNS_IN_A_RADIAN = 0.15915493667125702
_HUGE, _LIFT = 2.0**126, 2.0**24


def step(opcode: Opcode, first: Expr, *others: Expr | float, **attributes: Any) -> Expr:
    """One that keeps subnormals, and that nothing fuses, unless `attributes` say otherwise."""
    registers = (first.like(each).register for each in (first, *others))
    return Expr(
        first.build, first.build.apply(opcode, *registers, **{"flushes": False} | attributes)
    )


def _mul(a: Expr, b: Expr | float, **attributes: Any) -> Expr:
    return step(Opcode.MUL, a, b, **attributes)


def unit(name: str, x: Expr) -> Expr:
    return call(f"sfu.{name}", x, flushes=False)


_is_tiny = auxiliary(lambda x: abs(x) < F32.smallest_normal)
_is_huge = auxiliary(lambda x: abs(x) > _HUGE)


def saturated(x: Expr) -> Expr:
    """`.sat`: clamped to [+0, 1], with NaN as +0."""
    return auxiliary(lambda x: where(x > 0, where(x < 1, x, 1), 0))(x)


def _ex2(x: Expr) -> Expr:
    is_low = auxiliary(lambda x: x < -126)(x)
    root = unit("ex2", where(is_low, _mul(x, 0.5), x))
    return where(is_low, _mul(root, root), root)


def _lifted(name: str, undo: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    """A subnormal input is multiplied by 2^24 first."""

    def expansion(x: Expr) -> Expr:
        is_tiny = _is_tiny(x)
        result = unit(name, where(is_tiny, _mul(x, _LIFT), x))
        return where(is_tiny, undo(result), result)

    return expansion


def _rcp(x: Expr) -> Expr:
    factor = where(_is_huge(x), 0.25, where(_is_tiny(x), x.like(_LIFT), 1))
    return _mul(factor, unit("rcp", _mul(x, factor)), contracts=True)


_WITH_SUBNORMALS = {
    "ex2": _ex2,
    "lg2": _lifted("lg2", lambda y: step(Opcode.ADD, y, -24)),
    "rsqrt": _lifted("rsqrt", lambda y: _mul(y, 2.0**12)),
    "sqrt": _lifted("sqrt", lambda y: _mul(y, 2.0**-12)),
    "rcp": _rcp,
}


def approximation(name: str, x: Expr, *, flushes: bool) -> Expr:
    """`NAME.approx`, with `.ftz` if it flushes."""
    if name in ("sin", "cos"):
        return unit(name, _mul(x, _TURNS_IN_A_RADIAN, rounding="rtz"))
    if flushes or x.dtype != F32.dtype or name not in _WITH_SUBNORMALS:
        return unit(name, x)
    return _WITH_SUBNORMALS[name](x)


def quotient(a: Expr, b: Expr, *, is_full: bool, flushes: bool) -> Expr:
    """`div.approx` or `div.full`, which scale both operands if b's reciprocal is out of range."""
    scalings = [(_is_huge(b), 0.25)] * is_full + [(_is_tiny(b), _LIFT)] * (not flushes)
    for applies, factor in scalings:
        a, b = (where(applies, _mul(x, factor, flushes=flushes), x) for x in (a, b))
    return _mul(unit("rcp", b), a, flushes=flushes, contracts=True)
