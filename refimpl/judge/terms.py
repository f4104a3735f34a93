"""What outputs are held to, in `run`, `diff`, `sweep`, `explain` and `export` alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from refimpl.arithmetic import BLOCK
from refimpl.bits import Array, as_uint
from refimpl.judge.codes import FIRST_FAILURE, Code
from refimpl.judge.conditions import Conditions
from refimpl.judge.measure import Block
from refimpl.judge.rules import Rule
from refimpl.judge.rules.conformant import Conformant
from refimpl.judge.rules.consistent import Consistent
from refimpl.judge.rules.libraries import excuse
from refimpl.judge.rules.relation import Elements, Related, Relation
from refimpl.judge.tally import Assessment, Tally, combine
from refimpl.judge.waivers import Waiver
from refimpl.models import Model, Setting, Span, run_block
from refimpl.ops import Call


@dataclass(frozen=True)
class Reference:
    """Whose bits the rule `bits` asks for. With no model, they are a set's or the true value's."""

    model: Model | None = None
    setting: Setting = field(default_factory=Setting)
    name: str | None = None  # of the model that a report names, which may not be at hand
    wants_bits: bool = False  # all the bits are that model's own, so `bits` is the default rule

    @property
    def is_exact(self) -> bool:
        return self.name in (None, "exact")

    @property
    def is_a_kernel(self) -> bool:
        """Whether the bits are a kernel's own goldens, from the interpreter."""
        return (self.name or "").startswith("kernel:")

    def has_library_tail(self, call: Call, row: int) -> bool:
        """Whether the model leaves the end of so long a row to a C library."""
        unclaimed = self.model.unclaimed(call, Span(row - 1, 1, row)) if self.model else None
        return unclaimed is not None and bool(unclaimed.any())


