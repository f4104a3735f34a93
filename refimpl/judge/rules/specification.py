"""What the rules that follow an API's specification have in common."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array
from refimpl.formats import F16, F32, F64, Format
from refimpl.judge.conditions import Conditions
from refimpl.judge.rules.bounds import NEAREST, Bound
from refimpl.judge.rules.tolerance import Tolerance
from refimpl.ops import Truth
from refimpl.ops.catalogue import CATALOGUE

# What every API does without error, by one instruction or by a comparison and a choice.
EXACT: dict[str, Bound] = dict.fromkeys(
    (
        *("copy", "abs", "neg", "sign", "floor", "ceil", "trunc", "round_even", "round_away"),
        *("relu", "clamp", "fmin", "fmax", "minimum", "maximum"),
        *(name for name, op in CATALOGUE.items() if op.is_boolean),
    ),
    NEAREST,
)
BASIC = ("add", "sub", "mul", "square")  # the operators that round correctly
DIVISIONS = ("div", "reciprocal")


class Specification(Tolerance):
    source: str  # the document, its version and the section
    computed_in: ClassVar[tuple[Format, ...]] = (F16, F32, F64)  # the types that it has bounds for

    @abstractmethod
    def table(self, conditions: Conditions, fmt: Format) -> Mapping[str, Bound]:
        """The bound of each op that the specification lists for a float type."""

    @abstractmethod
    def conversion(self, conditions: Conditions) -> Bound:
        """The bound of a conversion to a float type that names no rounding."""

    def bound(self, conditions: Conditions) -> Bound:
        if not is_converted(conditions):
            return self.table(conditions, conditions.compute)[conditions.op.name]
        is_plain = conditions.output.is_float and conditions.op.rounding is None
        return self.conversion(conditions) if is_plain else NEAREST

    def lacks(self, conditions: Conditions) -> str | None:
        op, fmt = conditions.op, conditions.compute
        types = [each.name for each in self.computed_in if op.name in self.table(conditions, each)]
        if op.is_users and op.name in CATALOGUE:
            return f"rule {self.name} has no bound for your own {op.name}; use ulp:N"
        if op.is_users or not (types or op.name == "cast"):
            known = self.table(conditions, fmt if fmt in self.computed_in else F32)
            listed = ", ".join(name for name in CATALOGUE if name in known or name == "cast")
            return f"rule {self.name} has no bound for {op.name}; use ulp:N. It has: {listed}"
        if fmt.is_float and fmt not in self.computed_in and not op.is_conversion:
            known_types = " and ".join(", ".join(map(str, self.computed_in)).rsplit(", ", 1))
            return f"rule {self.name} has bounds for {known_types}, not {fmt}; try --compute f32"
        if fmt.size < conditions.storage.size:
            return f"rule {self.name} has no bounds for {conditions.storage} computed as {fmt}"
        if is_converted(conditions) or fmt.name in types:
            return None
        return f"rule {self.name} bounds {op.name} in {', '.join(types)}, not in {fmt}"

    def describe(self, conditions: Conditions) -> str:
        policy, op = self.policy(conditions), conditions.op
        text = str(policy.bound)
        if policy.bound is NEAREST and op.is_exact and not op.is_conversion:
            text = "exact"
        if policy.bounded_type(conditions) is not conditions.output and conditions.has_true_value:
            text += f" in {conditions.compute}, then stored as {conditions.output}"
        if policy.must_flush:
            text += ", subnormal results must flush"
        elif conditions.storage.is_float:
            text += ", subnormals " + ("may flush" if policy.may_flush else "kept")
        return "; ".join([f"{text} ({self.source})", *self.remarks(conditions)])

    def remarks(self, conditions: Conditions) -> list[str]:
        """What the way that the kernel was built means for the bound."""
        return []


def is_converted(conditions: Conditions) -> bool:
    """Whether nothing rounds but the conversion to the output type."""
    return conditions.op.is_conversion or not conditions.compute.is_float


def is_move(conditions: Conditions) -> bool:
    """Whether bits only pass through, which no device may flush."""
    types = {conditions.storage, conditions.compute, conditions.output}
    return conditions.op.name == "copy" and len(types) == 1


def is_special(xs: Sequence[Array], truth: Truth) -> Array:
    """The results at infinities and NaNs, those at zeros that need no rounding, and true zeros."""
    is_exact = (truth.value == widen(truth.nearest)) & (truth.offset == 0)
    special = truth.is_zero
    for x in xs:
        special = special | ~np.isfinite(x) | ((x == 0) & is_exact)
    return np.asarray(special & truth.known)
