"""How every rule but `bits` reaches a verdict: a bound, special values, and flushing."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from refimpl.arithmetic import narrow, widen
from refimpl.arithmetic.rounding import TO_WHOLE, Rounding, two_sum
from refimpl.arithmetic.special import flushed
from refimpl.bits import Array, as_uint
from refimpl.formats import Format, format_of
from refimpl.judge.codes import FIRST_FAILURE, Code
from refimpl.judge.conditions import Conditions
from refimpl.judge.measure import LARGEST_ERROR, Block, as_numbers, steps_from_value
from refimpl.judge.rules.base import Errors, Rule, name_mismatch
from refimpl.judge.rules.bounds import Allowance, Bound
from refimpl.ops import Truth
from refimpl.ops.truth import settled

Where = Callable[[Sequence[Array], Truth], Array]  # a mask, from float64 operands and their truth
_SLACK = 2.0**-40  # far more than an error in ULP is rounded by, relatively or absolutely


@dataclass(frozen=True, kw_only=True)
class Policy:
    """A rule's terms for one op on one device."""

    bound: Bound
    may_flush: bool = False
    must_flush: bool = False  # no result is subnormal
    toward_zero: bool = False  # no result is farther from zero than the true value
    finite_only: bool = False  # infinities and NaNs may be assumed absent, overflow included
    saturates: bool = False  # the largest value is as good as infinity once the bound passes it
    # Where only the correctly rounded result passes, even outside the bound's domain.
    prescribed_at: Where | None = None
    signed_zeros: bool = False
    any_zero_at: Where | None = None  # the exceptions to `signed_zeros`
    # When the kernel computes in another type than it stores:
    of_storage: bool = False  # the bound applies to what is stored, not to what is computed
    stores_either_way: bool = False
    store_may_flush: bool = False

    @property
    def forbids_nearest(self) -> bool:
        """Whether even the correctly rounded result can fail."""
        return self.must_flush or self.toward_zero

    def bounded_type(self, conditions: Conditions) -> Format:
        """The type of the results that the bound speaks of."""
        is_direct = conditions.op.is_conversion or not conditions.compute.is_float
        return conditions.output if self.of_storage or is_direct else conditions.compute


