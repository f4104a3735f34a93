"""Running a line on one engine or the other, and seeing which of them did the work."""

import os
from collections import Counter
from contextlib import contextmanager
from unittest import mock

import numpy as np

from refimpl.ir.evaluators.numpy.plan import Planner
from refimpl.ir.evaluators.numpy.table import bind
from support import need_module


@contextmanager
def engine(name):
    """An empty name leaves the choice to refimpl."""
    if name != "numpy":
        need_module("llvmlite")
    before = os.environ.get("REFIMPL_ENGINE", "")
    os.environ["REFIMPL_ENGINE"] = name
    try:
        yield
    finally:
        os.environ["REFIMPL_ENGINE"] = before


@contextmanager
def lanes_by_engine():
    """Counts the lanes that machine code takes, and those that NumPy's plans do."""
    from refimpl.ir.evaluators.compiled.loop import Loop

    lanes, run, call = Counter(), Loop.run, Planner.__call__

    def counted_loop(loop, inputs, out, **how):
        lanes["compiled"] += out.size
        return run(loop, inputs, out, **how)

    def counted_plan(planner, environment, *inputs):
        sizes = (x.size for x in inputs if x.ndim and planner._line.operations)
        lanes["numpy"] += max(sizes, default=0)
        return call(planner, environment, *inputs)

    with (
        mock.patch.object(Loop, "run", counted_loop),
        mock.patch.object(Planner, "__call__", counted_plan),
    ):
        yield lanes


def compiled(line, setting, *inputs):
    with engine("compiled"):
        return setting.run(line, *inputs)


@np.errstate(all="ignore")
def plainly(line, setting, *inputs):
    """One entry of NumPy's table after another."""

    def step(operation, *operands):
        return bind(line.code, operation)(setting.environment(), *operands)

    return np.broadcast_to(line.walk(step, np.asarray, *inputs), np.broadcast(*inputs).shape)
