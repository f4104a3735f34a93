"""The usual formulas for each op, one entry each."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from refimpl.causes.kinds import CANCELLATION, MAGNIFIED, OVERFLOW, TANH_FORM, Cause
from refimpl.causes.machine import Expression, Value
from refimpl.ops.catalogue.activations import GELU_CUBIC

GELU_SCALE = math.sqrt(2 / math.pi)
_ROOT_HALF = math.sqrt(0.5)


@dataclass(frozen=True)
class Formula:
    text: str
    evaluate: Expression
    # What it is known for comes first. All but an overflow are laid to the other one.
    faults: tuple[Cause, ...] = (OVERFLOW, CANCELLATION)

    @property
    def scales_by_exp(self) -> bool:
        return "exp(" in self.text or "exp2(" in self.text


_CANCELS = (CANCELLATION, OVERFLOW)
_ROUNDS = (OVERFLOW, MAGNIFIED)


def exp(x: Value) -> Value:
    return x.call("exp")


def log(x: Value) -> Value:
    return x.call("log")


def sqrt(x: Value) -> Value:
    return x.call("sqrt")


def _let(value: Value, body: Callable[[Value], Value]) -> Value:
    return body(value)


def _sinh_over_cosh(x: Value) -> Value:
    up, down = exp(x), exp(-x)
    return (up - down) / (up + down)


def _safe_sigmoid(x: Value) -> Value:
    return _let(exp(-abs(x)), lambda e: x.if_negative(e, 1) / (1 + e))


def _inner(x: Value) -> Value:
    return GELU_SCALE * (x + float(GELU_CUBIC) * x * x * x)


# These are written for an argument that is put in place of "{}".
_TANH = (
    Formula(
        "(E - 1) / (E + 1), E = exp(2{})", lambda x: _let(exp(2 * x), lambda e: (e - 1) / (e + 1))
    ),
    Formula(
        "(1 - E) / (1 + E), E = exp(-2{})", lambda x: _let(exp(-2 * x), lambda e: (1 - e) / (1 + e))
    ),
    Formula("(exp({0}) - exp(-{0})) / (exp({0}) + exp(-{0}))", _sinh_over_cosh),
    Formula("1 - 2 / (exp(2{}) + 1)", lambda x: 1 - 2 / (exp(2 * x) + 1)),
    Formula("2 / (1 + exp(-2{})) - 1", lambda x: 2 / (1 + exp(-2 * x)) - 1),
    Formula(
        "M / (M + 2), M = expm1(2{})", lambda x: _let((2 * x).call("expm1"), lambda m: m / (m + 2))
    ),
)
_HYPERBOLIC = Formula("sinh({0}) / cosh({0})", lambda x: x.call("sinh") / x.call("cosh"))
_SIGMOID = (
    Formula("1 / (1 + exp(-{}))", lambda x: 1 / (1 + exp(-x)), _ROUNDS),
    Formula("E / (1 + E), E = exp({})", lambda x: _let(exp(x), lambda e: e / (1 + e)), _ROUNDS),
    Formula("1 - 1 / (1 + exp({}))", lambda x: 1 - 1 / (1 + exp(x))),
    Formula("E / (1 + E) or 1 / (1 + E), E = exp(-|{}|)", _safe_sigmoid, _ROUNDS),
)
_HALF_TANH = Formula("(1 + tanh({} / 2)) / 2", lambda x: 0.5 + 0.5 * (0.5 * x).call("tanh"))


def _of_x(*formulas: Formula) -> list[Formula]:
    return [Formula(each.text.format("x"), each.evaluate, each.faults) for each in formulas]


def _inside(
    text: str, outer: Callable[[Expression, Value], Value], argument: str, *inner: Formula
) -> list[Formula]:
    return [
        Formula(f"{text} {each.text.format(argument)}", partial(outer, each.evaluate), each.faults)
        for each in inner
    ]


def _gelu_by_tanh(tanh: Expression, x: Value) -> Value:
    return 0.5 * x * (1 + tanh(_inner(x)))


def _gelu_by_sigmoid(sigmoid: Expression, x: Value) -> Value:
    return x * sigmoid(2 * _inner(x))


def _asinh(x: Value) -> Value:
    return log(x + sqrt(x * x + 1))


_GELU_BY_EXP = _inside("x (1 + t) / 2, t = tanh(u) =", _gelu_by_tanh, "u", *_TANH[:4])

FORMULAS: dict[str, list[Formula]] = {
    "tanh": [
        *_of_x(*_TANH, _HYPERBOLIC),
        Formula(
            "(1 - E) / (1 + E) with the sign of x, E = exp(-2|x|)",
            lambda x: _let(exp(-2 * abs(x)), lambda e: (1 - e) / (1 + e)).signed_as(x),
        ),
        Formula(
            "(E - 1) / (E + 1) with the sign of x, E = exp(2|x|)",
            lambda x: _TANH[0].evaluate(abs(x)).signed_as(x),
        ),
        Formula(
            "(E - 1) / (E + 1), E = exp(2x), x clamped", lambda x: _TANH[0].evaluate(x.clamped(10))
        ),
        Formula(
            "1 - 2 / (exp(2|x|) + 1) with the sign of x",
            lambda x: _TANH[3].evaluate(abs(x)).signed_as(x),
        ),
        Formula("sinh(x) / cosh(x), x clamped", lambda x: _sinh_over_cosh(x.clamped(10))),
    ],
    "sigmoid": _of_x(*_SIGMOID, _HALF_TANH),
    "silu": [
        Formula("x / (1 + exp(-x))", lambda x: x / (1 + exp(-x)), _ROUNDS),
        Formula(
            "x E / (1 + E), E = exp(x)", lambda x: _let(exp(x), lambda e: x * e / (1 + e)), _ROUNDS
        ),
        *_inside("x * s, s =", lambda sigmoid, x: x * sigmoid(x), "x", *_SIGMOID[1:], _HALF_TANH),
    ],
    "softplus": [
        Formula("log(exp(x) + 1)", lambda x: log(exp(x) + 1)),
        Formula("log1p(exp(x))", lambda x: exp(x).call("log1p")),
        Formula("x + log(1 + exp(-x))", lambda x: x + log(1 + exp(-x))),
        Formula(
            "max(x, 0) + log(1 + exp(-|x|))", lambda x: x.if_negative(0, x) + log(1 + exp(-abs(x)))
        ),
    ],
    "gelu": [
        Formula(
            "x (1 + erf(x / sqrt(2))) / 2",
            lambda x: 0.5 * x * (1 + (x * _ROOT_HALF).call("erf")),
            _CANCELS,
        ),
        Formula(
            "x erfc(-x / sqrt(2)) / 2", lambda x: 0.5 * x * (x * -_ROOT_HALF).call("erfc"), _ROUNDS
        ),
        *(Formula(each.text, each.evaluate, (OVERFLOW, TANH_FORM)) for each in _GELU_BY_EXP[:3]),
    ],
    "gelu_tanh": [
        Formula("x (1 + tanh(u)) / 2", partial(_gelu_by_tanh, lambda u: u.call("tanh")), _CANCELS),
        *_GELU_BY_EXP,
        *_inside("x (1 + t) / 2, t = tanh(u) =", _gelu_by_tanh, "u", _HYPERBOLIC),
        *_inside("x * s, s =", _gelu_by_sigmoid, "2u", *_SIGMOID),
    ],
    "exp": [
        Formula("exp(x)", exp, ()),
        Formula("exp2(x * log2(e))", lambda x: (x * math.log2(math.e)).call("exp2"), _ROUNDS),
    ],
    "exp2": [
        Formula("exp2(x)", lambda x: x.call("exp2"), ()),
        Formula("exp(x * log(2))", lambda x: exp(x * math.log(2)), _ROUNDS),
    ],
    "expm1": [Formula("exp(x) - 1", lambda x: exp(x) - 1, _CANCELS)],
    "log1p": [Formula("log(1 + x)", lambda x: log(1 + x), _CANCELS)],
    "sinh": [
        Formula("(exp(x) - exp(-x)) / 2", lambda x: (exp(x) - exp(-x)) * 0.5, _CANCELS),
        Formula(
            "(E - 1 / E) / 2, E = exp(x)",
            lambda x: _let(exp(x), lambda e: (e - 1 / e) * 0.5),
            _CANCELS,
        ),
    ],
    "cosh": [Formula("(exp(x) + exp(-x)) / 2", lambda x: (exp(x) + exp(-x)) * 0.5, _ROUNDS)],
    "asinh": [
        Formula("log(x + sqrt(x^2 + 1))", _asinh, _CANCELS),
        Formula(
            "log(|x| + sqrt(x^2 + 1)) with the sign of x",
            lambda x: _asinh(abs(x)).signed_as(x),
            _CANCELS,
        ),
    ],
    "acosh": [
        Formula("log(x + sqrt(x^2 - 1))", lambda x: log(x + sqrt(x * x - 1))),
        Formula("log(x + sqrt(x - 1) sqrt(x + 1))", lambda x: log(x + sqrt(x - 1) * sqrt(x + 1))),
    ],
    "atanh": [
        Formula("log((1 + x) / (1 - x)) / 2", lambda x: 0.5 * log((1 + x) / (1 - x)), _CANCELS),
        Formula(
            "(log(1 + x) - log(1 - x)) / 2", lambda x: 0.5 * (log(1 + x) - log(1 - x)), _CANCELS
        ),
    ],
    "erf": [Formula("1 - erfc(x)", lambda x: 1 - x.call("erfc"), _CANCELS)],
    "asin": [
        Formula("atan(x / sqrt(1 - x^2))", lambda x: (x / sqrt(1 - x * x)).call("atan"), _CANCELS)
    ],
}
