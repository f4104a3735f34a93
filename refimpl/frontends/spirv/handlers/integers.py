"""Integers and booleans. Registers are unsigned; an instruction says if it reads a sign."""

import operator
from functools import partial, reduce

from refimpl.frontends.spirv.handlers.registry import OfScalars, handles, per_component
from refimpl.frontends.spirv.symbols import Decoded, Results
from refimpl.ir.errors import Malformed
from refimpl.ir.expression import Expr, apply, auxiliary, undefined_if, where
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import U64, unsigned

imin, imax = partial(apply, Opcode.IMIN), partial(apply, Opcode.IMAX)
_high = partial(apply, Opcode.IMUL_HIGH)
_clz, _popcount = partial(apply, Opcode.CLZ), partial(apply, Opcode.POPCOUNT)


def _with_sign(function: OfScalars) -> OfScalars:
    return lambda *operands: function(*(each.with_sign for each in operands))


def _define(names: str, arity: int, function: OfScalars, kinds: str = "i") -> None:
    """A name with "{}" stands for both its signed and its unsigned form."""
    for name in names.split():
        letters = "su" if name.startswith("cl:") else "SU"
        if "{}" in name:
            per_component(name.format(letters[0]), arity, kinds)(_with_sign(function))
        per_component(name.format(letters[1]), arity, kinds)(function)


for _opcode, _arity, _kinds, _instructions in (
    (Opcode.IADD, 2, "i", "IAdd"),
    (Opcode.ISUB, 2, "i", "ISub"),
    (Opcode.IMUL, 2, "i", "IMul"),
    (Opcode.IMUL_HIGH, 2, "i", "cl:{}_mul_hi"),
    (Opcode.INEG, 1, "i", "SNegate"),
    (Opcode.IMIN, 2, "i", "gl:{}Min cl:{}_min"),
    (Opcode.IMAX, 2, "i", "gl:{}Max cl:{}_max"),
    (Opcode.CLZ, 1, "i", "cl:clz"),
    (Opcode.POPCOUNT, 1, "i", "cl:popcount"),
    (Opcode.NOT, 1, "i", "Not"),
    (Opcode.AND, 2, "i", "BitwiseAnd"),
    (Opcode.OR, 2, "i", "BitwiseOr"),
    (Opcode.XOR, 2, "i", "BitwiseXor"),
    (Opcode.EQUAL, 2, "i", "IEqual PtrEqual"),
    (Opcode.NOT_EQUAL, 2, "i", "INotEqual PtrNotEqual"),
    (Opcode.LESS, 2, "i", "{}LessThan"),
    (Opcode.LESS_EQUAL, 2, "i", "{}LessThanEqual"),
    (Opcode.GREATER, 2, "i", "{}GreaterThan"),
    (Opcode.GREATER_EQUAL, 2, "i", "{}GreaterThanEqual"),
    (Opcode.NOT, 1, "b", "LogicalNot"),
    (Opcode.AND, 2, "b", "LogicalAnd"),
    (Opcode.OR, 2, "b", "LogicalOr"),
    (Opcode.EQUAL, 2, "b", "LogicalEqual"),
    (Opcode.NOT_EQUAL, 2, "b", "LogicalNotEqual"),
):
    _define(_instructions, _arity, partial(apply, _opcode), _kinds)

handles("Any")(lambda inst: [reduce(operator.or_, inst.vector(0, "b"))])
handles("All")(lambda inst: [reduce(operator.and_, inst.vector(0, "b"))])


def _trailing_zeros(n: Expr) -> Expr:
    return _popcount(~n & (n - 1))


def _reversed(n: Expr) -> Expr:
    """Swap neighbouring bits, then pairs of them, and so on up to the halves."""
    for span in (1 << power for power in range(n.width.bit_length() - 1)):
        lower = n.most // ((1 << span) + 1)
        n = ((n & lower) << span) | ((n >> span) & lower)
    return n


