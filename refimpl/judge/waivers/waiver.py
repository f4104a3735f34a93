"""One waiver: the runs that it applies to, and the failures that it covers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.formats import F32, Format, format_of, get_format
from refimpl.input_ranges import parse_range
from refimpl.judge.codes import FIRST_FAILURE, Code
from refimpl.judge.conditions import Conditions
from refimpl.literals import is_pattern
from refimpl.ops.parameters import bind

ANY = "*"
WAIVABLE = {code.kind: code for code in Code if FIRST_FAILURE <= code < Code.NEVER_WRITTEN}


@dataclass(frozen=True, kw_only=True)
class Waiver:
    op: str  # as the op spells its own name
    device: str  # API[:TEXT] as for --device; * takes in dumps too
    range: str  # of the first operand
    reason: str
    rule: str | None = None
    dtype: str | None = None
    kind: str | None = None  # of failure; several are joined by commas
    range_b: str | None = None
    range_c: str | None = None
    out_dtype: str | None = None
    params: Mapping[str, str] | None = None  # those that it leaves out may have any value

    @property
    def ranges(self) -> dict[int, str]:
        """Those that leave anything out, by the operand's number."""
        texts = enumerate((self.range, self.range_b, self.range_c))
        return {number: text for number, text in texts if text not in (None, ANY) and text}

    @property
    def scope(self) -> str:
        """What it covers, to follow the word "failures"."""
        return f"{self._place()} on {self.device}{self._limits()}"

    def subject(self, conditions: Conditions) -> str:
        """The same, to follow "the waiver for"."""
        return f"{conditions.op.name} on {self.device} {self._place()}{self._limits()}"

    def _place(self) -> str:
        return "at any input" if self.range == ANY else f"in {self.range}"

    def _limits(self) -> str:
        limits = {"kind": self.kind, "b in": self.range_b, "c in": self.range_c}
        words = [f"{label} {value}" for label, value in limits.items() if value]
        return f" ({', '.join(words)})" if words else ""

    def input_type(self, otherwise: Format) -> Format:
        """The waiver's own type. Bit patterns mean nothing in another, so they default to f32."""
        if self.dtype is not None:
            return otherwise if self.dtype == ANY else get_format(self.dtype)
        by_pattern = any(
            is_pattern(end) for text in self.ranges.values() for end in text.split(":")
        )
        return F32 if by_pattern else otherwise

    def applies(self, conditions: Conditions) -> bool:
        return (
            self.op in (ANY, conditions.op.name)
            and self.input_type(conditions.storage) is conditions.storage
            and self.out_dtype in (None, conditions.output.name)
            and self._is_for_device(conditions)
            and self._fits_call(conditions)
        )

    def _is_for_device(self, conditions: Conditions) -> bool:
        device = conditions.device
        api, _, text = self.device.lower().partition(":")
        names = () if device is None or device.api != api else (device.platform, device.name)
        return self.device == ANY or any(text in name.lower() for name in names)

    def _fits_call(self, conditions: Conditions) -> bool:
        """Whether its ranges mean anything in this type, and its parameters round to the call's."""
        call = conditions.call
        try:
            for text in self.ranges.values():
                parse_range(text, call.storage)
            given = {**dict(call.params), **(self.params or {})}
            params = bind(call.op.name, call.op.params, given, call.real_type)
        except InputError:
            return False
        return params == call.params and max(self.ranges, default=0) < call.op.arity

    def covers(self, rule: str, codes: Array, inputs: Sequence[Array]) -> Array:
        """Which of these failures of a rule."""
        covered = np.full(codes.size, self.rule in (None, rule))
        if self.kind is not None:
            covered &= np.isin(codes, [WAIVABLE[kind] for kind in self.kind.split(",")])
        for number, text in self.ranges.items():
            covered &= parse_range(text, format_of(inputs[number])).holds(inputs[number])
        return covered