class Tolerance(Rule):
    @property
    def has_envelope(self) -> bool:
        return True

    @abstractmethod
    def make_policy(self, conditions: Conditions) -> Policy: ...

    def policy(self, conditions: Conditions) -> Policy:
        if (policy := conditions.policies.get(self)) is None:
            policy = conditions.policies[self] = self.make_policy(conditions)
        return policy

    def allowance(self, conditions: Conditions, inputs: Sequence[Array], truth: Truth) -> Allowance:
        """What is accepted for these typed inputs, flushing aside."""
        policy, wide = self.policy(conditions), list(map(widen, inputs))
        fmt, output = policy.bounded_type(conditions), conditions.output
        allowance = own = policy.bound.allowance(wide, truth.value, fmt)
        if fmt is not output:
            allowance = _stored(own, truth.value, conditions, policy)
        judged = allowance.judged
        if not truth.known.all():
            judged = truth.known if judged is None else judged & truth.known
        if policy.finite_only:
            finite = _all(np.isfinite, [*wide, truth.value])
            finite &= ~_may_overflow(allowance, truth.value, output)
            if fmt.largest < output.largest:
                finite &= ~_may_overflow(own, truth.value, fmt)
            judged = finite if judged is None else judged & finite
        elif judged is not None and policy.prescribed_at:
            judged = judged | policy.prescribed_at(wide, truth)
        return replace(allowance, judged=judged)

    def is_in_ulps(self, conditions: Conditions) -> bool:
        return not conditions.has_true_value or self.policy(conditions).bound.is_in_ulps

    def wanted(self, block: Block) -> Array:
        policy, wanted = self.policy(block.conditions), block.nearest
        if policy.toward_zero:
            cut = narrow(block.truth.value, block.conditions.output, "rtz")
            wanted = np.where(np.isnan(block.truth.value), wanted, cut)
        return flushed(wanted) if policy.must_flush else wanted

    @np.errstate(all="ignore")
    def measure(self, block: Block) -> Errors:
        """In ULP, except where an absolute bound is the wider one."""
        conditions, truth, got = block.conditions, block.truth, widen(block.output)
        allowance = self.allowance(conditions, block.inputs, truth)
        # Half an ULP is free only where results round to nearest.
        ulps = np.fmax(allowance.ulps, 0.0 if conditions.op.rounding else 0.5)
        reach = allowance.absolute
        if allowance.span is not None:
            low, high = allowance.span
            reach = np.fmax(reach, np.where(block.error < 0, truth.value - low, high - truth.value))
        is_absolute = (reach > ulps * truth.ulp) & (not self.is_in_ulps(conditions))
        error = np.where(is_absolute, got - truth.value - truth.offset * truth.ulp, block.error)
        return Errors(
            np.where(np.isfinite(got) & np.isfinite(truth.value), error, np.nan),
            np.where(is_absolute, "absolute", "ulp"),
            np.where(is_absolute, reach, np.fmax(ulps, reach / truth.ulp)),
        )

    @np.errstate(all="ignore")
    def codes(self, block: Block) -> Array:
        policy = self.policy(block.conditions)
        codes = self._unflushed(block, policy)
        if policy.may_flush or policy.store_may_flush or codes.max(initial=0) >= FIRST_FAILURE:
            self._reconsider_results(block, policy, codes)
            self._reconsider_operands(block, policy, codes)
        if policy.forbids_nearest:
            forbidden = _forbidden(block.output, block.truth, policy)
            codes[forbidden & (codes == Code.PASSED)] = Code.SPECIAL_VALUE
        return codes

    def _unflushed(self, block: Block, policy: Policy) -> Array:
        conditions = block.conditions
        codes = np.zeros(block.output.size, np.uint8)
        wrong = as_uint(block.output) != as_uint(block.nearest)
        if conditions.has_true_value:
            allowance = self.allowance(conditions, block.inputs, block.truth)
            judged = allowance.judged
        elif policy.finite_only:
            judged = block.has_result & _all(np.isfinite, map(widen, block.inputs))
        else:
            judged = block.has_result
        if judged is not None:
            codes[~judged] = Code.UNJUDGED
            wrong &= judged
        if conditions.has_true_value and wrong.any():
            wrong &= ~_is_well_within(block, allowance, policy)
        lanes = np.flatnonzero(wrong)
        if lanes.size and conditions.has_true_value:
            codes[lanes] = _inexact(block.take(lanes), allowance.take(lanes), policy)
        elif lanes.size:
            codes[lanes] = name_mismatch(block.take(lanes), block.nearest[lanes], Code.WRONG_RESULT)
        return codes

    def _reconsider_results(self, block: Block, policy: Policy, codes: Array) -> None:
        """Zeros that flushing explains pass if it is allowed, and are named so if not."""
        conditions, fmt = block.conditions, block.conditions.output
        if not (fmt.is_float and conditions.has_true_value):
            return
        is_zero = (as_uint(block.output) & fmt.magnitude_mask) == 0
        lanes = np.flatnonzero(is_zero & (codes != int(Code.UNJUDGED)))
        # A flush that happens to be within the bound is still no measure of accuracy.
        lanes = lanes[(codes[lanes] >= FIRST_FAILURE) | fmt.is_subnormal(block.nearest[lanes])]
        if not lanes.size:
            return
        truth = block.truth.take(lanes)
        tiny = _can_be_under(fmt.smallest_normal, truth, 0.0)
        codes[lanes[tiny & (codes[lanes] >= FIRST_FAILURE)]] = Code.FLUSHED
        computed = policy.bounded_type(conditions) if policy.of_storage else conditions.compute
        limit = max(
            fmt.smallest_normal * policy.store_may_flush,
            computed.smallest_normal * policy.may_flush,
        )
        if limit:
            # A result flushes where it is computed, so this is the bound before it is stored.
            wide, bounded = [widen(x[lanes]) for x in block.inputs], policy.bounded_type(conditions)
            radius = policy.bound.allowance(wide, truth.value, bounded).radius(truth.value, bounded)
            codes[lanes[_can_be_under(limit, truth, radius)]] = Code.PERMITTED_FLUSH

    def _reconsider_operands(self, block: Block, policy: Policy, codes: Array) -> None:
        """The same for outputs that would be right if some subnormal operands were zeros."""
        conditions, fmt = block.conditions, block.conditions.storage
        if not fmt.is_float:
            return
        # A stored subnormal is a normal number in a compute type with more range.
        allowed = policy.store_may_flush or (
            policy.may_flush and fmt.emin <= conditions.compute.emin
        )
        subnormal = reduce(np.logical_or, map(fmt.is_subnormal, block.inputs))
        lanes = np.flatnonzero(subnormal if allowed else subnormal & (codes >= FIRST_FAILURE))
        if not lanes.size:
            return
        own, lenient = codes[lanes], replace(policy, signed_zeros=False)
        explained, unjudged = np.zeros(lanes.size, bool), own == Code.UNJUDGED
        for among, reading in flushed_readings(block.take(lanes)):
            other = self._unflushed(reading, lenient)
            if allowed:
                self._reconsider_results(reading, lenient, other)
            explained[among] |= other <= Code.PERMITTED_FLUSH
            unjudged[among] |= other == Code.UNJUDGED
        if allowed:
            own[(own >= FIRST_FAILURE) & explained] = Code.PERMITTED_FLUSH
            own[unjudged] = Code.UNJUDGED
        else:
            own[explained & (own != Code.ZERO_SIGN)] = Code.FLUSHED
        codes[lanes] = own


