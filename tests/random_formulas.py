"""Seeded formulas, and their values in mpmath: an oracle that shares nothing with the product.

A value is an exact Fraction, an mpf of 2,000 bits, or a float for a zero, an infinity or NaN.
"""

import math
import operator
from fractions import Fraction

import mpmath
import numpy as np
import scipy.special

MP = mpmath.mp.clone()
MP.prec = 2000
CLOSE = MP.mpf(2) ** -600


class TooCloseError(Exception):
    """2,000 bits may not be enough here."""


def _sigmoid(u):
    return 1 / (1 + MP.exp(-u))


FUNCTIONS = {
    **{name: (getattr(MP, name), getattr(np, name)) for name in ("exp", "expm1", "log", "log1p")},
    **{name: (getattr(MP, name), getattr(np, name)) for name in ("sin", "cos", "tan", "sqrt")},
    **{name: (getattr(MP, name), getattr(np, name)) for name in ("sinh", "cosh", "tanh", "log10")},
    **{f"a{n}": (getattr(MP, f"a{n}"), getattr(np, f"arc{n}")) for n in ("sin", "cos", "tan")},
    **{f"a{n}": (getattr(MP, f"a{n}"), getattr(np, f"arc{n}")) for n in ("sinh", "cosh", "tanh")},
    "exp2": (lambda u: MP.power(2, u), np.exp2),
    "log2": (lambda u: MP.log(u, 2), np.log2),
    "cbrt": (lambda u: MP.sign(u) * MP.cbrt(abs(u)), np.cbrt),
    "erf": (MP.erf, lambda u: np.copysign(scipy.special.erf(u), u)),
    "erfc": (MP.erfc, scipy.special.erfc),
    "sigmoid": (_sigmoid, scipy.special.expit),
    "softplus": (lambda u: MP.log1p(MP.exp(u)), lambda u: np.logaddexp(0, u)),
}
OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
NUMBERS = ("1", "1", "1", "2", "0.5", "3", "0.1", "1.1", "0.044715", "6", "1e-30", "1e20", "0")
# The shapes that real kernels use, and that the product has identities for. U and V are any parts.
IDIOMS = (
    ("+", "1", ("erf", "U")),
    ("-", "1", ("erfc", "U")),
    ("-", ("erf", "U"), "1"),
    ("+", "0.5", ("*", "0.5", ("tanh", "U"))),
    ("-", "1", ("tanh", "U")),
    ("-", "1", ("sigmoid", "U")),
    ("-", ("*", "2", ("sigmoid", "U")), "1"),
    ("-", "1", ("cos", "U")),
    ("-", ("exp", "U"), "1"),
    ("-", "1", ("exp", "U")),
    ("log", ("+", "1", "U")),
    ("log", ("+", "1", ("exp", "U"))),
    ("log", ("exp", "U")),
    ("log", ("sigmoid", "U")),
    ("log", ("+", ("exp", "U"), ("exp", "V"))),
    ("log", ("+", "U", ("sqrt", ("+", ("*", "U", "U"), "1")))),
    ("log", ("/", ("+", "1", "U"), ("-", "1", "U"))),
    ("/", "V", ("+", "1", ("exp", "U"))),
    ("/", ("*", "V", ("exp", "U")), ("+", "1", ("exp", "U"))),
    ("/", ("-", ("exp", "U"), "1"), ("+", ("exp", "U"), "1")),
    ("/", ("-", "1", ("exp", "U")), ("+", "1", ("exp", "U"))),
    ("/", ("exp", "U"), ("+", ("exp", "U"), ("exp", "V"))),
    ("/", ("-", ("exp", "U"), ("exp", ("neg", "U"))), ("+", ("exp", "U"), ("exp", ("neg", "U")))),
    ("/", ("*", "V", ("exp", "U")), ("+", ("exp", "U"), "2")),
    ("/", ("sinh", "U"), ("cosh", "U")),
    ("-", "U", "U"),
    ("/", "U", "U"),
)


def filled(shape, parts):
    if isinstance(shape, str):
        return parts.get(shape, shape)
    return (shape[0], *(filled(each, parts) for each in shape[1:]))


def random_formula(rng, operands, depth):
    """A tree of tuples that uses every operand."""

    def grow(depth):
        kind = rng.random()
        if depth <= 0 or kind < 0.1:
            return rng.choice(operands if rng.random() < 0.7 else NUMBERS)
        if kind < 0.45:
            return (rng.choice([*OPERATORS]), grow(depth - 1), grow(depth - 1))
        if kind < 0.65:
            return (rng.choice([*FUNCTIONS]), grow(depth - 1))
        if kind < 0.78:
            return filled(rng.choice(IDIOMS), {"U": grow(depth - 2), "V": grow(depth - 2)})
        if kind < 0.86:
            return (rng.choice(["neg", "abs", "floor", "trunc", "f16", "bf16"]), grow(depth - 1))
        if kind < 0.92:
            exponent = rng.choice(["2", "3", ("neg", "2"), "1.5", "65", grow(depth - 2)])
            return ("**", grow(depth - 1), exponent)
        if kind < 0.94:
            return ("fmod", grow(depth - 1), grow(depth - 2))
        return (rng.choice(["min", "max", "where"]), *(grow(depth - 1) for _ in range(2)))

    while True:
        tree = grow(depth)
        if all(f"'{name}'" in repr(tree) for name in operands):
            return tree


def text_of(tree):
    if isinstance(tree, str):
        return tree
    name, *parts = tree[0], *map(text_of, tree[1:])
    if name in OPERATORS or name == "**":
        return f"({parts[0]} {name} {parts[1]})"
    if name == "where":
        return f"({parts[0]} if {parts[1]} > 0.3 else {parts[1]})"
    return f"(-{parts[0]})" if name == "neg" else f"{name}({', '.join(parts)})"


