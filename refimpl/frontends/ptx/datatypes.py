"""PTX's types as the IR's, and its literals as bits."""

from functools import cache
from typing import NamedTuple

import numpy as np

from refimpl.arithmetic import narrow
from refimpl.formats import F32, F64, TYPES
from refimpl.frontends.ptx.module import FloatLiteral, size_of
from refimpl.ir.errors import Malformed
from refimpl.ir.routine import BOOL, DType, unsigned

_FLOATS = {"f16": "f16", "bf16": "bf16", "f32": "f32", "f64": "f64", "tf32": "f32"}
_FLOATS |= {"e4m3": "f8e4m3", "e5m2": "f8e5m2"}


class PtxType(NamedTuple):
    """Integers are held without a sign, and `signed` says how to take them."""

    name: str
    dtype: DType  # of one lane
    lanes: int  # 2 for a pair in one register, such as f16x2

    @property
    def size(self) -> int:
        return self.dtype.itemsize * self.lanes

    @property
    def signed(self) -> bool:
        return self.name[0] == "s"

    @property
    def is_untyped(self) -> bool:
        """Whether it is just bits, as b32 is."""
        return self.name[0] == "b" and self.name[1].isdigit()

    @property
    def is_float(self) -> bool:
        return self.dtype.kind not in "bu"


@cache
def type_named(name: str) -> PtxType:
    lane = name.removesuffix("x2")
    if lane in _FLOATS:
        dtype = TYPES[_FLOATS[lane]].dtype
    else:
        dtype = BOOL if name == "pred" else unsigned(size_of(lane))
    return PtxType(name, dtype, 1 if lane == name else 2)


def literal_bits(literal: int | FloatLiteral, type: PtxType) -> int:
    """An integer is cut to the type's size, and an f64 is rounded to an f32.

    ptxas does not convert an f32 where an f64 is needed: it puts zeros above its bits.
    """
    if isinstance(literal, int):
        if type.is_float:
            raise Malformed(f"an integer stands where .{type.name} is needed")
        return literal != 0 if type.dtype == BOOL else literal % (1 << 8 * type.size)
    if type.name in (f"b{literal.width}", f"f{literal.width}", "f64"):
        return literal.bits
    if type.name != "f32":
        raise Malformed(f"a float stands where .{type.name} is needed")
    with np.errstate(all="ignore"):
        return int(narrow(F64.from_bits(literal.bits), F32).view(F32.uint))
