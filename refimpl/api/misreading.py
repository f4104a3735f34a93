"""Making sure that a verdict is about the kernel, not how its dump was printed or read."""

import os
from typing import Any

import numpy as np

from refimpl.api.choices import ReadChoice
from refimpl.api.operands import Operands, is_path
from refimpl.api.targets import Problem
from refimpl.arithmetic import narrow, widen
from refimpl.bits import Array, as_uint
from refimpl.errors import InputError
from refimpl.formats import format_of
from refimpl.judge import Subject
from refimpl.ops import rounded
from refimpl.vectors.dumps.hints import both_misread_hint, misread_hint
from refimpl.vectors.dumps.request import Dump, is_usual_name

_MANY = 8  # distinct values; fewer may be constants that the kernel returns
_STEPS = 16  # across the range of an input that may have been cut


def refuse_inputs_as_outputs(
    inputs: Operands, output: Any, dump: Dump, reading: ReadChoice
) -> None:
    """A table that lacks its outputs has only one column to choose: the inputs."""
    if dump.column is None or reading.column:
        return
    for source, given in zip(inputs.sources, inputs.dumps, strict=True):
        same_file = is_path(source) and os.path.realpath(source) == os.path.realpath(output)
        if (same_file and given.column == dump.column) or (
            is_usual_name(dump.column, "input") and given.values.tobytes() == dump.values.tobytes()
        ):
            raise InputError(
                f"{output} has no column of outputs: "
                + (f"{dump.column!r} holds" if dump.column else "its values are")
                + " the inputs. If they are the outputs too, say so with --column"
            )


def misreading(subject: Subject, inputs: Operands, dump: Dump, reading: ReadChoice) -> str | None:
    """Why a failing dump may be right, but read as the wrong type or in the wrong byte order."""
    fmt = subject.conditions.output
    if reading.dtype is None and dump.too_fine and any(given.too_fine for given in inputs.dumps):
        return (
            f"the inputs and outputs have more digits than {fmt} holds. Pass --dtype f64 if that "
            f"is their type, or --dtype {fmt} to round them"
        )
    if dump.bounds is not None:
        return None
    _, block = next(subject.blocks(with_model=False))
    hint = misread_hint(block.output, block.nearest)
    if fmt.is_float and (places := _rounded_to(block.output, block.nearest)):
        hint = hint or (
            f"every value is the right one rounded to {places} decimal places, as by "
            f"np.round(y, {places}). Save the outputs as they are"
        )
    if dump.is_bytes and subject.expected is None and fmt.is_float:
        hint = hint or both_misread_hint(subject.conditions.op, block.inputs[0], block.output)
    return hint


@np.errstate(all="ignore")
def _rounded_to(output: Array, right: Array) -> int | None:
    """The decimal place that the outputs were rounded at in their own type, if they all were."""
    fmt, got, want = format_of(output), widen(output), widen(right)
    got, want = got[np.isfinite(want)], want[np.isfinite(want)]
    slack = np.abs(want) * 2.0 ** (2 - fmt.precision)
    for places in range(2, 16):
        step = 10.0**-places
        distinct = np.unique(np.abs(got[got != 0]))
        chance = np.minimum(distinct * 2.0 ** (3 - fmt.precision) / step, 1).prod()
        on_grid = np.abs(np.round(got, places) - got) <= slack
        if (
            distinct.size >= _MANY
            and chance < 1e-9
            and (on_grid & (np.abs(got - want) <= step / 2 + 3 * slack)).all()
        ):
            return places
    return None


@np.errstate(all="ignore")
def doubted_outputs(problem: Problem, doubt: tuple[Array, Array]) -> tuple[Array, Array]:
    """All that the outputs may have been, if their decimals were cut.

    What cut them may have cut a few inputs too, unseen. So each range also grows by as much as
    the true value moves while its input prints alike.
    """
    given = problem.given.dumps[0] if len(problem.given.dumps) == 1 else None
    if not (given and given.doubt and given.values.size == doubt[0].size):
        return doubt
    op, fmt = problem.call.op, problem.call.storage
    first, last = (widen(end).reshape(-1) for end in given.doubt)
    least = most = centre = widen(rounded(op, [given.values.reshape(-1)]))
    for share in np.linspace(0, 1, _STEPS + 1):
        truth = widen(rounded(op, [narrow(first + (last - first) * share, fmt)]))
        least, most = np.fmin(least, truth), np.fmax(most, truth)

    def moved(end: Array, by: Array) -> Array:
        wide = widen(end) + by
        keep = (by == 0) | np.isnan(wide)
        return fmt.from_bits(np.where(keep, as_uint(end), as_uint(narrow(wide, fmt))))

    return moved(doubt[0], centre - most), moved(doubt[1], centre - least)
