"""Every cell of each specification's tables, by behaviour.

The tables here were transcribed from the specifications' own sources, not from the product:
OpenCL_C.txt of OpenCL-Docs 1fb076bc, and appendices/spirvenv.adoc of Vulkan-Docs 090f1b19. True
values, ULPs and the outcomes of formulas are worked out here too, one at a time, with MPFR.
"""

import math

import gmpy2
import numpy as np
import pytest
from gmpy2 import mpfr

from refimpl.formats import F16, F32, F64
from refimpl.judge import FIRST_FAILURE, Block, Code, Conditions, get_rule
from refimpl.ops import OPS, Call, true_values
from refimpl.ops.catalogue import CATALOGUE
from refimpl.outcome import DeviceInfo

CR = 0  # "correctly rounded", "correct result" and "0 ulp"
COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
PARAMS = {"clamp": {"lo": -1, "hi": 2}}
PARAMS["quantize"] = {"scale": 1, "zero_point": 0}
# Neither language's tables need list a negation or a move: it has one right answer.
UNROUNDED = dict.fromkeys(
    (
        *("abs", "neg", "sign", "ceil", "floor", "trunc", "round_even", "round_away", "copy"),
        *("relu", "clamp", "fmin", "fmax", "minimum", "maximum"),
    ),
    CR,
)
OPENCL_ROUNDED = dict.fromkeys(["add", "sub", "mul", "fma", "fmod", "copysign"], CR) | UNROUNDED

# fmt: off
OPENCL_SINGLE = {
    "square": CR, "reciprocal": 2.5, "acos": 4, "asin": 4, "atan": 5, "acosh": 4, "asinh": 4,
    "atanh": 5, "cos": 4, "cosh": 4, "erf": 16, "exp": 3, "exp2": 3, "expm1": 3, "log": 3,
    "log2": 3, "log10": 3, "log1p": 2, "rsqrt": 2, "sin": 4, "sinh": 4, "sqrt": 3, "tan": 5,
    "tanh": 5, "div": 2.5, "pow": 16, "atan2": 6, "hypot": 4, "erfc": 16, "cbrt": 2, "exp10": 3,
    **OPENCL_ROUNDED,
}
OPENCL_EMBEDDED = {
    "square": CR, "reciprocal": 3, "acos": 4, "asin": 4, "atan": 5, "acosh": 4, "asinh": 4,
    "atanh": 5, "cos": 4, "cosh": 4, "erf": 16, "exp": 4, "exp2": 4, "expm1": 4, "log": 4,
    "log2": 4, "log10": 4, "log1p": 4, "rsqrt": 4, "sin": 4, "sinh": 4, "sqrt": 4, "tan": 5,
    "tanh": 5, "div": 3, "pow": 16, "atan2": 6, "hypot": 4, "erfc": 16, "cbrt": 4, "exp10": 4,
    **OPENCL_ROUNDED,
}
OPENCL_DOUBLE = {
    "square": CR, "reciprocal": CR, "acos": 4, "asin": 4, "atan": 5, "acosh": 4, "asinh": 4,
    "atanh": 5, "cos": 4, "cosh": 4, "erf": 16, "exp": 3, "exp2": 3, "expm1": 3, "log": 3,
    "log2": 3, "log10": 3, "log1p": 2, "rsqrt": 2, "sin": 4, "sinh": 4, "sqrt": CR, "tan": 5,
    "tanh": 5, "div": CR, "pow": 16, "atan2": 6, "hypot": 4, "erfc": 16, "cbrt": 2, "exp10": 3,
    **OPENCL_ROUNDED,
}
OPENCL_HALF = {  # the full profile, and the embedded one
    "square": (CR, CR), "reciprocal": (1, 1), "acos": (2, 3), "acosh": (2, 3), "asin": (2, 3),
    "asinh": (2, 3), "atan": (2, 3), "atanh": (2, 3), "cos": (2, 2), "cosh": (2, 3), "erf": (4, 4),
    "exp": (2, 3), "exp2": (2, 3), "expm1": (2, 3), "log": (2, 3), "log2": (2, 3), "log10": (2, 3),
    "log1p": (2, 3), "rsqrt": (1, 1), "sin": (2, 2), "sinh": (2, 3), "sqrt": (1.5, 1.5),
    "tan": (2.5, 3), "tanh": (2, 3), "div": (1, 1), "pow": (4, 5), "atan2": (2, 3),
    "hypot": (2, 3), "erfc": (4, 4), "cbrt": (2, 2), "exp10": (2, 3),
    **dict.fromkeys(OPENCL_ROUNDED, (CR, CR)),
}
# fmt: on

