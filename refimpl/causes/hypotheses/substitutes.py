"""Hypotheses that a kernel is sound, but computes something else, or in another type."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from refimpl.arithmetic import Arithmetic, Rounding, narrow, widen
from refimpl.bits import Array
from refimpl.causes import kinds
from refimpl.causes.fitting import STRIKING, Hypothesis, Reading, Sign, likelihood, symptom_bits
from refimpl.causes.kinds import Cause
from refimpl.causes.leeway import ULPS, leeway
from refimpl.causes.observations import Observations, apart, fits_in, is_narrower
from refimpl.formats import WIDE_FLOATS, Format, format_of
from refimpl.ops import Op, rounded
from refimpl.ops.catalogue import CATALOGUE, FIRST_RELEASE
from refimpl.ops.truth import ulp_of

_FP = Arithmetic()
_TOLERANCE = "to within a driver's usual error"
_TIE_RULES = {"round_even": "ties go to even", "round_away": "ties go away from zero"}

_Transform = Callable[[Array], Array]


def hypotheses(seen: Observations) -> Iterator[Hypothesis]:
    op = seen.op
    for other in map(CATALOGUE.__getitem__, FIRST_RELEASE):
        if other is op.generic or other.arity != 1:
            continue
        if {op.name, other.name} == _TIE_RULES.keys():
            text = f"{_TIE_RULES[other.name]}, as in {other.name}"
            yield _stand_in(kinds.TIES, text, other)
        else:
            yield _stand_in(kinds.OTHER_OP, f"the outputs are those of {other.name}", other)
    text = "the outputs are the inputs, so an in-place buffer was never written, or it is a copy"
    yield _literal(kinds.NOTHING_RAN, text, lambda x: x)
    if op.name in _TIE_RULES:
        yield from _tie_rules(op)
    for text, function in _WITHOUT_SIGN.get(op.name, {}).items():
        yield _literal(kinds.ZERO_SIGN, f"{op.name} as {text}", function)
    for fmt in WIDE_FLOATS:
        if is_narrower(fmt, seen.fmt):
            yield from _narrowed(op, fmt)
    yield from _fixed_point(seen)


def _tie_rules(op: Op) -> Iterator[Hypothesis]:
    def ties_to(choose: _Transform, x: Array) -> Array:
        wide = widen(x)
        chosen = np.where(np.abs(wide - np.trunc(wide)) == 0.5, choose(wide), np.rint(wide))
        return narrow(chosen, format_of(x))

    for text, choose in (("up", np.ceil), ("down", np.floor), ("toward zero", np.trunc)):
        yield _literal(kinds.TIES, f"ties go {text}", partial(ties_to, choose))
    sums: dict[tuple[str, str], _Transform] = {
        ("up", "floor(x + 0.5)"): lambda x: _FP.floor(_FP.add(x, 0.5)),
        ("down", "ceil(x - 0.5)"): lambda x: _FP.ceil(_FP.sub(x, 0.5)),
        ("away from zero", "trunc(x + copysign(0.5, x))"): lambda x: _FP.trunc(
            _FP.add(x, _FP.copysign(0.5, x))
        ),
    }
    for (way, text), function in sums.items():
        yield _by_adding_half(way, f"{op.name} as {text}", function)


def _by_adding_half(way: str, text: str, function: _Transform) -> Hypothesis:
    """Such a formula may send ties the wrong way, and its sum may round. Each is a cause."""
    literal = _literal(
        replace(kinds.TIES, title=f"{kinds.TIES.title} (ties go {way})"), text, function
    )

    def read(seen: Observations) -> Reading | None:
        reading = literal.read(seen)
        assert reading is not None
        (sign,), ties = reading.signs, np.abs(seen.x - np.trunc(seen.x)) == 0.5
        signs = [
            replace(sign, bits=sign.bits * ties, causes=ties),
            # Among numbers of ordinary size, only the one just below 0.5 shows it.
            Sign(kinds.HALF_ADDED, sign.bits * ~ties, sign.rate, ~ties, fewest=1),
        ]
        return replace(reading, signs=signs)

    return replace(literal, read=read)


_WITHOUT_SIGN: dict[str, dict[str, _Transform]] = {
    "neg": {"0 - x": lambda x: _FP.sub(0.0, x)},
    "abs": {
        "x < 0 ? -x : x": lambda x: _FP.select(_FP.lt(x, 0.0), _FP.neg(x), x),
        "x > 0 ? x : -x": lambda x: _FP.select(_FP.gt(x, 0.0), x, _FP.neg(x)),
    },
}


def _literal(cause: Cause, text: str, function: _Transform) -> Hypothesis:
    """A function that leaves a driver no freedom."""

    def read(seen: Observations) -> Reading:
        values = function(seen.inputs[0])
        if cause is kinds.ZERO_SIGN:
            agrees = seen.has_bits(values)
            differs = (seen.truth == 0) & (np.signbit(widen(values)) != np.signbit(seen.truth))
            bits = symptom_bits(seen, differs, agrees, STRIKING)
            return Reading(agrees, [Sign(cause, bits, 1, fewest=1)])
        bits = np.log2(likelihood(seen, widen(values), 0.0))
        return Reading(seen.distance(widen(values)) == 0, [Sign(cause, bits, 0.9)])

    predictors = [lambda inputs: function(inputs[0])]
    return Hypothesis(text=text, read=read, tolerance="in value", predictors=predictors)


def _fixed_point(seen: Observations) -> Iterator[Hypothesis]:
    """Outputs on one coarse grid lie close to a narrow float's, but have another cause."""
    y = seen.y[np.isfinite(seen.y)]
    places = next((k for k in range(1, 17) if not np.fmod(y, 2.0**-k).any()), None)
    if places is None or places + 3 > seen.fmt.precision or seen.op.is_exact:
        return

    def on_grid(whole: _Transform, values: Array) -> Array:
        return narrow(whole(widen(values) * 2.0**places) * 2.0**-places, seen.fmt)

    ways: dict[str, _Transform] = {
        "rounded": np.rint,
        "rounded down": np.floor,
        "truncated": np.trunc,
    }
    for verb, whole in ways.items():
        text = f"results are {verb} to multiples of 2^-{places}"
        yield _stand_in(kinds.FIXED_POINT, text, seen.op, after=partial(on_grid, whole))


