"""Finding an op by its name or its formula, and adding a user's."""

import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from refimpl.errors import InputError, unknown
from refimpl.float_mode import in_default_mode
from refimpl.formats import Format
from refimpl.ops.catalogue import CATALOGUE, FIRST_RELEASE, OPS
from refimpl.ops.op import Op, each_in_turn

_OPERANDS = {1: ("x",), 2: ("a", "b"), 3: ("a", "b", "c")}


def get_op(name: str | Op, formula: str = "") -> Op:
    """The op with this name, or that this text is a formula for.

    A stored file gives the op's `formula` too, and then the name need not be registered here.
    """
    if isinstance(name, Op):
        return name
    if formula:
        if name in OPS and OPS[name].formula == formula:
            return OPS[name]
        # Stored text names no formula, so one that has since taken a built-in's name is not meant.
        plain = CATALOGUE | {key: op for key, op in OPS.items() if not op.formula}
        return _from_formula(formula, plain, name if _is_name(name) and name != formula else "")
    if not isinstance(name, str) or (name not in OPS and not is_formula(name)):
        raise unknown("op", name, OPS)
    return OPS.get(name) or _from_formula(name, OPS)


def is_formula(text: str) -> bool:
    """Whether a text is meant as one. A bare word is an op's name, even with a - in it."""
    is_bare = re.fullmatch(r"\s*\w*(-\w+)*\s*", text) is not None
    return not is_bare or re.search(r"\b\d*[xabc]\b", text) is not None


def _from_formula(
    text: str,
    ops: Mapping[str, Op],
    name: str = "",
    focus: tuple[tuple[float, float], ...] = (),
    thresholds: tuple[float, ...] = (),
) -> Op:
    from refimpl.ops.formulas.ops import formula_op  # most commands never need these
    from refimpl.ops.formulas.parser import parse

    return formula_op(parse(text, ops), name, focus, thresholds)


def _is_name(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name) is not None


def _given(points: tuple[float, ...], fmt: Format) -> Sequence[float]:
    return [point for point in points if abs(point) <= fmt.largest]


def _arity(function: Callable[..., Any]) -> int:
    """How many arguments a function needs. One that does not say takes one."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return 1
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return sum(each.kind in positional and each.default is each.empty for each in parameters) or 1


@in_default_mode
def register_op(
    name: str,
    true_value: str | Callable[..., Any],
    *,
    focus: tuple[float, float] | None = None,
    thresholds: Sequence[float] = (),
) -> None:
    """Add an op to this process, replacing any that the user gave the same name.

    `true_value` is a formula, or a function of up to three `gmpy2.mpfr`, infinities and NaN
    included, that returns the op's value at the current context's precision. Default inputs are
    dense in `focus`, which for a function defaults to (-10, 10), and lie on both sides of each of
    `thresholds`.
    """
    if not _is_name(name):
        raise InputError(f"an op's name is lower-case letters, digits and _, not {name!r}")
    if name in FIRST_RELEASE:
        raise InputError(f"{name} is a built-in op and cannot be replaced; choose another name")
    if not (callable(true_value) or isinstance(true_value, str)):
        raise InputError(
            f"true_value must be a formula, or a function of gmpy2.mpfr, not {true_value!r}"
        )
    if focus is not None and (len(focus) != 2 or not -math.inf < focus[0] < focus[1] < math.inf):
        raise InputError(f"focus must be a finite (low, high) with low < high, not {focus!r}")
    ranges = () if focus is None else ((float(focus[0]), float(focus[1])),)
    points = tuple(map(float, thresholds))
    if isinstance(true_value, str):
        OPS[name] = _from_formula(true_value, OPS, name, ranges, points)
        return
    if (arity := _arity(true_value)) not in _OPERANDS:
        raise InputError(f"an op has at most three operands, but true_value needs {arity}")
    OPS[name] = Op(
        name=name,
        summary="registered by the user",
        operands=_OPERANDS[arity],
        is_users=True,
        precise=true_value,
        focus=ranges or Op.focus,
        thresholds=partial(_given, points),
        hard_inputs=partial(each_in_turn, points, arity),
    )