TRUTH = {
    "abs": abs,
    "neg": lambda x: -x,
    "sign": lambda x: mpfr(gmpy2.sign(x)),
    "round_even": gmpy2.rint,
    "ceil": gmpy2.rint_ceil,
    "trunc": gmpy2.rint_trunc,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": gmpy2.rec_sqrt,
    "copy": lambda x: x,
    "relu": lambda x: max(x, mpfr(0)),
    "clamp": lambda x: min(max(x, mpfr(-1)), mpfr(2)),
    "pow": pow,
    "copysign": gmpy2.copy_sign,
    "floor_mod": lambda a, b: a - b * gmpy2.floor(a / b),
    "fmin": min,
    "fmax": max,
    "minimum": min,
    "maximum": max,
}


@pytest.fixture(autouse=True)
def precision():
    with gmpy2.context(precision=200):
        yield


def truth(op, x):
    """`x` is a value, or a tuple for an op of several operands."""
    return (TRUTH.get(op) or getattr(gmpy2, op))(*map(mpfr, x if isinstance(x, tuple) else [x]))


def ulp(value, fmt):
    binade = int(gmpy2.ceil(gmpy2.log2(abs(value)))) - 1 if value else fmt.emin
    return mpfr(2) ** (max(binade, fmt.emin) - fmt.fraction_bits)


def around(value, reach):
    return value - reach, value + reach


# A cell takes an input, its true value and the type. It gives the least and the greatest real
# number that is accepted, or None where nothing is promised.
def ulps(count):
    return lambda x, value, fmt: around(
        value, (count(x) if callable(count) else count) * ulp(value, fmt)
    )


def absolute(error):
    return lambda x, value, fmt: around(value, error)


def between(low, high, inside, outside=None, of=float):
    def cell(x, value, fmt):
        chosen = inside if all(low <= each <= high for each in np.ravel(of(x))) else outside
        return chosen and chosen(x, value, fmt)

    return cell


def either_neighbour(x, value, fmt):
    step = ulp(value, fmt)
    return gmpy2.floor(value / step) * step, gmpy2.ceil(value / step) * step


class Steps:
    """The steps of a formula, on tuples of extreme outcomes. `+` joins two ways to write one."""

    def __init__(self, table, fmt):
        self.table, self.fmt = table, fmt

    def __getattr__(self, name):
        exact = {"add": gmpy2.add, "sub": gmpy2.sub, "mul": gmpy2.mul, "div": gmpy2.div}
        exact["atan2"] = gmpy2.atan2

        def step(*operands):
            sets = [each if isinstance(each, tuple) else (mpfr(each),) for each in operands]
            cases = [(a, b) for a in sets[0] for b in sets[-1]] if name in exact else zip(sets[0])
            ends = []
            for case in cases:
                value = exact[name](*case) if name in exact else truth(name, *case)
                ends += self.table.get(name, either_neighbour)(case[-1], value, self.fmt)
            return min(ends), max(ends)

        return step


def inherited(table, formula):
    """Vulkan's "inherited from": as far on both sides as the farthest outcome of any rewriting."""

    def cell(x, value, fmt):
        ends = formula(Steps(table, fmt), x)
        return ends and around(value, max(abs(end - value) for end in ends))

    return cell


