"""How the runner calls the user's function, as C text."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from refimpl.errors import InputError
from refimpl.harness.calls.c_calls import c_type, parameter_types
from refimpl.harness.calls.launcher import Launcher
from refimpl.harness.calls.matching import choose
from refimpl.harness.job import Job
from refimpl.harness.launch import VECTOR_BYTES, Batch, ConstantData, LaunchLimits, Passed, Pointer
from refimpl.harness.signature import Signature
from refimpl.layout import Layout


class RunnerCall(NamedTuple):
    parameters: str
    statements: str  # in terms of `in`, `out`, `start` and `count`
    is_whole: bool = False  # it is told the layout, and so is not called for each row


def usual_call(arity: int) -> RunnerCall:
    inputs = "".join(
        f"const input_t *{name}, " for name in (["in"] if arity == 1 else "abc"[:arity])
    )
    passed = "".join(f"in[{number}] + start, " for number in range(arity))
    return RunnerCall(
        f"{inputs}output_t *out, REFIMPL_COUNT count",
        "    if ((size_t)(REFIMPL_COUNT)count != count)\n"
        '        fail("a row", "too long for the count\'s type; define REFIMPL_COUNT as size_t");\n'
        f"    REFIMPL_ENTRY({passed}out + start, (REFIMPL_COUNT)count);\n",
    )


def described_call(job: Job, layout: Layout) -> RunnerCall:
    """Every expression is worked out here, since the layout is known."""
    signature = Signature(name="the function", language="c")
    built = replace(job, kernel=Path("function.so"))  # by the user, so no build setting applies
    launcher = choose(built, "c", LaunchLimits(buffer_bytes=1 << 62), 1, lambda *_: signature)
    if launcher.in_place and not layout.in_place:
        raise InputError("the call has one buffer in place; generate the set with --in-place")
    part = layout if launcher.is_shaped else Layout([layout.row], in_place=layout.in_place)
    batches = list(launcher.plan(launcher.adjusted(part)))
    if any(batch.start + batch.length > part.size for batch in batches):
        raise InputError(
            f"the call would run past the end of the set's rows. Generate it with a --shape of "
            f"{launcher.rank} or more axes, whose last is a multiple of {launcher.unit or 1}"
        )
    types = parameter_types(launcher, batches[0])
    for at, passed in enumerate(batches[0].dispatches[0].arguments):
        if isinstance(passed, Pointer):
            is_output = _buffer(launcher, batches[0], passed) == "out"
            types[at] = "output_t *" if is_output else "const input_t *"
    lines = [line for batch in batches for line in _statements(launcher, batch)]
    statements = "".join(f"    {line}\n" for line in ["(void)in, (void)count;", *lines])
    return RunnerCall(", ".join(types), statements, launcher.is_shaped)


def _buffer(launcher: Launcher, batch: Batch, pointer: Pointer) -> str:
    number = pointer.buffer + batch.in_place
    return "out" if number == launcher.job.op.arity else f"in[{number}]"


def _statements(launcher: Launcher, batch: Batch) -> Iterator[str]:
    for dispatch in batch.dispatches:
        yield "{"
        values = []
        for at, passed in enumerate(dispatch.arguments):
            if isinstance(passed, Pointer):
                skipped = f" + {batch.start}" if batch.start else ""
                values.append(f"{_buffer(launcher, batch, passed)} + start{skipped}")
                continue
            definition, value = _constant(passed, f"argument{at}")
            values.append(value)
            yield from [f"    {definition}"] * bool(definition)
        yield f"    REFIMPL_ENTRY({', '.join(values)});"
        yield "}"


def _constant(passed: Passed, name: str) -> tuple[str, str]:
    """What to define first, if anything, and the argument."""
    if isinstance(passed, ConstantData):
        size = len(passed.data) + VECTOR_BYTES
        union = f"union {{ unsigned char bytes[{size}]; double align; }} {name} ALIGNED"
        data = ", ".join(f"{byte:#04x}" for byte in passed.data)
        return f"static const {union} = {{{{{data}}}}};", f"(const void *)&{name}"
    assert isinstance(passed, np.generic), "a C function takes no image, and no struct by value"
    bits = int(passed.view(f"u{passed.itemsize}"))
    if passed.dtype in (np.float16, np.float32, np.float64):
        members = f"uint{8 * passed.itemsize}_t bits; {c_type(passed.dtype)} value;"
        definition = f"static const union {{ {members} }} {name} = {{{bits:#x}u}}; /* {passed!s} */"
        return definition, f"{name}.value"
    if not isinstance(passed, np.signedinteger):  # other floats go by their bits
        return "", f"{bits}u"
    return "", "INT64_MIN" if passed == -(1 << 63) else str(passed)
