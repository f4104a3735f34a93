"""As `lookalikes`, for two and three operands, conversions, parameters and formulas."""

import functools
from dataclasses import dataclass

import numpy as np

import refimpl
from refimpl.arithmetic import narrow, widen
from refimpl.formats import format_of

_FLOATS = ("f32", "f32", "f16", "bf16", "f8e4m3")
_SEVERAL = (
    "add", "sub", "mul", "div", "pow", "atan2", "hypot", "fmod", "floor_mod", "minimum", "fmax",
    "copysign", "swiglu", "geglu", "fma", "silu(a) * b", "a * a - b * b", "exp(a - b)",
)  # fmt: skip
_CASTS = (
    "f32 f16", "f32 bf16", "f32 f8e4m3", "f32 f8e5m2", "f16 f8e4m3", "bf16 f16", "f64 f32",
    "f16 f32", "f32 i8", "f32 i32", "f16 u8", "i32 f32", "i16 f16", "i32 i8",
)  # fmt: skip
# Each as an op, its type, its output type and its parameters.
COMPUTING = [(op, dtype, None, ()) for op in _SEVERAL for dtype in _FLOATS] + [
    (op, dtype, None, params)
    for dtype in _FLOATS
    for op, params in (
        ("leaky_relu", (("alpha", 0.2),)),
        ("cap * tanh(x / cap)", (("cap", 30),)),
        ("mish", ()),
        ("hardswish", ()),
    )
]
CONVERTING = [
    *(
        ("cast", *pair.split(), params)
        for pair in _CASTS
        for params in ((), (("saturate", True),), (("rounding", "rtz"),))
    ),
    *(
        ("quantize", dtype, out, (("scale", scale), ("zero_point", zero)))
        for dtype in ("f32", "f16")
        for out, scale, zero in (("i8", 0.1, 3), ("u8", 2, 128), ("i16", 0.3, 0), ("f8e4m3", 3, 0))
    ),
    *(("dequantize", dtype, "f32", (("scale", 0.1), ("zero_point", 3))) for dtype in ("i8", "u8")),
]
FAMILIES = []


@dataclass(frozen=True)
class Case:
    op: str
    options: dict
    inputs: tuple
    rng: np.random.Generator

    @property
    def operands(self):
        return [widen(x) for x in self.inputs]

    @functools.cached_property
    def right(self):
        return refimpl.evaluate(self.op, *self.inputs, **self.options)

    @property
    def y(self):
        return widen(self.right)

    @property
    def out(self):
        return format_of(self.right)

    def changing_an_operand(self, change):
        inputs, position = list(self.inputs), self.rng.integers(len(self.inputs))
        inputs[position] = narrow(change(widen(inputs[position])), format_of(inputs[position]))
        return refimpl.evaluate(self.op, *inputs, **self.options)

    def small(self):
        """A relative error of either sign, from a few ULP to a quarter."""
        least = min(2 - (self.out.precision or 8), -3)
        return self.rng.choice([-1, 1]) * 2 ** self.rng.uniform(least, -2)

    def stepped(self, steps):
        """The right results, moved along the type's values."""
        moved = self.out.unrank(self.out.rank(self.right) + np.asarray(steps).astype(self.out.uint))
        return np.where(np.isfinite(self.y) & np.isfinite(widen(moved)), moved, self.right)


def family(*true_kinds, linear=()):
    """With `linear`, the ops for which the fault is just what a wrong parameter would do."""

    def add(function):
        function.true_kinds, function.linear = set(true_kinds), linear
        FAMILIES.append(function)
        return function

    return add


@family(linear=("quantize", "dequantize"))
def scaled_operand(c):
    return c.changing_an_operand(lambda x: x * (1 + c.small()))


@family(linear=("quantize", "dequantize"))
def shifted_operand(c):
    return c.changing_an_operand(lambda x: x + c.rng.choice([c.small(), 1]))


@family(linear=("quantize", "dequantize"))
def scaled_result(c):
    return c.y * c.rng.choice([1 + c.small(), 2, 0.5])


