"""Numbers as source text that a compiler reads exactly, and an op's parameters as macros."""

import math
import re

from refimpl.formats import F32, F64, I32, Format
from refimpl.ops import Call
from refimpl.toolchain import Flags


def literal(value: float, fmt: Format, language: str) -> str:
    """A scalar of "glsl", or of a language like C: an int, a double for f64, or else a float."""
    if not fmt.is_float:
        # The least integer's magnitude is too large for its type.
        return f"({value + 1:.0f}-1)" if value == I32.lowest else f"({value:.0f})"
    if math.isfinite(value) and language == "glsl":
        return f"({float(value)!r}{'lf' if fmt is F64 else ''})"
    if math.isfinite(value):
        return f"({re.sub(r'[.]?0*p', 'p', float(value).hex())}{'' if fmt is F64 else 'f'})"
    if language == "glsl":
        bits = F32.nan_bits if math.isnan(value) else F32.infinity_bits | (value < 0) << 31
        return f"uintBitsToFloat({bits:#x}u)"
    return f"({0.0 if math.isnan(value) else math.copysign(1, value)}f/0.0f)"


def parameter_macros(call: Call, language: str, flags: Flags) -> tuple[str, ...]:
    """PARAM_NAME=VALUE for each parameter, except any that the user defines."""
    given, macros = {define.partition("=")[0] for define in flags.defines}, []
    for name, value in call.params:
        if f"PARAM_{name}" not in given:
            fmt = call.real_type if isinstance(value, float) else I32
            text = value if isinstance(value, str) else literal(value, fmt, language)
            macros.append(f"PARAM_{name}={text}")
    return tuple(macros)
