"""Real numbers as a `Domain`. A register holds a `RealValue` for each lane.

One that owes nothing to an element or to a float step is a plain array, and NumPy does the work.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from refimpl.arithmetic import widen
from refimpl.bits import Array
from refimpl.formats import Format, get_format
from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.numpy.table import TABLE as ON_BITS
from refimpl.ir.evaluators.paths.domain import Domain, Lanes
from refimpl.ir.evaluators.reals import bit_tricks
from refimpl.ir.evaluators.reals.functions import TABLE, TO_WHOLE, WAY_OF, as_real, called, rounded
from refimpl.ir.evaluators.reals.values import RealValue
from refimpl.ir.opcodes import SUMS, Opcode
from refimpl.ir.routine import DType, Operation, kind_of, unsigned
from refimpl.ops.deferred import mp

ROUNDINGS = 4  # that an accurate step may be off by: a product of rounded operands, and then some


@dataclass
class Trail:
    """One lane's run: what is to be changed in it, and what then happened."""

    # In place of the values of these steps, each known by its number and its operation.
    values: Mapping[tuple[int, Operation | None], Any] = field(default_factory=dict)
    ways: Mapping[Operation, str] = field(default_factory=dict)  # in which these are to round
    steps: list[RealValue] = field(default_factory=list)
    is_lost: bool = False  # some value was too large for MPFR, or for the bits asked of it


def precision_for(fmt: Format) -> Any:
    """MPFR's context, with enough bits to keep 1 beside the square of any value of this type."""
    return mp.context(
        precision=4 * fmt.emax + 2 * fmt.precision + 64, emax=1 << 15, emin=-(1 << 15)
    )


class Reals(Domain):
    """It is used within a context from `precision_for`."""

    def __init__(self, environment: Environment, trails: Sequence[Trail]) -> None:
        self._environment, self._trails = environment, trails

    def alone(self, origin: int) -> "Reals":
        trail = self._trails[origin]
        return Reals(self._environment, [Trail(trail.values, trail.ways)])

    def element(self, bits: Array) -> Lanes:
        return lifted(bits, varies=True)

    def ways(self, condition: Lanes) -> tuple[Array, Array]:
        holds = np.atleast_1d(bits_in(condition))
        return holds, ~holds

    def address(self, value: Lanes) -> tuple[Array, Array]:
        return bits_in(value), np.zeros(1, bool)

    def merged(self, first: Lanes, in_first: Array, second: Lanes, in_second: Array) -> Lanes:
        if _is_plain(first) and _is_plain(second):
            a, b = (np.asarray(x).view(unsigned(x.itemsize)) for x in (first, second))
            return np.where(in_first, a, b).view(first.dtype)
        return np.where(in_first, lifted(first), lifted(second))

    def apply(self, operation: Operation, dtype: DType, origins: Array, *operands: Lanes) -> Lanes:
        opcode = operation.opcode
        if opcode is Opcode.UNDEFINED and not bits_in(operands[1]).any():
            return operands[0]
        local = ON_BITS[opcode](self._environment, operation, dtype, *map(bits_in, operands))
        if not opcode.is_step and all(map(_is_plain, operands)):
            return local
        columns = (np.broadcast_to(lifted(x), origins.shape) for x in operands)
        rows = zip(origins.tolist(), np.broadcast_to(local, origins.shape), *columns, strict=True)
        fmt = get_format(dtype) if kind_of(dtype) == "f" else None
        steps = [self._step(operation, fmt, self._trails[n], own, tuple(x)) for n, own, *x in rows]
        if fmt is not None:
            for step, bits in zip(steps, rounded([x.value for x in steps], fmt), strict=True):
                step.grain = _grain(step, fmt)
                step.bits = bits if step.grain is None else step.local
        return np.array(steps, object)

    def _step(
        self,
        operation: Operation,
        fmt: Format | None,
        trail: Trail,
        local: Any,
        operands: tuple[RealValue, ...],
    ) -> RealValue:
        step = RealValue(local, None, False, operation, operands, local, len(trail.steps))
        trail.steps.append(step)
        if (step.number, operation) in trail.values:
            step.value = trail.values[step.number, operation]
        else:
            step.value = _value(step, operation, fmt, trail.ways.get(operation))
        if fmt is None:
            step.value = int(step.value) % (1 << 8 * local.itemsize)
            step.bits = np.array(step.value, unsigned(local.itemsize)).view(local.dtype)[()]
            step.carried = bit_tricks.carried_by(operation, operands)
            trail.is_lost |= operation.opcode is Opcode.BITCAST and has_overflowed(operands[0])
        elif (context := mp.get_context()).overflow:
            context.overflow, trail.is_lost = False, True
        if operation.opcode is Opcode.UNDEFINED and operands[1].value:
            step.local = np.asarray(operation.attributes.stand_ins[0]).astype(local.dtype)[()]
        step.varies = any(each.varies for each in step.sources())
        step.is_chosen = not step.varies and any(x.varies or x.is_chosen for x in operands)
        return step


