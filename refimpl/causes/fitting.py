"""Deciding whether a hypothesis fits.

Agreeing with the outputs is not enough, because a loose hypothesis agrees with noise too. It must
also predict wrong values, and the outputs must follow it there. Each such element is scored in
bits, as the log of how much likelier its output is under the hypothesis than under random error.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.causes.kinds import INFINITE_INPUT, Cause
from refimpl.causes.observations import Observations, apart

Predict: TypeAlias = Callable[[Sequence[Array]], Array]  # typed inputs to typed outputs

ENOUGH = 8.0  # bits; one output that is NaN just where it was predicted
CONVINCING = 20.0  # needed of a cause that leaves other failures unexplained
STRIKING = 2.0**-10  # no one output is taken for less likely a coincidence than this
FEWEST = 3  # different inputs on which a cause must show
FEW = 8  # outputs; so few say next to nothing about where a kernel is right
MINOR = 0.1  # a cause of a smaller share of the failures never leads
_MISS = 0.1  # how often a true cause may miss, through a driver's last bits
_STRAYS = 0.02  # the share of failures that a complete explanation may leave out


@dataclass(frozen=True)
class Sign:
    """One mechanism's evidence: positive bits where the output follows it, negative where not."""

    cause: Cause
    bits: Array
    rate: float = 0.0  # the share of its predictions that must come true
    causes: Array | bool = True  # where it could make an output fail
    essential: bool = True  # if it plainly does not show, the hypothesis is wrong
    fewest: int = FEWEST  # less for a mechanism that only one or two inputs can show


@dataclass(frozen=True)
class Reading:
    """What a hypothesis makes of some observations."""

    agrees: Array
    signs: Sequence[Sign]  # the most telling first
    silent: Array | np.bool_ = np.False_  # where it predicts nothing
    detail: str = ""


@dataclass(frozen=True)
class Hypothesis:
    text: str
    read: Callable[[Observations], Reading | None]
    tolerance: str
    # Ways to compute its outputs, the likeliest first. None, if it describes only a symptom.
    predictors: Sequence[Predict] = ()
    local: bool = False  # it speaks of some inputs only, so other failures do not refute it
    leftovers: str = ""  # what to say of failures that agree with it, but that it does not cause
    # How much it supposes. It is not tried once one of its family that supposes less has fitted.
    suppositions: int = 1


@dataclass(frozen=True, kw_only=True)
class Fit:
    """A cause that fits, before it is ranked."""

    name: str
    cause: Cause
    exact: bool
    complete: bool  # it leaves no failures worth mentioning
    leads: bool = True  # it is no minor cause
    matches: int
    reproduced: Array  # a mask of the failures that it causes
    bits: float
    evidence: str
    share: str = ""  # ends the name if it leads, though it leaves most of the failures
    predictors: Sequence[Predict] = ()  # all that it stands for; the first is its own
    subject: str = ""  # its hypothesis's text
    is_nvidias: bool = False  # it rests on the model of NVIDIA's GPUs

    @property
    def kind(self) -> str:
        return self.cause.kind


def likelihood(seen: Observations, predicted: Array, tolerance: Array | float) -> Array:
    """The odds for each float64 prediction; 1 where it is too near the truth to tell."""
    reach = tolerance + seen.blur
    wrongness, miss = apart(predicted, seen.truth), seen.distance(predicted)
    chance = np.clip(np.maximum(reach, seen.ulp / 2) / wrongness, STRIKING, 1.0)
    chance[np.isinf(wrongness)] = STRIKING
    # An output may land on the prediction, or just be wrong by nearly the same amount.
    roughly = (4 * miss <= wrongness) & np.isfinite(miss)
    odds = _MISS + (1 - _MISS) / 2 * ((miss <= reach) / chance + 4 * roughly)
    return np.where((wrongness > 2 * reach) & ~seen.accounted, odds, 1.0)


def symptom_bits(seen: Observations, where: Array, shows: Array, chance: float) -> Array:
    """The evidence of a symptom that is predicted `where`, but may show by `chance`."""
    bits = np.where(shows, np.log2((1 - _MISS) / chance), np.log2(_MISS))
    return np.where(where & ~seen.accounted, bits, 0.0)


