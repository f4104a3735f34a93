"""Hypotheses that a kernel is sound, but computes something else, or in another type."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from refimpl.arithmetic import Rounding, narrow, widen
from refimpl.arithmetic.special import settle_nans
from refimpl.bits import Array
from refimpl.causes import kinds
from refimpl.causes.fitting import STRIKING, Hypothesis, Reading, Sign, likelihood, symptom_bits
from refimpl.causes.hypotheses.parameters import other_calls
from refimpl.causes.hypotheses.rivals import rival
from refimpl.causes.kinds import Cause
from refimpl.causes.leeway import ULPS, compound_leeway, is_compound, leeway
from refimpl.causes.observations import Observations, apart, fits_in, is_narrower
from refimpl.errors import InputError
from refimpl.formats import I8, U8, WIDE_FLOATS, Format, format_of
from refimpl.ops import Call, Op, get_op, rounded
from refimpl.ops.catalogue import CATALOGUE
from refimpl.ops.truth import ulp_of

_TOLERANCE = "to within a driver's usual error"
# Between these, the difference has a name of its own. A copy is taken for a kernel that never ran.
_AKIN = (
    {"round_even", "round_away"},
    {"fmod", "floor_mod"},
    {"fmin", "minimum"},
    {"fmax", "maximum"},
)
_OTHER_SIGN = {I8: U8, U8: I8}

_Transform = Callable[[Array], Array]
Arrange = Callable[[Sequence[Array]], Sequence[Array]]


def hypotheses(seen: Observations) -> Iterator[Hypothesis]:
    if not (seen.error > 0).any():
        return
    op, out = seen.op, seen.out
    for other in other_ops(seen.call):
        yield _stand_in(seen, kinds.OTHER_OP, f"the outputs are those of {other.name}", other)
    for whose, formula in op.namesakes:
        other = Call(get_op(op.name, formula), seen.fmt, seen.call.compute, out).op
        text = f"the outputs are those of {whose} {op.name}, {formula}"
        yield _stand_in(seen, kinds.OTHER_OP, text, other)
    for cause, text, arrange in other_operands(op):
        yield _stand_in(seen, cause, text, op, before=arrange)
    for text, call in other_calls(seen):
        yield _stand_in(seen, kinds.PARAMETER, text, call.op)
    if out is seen.fmt:
        yield rival(kinds.NOTHING_RAN, untouched(op), lambda inputs: inputs[0])
    if other_sign := _OTHER_SIGN.get(seen.fmt):
        text = f"the operands' bits are read as {other_sign}"
        viewed = partial(_viewed, other_sign)
        yield _stand_in(seen, kinds.SIGNEDNESS, text, op, before=viewed)
    for fmt in WIDE_FLOATS if out.is_float or not op.is_conversion else ():
        if not op.is_conversion or fmt.precision < out.precision:
            yield from _narrowed(seen, fmt)
    yield from _fixed_point(seen)


def _viewed(fmt: Format, inputs: Sequence[Array]) -> list[Array]:
    return [x.view(fmt.dtype) for x in inputs]


def untouched(op: Op) -> str:
    inputs = "the inputs" if op.arity == 1 else f"the operand {op.operands[0]}"
    return f"the outputs are {inputs}, so an in-place buffer was never written, or it is a copy"


def other_ops(call: Call) -> Iterator[Op]:
    """Those that could take this one's place, with their default parameters."""
    op = call.op
    for other in () if op.is_conversion else CATALOGUE.values():
        alike = (other.arity, other.is_boolean) == (op.arity, op.generic.is_boolean)
        is_akin = {op.name, other.name} in _AKIN or other.name == "copy"
        if alike and not (is_akin or other.is_conversion or other is op.generic):
            with contextlib.suppress(InputError):  # it lacks the type, or needs a parameter
                yield Call(other, call.storage, call.compute, call.output).op


