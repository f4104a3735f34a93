"""Evaluating a formula as some device might: an arithmetic, and built-ins with chosen errors."""

import math
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np

from refimpl.arithmetic import Arithmetic, narrow, widen
from refimpl.arithmetic.special import flushed
from refimpl.bits import Array
from refimpl.causes.leeway import leeway
from refimpl.formats import F32, Format, format_of
from refimpl.frontends.formula import lower
from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.numpy.table import bind
from refimpl.ir.opcodes import SUMS_AND_PRODUCTS, Opcode
from refimpl.ir.routine import Operation, Routine
from refimpl.models.builtins import BUILTINS
from refimpl.ops import Formula
from refimpl.ops.catalogue import CATALOGUE
from refimpl.ops.catalogue.library import FUNCTIONS
from refimpl.ops.truth import ulp_of

_IN_LIBCLC = ("exp", "log", "log2", "sin", "cos", "tanh", "atan")
_POLYNOMIAL_ERROR = 2.0**-10  # relative; a home-made exp may be this rough


def scales_by_exp(formula: Formula) -> bool:
    return not lower(formula, F32.dtype).calls.isdisjoint(("exp", "exp2"))


@dataclass(kw_only=True)
class SupposedDevice:
    """One evaluation, which notes where a step overflowed or an exponent wrapped."""

    fmt: Format
    fp: Arithmetic = field(default_factory=Arithmetic)
    builtins: str | None = None  # a model that supplies them; by default float64, rounded
    # Successive calls err in these directions by turns, by one ULP or by all their leeway.
    errs: tuple[int, int] = (0, 0)
    far: bool = False
    wraps: tuple[int, ...] = ()  # the ends of the range, +1 or -1, at which exp has no guard

    def run(self, formula: Formula, x: Array) -> Array:
        """The result in the type of `x`."""
        self.calls = 0
        self.overflowed, self.wrapped, self.unknown = np.zeros((3, x.size), bool)
        function = lower(formula, self.fmt.dtype, fuses=self.fp.fuses)
        step, storage = partial(self._step, function.code), format_of(x)
        if storage is self.fmt:
            return function.walk(step, np.asarray, x)
        return narrow(widen(function.walk(step, np.asarray, narrow(widen(x), self.fmt))), storage)

    def _step(self, code: Routine, operation: Operation, *operands: Array) -> Array:
        """As the NumPy evaluator would, but for the steps that are a driver's own."""
        if operation.opcode in (Opcode.CALL, Opcode.SQRT):
            return self._call(operation.name, *operands)
        if operation.opcode is Opcode.DIV:
            return self._divide(*operands)
        result: Array = bind(code, operation)(Environment(self.fp, BUILTINS["exact"]), *operands)
        if operation.opcode in SUMS_AND_PRODUCTS:
            self.overflowed |= reduce(np.logical_and, map(np.isfinite, operands), np.isinf(result))
        return result

    def _call(self, name: str, x: Array) -> Array:
        direction = self.errs[self.calls % 2]
        self.calls += 1
        if self.builtins == "libclc" and name in _IN_LIBCLC:
            return BUILTINS["libclc"](name, self.fp, x)
        wide = widen(flushed(x) if self.fp.flushes else x)
        if self.wraps and name in ("exp", "exp2"):
            return self._unguarded(wide if name == "exp2" else wide * math.log2(math.e), direction)
        op = FUNCTIONS.get(name) or CATALOGUE[name]
        function: Any = getattr(np, name, op.estimate)  # an estimate may stop short of overflow
        value = function(wide)
        if direction:
            step = leeway(op, wide, value, self.fmt) if self.far else ulp_of(value, self.fmt)
            value = np.where(value == 0, value, value + direction * step)
        result = narrow(value, self.fmt)
        if name.startswith(("exp", "sinh", "cosh")):
            self.overflowed |= np.isinf(result)
        return flushed(result) if self.fp.flushes else result

    def _divide(self, a: Array, b: Array) -> Array:
        quotient, direction = self.fp.div(a, b), self.errs[self.calls % 2]
        self.calls += 1
        if not self.far or not direction:
            return quotient
        return narrow(widen(quotient) * (1 + direction * 2.0 ** (2 - self.fmt.precision)), self.fmt)

    def _unguarded(self, power: Array, direction: int) -> Array:
        """2^power with its exponent added to the bits. How it was reduced makes no difference."""
        fmt = self.fmt
        doubt = np.abs(power) * 2.0 ** (2 - fmt.fraction_bits)
        lost = ~(doubt < 2.0**-5) & ~(np.abs(power) < 8 * fmt.emax)
        power = np.where(lost, 0.0, power + self.far * direction * (_POLYNOMIAL_ERROR + doubt))
        whole = np.floor(power)
        exponent = whole.astype(np.int64) + fmt.emax
        fraction = np.rint((np.exp2(power - whole) - 1) * 2.0**fmt.fraction_bits).astype(np.int64)
        side = np.sign(power) * ((exponent <= 0) | (exponent > 2 * fmt.emax))
        # Beside the fields of zero and infinity, adding to the bits and scaling by 2^m part ways.
        at_edge = (exponent + 2) % (2 * fmt.emax + 2) < 4
        self.unknown |= lost | at_edge | ((side != 0) & ~np.isin(side, self.wraps))
        self.wrapped |= side != 0
        return fmt.from_bits(((exponent << fmt.fraction_bits) + fraction).astype(fmt.uint))
