"""Finding the models, and their arithmetics, that give the outputs bit for bit."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from refimpl.arithmetic import SETTINGS, Arithmetic, widen
from refimpl.bits import Array, as_uint
from refimpl.causes.fitting import Fit, counted
from refimpl.causes.gathering import in_tail, run_lanes
from refimpl.causes.kinds import Cause
from refimpl.causes.observations import Observations
from refimpl.errors import InputError
from refimpl.formats import F32, format_of
from refimpl.models import MODELS, Model, Setting, Span
from refimpl.models.builtins import BUILTINS
from refimpl.ops import Call

MODEL = "model"

ARITHMETICS = [
    Arithmetic(**dict(zip(SETTINGS, values, strict=True)))  # type: ignore[arg-type]
    for values in itertools.product(*SETTINGS.values())
]
WORDS = {
    ("mad", "fused"): "fused",
    ("mad", "unfused"): "unfused",
    ("subnormals", "keep"): "subnormals kept",
    ("subnormals", "flush"): "subnormals flushed",
    ("divide", "reciprocal"): "dividing by reciprocal",
    ("builtins", "exact"): "correctly rounded built-ins",
    ("builtins", "libclc"): "libclc built-ins",
    ("builtins", "nvidia"): "NVIDIA's built-ins",
    ("compute", "f16"): "computed in f16",
    ("compute", "f32"): "computed in f32",
}
_NVIDIA = "nvidia"  # it is named only where the bits tell, which `nvidia.py` decides
_LIBRARY_ULPS = 2  # for a tail that is the C library's


@dataclass(frozen=True)
class _Variant:
    model: Model
    call: Call
    setting: Setting
    scalar: bool = False  # every element takes the tail's code, as in rows of one

    def __call__(self, inputs: Sequence[Array]) -> Array:
        return run_lanes(self.model, self.call, inputs, self.setting, tail=self.scalar)

    def choices(self) -> dict[str, str]:
        setting = self.setting
        compute = self.call.compute.name if self.call.converts else ""
        return {**setting.arithmetic.settings(), "builtins": setting.builtins, "compute": compute}

    def compare(self, seen: Observations) -> tuple[Array, Array]:
        """Which outputs are its bits, and which may be, in a library's tail or short decimals."""
        values = self(seen.inputs)
        tail = np.flatnonzero(in_tail(self.model, seen.fmt, seen.columns, seen.row))
        same, near = seen.has_bits(values), seen.may_be(values)
        if tail.size and not self.scalar:
            # A flat dump may have come from rows of another length, so either code will do.
            part = seen.take(tail)
            values = run_lanes(self.model, self.call, part.inputs, self.setting, tail=True)
            same[tail] |= part.has_bits(values)
            room = _LIBRARY_ULPS * part.ulp if _has_library(self.model, seen) else 0.0
            close = (part.distance(widen(values)) <= room) & (room + part.blur > 0)
            near[tail] |= same[tail] | close
        return same & (seen.blur == 0), near


def model_fits(seen: Observations, own: Model | None) -> list[Fit]:
    """One fit for each model and way of fusing, with any settings left open folded in."""
    fits: list[Fit] = []
    suppliers: set[bytes] = set()
    models = {**MODELS, **({own.name: own} if own else {})}
    models.pop(_NVIDIA, None)
    for model, scalar in itertools.product(models.values(), (False, True)):
        if scalar and (model.vector_length(seen.fmt) == 1 or _has_library(model, seen)):
            continue
        if scalar and any(each.cause.title == model.name for each in fits):
            continue
        alike: dict[bytes, list[_Variant]] = {}
        for variant in _variants(model, scalar, seen):
            alike.setdefault(behaviour(variant(seen.probe)), []).append(variant)
        if model.name in BUILTINS:
            suppliers |= alike.keys()
        elif model.borrows_builtins(seen.op):
            # A model that only hands the op to its built-ins adds nothing to their name.
            alike = {key: group for key, group in alike.items() if key not in suppliers}
        confirmed = [found for group in alike.values() if (found := _confirmed(group, seen))]
        by_fusing: dict[frozenset[str], list[tuple[list[_Variant], Array]]] = {}
        for group, same in confirmed:
            ways = frozenset(each.choices()["mad"] for each in group)
            by_fusing.setdefault(ways, []).append((group, same))
        fits += [_describe(groups, seen) for groups in by_fusing.values()]
    return fits


