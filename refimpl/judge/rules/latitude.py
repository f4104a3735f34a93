"""What an API lets each step of a kernel do, read from the rule for that step's op."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from refimpl.arithmetic import Rounding
from refimpl.bits import Array
from refimpl.formats import F16, F32, I32, Format
from refimpl.ir.evaluators.intervals.licence import Licence
from refimpl.ir.opcodes import EXACT_COMPARISONS, Opcode
from refimpl.ir.routine import Operation
from refimpl.judge.conditions import Conditions
from refimpl.judge.rules.bounds import (
    NEAREST,
    Bound,
    Neighbours,
    TowardZero,
    Ulps,
    Within,
    absolute,
)
from refimpl.judge.rules.opencl import RELAXING_OPTIONS, OpenCLRule, promises_the_relaxed_table
from refimpl.judge.rules.specification import Specification
from refimpl.judge.rules.vulkan import VulkanRule
from refimpl.ops import Call
from refimpl.ops.catalogue import CATALOGUE
from refimpl.ops.catalogue.library import FUNCTIONS
from refimpl.outcome import DeviceInfo

_OPS = {
    Opcode.MAD: "mul",
    Opcode.MIN: "fmin",
    Opcode.MAX: "fmax",
    Opcode.TO_INT: "trunc",
    **{step: exact.name.lower() for step, exact in EXACT_COMPARISONS.items()},
}
_ROUNDINGS: dict[Bound, tuple[Rounding, ...]] = {
    NEAREST: ("rte",),
    Neighbours(): ("rtn", "rtp"),
    TowardZero(): ("rte", "rtz"),
    TowardZero(only=True): ("rtz",),
}
_HALF = Ulps(8192)  # OpenCL's half_exp and the like
# OpenCL bounds these as a whole. They are spelt out in steps, and these steps get that bound.
_AS_A_WHOLE: dict[str, tuple[Opcode, Bound]] = {
    "mix": (Opcode.ADD, absolute(1e-3)),
    "smoothstep": (Opcode.MUL, absolute(1e-5)),
    "degrees": (Opcode.MUL, Ulps(3)),  # 2 ULP, and the constant's own rounding
    "radians": (Opcode.MUL, Ulps(3)),
}


def any_device(api: str) -> DeviceInfo:
    """One that takes every liberty that the API offers. OpenCL's is of the full profile."""
    device = DeviceInfo(api=api, name="any conformant device")
    return (
        replace(device, flushes=("f16", "f32"), truncates=("f16",)) if api == "opencl" else device
    )