def has_overflowed(x: RealValue) -> bool:
    return x.is_float and mp.is_finite(x.value) and mp.is_infinite(as_real(x.bits))


def _grain(step: RealValue, fmt: Format) -> int | None:
    """Widening a rounded value neither errs nor mends it. A later step may magnify its error."""
    assert step.operation is not None
    first, converts = step.operands[0], step.opcode is Opcode.CONVERT
    grains = [each.grain for each in step.sources() if each.grain]
    if converts and first.bits.itemsize < fmt.size and as_real(first.bits) != first.value:
        grains.append(get_format(first.bits.dtype).precision)
    goes_back = converts and step.operation.attributes.rounding == "rte"
    if (grain := min(grains, default=None)) is None or grain >= fmt.precision + goes_back:
        return None
    error = abs(as_real(step.local) - step.value)
    return grain if error <= ROUNDINGS * 2.0**-grain * abs(step.value) else None


def _value(step: RealValue, operation: Operation, fmt: Format | None, way: str | None) -> Any:
    """With a `way`, it rounds like that instead."""
    opcode, operands = operation.opcode, step.operands
    first, values = operands[0], [_signed(x, operation) for x in operands]
    if opcode in (Opcode.SELECT, Opcode.UNDEFINED):
        return next(step.sources()).value
    if opcode is Opcode.TO_INT and mp.is_finite(first.value):
        limits = np.iinfo(step.local.dtype)
        whole = TO_WHOLE[way or operation.attributes.rounding](
            (without_half(first) if way else first).value
        )
        return min(max(whole, limits.min), limits.max)
    if opcode in WAY_OF and way:
        return TO_WHOLE[way](without_half(first).value)
    if way and bit_tricks.cuts_to_bf16(step):
        return bit_tricks.rounded_to_bf16(step, way)
    if fmt is None:
        is_of_floats = opcode in TABLE and first.is_float
        return TABLE[opcode](*values) if is_of_floats else step.local
    if opcode is Opcode.BITCAST:
        return bit_tricks.meant(step.local, first.carried, fmt)
    if opcode is Opcode.CONVERT and way:
        return as_real(rounded(values, fmt, way)[0])
    value = TABLE[opcode](*values) if opcode in TABLE else called(operation.name, *values)
    if value is None:
        return as_real(step.local)
    if opcode in SUMS and rounds_to_whole(step, fmt) and abs(value) >= 2**fmt.fraction_bits:
        return TO_WHOLE[way or operation.attributes.rounding](value)
    return value


def rounds_to_whole(step: RealValue, fmt: Format) -> bool:
    """Whether a sum adds 2^23 or 1.5 * 2^23, or about that, which kernels do in order to round."""
    unit = 2**fmt.fraction_bits
    addends = step.operands[2:] or step.operands
    sizes = (abs(each.value) / unit for each in addends if not each.varies)
    is_added = step.opcode is not Opcode.SUB or (
        step.operands[0].varies and abs(step.operands[0].value) < unit
    )
    return is_added and any(size == 1 or abs(size - 1.5) < 2.0**-12 for size in sizes)


def without_half(x: RealValue) -> RealValue:
    """floor(y + 0.5) is itself a way to round y, so another way applies to y."""
    chosen = x
    while chosen.opcode in (Opcode.SELECT, Opcode.UNDEFINED, Opcode.MIN, Opcode.MAX):
        chosen = next(chosen.sources())
    if chosen.opcode in SUMS:
        for half in chosen.operands[0 if chosen.opcode is Opcode.ADD else -1 :]:
            if not half.varies and abs(half.value) == 0.5:
                added = -half.value if chosen.opcode is Opcode.SUB else half.value
                return RealValue(chosen.bits, chosen.value - added)
    return x


def _signed(x: RealValue, operation: Operation) -> Any:
    has_sign = operation.attributes.signed or operation.opcode is Opcode.CALL
    is_integer = not x.is_float and x.bits.dtype.kind != "b"
    return x.as_integer(signed=True) if is_integer and has_sign else x.value


def _is_plain(value: Lanes) -> bool:
    return bool(value.dtype != object)


def lifted(value: Lanes, *, varies: bool = False) -> Array:
    if not _is_plain(value):
        return np.asarray(value)
    bits = np.atleast_1d(value)
    if kind_of(bits.dtype) == "f":
        numbers = map(mp.mpfr, widen(bits).tolist())
    else:
        numbers = bits.view(unsigned(bits.itemsize)).tolist()
    return np.array([RealValue(x, n, varies) for x, n in zip(bits, numbers, strict=True)], object)


def bits_in(value: Lanes) -> Array:
    return np.asarray(value) if _is_plain(value) else np.array([each.bits for each in value])
