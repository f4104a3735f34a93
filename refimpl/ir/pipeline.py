"""From what a front end built to what an evaluator runs."""

from refimpl.ir import passes, uninitialised
from refimpl.ir.routine import Rewrite, Routine


def finish(code: Routine, *, fuses: bool, rewrite: Rewrite | None = None) -> None:
    """`fuses` says whether the device contracts what allows it, unless `rewrite` sees to that."""
    passes.simplify(code)
    if any(operation.attributes.relaxed for operation in code.operations()):
        passes.stay_in_half(code)
    if rewrite:
        rewrite(code)
        passes.remove_dead(code)
    elif fuses and any(operation.attributes.contracts for operation in code.operations()):
        passes.contract(code)
        passes.remove_dead(code)
    uninitialised.add_shadows(code)
