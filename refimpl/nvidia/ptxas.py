"""What ptxas makes of PTX's float instructions."""

from refimpl.ir import tidying
from refimpl.ir.renaming import assign_once
from refimpl.ir.rewriting import rewrite_by
from refimpl.ir.routine import Routine
from refimpl.nvidia import approximations, identities, nans
from refimpl.nvidia.fusing import fuse


def rewrite(code: Routine) -> None:
    assign_once(code)
    rewrite_by(code, tidying.of_constants, approximations.expanded)
    rewrite_by(code, tidying.of_constants, *identities.RULES)
    fuse(code)
    nans.settle(code)
