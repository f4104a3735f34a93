"""What a report calls a step."""

import re

from refimpl.ir.opcodes import EXACT_COMPARISONS, Opcode
from refimpl.ir.routine import Operation

_NAMES = {
    Opcode.ADD: "the addition",
    Opcode.SUB: "the subtraction",
    Opcode.MUL: "the multiplication",
    Opcode.DIV: "the division",
    Opcode.NEG: "the negation",
    Opcode.FMA: "the multiply-add",
    Opcode.MAD: "the multiply-add",
    Opcode.CONVERT: "the conversion",
    Opcode.FROM_INT: "the conversion from an integer",
    Opcode.TO_INT: "the conversion to an integer",
    Opcode.BITCAST: "the work on a float's bits",
    **dict.fromkeys([*EXACT_COMPARISONS, *EXACT_COMPARISONS.values()], "the comparison"),
}
# Built-ins that SPIR-V spells in another way than the source.
_IN_THE_SOURCE = {
    "Atan2": "atan",
    "InverseSqrt": "inversesqrt",
    "SmoothStep": "smoothstep",
    "fclamp": "clamp",
    "fmin_common": "min",
    "fmax_common": "max",
}


def step_name(operation: Operation) -> str:
    """As in "exp" or "the division". A step of a built-in has that built-in's name."""
    attributes = operation.attributes
    if operation.opcode is Opcode.UNDEFINED:
        return attributes.wording
    if attributes.relaxed:
        return "a mediump value"
    if attributes.builtin and attributes.builtin != "mad":
        name = re.sub("^[FN](?=[A-Z])|n?_r$", "", attributes.builtin)  # FMin, vstore_half_r
        return _IN_THE_SOURCE.get(name, name[0].lower() + name[1:])
    return _NAMES.get(operation.opcode, operation.name.removeprefix("sfu."))
