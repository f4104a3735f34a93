"""Holding fitted pieces, and claims of flatness, to true values found without them."""

import math

import gmpy2
import numpy as np

from refimpl.formats import F32, F64
from refimpl.ops import Call, get_op
from refimpl.ops.catalogue import CATALOGUE
from refimpl.ops.pieces import fit, polynomials
from refimpl.ops.truth import settled

PARAMS = {"clamp": {"lo": -0.3, "hi": 6}, "elu": {"alpha": 1.3}, "leaky_relu": {"alpha": 0.1}}
NAMES = [name for name, op in CATALOGUE.items() if op.arity == 1 and not op.is_conversion]


def op_of(text, **params):
    return Call(get_op(text), F32, params=params or PARAMS.get(text, {})).op


def firsts_at(points, width):
    """The pieces that hold these numbers."""
    with np.errstate(over="ignore"):
        return np.array(points, np.float64).astype(np.float32).view(np.uint32) // width * width


def around(points, width, distances=(-40, -1, 0, 1, 3)):
    firsts = firsts_at(points, width).astype(np.int64)[:, None] + np.array(distances) * width
    return np.unique(firsts % 2**32).astype(np.uint32)


def scattered(rng, count, width):
    """Half from all binades, and half from those where ops do their work."""
    working = rng.choice([-1, 1], count // 2) * 2 ** rng.uniform(-12, 8, count // 2)
    anywhere = rng.integers(0, 2**32, count // 2).astype(np.uint32) // width * width
    return np.concatenate([anywhere, firsts_at(working, width)])


def distances(op, x, values):
    """|value - true value|, by MPFR for an op of the catalogue and by Arb for a formula."""
    if op.formula:
        truth = settled(op, [x], F64)
        with np.errstate(all="ignore"):
            found = np.abs(values - truth.value - truth.offset * truth.ulp)
        return np.where(truth.known, found, 0)
    if op.precise is None:
        return np.abs(values - op.estimate(x.astype(np.float64)))
    with gmpy2.context(precision=100):
        pairs = zip(x.tolist(), values.tolist(), strict=True)
        return np.array([float(abs(op.precise(gmpy2.mpfr(at)) - value)) for at, value in pairs])


def shares_used(op, firsts, width, rng, lanes=3, by_horner=False):
    """Of the doubt, at both ends of each piece that is given and at lanes between."""
    places = rng.integers(0, width, (firsts.size, lanes))
    places[:, 0], places[:, -1] = 0, width - 1
    if by_horner:
        coefficients, doubt = polynomials(op, firsts, width)
        values, steepness = np.zeros(places.shape), 0.0
        for column in coefficients.T[::-1]:
            values = values * (places * 2 / width - 1) + column[:, None]
    else:
        pieces, every = fit(op, firsts, width), np.empty((firsts.size, width))
        pieces.values(slice(None), every)
        values = np.take_along_axis(every, places, axis=1)
        doubt, steepness = pieces.doubt, pieces.steepness
    assert (doubt > 0).all()
    given = doubt < np.inf
    x, values = F32.from_bits((firsts[:, None] + places)[given].ravel()), values[given].ravel()
    allowed = np.repeat(doubt[given], lanes) + (steepness and steepness * values**2)
    shares = distances(op, x, values) / allowed
    assert (shares <= 1).all(), (op, width, x[~(shares <= 1)][:3], shares[~(shares <= 1)][:3])
    return shares


def kinds(op, x):
    """What sort of true value each input has. Flat ones all have one, which is not "ordinary"."""
    truth = settled(op, [x], F64)
    columns = truth.value.tolist(), truth.is_zero.tolist(), truth.known.tolist()
    return {_kind(value, zero) for value, zero, known in zip(*columns, strict=True) if known}


def _kind(value, is_zero):
    if is_zero or not math.isfinite(value):
        return repr(value)
    size = "tiny" if abs(value) < 2.0**-151 else "huge" if abs(value) > 2.0**129 else ""
    return f"{math.copysign(1, value):+} {size}" if size else "ordinary"
