"""The old name, until the harness asks the entry point."""

from refimpl.ir.opcodes import Opcode


class Kind:
    BUILTIN, UNDEFINED = Opcode.CALL, Opcode.UNDEFINED
