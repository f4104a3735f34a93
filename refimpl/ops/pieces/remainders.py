"""How far a term may be from the polynomial through its exact values at a piece's nodes.

Hermite's formula gives that remainder as an integral round the edge of a disc: of the term less any
constant, over the distances to the lane and to each node. So it falls as a power of the disc's
radius, and a bound on the term in the disc may be very loose.

Callers silence NumPy's floating-point warnings.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from refimpl.bits import Array
from refimpl.ops.formulas.evaluation import Evaluator
from refimpl.ops.formulas.terms import Term
from refimpl.ops.pieces.discs import Disc, disc_of
from refimpl.ops.pieces.flatness import saturated
from refimpl.ops.pieces.nodes import Nodes
from refimpl.ops.pieces.places import Places

NEGLIGIBLE = 2.0**-260  # far under the least f32

_WANTED, _USELESS = 2.0**-47, 2.0**-26  # as shares of the value
# Trial radii in steps between inputs, of which an input has 2^23 or more, unless it is subnormal.
_USUAL_RADIUS, _OTHER_RADII = 2.0**21, (2.0**19, 2.0**17, 2.0**15)
_FIXED_RADIUS = 2.0**-3  # not in steps: for tiny inputs at which terms cancel, as in x - sin(x)
_MAGNIFIED = 2.0**35  # how many times over a saturated step is made to stray, to see its effect


class Remainders(NamedTuple):
    """Each has a column for each piece."""

    bounds: Array  # a row for each choice of nodes
    wanted: Array  # one that is smaller still gains nothing
    useless: Array  # one that is as large would settle hardly a lane. NaN where none would do


def remainders_of(evaluator: Evaluator, places: Places, choices: Sequence[Nodes]) -> Remainders:
    """The choices come in order of size. Each trial takes the pieces that those before it left."""
    found = _trial(evaluator, places, choices, [_USUAL_RADIUS])
    is_rough = ~(found.bounds[len(choices) // 2] <= found.wanted)
    if (again := np.flatnonzero(is_rough & (found.useless < np.inf))).size:
        own = places.take(again)
        more = _trial(evaluator, own, choices, [*_OTHER_RADII, _FIXED_RADIUS / np.abs(own.step)])
        found.bounds[:, again] = np.minimum(found.bounds[:, again], more.bounds)
    is_lost = ~(found.bounds[-1] < found.useless)
    for side in (places.middle < 0, places.middle > 0):
        if (again := np.flatnonzero(is_lost & side)).size:
            more = _beyond_saturation(evaluator, places.take(again), choices)
            for whole, part in zip(found, more, strict=True):
                whole[..., again] = part
    return found


def _trial(
    evaluator: Evaluator, places: Places, choices: Sequence[Nodes], radii: Sequence[Array | float]
) -> Remainders:
    ratios = _ratios(places, radii)
    return _bounded(_discs(evaluator, places, ratios, {}), ratios, choices)


def _beyond_saturation(
    evaluator: Evaluator, places: Places, choices: Sequence[Nodes]
) -> Remainders:
    """For a term such as x * tanh(exp(x)), of which a part overflows but no longer matters.

    Its saturated steps are taken for constants. What their straying adds is found from one more
    trial, over the piece alone, in which they stray many times as far: by Schwarz's lemma, the
    effect shrinks in step with the cause.
    """
    reach = np.abs(places.half)
    steps = saturated(evaluator, (places.middle - reach).min(), (places.middle + reach).max())
    ratios = _ratios(places, [_USUAL_RADIUS, *_OTHER_RADII])
    times = np.r_[np.ones(len(ratios)), _MAGNIFIED][:, None]
    pinned = {step: Disc(np.array([value]), times * far) for step, (value, far) in steps.items()}
    centre, radius = _discs(evaluator, places, np.concatenate([ratios, ratios[:1]]), pinned)
    found = _bounded(Disc(centre, radius[:-1]), ratios, choices)
    effect = np.fmin(2 * radius[-1] / _MAGNIFIED, np.inf)
    # It shows once in the term, and again through the values at the nodes.
    found.bounds[:] += [effect * (1 + nodes.lebesgue) for nodes in choices]
    return found


def _ratios(places: Places, radii: Sequence[Array | float]) -> Array:
    """For each trial and piece, the disc's radius in half-widths of the piece. The first is 1."""
    ratios = np.ones((len(radii) + 1, places.middle.size))
    for row, radius in zip(ratios[1:], radii, strict=True):
        row[:] = np.maximum(radius * (2 / places.width), 2)
    return ratios


def _discs(
    evaluator: Evaluator, places: Places, ratios: Array, pinned: Mapping[Term, Disc]
) -> Disc:
    centre, radius = disc_of(evaluator, Disc(places.middle, ratios * np.abs(places.half)), pinned)
    centre = np.where(np.isnan(places.middle), np.nan, centre)
    return Disc(centre, np.broadcast_to(radius, ratios.shape))


def _bounded(disc: Disc, ratios: Array, choices: Sequence[Nodes]) -> Remainders:
    nearness = 1 / (ratios[1:] - 1)  # in half-widths, no distance from the edge is under ratio - 1
    scale = disc.radius[1:] * (ratios[1:] * nearness)
    # Raising a factor keeps a bound true, and keeps it from underflowing to zero.
    bounds = [
        np.fmin.reduce(scale * np.maximum(nearness**nodes.t.size, 2.0**-600), initial=np.inf)
        * max(nodes.product, 2.0**-300)
        for nodes in choices
    ]
    size = np.abs(disc.centre)
    useless = _USELESS * (size + disc.radius[0]) + NEGLIGIBLE
    return Remainders(np.stack(bounds), _WANTED * size + NEGLIGIBLE, useless)
