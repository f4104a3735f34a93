"""Running a function once on expressions that stand for its inputs, to get its code."""

import re
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from refimpl.ir.builder import Builder
from refimpl.ir.expression import Expr
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import DType, Register, Site
from refimpl.ir.straight import StraightLine

_PLUMBING = re.compile(r"(numpy|refimpl\.(ir|frontends|bits|arithmetic|tracing|float_mode))\b")


def calling_site() -> Site:
    """The line of a model that is running now, unless the model is just one of the IR's own."""
    frame = sys._getframe()
    while frame.f_back and _PLUMBING.match(frame.f_globals.get("__name__", "")):
        if frame.f_code is Tracer.trace.__code__:
            return Site()
        frame = frame.f_back
    return Site(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)


class Tracer(Builder):
    """Gives each operation the line of Python that asked for it."""

    def emit(
        self, opcode: Opcode, dtype: DType, *operands: Register, **attributes: Any
    ) -> Register:
        self.site = calling_site()
        return super().emit(opcode, dtype, *operands, **attributes)

    def trace(self, function: Callable[..., Expr], *dtypes: DType) -> StraightLine:
        arguments = (Expr(self, self.argument(n, dtype)) for n, dtype in enumerate(dtypes))
        result = function(*arguments)
        return StraightLine(self.code, self.block.operations, result.register).pruned()


@lru_cache(maxsize=256)
def traced(function: Callable[..., Expr], *dtypes: DType) -> StraightLine:
    return Tracer().trace(function, *dtypes)
