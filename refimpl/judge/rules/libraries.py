"""What an array library is held to when no rule is named. None of them promises a bound."""

import math

from refimpl.judge.conditions import Conditions
from refimpl.judge.rules import default_rule
from refimpl.ops.catalogue import CATALOGUE, activations, piecewise

_ACTIVATIONS = {
    *(*activations.ENTRIES, *piecewise.ENTRIES),
    *(CATALOGUE[name] for name in ("tanh", "swiglu", "geglu")),
}


def library_rules(conditions: Conditions) -> list[str]:
    """An activation or a formula need only serve a network. Any other op is judged as ever."""
    op = conditions.op
    is_for_networks = op.generic in _ACTIVATIONS or bool(op.formula)
    if is_for_networks and not op.is_exact and conditions.output.is_float:
        return ["inference", *["in-range"] * all(map(math.isfinite, op.range))]
    if op.is_boolean and conditions.allow_flush:
        return ["ulp:0"]  # bits makes no allowance
    return [default_rule(conditions)]