def opencl(fmt, embedded):
    half = {op: both[embedded] for op, both in OPENCL_HALF.items()}
    counts = {F16: half, F32: OPENCL_EMBEDDED if embedded else OPENCL_SINGLE, F64: OPENCL_DOUBLE}
    return {op: ulps(count) for op, count in counts[fmt].items()}


def opencl_relaxed(embedded, or_ulps=8192):
    t = opencl(F32, embedded)
    base, division = (4, ulps(3)) if embedded else (3, ulps(2.5))
    t["reciprocal"] = between(2.0**-126, 2.0**126, division, of=abs)
    t["acos"] = t["asin"] = t["atan"] = ulps(4096)
    t["cos"] = t["sin"] = between(-math.pi, math.pi, absolute(2.0**-11))
    t["exp"] = t["exp2"] = ulps(lambda x: base + math.floor(abs(2 * x)))
    t["log"] = t["log2"] = t["log10"] = between(0.5, 2, absolute(2.0**-21), ulps(base))
    steps = {**t, "div": division, **dict.fromkeys(("add", "sub", "mul"), either_neighbour)}

    def derived(formula):
        """The formula's outcomes, or else what a "non-derived implementation" is allowed."""

        def cell(x, value, fmt):
            ends = [*formula(Steps(steps, fmt), x), *ulps(or_ulps)(x, value, fmt)]
            return min(ends), max(ends)

        return cell

    def x_if_small(formula):
        return between(-(2.0**-10), 2.0**-10, ulps(or_ulps), derived(formula))

    def odd(s, x):
        return s.sub(s.exp(x), s.exp(-x))

    def even(s, x):
        return s.add(s.exp(x), s.exp(-x))

    def power(x, value, fmt):
        if x[0] < 0 and abs(x[1]) > 2**24:
            return None
        sign = gmpy2.sign(value)
        formula = derived(lambda s, x: s.exp2(s.mul(x[1], s.log2(abs(x[0])))))
        return sorted(sign * end for end in formula(x, abs(value), fmt))

    return t | {
        "div": between(2.0**-62, 2.0**62, division, of=np.abs),
        "pow": power,
        "atan2": between(2.0**-62, 2.0**62, ulps(or_ulps), of=np.abs),
        "cbrt": ulps(or_ulps),
        "exp10": derived(lambda s, x: s.exp2(s.mul(x, s.add(gmpy2.log2(10), 0)))),
        "acosh": derived(lambda s, x: s.log(s.add(x, s.sqrt(s.sub(s.mul(x, x), 1))))),
        "asinh": derived(lambda s, x: s.log(s.add(x, s.sqrt(s.add(s.mul(x, x), 1))))),
        "atanh": x_if_small(lambda s, x: s.mul(0.5, s.log(s.div(s.add(1, x), s.sub(1, x))))),
        "cosh": between(-88, 88, derived(lambda s, x: s.mul(0.5, even(s, x)))),
        "expm1": derived(lambda s, x: s.sub(s.exp(x), 1)),
        "log1p": derived(lambda s, x: s.log(s.add(x, 1))),
        "sinh": between(-88, 88, x_if_small(lambda s, x: s.mul(0.5, odd(s, x)))),
        "tan": derived(lambda s, x: s.mul(s.sin(x), s.div(1, s.cos(x)))),
        "tanh": x_if_small(lambda s, x: s.div(odd(s, x), even(s, x))),
    }