@dataclass(frozen=True)
class Terms:
    conditions: Conditions
    rules: Sequence[Rule]
    waivers: Sequence[Waiver] = ()  # those that apply under these conditions
    reference: Reference = field(default_factory=Reference)
    rules_named: bool = True  # by the user; otherwise they are the default

    @property
    def reads_bits(self) -> bool:
        return any(rule.name == "bits" for rule in self.rules)

    @property
    def excuses_library(self) -> bool:
        """Whether these are the default rules for an array library."""
        return self.conditions.on_library and not (self.rules_named or self.reference.wants_bits)

    @property
    def relations(self) -> list[Relation]:
        return [rule for rule in self.rules if isinstance(rule, Relation)]

    def of_values(self) -> "Terms":
        """With only the rules that hold each output near to one value. There may be none."""
        return replace(self, rules=[rule for rule in self.rules if rule.pins_values])

    def unwaived(self) -> "Terms":
        return replace(self, waivers=())

    def model_bits(self, inputs: Sequence[Array], span: Span) -> Array | None:
        model, setting = self.reference.model, self.reference.setting
        return run_block(model, self.conditions.call, inputs, setting, span) if model else None

    def block(
        self,
        inputs: Sequence[Array],
        output: Array,
        expected: Array | None,
        span: Span | None = None,
    ) -> Block:
        """With no `span`, the elements lie in no row."""
        model = self.reference.model
        unclaimed = model.unclaimed(self.conditions.call, span) if model and span else None
        block = Block(self.conditions, inputs, output, expected, unclaimed)
        has_stand_ins = expected is not None and self.reference.is_exact
        return block.claiming_only_known() if has_stand_ins else block

    def relate(self, elements: Elements) -> dict[str, Related]:
        """What the rules that compare elements with each other say of all of them."""
        return {rule.name: rule.relate(elements) for rule in self.relations}

    def assess(
        self,
        block: Block,
        bounds: Sequence[Array] | None = None,
        unwritten: Array | Callable[[Block, Array], Array | None] | None = None,
        related: Mapping[str, Related] | None = None,
    ) -> Assessment:
        """Apply the rules, and then the waivers. No waiver covers an output that was not written.

        `bounds` are the least and greatest value that each output may have had. `unwritten` is a
        mask, or a function that tells one from the block and from the rules' combined codes.
        `related` is the block's share of what `relate` found; without it, the block stands alone.
        """
        if related is None:
            related = self.relate(Elements(self.conditions, block.inputs, block.output, bounds))
        alone = [rule for rule in self.rules if rule.name not in related]
        if bounds is None:
            found = {rule.name: rule.assess(block) for rule in alone}
        else:
            block, found = _assess_between(alone, block, *bounds)
        for rule in alone if self.excuses_library else ():
            excuse(rule, block, found[rule.name])
        found |= {name: each.codes.copy() for name, each in related.items()}
        codes = {rule.name: found[rule.name] for rule in self.rules}
        if callable(unwritten):
            unwritten = unwritten(block, combine(list(codes.values())))
        if unwritten is not None:
            for own in codes.values():
                own[unwritten] = Code.NEVER_WRITTEN
        waived = {}
        for number, waiver in enumerate(self.waivers):
            covered = np.zeros(block.output.size, bool)
            for name, own in codes.items():
                lanes = np.flatnonzero((own >= FIRST_FAILURE) & (own != Code.NEVER_WRITTEN))
                lanes = lanes[waiver.covers(name, own[lanes], [x[lanes] for x in block.inputs])]
                own[lanes], covered[lanes] = Code.WAIVED, True
            if covered.any():
                waived[number] = int(covered.sum())
        wanted = {name: each.wanted(block) for name, each in related.items()}
        return Assessment(block, codes, waived, wanted)

    def break_relations(self, inputs: Sequence[Array], earlier: Array, output: Array) -> Array:
        """Which outputs fail just for differing from those that their inputs gave earlier."""
        rules = [rule for rule in self.rules if isinstance(rule, Consistent)]
        if not rules:
            return np.zeros(output.size, bool)
        block = Block(self.conditions, inputs, output)
        related = {rule.name: rule.against(block, earlier) for rule in rules}
        return replace(self, rules=rules).assess(block, related=related).overall >= FIRST_FAILURE

    def tally(
        self,
        start: int,
        inputs: Sequence[Array],
        output: Array,
        expected: Array | None = None,
        unwritten: Array | None = None,
        beside: tuple[Array, Array] | None = None,
        *,
        by_cell: bool = True,
    ) -> Tally:
        """Judge any number of elements, which are numbered from `start` and lie in no row.

        `beside` has the inputs and outputs of others, which they are compared with but not counted.
        """
        elements = Elements(self.conditions, inputs, output, unwritten=unwritten)
        related = self.relate(elements.joined(*beside) if beside and self.relations else elements)
        tally = Tally()
        for first in range(0, output.size, BLOCK):
            part = slice(first, min(first + BLOCK, output.size))
            wanted, missed = (None if v is None else v[part] for v in (expected, unwritten))
            block = self.block([x[part] for x in inputs], output[part], wanted)
            shares = {name: each.take(part) for name, each in related.items()}
            tally.merge(
                self.assess(block, None, missed, shares).tally(start + first, by_cell=by_cell)
            )
        return tally


def _assess_between(
    rules: Sequence[Rule], block: Block, low: Array, high: Array
) -> tuple[Block, dict[str, Array]]:
    """Judge outputs known only to lie in a range: fail them only if the best of it fails."""
    fmt = block.conditions.output
    known = (as_uint(low) == as_uint(high)) | fmt.is_nan(block.output)

    def having(values: Array) -> Block:
        return replace(block, output=np.where(known, block.output, values))

    def closest_to(target: Array) -> Block:
        return having(fmt.unrank(np.clip(fmt.rank(target), fmt.rank(low), fmt.rank(high))))

    best, ends = closest_to(block.nearest), (having(low), having(high))
    codes = {}
    for rule in rules:
        wanted = block.expected if rule.name == "bits" else None
        wanted = rule.wanted(block) if isinstance(rule, Conformant) else wanted
        own = codes[rule.name] = rule.assess(best if wanted is None else closest_to(wanted))
        for end in ends:
            own[(own < FIRST_FAILURE) & (rule.assess(end) >= FIRST_FAILURE)] = Code.UNDECIDED
    return best, codes
