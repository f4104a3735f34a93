"""What, if anything, is worth a mark in one step."""

import math
from collections.abc import Callable, Sequence

from refimpl.arithmetic import widen
from refimpl.bits import Array
from refimpl.formats import Format, find_format

_MOVE_BITS = ("abs", "neg", "copysign", "select", "as_float", "lookup")
# Where a function is truly infinite, as opposed to too large.
_POLES = {"atanh": (1.0, -1.0), "log1p": (-1.0,)}
_POLE_AT_ZERO = ("log", "log2", "log10", "logb", "rsqrt", "reciprocal", "tgamma", "lgamma")


def _float_format(value: Array) -> Format | None:
    fmt = find_format(value.dtype)
    return fmt if fmt and fmt.is_float else None


def event_of(
    name: str, operands: Sequence[Array], result: Array, unflushed: Callable[[], Array] | None
) -> str | None:
    """`unflushed` redoes the step with subnormals kept; it is None if they already were."""
    if name in _MOVE_BITS:
        return None
    if unflushed is not None and unflushed().tobytes() != result.tobytes():
        return "flush"
    fmt = _float_format(result)
    if fmt is None:
        return None
    values, outcome = [float(widen(x)) for x in operands], float(widen(result))
    if math.isnan(outcome) and any(map(math.isnan, values)):
        return None
    if math.isnan(outcome):
        # With no infinity, NaN is also what overflow gives.
        has_no_value = name == "sqrt" or (name == "div" and not any(values))
        if fmt.has_infinity or has_no_value:
            return "invalid"
        return "division-by-zero" if _at_pole(name, values) else "overflow"
    if not all(map(math.isfinite, values)):
        return None
    if math.isinf(outcome):
        return "division-by-zero" if _at_pole(name, values) else "overflow"
    return "cancellation" if _cancels(name, values, outcome, fmt) else None


def event_of_rounding(true_value: float, operands: Sequence[Array]) -> str:
    """Why a result that was rounded from this value is not finite."""
    if math.isnan(true_value):
        return "invalid"
    is_pole = math.isinf(true_value) and all(math.isfinite(widen(x)) for x in operands)
    return "division-by-zero" if is_pole else "overflow"


def _at_pole(name: str, values: Sequence[float]) -> bool:
    if name == "div":
        return values[1] == 0
    if name in _POLE_AT_ZERO or name.startswith("pow"):
        return values[0] == 0
    return values[0] in _POLES.get(name, ())


def _cancels(name: str, values: Sequence[float], outcome: float, fmt: Format) -> bool:
    """Heavy means that over half of the significand's bits cancel."""
    if name not in ("add", "sub", "fma"):
        return False
    # Adding about 1.5 * 2^23 and taking it away again is how a library's exp rounds to an integer.
    if abs(abs(values[-1]) / 2.0 ** (fmt.precision - 1) - 1.5) < 2.0**-15 and fmt.width > 16:
        return False
    return abs(outcome) < abs(values[-1]) * 2.0 ** -(fmt.precision // 2)
