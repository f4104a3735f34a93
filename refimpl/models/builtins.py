"""exp, sin and the rest, for kernels that leave them to a driver: who may supply them."""

from collections.abc import Callable
from functools import cache, partial
from inspect import signature
from typing import TYPE_CHECKING

import numpy as np

from refimpl import ops
from refimpl.arithmetic import Arithmetic, map_blocks
from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.formats import BF16, F16, F32, find_format, format_of
from refimpl.ir.environment import Environment
from refimpl.ir.expression import Expr, call
from refimpl.ir.routine import DType, Routine
from refimpl.ir.undefined import Trial
from refimpl.models import libclc
from refimpl.ops.catalogue import CATALOGUE, FIRST_RELEASE

if TYPE_CHECKING:
    from refimpl.ir.straight import StraightLine

NOT_FOR_OPENCL = (
    "--builtins nvidia is NVIDIA's Vulkan driver, and its OpenCL driver has other built-ins. That "
    "one returns PTX as a program's binary (CL_PROGRAM_BINARIES): save it as a .ptx file, and give "
    "that as the kernel"
)


def _exact(name: str, fp: Arithmetic, *operands: Array) -> Array:
    from refimpl.ops.catalogue.library import FUNCTIONS

    op, spread = FUNCTIONS.get(name) or CATALOGUE[name], np.broadcast_arrays(*operands)
    signed = (x.view(f"i{x.itemsize}") if x.dtype.kind == "u" else x for x in spread)
    return map_blocks(lambda *lanes: ops.rounded(op, lanes, flushes=fp.flushes), *signed)


def _libclc(name: str, fp: Arithmetic, *operands: Array) -> Array:
    """It has no 16-bit algorithms, so those types go by way of f32.

    One of the first release's ops that it lacks is refused; any other function is exact.
    """
    if name not in FIRST_RELEASE:
        return _exact(name, fp, *operands)
    x = np.asarray(operands[0])
    line = _libclc_code(name, x.dtype)
    if line is None:
        fmt = F32 if x.itemsize == 2 else format_of(x)
        offered = [each for each, by_type in libclc.FUNCTIONS.items() if fmt in by_type]
        raise InputError(
            f"the libclc built-ins have no {format_of(x)} {name}; they have {', '.join(offered)}. "
            "Use --builtins exact"
        )
    return _run(line, fp, x)


@cache
def _libclc_code(name: str, dtype: DType) -> "StraightLine | None":
    from refimpl.frontends.python.tracer import traced

    def by_way_of_single(x: Expr) -> Expr:
        result = by_type[F32](x.convert(F32.dtype, flushes=False))
        return result.convert(dtype, flushes=False)

    by_type = libclc.FUNCTIONS.get(name, {}) if name in FIRST_RELEASE else {}
    fmt = find_format(dtype)
    if fmt in (F16, BF16) and by_type:
        return traced(by_way_of_single, dtype)
    return traced(by_type[fmt], dtype) if fmt in by_type else None


def _nvidia(name: str, fp: Arithmetic, *operands: Array) -> Array:
    """One call, as a shader that did nothing else would make it."""
    spread = np.broadcast_arrays(*operands)
    return _run(_nvidia_code(name, *(x.dtype for x in spread)), fp, *spread)


@cache
def _nvidia_code(name: str, *dtypes: DType) -> "StraightLine":
    from refimpl.frontends.python.tracer import traced
    from refimpl.ir.pipeline import rewritten

    return rewritten(traced(partial(call, name), *dtypes), _nvidia_compiler)


def _nvidia_compiler(code: Routine) -> None:
    from refimpl.nvidia.shaders.compiler import rewrite

    rewrite(code)


# Each takes a function's name, the arithmetic, and operands that broadcast.
BUILTINS: dict[str, Callable[..., Array]] = {"exact": _exact, "libclc": _libclc, "nvidia": _nvidia}


@cache
def _unit_code(name: str, dtype: DType) -> "StraightLine | None":
    """NVIDIA's own functions have a dot in their names, and are the same beside any built-ins."""
    if "." not in name:
        return None
    from refimpl.frontends.python.tracer import traced
    from refimpl.nvidia.instructions import LIBRARY
    from refimpl.nvidia.shaders.routines import ROUTINES

    function = ROUTINES.get(name.removeprefix("nvidia.")) or LIBRARY[name, dtype]
    operands = [x for x in signature(function).parameters.values() if x.default is x.empty]
    return traced(function, *[dtype] * len(operands))


@cache
def _library(builtins: str) -> Callable[..., Array]:
    def library(name: str, fp: Arithmetic, *operands: Array) -> Array:
        if line := _unit_code(name, np.asarray(operands[0]).dtype):
            return _run(line, Arithmetic(), *np.broadcast_arrays(*operands))
        return BUILTINS[builtins](name, fp, *operands)

    return library


def _run(line: "StraightLine", fp: Arithmetic, *operands: Array) -> Array:
    from refimpl.ir.evaluators.engines import run_line

    on = environment_with("libclc", fp, None)
    return run_line(line, on, *(x.reshape(-1) for x in operands)).reshape(operands[0].shape)


def _code_with_libclc(name: str, dtype: DType) -> "StraightLine | None":
    return _unit_code(name, dtype) or _libclc_code(name, dtype)


def environment_with(builtins: str, fp: Arithmetic, trial: Trial | None) -> Environment:
    code_of = _code_with_libclc if builtins == "libclc" else _unit_code
    rewrite = _nvidia_compiler if builtins == "nvidia" else None
    return Environment(fp, _library(builtins), trial, code_of, rewrite)