def vulkan(fmt):
    if fmt is F64:  # "at least that of single precision", for what GLSL has in double
        single = vulkan(F32)
        t = {op: ulps(CR) for op in UNROUNDED}
        for op in ("reciprocal", "sqrt", "rsqrt", "div", "fma", "fmod", "floor_mod"):
            t[op] = lambda x, value, fmt, op=op: single[op](x, value, F32)
        under_one = ulps(1 - mpfr(2) ** -53)
        basic = ("square", "add", "sub", "mul")
        return t | dict.fromkeys(basic, lambda x, value, fmt: under_one(x, value, F32))
    is_single = fmt is F32
    t = {op: ulps(CR) for op in UNROUNDED} | {"square": either_neighbour, "rsqrt": ulps(2)}
    divisors = (2.0**-126, 2.0**126) if is_single else (2.0**-14, 2.0**14)
    t["reciprocal"] = between(*divisors, ulps(2.5), of=abs)
    t["div"] = between(*divisors, ulps(2.5), of=lambda x: abs(x[1]))
    t["add"] = t["sub"] = t["mul"] = either_neighbour
    t["exp"] = t["exp2"] = ulps(lambda x: (3 if is_single else 1) + 2 * abs(x))
    below = mpfr(2.0**-21 if is_single else 2.0**-7) * (1 - 2.0**-53)
    t["log"] = t["log2"] = between(0.5, 2, absolute(below), ulps(3))
    t["sin"] = t["cos"] = between(-math.pi, math.pi, absolute(2.0**-11 if is_single else 2.0**-7))
    t["atan"] = t["atan2"] = ulps(4096 if is_single else 5)
    steps = {**t, "div": t["reciprocal"]}

    def root(s, x):
        return s.div(1, s.rsqrt(x))

    def sinh(s, x):
        return s.mul(s.sub(s.exp(x), s.exp(-x)), 0.5)

    def cosh(s, x):
        return s.mul(s.add(s.exp(x), s.exp(-x)), 0.5)

    def one_less_square(s, x):
        return s.sub(1, s.mul(x, x)) + s.mul(s.sub(1, x), s.add(1, x))

    def square_less_one(s, x):
        return s.sub(s.mul(x, x), 1) + s.mul(s.sub(x, 1), s.add(x, 1))

    def ratio(s, x):
        return s.div(s.add(1, x), s.sub(1, x)) + s.add(s.div(1, s.sub(1, x)), s.div(x, s.sub(1, x)))

    formulas = {
        "sqrt": root,
        "pow": lambda s, x: s.exp2(s.mul(x[1], s.log2(x[0]))) if x[0] > 0 else None,
        "fma": lambda s, x: s.add(s.mul(x[0], x[1]), x[2]),
        "fmod": lambda s, x: s.sub(x[0], s.mul(x[1], s.trunc(s.div(*x)))),
        "floor_mod": lambda s, x: s.sub(x[0], s.mul(x[1], s.floor(s.div(*x)))),
        "tan": lambda s, x: s.div(s.sin(x), s.cos(x)),
        "asin": lambda s, x: s.atan2(x, root(s, one_less_square(s, x))),
        "acos": lambda s, x: s.atan2(root(s, one_less_square(s, x)), x),
        "sinh": sinh,
        "cosh": cosh,
        "tanh": lambda s, x: s.div(sinh(s, x), cosh(s, x)),
        "asinh": lambda s, x: s.log(s.add(x, root(s, s.add(s.mul(x, x), 1)))),
        "acosh": lambda s, x: s.log(s.add(x, root(s, square_less_one(s, x)))),
        "atanh": lambda s, x: s.mul(s.log(ratio(s, x)), 0.5),
    }
    return t | {op: inherited(steps, formula) for op, formula in formulas.items()}


def ncnn_on_vulkan(fmt):
    """Not the specification's: the ops that ncnn's unaryop.comp composes from its built-ins."""
    t = vulkan(fmt)
    steps = {**t, "div": t["reciprocal"]}

    def root(s, x):
        return s.div(1, s.rsqrt(x))

    formulas = {
        "rsqrt": lambda s, x: s.div(1, root(s, x)),
        "log10": lambda s, x: s.mul(s.log(x), s.add(0.434294481903, 0)),
        "expm1": lambda s, x: s.sub(s.exp(x), 1),
        "log1p": lambda s, x: s.log(s.add(x, 1)),
        "acosh": lambda s, x: s.log(s.add(x, s.mul(root(s, s.sub(x, 1)), root(s, s.add(x, 1))))),
    }
    return t | {op: inherited(steps, formula) for op, formula in formulas.items()}


