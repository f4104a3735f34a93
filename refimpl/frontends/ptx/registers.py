"""The registers of one call of a function."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from refimpl.frontends.ptx.builder import PtxBuilder
from refimpl.ir import flow
from refimpl.ir.expression import Expr
from refimpl.ir.opcodes import Opcode
from refimpl.ir.routine import DType, Operation, Register, Routine, Site


class RegisterFile:
    """Each has a home in the IR, which is assigned as often as it is.

    Until ways join, a read gets the value itself, with its type, and the home is not needed.
    """

    def __init__(self, build: PtxBuilder) -> None:
        self._build = build
        self._homes: dict[Hashable, Register] = {}
        self._values: dict[Hashable, Register] = {}
        self._written: list[Hashable] = []

    def read(self, key: Hashable, dtype: DType) -> Expr:
        """`dtype` is for a register that has none yet. Others of its size may come back."""
        build = self._build
        if key not in self._values:
            home = self._home(key, dtype)
            self._values[key] = build.code.register(build.dtype(home))
            build.assign(self._values[key], home)
            self._written.append(key)
        return Expr(build, self._values[key])

    def write(self, key: Hashable, value: Expr) -> None:
        home = self._home(key, value.dtype)
        self._build.assign(home, value.view(self._build.dtype(home)).register)
        self._values[key] = value.register
        self._written.append(key)

    def _home(self, key: Hashable, dtype: DType) -> Register:
        if key not in self._homes:
            self._homes[key] = self._build.code.register(dtype)
        return self._homes[key]

    def join(self) -> None:
        """Other code jumps to here."""
        self._values = {}

    @contextmanager
    def skippable(self) -> Iterator[None]:
        """For code that some threads go around."""
        self._written = []
        yield
        for key in self._written:
            self._values.pop(key, None)


def start_unset(code: Routine) -> None:
    """PTX may read a register that was never written. Using the value is a fault."""
    flow.arrange(code)
    first = code.blocks[0]
    first.operations[:0] = [
        Operation.copy(code.unset_value(code.dtypes[home]), home, Site())
        for home in sorted(flow.liveness(code)[first])
    ]


def allow_for_padding(code: Routine) -> None:
    """Compilers copy a struct in words, so a word counts as initialised if its first byte is."""
    for operation in code.operations():
        if operation.opcode is Opcode.IS_UNSET:
            operation.attributes = operation.attributes._replace(size=1)