def _extension(n: Expr) -> Expr:
    """The upper half of `n` at twice the width."""
    return n >> (n.width - 1) if n.signed else n.like(0)


def _add_saturated(a: Expr, b: Expr) -> Expr:
    total, falls = a + b, b < 0
    return where((total < a) == falls, total, where(falls, a.like(a.least), a.most))


def _sub_saturated(a: Expr, b: Expr) -> Expr:
    rest, rises = a - b, b < 0
    return where((rest > a) == rises, rest, where(rises, a.like(a.most), a.least))


def _mad_saturated(a: Expr, b: Expr, c: Expr) -> Expr:
    low = a * b + c
    high = _high(a, b) + _extension(c) + where(low.bits < c.bits, a.like(1), 0)
    return where(high == _extension(low), low, _extension(high) ^ a.most)


def _mul24(a: Expr, b: Expr) -> Expr:
    return (a << 8 >> 8) * (b << 8 >> 8)


def _clamp(n: Expr, low: Expr, high: Expr) -> Expr:
    result = imin(imax(n, low), high)
    return undefined_if(result, "clamp(x, lo, hi) for lo > hi", operator.gt, low, high)


_define("gl:{}Clamp cl:{}_clamp", 3, _clamp)
_define("cl:{}_abs", 1, abs)
_define("gl:SAbs", 1, _with_sign(abs))
_define("cl:{}_abs_diff", 2, lambda a, b: imax(a, b) - imin(a, b))
_define("cl:{}_mad_hi", 3, lambda a, b, c: _high(a, b) + c)
for _instructions, _arity, _formula in (
    ("BitReverse", 1, _reversed),
    ("gl:SSign", 1, lambda n: imin(imax(n.with_sign, -1), 1)),
    ("gl:FindILsb", 1, lambda n: where(n == 0, ~n, _trailing_zeros(n))),
    ("gl:Find{}Msb", 1, lambda n: n.width - 1 - _clz((n ^ _extension(n)).bits)),
    ("cl:ctz", 1, _trailing_zeros),
    ("cl:rotate", 2, lambda n, count: (n << count % n.width) | (n >> -count % n.width)),
    ("cl:{}_hadd", 2, lambda a, b: (a >> 1) + (b >> 1) + (a & b & 1)),
    ("cl:{}_rhadd", 2, lambda a, b: (a >> 1) + (b >> 1) + ((a | b) & 1)),
    ("cl:{}_add_sat", 2, _add_saturated),
    ("cl:{}_sub_sat", 2, _sub_saturated),
    ("cl:{}_mad_sat", 3, _mad_saturated),
    ("cl:{}_mul24", 2, _mul24),
    ("cl:{}_mad24", 3, lambda a, b, c: _mul24(a, b) + c),
):
    _define(_instructions, _arity, auxiliary(_formula))


@auxiliary
def _modulo(a: Expr, b: Expr) -> Expr:
    """The remainder that has the sign of `b`."""
    rest = a % b
    return where((rest != 0) & ((rest ^ b) < 0), rest + b, rest)


def _divide(function: OfScalars, inst: Decoded, *, signed: bool = False) -> Results:
    build, results = inst.build, []
    for a, b in inst.scalars(2, "i", signed=signed):
        result = function(a, b)
        if build.is_shader:
            build.check((b == 0).register, "division-by-zero", "divides an integer by zero")
        else:  # OpenCL C promises some value and no trap, so only using that value is a fault
            fault = "division-by-zero"
            result = undefined_if(result, "dividing by zero", lambda b: b == 0, b, fault=fault)
        if signed and build.is_shader and function is not operator.truediv:
            what = "a % b for a negative a or b"
            result = undefined_if(result, what, lambda a, b: (a | b) < 0, a, b)
        elif signed:
            what = "dividing the least integer by -1"
            result = undefined_if(result, what, lambda a, b: (a == a.least) & (b == -1), a, b)
        results.append(result)
    return results


