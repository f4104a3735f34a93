"""What a generated kernel works out between its loads and its store, in either language."""

import re
from typing import Any, NamedTuple

from refimpl.errors import InputError
from refimpl.formats import BF16, F8E4M3, F8E5M2, F16, F32, F64, I32, Format
from refimpl.harness.job import Job
from refimpl.harness.kernels.packing import Target
from refimpl.harness.kernels.writer import I64, LOADED, U32, Value, Writer, at_least_f32
from refimpl.literals import parse_bits, value_of
from refimpl.ops import OPS, Call
from refimpl.ops.op import Op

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
    # A cast has no arithmetic, so it need not ask for a type that many devices lack.
    is_plain_cast = job.op.is_conversion and job.op.name == "cast" and job.expr is None
    return F32 if compute is F16 and is_plain_cast and job.named_compute is None else compute


def write_body(writer: Writer, job: Job, operands: list[Value]) -> Result:
    """`operands` have the names in `LOADED`, and the compute type or, for integers, a wider one."""
    call, target = job.call.on_a_device(), Target(job.output)
    if job.expr is not None:
        return Result(_expression(writer, job.expr, call, operands), target)
    if call.op.is_conversion:
        return _CONVERSIONS[call.op.name](writer, call, operands[0], **dict(call.params))
    if not call.compute.is_float:
        # With a type of its own, the result is the true one, and so must not wrap on the way.
        is_long = call.storage is I32 and call.op.wraps and call.has_own_output
        operands = [writer.convert(x, I64 if is_long else I32) for x in operands]
    value = _applied(writer, call.op, operands, dict(call.params))
    if value.fmt.is_float and not job.output.is_float:
        value = writer.whole(value, Target(job.output, saturates=True))
    return Result(value, target)


def _applied(writer: Writer, op: Op, operands: list[Value], params: dict[str, Any]) -> Value:
    fmt = operands[0].fmt
    values = dict(zip(op.operands, operands, strict=True))
    values |= {name: writer.constant(value, fmt) for name, value in params.items()}
    return writer.apply(_own_text(writer, op, fmt), values, is_test=op.generic.is_boolean)


def _own_text(writer: Writer, op: Op, fmt: Format) -> str:
    def own(op: Op, fmt: Format) -> str:
        is_defined = (fmt if fmt.is_float else I32) in op.types
        return writer.text_of(op.kernel, fmt) if op.kernel and is_defined else ""

    if text := own(op, fmt):
        return text
    hint = "--compute f32, " if fmt is F64 and own(op, F32) else ""
    raise InputError(
        f"there is no built-in {writer.language} kernel for {op.name} in {fmt}; use {hint}--expr "
        f"or --kernel, or one of: {', '.join(name for name, op in OPS.items() if own(op, fmt))}"
    )


def _expression(writer: Writer, expr: str, call: Call, operands: list[Value]) -> Value:
    """The user's text. It has a block of its own, so that a parameter may have any name."""
    fmt, text = operands[0].fmt, f"({expr}\n)"
    if call.op.generic.is_boolean:
        value = writer.truth(text)
    elif not call.has_own_output and call.output is call.storage:
        value = writer.assigned(text, fmt)
    elif call.output.is_float:
        wide = F64 if F64 in (call.compute, call.output) else F32
        value = writer.convert(Value(text, U32), wide)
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
        f"    refimpl_result = {value};",
        "}",
    ]
    return Value("refimpl_result", value.fmt)


def _type_for(number: float, fmt: Format, call: Call) -> Format:
    """A parameter has the operands' type, unless that cannot hold it."""
    if isinstance(number, float):
        return fmt if fmt.is_float and call.real_type.size <= fmt.size else call.real_type
    return fmt if not fmt.is_float or value_of(parse_bits(str(number), fmt), fmt) == number else I32


def _cast(writer: Writer, call: Call, x: Value, rounding: Any, saturate: Any) -> Result:
    target = Target(call.output, rounding, saturate)
    return Result(x if call.output.is_float else writer.whole(x, target), target)


def _quantize(writer: Writer, call: Call, x: Value, scale: Any, zero_point: Any) -> Result:
    target = Target(call.output, saturates=True)
    steps = writer.apply("x / scale", {"x": x, "scale": writer.constant(scale, x.fmt)})
    if not call.output.is_float:
        return Result(writer.whole(steps, target, zero_point), target)
    if zero_point:
        wide = F64 if call.output is F64 else at_least_f32(x.fmt)
        zero = writer.convert(writer.constant(zero_point, I32), wide)
        steps = writer.let(f"{writer.convert(steps, wide)} + {zero}", wide)
    return Result(steps, target)


def _dequantize(writer: Writer, call: Call, x: Value, scale: Any, zero_point: Any) -> Result:
    wide = F64 if call.output is F64 else F32
    if x.fmt is I32 and call.storage is I32 and zero_point:
        x, zero = writer.convert(x, I64), writer.constant(zero_point, I64)
    else:
        x = writer.convert(x, wide if x.fmt.is_float else I32)
        zero = writer.constant(zero_point, x.fmt)
    steps = writer.convert(writer.let(f"{x} - {zero}", x.fmt) if zero_point else x, wide)
    value = writer.apply("x * scale", {"x": steps, "scale": writer.constant(scale, wide)})
    if not call.output.is_float:
        value = writer.whole(value, Target(call.output, saturates=True))
    return Result(value, Target(call.output))


_CONVERSIONS: dict[str, Any] = {"cast": _cast, "quantize": _quantize, "dequantize": _dequantize}
