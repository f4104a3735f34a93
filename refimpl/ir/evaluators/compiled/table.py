"""What each opcode does to vectors. An entry takes the operation's `Scene` and its operands."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from refimpl.formats import F64, get_format
from refimpl.ir.evaluators.compiled import floats
from refimpl.ir.evaluators.compiled.steps import VectorArithmetic
from refimpl.ir.evaluators.compiled.vectors import Vector, element_type, pick
from refimpl.ir.opcodes import EXACT_COMPARISONS, ROUNDED, Attributes, Opcode
from refimpl.ir.routine import BOOL, U8, DType, Operation, Routine, kind_of

Entry = Callable[..., Vector]


@dataclass
class Scene:
    """All that an entry knows besides its operands."""

    attributes: Attributes
    dtype: DType
    fp: VectorArithmetic
    table: str  # a pointer to a LOOKUP's


def compiles(code: Routine, operation: Operation) -> bool:
    if operation.opcode in ROUNDED and operation.attributes.rounding != "rte":
        return code.type_of(operation) != F64.dtype
    return operation.opcode in TABLE


def _as_meant(scene: Scene, n: Vector) -> Vector:
    has_sign = scene.attributes.signed and n.dtype != BOOL
    return n.view(f"i{n.dtype.itemsize}") if has_sign else n


def _exact(function: Entry) -> Entry:
    return lambda scene, *operands: function(*(_as_meant(scene, x) for x in operands)).view(
        scene.dtype
    )


def _as_they_are(relation: Entry) -> Entry:
    return lambda *operands: relation(
        *(floats.widened(x) if kind_of(x.dtype) == "f" else x for x in operands)
    )


def _lookup(scene: Scene, index: Vector) -> Vector:
    listing, held = index.listing, U8 if scene.dtype == BOOL else scene.dtype
    last = len(scene.attributes.table) // held.itemsize - 1
    if index.width < 32:
        index = index.resize(np.int32)
    elif index.width == 64:
        index = index.view(np.int64)  # as NumPy does
    index = index.at_least(0).at_most(last).resize(np.int32)
    places = listing.name(f"getelementptr {element_type(held)}, ptr {scene.table}, {index}")
    zero, every_lane = (listing.constant(np.asarray(*each)) for each in ((0, held), (1, BOOL)))
    arguments = (f"{listing.vector_of('ptr')} {places}", "i32 1", every_lane, zero)
    found = listing.intrinsic(f"masked.gather.{{}}.v{listing.lanes}p0", held, *arguments)
    return found != 0 if scene.dtype == BOOL else found


def _multiply_high(a: Vector, b: Vector) -> Vector:
    listing, widening = a.listing, "sext" if a.has_sign else "zext"
    double = f"i{2 * a.width}"  # NumPy has no type for 128 bits
    wide = listing.vector_of(double)
    x, y = (listing.name(f"{widening} {each} to {wide}") for each in (a, b))
    product = listing.name(f"mul {wide} {x}, {y}")
    high = listing.name(f"lshr {wide} {product}, splat ({double} {a.width})")
    return listing.emit(a.dtype, f"trunc {wide} {high} to {a.type}")


def _divide(a: Vector, b: Vector) -> Vector:
    """The processor traps on a zero divisor, and on the least integer over -1."""
    negates = b == -1 if b.has_sign else (b == 0).like(False)
    return pick(b == 0, 0, pick(negates, -a, a / pick((b == 0) | negates, 1, b)))


def _shift_left(a: Vector, count: Vector) -> Vector:
    return pick(count.bits < a.width, a << count, 0)


def _shift_right(a: Vector, count: Vector) -> Vector:
    if a.has_sign:
        return a >> count.bits.at_most(a.width - 1)
    return pick(count < a.width, a >> count, 0)


def _negated(x: Vector) -> Vector:
    if x.width > 16:
        return -x
    return (x.bits ^ get_format(x.dtype).sign_mask).view(x.dtype)


def _sign_change(change: Entry) -> Entry:
    return lambda scene, x: change(floats.without_subnormals(x) if scene.attributes.flushes else x)


def _step(method: Entry, *more: object, **keywords: object) -> Entry:
    return lambda scene, *operands: method(scene.fp, *operands, *more, **keywords)


def _comparison(relation: Entry) -> Entry:
    return lambda scene, a, b: VectorArithmetic.compare(scene.fp, relation, a, b)


def _conversion(method: Entry) -> Entry:
    return lambda scene, x: method(scene.fp, x, scene.dtype)


def _undefined(scene: Scene, value: Vector, condition: Vector) -> Vector:
    """Only one that a trial waits to meet is left in a line. NumPy's table takes note of it."""
    scene.fp.doubt(condition)
    return value


