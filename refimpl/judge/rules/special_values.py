"""The special results that OpenCL and CUDA both take from C99's Annex F."""

from collections.abc import Sequence

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.judge.conditions import Conditions
from refimpl.judge.rules.bounds import Allowance
from refimpl.judge.rules.specification import is_special
from refimpl.judge.rules.tolerance import Where
from refimpl.ops import Op, Truth

# A signalling NaN may act as a quiet one, which these can ignore, or it may give NaN.
_IGNORE_A_NAN = ("fmin", "fmax", "pow", "hypot")


def prescribed(conditions: Conditions) -> Where | None:
    """Where the result is named."""
    name = conditions.op.name
    if name == "cast":
        saturates = dict(conditions.call.params)["saturate"] and not conditions.output.is_float
        return (lambda xs, truth: np.isnan(xs[0])) if saturates else is_special
    return {
        "clamp": None,
        "exp10": lambda xs, truth: ~np.isfinite(xs[0]),
        "erfc": lambda xs, truth: ~np.isfinite(xs[0]),
        "pow": lambda xs, truth: is_special(xs, truth) | (xs[0] == 1),
        "atan2": lambda xs, truth: is_special(xs, truth) | (xs[0] == 0) | (xs[1] == 0),
    }.get(name, is_special)


def either_zero(op: Op) -> Where | None:
    """Where a zero result may have the other sign."""
    if op.name in ("fmin", "fmax"):
        return lambda xs, truth: (xs[0] == xs[1]) & (np.signbit(xs[0]) != np.signbit(xs[1]))
    if op.name in ("relu", "clamp"):  # as fmax(x, lo)
        return lambda xs, truth: (xs[0] == 0) & (0 in op.range)
    return None


def less_open_nans(
    allowance: Allowance, conditions: Conditions, inputs: Sequence[Array], truth: Truth
) -> Allowance:
    """Nothing is promised where the result depends on a NaN's sign or kind, which may change."""
    name, fmt = conditions.op.name, conditions.storage
    if name == "copysign" and conditions.call.converts:
        return allowance.unless(fmt.is_nan(inputs[1]))
    if name in _IGNORE_A_NAN and fmt.is_float:
        signals = [fmt.is_nan(x) & (as_uint(x) & fmt.quiet_bit == 0) for x in inputs]
        return allowance.unless(np.any(signals, axis=0) & ~np.isnan(truth.value))
    return allowance