def fit(hypothesis: Hypothesis, seen: Observations) -> Fit | None:
    if not hypothesis.local and seen.few is not seen and not _promising(hypothesis, seen.few):
        return None
    reading = hypothesis.read(seen)
    if reading is None:
        return None
    silent = reading.silent
    agrees, differs = reading.agrees & ~silent, ~reading.agrees & ~silent
    if (differs & seen.passing & ~seen.exotic).any():
        return None
    strays = np.count_nonzero(differs & seen.failing & (hypothesis.local | ~seen.exotic))
    complete = strays <= _STRAYS * np.count_nonzero(seen.failing)
    # NaN or infinity where a formula gives a number means that it breaks down somewhere else.
    breaks = (differs & seen.failing & ~seen.exotic & ~np.isfinite(seen.y)).any()
    if not hypothesis.local and (breaks or not complete):
        return None
    shown = _shown(reading, seen, ENOUGH if complete else CONVINCING)
    if not shown:
        return None
    own = _exact_predictor(hypothesis, seen)
    if own:
        agrees, differs, silent = np.ones(seen.size, bool), *np.zeros((2, seen.size), bool)
    shares = _shares([sign for sign, _ in shown], agrees & seen.failing)
    reproduced = np.logical_or.reduce(list(shares.values()))
    unknown = np.count_nonzero(silent & seen.failing)
    if unknown * _STRAYS > np.count_nonzero(reproduced):
        return None  # it fits only because it predicts next to nothing
    bits, matches = sum(bits for _, bits in shown), int(np.count_nonzero(agrees))
    first, *others = shares
    others = [each for each in others if each.kind != INFINITE_INPUT.kind]

    evidence = [counted(seen, reproduced, differs)]
    if others:
        evidence += [f"{cause.title} in {np.count_nonzero(at):,}" for cause, at in shares.items()]
    if unknown:
        evidence.append(f"it predicts no particular value for {unknown:,} more")
    rest, failures = seen.failing & ~reproduced & ~silent, np.count_nonzero(seen.failing)
    if rest.any():
        what = hypothesis.leftovers if agrees[rest].all() else ""
        evidence.append(f"it does not explain the other {rest.sum():,}{what}")
    share = f", behind only {reproduced.sum():,} of {failures:,} failures"
    how = "bit for bit" if own else hypothesis.tolerance
    evidence += [f"matches {matches:,} of {seen.size:,} outputs {how}", reading.detail]
    if bits < CONVINCING:
        evidence.append("this rests on very few values")
    also = f" (also {', and '.join(each.title for each in others)})" if others else ""
    return Fit(
        name=f"{first.title}: {hypothesis.text}{also}",
        cause=first,
        exact=own is not None,
        complete=bool(complete),
        # What a whole formula leaves over is within a driver's usual error, and no rival cause.
        leads=not hypothesis.local or bool(reproduced.sum() >= MINOR * seen.failing.sum()),
        matches=matches,
        reproduced=reproduced,
        bits=bits,
        evidence="; ".join(filter(None, evidence)),
        share=share if rest.sum() > failures / 2 else "",
        predictors=[own] if own else hypothesis.predictors[:1],
        subject=hypothesis.text,
    )


def counted(seen: Observations, reproduced: Array, differs: Array) -> str:
    failures, against = np.count_nonzero(seen.failing), np.count_nonzero(differs & seen.passing)
    contradicts = "contradicts no passing value"
    if against:
        contradicts = f"contradicts {against:,} passing values, all at NaN or the ends of the range"
    if not failures:
        return f"nothing fails, and it {contradicts}"
    count = np.count_nonzero(reproduced)
    return f"reproduces {count:,} of {failures:,} failures and {contradicts}"


def too_few(seen: Observations, telling: Array) -> bool:
    """Whether a handful of outputs, such as a lone zero, could have come about in any way."""
    return seen.count < FEW and np.unique(as_uint(seen.output[telling])).size < FEWEST


def _shares(signs: Sequence[Sign], failures: Array) -> dict[Cause, Array]:
    """The failures that each mechanism causes, with any minor mechanism after the others."""
    shares = {}
    for sign in signs:
        shares[sign.cause] = failures & sign.causes
        failures = failures & ~shares[sign.cause]
    least = MINOR * sum(np.count_nonzero(each) for each in shares.values())
    return dict(sorted(shares.items(), key=lambda item: np.count_nonzero(item[1]) < least))


def _promising(hypothesis: Hypothesis, sample: Observations) -> bool:
    reading = hypothesis.read(sample)
    if reading is None or not any((sign.bits > 0).any() for sign in reading.signs):
        return False
    differs = ~reading.agrees & ~sample.exotic & ~reading.silent
    strays = np.count_nonzero(differs & sample.failing)
    return not (differs & sample.passing).any() and bool(strays <= 0.3 * sample.failing.sum())


def _shown(reading: Reading, seen: Observations, needed: float) -> list[tuple[Sign, float]]:
    """The mechanisms that the outputs bear out: those behind failures, if any are."""
    failing: list[tuple[Sign, float]] = []
    harmless: list[tuple[Sign, float]] = []
    witnesses = np.zeros(seen.size, bool)
    for sign in reading.signs:
        lanes = seen.distinct(np.flatnonzero(sign.bits))
        if not lanes.size:
            continue
        bits = sign.bits[lanes]
        rate = np.count_nonzero(bits > 0) / lanes.size
        if bits.sum() >= needed and rate >= sign.rate:
            witnesses[lanes[bits > 0]] = True
            fails = (seen.failing & (sign.bits > 0) & sign.causes).any()
            (failing if fails else harmless).append((sign, float(bits.sum())))
        elif sign.essential and lanes.size >= 16 and rate < max(_MISS, sign.rate):
            return []
    fewest = min((sign.fewest for sign, _ in (*failing, *harmless)), default=0)
    if np.count_nonzero(witnesses) < fewest or too_few(seen, witnesses):
        return []
    if failing or not harmless:
        return failing
    # What shows only in passing values must not pose as the cause of failures.
    return [] if (reading.agrees & seen.failing & ~seen.accounted).any() else harmless


def _exact_predictor(hypothesis: Hypothesis, seen: Observations) -> Predict | None:
    if seen.blur.any():
        return None
    for predict in hypothesis.predictors:
        if all(part.has_bits(predict(part.inputs)).all() for part in (seen.few, seen)):
            return predict
    return None
