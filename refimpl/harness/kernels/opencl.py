"""OpenCL C for an op or an expression, at any width."""

from refimpl.formats import BF16, F16, F32, F64, I32, U8, Format
from refimpl.harness.job import Job
from refimpl.harness.kernels import common
from refimpl.harness.kernels.common import OwnKernel, compute_type, library

C_TYPES = {F16: "half", BF16: "ushort", F32: "float", F64: "double", I32: "int", U8: "uchar"}


def opencl_source(job: Job) -> OwnKernel:
    """The kernel for `job.expr`, or else for `job.op`."""
    compute = compute_type(job)
    n = "" if job.width == 1 else str(job.width)
    names = common.LOADED[: job.op.arity]
    formula = common.expression(
        job, "OpenCL", lambda text: (compute is I32 and text.opencl_i32.format(n=n)) or text.opencl
    )
    lines = []
    if compute is F16:
        lines.append("#pragma OPENCL EXTENSION cl_khr_fp16 : enable")
    if F64 in (compute, job.storage):
        lines.append("#pragma OPENCL EXTENSION cl_khr_fp64 : enable")
    lines.append(f"typedef {C_TYPES[compute]}{n} V;")
    if common.calls_helpers(job, formula):
        wide = f"{'double' if compute is F64 else 'float'}{n}"
        lines += [f"#define WIDE {wide}", f"#define IS_DOUBLE {int(compute is F64)}"]
        lines += [f"#define SIZED(name) name{n and '##'}{n}", library("activations.cl")]
        lines.append(f"WIDE widened(WIDE x) {{ return {formula}; }}")
        formula = f"convert_half{n}(widened(convert_{wide}(x)))" if compute is F16 else "widened(x)"
    parameters = [f"__global const {C_TYPES[job.storage]} *in_{name}" for name in names]
    parameters.append(f"__global {C_TYPES[job.output]} *out")
    lines += [f"__kernel void refimpl_kernel({', '.join(parameters)})", "{"]
    lines.append("    const size_t i = get_global_id(0);")
    lines += [f"    const V {x} = {_load(f'in_{x}', job.storage, compute, n)};" for x in names]
    if job.op.arity > 1:
        lines.append(f"    const V {common.own_names(job.op)};")
    if job.op.is_boolean:
        # True is 1 for a scalar but -1 in a vector's lane.
        lines.append(f"#define RESULT ({' '.join(formula.split())})")
        lines.append(f"    {_put(f'convert_uchar{n}(RESULT != (char)0) & (uchar)1', n)};")
    else:
        lines += [f"    const V result = ({formula}\n    );", *_store(job.storage, compute, n)]
    return OwnKernel("\n".join([*lines, "}", ""]), job.width)


def _load(pointer: str, storage: Format, compute: Format, n: str) -> str:
    if storage is F16 and compute is not F16:
        return f"vload_half{n}(i, {pointer})"
    value = f"vload{n}(i, {pointer})" if n else f"{pointer}[i]"
    if storage is BF16:
        return f"as_float{n}(convert_uint{n}({value}) << 16)"
    return value if storage is compute else f"convert_{C_TYPES[compute]}{n}({value})"


def _store(storage: Format, compute: Format, n: str) -> list[str]:
    if storage is F16 and compute is not F16:
        return [f"    vstore_half{n}_rte(result, i, out);"]
    if storage is BF16:
        return [
            f"    const uint{n} bits = as_uint{n}(result);",
            f"    const uint{n} nearest = bits + 0x7FFFu + ((bits >> 16) & 1u);",
            f"    const uint{n} kept = (bits & 0x7FFFFFFFu) > 0x7F800000u"
            " ? bits | 0x400000u : nearest;",
            f"    {_put(f'convert_ushort{n}(kept >> 16)', n)};",
        ]
    value = "result" if storage is compute else f"convert_{C_TYPES[storage]}{n}(result)"
    return [f"    {_put(value, n)};"]


def _put(value: str, n: str) -> str:
    return f"vstore{n}({value}, i, out)" if n else f"out[i] = {value}"
