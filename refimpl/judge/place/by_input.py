"""Elements sorted by input, to set the places where one fails beside those where it passes."""

from functools import cached_property

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.judge.subject import Subject


class ByInput:
    """The written elements in the order of their inputs. Equal inputs share a label, as do NaNs.

    Sorting is slow, so it waits until a search has seen in `failing` that it may find something.
    """

    def __init__(self, subject: Subject, failing: Array, written: Array) -> None:
        self._subject, self._failing, self._written = subject, failing, written
        self.failing = np.flatnonzero(failing & written)  # flat indices

    @cached_property
    def _keys(self) -> list[Array]:
        fmt, operands = self._subject.conditions.storage, self._subject.inputs
        return [fmt.rank(x) * ~fmt.is_nan(x) for x in map(self._subject.elements, operands)]

    @cached_property
    def index(self) -> Array:
        keys = self._keys
        order = np.argsort(keys[0]) if len(keys) == 1 else np.lexsort(keys[::-1])
        return np.asarray(order if self._written.all() else order[self._written[order]])

    @cached_property
    def label(self) -> Array:
        changes = np.logical_or.reduce([np.diff(key[self.index]) != 0 for key in self._keys])
        return np.concatenate([[0], np.cumsum(changes)])

    @cached_property
    def fails(self) -> Array:
        return np.asarray(self._failing[self.index])

    @cached_property
    def output(self) -> Array:
        return np.asarray(as_uint(self._subject.elements(self._subject.outcome.output))[self.index])

    @cached_property
    def twofold(self) -> Array:
        return self.mixed(np.ones(self.index.size, bool))

    @property
    def may_be_twofold(self) -> bool:
        """Whether some first operand both fails and passes, which is far quicker to tell."""
        key = self._keys[0]
        failing, passing = np.sort(key[self.failing]), np.sort(key[self._written & ~self._failing])
        return bool((passing.take(passing.searchsorted(failing), mode="clip") == failing).any())

    def having(self, mask: Array) -> Array:
        """The elements whose input occurs in `mask`."""
        found = np.zeros(self.label[-1] + 1, bool)
        found[self.label[mask]] = True
        return np.asarray(found[self.label])

    def mixed(self, among: Array) -> Array:
        """The elements of `among` whose input both fails and passes there."""
        return np.asarray(
            among & self.having(among & self.fails) & self.having(among & ~self.fails)
        )