def flushed_readings(block: Block) -> Iterator[tuple[Array, Block]]:
    """Each way to take subnormal operands as zeros: the lanes it fits, and what they become."""
    fmt = block.conditions.storage
    subnormal = [fmt.is_subnormal(x) for x in block.inputs]
    readings = itertools.product((None, 0, fmt.sign_mask), repeat=len(subnormal))
    for zeros in itertools.islice(readings, 1, None):
        chosen = (mask for mask, zero in zip(subnormal, zeros, strict=True) if zero is not None)
        lanes = np.flatnonzero(reduce(np.logical_and, chosen))
        if lanes.size:
            inputs = [
                x[lanes] if zero is None else fmt.from_bits(np.full(lanes.size, zero))
                for x, zero in zip(block.inputs, zeros, strict=True)
            ]
            yield lanes, Block(block.conditions, inputs, block.output[lanes])


def _all(test: Callable[[Array], Array], arrays: Iterable[Array]) -> Array:
    return reduce(np.logical_and, map(test, arrays))


def _is_well_within(block: Block, allowance: Allowance, policy: Policy) -> Array:
    """Ordinary outputs so far inside the bound that no doubt or rounding of the error matters."""
    truth, sizes, limit = block.truth, block.sizes, allowance.ulps
    if np.ndim(allowance.absolute) or allowance.absolute:
        limit = np.maximum(limit, allowance.absolute / truth.ulp)
    limit = np.minimum(limit, LARGEST_ERROR) * (1 - _SLACK) - _SLACK
    is_within: Array = (sizes >= 0) & (sizes + truth.doubt < limit) & (truth.value != 0)
    if policy.prescribed_at:
        is_within &= ~policy.prescribed_at(list(map(widen, block.inputs)), truth)
    return is_within


def _inexact(block: Block, allowance: Allowance, policy: Policy) -> Array:
    """The codes for judged outputs that do not have the correctly rounded bits."""
    conditions, truth, fmt = block.conditions, block.truth, block.conditions.output
    got, nearest = (as_numbers(each, truth.value) for each in (block.output, truth.nearest))
    codes = np.zeros(got.size, np.uint8)
    accepted, doubtful = _within(block.output, truth, allowance)
    if doubtful.size:
        sure = settled(conditions.op, [x[doubtful] for x in block.inputs], fmt)
        close = _within(block.output[doubtful], sure, allowance.take(doubtful))[0]
        accepted[doubtful], codes[doubtful[~sure.known]] = close | ~sure.known, Code.UNJUDGED
    if policy.saturates:
        at_the_end = got * np.sign(truth.value) >= fmt.largest
        accepted |= at_the_end & _may_overflow(allowance, truth.value, fmt)
    accepted &= np.isfinite(truth.value)
    if allowance.also is not None:
        accepted |= got == allowance.also
    if _stops_at_largest(conditions):
        accepted &= np.isfinite(got)
    equal, both_nan = got == nearest, np.isnan(got) & np.isnan(truth.value)
    accepted |= equal | both_nan

    wide = list(map(widen, block.inputs))
    prescribed = np.zeros(got.size, bool)
    if policy.prescribed_at:
        prescribed = policy.prescribed_at(wide, truth) & ~(equal | both_nan)
    if prescribed.any() and (bounded := policy.bounded_type(conditions)) is not fmt:
        prescribed &= got != widen(narrow(widen(narrow(truth.value, bounded)), fmt))
    accepted &= ~prescribed
    if policy.signed_zeros:
        other_zero = equal & truth.is_zero
        if policy.any_zero_at:
            other_zero &= ~policy.any_zero_at(wide, truth)
        accepted &= ~other_zero

    lanes = np.flatnonzero(~accepted)
    if lanes.size:
        named = name_mismatch(block.take(lanes), truth.nearest[lanes], Code.INACCURATE)
        named[prescribed[lanes] & (named == Code.INACCURATE)] = Code.SPECIAL_VALUE
        codes[lanes] = named
    return codes