def other_operands(op: Op) -> Iterator[tuple[Cause, str, Arrange]]:
    """Each other way to hand the op its operands."""

    def arranged(order: Sequence[int], inputs: Sequence[Array]) -> list[Array]:
        return [inputs[position] for position in order]

    names = op.operands
    for order in itertools.product(range(op.arity), repeat=op.arity):
        moved = [place for place, position in enumerate(order) if place != position]
        if len(moved) == 2 and len(set(order)) == op.arity:
            text = f"{names[moved[0]]} and {names[moved[1]]} have changed places"
            yield kinds.SWAPPED, text, partial(arranged, order)
        elif len(set(order)) == op.arity == len(moved):
            text = f"it takes {', '.join(names[each] for each in order)} for {', '.join(names)}"
            yield kinds.SWAPPED, text, partial(arranged, order)
        elif len(moved) == 1:
            text = f"it reads {names[order[moved[0]]]} in place of {names[moved[0]]}"
            yield kinds.REPEATED, text, partial(arranged, order)


def _fixed_point(seen: Observations) -> Iterator[Hypothesis]:
    """Outputs on one coarse grid lie close to a narrow float's, but have another cause."""
    y = seen.y[np.isfinite(seen.y)]
    places = next((k for k in range(1, 17) if not np.fmod(y, 2.0**-k).any()), None)
    if places is None or places + 3 > seen.out.precision or seen.op.is_exact:
        return

    def on_grid(whole: _Transform, values: Array) -> Array:
        return narrow(whole(widen(values) * 2.0**places) * 2.0**-places, seen.out)

    ways: dict[str, _Transform] = {
        "rounded": np.rint,
        "rounded down": np.floor,
        "truncated": np.trunc,
    }
    for verb, whole in ways.items():
        text = f"results are {verb} to multiples of 2^-{places}"
        yield _stand_in(seen, kinds.FIXED_POINT, text, seen.op, after=partial(on_grid, whole))


def _narrowed(seen: Observations, fmt: Format) -> Iterator[Hypothesis]:
    def through(rounding: Rounding, x: Array) -> Array:
        short = settle_nans(narrow(widen(x), fmt, rounding), [x])
        return settle_nans(narrow(widen(short), format_of(x)), [short])

    def each_through(rounding: Rounding, inputs: Sequence[Array]) -> list[Array]:
        return [through(rounding, x) for x in inputs]

    loses_inputs, loses_results = (is_narrower(fmt, each) for each in (seen.fmt, seen.out))
    places = {
        "it computes in {0}: inputs and results are {1} to {0}": (True, True),
        "results are {1} to {0}": (False, True),
        "inputs are {1} to {0}": (True, False),
    }
    verbs: dict[Rounding, str] = {"rte": "rounded", "rtz": "truncated"}
    for (text, (before, after)), rounding in itertools.product(places.items(), verbs):
        if before <= loses_inputs and after <= loses_results:
            yield _stand_in(
                seen,
                kinds.NARROW,
                text.format(fmt, verbs[rounding]),
                seen.op,
                before=partial(each_through, rounding) if before else None,
                after=partial(through, rounding) if after else None,
                narrower=fmt,
            )
    if loses_results:
        yield Hypothesis(
            text=f"every output is a {fmt} value",
            read=partial(_read_width, fmt),
            tolerance=f"to within {4 * ULPS} ULP of {fmt}",
            local=True,
        )


