"""Running a straight line on whichever evaluator is quickest. All give the same bits."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.ir.environment import Environment
from refimpl.ir.evaluators.numpy.plan import Planner
from refimpl.ir.straight import StraightLine


@np.errstate(all="ignore")
def run_line(
    line: StraightLine, environment: Environment, *arguments: Any, out: Array | None = None
) -> Array:
    """The results, in `out` or a new array. A boolean is a uint8.

    Arguments are 1-D arrays of one length, or 0-D if they are the same in every lane.
    """
    planner, given = _planner(line), dict(zip(line.code.arguments.values(), arguments, strict=True))
    result = planner(environment, *map(given.get, planner.inputs))
    if out is None:
        out = np.empty(np.broadcast(*arguments).shape, result.dtype)
    out[...] = result
    return out.view(np.uint8) if out.dtype == bool else out


@lru_cache(maxsize=256)
def _planner(line: StraightLine) -> Planner:
    return Planner(replace(line, code=line.code.scratch_copy()))
