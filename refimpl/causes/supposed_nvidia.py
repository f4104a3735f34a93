"""Evaluating a formula as an NVIDIA GPU would, bit for bit, in a shader or in a CUDA kernel."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from refimpl.arithmetic import Arithmetic, narrow, widen
from refimpl.bits import Array
from refimpl.causes.supposed_device import in_type
from refimpl.errors import InputError
from refimpl.formats import F32, Format, format_of
from refimpl.frontends.formula import lower
from refimpl.ir.builder import Builder
from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.numpy.table import bind
from refimpl.ir.expression import Expr
from refimpl.ir.opcodes import Opcode
from refimpl.ir.pipeline import rewritten
from refimpl.ir.routine import Operation, Register
from refimpl.ir.straight import StraightLine
from refimpl.models import Setting
from refimpl.nvidia import ptxas
from refimpl.ops import Call, Formula
from refimpl.ops.parameters import Params


class Toolchain(NamedTuple):
    """How a formula reached the GPU: as a shader, or as PTX's approximate instructions."""

    name: str
    division: str | None = None  # approx, full or rn; None for a shader
    flushes: bool = True


SHADER = Toolchain("a Vulkan shader")
_APPROX = "PTX's .approx instructions"
# Those in one group differ only near the ends of the range.
CUDA_GROUPS = (
    (
        Toolchain("CUDA's --use_fast_math or OpenCL's -cl-fast-relaxed-math", "approx"),
        Toolchain(f"{_APPROX} with no .ftz, as in CUDA's __expf", "approx", False),
        Toolchain(f"{_APPROX} and div.full, as in Triton", "full", False),
        Toolchain(f"{_APPROX} and div.full, with .ftz", "full"),
    ),
    (
        Toolchain(f"{_APPROX}, as in CUDA's __expf, and exact division", "rn", False),
        Toolchain(f"{_APPROX} with .ftz, and exact division", "rn"),
    ),
)

# What CUDA's intrinsics are made of.
_INTRINSICS: dict[str, Callable[..., Expr]] = {
    "exp2": lambda do, x: do("ex2", x),
    "exp": lambda do, x: do("ex2", do(Opcode.MUL, x, math.log2(math.e))),
    "exp10": lambda do, x: do("ex2", do(Opcode.MUL, x, math.log2(10))),
    "log2": lambda do, x: do("lg2", x),
    "log": lambda do, x: do(Opcode.MUL, do("lg2", x), math.log(2)),
    "log10": lambda do, x: do(Opcode.MUL, do("lg2", x), math.log10(2)),
    "pow": lambda do, a, b: do("ex2", do(Opcode.MUL, b, do("lg2", a))),
    "tan": lambda do, x: do("div", do("sin", x), do("cos", x)),
    "reciprocal": lambda do, x: do("rcp", x),
    "sin": lambda do, x: do("sin", x),
    "cos": lambda do, x: do("cos", x),
    "tanh": lambda do, x: do("tanh", x),
    "rsqrt": lambda do, x: do("rsqrt", x),
}
_IDEALS: dict[str, Callable[[Array], Array]] = {
    "sfu.rcp": np.reciprocal,
    "sfu.rsqrt": lambda x: 1 / np.sqrt(x),
    "sfu.sqrt": np.sqrt,
    "sfu.ex2": np.exp2,
    "sfu.lg2": np.log2,
    "sfu.sin": lambda turns: np.sin(2 * np.pi * np.fmod(turns, 1)),
    "sfu.cos": lambda turns: np.cos(2 * np.pi * np.fmod(turns, 1)),
    "sfu.tanh": np.tanh,
    "ex2.approx": np.exp2,
    "lg2.approx": np.log2,
    "rsqrt.approx": lambda x: 1 / np.sqrt(x),
    "sqrt.approx": np.sqrt,
    "sin.approx": lambda x: _IDEALS["sfu.sin"](_turns(x)),
    "cos.approx": lambda x: _IDEALS["sfu.cos"](_turns(x)),
}