class ApiLatitude:
    """`contracts` is false for OpenCL C that turns FP_CONTRACT off."""

    def __init__(self, device: DeviceInfo, *, contracts: bool = True, flushes: bool = True) -> None:
        self._is_vulkan, self._contracts, self._flushes = device.api == "vulkan", contracts, flushes
        self.is_relaxed = not set(RELAXING_OPTIONS).isdisjoint(device.build_options)
        # Intel's driver, for one, then calls its native functions.
        self.is_unpromised = self.is_relaxed and not promises_the_relaxed_table(device)
        self._rule: Specification = VulkanRule()
        if not self._is_vulkan:
            self._rule = OpenCLRule("opencl", device.embedded, self.is_relaxed)
        if device.relaxed_precision:  # its steps in f16 may be in f32, whatever binds f16
            controls = tuple(each for each in device.float_controls if each[1] != F16.name)
            device = replace(device, float_controls=controls)
        self._device, self._licence = device, cache(self._worked_out)

    def __call__(self, operation: Operation, source: Format, fmt: Format) -> Licence:
        return self._licence(operation, source, fmt)

    def _worked_out(self, operation: Operation, source: Format, fmt: Format) -> Licence:
        opcode, attributes = operation.opcode, operation.attributes
        if opcode in (Opcode.CONVERT, Opcode.FROM_INT):
            licence = self._conversion(operation, I32 if opcode is Opcode.FROM_INT else source, fmt)
        else:
            splits = self._is_vulkan and opcode is Opcode.FMA
            name = "mul" if splits else _OPS.get(opcode, operation.name)
            licence = replace(self._of_op(name, fmt), splits=splits)
        if self._is_vulkan:
            # Even under `precise`, a built-in that has a formula may be written in another way.
            has_flags = any(mode == "FPFastMathDefault" for mode, _ in self._device.float_controls)
            is_free = attributes.contracts or bool(attributes.builtin)
            licence = replace(licence, fuses=is_free, reorders=is_free or has_flags)
        else:
            fuses = self._contracts or self.is_relaxed or opcode is Opcode.MAD
            licence = replace(self._as_built_in(licence, operation, fmt), fuses=fuses)
            licence = replace(licence, reorders=self.is_relaxed)
            if self.is_unpromised and opcode in (Opcode.CALL, Opcode.DIV, Opcode.SQRT):
                licence = replace(licence, is_unbounded=True)
        if self._flushes or licence.must_flush:
            return licence
        return replace(licence, flushes_operands=False, flushes_results=False)

    def _of_op(self, name: str, fmt: Format) -> Licence:
        op = FUNCTIONS.get(name) or CATALOGUE.get(name)
        if op is not None and name in self._rule.table(self._conditions("floor", fmt), fmt):
            return self._of(Conditions(call=Call(op, fmt), device=self._device), fmt)
        # What is left has one right result, as ldexp and ilogb do, or no bound that is known.
        is_unbounded = name in ("length", "normalize") if op is None else not op.is_exact
        licence = self._of(self._conditions("floor", fmt), fmt)
        roundings = _ROUNDINGS[Neighbours() if self._is_vulkan else NEAREST]
        return replace(licence, roundings=roundings, is_unbounded=is_unbounded)

    def _conditions(self, name: str, fmt: Format, output: Format | None = None) -> Conditions:
        return Conditions(call=Call(CATALOGUE[name], fmt, None, output), device=self._device)

    def _of(self, conditions: Conditions, fmt: Format) -> Licence:
        policy = self._rule.policy(conditions)
        roundings = next((x for bound, x in _ROUNDINGS.items() if bound == policy.bound), None)
        reach = partial(reach_of, policy.bound, fmt)
        if conditions.op.name == "div":
            inverse = self._rule.policy(self._conditions("reciprocal", fmt)).bound
            reach = partial(_reach_of_quotient, policy.bound, inverse, fmt)
        flushes = policy.may_flush or (policy.store_may_flush and conditions.op.is_conversion)
        # It has no prescribed results, but still sees the sign of a zero.
        is_opencls_rsqrt = conditions.op.name == "rsqrt" and not policy.finite_only
        return Licence(
            roundings=roundings or ("rte",),
            reach=None if roundings else reach,
            prescribed_at=policy.prescribed_at,
            # A mediump step in f16 stands for one in f32 too, whose results lie in between.
            lands=not (self._device.relaxed_precision and fmt is F16),
            saturates=policy.saturates,
            flushes_operands=flushes,
            flushes_results=flushes,
            must_flush=policy.must_flush,
            any_zero=not (policy.signed_zeros or is_opencls_rsqrt) or self._device.embedded,
            finite_only=policy.finite_only,
        )

    def _conversion(self, operation: Operation, source: Format, fmt: Format) -> Licence:
        attributes, has_images = operation.attributes, bool(self._device.images)
        if not self._is_vulkan and attributes.flushes is False and not has_images:
            may_flush = self._device.embedded  # vload_half and vstore_half
            licence = Licence(flushes_operands=may_flush, flushes_results=may_flush)
        else:
            licence = self._of(self._conditions("cast", source, fmt), fmt)
        if attributes.builtin == "PackHalf2x16":  # which obeys no rounding mode, and need not flush
            return replace(licence, roundings=_ROUNDINGS[Neighbours()], must_flush=False)
        is_named = attributes.rounding != "rte"
        return replace(licence, roundings=(attributes.rounding,)) if is_named else licence

    def _as_built_in(self, licence: Licence, operation: Operation, fmt: Format) -> Licence:
        """For the steps of OpenCL's built-ins that have no op of their own."""
        name = operation.attributes.builtin
        opcode, bound = _AS_A_WHOLE.get(name, (None, None))
        if name.startswith(("native_", "fast_")):
            return replace(licence, is_unbounded=True)
        if name.startswith("half_"):
            is_wave = name in ("half_sin", "half_cos", "half_tan")
            reach = partial(reach_of, Within(-(2.0**16), 2.0**16, _HALF) if is_wave else _HALF, fmt)
            return replace(licence, reach=reach, flushes_operands=True, flushes_results=True)
        if bound is None or operation.opcode is not opcode:
            return licence
        if not bound.is_in_ulps and (fmt is not F32 or self._device.embedded):
            return replace(licence, is_unbounded=True)
        licence = replace(licence, reach=partial(reach_of, bound, fmt), prescribed_at=None)
        return replace(licence, reach=_reach_of_mix, finite_only=True) if name == "mix" else licence


def reach_of(bound: Bound, fmt: Format, xs: Sequence[Array], value: Array) -> tuple[Array, Array]:
    """As `Licence.reach`."""
    allowance = bound.allowance(np.broadcast_arrays(*xs), value, fmt)
    radius = allowance.radius(value, fmt)
    if allowance.span is None:
        return radius, radius
    low, high = allowance.span
    return np.maximum(radius, value - low), np.maximum(radius, high - value)


def _reach_of_mix(xs: Sequence[Array], value: Array) -> tuple[Array, Array]:
    """Of large operands, no formula comes within 1e-3. Drivers also use x * (1 - a) + y * a."""
    radius = _AS_A_WHOLE["mix"][1].allowance(xs, value, F32).radius(value, F32)
    radius = radius + 2.0**-21 * (np.abs(xs[0]) + np.abs(xs[1]))
    return radius, radius


def _reach_of_quotient(
    bound: Bound, of_reciprocal: Bound, fmt: Format, xs: Sequence[Array], value: Array
) -> tuple[Array, Array]:
    """Relaxed OpenCL bounds 1 / x for more divisors than any other quotient."""
    radius = reach_of(bound, fmt, xs, value)[0]
    if (is_open := np.isnan(radius) & (xs[0] == 1)).any():
        radius = np.where(is_open, reach_of(of_reciprocal, fmt, xs[1:], value)[0], radius)
    return radius, radius
