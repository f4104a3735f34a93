"""CUDA C++ for an op or an expression.

`prelude.cu` makes the ops' OpenCL texts valid here. CUDA has no arithmetic on vectors, so a thread
loads and stores a vector, and works on its lanes one at a time.
"""

import re

from refimpl.formats import F16, F32, F64, I8, I16, I32, U8, Format
from refimpl.harness.job import Job
from refimpl.harness.kernels.body import Result, compute_type, write_body
from refimpl.harness.kernels.constants import literal
from refimpl.harness.kernels.helpers import library_text
from refimpl.harness.kernels.packing import Dialect, Target
from refimpl.harness.kernels.writer import (
    I64,
    LOADED,
    U32,
    OwnKernel,
    Value,
    Writer,
    at_least_f32,
    calls_helpers,
)
from refimpl.ops.op import KernelText

_SCALARS = {
    F16: "__half",
    F32: "float",
    F64: "double",
    I8: "signed char",
    U8: "unsigned char",
    I16: "short",
    I32: "int",
    U32: "uint",
    I64: "long long",
}
_BITS = {1: "unsigned char", 2: "unsigned short"}  # by size
_IN_INTRINSICS = {F16: "half", F32: "float", F64: "double", I32: "int", I64: "ll"}
_ROUNDINGS = {"rte": "rn", "rtz": "rz", "rtp": "ru", "rtn": "rd"}
# The conversions that take a rounding. The rest of those that round are done on the bits.
_ROUNDED = {(F32, F16), (F64, F32), (I32, F16), (I32, F32), (I64, F16), (I64, F32)}
_HEADERS = {"cuda_bf16.h": "bfloat16", "cuda_fp8.h": "fp8"}  # and a word of those who need each
_DEFINITION = re.compile(r"^(?=\w+ \w+\(|__constant )", re.MULTILINE)
_PRAGMA = re.compile(r"^#pragma OPENCL.*\n?", re.MULTILINE)
_WIDEST_ACCESS = 16  # bytes


def cuda_source(job: Job) -> OwnKernel:
    """The kernel for `job.expr`, or else for `job.op`."""
    compute, writer = compute_type(job), _CudaWriter(1)
    compute = compute if compute.is_float else I32
    operands = [Value(name, compute) for name in LOADED[: job.op.arity]]
    for x in operands:
        loaded = writer.convert(
            writer.loaded(f"refimpl_{x}.lanes[refimpl_k]", job.storage), compute
        )
        writer.statements.append(f"const V {x} = {loaded};")
    stored = writer.stored(write_body(writer, job, operands))
    writer.statements.append(f"refimpl_out.lanes[refimpl_k] = {stored};")

    headers = [name for name, word in _HEADERS.items() if word in (job.expr or "")]
    if job.expr is not None or F16 in (*writer.used, compute, job.storage, job.output):
        headers.append("cuda_fp16.h")
    read, written = (_SCALARS.get(fmt) or _BITS[fmt.size] for fmt in (job.storage, job.output))
    parameters = [*(f"const {read} *in_{x}" for x in operands), f"{written} *out"]
    lines = [
        *(f"#include <{name}>" for name in headers),
        library_text("prelude.cu"),
        _DEFINITION.sub("__device__ ", _PRAGMA.sub("", "\n".join(writer.preamble()))),
        f"typedef {writer.type(compute)} V;",
        _vector("In", read, job.storage, job.width),
        _vector("Out", written, job.output, job.width),
        f'extern "C" __global__ void refimpl_kernel({", ".join(parameters)})',
        "{",
        "    const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;",
        *(f"    const In refimpl_{x} = ((const In *)in_{x})[i];" for x in operands),
        "    Out refimpl_out;",
        "#pragma unroll",
        f"    for (int refimpl_k = 0; refimpl_k < {job.width}; refimpl_k++) {{",
        *(f"        {statement}" for statement in writer.statements),
        "    }",
        "    ((Out *)out)[i] = refimpl_out;",
    ]
    return OwnKernel("\n".join([*lines, "}", ""]), job.width)


def _vector(name: str, element: str, fmt: Format, width: int) -> str:
    size = fmt.size * width
    alignment = min(size & -size, _WIDEST_ACCESS)
    return f"struct alignas({alignment}) {name} {{ {element} lanes[{width}]; }};"