@dataclass(frozen=True)
class SupposedGpu:
    """A formula, compiled. As a function, it gives the outputs for some inputs."""

    call: Call
    fmt: Format
    toolchain: Toolchain
    line: StraightLine

    def __call__(self, inputs: Sequence[Array]) -> Array:
        return self._run(Setting().environment(), inputs)

    def with_a_perfect_unit(self, inputs: Sequence[Array]) -> Array:
        """What any maker's GPU might give for the same steps."""
        return self._run(_PERFECT, inputs)

    def _run(self, on: Environment, inputs: Sequence[Array]) -> Array:
        result = _walked(self.line, on, *(in_type(self.fmt, x) for x in inputs))
        return in_type(self.call.output, result)


def _walked(line: StraightLine, on: Environment, *arguments: Array) -> Array:
    """Step by step. Most lines are run just once, on a few elements, so a plan would not pay."""

    def step(operation: Operation, *operands: Array) -> Array:
        return np.asarray(bind(line.code, operation)(on, *operands))

    return line.walk(step, np.asarray, *arguments)


def _turns(radians: Array) -> Array:
    return widen(narrow(radians * float(np.float32(0.5 / np.pi)), F32, "rtz"))


def _ideal(name: str, _: Arithmetic, x: Array, *others: Array) -> Array:
    """The unit's 16-bit results are cut short, and so may anyone's be."""
    if name not in _IDEALS:  # a routine around the unit
        return _walked(Setting().environment().code_of(name, x.dtype), _PERFECT, x, *others)
    return narrow(_IDEALS[name](widen(x)), format_of(x), "rtz" if x.itemsize == 2 else "rte")


_PERFECT = Environment(Arithmetic(), _ideal)


def on_gpu(call: Call, formula: Formula, fmt: Format, toolchain: Toolchain) -> SupposedGpu | None:
    """None if the toolchain lacks one of its functions, or it would not use the unit."""
    line = _compiled(formula, fmt, call.params, toolchain)
    return SupposedGpu(call, fmt, toolchain, line) if line else None


@lru_cache(maxsize=512)
def _compiled(
    formula: Formula, fmt: Format, params: Params, toolchain: Toolchain
) -> StraightLine | None:
    try:
        line = lower(formula, fmt.dtype, params=params)
        if toolchain is SHADER:
            line = Setting(builtins="nvidia").as_shader(line)
        else:
            build = Builder()
            arguments = [build.argument(n, fmt.dtype) for n in sorted(line.code.arguments)]
            step = partial(_as_ptx, toolchain, build, line)
            result = line.walk(step, build.code.constant, *arguments)
            line = rewritten(
                StraightLine(build.code, build.block.operations, result), ptxas.rewrite
            )
    except InputError:
        return None
    return line if line.calls else None


def _as_ptx(
    toolchain: Toolchain,
    build: Builder,
    source: StraightLine,
    operation: Operation,
    *operands: Register,
) -> Register:
    flushes, is_exact = toolchain.flushes, toolchain.division == "rn"

    def do(what: str | Opcode, first: Expr, *others: Expr | float) -> Expr:
        registers = [first.like(each).register for each in (first, *others)]
        if isinstance(what, Opcode):
            return Expr(build, build.apply(what, *registers, flushes=flushes, contracts=True))
        kind = "full" if (what, toolchain.division) == ("div", "full") else "approx"
        return Expr(build, build.call(f"{what}.{kind}", *registers, flushes=flushes))

    values, opcode = [Expr(build, each) for each in operands], operation.opcode
    if opcode is Opcode.CALL:
        if operation.name not in _INTRINSICS:
            raise InputError(f"CUDA has no intrinsic for {operation.name}")
        return _INTRINSICS[operation.name](do, *values).register
    if opcode in (Opcode.DIV, Opcode.SQRT) and not is_exact:
        return do(opcode.name.lower(), *values).register
    attributes = operation.attributes._replace(flushes=flushes if opcode.is_step else None)
    return build.emit(opcode, source.code.type_of(operation), *operands, **attributes._asdict())
