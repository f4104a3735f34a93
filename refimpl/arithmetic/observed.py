"""An arithmetic that reports each of its operations."""

from collections.abc import Callable
from dataclasses import dataclass

from refimpl.arithmetic.core import Arithmetic
from refimpl.bits import Array


@dataclass(frozen=True)
class Observation:
    name: str  # the method: "add", "fma", "lt", "select", "convert", ...
    operands: list[Array]
    result: Array


class Observed(Arithmetic):
    """Gives the same bits as `base`, and hands every step to `observer`."""

    observer: Callable[[Observation], None]

    def __init__(self, base: Arithmetic, observer: Callable[[Observation], None]) -> None:
        super().__init__(**base.settings())
        object.__setattr__(self, "observer", observer)

    def _seen(self, name: str, operands: list[Array], result: Array) -> Array:
        self.observer(Observation(name, operands, result))
        return result