handles("UDiv")(partial(_divide, operator.truediv))
handles("UMod")(partial(_divide, operator.mod))
handles("SDiv")(partial(_divide, operator.truediv, signed=True))
handles("SRem")(partial(_divide, operator.mod, signed=True))
handles("SMod")(partial(_divide, _modulo, signed=True))


def _shift(function: OfScalars, inst: Decoded) -> Results:
    """SPIR-V leaves a count beyond the width undefined. OpenCL C and most hardware wrap it."""

    def shifted(n: Expr, count: Expr) -> Expr:
        result = function(n, count.resize(n.dtype) & (n.width - 1))
        if not inst.build.is_shader:
            return result
        what = f"a shift by less than 0 or more than {n.width - 1}"
        return undefined_if(result, what, lambda count: count >= n.width, count)

    return [shifted(*parts) for parts in inst.scalars(2)]


handles("ShiftLeftLogical")(partial(_shift, operator.lshift))
handles("ShiftRightLogical")(partial(_shift, operator.rshift))
handles("ShiftRightArithmetic")(partial(_shift, _with_sign(operator.rshift)))
handles("BitCount")(lambda inst: [_popcount(n).resize(inst.type.scalar) for n in inst.vector(0)])


def _field(function: OfScalars, *operands: Expr) -> Expr:
    *values, offset, count = operands
    dtype, width = values[0].dtype, values[0].width
    result = auxiliary(function)(*values, offset.resize(dtype), count.resize(dtype))

    def is_outside(offset: Expr, count: Expr) -> Expr:
        return (offset > width) | (count.resize(U64) > width - offset.resize(U64))

    return undefined_if(result, "a bit field outside its integer", is_outside, offset, count)


def _inserted(base: Expr, field: Expr, offset: Expr, count: Expr) -> Expr:
    mask = ~(base.like(-1) << count) << offset
    return (base & ~mask) | ((field << offset) & mask)


def _extracted(base: Expr, offset: Expr, count: Expr) -> Expr:
    return where(count != 0, base << (base.width - offset - count) >> (base.width - count), 0)


per_component("BitFieldInsert", 4, "")(partial(_field, _inserted))
per_component("BitFieldUExtract", 3, "")(partial(_field, _extracted))
per_component("BitFieldSExtract", 3, "")(partial(_field, _with_sign(_extracted)))


def _pair(low: OfScalars, high: OfScalars, inst: Decoded) -> Results:
    """The instructions whose result is a struct of two."""
    return [part(*pair) for part in (low, high) for pair in inst.scalars(2, "i")]


_borrow = auxiliary(lambda a, b: where(a < b, a.like(1), 0))
handles("IAddCarry")(partial(_pair, operator.add, lambda a, b: _borrow(a + b, a)))
handles("ISubBorrow")(partial(_pair, operator.sub, _borrow))
handles("UMulExtended")(partial(_pair, operator.mul, _high))
handles("SMulExtended")(partial(_pair, operator.mul, _with_sign(_high)))


@per_component("cl:u_upsample cl:s_upsample", 2, "i")
@auxiliary
def _upsample(high: Expr, low: Expr) -> Expr:
    if high.dtype == U64:
        raise Malformed("there is no integer of 128 bits")
    dtype = unsigned(2 * high.dtype.itemsize)
    return (high.resize(dtype) << high.width) | low.resize(dtype)


@per_component("cl:bitselect", 3, "if")
def _bit_select(a: Expr, b: Expr, mask: Expr) -> Expr:
    return ((a.bits & ~mask.bits) | (b.bits & mask.bits)).view(a.dtype)


@handles("cl:select")
def _select(inst: Decoded) -> Results:
    """A vector's mask chooses by its top bit, a scalar's by being other than zero."""
    inst.vector(2, "i")
    by_top_bit = inst.type.kind == "vector"
    return [
        where(mask.with_sign < 0 if by_top_bit else mask != 0, b, a)
        for a, b, mask in inst.scalars(3)
    ]
