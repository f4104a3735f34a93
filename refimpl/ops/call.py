"""What is computed, and in which types."""

from dataclasses import dataclass

from refimpl.errors import InputError
from refimpl.formats import BF16, F32, Format
from refimpl.ops.op import Op


@dataclass(frozen=True, init=False)
class Call:
    """An op on operands that lie in memory as `storage`, worked out in `compute`."""

    op: Op
    storage: Format
    compute: Format

    def __init__(self, op: Op, storage: Format, compute: Format | None = None) -> None:
        compute = compute or storage
        op.require(storage)
        if compute is not storage and not (compute.is_float and storage.is_float):
            raise InputError(f"{storage} in memory cannot be computed as {compute}")
        vars(self).update(op=op, storage=storage, compute=compute)

    @property
    def inputs(self) -> tuple[Format, ...]:
        """Each operand's type in memory."""
        return (self.storage,) * self.op.arity

    @property
    def output(self) -> Format:
        return self.op.result or self.storage

    @property
    def converts(self) -> bool:
        """Whether operands change type on their way in."""
        return self.compute is not self.storage

    def on_a_device(self) -> "Call":
        """No API computes in bf16, so there it is only a storage type."""
        return Call(self.op, BF16, F32) if self.storage is self.compute is BF16 else self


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
