"""Making sure that a verdict is about the kernel, not how its dump was printed or read."""

import itertools
import math
import os
from collections.abc import Iterable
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
        if _same_file(source, output) and given.column == dump.column:
            raise InputError(f"{output} {_lacks_outputs(dump)}")


def _lacks_outputs(dump: Dump) -> str:
    holder = f"{dump.column!r} holds" if dump.column else "its values are"
    return (
        f"has no column of outputs: {holder} the inputs. If they are the outputs too, say so "
        "with --column"
    )


def _same_file(first: Any, second: Any) -> bool:
    both = is_path(first) and is_path(second)
    return both and os.path.realpath(first) == os.path.realpath(second)


def _column_taken_twice(inputs: Operands) -> str | None:
    pairs = itertools.combinations(zip(inputs.sources, inputs.dumps, strict=True), 2)
    for (first, one), (second, other) in pairs:
        if one.column and one.column == other.column and _same_file(first, second):
            return (
                f"two inputs were both read from {one.column!r} in {first}. Give --input-column "
                "once for each input"
            )
    return None


def misreading(subject: Subject, inputs: Operands, dump: Dump, reading: ReadChoice) -> str | None:
    """Why a failing dump may be right, but read as the wrong type or in the wrong byte order."""
    call = subject.conditions.call
    if call.op.is_boolean:
        return None
    # Only now that they fail: an op such as copy does return its inputs.
    has_inputs_name = not reading.column and is_usual_name(dump.column or "", "input")
    if has_inputs_name and dump.values.tobytes() in (x.tobytes() for x in inputs.arrays):
        return f"it {_lacks_outputs(dump)}"
    if not reading.input_column and (hint := _column_taken_twice(inputs)):
        return hint
    if reading.dtype is None and dump.too_fine and any(given.too_fine for given in inputs.dumps):
        return (
            f"the inputs and outputs have more digits than {call.storage} holds. Pass --dtype f64 "
            f"if that is their type, or --dtype {call.storage} to round them"
        )
    if dump.bounds is not None:
        return None
    _, block = next(subject.blocks(with_model=False))
    if call.has_own_output and block.output.tobytes() == block.inputs[0].tobytes():
        return None  # they do fit as the inputs' type, because the kernel did not convert them
    hint = misread_hint(block.output, block.nearest)
    if call.output.is_float and (places := _rounded_to(block.output, block.nearest)):
        hint = hint or (
            f"every value is the right one rounded to {places} decimal places, as by "
            f"np.round(y, {places}). Save the outputs as they are"
        )
    if dump.is_bytes and subject.expected is None:
        is_stated = reading.dtype is not None
        hint = hint or both_misread_hint(call, block.inputs, block.output, type_is_stated=is_stated)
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
        if (np.abs(np.round(want, places) - want) <= slack).all():
            return None  # rounding would change nothing, as with sums of short decimals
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
    call, dumps, fmt = problem.call, problem.given.dumps, problem.call.output
    if not any(given.doubt for given in dumps):
        return doubt
    shape = np.broadcast_shapes(*(given.values.shape for given in dumps))
    if math.prod(shape) != doubt[0].size:
        return doubt

    def truth_at(operands: Iterable[Array]) -> Array:
        return widen(rounded(call.op, [np.broadcast_to(x, shape).flatten() for x in operands], fmt))

    least = most = centre = truth_at(given.values for given in dumps)
    steps = _STEPS if len(dumps) == 1 else 2
    for operands in itertools.product(*(_possible_values(given, steps) for given in dumps)):
        truth = truth_at(operands)
        least, most = np.fmin(least, truth), np.fmax(most, truth)

    def moved(end: Array, by: Array) -> Array:
        wide = widen(end) + by
        wide = wide if fmt.has_infinity else np.clip(wide, fmt.lowest, fmt.largest)
        keep = (by == 0) | np.isnan(wide)
        return fmt.from_bits(np.where(keep, as_uint(end), as_uint(narrow(wide, fmt))))

    return moved(doubt[0], centre - most), moved(doubt[1], centre - least)


def _possible_values(given: Dump, steps: int) -> list[Array]:
    """Points across the range that each input may have been cut from."""
    if given.doubt is None:
        return [given.values]
    (first, last), fmt = map(widen, given.doubt), format_of(given.values)
    return [narrow(first + (last - first) * share, fmt) for share in np.linspace(0, 1, steps + 1)]
