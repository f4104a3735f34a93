"""OpenCL C for an op or an expression, at any width."""

from refimpl.formats import F16, F32, F64, I8, I16, I32, U8, Format
from refimpl.harness.job import Job
from refimpl.harness.kernels.body import Result, compute_type, write_body
from refimpl.harness.kernels.constants import literal
from refimpl.harness.kernels.packing import Dialect, Target
from refimpl.harness.kernels.writer import (
    I64,
    LOADED,
    U32,
    OwnKernel,
    Value,
    Writer,
    at_least_f32,
)
from refimpl.ops.op import KernelText

_FLOATS = {F16: "half", F32: "float", F64: "double"}
_SCALARS = _FLOATS | {I8: "char", U8: "uchar", I16: "short", I32: "int", U32: "uint", I64: "long"}
_BITS = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}  # by size
_EXTENSIONS = {F16: "cl_khr_fp16", F64: "cl_khr_fp64"}


def element_type(fmt: Format) -> str:
    """What a pointer to this type points to: its bits, if OpenCL C has no such type."""
    return _SCALARS.get(fmt) or _BITS[fmt.size]


def opencl_source(job: Job) -> OwnKernel:
    """The kernel for `job.expr`, or else for `job.op`."""
    compute, writer = compute_type(job), _OpenCLWriter(job.width)
    operands = [Value(name, compute) for name in LOADED[: job.op.arity]]
    for x in operands:
        loaded = writer.convert(writer.load(f"in_{x}", job.storage, compute), compute)
        writer.statements.append(f"const V {x} = {loaded};")
    writer.store(write_body(writer, job, operands))

    parameters = [f"__global const {element_type(job.storage)} *in_{x}" for x in operands]
    parameters.append(f"__global {element_type(job.output)} *out")
    own_type = writer.type(compute)
    used = writer.used | ({job.storage, job.output} - {F16})  # any device may point to halves
    lines = [
        *(
            f"#pragma OPENCL EXTENSION {name} : enable"
            for t, name in _EXTENSIONS.items()
            if t in used
        ),
        *writer.preamble(),
        f"typedef {own_type} V;",
        f"__kernel void refimpl_kernel({', '.join(parameters)})",
        "{",
        "    const size_t i = get_global_id(0);",
        *(f"    {statement}" for statement in writer.statements),
    ]
    return OwnKernel("\n".join([*lines, "}", ""]), job.width)


class _OpenCLWriter(Writer):
    language = "OpenCL"
    dialect = Dialect("(int)", "(uint)", "(float)", "as_uint", "as_float", "clz", "")
    suffix = ".cl"

    def __init__(self, lanes: int) -> None:
        super().__init__(lanes)
        self.n = "" if lanes == 1 else str(lanes)

    def type(self, fmt: Format) -> str:
        self.used.add(fmt)
        return _SCALARS[fmt] + self.n

    def constant(self, value: float, fmt: Format) -> Value:
        return Value(f"({self.type(fmt)})(({_SCALARS[fmt]}){literal(value, fmt, 'opencl')})", fmt)

    def convert(self, value: Value, fmt: Format, mode: str = "") -> Value:
        return value if value.fmt is fmt else Value(f"convert_{self.type(fmt)}{mode}({value})", fmt)

    def assigned(self, text: str, fmt: Format) -> Value:
        return Value(text, fmt)

    def whole(self, value: Value, target: Target, offset: int = 0) -> Value:
        mode = "_sat" * target.saturates + f"_{target.rounding}" * value.fmt.is_float
        if not offset:
            return self.convert(value, target.fmt, mode) if mode else value
        wide = I64 if target.fmt is I32 else I32
        total = f"add_sat({self.convert(value, wide, mode)}, {self.constant(offset, wide)})"
        return self.convert(Value(total, wide), target.fmt, "_sat")

    def any_whole(self, text: str) -> Value:
        return Value(f"convert_int{self.n}_sat_rte{text}", I32)

    def truth(self, text: str) -> Value:
        # True is 1 for a scalar but -1 in a vector's lane.
        return Value(f"(convert_int{self.n}(({text}) != (char)0) & 1)", I32)

    def each(self, function: str, arguments: list[Value], fmt: Format) -> Value:
        if not self.n:
            return super().each(function, arguments, fmt)
        names = list(map(self.named, arguments))
        lanes = (", ".join(f"{x}.s{lane:x}" for x in names) for lane in range(self.lanes))
        return Value(f"({self.type(fmt)})({', '.join(f'{function}({x})' for x in lanes)})", fmt)

    def words(self, value: Value) -> list[Value]:
        n, fmt = self.n, value.fmt
        bits = f"as_{_BITS[fmt.size]}{n}({value})" if fmt.is_float else f"abs({value})"
        low, zero = Value(f"convert_uint{n}({bits})", U32), self.constant(0, U32)
        high = Value(f"convert_uint{n}({bits} >> 32)", U32) if fmt.size == 8 else zero
        if fmt.is_float:
            return [high, low] if fmt is F64 else [low, zero]
        return [self.convert(self.truth(f"{value} < {self.constant(0, fmt)}"), U32), high, low]

    def text_of(self, kernel: KernelText, fmt: Format) -> str:
        return (not fmt.is_float and kernel.opencl_i32.format(n=self.n)) or kernel.opencl

    def function(self, name: str, text: str, names: list[str], fmt: Format, is_test: bool) -> str:
        result, value = (self.type(I32), self.truth(text).text) if is_test else ("V", text)
        source = (
            f"{result} {name}({', '.join(f'V {each}' for each in names)}) {{ return {value}; }}"
        )
        if fmt.is_float:
            return source
        macros = f"#define SIGNED as_{self.type(fmt)}\n#define UNSIGNED as_u{self.type(fmt)}"
        return f"{macros}\n{source}"

    def helper_macros(self, wide: Format) -> list[str]:
        return [
            f"#define WIDE {self.type(wide)}",
            f"#define IS_DOUBLE {int(wide is F64)}",
            f"#define SIZED(name) name{self.n and '##'}{self.n}",
        ]

    def load(self, pointer: str, storage: Format, compute: Format) -> Value:
        if storage is F16 and compute is not F16:
            return Value(f"vload_half{self.n}(i, {pointer})", F32)
        value = Value(f"vload{self.n}(i, {pointer})" if self.n else f"{pointer}[i]", storage)
        return value if storage in _SCALARS else self.widened(value, storage)

    def store(self, result: Result) -> None:
        value, target = result
        fmt, n = target.fmt, self.n
        if value.fmt is fmt and not (fmt.is_float and target.saturates):
            text = value.text
        elif not fmt.is_float:
            # Only a conversion to an unsigned type is sure to wrap.
            text = f"as_{self.type(fmt)}(convert_{_BITS[fmt.size]}{n}({value}))"
        elif fmt not in _SCALARS:
            text = f"convert_{_BITS[fmt.size]}{n}({self.narrowed(value, target)})"
        else:
            value = self.saturated(value, fmt) if target.saturates else value
            if fmt is F16 and value.fmt is not F16:
                wide = self.convert(value, at_least_f32(value.fmt))
                self.statements.append(f"vstore_half{n}_{target.rounding}({wide}, i, out);")
                return
            mode = "" if target.rounding == "rte" else f"_{target.rounding}"
            text = self.convert(value, fmt, mode).text
        self.statements.append(f"vstore{n}({text}, i, out);" if n else f"out[i] = {text};")