TABLES = {}  # by rule, type, whether the device is embedded, and whether the shader is ncnn's
with gmpy2.context(precision=200):
    for each in (F16, F32, F64):
        TABLES["opencl", each, False, False] = opencl(each, False)
        TABLES["opencl-embedded", each, False, False] = opencl(each, True)
        for is_embedded in (False, True):
            relaxed = opencl_relaxed(is_embedded) if each is F32 else opencl(each, is_embedded)
            TABLES["opencl-relaxed", each, is_embedded, False] = relaxed
        TABLES["vulkan", each, False, False] = vulkan(each)
    for each in (F16, F32):
        TABLES["vulkan", each, False, True] = ncnn_on_vulkan(each)

# Ordinary inputs, and those near where a formula is at its worst. No step's outcomes may straddle
# a power of two, where the ULP jumps and the ends alone, which `Steps` tries, are not the extremes.
USUAL = (0.3, 0.61, 0.87, 1.3, 2.7, 5.2, -0.45, -1.9)
PAIRS = ((0.3, 0.87), (5.2, 0.61), (-1.9, 1.3), (2.7, -0.45), (-0.87, -5.2), (1, 2.0**-13))
INPUTS = {
    "asin acos": (0.11, 0.3, 0.61, 0.87, 0.98, -0.45),
    "atanh": (0.002, 0.3, 0.61, 0.87, 0.98, -0.45),
    "acosh": (1.01, 1.3, 2.7, 5.2, 40.1),
    "sqrt rsqrt log log2 log10": (0.003, 0.3, 0.61, 1.3, 2.7, 5.2, 900.1),
    "log1p expm1": (0.0001, 0.3, 0.61, 1.3, 2.7, 5.2, -0.45),
    "sinh tanh": (1e-20, -1e-20, 0.0001, 0.002, *USUAL),
    "asinh": (0.003, *USUAL),
    "exp10": (0.3, 0.61, 1.3, 2.7, -0.45, -1.9),
    "add sub mul div atan2 hypot copysign fmin fmax minimum maximum": PAIRS,
    "fmod floor_mod": (*PAIRS, (6, 3), (-0.9, 0.3)),
    "pow": ((0.61, 2.7), (5.2, 1.3), (2.7, -1.9), (-1.3, 3), (-1.3, -2), (1.001, 700)),
    "fma": ((0.3, 0.61, 1.3), (1.3, 2.7, -3.5), (5.2, -0.45, 0.87)),
    "tan": (0.05, 0.3, 0.61, 1.3, 2.7, -0.45, -1.9),
}
# Where a cell changes or ends. Both neighbours of each are tried too.
EDGES = {
    "log log2 log10": (0.5, 2),
    "sin cos": (math.pi, -math.pi),
    "reciprocal": (2.0**14, -(2.0**14), 2.0**126, 2.0**-14, 2.0**-126),
}
RELAXED_EDGES = {"sinh tanh atanh": (2.0**-10, -(2.0**-10)), "sinh cosh": (88, -88)}
EDGES["div"] = [(2.7 if abs(b) > 1 else 1.3, b) for b in EDGES["reciprocal"]]
RELAXED_EDGES["div atan2"] = ((2.0**62, 1.3), (-(2.0**-62), 1.3), (1.3, 2.0**62), (1.3, 2.0**-62))


def listed(table, op):
    return [value for ops, values in table.items() if op in ops.split() for value in values]


def inputs_for(op, rule, fmt):
    edges = listed(EDGES, op)
    if rule == "opencl-relaxed" and fmt is F32:
        edges += listed(RELAXED_EDGES, op)
    ordinary = np.array(listed(INPUTS, op) or USUAL, fmt.dtype).reshape(-1, OPS[op].arity)
    edges = np.reshape(edges, (-1, OPS[op].arity))
    held = (fmt.smallest_normal <= np.abs(edges)) & (np.abs(edges) < fmt.largest)
    edges = edges[held.all(axis=1)].astype(fmt.dtype)
    neighbours = [np.nextafter(edges, fmt.dtype.type(end)) for end in (-np.inf, np.inf)]
    rows = np.concatenate([ordinary[ordinary.all(axis=1)], edges, *neighbours]).tolist()
    return [tuple(row) if len(row) > 1 else row[0] for row in rows]


