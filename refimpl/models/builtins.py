"""exp, sin and the rest, for kernels that leave them to a driver: who may supply them."""

from collections.abc import Callable

import numpy as np

from refimpl import ops
from refimpl.arithmetic import Arithmetic, map_blocks
from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.formats import F32, format_of
from refimpl.ir.environment import Environment
from refimpl.models import libclc
from refimpl.ops.catalogue import CATALOGUE, FIRST_RELEASE


def _exact(name: str, fp: Arithmetic, *operands: Array) -> Array:
    from refimpl.ops.catalogue.library import FUNCTIONS

    op, spread = FUNCTIONS.get(name) or CATALOGUE[name], np.broadcast_arrays(*operands)
    signed = (x.view(f"i{x.itemsize}") if x.dtype.kind == "u" else x for x in spread)
    return map_blocks(lambda *lanes: ops.rounded(op, lanes, flushes=fp.flushes), *signed)


def _libclc(name: str, fp: Arithmetic, *operands: Array) -> Array:
    """It has no 16-bit algorithms, so those types go by way of f32.

    One of the first release's ops that it lacks is refused; any other function is exact.
    """
    from refimpl.frontends.python.tracer import traced
    from refimpl.ir.evaluators.engines import run_line

    if name not in FIRST_RELEASE:
        return _exact(name, fp, *operands)
    x, memory = np.asarray(operands[0]), Arithmetic()
    if x.itemsize == 2 and name in libclc.FUNCTIONS:
        return memory.convert(_libclc(name, fp, memory.convert(x, F32)), x.dtype)
    fmt = F32 if x.itemsize == 2 else format_of(x)
    offered = [each for each, by_type in libclc.FUNCTIONS.items() if fmt in by_type]
    if name not in offered:
        raise InputError(
            f"the libclc built-ins have no {format_of(x)} {name}; they have {', '.join(offered)}. "
            "Use --builtins exact"
        )
    line, environment = traced(libclc.FUNCTIONS[name][fmt], x.dtype), Environment(fp, _libclc)
    return map_blocks(lambda lanes: run_line(line, environment, lanes), x)


# Each takes a function's name, the arithmetic, and operands that broadcast.
BUILTINS: dict[str, Callable[..., Array]] = {"exact": _exact, "libclc": _libclc}
