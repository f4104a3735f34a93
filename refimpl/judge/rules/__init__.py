"""The rules by name, and which one applies when none is named."""

from collections.abc import Iterable

from refimpl.errors import InputError, unknown
from refimpl.judge.conditions import Conditions
from refimpl.judge.rules.base import Rule as Rule
from refimpl.judge.rules.bits import Bits
from refimpl.judge.rules.budget import Inference, Limits, OwnBudget, read_budget
from refimpl.judge.rules.conformant import Conformant
from refimpl.judge.rules.consistent import Consistent
from refimpl.judge.rules.cuda import CudaRule
from refimpl.judge.rules.in_range import InRange
from refimpl.judge.rules.monotonic import Monotonic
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
        CudaRule("cuda"),
        CudaRule("cuda-fast", is_fast=True),
        Inference(),
        InRange(),
        Monotonic(),
        Consistent(),
        Conformant(),
    )
}
# Joins the default rule `bits` where a model leaves the tail of each row to a C library.
LIBRARY_TAIL = OwnBudget("ulp:2", Limits(ulps=2), only_unclaimed=True)
# Passes a result that was rounded to a wider type first, and fails one that was truncated.
ROUNDED_TWICE = "ulp:0.75"
SUMMARIES = {
    "bits": "a model's bits, with no tolerance",
    "opencl": "OpenCL's full profile",
    "opencl-embedded": "OpenCL's embedded profile",
    "opencl-relaxed": "OpenCL with -cl-fast-relaxed-math",
    "vulkan": "Vulkan, with the shader's float controls",
    "cuda": "CUDA's documented errors, with the kernel's build options",
    "cuda-fast": "CUDA with --use_fast_math",
    "ulp:N": "correctly rounded, or within N ULP",
    "ulp:N,abs:E": "the same, or within an absolute error of E",
    "ulp:N,rel:R,abs:E": "any of the three, in any order; R is a relative error",
    "inference": "good enough for a neural network's activations",
    "in-range": "within the op's range, such as [0, 1] for sigmoid",
    "monotonic": "no step the wrong way, where the op is monotonic",
    "consistent": "equal inputs give equal bits, wherever they lie",
    "conformant": "what the API allows this kernel's source to return",
}


def get_rule(name: str | Rule) -> Rule:
    if isinstance(name, Rule):
        return name
    if isinstance(name, str) and name in RULES:
        return RULES[name]
    if not isinstance(name, str) or not name.startswith(("ulp", "rel:", "abs:")):
        raise unknown("rule", name, SUMMARIES)
    return read_budget(name)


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
    op, is_float = conditions.op, conditions.output.is_float
    if device is not None and not device.kernel and op.formula and is_float and not op.is_exact:
        return "inference"  # no driver could keep a formula's rounded steps within a few ULP
    # No budget tells the zeros apart, but only a budget can allow flushing.
    tells_zeros = op.signs_zeros and is_float and conditions.storage.is_float
    return "bits" if tells_zeros and not conditions.allow_flush else default_budget(conditions)


def default_budget(conditions: Conditions) -> str:
    op, storage, output = conditions.op, conditions.storage, conditions.output
    if op.is_exact or (op.is_basic and _rounds_as_once(conditions)):
        return "ulp:0"
    if not output.is_float:
        return "ulp:1"
    if op.is_conversion:
        # A kernel converts its operand to the scale's type, multiplies, and converts again.
        working = conditions.call.real_type
        if storage.width > working.precision:
            return "ulp:2"
        return "ulp:0" if output is working else ROUNDED_TWICE
    # Four steps of fp8 would hide most faults.
    return ROUNDED_TWICE if op.is_basic or output.size == 1 else "ulp:4"


def _rounds_as_once(conditions: Conditions) -> bool:
    """Rounding a sum or a product twice is harmless if the first keeps 2p + 2 bits (Figueroa)."""
    storage, output = conditions.storage, conditions.output
    if not storage.is_float:
        return not output.is_float or storage.width <= output.precision
    compute = conditions.call.on_a_device().compute
    is_harmless = conditions.op.arity <= 2 and compute.precision >= 2 * storage.precision + 2
    return output is storage and (compute is storage or is_harmless)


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