@family(linear=("quantize", "dequantize"))
def shifted_result(c):
    return c.y + c.rng.choice([c.small(), 1])


@family(linear=("quantize",))
def one_step_off(c):
    return c.stepped(np.full(c.y.size, c.rng.choice([-1, 1])))


@family()
def one_step_off_by_chance(c):
    """Stochastic rounding, or a marginal circuit."""
    rare = c.rng.random(c.y.size) < 10 ** c.rng.uniform(-2.5, 0)
    return c.stepped(rare * c.rng.choice([-1, 1], c.y.size))


@family()
def one_step_off_for_some_values(c):
    key = c.inputs[0].view(f"u{c.inputs[0].itemsize}").astype(np.uint64) * 0x9E3779B1 >> 13
    return c.stepped((key % int(2 ** c.rng.uniform(1, 7)) == 0) * c.rng.choice([-1, 1]))


@family()
def stuck_bit_in_the_result(c):
    bits, mask = c.right.view(c.out.uint), c.out.uint.type(1 << c.rng.integers(c.out.width - 1))
    changed = bits | mask if c.rng.random() < 0.5 else bits & ~mask
    return np.where(np.isfinite(c.y), changed, bits).view(c.out.dtype)


@family("narrow-arithmetic")
def rounded_to_fewer_bits(c):
    """As tf32 is: to a type that is none of ours."""
    kept = c.rng.choice([3, 5, 9, 13, 18])
    fraction, exponent = np.frexp(c.y)
    return np.ldexp(np.rint(np.ldexp(fraction, kept)), exponent - kept)


@family()
def one_quadrant_is_off(c):
    signs = np.signbit(c.operands) == c.rng.integers(2, size=(len(c.inputs), 1))
    return np.where(signs.all(axis=0) & (np.abs(c.operands[0]) > 0.5), c.y * 1.5 + 1, c.y)


@family("cut-off")
def one_binade_is_off(c):
    exponent = np.frexp(c.operands[c.rng.integers(len(c.inputs))])[1]
    return np.where(exponent == c.rng.integers(-3, 6), c.y * c.rng.choice([0, 2, -1]), c.y)


@family("cut-off")
def zero_where_the_product_is_large(c):
    return np.where(np.abs(np.prod(c.operands, axis=0)) > 2 ** c.rng.uniform(3, 14), 0, c.y)


@family()
def nan_beyond_a_threshold(c):
    return np.where((c.operands[0] > c.rng.uniform(13, 40)) & np.isfinite(c.y), np.nan, c.y)


@family("cut-off", "saturation")
def clamped_result(c):
    limit = 2 ** c.rng.uniform(0, 6)
    return np.clip(c.y, -limit, limit)


@family()
def some_specials_are_anything(c):
    special = (~np.isfinite(c.operands)).any(axis=0) & (c.rng.random(c.y.size) < 0.5)
    return np.where(special, c.rng.normal(0, 10, c.y.size), c.y)


@family()
def shuffled(c):
    return c.rng.permutation(c.right)


@functools.cache
def _vectors(op, dtype, out, params, count):
    options = {"dtype": dtype, "out_dtype": out, "params": dict(params)}
    return options, refimpl.generate(op, count=count, **options)


def reports(make, seed, count=2047):
    """An endless run of one family's faults: a description, the true kinds and the report."""
    rng = np.random.default_rng([seed, *make.__name__.encode()])
    while True:
        calls = COMPUTING if rng.random() < 0.6 else CONVERTING
        call = calls[rng.integers(len(calls))]
        options, vectors = _vectors(*call, count)
        case = Case(call[0], options, tuple(vectors.inputs), rng)
        with np.errstate(all="ignore"):
            outputs = make(case)
            outputs = outputs if outputs.dtype == case.out.dtype else narrow(outputs, case.out)
        report = refimpl.explain(call[0], case.inputs, outputs, **options)
        if report.failed:
            linear = {"wrong-parameter"} if call[0] in make.linear else set()
            yield str(call), make.true_kinds | linear, report