def _stops_at_largest(conditions: Conditions) -> bool:
    """Whether the op decides by itself what overflows, so that no error can excuse an infinity."""
    op = conditions.op
    return op.is_conversion and (op.rounding is not None or math.isfinite(op.range[1]))


def _within(output: Array, truth: Truth, allowance: Allowance) -> tuple[Array, Array]:
    """Which outputs the allowance accepts, and the lanes that the truth's doubt could turn."""
    got, steps = as_numbers(output, truth.value), steps_from_value(output, truth)
    gap, lost = two_sum(got, -truth.value)
    offset = truth.offset - np.where(np.isfinite(gap), lost / truth.ulp, 0.0)
    # Taking the bound from `steps` first keeps an offset that is far too small to add to it.
    over, under = (steps - allowance.ulps) - offset, (steps + allowance.ulps) - offset
    accepted = (over <= 0) & (under >= 0)
    closest = np.minimum(np.abs(over), np.abs(under))
    if np.any(allowance.absolute):
        over = (gap - allowance.absolute) / truth.ulp - offset
        under = (gap + allowance.absolute) / truth.ulp - offset
        accepted |= (over <= 0) & (under >= 0)
        closest = np.fmin(closest, np.minimum(np.abs(over), np.abs(under)))
    doubtful = (closest <= truth.doubt) & (truth.doubt > 0)
    if allowance.span is not None:
        accepted |= (got >= allowance.span[0]) & (got <= allowance.span[1])
    return accepted, np.flatnonzero(doubtful)


def _may_overflow(allowance: Allowance, value: Array, fmt: Format) -> Array:
    """Whether a conforming result can lie beyond the largest finite value."""
    reach = np.abs(value) + allowance.radius(value, fmt)
    for end in allowance.span or ():
        reach = np.fmax(reach, np.abs(end))
    return np.asarray(reach > fmt.largest)


def _forbidden(output: Array, truth: Truth, policy: Policy) -> Array:
    """The results that a shader's float controls rule out, however accurate they are."""
    size = np.abs(widen(output))
    rounded_up = np.isfinite(size) & (size > np.abs(truth.value))
    subnormal = format_of(output).is_subnormal(output)
    return np.asarray((rounded_up & policy.toward_zero) | (subnormal & policy.must_flush))


def _can_be_under(limit: float, truth: Truth, radius: Array | float) -> Array:
    """Whether a conforming result can be nonzero and smaller than `limit` before rounding."""
    excess = (np.abs(truth.value) - limit - radius) / truth.ulp
    return np.asarray((excess + truth.offset * np.sign(truth.value) < 0) & ~truth.is_zero)


def _stored(
    allowance: Allowance, value: Array, conditions: Conditions, policy: Policy
) -> Allowance:
    """Whatever storing a conforming result of the compute type can leave in memory."""
    radius = allowance.radius(value, conditions.compute)
    low, high = value - radius, value + radius
    if allowance.span is not None:
        low, high = np.minimum(low, allowance.span[0]), np.maximum(high, allowance.span[1])
    down: Rounding = "rtn" if policy.stores_either_way else "rte"
    up: Rounding = "rtp" if policy.stores_either_way else "rte"
    output, judged, ends = conditions.output, allowance.judged, []
    for end, rounding in ((low, down), (high, up)):
        computed = as_numbers(narrow(end, conditions.compute), end)
        ends.append(as_numbers(narrow(computed, output, rounding), computed))
        if not output.is_float:
            # What an integer type cannot hold becomes whatever the device likes.
            fits = TO_WHOLE[rounding](computed) == ends[-1]
            judged = fits if judged is None else judged & fits
    return Allowance(span=(ends[0], ends[1]), also=allowance.also, judged=judged)
