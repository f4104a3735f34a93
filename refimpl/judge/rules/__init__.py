"""The rules by name, and which one applies when none is named."""

import math
import re
from collections.abc import Iterable

from refimpl.errors import InputError, unknown
from refimpl.judge.conditions import Conditions
from refimpl.judge.rules.base import Rule as Rule
from refimpl.judge.rules.bits import Bits
from refimpl.judge.rules.budget import Budget, within
from refimpl.judge.rules.opencl import RELAXING_OPTIONS, OpenCLRule
from refimpl.judge.rules.vulkan import VulkanRule

RULES: dict[str, Rule] = {
    rule.name: rule
    for rule in (
        Bits(),
        OpenCLRule("opencl"),
        OpenCLRule("opencl-embedded", embedded=True),
        OpenCLRule("opencl-relaxed", relaxed=True),
        VulkanRule(),
    )
}
# Joins the default rule `bits` where a model leaves the tail of each row to a C library.
LIBRARY_TAIL = Budget("ulp:2", within(2), only_unclaimed=True)
SUMMARIES = {
    "bits": "a model's bits, with no tolerance",
    "opencl": "OpenCL's full profile",
    "opencl-embedded": "OpenCL's embedded profile",
    "opencl-relaxed": "OpenCL with -cl-fast-relaxed-math",
    "vulkan": "Vulkan, with the shader's float controls",
    "ulp:N": "correctly rounded, or within N ULP",
    "ulp:N,abs:E": "the same, or within an absolute error of E",
}


def get_rule(name: str | Rule) -> Rule:
    if isinstance(name, Rule):
        return name
    if isinstance(name, str) and name in RULES:
        return RULES[name]
    if not isinstance(name, str) or not name.startswith(("ulp", "abs:")):
        raise unknown("rule", name, SUMMARIES)
    match = re.fullmatch(r"ulp:([^,]+)(?:, ?abs:([^,]+))?", name)
    try:
        limits = [float(text) for text in match.groups("0")] if match else []
    except ValueError:
        limits = []
    if not limits or not all(0 <= limit < math.inf for limit in limits):
        raise InputError(
            f"cannot read the rule {name!r}; write ulp:N or ulp:N,abs:E with finite numbers from 0 "
            "up, as in ulp:4 or ulp:2.5,abs:1e-6"
        )
    return Budget(name, within(*limits))


def get_rules(names: Iterable[str | Rule], conditions: Conditions) -> list[Rule]:
    """Each rule once, refusing any that has nothing to say of this op and type."""
    rules = {rule.name: rule for rule in map(get_rule, names)}
    for rule in rules.values():
        if reason := rule.lacks(conditions):
            raise InputError(reason)
    return list(rules.values())


def default_rule(conditions: Conditions, *, model_bits: bool = False) -> str:
    """`model_bits` says that a model was named whose bits are all its own."""
    if model_bits or not conditions.has_true_value:
        return "bits"
    device = conditions.device
    if device is not None and not device.kernel and (name := api_rule(conditions)):
        return name
    return default_budget(conditions)


def default_budget(conditions: Conditions) -> str:
    return "ulp:0" if conditions.op.is_exact or conditions.op.is_conversion else "ulp:4"


def api_rule(conditions: Conditions) -> str | None:
    """The rule that says what is legal for this driver and build, if it bounds the op."""
    device, name = conditions.device, conditions.specification
    if device is None or name is None:
        return None
    if name == "opencl" and conditions.built_with(*RELAXING_OPTIONS):
        name = "opencl-relaxed"
    elif name == "opencl" and device.embedded:
        name = "opencl-embedded"
    return name if RULES[name].lacks(conditions) is None else None
