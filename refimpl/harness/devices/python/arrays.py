"""How a library's arrays are made, and what must hold while a function works on them."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.harness.devices.python.memory import Lender
from refimpl.layout import Layout
from refimpl.ops import Call


class Arrays:
    """They are NumPy's, unless a subclass says otherwise."""

    array_types: Any = np.ndarray
    is_mutable = True

    def place(self, whole: Array, part: slice, layout: Layout) -> tuple[Any, Callable[[], Array]]:
        """The tensor that lies in `part` of a copy of `whole`, and a way to read the copy back."""
        copy = whole.copy()
        return layout.view(copy[part]), lambda: copy

    def calling(self, call: Call) -> AbstractContextManager[object]:
        """The settings under which arrays are made and functions are called."""
        return np.errstate(all="ignore")

    def finished(self, result: Any) -> Any:
        """Wait for a result. An accelerator reports a kernel's error only now."""
        return result

    def lending(self, lender: Lender) -> AbstractContextManager[object] | None:
        """Within this, a function that asks for uninitialised memory gets the lender's."""
        return None
