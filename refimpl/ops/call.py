"""What is computed, and in which types."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.formats import BF16, F32, F64, U8, Format
from refimpl.ops.op import Op
from refimpl.ops.parameters import Params, Usage, bind, spell


@dataclass(frozen=True, init=False)
class Call:
    """An op on operands that lie in memory as `storage`, worked out in `compute`.

    Its `op` is specialised: it has the facts that hold for these parameters and types.
    """

    op: Op
    storage: Format
    compute: Format
    output: Format
    params: Params  # every one, as a kernel receives it

    def __init__(
        self,
        op: Op,
        storage: Format,
        compute: Format | None = None,
        output: Format | None = None,
        params: Mapping[str, object] | Params = (),
    ) -> None:
        op, compute, given = op.generic, compute or storage, dict(params)
        op.require(storage)
        if compute is not storage and not (compute.is_float and storage.is_float):
            raise InputError(f"{storage} in memory cannot be computed as {compute}")
        if op.is_conversion and not (output or op.result):
            raise InputError(f"{op.name} needs a type to convert to; give --out-dtype (out_dtype=)")
        output = output or op.result or storage
        vars(self).update(op=op, storage=storage, compute=compute, output=output, _given=given)
        usage = Usage(bind(op.name, op.params, given, self.real_type), storage, compute, output)
        vars(self).update(op=specialised(op, usage), params=usage.params)

    @property
    def inputs(self) -> tuple[Format, ...]:
        """Each operand's type in memory."""
        return (self.storage,) * self.op.arity

    @property
    def converts(self) -> bool:
        """Whether operands change type on their way in."""
        return self.compute is not self.storage

    @property
    def has_own_output(self) -> bool:
        """Whether the output's type had to be named."""
        return self.output is not (self.op.generic.result or self.storage) or self.op.is_conversion

    @property
    def rounds(self) -> bool:
        """Whether results are real numbers rounded: not booleans, nor integers that wrap."""
        wraps = self.op.wraps and self.output is self.storage and not self.storage.is_float
        return not (self.op.is_boolean or wraps)

    @property
    def real_type(self) -> Format:
        """What real parameters are rounded to: the compute type, unless it could hold no scale."""
        if self.compute.is_float and not (self.op.is_conversion and self.compute.size == 1):
            return self.compute
        return self.compute if self.op.wraps else F64 if self.output is F64 else F32

    def numeric_params(self) -> dict[str, float]:
        """All but those that are words, as a cast's rounding is."""
        return {name: value for name, value in self.params if not isinstance(value, str)}

    def spelt_params(self) -> dict[str, str]:
        """As `--param` would take them."""
        return {name: spell(value, self.real_type) for name, value in self.params}

    def computed_in(self, compute: Format) -> "Call":
        """Parameters are rounded afresh from the values that were given."""
        return Call(self.op, self.storage, compute, self.output, vars(self)["_given"])

    def on_a_device(self) -> "Call":
        """No API computes in bf16 or fp8, so there they are only storage types."""
        is_storage_only = self.compute is BF16 or (self.compute.is_float and self.compute.size == 1)
        return self.computed_in(F32) if is_storage_only and not self.converts else self


def specialised(op: Op, usage: Usage) -> Op:
    """The same object for the same usage, so that equal calls compare equal."""
    if op.specialise is None and not (op.is_boolean and usage.output is not U8):
        return op
    return _specialised(op, usage, repr(usage.params))


@lru_cache(maxsize=1024)
def _specialised(op: Op, usage: Usage, tells_zeros_apart: str) -> Op:
    own = replace(op, origin=(op, usage), **(op.specialise(usage) if op.specialise else {}))
    if own.is_boolean and usage.output is not U8:
        estimate = own.estimate and _as_number(own.estimate)
        return replace(own, is_boolean=False, result=None, estimate=estimate)
    return own


def _as_number(test: Callable[..., Array]) -> Callable[..., Any]:
    return lambda *operands: test(*operands).astype(np.float64)


class AboutCall:
    """A record that holds a call, and answers for its parts."""

    call: Call

    @property
    def op(self) -> Op:
        return self.call.op

    @property
    def storage(self) -> Format:
        return self.call.storage

    @property
    def compute(self) -> Format:
        return self.call.compute

    @property
    def output(self) -> Format:
        return self.call.output
