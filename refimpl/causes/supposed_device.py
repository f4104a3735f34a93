"""Evaluating a formula as some device might: an arithmetic, and built-ins with chosen errors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np

from refimpl.arithmetic import Arithmetic, narrow, widen
from refimpl.arithmetic.special import flushed
from refimpl.bits import Array
from refimpl.causes.leeway import is_compound, leeway
from refimpl.formats import F32, Format, format_of
from refimpl.frontends.formula import lower
from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.numpy.table import bind
from refimpl.ir.opcodes import SUMS_AND_PRODUCTS, Opcode
from refimpl.ir.routine import Operation, Routine
from refimpl.ir.straight import StraightLine
from refimpl.models.builtins import BUILTINS
from refimpl.ops import Call, Formula
from refimpl.ops.catalogue import CATALOGUE
from refimpl.ops.catalogue.library import FUNCTIONS
from refimpl.ops.parameters import Params
from refimpl.ops.truth import ulp_of

_IN_LIBCLC = ("exp", "log", "log2", "sin", "cos", "tanh", "atan")
_POLYNOMIAL_ERROR = 2.0**-10  # relative; a home-made exp may be this rough
_CANCELS = 4  # a sum cancels if it is this many times smaller than a term


def scales_by_exp(formula: Formula, params: Params = ()) -> bool:
    return not lower(formula, F32.dtype, params=params).calls.isdisjoint(("exp", "exp2"))


def in_type(fmt: Format, values: Array) -> Array:
    return values if format_of(values) is fmt else narrow(widen(values), fmt)


@dataclass(kw_only=True)
class SupposedDevice:
    """One evaluation, which notes what befell its steps in each lane."""

    call: Call
    fmt: Format
    fp: Arithmetic = field(default_factory=Arithmetic)
    builtins: str | None = None  # a model that supplies them; by default float64, rounded
    # Successive calls err in these directions by turns, by one ULP or by all their leeway.
    errs: tuple[int, int] = (0, 0)
    far: bool = False
    wraps: tuple[int, ...] = ()  # the ends of the range, +1 or -1, at which exp has no guard

    def run(self, formula: Formula, inputs: Sequence[Array]) -> Array:
        """The results in the call's output type."""
        self.calls, size = 0, inputs[0].size
        self.overflowed, self.underflowed, self.cancelled = np.zeros((3, size), bool)
        self.wrapped, self.unknown = np.zeros((2, size), bool)
        function = lower(formula, self.fmt.dtype, fuses=self.fp.fuses, params=self.call.params)
        operands = (in_type(self.fmt, x) for x in inputs)
        result = function.walk(partial(self._step, function), np.asarray, *operands)
        return in_type(self.call.output, np.broadcast_to(result, size))

    def _step(self, function: StraightLine, operation: Operation, *operands: Array) -> Array:
        if operation.result != function.result or not is_compound(self.call.op):
            return self._result(function.code, operation, *operands)
        # What the last step gives is no intermediate.
        before = self.overflowed.copy(), self.underflowed.copy()
        result = self._result(function.code, operation, *operands)
        self.overflowed, self.underflowed = before
        return result

    def _result(self, code: Routine, operation: Operation, *operands: Array) -> Array:
        """As the NumPy evaluator would, but for the steps that are a driver's own."""
        if operation.opcode in (Opcode.CALL, Opcode.SQRT):
            return self._call(operation.name, *operands)
        if operation.opcode is Opcode.DIV:
            return self._divide(*operands)
        result: Array = bind(code, operation)(Environment(self.fp, BUILTINS["exact"]), *operands)
        if operation.opcode in SUMS_AND_PRODUCTS:
            self.overflowed |= reduce(np.logical_and, map(np.isfinite, operands), np.isinf(result))
            if operation.opcode in (Opcode.MUL, Opcode.FMA):
                self.underflowed |= self._is_tiny(result) & (operands[0] != 0) & (operands[1] != 0)
            if operation.opcode is not Opcode.MUL:
                self.cancelled |= _CANCELS * np.abs(widen(result)) < np.abs(widen(operands[-1]))
        return result

    def _is_tiny(self, values: Array) -> Array:
        return np.asarray(np.abs(widen(values)) < self.fmt.smallest_normal)

    def _call(self, name: str, *operands: Array) -> Array:
        direction = self.errs[self.calls % 2]
        self.calls += 1
        if self.builtins == "libclc" and name in _IN_LIBCLC:
            return BUILTINS["libclc"](name, self.fp, *operands)
        sized = (np.broadcast_to(x, self.unknown.shape) for x in operands)
        wide, *others = (widen(flushed(x) if self.fp.flushes else x) for x in sized)
        if self.wraps and name in ("exp", "exp2"):
            return self._unguarded(wide if name == "exp2" else wide * math.log2(math.e), direction)
        op = FUNCTIONS.get(name) or CATALOGUE[name]
        # An estimate may stop short of overflow.
        function: Any = getattr(np, name, op.estimate) if name in FUNCTIONS else op.estimate
        value = function(wide, *others)
        if direction and not op.is_exact:
            step = leeway(op, wide, value, self.fmt) if self.far else ulp_of(value, self.fmt)
            value = np.where(value == 0, value, value + direction * step)
        result = narrow(value, self.fmt)
        if name.startswith(("exp", "sinh", "cosh", "pow", "square")):
            self.overflowed |= np.isinf(result) & (wide != 0)
            self.underflowed |= self._is_tiny(result) & (wide != 0)
        if name.startswith("log") and name != "log1p":
            self.cancelled |= _CANCELS * np.abs(wide - 1) < 1
        return flushed(result) if self.fp.flushes else result

    def _divide(self, a: Array, b: Array) -> Array:
        quotient, direction = self.fp.div(a, b), self.errs[self.calls % 2]
        self.calls += 1
        self.overflowed |= np.isinf(quotient) & np.isfinite(a) & (b != 0)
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
