"""Following a real number through work on a float's bits.

Kernels change a sign, cut off low bits and add to an exponent that way. Each has a meaning on
real numbers, from which the bits may stray: an exponent can wrap into the sign.
"""

from typing import Any

from refimpl.formats import BF16, F32, F64, Format
from refimpl.ir.evaluators.reals.functions import as_real, rounded
from refimpl.ir.evaluators.reals.values import Carried, RealValue
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import Operation
from refimpl.ops.deferred import mp

_PASS_IT_ON = (Opcode.RESIZE, Opcode.BITCAST, Opcode.IMIN, Opcode.IMAX, Opcode.OR, Opcode.XOR)
_BY_FRACTION_BITS = {fmt.fraction_bits: fmt for fmt in (F32, F64)}
_FEWEST_KEPT = 15  # bits of a float's magnitude, as in bf16
_NEAR = 2.0**-6
_FAR = 1 << 14  # a power of two that is beyond every type


def carried_by(operation: Operation, operands: tuple[RealValue, ...]) -> Carried | None:
    """For an operation that gives an integer."""
    opcode, first, last = operation.opcode, operands[0], operands[-1]
    if opcode is Opcode.BITCAST and first.is_float:
        return Carried(first.value, None, operation)
    if (power := _exponent_field(opcode, operands)) is not None:
        return Carried(None, power, operation)
    found = [x.carried for x in operands if x.carried]
    if not found:
        return None
    if opcode is Opcode.IADD:
        for field, other in ((first, last), (last, first)):
            if field.carried and field.carried.real is None and other.bits.itemsize > 2:
                own = other.carried and other.carried.power is None and other.carried.real
                real = own or as_real(other.bits.view(f"f{other.bits.itemsize}"))
                return Carried(real, field.carried.power, operation)
        return Carried(found[0].real, found[0].power, operation)
    if opcode is Opcode.ISUB and first.carried and first.carried.power is None and last.varies:
        # A logarithm takes the exponent out like this.
        whole = last.as_integer(signed=True)
        power, rest = divmod(whole, 1 << (F64 if last.bits.itemsize == 8 else F32).fraction_bits)
        return None if rest else Carried(first.carried.real, -power, operation)
    if opcode is Opcode.SELECT:
        scaled = next((each for each in found if each.power is not None), None)
        return operands[1 if first.value else 2].carried or scaled
    if opcode in _PASS_IT_ON:
        return found[0]
    mask = first if last.varies else last
    keeps = {
        Opcode.AND: int(mask.bits).bit_count() >= _FEWEST_KEPT,
        Opcode.SHR: last.value <= 32 - _FEWEST_KEPT + 1,
        Opcode.SHL: True,
    }
    is_kept = keeps.get(opcode, False) and found[0].power is None
    return Carried(found[0].real, None, operation) if is_kept else None


def _exponent_field(opcode: Opcode, operands: tuple[RealValue, ...]) -> int | None:
    """The n of `n << 23` or `n * 8388608`."""
    if opcode not in (Opcode.SHL, Opcode.IMUL) or operands[0].varies == operands[1].varies:
        return None
    n, by = operands if operands[0].varies else operands[::-1]
    shift = by.value if opcode is Opcode.SHL else by.value.bit_length() - 1
    if shift not in _BY_FRACTION_BITS or (opcode is Opcode.IMUL and by.value != 1 << shift):
        return None
    if n.carried:  # the bits of a sum with 1.5 * 2^23, whose low ones are the whole number
        half = 1 << shift - 2
        return int((n.value + half) % (2 * half) - half)
    return n.as_integer(signed=True)


def cuts_to_bf16(step: RealValue) -> bool:
    """Whether it keeps just the upper half of an f32."""
    first, last = step.operands[0], step.operands[-1]
    is_cut = (step.opcode, last.value) in ((Opcode.SHR, 16), (Opcode.AND, 0xFFFF0000))
    return (
        is_cut
        and first.opcode is Opcode.BITCAST
        and first.bits.itemsize == F32.size
        and (first.carried is not None)
    )


def rounded_to_bf16(step: RealValue, way: str) -> int:
    """What such a step would give if it rounded."""
    assert step.operands[0].carried is not None
    bits = int(rounded([step.operands[0].carried.real], BF16, way).view(BF16.uint)[0])
    return bits if step.opcode is Opcode.SHR else bits << 16


def meant(bits: Any, carried: Carried | None, fmt: Format) -> Any:
    """The real number that an integer stands for, when it is taken as a float with these bits."""
    own = as_real(bits)
    if carried is None:
        return own
    if carried.power is None:
        real = mp.copy_sign(carried.real, own)
        is_near = abs(real - own) < _NEAR * max(abs(own), fmt.smallest_normal)
        # It may also be too large or too small for the type, and so have become all of this.
        is_beyond = (
            abs(real) > fmt.largest
            if mp.is_infinite(own)
            else own == 0 and abs(real) < fmt.smallest_subnormal
        )
        return real if is_near or is_beyond else own
    power = max(min(carried.power, _FAR), -_FAR)
    real = mp.exp2(power - fmt.bias) if carried.real is None else carried.real * mp.exp2(power)
    is_in_range = fmt.smallest_normal <= abs(real) <= fmt.largest
    is_meant = abs(real - own) <= _NEAR * abs(own) if is_in_range else mp.is_regular(real)
    return real if is_meant else own
