"""Each float step of a kernel or a model, for one input."""

import os
import re
from dataclasses import replace
from typing import Any, Unpack

from refimpl.api.choices import KernelChoice
from refimpl.api.load_kernel import loaded
from refimpl.api.options import KernelOptions, ModelOptions, parse
from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.files import PathLike
from refimpl.float_mode import in_default_mode
from refimpl.formats import F32, Format, format_of
from refimpl.harness.kernel_model import Kernel, kernel_model
from refimpl.literals import parse_bits
from refimpl.models import MODELS
from refimpl.ops import Op
from refimpl.tracing import Trace, trace_kernel, trace_model
from refimpl.vectors.dumps.arrays import as_array

_SUFFIX = re.compile(r"\.(?!e[0-9]+$)[^\W\d]\w*$", re.IGNORECASE)  # 1.e5 is a number


class TraceOptions(ModelOptions, KernelOptions, total=False):
    pass


@in_default_mode
def trace(
    subject: PathLike | int | Kernel, /, *values: Any, **options: Unpack[TraceOptions]
) -> Trace:
    """Each float step for one input. Print the result, or read its `steps` and `first`.

    `subject` is a kernel's file, a loaded kernel, or an op or a formula, to be computed by
    `model`, `kernel` or `expr`. A value is a number, or text as on the command line.
    There is one for each operand.
    """
    choices = parse(options, TraceOptions)
    chosen, building = choices.model, choices.kernel
    if isinstance(subject, int) or _names_an_op(subject):
        (op, fmt), model = chosen.resolve(str(subject)), chosen.model
    else:
        chosen.refuse("goes with an op's name, not with a kernel", "model")
        if not isinstance(subject, Kernel):
            subject, building = loaded(subject, building), KernelChoice()
        op, fmt, model = subject.op_for(len(values)), chosen.dtype, subject
    if fmt is None and isinstance(model, Kernel) and not any(hasattr(x, "dtype") for x in values):
        fmt = model.declared_type()
    inputs = _operands(op, values, fmt)
    call, setting = chosen.call(op, format_of(inputs[0])), chosen.setting()
    if model is None and building.has_source:
        model = kernel_model(building.job(call, setting, chosen.compute))
    else:
        building.refuse("needs a kernel's file or an expression, and no model")
    model = model or MODELS["exact"]
    if isinstance(model, Kernel):
        setting = chosen.setting(model)
        result = trace_kernel(model, call, inputs, setting)
    else:
        chosen.require_its_builtins()
        result = trace_model(model, call, inputs, setting)
    return replace(result, notes=(*result.notes, *model.claims(call, setting)))


def _names_an_op(subject: object) -> bool:
    """A formula may have points and slashes too, but it never ends as a file's name does."""
    if not isinstance(subject, str) or _SUFFIX.search(subject):
        return False
    return not (os.sep in subject and os.path.lexists(subject))


def _operands(op: Op, values: tuple[Any, ...], fmt: Format | None) -> list[Array]:
    if len(values) != op.arity:
        wanted = ("one value", "two values (A,B)", "three values (A,B,C)")[op.arity - 1]
        raise InputError(f"{op.name} takes {wanted}, not {len(values)}")
    operands = []
    for value in values:
        if isinstance(value, str):
            value = (fmt or F32).from_bits(parse_bits(value, fmt or F32))
        array = as_array(value, fmt, "the value")
        if array.size != 1:
            raise InputError(f"trace follows one value, not {array.size}")
        operands.append(array.reshape(()))
        fmt = format_of(array)
    return operands
