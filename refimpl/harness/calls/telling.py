"""What a kernel was given in a launch, in words, for when it has failed or crashed."""

from collections.abc import Sequence

import numpy as np

from refimpl.harness.calls.c_calls import parameter_types
from refimpl.harness.calls.launcher import Launcher
from refimpl.harness.calls.scope import OUT
from refimpl.harness.launch import Batch, Image, Passed, Pointer, Sampler
from refimpl.harness.signature import Member, Place
from refimpl.layout import times

_MOST_VALUES = 16


def as_launched(launcher: Launcher, batch: Batch) -> str:
    """One sentence about the batch's first launch."""
    signature, dispatch = launcher.signature, batch.dispatches[0]
    buffers = (*launcher.job.op.operands[batch.in_place :], OUT)
    values = [_passed(each, buffers) for each in dispatch.arguments]
    if signature.language == "c":
        return (
            f"The function was called as {signature.name}"
            f"({', '.join(parameter_types(launcher, batch))}), with {_some(values)}. If its "
            "signature is another, describe that with --args."
        )
    grid = f"a grid of {times(dispatch.grid)}"
    grid += f" in work-groups of {times(dispatch.local_size)}" if dispatch.local_size else ""
    if signature.language != "glsl":
        names = (each.name for each in signature.at(Place.POSITION))
        given = _some(list(map(_named, names, values)))
        return f"The kernel was called as {signature.name}({given}), on {grid}."
    members = [member for formal in signature.at(Place.PUSH) for member in formal.members]
    labels = signature.constant_names
    parts = {
        "bindings": values,
        "push constants": [_named(each.name, _pushed(each, dispatch.push)) for each in members],
        "specialization constants": [_named(labels.get(id, str(id)), x) for id, x in batch.spec],
    }
    lists = "".join(f"the {what} {_some(each)}; " for what, each in parts.items() if each)
    return f"The shader was given {lists}and {grid}."


def _passed(passed: Passed, buffers: Sequence[str]) -> str:
    if isinstance(passed, Pointer | Image):
        return buffers[passed.buffer]
    if isinstance(passed, np.generic):
        return str(passed)
    return "0" if passed is None or isinstance(passed, Sampler) else "[...]"


def _pushed(member: Member, block: bytes) -> str:
    kind = {"float": "f", "int": "i"}.get(member.scalar.kind, "u")
    return str(np.frombuffer(block, f"{kind}{member.scalar.bits // 8}", 1, member.offset)[0])


def _named(name: str, value: str) -> str:
    return f"{name}={value}" if name else value


def _some(values: Sequence[str]) -> str:
    more = len(values) - _MOST_VALUES
    return ", ".join(values[:_MOST_VALUES]) + (f" and {more} more" if more > 0 else "")