def last_floats(low, high, value, fmt):
    """The least and the greatest float accepted, of which the nearest is always one."""
    nearest = gmpy2.rint(value / ulp(value, fmt)) * ulp(value, fmt)
    least = gmpy2.ceil(low / ulp(low, fmt)) * ulp(low, fmt)
    greatest = gmpy2.floor(high / ulp(high, fmt)) * ulp(high, fmt)
    return float(min(nearest, least)), float(max(nearest, greatest))


def conditions_for(key, op):
    _, fmt, embedded, composed = key
    device = DeviceInfo(api="opencl", name="mock", embedded=embedded)
    call = Call(OPS[op], fmt, None, F32 if OPS[op].is_conversion else None, PARAMS.get(op, {}))
    return Conditions(call=call, device=device, composed=composed)


def label(key):
    return "-".join([key[0], key[1].name, *["embedded"] * key[2], *["ncnn"] * key[3]])


@pytest.mark.parametrize("key", TABLES, ids=label)
def test_each_cell_accepts_up_to_its_bound_and_no_farther(key):
    rule, fmt = key[:2]
    wrong = []
    for op, cell in TABLES[key].items():
        trials = []
        for x in inputs_for(op, rule, fmt):
            value = truth(op, x)
            ends = cell(x, value, fmt)
            if ends is None:
                trials.append((x, 0.5, "unjudged"))
                continue
            for end, outward in zip(last_floats(*ends, value, fmt), (-np.inf, np.inf), strict=True):
                beyond = np.nextafter(fmt.dtype.type(end), fmt.dtype.type(outward))
                if (rule, fmt) == ("vulkan", F64) and op not in UNROUNDED:  # found in float64
                    end, beyond = (float(value + (end - value) * k) for k in (0.999999, 1.000001))
                trials += [(x, end, "pass"), (x, float(beyond), "fail")]
        x, y, _ = zip(*trials, strict=True)
        inputs = list(np.array(x, fmt.dtype).reshape(len(x), -1).T.copy())
        block = Block(conditions_for(key, op), inputs, np.array(y, fmt.dtype))
        for trial, code in zip(trials, get_rule(rule).assess(block), strict=True):
            got = (
                "fail" if code >= FIRST_FAILURE else "unjudged" if code == Code.UNJUDGED else "pass"
            )
            wrong += [(op, *trial, got)] * (got != trial[-1])
    assert not wrong, "\n".join(map(str, wrong))


@pytest.mark.parametrize("key", TABLES, ids=label)
def test_no_other_op_has_a_bound(key):
    ops = [name for name, op in CATALOGUE.items() if key[1] in op.types]
    bounded = {op for op in ops if get_rule(key[0]).lacks(conditions_for(key, op)) is None}
    assert bounded == {*TABLES[key], *COMPARISONS, "cast"}


@pytest.mark.parametrize("embedded", [False, True])
@pytest.mark.parametrize(
    "op", ["acosh", "asinh", "atanh", "cosh", "exp10", "expm1", "log1p", "sinh", "tan", "tanh"]
)
@np.errstate(all="ignore")
def test_a_derived_function_has_its_formulas_outcomes(op, embedded):
    # They mostly lie within the 8192 ULP, where no verdict could show a wrong formula's edges.
    cell, key = opencl_relaxed(embedded, or_ulps=0)[op], ("opencl-relaxed", F32, embedded, False)
    x = np.float32(inputs_for(op, *key[:2]))
    allowance = get_rule(key[0]).allowance(conditions_for(key, op), [x], true_values(OPS[op], [x]))
    for each, *span in zip(x.tolist(), *allowance.span, strict=True):
        if ends := cell(each, truth(op, each), F32):
            slack = float(ends[1] - ends[0]) / 4
            assert span == pytest.approx(list(map(float, ends)), abs=slack, rel=1e-12), each
