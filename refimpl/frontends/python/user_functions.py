"""Tracing a user's `function(fp, x)`, where that is sure to change nothing.

It was written for NumPy arrays and to be called for every block. So it is traced only if its
bytecode can neither change nor depend on anything but numbers, and if it uses just those operators
that NumPy and the IR agree on. Whatever else it tries raises an exception here.
"""

import builtins
import dis
import math
import pickle
import re
from collections.abc import Callable, Hashable, Iterator
from functools import cache, partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from refimpl import bits
from refimpl.arithmetic import Arithmetic, Rounding
from refimpl.arithmetic.core import constant
from refimpl.formats import get_format
from refimpl.frontends.python.tracer import Tracer
from refimpl.ir.expression import Expr, apply, where
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import DType, Register, kind_of
from refimpl.ir.straight import StraightLine

_MOST_OPERATIONS = 200  # planning takes more than linear time, so a longer function is called
_PURE = (np, math, bits, bits.as_uint, bits.as_float, float, len, range, reversed, zip, enumerate)
_ATTRIBUTES = {
    *(name for name in (*dir(Arithmetic()), *bits.__all__) if not name.startswith("_")),
    *("dtype", "view", "fromhex", "inf", "nan", "pi", "e", "log"),
    *(f"{kind}{width}" for kind in ("float", "int", "uint") for width in (16, 32, 64)),
}
# These change something, catch a refusal, or can tell a traced value from an array.
_TELLING = re.compile("STORE_(ATTR|GLOBAL|SUBSCR|SLICE)|DELETE|IMPORT|PUSH_EXC|IS_OP|FORMAT|MATCH")


def state_of(thing: object) -> Hashable:
    """All that can affect what a function does, as it is now."""
    if thing is None or type(thing) in (bool, int, float, str) or isinstance(thing, np.number):
        return pickle.dumps(thing)
    if type(thing) is tuple:
        return tuple(map(state_of, thing))
    if any(thing is each for each in _PURE):
        return id(thing)
    if type(thing) is not FunctionType or vars(thing):
        raise TypeError(f"a {type(thing).__name__} may have state")
    names = (thing.__globals__.get(n, vars(builtins).get(n)) for n in _globals(thing.__code__))
    cells = (cell.cell_contents for cell in thing.__closure__ or ())
    defaults = (thing.__defaults__, *(thing.__kwdefaults__ or {}).values())
    return thing.__code__, state_of((*names, *cells, *defaults))


@cache
def _globals(code: CodeType) -> list[str]:
    names = []
    for each in _instructions(code):
        is_outer = each.opname == "STORE_DEREF" and each.argval in code.co_freevars
        is_in_place = each.opname == "BINARY_OP" and each.argrepr.endswith("=")
        is_unknown = re.match("LOAD_(ATTR|METHOD)", each.opname) and each.argval not in _ATTRIBUTES
        if is_outer or is_in_place or is_unknown or _TELLING.match(each.opname):
            raise TypeError(f"{each.opname} may have an effect")
        names += [each.argval] if each.opname == "LOAD_GLOBAL" else []
    return names


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        yield from _instructions(inner) if isinstance(inner, CodeType) else ()


def traced_over(fp: Arithmetic, function: Callable[..., Any], *dtypes: DType) -> StraightLine:
    tracer = _StrictTracer()
    return tracer.trace(partial(function, _TracedArithmetic(fp, tracer)), *dtypes)


class _StrictTracer(Tracer):
    """Refuses whatever would mean something else on NumPy's arrays."""

    through_fp = False  # otherwise an operator on floats is the host's, which never flushes

    def apply(self, opcode: Opcode, *operands: Register, **attributes: Any) -> Register:
        if len(self.block.operations) >= _MOST_OPERATIONS:
            raise TypeError("the function is too long")
        if opcode in (Opcode.IDIV, Opcode.IREM) or (opcode.is_step and not self.through_fp):
            raise TypeError(f"NumPy's {opcode.name} is not the device's")
        return super().apply(opcode, *operands, **attributes)

    def like(self, register: Register, value: Any) -> Register:
        dtype = self.dtype(register)
        if kind_of(dtype) == "f" and type(value) in (int, float):
            return self.code.constant(constant(value, get_format(dtype)))
        is_whole = type(value) is int and kind_of(dtype) == "i"
        if not is_whole and (value.dtype != dtype or value.shape):
            raise TypeError(f"{value!r} is not one {dtype}")
        return self.code.constant(value, dtype)


class _TracedArithmetic:
    """An `Arithmetic`'s methods on expressions. Those on constants alone are its own."""

    def __init__(self, fp: Arithmetic, tracer: _StrictTracer) -> None:
        self._fp, self._tracer = fp, tracer

    def __getattr__(self, name: str) -> Any:
        own = getattr(self._fp, name)
        return partial(self._step, name) if callable(own) else own

    def _step(self, name: str, *operands: Any) -> Any:
        if not any(isinstance(each, Expr) for each in operands):
            return getattr(self._fp, name)(*operands)
        self._tracer.through_fp = True
        result = apply(Opcode[name.upper()], *operands)
        self._tracer.through_fp = False
        return result

    def select(self, mask: Expr, *sides: Any) -> Expr:
        if not any(isinstance(each, Expr) for each in sides):
            typed = (self._fp.select(np.array(way), *sides) for way in (True, False))
            sides = tuple(Expr(mask.build, mask.build.code.constant(each)) for each in typed)
        return where(mask, *sides)

    def branch(self, mask: Expr, if_true: Any, if_false: Any, *operands: Expr) -> Expr:
        return where(mask, if_true(*operands), if_false(*operands))

    def convert(self, a: Expr, dtype: Any, rounding: Rounding = "rte") -> Expr:
        return a.convert(get_format(dtype).dtype, rounding=rounding)

    from_int = convert

    def to_int(self, a: Expr, dtype: Any = np.int32, rounding: Rounding = "rtz") -> Expr:
        return a.convert(np.dtype(dtype), rounding=rounding)