def _narrowed(op: Op, fmt: Format) -> Iterator[Hypothesis]:
    def through(rounding: Rounding, x: Array) -> Array:
        return _FP.convert(_FP.convert(x, fmt, rounding), format_of(x))

    places = {
        "it computes in {0}: inputs and results are {1} to {0}": (True, True),
        "results are {1} to {0}": (False, True),
        "inputs are {1} to {0}": (True, False),
    }
    verbs: dict[Rounding, str] = {"rte": "rounded", "rtz": "truncated"}
    for (text, (before, after)), rounding in itertools.product(places.items(), verbs):
        step = partial(through, rounding)
        yield _stand_in(
            kinds.NARROW,
            text.format(fmt, verbs[rounding]),
            op,
            before=step if before else None,
            after=step if after else None,
            narrower=fmt,
        )
    yield Hypothesis(
        text=f"every output is a {fmt} value",
        read=partial(_read_width, fmt),
        tolerance=f"to within {4 * ULPS} ULP of {fmt}",
        local=True,
    )


def _stand_in(
    cause: Cause,
    text: str,
    op: Op,
    *,
    before: _Transform | None = None,
    after: _Transform | None = None,
    narrower: Format | None = None,
) -> Hypothesis:
    """`op`, as a driver would compute it, between two conversions."""

    def predict(inputs: Sequence[Array]) -> Array:
        value = rounded(op, [before(inputs[0]) if before else inputs[0]])
        return after(value) if after else value

    def read(seen: Observations) -> Reading | None:
        x = before(seen.inputs[0]) if before else seen.inputs[0]
        own = rounded(op, [x]) if before or op is not seen.op else seen.nearest
        value, centre = widen(own), widen(after(own) if after else own)
        working = narrower if narrower and before and after else seen.fmt
        room = leeway(op, widen(x), value, working)
        exact = op.is_exact
        if narrower and after and not exact:
            room += ulp_of(value, narrower)
        agrees = seen.distance(centre) <= room
        last = narrower if narrower and after else seen.fmt
        # At the ends of the range a driver may flush, saturate or overflow a little early.
        tiny = np.abs(centre) <= last.smallest_normal
        if not ((seen.y != 0) & (np.abs(seen.y) < last.smallest_normal)).any():
            agrees |= tiny & (seen.y == 0)
        huge = last.largest * 0.9
        agrees |= ((centre > huge) & (seen.y > huge)) | ((centre < -huge) & (seen.y < -huge))
        if narrower and after:
            agrees &= fits_in(seen.y, narrower) | (seen.blur > 0)
        tolerance = 0.0 if exact else ULPS * ulp_of(centre, seen.fmt)
        bits = np.log2(likelihood(seen, centre, tolerance))
        silent = ~agrees & (np.abs(widen(x)) < working.smallest_normal) & (widen(x) != 0)
        # Where a driver's error could hide the difference, a miss says little.
        bits[
            agrees & (bits < 0) & (room > np.abs(centre - seen.truth) / 4) & (narrower is None)
        ] = 0
        # Outputs that are all NaN, infinite or alike come about in too many ways.
        if cause is not kinds.TIES and np.unique(seen.y[(bits > 0) & np.isfinite(seen.y)]).size < 2:
            return None
        # A few ULP of a 16-bit type are enough to turn one S-shaped curve into another.
        if cause is kinds.OTHER_OP and seen.fmt.size == 2 and (bits > 0).any():
            near = seen.distance(centre) <= np.maximum(2 * ulp_of(centre, seen.fmt), room / 16)
            if near[bits > 0].mean() < 0.95:
                return None
        # A failure is this cause's if the cause alone makes an error of that order.
        causes = 4 * apart(centre, seen.truth) >= seen.error
        if np.count_nonzero(seen.failing & causes) < np.count_nonzero(seen.failing) / 2:
            return None
        return Reading(agrees, [Sign(cause, bits, 0.5, causes, fewest=2)], silent)

    return Hypothesis(text=text, read=read, tolerance=_TOLERANCE, predictors=[predict])


def _read_width(fmt: Format, seen: Observations) -> Reading | None:
    """Whatever the formula, a result that went through a narrow type has lost its low bits."""
    if fmt.precision >= seen.fmt.precision or not fits_in(seen.y, fmt).all():
        return None
    size = np.abs(seen.truth)
    telling = ~fits_in(seen.truth, fmt) & (size > 2.0**-6) & (size < fmt.largest)
    close = seen.error <= 4 * ULPS * ulp_of(seen.truth, fmt)
    # Constants such as 0 and 1 fit every type, so each distinct output counts once.
    first = np.zeros(seen.size, bool)
    first[np.flatnonzero(telling)[np.unique(seen.y[telling], return_index=True)[1]]] = True
    if np.count_nonzero(first) < 16:
        return None
    chance = max(2.0 ** (fmt.precision - seen.fmt.precision), STRIKING)
    return Reading(
        close | ~seen.failing, [Sign(kinds.NARROW, symptom_bits(seen, first, close, chance), 0.6)]
    )
