"""The old name, until the harness takes the new one."""

from refimpl.frontends.spirv.symbols import PUSH_CONSTANTS as PUSH_CONSTANTS