def _stand_in(
    whole: Observations,
    cause: Cause,
    text: str,
    op: Op,
    *,
    before: Arrange | None = None,
    after: _Transform | None = None,
    narrower: Format | None = None,
) -> Hypothesis:
    """`op`, as a driver would compute it, between two conversions."""
    out, exact = whole.out, op.is_exact
    working = narrower if before and after else None
    last = narrower if narrower and after else out

    def predict(inputs: Sequence[Array]) -> Array:
        value = rounded(op, before(inputs) if before else inputs, out)
        return after(value) if after else value

    def read(seen: Observations) -> Reading | None:
        inputs = before(seen.inputs) if before else seen.inputs
        own = rounded(op, inputs, out) if before or op is not seen.op else seen.nearest
        wide = np.array([widen(x) for x in inputs])
        value, centre = widen(own), widen(after(own) if after else own)
        room = leeway(op, wide[0], value, working or out)
        if is_compound(op) and out.is_float and cause.kind != kinds.NARROW.kind:
            room += compound_leeway(wide, value, out)
        if narrower and after and not exact:
            room += ulp_of(value, narrower)
        miss, wrongness = seen.distance(centre), apart(centre, seen.truth)
        agrees = miss <= room
        # At the ends of the range a driver may flush, saturate or overflow a little early.
        tiny = np.abs(centre) <= last.smallest_normal
        if not ((seen.y != 0) & (np.abs(seen.y) < last.smallest_normal)).any():
            agrees |= tiny & (seen.y == 0)
        huge = last.largest * 0.9
        agrees |= ((centre > huge) & (seen.y > huge)) | ((centre < -huge) & (seen.y < -huge))
        if narrower and after:
            agrees &= fits_in(seen.y, narrower) | (seen.blur > 0)
        tolerance = 0.0 if exact else ULPS * ulp_of(centre, out)
        bits = np.log2(likelihood(seen, centre, tolerance))
        subnormal = (np.abs(wide) < (working or seen.fmt).smallest_normal) & (wide != 0)
        # Where a driver's error could hide the difference, a miss says little.
        bits[agrees & (bits < 0) & (room > wrongness / 4) & (narrower is None)] = 0
        shows = bits > 0
        # Outputs that are all NaN, infinite or alike come about in too many ways.
        kinds_of_output = np.unique(seen.y[shows & np.isfinite(seen.y)]).size
        if kinds_of_output < (1 if cause is kinds.PARAMETER else 2):
            return None
        closely = _closely(seen, cause, op, ulp_of(centre, out), room, wrongness)
        if (miss > closely)[shows].mean() > 0.05:
            return None
        # A failure is this cause's if the cause alone makes an error of that order.
        causes = 4 * wrongness >= seen.error
        if np.count_nonzero(seen.failing & causes) < np.count_nonzero(seen.failing) / 2:
            return None
        sign = Sign(cause, bits, 0.5, causes, fewest=2)
        return Reading(agrees, [sign], ~agrees & subnormal.any(axis=0))

    return Hypothesis(text=text, read=read, tolerance=_TOLERANCE, predictors=[predict])


def _closely(
    seen: Observations, cause: Cause, op: Op, ulp: Array, room: Array, wrongness: Array
) -> Array | float:
    """How near the outputs that bear a stand-in out must be, where its leeway proves too little."""
    if seen.out not in WIDE_FLOATS:
        return 0.0
    if cause.kind == kinds.NARROW.kind:
        return np.inf
    if is_compound(op) or cause is kinds.PARAMETER:
        return np.asarray(np.maximum(ulp * seen.out.size / 2, wrongness / 32))
    # A few ULP of a 16-bit type are enough to turn one S-shaped curve into another.
    return np.asarray(np.maximum(2 * ulp, room / 16)) if seen.out.size == 2 else np.inf


def _read_width(fmt: Format, seen: Observations) -> Reading | None:
    """Whatever the formula, a result that went through a narrow type has lost its low bits."""
    if fmt.precision >= seen.out.precision or not fits_in(seen.y, fmt).all():
        return None
    size = np.abs(seen.truth)
    telling = ~fits_in(seen.truth, fmt) & (size > 2.0**-6) & (size < fmt.largest)
    close = seen.error <= 4 * ULPS * ulp_of(seen.truth, fmt)
    # Constants such as 0 and 1 fit every type, so each distinct output counts once.
    first = np.zeros(seen.size, bool)
    first[np.flatnonzero(telling)[np.unique(seen.y[telling], return_index=True)[1]]] = True
    if np.count_nonzero(first) < 16:
        return None
    chance = max(2.0 ** (fmt.precision - seen.out.precision), STRIKING)
    return Reading(
        close | ~seen.failing, [Sign(kinds.NARROW, symptom_bits(seen, first, close, chance), 0.6)]
    )
