"""From outputs to their likeliest causes."""

from refimpl.causes.fitting import FEW
from refimpl.causes.follow_up import separating_inputs, surrounding_inputs
from refimpl.causes.hypotheses.models import MODEL
from refimpl.causes.search import explanations, search
from refimpl.judge import Explanation, Report, Subject

__all__ = [
    "FEW",
    "explanations",
    "find_causes",
    "search",
    "separating_inputs",
    "surrounding_inputs",
]

_MOST = 1 << 17  # elements; of more, a sample is explained


def find_causes(subject: Subject, report: Report) -> tuple[Explanation, ...]:
    """What accounts for a report's failures, best first."""
    ranking, _ = search(subject, report, _MOST)
    kept = []
    for tie in ranking:
        # Flushing that the rule permits describes the device, but is no cause of these failures.
        causes = [each for each in tie if each.reproduced.any() or not each.reproduced.size]
        # A model that merely has a fault says less than the fault does.
        kept.append([each for each in causes if each.kind != MODEL] or causes)
    kept = [tie for tie in kept if tie]
    # A report shows only the first, and a minor cause there would pass for the cause.
    return explanations(kept) if kept and kept[0][0].leads else ()