def _number(u):
    return float(u) if isinstance(u, float) and (u == 0 or not math.isfinite(u)) else Fraction(u)


def _mpf(u):
    return MP.mpf(u.numerator) / u.denominator if isinstance(u, Fraction) else MP.mpf(u)


def _like(u):
    """A float that IEEE 754's special cases treat as they would `u`."""
    if isinstance(u, float):
        return np.float64(u)
    return np.float64((1 if u > 0 else -1) * float(min(max(abs(_mpf(u)), 1e-100), 1e100)))


def _apart(p, q):
    """Refuse to tell two numbers apart by bits that may be wrong."""
    if isinstance(p, float) or isinstance(q, float) or type(p) is type(q) is Fraction:
        return
    if abs(_mpf(p) - _mpf(q)) <= CLOSE * abs(_mpf(p)):
        raise TooCloseError


def _less(p, q):
    _apart(p, q)
    return p < q if type(p) is type(q) is Fraction else _mpf(p) < _mpf(q)


def _floor(u):
    """The whole number at or below."""
    if isinstance(u, Fraction):
        return math.floor(u)
    if abs(u) > 1 / CLOSE:
        raise TooCloseError
    _apart(u, MP.nint(u))
    return int(MP.floor(u))


def _arithmetic(name, p, q):
    if isinstance(p, float) or isinstance(q, float):
        like = float(OPERATORS[name](_like(p), _like(q)))
        if like == 0 or not math.isfinite(like):
            return like
        return p if isinstance(q, float) else q if name == "+" else -q
    if type(p) is type(q) is Fraction:
        return OPERATORS[name](p, q) or 0.0
    if name in "+-":
        _apart(p, q if name == "-" else -q)
    return OPERATORS[name](_mpf(p), _mpf(q))


def _function(name, u):
    precise, rough = FUNCTIONS[name]
    if isinstance(u, float) or (isinstance(u, Fraction) and abs(u) == 1):
        like = float(rough(_like(u)))
        if not math.isfinite(like) or (2 * like).is_integer():
            return _number(like)
    elif abs(_mpf(u)) > (1e45 if "log" not in name and name[0] != "a" else MP.inf):
        raise TooCloseError
    else:
        _apart(abs(u), Fraction(1))
    value = precise(_mpf(u))
    return math.nan if isinstance(value, MP.mpc) else value


def _power(p, q):
    is_whole = not isinstance(q, float) and _floor(q) == q
    if not isinstance(p, float):
        _apart(abs(p), Fraction(1))
    if isinstance(p, float) or isinstance(q, float):
        if not isinstance(q, float):
            q = (1 if q > 0 else -1) * (2.0 - int(q) % 2 if is_whole else 0.25)
        if not isinstance(p, float):
            p = (1 if p > 0 else -1) * (2.0 if abs(p) > 1 else 0.5 if abs(p) < 1 else 1.0)
        return _number(float(np.power(p, q)))
    if p < 0 and not is_whole:
        return math.nan
    if isinstance(p, Fraction) and is_whole and abs(q) < 70:
        return p ** int(q)
    if abs(_mpf(q) * MP.log(abs(_mpf(p)))) > 1e45:
        raise TooCloseError
    return MP.exp(_mpf(q) * MP.log(abs(_mpf(p)))) * (-1 if p < 0 and int(q) % 2 else 1)


def _remainder(p, q):
    if isinstance(p, float) or isinstance(q, float):
        return math.nan if math.isnan(np.fmod(_like(p), _like(q))) else p
    times = _floor(_arithmetic("/", abs(p), abs(q)))
    left = _arithmetic(
        "-", abs(p), _arithmetic("*", _number(float(0)) if not times else Fraction(times), abs(q))
    )
    return left if p > 0 else -left


def rounded(u, precision, emin, emax):
    """The nearest float of a binary format, with ties to even."""
    if isinstance(u, float):
        return u
    sign, binade = (1.0 if u > 0 else -1.0), MP.frexp(abs(_mpf(u)))[1] - 1
    if not emin - precision - 2 < binade <= emax:
        return sign * (math.inf if binade > 0 else 0.0)
    gap = Fraction(2) ** (max(binade, emin) - precision + 1)
    steps = _arithmetic("/", abs(u), gap)
    whole = round(steps) if isinstance(steps, Fraction) else _floor(steps + 0.5)
    return sign * (math.inf if whole * gap >= 2 ** (emax + 1) else float(whole * gap))


@np.errstate(all="ignore")
def value_of(tree, operands):
    if isinstance(tree, str):
        return _number(operands[tree]) if tree in operands else Fraction(tree) or 0.0
    name, (p, *rest) = tree[0], [value_of(each, operands) for each in tree[1:]]
    if name in OPERATORS:
        return _arithmetic(name, p, *rest)
    if name in FUNCTIONS:
        return _function(name, p)
    if name in ("**", "fmod"):
        return (_power if name == "**" else _remainder)(p, *rest)
    if name in ("min", "max"):
        return rest[0] if (_less(rest[0], p) if name == "min" else _less(p, rest[0])) else p
    if name == "where":
        return p if _less(Fraction("0.3"), rest[0]) else rest[0]
    if name in ("f16", "bf16"):
        return _number(rounded(p, *((11, -14, 15) if name == "f16" else (8, -126, 127))))
    if name in ("neg", "abs"):
        return -p if name == "neg" else abs(p)
    if isinstance(p, float):
        return p
    whole = _floor(p) if name == "floor" or p > 0 else -_floor(-p)
    return Fraction(whole) or (0.0 if p > 0 else -0.0)
