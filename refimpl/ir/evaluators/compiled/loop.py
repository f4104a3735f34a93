"""A straight line as a loop over arrays, a vector at a time.

The first loop leaves NaNs' bits to the processor. It stores no vector that it doubts, but lists it
for a careful loop, which is compiled when first used. What that doubts too is left to NumPy.
"""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.compiled.body import Body
from refimpl.ir.evaluators.compiled.processor import Processor, machine_code
from refimpl.ir.evaluators.compiled.vectors import PARTS, Listing, Vector, element_type
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import BOOL, U8, DType
from refimpl.ir.straight import StraightLine

# Asking an array for its address would take longer than a short loop. So the loop gets the object,
# whose first field in NumPy's C interface is that address.
_DATA_OFFSET = object.__basicsize__
_AHEAD, _CACHE_LINE = 2048, 64  # bytes; a long body keeps the processor from reading ahead itself

# `doubted` holds where each doubted vector starts. The careful loop reads it and writes it anew.
_LOOP = """\
define i64 @run(i64 %rounds, i64 %last, {parameters}) nounwind "prefer-vector-width"="512" {{
entry:
{prologue}
br label %top
top:
%round = phi i64 [0, %entry], [%next, %bottom]
%count = phi i64 [0, %entry], [%counted, %bottom]
{place}
{body}
br i1 {is_doubted}, label %doubt, label %keep, !prof !0
doubt:
%note = getelementptr i64, ptr %doubted, i64 %count
store i64 %at, ptr %note
%more = add i64 %count, 1
br label %bottom
keep:
store {result}, ptr {target}, align 1
br label %bottom
bottom:
%counted = phi i64 [%more, %doubt], [%count, %keep]
%next = add i64 %round, 1
%again = icmp ult i64 %next, %rounds
br i1 %again, label %top, label %done
done:
ret i64 %counted
}}
declare i64 @llvm.umin.i64(i64, i64)
declare void @llvm.prefetch.p0(ptr, i32, i32, i32)
{declarations}
!0 = !{{!"branch_weights", i32 1, i32 1000}}
"""
# The last vector overlaps the one before it, so that it needs no code of its own.
_NEXT_VECTOR = "%even = mul i64 %round, {}\n%at = call i64 @llvm.umin.i64(i64 %even, i64 %last)"
_NEXT_DOUBTED = "%from = getelementptr i64, ptr %doubted, i64 %round\n%at = load i64, ptr %from"


class Loop:
    """For one arithmetic. `varies` is 1 for an input that has lanes, and 0 for a 0-D one."""

    def __init__(
        self,
        processor: Processor,
        line: StraightLine,
        environment: Environment,
        varies: Sequence[int],
    ) -> None:
        self._processor, self._line, self._varies = processor, line, varies
        self._environment = environment._replace(trial=None)
        lookups = (each for each in line.operations if each.opcode is Opcode.LOOKUP)
        self._tables = list(dict.fromkeys(each.attributes.table for each in lookups))
        self._table_arrays = [np.frombuffer(each, np.uint8) for each in self._tables]
        sizes = [line.code.type_of(each).itemsize for each in line.operations]
        # A few wide steps among many narrow ones get more registers, and the rest stay full.
        self.lanes = PARTS * processor.vector_bits // (8 * max(4, sorted(sizes)[len(sizes) // 2]))
        self._functions: dict[bool, Callable[..., int]] = {}

    def run(self, inputs: Sequence[Array], out: Array, *, takes_care: bool) -> Array | None:
        """Fill `out` but for the lanes that are returned. It may share no memory with an input.

        Every array is contiguous and of its register's type, with at least `lanes` lanes, or 0-D.
        """
        rounds, last = -(-out.size // self.lanes), out.size - self.lanes
        doubted = np.empty(rounds, np.int64)
        arrays = (doubted, out, *inputs, *self._table_arrays)
        count = self._compiled(is_careful=False)(rounds, last, *arrays)
        if count and takes_care:
            count = self._compiled(is_careful=True)(count, last, *arrays)
        return (doubted[:count, None] + np.arange(self.lanes)).reshape(-1) if count else None

    def _compiled(self, *, is_careful: bool) -> Callable[..., int]:
        """Not a `cached_property`, whose lock a fork meanwhile would leave held in the child."""
        if is_careful not in self._functions:
            arrays: list[Any] = [ctypes.py_object] * (2 + len(self._varies) + len(self._tables))
            text, takes = self.text(is_careful=is_careful), (*[ctypes.c_int64] * 2, *arrays)
            self._functions[is_careful] = machine_code(self._processor, text, takes)
        return self._functions[is_careful]

    def text(self, *, is_careful: bool) -> str:
        """It names no register and holds no table, so that lines which are alike share it."""
        line, listing = self._line, Listing(self._processor, self.lanes)
        tables = {each: f"%table{n}" for n, each in enumerate(self._tables)}
        sources = {register: f"%input{n}" for n, register in enumerate(line.inputs)}
        arrays = ["%doubted", "%out", *sources.values(), *tables.values()]
        for name in arrays:
            field = listing.name(f"getelementptr i8, ptr {name}.array, i64 {_DATA_OFFSET}")
            listing.lines.append(f"{name} = load ptr, ptr {field}")
        dtypes, varies = line.code.dtypes, dict(zip(sources, self._varies, strict=True))
        inputs = {r: _spread(listing, dtypes[r], at) for r, at in sources.items() if not varies[r]}
        before = len(listing.lines)
        inputs |= {r: _loaded(listing, dtypes[r], at) for r, at in sources.items() if varies[r]}
        body = Body(listing, line, self._environment, inputs, tables, is_careful=is_careful)
        result = body.result.resize(U8) if body.result.dtype == BOOL else body.result
        target = _place(listing, result.dtype, "%out")
        return _LOOP.format(
            parameters=", ".join(f"ptr {name}.array" for name in arrays),
            prologue="\n".join(listing.lines[:before]),
            place=_NEXT_DOUBTED if is_careful else _NEXT_VECTOR.format(self.lanes),
            body="\n".join(listing.lines[before:]),
            is_doubted=body.is_doubted,
            result=result,
            target=target,
            declarations="\n".join(listing.declarations),
        )


def _place(listing: Listing, dtype: DType, array: str) -> str:
    return listing.name(f"getelementptr {element_type(dtype)}, ptr {array}, i64 %at")


def _loaded(listing: Listing, dtype: DType, array: str) -> Vector:
    if dtype == BOOL:
        return _loaded(listing, U8, array) != 0
    place = _place(listing, dtype, array)
    for ahead in range(_AHEAD, _AHEAD + listing.lanes * dtype.itemsize, _CACHE_LINE):
        later = listing.name(f"getelementptr i8, ptr {place}, i64 {ahead}")
        listing.lines.append(f"call void @llvm.prefetch.p0(ptr {later}, i32 0, i32 3, i32 1)")
    return listing.emit(dtype, f"load {listing.type_of(dtype)}, ptr {place}, align 1")


def _spread(listing: Listing, dtype: DType, array: str) -> Vector:
    if dtype == BOOL:
        return _spread(listing, U8, array) != 0
    one = f"<1 x {element_type(dtype)}>"
    value = listing.name(f"load {one}, ptr {array}, align 1")
    firsts = f"{listing.vector_of('i32')} zeroinitializer"
    return listing.emit(dtype, f"shufflevector {one} {value}, {one} poison, {firsts}")
