"""What a generated kernel works out between its loads and its store, in any language."""

import re
from collections.abc import Callable
from typing import NamedTuple

from refimpl.arithmetic import Rounding
from refimpl.errors import InputError
from refimpl.formats import BF16, F8E4M3, F8E5M2, F16, F32, F64, I32, Format
from refimpl.harness.job import Job
from refimpl.harness.kernels.packing import Target
from refimpl.harness.kernels.steps import applied, composed, is_composed, work_type
from refimpl.harness.kernels.writer import I64, LOADED, U32, Value, Writer
from refimpl.literals import parse_bits, value_of
from refimpl.ops import Call

ASSIGNMENT = "refimpl_result = "  # on the line where a user's expression starts
_COMPUTE_TYPES = {
    F8E4M3: (F16, F32),
    F8E5M2: (F16, F32),
    F16: (F16, F32),
    BF16: (F32,),
    F32: (F16, F32, F64),
    F64: (F32, F64),
}


class Result(NamedTuple):
    """What is stored, and how it is rounded. For an integer output it is whole, and then wraps."""

    value: Value
    target: Target


def compute_type(job: Job) -> Format:
    """The type inside a generated kernel. No API computes in bf16 or fp8, so those mean f32."""
    compute, choices = job.call.on_a_device().compute, _COMPUTE_TYPES.get(job.storage)
    if choices and compute not in choices:
        names = ", ".join(each.name for each in choices)
        raise InputError(f"a device computes on {job.storage} in {names}, not in {compute}")
    # A conversion has no arithmetic in f16, so it need not ask for a type that many devices lack.
    is_spared = job.op.is_conversion and job.expr is None and job.named_compute is None
    return F32 if compute is F16 and is_spared else compute


def needed_types(job: Job) -> list[Format]:
    """The float types that a device must have for the job's generated kernel."""
    steps = work_type(job.call) if job.expr is None and is_composed(job.op) else F32
    wide = [F64] if F64 in (job.storage, job.output, steps) else []
    return [fmt for fmt in (compute_type(job), *wide) if fmt.is_float]


def write_body(writer: Writer, job: Job, operands: list[Value]) -> Result:
    """`operands` have the names in `LOADED`, and the compute type or, for integers, a wider one."""
    call = job.call.on_a_device()
    if job.expr is not None:
        return Result(_expression(writer, job.expr, call, operands), Target(call.output))
    if call.op.is_conversion:
        return _CONVERSIONS[call.op.name](writer, call, operands[0], **dict(call.params))
    if is_composed(call.op):
        return _stored(writer, composed(writer, call, operands), call.output)
    if not call.compute.is_float:
        # With a type of its own, the result is the true one, and so must not wrap on the way.
        is_long = call.storage is I32 and call.op.wraps and call.has_own_output
        operands = [writer.convert(x, I64 if is_long else I32) for x in operands]
    params = [writer.constant(float(value), operands[0].fmt) for _, value in call.params]
    return _stored(writer, applied(writer, call.op, [*operands, *params]), call.output)


def _stored(writer: Writer, value: Value, output: Format) -> Result:
    if value.fmt.is_float and not output.is_float:
        value = writer.whole(value, Target(output, saturates=True))
    return Result(value, Target(output))


def _expression(writer: Writer, expr: str, call: Call, operands: list[Value]) -> Value:
    """The user's text. It has a block of its own, so that a parameter may have any name."""
    fmt, text = operands[0].fmt, f"({expr}\n)"
    if call.op.generic.is_boolean:
        value = writer.truth(text)
    elif not call.has_own_output and call.output is call.storage:
        value = writer.assigned(text, fmt)
    elif call.output.is_float:
        wide = F64 if F64 in (call.compute, call.output) else F32
        value = writer.convert(Value(text, U32), wide)  # whatever its type really is
    else:
        value = writer.any_whole(text)
    names = dict(zip(call.op.operands, operands, strict=True))
    names = {name: x for name, x in names.items() if name not in LOADED}
    for name, number in call.params:
        is_named = name in re.findall(r"[A-Za-z_][A-Za-z0-9_]*", expr)
        if is_named and not isinstance(number, bool | str):
            names[name] = writer.constant(number, _type_for(number, fmt, call))
    writer.statements += [
        f"{writer.type(value.fmt)} refimpl_result;",
        "{",
        *(f"    const {writer.type(x.fmt)} {name} = {x};" for name, x in names.items()),
        f"    {ASSIGNMENT}{value};",
        "}",
    ]
    return Value("refimpl_result", value.fmt)


def _type_for(number: float, fmt: Format, call: Call) -> Format:
    """A parameter has the operands' type, unless that cannot hold it."""
    if isinstance(number, float):
        return fmt if fmt.is_float and call.real_type.size <= fmt.size else call.real_type
    return fmt if not fmt.is_float or value_of(parse_bits(str(number), fmt), fmt) == number else I32


def _cast(writer: Writer, call: Call, x: Value, rounding: Rounding, saturate: bool) -> Result:
    target = Target(call.output, rounding, saturate)
    return Result(x if call.output.is_float else writer.whole(x, target), target)


def _quantize(writer: Writer, call: Call, x: Value, scale: float, zero_point: int) -> Result:
    target = Target(call.output, saturates=True)
    if x.fmt is F64:
        writer.keeps_steps = True
        steps = writer.apply("x / scale", {"x": x, "scale": writer.constant(scale, F64)})
    else:
        steps = writer.quotient(x, scale, call.compute if call.compute.size > 1 else F32)
    if not call.output.is_float:
        return Result(writer.whole(steps, target, zero_point), target)
    if zero_point:
        steps = writer.convert(steps, F64) if call.output is F64 else steps
        zero = writer.convert(writer.constant(zero_point, I32), steps.fmt)
        narrows = steps.fmt is F32 and call.output is not F32
        steps = writer.odd_sum(steps, zero) if narrows else Value(f"({steps} + {zero})", steps.fmt)
    return Result(steps, target)


def _dequantize(writer: Writer, call: Call, x: Value, scale: float, zero_point: int) -> Result:
    fmt = call.output
    if not x.fmt.is_float and fmt.is_float and fmt is not F64:
        return Result(writer.product(x, zero_point, scale, fmt), Target(fmt))
    wide = F64 if fmt is F64 else F32
    values = {
        "x": x,
        "zero": writer.constant(zero_point, I32),
        "scale": writer.constant(scale, wide),
    }
    values = {name: writer.convert(value, wide) for name, value in values.items()}
    writer.keeps_steps = True
    return _stored(writer, writer.apply("(x - zero) * scale", values), fmt)


_CONVERSIONS: dict[str, Callable[..., Result]] = {
    "cast": _cast,
    "quantize": _quantize,
    "dequantize": _dequantize,
}