class _CudaWriter(Writer):
    language = "CUDA"
    dialect = Dialect("int", "uint", "float", "as_uint", "as_float", "__clz", "")
    suffix = ".cu"

    def type(self, fmt: Format) -> str:
        self.used.add(fmt)
        return _SCALARS[fmt]

    def constant(self, value: float, fmt: Format) -> Value:
        return self.assigned(literal(value, fmt, "cuda"), fmt)

    def convert(self, value: Value, fmt: Format) -> Value:
        return value if value.fmt is fmt else Value(f"convert<{self.type(fmt)}>({value})", fmt)

    def assigned(self, text: str, fmt: Format) -> Value:
        return Value(f"(({self.type(fmt)}){text})", fmt)

    def whole(self, value: Value, target: Target, offset: int = 0) -> Value:
        fmt = target.fmt
        if not value.fmt.is_float:
            return self.clamped(value, fmt.lowest, fmt.largest) if target.saturates else value
        x = self.named(self.convert(value, at_least_f32(value.fmt)))
        if not target.saturates:
            return self._rounded(x, Target(I32, target.rounding))
        steps = self._rounded(x, Target(I64, target.rounding))  # the instruction saturates
        steps = self.select(f"isnan({x})", self.constant(0, I64), steps)
        low, high = (self.constant(end, I32) for end in (fmt.lowest, fmt.largest))
        steps = Value(f"min(max({steps}, {low} - {offset}LL), {high} - {offset}LL)", I64)
        return self.convert(Value(f"{steps} + {offset}", I64), I32)

    def any_whole(self, text: str) -> Value:
        body = "return isnan(x) ? 0 : __double2int_rn(x);"  # the instruction saturates
        self.definitions["whole"] = f"int refimpl_whole(double x) {{ {body} }}"
        return Value(f"refimpl_whole(convert<double>{text})", I32)

    def words(self, value: Value) -> list[Value]:
        if value.fmt is F32:
            words = [f"as_uint({value})", "0u"]
        elif value.fmt is F64:
            words = [f"__double2{part}int({value})" for part in ("hi", "lo")]
        else:
            words = [f"{value} < 0", f"llabs({value}) >> 32", f"llabs({value})"]
        return [Value(f"uint({each})", U32) for each in words]

    def text_of(self, kernel: KernelText, fmt: Format) -> str:
        return (not fmt.is_float and kernel.opencl_i32.format(n="")) or kernel.opencl

    def function(self, name: str, text: str, names: list[str], fmt: Format, is_test: bool) -> str:
        has_operators = fmt.is_float and re.search(r" [-+*] ", text) is not None
        is_unfused = calls_helpers(text) or (self.keeps_steps and has_operators)
        parameters = ", ".join(f"{'Unfused<V>' if is_unfused else 'V'} {each}" for each in names)
        result, value = ("int", self.truth(text).text) if is_test else ("V", text)
        source = f"{result} {name}({parameters}) {{ return ({value}){'.value' * is_unfused}; }}"
        if fmt.is_float:
            return source
        unsigned = f"unsigned {self.type(fmt)}"
        macros = f"#define SIGNED (V)\n#define UNSIGNED ({unsigned})"
        return f"{macros}\n{source}"

    def helper_macros(self, wide: Format) -> list[str]:
        return [
            f"#define WIDE Unfused<{self.type(wide)}>",
            f"#define IS_DOUBLE {int(wide is F64)}",
            "#define SIZED(name) name",
        ]

    def loaded(self, element: str, storage: Format) -> Value:
        value = Value(element, storage)
        return value if storage in _SCALARS else self.widened(value, storage)

    def stored(self, result: Result) -> Value:
        value, target = result
        fmt = target.fmt
        if not fmt.is_float:
            return self.convert(value, fmt)
        if fmt not in _SCALARS:
            return self.narrowed(value, target)
        if (value.fmt, fmt) == (F64, F16):
            return Value(f"__ushort_as_half({self.narrowed(value, target)})", fmt)
        value = self.saturated(value, fmt) if target.saturates else value
        return (
            self._rounded(value, target)
            if (value.fmt, fmt) in _ROUNDED
            else self.convert(value, fmt)
        )

    def _rounded(self, value: Value, target: Target) -> Value:
        names = f"{_IN_INTRINSICS[value.fmt]}2{_IN_INTRINSICS[target.fmt]}"
        return Value(f"__{names}_{_ROUNDINGS[target.rounding]}({value})", target.fmt)
