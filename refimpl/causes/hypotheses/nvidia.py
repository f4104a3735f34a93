"""Recognising NVIDIA's special-function unit in outputs whose kernel is not at hand.

A formula must give every output's bits, and enough of those must hold the unit's own errors.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import as_uint
from refimpl.causes.fitting import Fit, counted
from refimpl.causes.hypotheses.models import MODEL, behaviour
from refimpl.causes.hypotheses.spellings import described, spellings
from refimpl.causes.kinds import Cause
from refimpl.causes.observations import Observations, apart
from refimpl.device_kinds import DEVICE_KINDS
from refimpl.formats import BF16, F16, F32, F64, Format
from refimpl.models import MODELS
from refimpl.ops import Formula, Op

if TYPE_CHECKING:
    from refimpl.causes.supposed_nvidia import SupposedGpu

TELLING = 12  # different outputs that a correctly rounded unit would not have given
_WITH = ", with NVIDIA's built-ins"
_OPERATORS = {"reciprocal": "1 / x", "div": "a / b"}
# The ops for which the unit has an instruction in a type besides f32.
_OTHER_TYPES = {F16: ("exp2", "tanh"), BF16: ("exp2", "tanh"), F64: ("reciprocal", "rsqrt")}


def may_be_nvidia(seen: Observations) -> bool:
    """A driver names its maker. A dump, a library and the interpreter do not."""
    device = seen.conditions.device
    return device is None or not DEVICE_KINDS[device.api].is_driver or device.is_nvidias


def with_nvidia(fits: list[Fit], seen: Observations) -> list[Fit]:
    """The fits, and NVIDIA's if nothing else gives the bits. A formula's fault gets its name."""
    if not (seen.is_wide and may_be_nvidia(seen)) or any(x.exact or x.kind == MODEL for x in fits):
        return fits
    if np.count_nonzero(seen.error) < TELLING:
        return fits
    found, behaviours, replaced = [], set(), set()
    for formula, fmt in _candidates(seen):
        gpus, text = list(_fitting(formula, fmt, seen)), described(seen.call, formula, fmt)
        if gpus and (key := behaviour(gpus[0](seen.probe))) not in behaviours:
            behaviours.add(key)
            own = _describe(formula, fmt, gpus, seen)
            fault = next((x for x in fits if x.subject == text and x.leads and not x.share), None)
            found.append(_as_fault(fault, own, _matching(gpus, seen)) if fault else own)
            replaced |= {text} if fault else set()
        elif not gpus:
            replaced.add(text)  # with the steps known, a formula that was only near is refuted
    return [*found, *(each for each in fits if each.subject not in replaced)] if found else fits


@cache
def _plain(op: Op, fmt: Format) -> Formula:
    """The same object each time, so that it is compiled only once."""
    as_operator = _OPERATORS.get(op.name) if fmt is F32 else None
    return Formula(as_operator or f"{op.name}({', '.join(op.operands)})")


def _candidates(seen: Observations) -> Iterator[tuple[Formula, Format]]:
    """The op itself comes first, as a built-in."""
    op = seen.op
    is_built_in = not (op.formula or op.is_users or op.params)
    if seen.fmt in _OTHER_TYPES and seen.is_built_in(*_OTHER_TYPES[seen.fmt]):
        yield _plain(op.generic, seen.fmt), seen.fmt
    if seen.fmt is not F64:
        formulas = [*[_plain(op.generic, F32)] * is_built_in, *spellings(seen.call)]
        yield from ((each, F32) for each in formulas)


def _fitting(formula: Formula, fmt: Format, seen: Observations) -> Iterator["SupposedGpu"]:
    """As a shader, and in the first way that will do as a CUDA kernel."""
    from refimpl.causes.supposed_nvidia import CUDA_GROUPS, SHADER, on_gpu

    few = seen.few
    sizes = np.abs([*few.wide, few.truth])
    ordinary = ((sizes > 2.0**-12) & (sizes < 32)).all(axis=0)
    for group in ((SHADER,), *CUDA_GROUPS):
        for toolchain in group:
            if (gpu := on_gpu(seen.call, formula, fmt, toolchain)) is None:
                break
            same = few.may_be(gpu(few.inputs))
            if not same[ordinary].all():
                break
            if same.all() and seen.may_be(gpu(seen.inputs)).all() and _tells(gpu, seen):
                yield gpu
                if toolchain is not SHADER:
                    return


def _tells(gpu: "SupposedGpu", seen: Observations) -> bool:
    """Whether the outputs show the unit itself, and not just the steps around it."""
    perfect = widen(gpu.with_a_perfect_unit(seen.inputs))
    shows = (seen.distance(perfect) > 0) & np.isfinite(apart(seen.y, perfect)) & ~seen.exotic
    return np.unique(as_uint(seen.output[shows & ~seen.extreme])).size >= TELLING


def _describe(
    formula: Formula, fmt: Format, gpus: Sequence["SupposedGpu"], seen: Observations
) -> Fit:
    from refimpl.causes.supposed_nvidia import SHADER

    is_plain, is_shader = formula is _plain(seen.op.generic, fmt), gpus[0].toolchain is SHADER
    name, fix = described(seen.call, formula, fmt) + _WITH, "goldens from its kernel"
    if is_plain:
        name = f"{seen.op.name} by NVIDIA's approximate instructions"
        name += "" if fmt is seen.fmt else f", in {fmt}"
    if is_shader:
        fix = "goldens from its shader, with --builtins nvidia"
    if is_shader and is_plain and fmt in MODELS["nvidia"].supported().get(seen.op.name, ()):
        compute = "" if fmt is seen.fmt else f" --compute {fmt}"
        name, fix = (
            "nvidia" + (compute and f", computed in {fmt}"),
            f"its bits: --model nvidia{compute}",
        )
    failures = counted(seen, seen.failing, np.zeros(seen.size, bool))
    return Fit(
        name=name,
        cause=Cause(
            MODEL,
            "nvidia",
            f"if that is the intended code, judge by {fix}" * bool(seen.failing.any()),
        ),
        exact=not seen.blur.any(),
        complete=True,
        matches=seen.size,
        reproduced=seen.failing,
        bits=0.0,
        evidence=f"{failures}; {_matching(gpus, seen)}",
        predictors=gpus,
        is_nvidias=True,
    )


def _matching(gpus: Sequence["SupposedGpu"], seen: Observations) -> str:
    how = "to within the dump's decimals" if seen.blur.any() else "bit for bit"
    sources = ", or from ".join(each.toolchain.name for each in gpus)
    return f"an NVIDIA GPU gives all {seen.size:,} outputs {how} from {sources}"


def _as_fault(fault: Fit, own: Fit, matching: str) -> Fit:
    """The same formula has a flaw, whose fix is of more use than its bits are."""
    return replace(
        own,
        name=fault.name.replace(fault.subject, fault.subject + _WITH, 1),
        cause=fault.cause,
        reproduced=fault.reproduced,
        bits=fault.bits,
        evidence=f"{fault.evidence}; {matching}",
    )
