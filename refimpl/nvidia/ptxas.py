"""What ptxas makes of PTX's float instructions."""

from refimpl.ir import passes
from refimpl.ir.renaming import assign_once
from refimpl.ir.rewriting import of_constants, rewrite_by
from refimpl.ir.routine import Routine
from refimpl.nvidia import approximations, caveats, identities, nans, pairs
from refimpl.nvidia.fusing import fuse


def rewrite(code: Routine) -> None:
    _name_each_value(code)
    rewrite_by(code, pairs.unpacked, of_constants, identities.of_one_value_twice)
    passes.simplify(code)  # a branch may have gone
    _name_each_value(code)
    rewrite_by(
        code, pairs.unpacked, of_constants, approximations.on_the_host, approximations.expanded
    )
    rewrite_by(code, of_constants, *identities.RULES, caveats.note_identities)
    fuse(code)
    rewrite_by(code, identities.select_of_a_sign_change)
    caveats.note_loops(code)
    _finish(code)


def rewrite_for_debugging(code: Routine) -> None:
    """With -G it optimises nothing."""
    _name_each_value(code)
    rewrite_by(code, approximations.expanded)
    _finish(code)


def _name_each_value(code: Routine) -> None:
    assign_once(code)
    passes.propagate(code)


def _finish(code: Routine) -> None:
    nans.settle(code)
    if barriers := [each for each in code.operations() if each.attributes.opaque]:
        for each in barriers:
            each.attributes = each.attributes._replace(opaque=False)
        passes.simplify(code)