def behaviour(values: Array) -> bytes:
    """Outputs as a key, with every NaN alike."""
    nans = format_of(values).is_nan(values)
    return nans.tobytes() + as_uint(values)[~nans].tobytes()


def _has_library(model: Model, seen: Observations) -> bool:
    return model.unclaimed(seen.conditions.call, Span(0, 1, 1)) is not None


def _variants(model: Model, scalar: bool, seen: Observations) -> Iterator[_Variant]:
    """Those that a few elements do not refute."""
    sources = (
        [x for x in BUILTINS if x != _NVIDIA] if model.borrows_builtins(seen.op) else ["exact"]
    )
    computes = [seen.fmt, *[F32] * (seen.fmt.is_float and seen.fmt.size <= 2)]
    for compute, builtins in itertools.product(computes, sources):
        try:
            call, plain = seen.call.computed_in(compute), Setting(builtins=builtins)
            if call.params != seen.call.params:
                continue  # rounded to another type, they would be other numbers
            model.require(call)
            if model.name in MODELS and _far_off(_Variant(model, call, plain, scalar), seen.few):
                continue
            for fp in ARITHMETICS:
                variant = _Variant(model, call, Setting(fp, builtins), scalar)
                if variant.compare(seen.few)[1].all():
                    yield variant
        except InputError:
            continue  # the model, or its source of built-ins, lacks this op or type


def _far_off(variant: _Variant, sample: Observations) -> bool:
    """Near 1, no arithmetic moves a built-in model by more than a few ULP."""
    sizes = np.abs([*sample.wide, sample.truth])
    part = sample.take(np.flatnonzero(((sizes > 1 / 8) & (sizes < 8)).all(axis=0)))
    if not part.size:
        return False
    return bool((part.distance(widen(variant(part.inputs))) > 64 * part.ulp).mean() > 0.5)


def _confirmed(group: list[_Variant], seen: Observations) -> tuple[list[_Variant], Array] | None:
    """Check variants that seem alike on everything, in full, until one holds."""
    while group:
        same, near = group[0].compare(seen)
        if near.all():
            return group, same
        against = seen.take(np.flatnonzero(~near)[:32])
        group = [each for each in group[1:] if each.compare(against)[1].all()]
    return None


def _describe(groups: list[tuple[list[_Variant], Array]], seen: Observations) -> Fit:
    (first, *_), same = groups[0]
    settled, open_ = {}, []
    for key, value in first.choices().items():
        seen_in = [{each.choices()[key] for each in group} for group, _ in groups]
        if len(set().union(*seen_in)) == 1:
            if key != "builtins" or first.model.borrows_builtins(seen.op):
                settled[key] = value
        elif not set.intersection(*seen_in):
            open_.append(f"--{key}")
    words = [WORDS[pair] for pair in settled.items() if pair in WORDS]
    words += ["scalar tail only"] if first.scalar else []
    flags = [f"--{key} {value}" for key, value in settled.items() if value]
    exact, everything = bool(same.all()), np.ones(seen.size, bool)
    how = "bit for bit"
    if seen.blur.any():
        how = "to within the dump's decimals"
    elif not exact:
        loose = np.count_nonzero(~same)
        how += (
            f", except {loose:,} that the model leaves to the C library, which are within "
            f"{_LIBRARY_ULPS} ULP"
        )
    evidence = [
        counted(seen, seen.failing, ~everything),
        f"matches all {seen.size:,} outputs {how}",
    ]
    if open_:
        evidence.append(f"these inputs leave {' and '.join(open_)} open")
    command = " ".join(["--model", first.model.name, *flags])
    fix = f"if that is the intended code, judge by its bits: {command}"
    return Fit(
        name=", ".join([first.model.name, *words]),
        cause=Cause(MODEL, first.model.name, fix if seen.failing.any() else ""),
        exact=exact,
        complete=True,
        matches=seen.size,
        reproduced=seen.failing,
        bits=0.0,
        evidence="; ".join(evidence),
        predictors=[group[0] for group, _ in groups],
    )