_RELATIONS: dict[Opcode, Entry] = {
    step: getattr(operator, step.name.lower()) for step in EXACT_COMPARISONS
}
_EXACT: dict[Opcode, Entry] = {
    Opcode.COPY: lambda a: a,
    Opcode.BITCAST: lambda a: a,
    Opcode.IADD: operator.add,
    Opcode.ISUB: operator.sub,
    Opcode.INEG: operator.neg,
    Opcode.IMUL: operator.mul,
    Opcode.IMUL_HIGH: _multiply_high,
    Opcode.IDIV: _divide,
    Opcode.IREM: lambda a, b: pick(b == 0, 0, a - _divide(a, b) * b),
    Opcode.IMIN: Vector.at_most,
    Opcode.IMAX: Vector.at_least,
    Opcode.NOT: operator.invert,
    Opcode.AND: operator.and_,
    Opcode.OR: operator.or_,
    Opcode.XOR: operator.xor,
    Opcode.SHL: _shift_left,
    Opcode.SHR: _shift_right,
    Opcode.POPCOUNT: lambda n: n.call("ctpop"),
    Opcode.CLZ: lambda n: n.call("ctlz", "i1 false"),
    **{EXACT_COMPARISONS[step]: _as_they_are(each) for step, each in _RELATIONS.items()},
}
TABLE: dict[Opcode, Entry] = {
    **{opcode: _exact(function) for opcode, function in _EXACT.items()},
    Opcode.UNDEFINED: _undefined,
    Opcode.SELECT: lambda _, *operands: pick(*operands),
    Opcode.RESIZE: lambda scene, n: _as_meant(scene, n).resize(scene.dtype),
    Opcode.LOOKUP: _lookup,
    Opcode.ADD: _step(VectorArithmetic.add),
    Opcode.SUB: _step(VectorArithmetic.sub),
    Opcode.MUL: _step(VectorArithmetic.mul),
    Opcode.DIV: _step(VectorArithmetic.div),
    Opcode.SQRT: _step(VectorArithmetic.sqrt),
    Opcode.FMA: _step(VectorArithmetic.fma),
    Opcode.MAD: _step(VectorArithmetic.mad),
    Opcode.FLOOR: _step(VectorArithmetic.whole, "rtn"),
    Opcode.CEIL: _step(VectorArithmetic.whole, "rtp"),
    Opcode.TRUNC: _step(VectorArithmetic.whole, "rtz"),
    Opcode.ROUND_EVEN: _step(VectorArithmetic.whole, "rte"),
    Opcode.ROUND_AWAY: _step(VectorArithmetic.round_away),
    Opcode.MIN: _step(VectorArithmetic.extreme, greatest=False),
    Opcode.MAX: _step(VectorArithmetic.extreme, greatest=True),
    Opcode.ABS: _sign_change(floats.magnitude),
    Opcode.NEG: _sign_change(_negated),
    Opcode.COPYSIGN: lambda _, a, b: floats.with_sign_of(a, b),
    **{step: _comparison(relation) for step, relation in _RELATIONS.items()},
    Opcode.CONVERT: _conversion(VectorArithmetic.convert),
    Opcode.TO_INT: _conversion(VectorArithmetic.to_int),
    Opcode.FROM_INT: _conversion(VectorArithmetic.from_int),
}
