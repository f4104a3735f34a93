"""Results that a specification leaves undefined, and which outputs depend on them.

Such a result is first given its usual value, as C would. The kernel is then run again with
stand-ins in its place. An output that changes depends on it, whether through arithmetic, a branch
or memory; if the result was discarded, none does.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from refimpl.bits import Array, as_uint
from refimpl.errors import DeviceError
from refimpl.ir.routine import Operation, Site

# On either side of any likely threshold, yet small enough for a loop over them to end.
STAND_INS = {"f": (np.nan, 1000.0, -1000.0), "i": (-1001, 1000, 0)}
_ROUNDS = range(len(STAND_INS["f"]))


class Origin(NamedTuple):
    """A place that can make an undefined value."""

    site: Site
    what: str  # such as "pow(x, y) for x < 0"
    is_fault: bool = False  # an integer division by zero: a kernel that uses one has no goldens


def origin_of(undefined: Operation) -> Origin:
    return Origin(undefined.site, undefined.attributes.wording, bool(undefined.attributes.fault))


@dataclass(frozen=True, eq=False)
class Trial:
    """A run that notes the origins that it meets, or gives those in `replaced` a stand-in."""

    only_faults: bool = False
    met: dict[Origin, None] = field(default_factory=dict)
    replaced: Collection[Origin] = ()
    round: int = 0

    def awaits(self, origin: Origin) -> bool:
        is_followed = origin.is_fault or not self.only_faults
        return is_followed and not self.replaced and origin not in self.met

    def stand_in(self, undefined: Operation) -> float | None:
        """What it puts in place of this operation's undefined results, if anything."""
        options = undefined.attributes.stand_ins
        return options[self.round % len(options)] if origin_of(undefined) in self.replaced else None

    def fate(self, origin: Origin) -> tuple[bool, int | None]:
        """Equal for trials that treat this origin alike."""
        return self.awaits(origin), self.round if origin in self.replaced else None


def dependents(trial: Trial, output: Array, run: Callable[[Trial], Array]) -> dict[Origin, Array]:
    """For each origin that `trial` met and that reaches `output`, the elements that it reaches."""

    def changed(origins: Collection[Origin]) -> Array:
        differs = np.zeros(output.shape, bool)
        for round in _ROUNDS:
            try:
                again = run(Trial(replaced=origins, round=round))
            except DeviceError as error:
                if error.kind != "step-limit":
                    raise
                continue  # the stand-in became a loop's count, so the others must tell
            differs |= as_uint(again) != as_uint(output)
        return differs

    if not trial.met or not (together := changed(trial.met)).any():
        return {}
    if len(trial.met) == 1:
        return dict.fromkeys(trial.met, together)
    # An engine may also meet an origin in lanes that discard it, and so in another order.
    origins = sorted(trial.met, key=lambda each: (each.site.line or 0, str(each.site), each.what))
    found = {origin: changed([origin]) for origin in origins}
    rest = together & ~np.any(list(found.values()), axis=0)  # it takes several to change these
    for index, origin in enumerate(origins):
        if rest.any():  # they go to the first origin without which they stay as they were
            needs_it = rest & ~changed(origins[index + 1 :])
            found[origin] |= needs_it
            rest &= ~needs_it
    return {origin: reached for origin, reached in found.items() if reached.any()}
