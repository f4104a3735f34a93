"""What the rules that follow an API's specification have in common."""

from abc import abstractmethod
from collections.abc import Mapping

from refimpl.formats import BF16, F16, F32, F64, Format
from refimpl.judge.conditions import Conditions
from refimpl.judge.rules.bounds import NEAREST, Bound
from refimpl.judge.rules.tolerance import Tolerance
from refimpl.ops import OPS
from refimpl.ops.catalogue import FIRST_RELEASE

EXACT: dict[str, Bound] = {name: NEAREST for name in FIRST_RELEASE if OPS[name].is_exact}


class Specification(Tolerance):
    source: str  # the document, its version and the section

    @abstractmethod
    def table(self, conditions: Conditions, fmt: Format) -> Mapping[str, Bound]:
        """The bound of each op that the specification lists for a float type."""

    def bound(self, conditions: Conditions) -> Bound:
        if not conditions.compute.is_float:
            return NEAREST
        return self.table(conditions, conditions.compute)[conditions.op.name]

    def lacks(self, conditions: Conditions) -> str | None:
        op, fmt = conditions.op.name, conditions.compute
        if fmt is BF16 and op in self.table(conditions, F32):
            return f"rule {self.name} has bounds for f16, f32 and f64, not bf16; try --compute f32"
        if fmt.size < conditions.storage.size:
            return f"rule {self.name} has no bounds for {conditions.storage} computed as {fmt}"
        fmt = F32 if fmt is BF16 else fmt
        if not fmt.is_float or op in self.table(conditions, fmt):
            return None
        types = [each.name for each in (F16, F32, F64) if op in self.table(conditions, each)]
        if types:
            return f"rule {self.name} bounds {op} in {', '.join(types)}, not in {fmt}"
        listed = ", ".join(name for name in OPS if name in self.table(conditions, fmt))
        return f"rule {self.name} has no bound for {op}; use ulp:N. It has: {listed}"

    def describe(self, conditions: Conditions) -> str:
        policy = self.policy(conditions)
        exact = policy.bound is NEAREST and conditions.op.is_exact
        text = "exact" if exact else str(policy.bound)
        if conditions.compute is not conditions.storage and conditions.has_true_value:
            text += f" in {conditions.compute}, then stored as {conditions.storage}"
        if policy.must_flush:
            text += ", subnormal results must flush"
        elif conditions.storage.is_float:
            text += ", subnormals " + ("may flush" if policy.may_flush else "kept")
        return "; ".join([f"{text} ({self.source})", *self.remarks(conditions)])

    def remarks(self, conditions: Conditions) -> list[str]:
        """What the way that the kernel was built means for the bound."""
        return []
