"""PTX's approximate instructions, as the steps that ptxas makes of them around the unit."""

from collections.abc import Callable
from functools import partial
from typing import Any

from refimpl.formats import F16, F32, F64
from refimpl.ir.expression import Expr, auxiliary, call, where
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import DType, Operation
from refimpl.nvidia.unit import INSTRUCTIONS, cos, ex2, lg2, rsqrt, sin, sqrt

_TURNS_IN_A_RADIAN = 0.15915493667125702
_HUGE, _LIFT = 2.0**126, 2.0**24
DEFAULT_NAN = 0xFFF8 << 48  # of f64


def step(opcode: Opcode, first: Expr, *others: Expr | float, **attributes: Any) -> Expr:
    """One that keeps subnormals, and that nothing fuses, unless `attributes` say otherwise."""
    registers = (first.like(each).register for each in (first, *others))
    return Expr(
        first.build, first.build.apply(opcode, *registers, **{"flushes": False} | attributes)
    )


def is_plain(operation: Operation, *opcodes: Opcode) -> bool:
    """Whether it is one of these, with no rounding modifier to keep the compiler's hands off it."""
    attributes = operation.attributes
    return operation.opcode in opcodes and attributes.contracts and attributes.rounding == "rte"


_mul = partial(step, Opcode.MUL)
is_tiny = auxiliary(lambda x: abs(x) < F32.smallest_normal)
is_huge = auxiliary(lambda x: abs(x) > _HUGE)


def saturated(x: Expr) -> Expr:
    """`.sat`: clamped to [+0, 1], with NaN as +0."""
    is_inside = auxiliary(lambda x: (x > 0) & (x < 1))(x)
    return where(is_inside, x, auxiliary(lambda x: where(x >= 1, x.like(1), 0))(x))


def unit(name: str, x: Expr) -> Expr:
    return call(f"sfu.{name}", x, flushes=False)


def approximation(name: str, x: Expr, *, flushes: bool) -> Expr:
    """`NAME.approx`, with `.ftz` if it flushes."""
    if name in ("sin", "cos") or (not flushes and (f"{name}.approx", x.dtype) in LIBRARY):
        return call(f"{name}.approx", x, flushes=False)
    if name == "rcp" and not flushes:
        factor = where(is_huge(x), 0.25, where(is_tiny(x), x.like(_LIFT), 1))
        reciprocal = unit(name, auxiliary(_mul)(x, factor))
        return _mul(factor, reciprocal, contracts=True)
    return unit(name, x)


def scalings(*, is_full: bool, flushes: bool) -> list[tuple[Callable[[Expr], Expr], float]]:
    """A division multiplies both its operands by each factor whose test the divisor meets."""
    return [(is_huge, 0.25)] * is_full + [(is_tiny, _LIFT)] * (not flushes)


def quotient(a: Expr, b: Expr, *, is_full: bool, flushes: bool) -> Expr:
    """`div.approx` or `div.full`."""
    scale, divisor = auxiliary(partial(_mul, flushes=flushes)), b
    for test, factor in scalings(is_full=is_full, flushes=flushes):
        a, b = (where(test(divisor), scale(x, x.like(factor)), x) for x in (a, b))
    return _mul(unit("rcp", b), a, flushes=flushes, contracts=True)


def _ex2(x: Expr) -> Expr:
    is_low = x < -126
    root = ex2(where(is_low, _mul(x, 0.5), x))
    return where(is_low, _mul(root, root), root)


def _lifted(function: Callable[[Expr], Expr], undo: Opcode, by: float, x: Expr) -> Expr:
    """A subnormal input is multiplied by 2^24 first."""
    result = function(where(is_tiny(x), _mul(x, _LIFT), x))
    return where(is_tiny(x), step(undo, result, by, one_nan=True), result)


def _of_radians(function: Callable[[Expr], Expr], x: Expr) -> Expr:
    return function(_mul(x, _TURNS_IN_A_RADIAN, rounding="rtz"))


def _refined_rsqrt(x: Expr) -> Expr:
    """The unit's 20 bits, and one step of Halley's method."""
    is_low, fma = x < F64.smallest_normal, partial(step, Opcode.FMA)
    lifted = where(is_low, x * 2.0**54, x)
    guess = rsqrt(lifted)
    error = fma(lifted, -(guess * guess), 1)
    refined = fma(fma(error, 0.375, 0.5), guess * error, guess)
    result = where((x == 0) | (x > F64.largest), guess, where(is_low, refined * 2.0**27, refined))
    return where(x != x, x + x, where(x < 0, x.bits.like(DEFAULT_NAN).view(x.dtype), result))


def _scaled_product(a: Expr, b: Expr, c: Expr, *, flushes: bool = False) -> Expr:
    """One factor is a small power of two, so f64 holds the product, and it is rounded once."""
    p, q, r = (x.convert(F64.dtype, flushes=flushes) for x in (a, b, c))
    return _mul(_mul(p, q), r).convert(a.dtype, flushes=flushes, flushes_late=True, one_nan=True)


# Functions of the IR's library, by their names and the type that they take and give.
LIBRARY: dict[tuple[str, DType], Callable[..., Expr]] = {
    **INSTRUCTIONS,
    **{("mul.scaled", fmt.dtype): _scaled_product for fmt in (F16, F32)},
    ("mul.scaled.ftz", F32.dtype): partial(_scaled_product, flushes=True),
    ("ex2.approx", F32.dtype): _ex2,
    ("lg2.approx", F32.dtype): partial(_lifted, lg2, Opcode.ADD, -24),
    ("rsqrt.approx", F32.dtype): partial(_lifted, rsqrt, Opcode.MUL, 2.0**12),
    ("sqrt.approx", F32.dtype): partial(_lifted, sqrt, Opcode.MUL, 2.0**-12),
    ("sin.approx", F32.dtype): partial(_of_radians, sin),
    ("cos.approx", F32.dtype): partial(_of_radians, cos),
    ("rsqrt.approx", F64.dtype): _refined_rsqrt,
}
