"""Everything besides the numbers that a verdict depends on."""

from dataclasses import dataclass

from refimpl.formats import Format
from refimpl.ops import Op
from refimpl.outcome import DeviceInfo


@dataclass(frozen=True, kw_only=True)
class Conditions:
    op: Op
    storage: Format
    compute: Format
    device: DeviceInfo | None = None
    allow_flush: bool = False
    strict_nan: bool = False
    # The kernel is ncnn's shader, which builds some ops from several built-ins.
    composed: bool = False

    @property
    def output(self) -> Format:
        return self.op.output_format(self.storage)

    @property
    def has_true_value(self) -> bool:
        """Whether results are floats, so that an error can be measured."""
        return self.output.is_float

    def built_with(self, *options: str) -> bool:
        return self.device is not None and not set(options).isdisjoint(
            self.device.build_options.split()
        )
