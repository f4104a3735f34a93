"""Results that are sound up to some input, and beyond it overflow or are cut off."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from refimpl.bits import Array
from refimpl.causes import kinds
from refimpl.causes.fitting import FEWEST, MINOR, STRIKING, Hypothesis, Reading, Sign, symptom_bits
from refimpl.causes.hypotheses.flushing import least_unflushed
from refimpl.causes.leeway import ULPS, leeway, relative_leeway
from refimpl.causes.observations import Observations
from refimpl.causes.supposed_device import scales_by_exp
from refimpl.formats import BF16, F16, F32, Format
from refimpl.ops.catalogue.activations import GELU_CUBIC, GELU_SCALE
from refimpl.ops.truth import ulp_of

_ELSEWHERE = "(as predicted beyond the threshold, and within the rule elsewhere)"
_CONTROLS = 16  # the inputs just short of a threshold that must show a sound kernel
_INT32 = 2.0**31


def overflows(seen: Observations) -> Iterator[Hypothesis]:
    if not seen.is_curve or not (seen.error > ULPS * seen.ulp).any():
        return
    local = partial(Hypothesis, tolerance=_ELSEWHERE, local=True)
    if seen.op.is_exact:
        read = partial(_read_overflow, (1, -1), _INT32)
        yield local(text="x is converted to a 32-bit integer", read=read)
    # Precision cannot rule out f16 inside a bf16 kernel, so there it takes more than zeros.
    breaks = (seen.failing & ~seen.exotic & ~np.isfinite(seen.y)).any()
    for fmt in dict.fromkeys([seen.fmt, F32, *[F16] * bool(breaks or seen.fmt is not BF16)]):
        if not _too_precise(seen, fmt):
            for text, sides, limit in _limits(seen, fmt):
                text += "" if fmt is seen.fmt else f" in {fmt}"
                yield local(text=text, read=partial(_read_overflow, sides, limit))
    # The largest subnormals are kept, as no flush would, and 1 / inf takes the place of the rest.
    lost = (seen.truth != 0) & (np.abs(seen.truth) < 1 / seen.fmt.largest) & (np.abs(seen.x) > 1)
    if lost.any() and (seen.out.is_subnormal(seen.output) & seen.passing).any():
        sides = tuple(side for side in (1, -1) if (lost & (side * seen.x > 0)).any())
        read = partial(_read_overflow, sides, float(np.abs(seen.x[lost]).min()))
        yield local(text="a denominator, the reciprocal of the result", read=read)


def cut_off(seen: Observations, explained: Array) -> Hypothesis | None:
    """One hypothesis for all the zones that have unexplained failures, since a clamp makes two."""
    unexplained = seen.failing & ~explained
    zones = list(_zones(seen)) if unexplained.any() else []
    elsewhere = ~explained & ~seen.exotic & (_usable(seen) | (seen.op.arity == 1))
    for zone in zones:
        elsewhere[zone.lanes] = False
    zones = [zone for zone in zones if unexplained[zone.lanes].any()]
    if not zones or not _is_sound(seen.take(np.flatnonzero(elsewhere)), zones, seen):
        return None
    if seen.op.arity > 1 and not _is_the_whole_story(zones, unexplained, seen):
        return None
    inside, telling = np.zeros((2, seen.size), bool)
    for zone in zones:
        inside[zone.lanes], telling[zone.telling] = True, True
        if seen.op.arity > 1:
            ends = seen.x[zone.lanes[[0, -1]]]
            between = (seen.x >= ends.min()) & (seen.x <= ends.max())
            inside |= between & (seen.y == (seen.x if zone.value is None else zone.value))
        if not zone.from_zero:
            end = np.copysign(np.inf, seen.x[zone.lanes[0]] - seen.x[zone.next])
            inside |= (seen.x == end) & (seen.y == (end if zone.value is None else zone.value))
    name = seen.op.operands[seen.axis]
    brackets = (
        "between {} = {} and {}".format(name, *map(seen.written, sorted(ends, key=seen.x.item)))
        for ends in ((int(zone.lanes[-1]), zone.next) for zone in zones)
    )
    detail = f"the outputs change course {', and '.join(brackets)}"
    if np.ptp(np.sign(np.diff(seen.x))) < 2:
        detail += "; the inputs are in order, so a bad stretch of the buffer would look the same"
    reading = Reading(
        inside | seen.passing,
        [Sign(kinds.CUT_OFF, symptom_bits(seen, telling, telling, STRIKING))],
        silent=~inside & ~seen.passing & ~seen.failing,
        detail=detail,
    )
    text = _described(zones, seen)
    return Hypothesis(text=text, read=lambda _: reading, tolerance=_ELSEWHERE, local=True)


def onset(seen: Observations, overflows: Array) -> str:
    """The inputs nearest to zero, on each side, at which an overflow shows."""
    if seen.op.arity > 1:
        return ""
    sides = (np.flatnonzero(overflows & side) for side in (seen.x > 0, seen.x < 0))
    starts = [seen.written(lanes[np.abs(seen.x[lanes]).argmin()]) for lanes in sides if lanes.size]
    return f"the overflow shows from x = {' and '.join(starts)}" if starts else ""


def _steps(seen: Observations) -> Array:
    """Errors in ULP, with an infinity taken for the largest number: early by a hair is no jump."""
    y, truth = (np.clip(v, -seen.out.largest, seen.out.largest) for v in (seen.y, seen.truth))
    error = np.where(np.isinf(seen.y) | np.isinf(seen.truth), np.abs(y - truth), seen.error)
    return np.asarray(np.nan_to_num(error / ulp_of(np.nan_to_num(truth), seen.out), nan=np.inf))


def _nearest(seen: Observations, lanes: Array) -> Observations:
    """The first few different inputs among lanes that are in order."""
    return seen.take(lanes[np.diff(seen.x[lanes], prepend=np.nan) != 0][:_CONTROLS])


def _too_precise(seen: Observations, fmt: Format) -> bool:
    """Whether ordinary outputs are better than anything computed in this type would be."""
    ordinary = (np.abs(seen.truth) > 2.0**-6) & (np.abs(seen.x) > 2.0**-6) & (np.abs(seen.x) < 4)
    ordinary &= np.isfinite(seen.truth) & (seen.blur == 0)
    if fmt.precision >= seen.out.precision or not ordinary.any():
        return False
    errors = seen.error[ordinary] / ulp_of(seen.truth[ordinary], fmt)
    return bool((errors < 1 / 16).mean() > 0.9)


def _limits(seen: Observations, fmt: Format) -> Iterator[tuple[str, tuple[int, ...], float]]:
    """Each usual intermediate, and the signs and magnitude of x from which it overflows."""
    is_gelu = seen.op.name in ("gelu", "gelu_tanh")
    has_exp = any(scales_by_exp(each, seen.call.params) for each in seen.op.formulas)
    # In f16, x^2 and x^3 overflow at 256 and about 40, where anyone might put a threshold.
    if (is_gelu or not has_exp) and (fmt is seen.fmt or fmt is not F16):
        yield "x^2", (1, -1), fmt.largest**0.5
        yield "x^3", (1, -1), fmt.largest ** (1 / 3)
    yield "2x", (1, -1), fmt.largest / 2
    if not (seen.op.is_users or seen.op.formula or has_exp):
        return
    reach = math.log(fmt.largest)
    halved = reach + math.log(2)
    arguments = {"x": reach, "2x": reach / 2}
    if is_gelu:
        arguments |= {"u": _gelu_input(reach), "2u": _gelu_input(reach / 2)}
    for text, limit in arguments.items():
        yield f"exp({text})", (1,), limit
        yield f"exp(-{text})", (-1,), limit
        yield f"exp({text}) and exp(-{text})", (1, -1), limit
    yield "sinh(x) and cosh(x)", (1, -1), halved
    if is_gelu:
        yield "sinh(u) and cosh(u)", (1, -1), _gelu_input(halved)


def _gelu_input(inner: float) -> float:
    roots = np.roots([float(GELU_CUBIC), 0.0, 1.0, -inner / GELU_SCALE])
    return float(roots.real.max())


def _read_overflow(sides: tuple[int, ...], limit: float, seen: Observations) -> Reading | None:
    """Results break down at the very input where an intermediate overflows, and not before."""
    if limit == _INT32:
        broken = (seen.error > 0) & ((np.abs(seen.y) <= limit) | np.isnan(seen.y))
        telling = np.abs(seen.truth) > limit
    else:
        vanished = (seen.y == 0) & (seen.blur == 0) & (np.abs(seen.truth) > 0)
        broken = (seen.made_nan | np.isinf(seen.y) | vanished) & np.isfinite(seen.truth)
        telling = np.isfinite(seen.truth) & (np.abs(seen.truth) > ULPS * seen.ulp)
    if not broken.any():
        return None
    margin = 1 + min(2.0 ** (4 - seen.fmt.precision), 2.0**-8)
    where, border, jumps = np.zeros((3, seen.size), bool)
    for side in sides:
        reach = side * seen.x
        border |= broken & (reach >= limit / margin)
        beyond = (reach > limit * margin) & telling & np.isfinite(seen.x)
        if not beyond.any():
            continue
        # Inputs must pin the onset closely, or any cut-off would pass for this one.
        near = max(1.15, limit**0.05)
        close = (reach < limit / margin) & (reach > limit / near) & np.isfinite(seen.truth)
        far = min(limit * near, 0.9 * seen.fmt.largest)
        if not close.any() or reach[beyond].min() > far or broken[close].any():
            return None
        # A driver's error may move the onset by a hair, but no further.
        edge = (reach >= limit / margin) & (reach <= limit * margin) & telling
        early = (edge & broken & (reach < limit)).any() and reach[close].max() < limit / margin**4
        late = (edge & ~broken & (reach > limit)).any() and not (edge & broken).any()
        late = late and reach[beyond].min() > limit * margin**4
        # No cut-off gives NaN, so then a kernel's slightly different constants are likelier.
        if not broken[beyond].all() or ((early or late) and not seen.made_nan[beyond].any()):
            return None
        where |= beyond
        # Results that were already far off, or about to leave the range, show no overflow.
        before = _steps(_nearest(seen, np.flatnonzero(close)[np.argsort(-reach[close])]))
        jumps |= beyond & (seen.made_nan | (_steps(seen) > 16 * (before.max() + 1)))
    if not jumps.any() or not seen.mostly_right(~where):
        return None
    # Those at the very onset, or with tiny results, count as reproduced but are no evidence.
    return Reading(
        where | border | seen.passing,
        [Sign(kinds.OVERFLOW, symptom_bits(seen, jumps, jumps, STRIKING))],
        silent=~where & ~seen.passing & ~seen.failing,
        detail=onset(seen, border & np.isfinite(seen.x)),
    )


@dataclass(frozen=True)
class _Zone:
    """A run of inputs whose outputs are all `value`, or all x itself if that is None."""

    lanes: Array  # in order, up to the threshold
    next: int  # the first lane past the threshold
    telling: Array
    value: float | None
    from_zero: bool  # it starts at zero, not at an end of the inputs


def _usable(seen: Observations) -> Array:
    """Another operand that is extreme gives a constant by itself, whatever x is."""
    others = np.abs(np.delete(seen.wide, seen.axis, axis=0))
    moderate = ((others > 2.0**-8) & (others < 2.0**8)).all(axis=0)
    return np.asarray(moderate & np.isfinite(seen.x) & ~(np.isnan(seen.truth) & np.isnan(seen.y)))


def _is_the_whole_story(zones: Sequence[_Zone], unexplained: Array, seen: Observations) -> bool:
    """If failures depend on several operands, the largest values of one may all fail by chance."""
    inside = sum(np.count_nonzero(unexplained[zone.lanes]) for zone in zones)
    gross = unexplained & _usable(seen) & ~seen.exotic & (seen.error > np.abs(seen.truth) / 64)
    return bool(inside >= max(_CONTROLS, 0.98 * np.count_nonzero(gross)))


def _zones(seen: Observations) -> Iterator[_Zone]:
    usable = np.flatnonzero(_usable(seen))
    rising = usable[np.argsort(seen.x[usable], kind="stable")]
    x, taken = seen.x[rising], np.zeros(seen.size, bool)
    walks = (rising[::-1], rising, rising[x > 0], rising[x < 0][::-1])
    for number, walk in enumerate(walks):
        if not walk.size or taken[walk[0]]:
            continue
        for value in (float(seen.y[walk[0]]), None):
            if zone := _zone(seen, walk, value, from_zero=number >= 2):
                taken[zone.lanes] = True
                yield zone
                break


def _zone(seen: Observations, walk: Array, value: float | None, *, from_zero: bool) -> _Zone | None:
    holds = seen.y[walk] == (seen.x[walk] if value is None else value)
    length = int(holds.argmin())
    lanes, rest = walk[:length], walk[length:]
    if not seen.failing[lanes].any():
        return None
    controls, edge = _nearest(seen, rest), seen.x[lanes[-1]]
    if controls.size < FEWEST or not _is_pinned(seen, edge, controls.x, value):
        return None
    # Results that fade into a constant, as a difference or a table does, are wrong before it too.
    room = relative_leeway(seen.op, controls.x, controls.truth, seen.out)
    if not (controls.passing | (controls.error <= room)).all():
        return None
    sharp = controls.blur == 0
    if 2 * np.unique(controls.y[sharp]).size < np.unique(controls.truth[sharp]).size:
        return None  # the constant is one step of a staircase, which a loose rule lets pass
    part = seen.take(lanes)
    jumps = part.failing & (_steps(part) > 2 * _steps(controls).max() + 1)
    # At the very ends of the type, a mere scaling of x underflows or overflows.
    jumps &= np.abs(part.x) >= least_unflushed(seen.fmt)
    jumps &= abs(edge) < seen.fmt.largest / 4
    if np.unique(part.x[jumps]).size < FEWEST:
        return None
    return _Zone(lanes, int(rest[0]), lanes[jumps], value, from_zero)


def _is_sound(rest: Observations, zones: Sequence[_Zone], seen: Observations) -> bool:
    """Whether the kernel is right outside the zones. A stuck bit, say, is wrong all over."""
    # Where the op is flat, any error gives a constant, so even errors that pass count against it.
    flat = any(np.ptp(seen.truth[z.lanes]) <= ULPS * seen.ulp[z.lanes].max() for z in zones)
    # The same goes for a few constants among many other failures, such as a table's last entry.
    if flat or sum(seen.failing[z.lanes].sum() for z in zones) < MINOR * rest.failing.sum():
        sound = rest.error <= relative_leeway(seen.op, rest.x, rest.truth, seen.out)
    else:
        sound = ~rest.failing | (rest.error <= leeway(seen.op, rest.x, rest.truth, seen.out))
    return bool(np.count_nonzero(sound) >= 0.95 * rest.size)


def _is_pinned(seen: Observations, edge: float, controls: Array, value: float | None) -> bool:
    """Whether the inputs on both sides of a threshold leave no room for another cause."""
    low, high = sorted((abs(edge), abs(controls[0])))
    if edge == controls[0]:
        return False  # one input has two outputs
    if high > 4 * low and 2 * abs(edge - controls[0]) > abs(controls[-1] - controls[0]):
        return False
    if value is None or 0 < abs(value) < math.inf:
        return True
    limits = (limit for fmt in {seen.fmt, F32} for _, _, limit in _limits(seen, fmt))
    return not any(low < limit <= high for limit in limits)


def _described(zones: Sequence[_Zone], seen: Observations) -> str:
    """Such as "0 for x < -30", with mirrored zones joined."""
    phrases, left, name = [], list(zones), seen.op.operands[seen.axis]
    while left:
        zone = left.pop(0)
        ends = seen.x[[zone.lanes[-1], zone.next]]
        low, high = sorted(ends)
        value = f"{name} itself" if zone.value is None else seen.written(zone.lanes[0], seen.output)
        if zone.value == 0 and not np.signbit(seen.y[zone.lanes]).all():
            value = "0"  # times another operand, it has either sign
        subject, below = name, ends[0] < ends[1]
        for other in left[:1]:
            mirrored = sorted(-seen.x[[other.lanes[-1], other.next]])
            alike = other.value == zone.value
            opposite = zone.value is not None and other.value == -zone.value
            meets = max(low, mirrored[0]) < min(high, mirrored[1])
            if other.from_zero == zone.from_zero and meets and (alike or opposite):
                low, high = max(low, mirrored[0]), min(high, mirrored[1])
                subject, value = f"|{name}|", value if alike else "±" + value.lstrip("-")
                left.pop(0)
        test = f"{subject} {'<' if below else '>'} {_plainest(low, high)}"
        if zone.from_zero and subject == name:
            test = f"0 {'<' if below else '>'} {test}"
        phrases.append(f"{value} for {test}")
    return "the result is " + ", and ".join(phrases)


def _plainest(low: float, high: float) -> str:
    """The number in this range that someone would most likely have written."""
    if low <= 0 <= high:
        return "0"
    middle = low / 2 + high / 2
    power = math.copysign(2.0 ** min(round(math.log2(abs(middle))), 1023), middle)
    for digits in range(1, 18):
        if digits == 3 and low <= power <= high and not 2**-4 < abs(power) < 2**10:
            return f"{'-' * (power < 0)}2^{math.log2(abs(power)):.0f}"
        if low <= (number := float(f"{middle:.{digits}g}")) <= high:
            break
    return repr(number).removesuffix(".0")
