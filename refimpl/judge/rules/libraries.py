"""What an array library is held to when no rule is named. None of them promises a bound."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from refimpl.arithmetic import widen
from refimpl.arithmetic.special import flushed
from refimpl.bits import Array, as_uint
from refimpl.formats import Format
from refimpl.judge.codes import FIRST_FAILURE, Code
from refimpl.judge.conditions import Conditions
from refimpl.judge.measure import Block
from refimpl.judge.rules import Rule, default_budget, default_rule
from refimpl.ops.catalogue import CATALOGUE, activations, piecewise

_ACTIVATIONS = {
    *(*activations.ENTRIES, *piecewise.ENTRIES),
    *(CATALOGUE[name] for name in ("tanh", "swiglu", "geglu")),
} - {CATALOGUE["erfc"]}  # which exists for its small results
# Where a NaN is a library's documented result, or one that C and IEEE 754 allow.
_NAN_ALLOWED = {
    CATALOGUE["sign"]: "NaN",
    CATALOGUE["softsign"]: "infinite",
    **{CATALOGUE[name]: "a signalling NaN" for name in ("pow", "hypot", "fmin", "fmax")},
}


def library_rules(conditions: Conditions) -> list[str]:
    """An activation or a formula need only serve a network. Any other op is judged as ever."""
    op = conditions.op
    is_for_networks = op.generic in _ACTIVATIONS or bool(op.formula)
    if is_for_networks and not op.is_exact and conditions.output.is_float:
        return ["inference", *["in-range"] * all(map(math.isfinite, op.range))]
    if op.is_boolean and conditions.allow_flush:
        return ["ulp:0"]  # bits makes no allowance
    if op.name in ("minimum", "maximum") and conditions.has_true_value:
        return [default_budget(conditions)]  # none says which of +0 and -0 it returns
    return [default_rule(conditions)]


def excuse(rule: Rule, block: Block, codes: Array) -> None:
    """Failures become unjudged where a library is free to differ from the op's definition."""
    conditions, fmt = block.conditions, block.conditions.storage
    if not (fmt.is_float and (lanes := np.flatnonzero(codes >= FIRST_FAILURE)).size):
        return
    failed = block.take(lanes)
    if operand := _NAN_ALLOWED.get(conditions.op.generic):
        is_such = np.any([_is(operand, x, fmt) for x in failed.inputs], axis=0)
        codes[lanes[is_such & (codes[lanes] == Code.UNEXPECTED_NAN)]] = Code.UNJUDGED
    if conditions.allow_flush and conditions.output is fmt:
        # A processor that reads a subnormal as zero may hand it back as that zero.
        is_handed_back = fmt.is_subnormal(failed.output) & np.any(
            [as_uint(x) == as_uint(failed.output) for x in failed.inputs], axis=0
        )
        if is_handed_back.any():
            as_zero = rule.assess(replace(failed, output=flushed(failed.output)))
            codes[lanes[is_handed_back & (as_zero < FIRST_FAILURE)]] = Code.PERMITTED_FLUSH


def excuse_notes(conditions: Conditions) -> Iterator[str]:
    if operand := _NAN_ALLOWED.get(conditions.op.generic):
        yield (
            f"Libraries differ on {conditions.op.name} where an operand is {operand}, so a NaN "
            "there is unjudged. Name a --rule to judge it."
        )


def _is(operand: str, x: Array, fmt: Format) -> Array:
    if operand == "infinite":
        return np.asarray(np.isinf(widen(x)))
    is_quiet = (as_uint(x) & fmt.quiet_bit) != 0
    return np.asarray(fmt.is_nan(x) & ((operand == "NaN") | ~is_quiet))
