"""What each opcode does to arrays that have a lane for each invocation, or are 0-D if all agree.

An entry takes a context, the operation, its type and its operands. The context of a self-contained
opcode is the `Environment`; that of the others is the `Invocations` at hand. Callers silence
NumPy's floating-point warnings.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from refimpl.arithmetic import directed
from refimpl.arithmetic.lanes import blend
from refimpl.arithmetic.special import flushed, with_one_nan
from refimpl.formats import get_format
from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.numpy.defined_functions import DEFINED
from refimpl.ir.opcodes import EXACT_COMPARISONS, ROUNDED, Family, Opcode
from refimpl.ir.routine import U32, DType, Operation, Register, Routine
from refimpl.ir.undefined import origin_of

Evaluate = Callable[..., Any]


def bind(code: Routine, operation: Operation) -> Evaluate:
    """The operation as a function of its context and its operands."""
    entry, dtype = TABLE[operation.opcode], code.type_of(operation)
    return lambda context, *operands: entry(context, operation, dtype, *operands)


def folded(code: Routine, operation: Operation, dtype: DType) -> Register | None:
    """A register that already holds what `operation` would compute, if one is known."""
    opcode, operands, constants = operation.opcode, operation.operands, code.constants
    if opcode is Opcode.SELECT and operands[0] in constants:
        return operands[1 if constants[operands[0]] else 2]
    if opcode is Opcode.UNDEFINED and not constants.get(operands[1], True):
        return operands[0]
    if opcode.family is Family.EXACT and all(each in constants for each in operands):
        with np.errstate(all="ignore"):
            return code.constant(
                TABLE[opcode](None, operation, dtype, *map(constants.get, operands))
            )
    return None


def chosen(condition: Any, if_true: Any, if_false: Any) -> Any:
    if condition.ndim == 0:
        return if_true if condition else if_false
    if if_true is if_false:
        return if_true
    return blend(condition, np.asarray(if_true), np.asarray(if_false))


def _signed(n: Any) -> Any:
    return n.view(f"i{n.itemsize}")


def _exact(function: Evaluate) -> Evaluate:
    def entry(_: object, operation: Operation, dtype: DType, *operands: Any) -> Any:
        if operation.attributes.signed:
            return function(*map(_signed, operands)).view(dtype)
        return function(*operands)

    return entry


def _resize(_: object, operation: Operation, dtype: DType, n: Any) -> Any:
    return (_signed(n) if operation.attributes.signed else n).astype(dtype)


def _lookup(_: object, operation: Operation, dtype: DType, index: Any) -> Any:
    return np.frombuffer(operation.attributes.table, dtype).take(index, mode="clip")


def _multiply_high(a: Any, b: Any) -> Any:
    product = np.multiply(a, b, dtype=f"{a.dtype.kind}8" if a.itemsize < 8 else object)
    product >>= 8 * a.itemsize
    return np.asarray(product).astype(a.dtype)


def _popcount(n: Any) -> Any:
    return np.bitwise_count(n.view(f"u{n.itemsize}")).astype(n.dtype)


def _leading_zeros(n: Any) -> Any:
    if n.dtype == U32:  # by its exponent as a float64; adding a half makes zero come out as 32
        return 1023 + 31 - ((n + 0.5).view(np.uint64) >> 52).astype(U32)
    for power in range((8 * n.itemsize).bit_length() - 1):
        n = n | (n >> (1 << power))
    return _popcount(~n)


def _step(name: str) -> Evaluate:
    def entry(environment: Environment, operation: Operation, _: DType, *operands: Any) -> Any:
        return getattr(environment.arithmetic_for(operation.attributes), name)(*operands)

    return entry


def _rounded(name: str) -> Evaluate:
    def entry(environment: Environment, operation: Operation, dtype: DType, *operands: Any) -> Any:
        attributes = operation.attributes
        fp, rounding = environment.arithmetic_for(attributes), attributes.rounding
        late = fp.flushes and attributes.flushes_late and name in _MAY_ROUND_TO_NORMAL
        if not late and name == "convert":
            return fp.convert(operands[0], dtype, rounding)
        if not late and rounding == "rte":
            return getattr(fp, name)(*operands)
        if name == "mad" and not fp.fuses:
            product = TABLE[Opcode.MUL](environment, operation, dtype, *operands[:2])
            return TABLE[Opcode.ADD](environment, operation, dtype, product, operands[2])
        step, fmt = "fma" if name == "mad" else name, get_format(dtype)
        return directed.rounded(step, operands, fmt, rounding, flushes=fp.flushes, late=late)

    return entry


def _with_its_nan(step: Evaluate) -> Evaluate:
    def entry(environment: Environment, operation: Operation, dtype: DType, *operands: Any) -> Any:
        result = step(environment, operation, dtype, *operands)
        return with_one_nan(np.asarray(result)) if operation.attributes.one_nan else result

    return entry


def _sign_change(name: str) -> Evaluate:
    def entry(environment: Environment, operation: Operation, _: DType, x: Any) -> Any:
        result = getattr(environment.arithmetic, name)(x)
        return flushed(result) if operation.attributes.flushes else result

    return entry


def _conversion(name: str) -> Evaluate:
    def entry(environment: Environment, operation: Operation, dtype: DType, x: Any) -> Any:
        fp = environment.arithmetic_for(operation.attributes)
        return getattr(fp, name)(x, dtype, operation.attributes.rounding)

    return entry


def _call(environment: Environment, operation: Operation, _: DType, *operands: Any) -> Any:
    attributes = operation.attributes
    name, fp = attributes.name, environment.arithmetic_for(attributes)
    if name == "normalize":
        return DEFINED[name](fp, *operands, component=attributes.component)
    return (
        DEFINED[name](fp, *operands)
        if name in DEFINED
        else environment.library(name, fp, *operands)
    )


def _invocations(method: str) -> Evaluate:
    return lambda invocations, *arguments: getattr(invocations, method)(*arguments)


def _undefined(environment: Environment, operation: Operation, dtype: DType, *operands: Any) -> Any:
    (value, condition, *_), trial = operands, environment.trial
    if trial and (stand_in := trial.stand_in(operation)) is not None:
        return chosen(condition, np.asarray(stand_in).astype(dtype), value)
    if trial and trial.awaits(origin := origin_of(operation)) and condition.any():
        trial.met[origin] = None
    return value


_MAY_ROUND_TO_NORMAL = ("mul", "div", "fma", "mad", "convert")
_UNROUNDED = (Opcode.MIN, Opcode.MAX, Opcode.COPYSIGN, *EXACT_COMPARISONS)
_TO_WHOLE = (Opcode.FLOOR, Opcode.CEIL, Opcode.TRUNC, Opcode.ROUND_EVEN, Opcode.ROUND_AWAY)

UFUNCS: dict[Opcode, Evaluate] = {
    Opcode.IADD: np.add,
    Opcode.ISUB: np.subtract,
    Opcode.INEG: np.negative,
    Opcode.IMUL: np.multiply,
    Opcode.IREM: np.fmod,
    Opcode.IMIN: np.minimum,
    Opcode.IMAX: np.maximum,
    Opcode.NOT: np.invert,
    Opcode.AND: np.bitwise_and,
    Opcode.OR: np.bitwise_or,
    Opcode.XOR: np.bitwise_xor,
    Opcode.SHL: np.left_shift,
    Opcode.SHR: np.right_shift,
    Opcode.EQUAL: np.equal,
    Opcode.NOT_EQUAL: np.not_equal,
    Opcode.LESS: np.less,
    Opcode.LESS_EQUAL: np.less_equal,
    Opcode.GREATER: np.greater,
    Opcode.GREATER_EQUAL: np.greater_equal,
}
_STEPS: dict[Opcode, Evaluate] = {
    **{opcode: _rounded(opcode.name.lower()) for opcode in (*ROUNDED, Opcode.CONVERT)},
    **{opcode: _step(opcode.name.lower()) for opcode in (*_UNROUNDED, *_TO_WHOLE)},
    Opcode.ABS: _sign_change("abs"),
    Opcode.NEG: _sign_change("neg"),
    Opcode.TO_INT: _conversion("to_int"),
    Opcode.FROM_INT: _conversion("from_int"),
}
TABLE: dict[Opcode, Evaluate] = {
    **{opcode: _exact(ufunc) for opcode, ufunc in UFUNCS.items()},
    Opcode.COPY: _exact(lambda a: a),
    Opcode.UNDEFINED: _undefined,
    Opcode.SELECT: _exact(chosen),
    Opcode.BITCAST: lambda _, operation, dtype, a: a.view(dtype),
    Opcode.RESIZE: _resize,
    Opcode.LOOKUP: _lookup,
    Opcode.IMUL_HIGH: _exact(_multiply_high),
    Opcode.IDIV: _exact(lambda a, b: (a - np.fmod(a, b) if a.dtype.kind == "i" else a) // b),
    Opcode.POPCOUNT: _exact(_popcount),
    Opcode.CLZ: _exact(_leading_zeros),
    **{opcode: _with_its_nan(step) for opcode, step in _STEPS.items()},
    Opcode.CALL: _call,
    **{each: _invocations(each.name.lower()) for each in Opcode if not each.is_self_contained},
}
