"""A GLSL compute shader for an op or an expression.

Types narrower than 32 bits travel packed in words, so a device needs no 8- or 16-bit storage.
GLSL's own conversions may round either way, so those to a float narrower than f32, or with a
rounding that is named, are done on the bits.
"""

import math

import numpy as np

from refimpl.arithmetic.rounding import narrow
from refimpl.formats import F16, F32, F64, I32, U8, Format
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
    calls_helpers,
)
from refimpl.ops.op import KernelText

LOCAL_SIZE = 128  # the most that every Vulkan device must allow

_SCALARS = {F16: "float16_t", F32: "float", F64: "double", I32: "int", U32: "uint", I64: "int64_t"}
_VECTORS = {F16: "f16vec", F32: "vec", F64: "dvec", I32: "ivec"}
_EXTENSIONS = {F16: "float16", I64: "int64"}
_TESTS = {
    "AT_LEAST": (">=", "greaterThanEqual"),
    "LESS": ("<", "lessThan"),
    "EQUAL": ("==", "equal"),
}
_TO_WHOLE = {"rte": "roundEven", "rtz": "trunc", "rtp": "ceil", "rtn": "floor"}

# Any driver may flush a comparison's operands, which matters only if neither is normal. Those are
# compared as their counts of 2^-149, so that a legal driver gives the op's bits.
_LIFT_SUBNORMALS = """
    ivec2 bits = floatBitsToInt(vec2(a, b));
    if (((bits.x | bits.y) & 0x7F800000) == 0) {
        vec2 counts = vec2((bits & 0x7FFFFF) * (bits >> 31 | 1));
        a = counts.x;
        b = counts.y;
    }
   """


def glsl_source(job: Job) -> OwnKernel:
    """The shader for `job.expr`, or else for `job.op`."""
    compute = compute_type(job)
    compute = compute if compute.is_float else I32
    if job.op.name == "copysign" and job.expr is None:
        compute = at_least_f32(compute)  # widened on the bits: a driver may drop a NaN's sign
    writer = _GlslWriter(min(job.width, 4) if _takes_vectors(job) else 1)
    own_type = writer.type(compute)
    operands = [Value(name, compute) for name in LOADED[: job.op.arity]]
    value, target = write_body(writer, job, operands)
    parameters = ", ".join(f"V {x}" for x in operands)
    function = [f"{writer.type(value.fmt)} f({parameters})", "{"]
    function += [f"    {statement}" for statement in (*writer.statements, f"return {value};")]

    # Loads and stores are scalar.
    main, lanes = _GlslWriter(1), writer.lanes
    step = math.lcm(job.width, *(max(4 // fmt.size, 1) for fmt in (job.storage, job.output)))
    results = []
    for first in range(0, step, lanes):
        places = range(first, first + lanes)
        loads = [
            ", ".join(main.load(f"in_{x}", k, step, job.storage, compute).text for k in places)
            for x in operands
        ]
        call = f"f({', '.join(f'V({each})' for each in loads)})"
        main.statements.append(f"{writer.type(value.fmt)} r{first} = {call};")
        results += [f"r{first}" if lanes == 1 else f"r{first}[{k}]" for k in range(lanes)]
    main.store([Result(Value(text, value.fmt), target) for text in results])

    used = writer.used | main.used
    lines = ["#version 450"]
    lines += [
        f"#extension GL_EXT_shader_explicit_arithmetic_types_{name} : require"
        for fmt, name in _EXTENSIONS.items()
        if fmt in used
    ]
    lines.append(f"layout(local_size_x = {LOCAL_SIZE}) in;")
    for binding, x in enumerate(operands):
        block = f"In{binding} {{ {_word(job.storage)} in_{x}[]; }}"
        lines.append(f"layout(binding = {binding}) readonly buffer {block};")
    block = f"Out {{ {_word(job.output)} results[]; }}"
    lines.append(f"layout(binding = {len(operands)}) writeonly buffer {block};")
    for name, (operator, on_vectors) in _TESTS.items():
        test = f"((a) {operator} (b))" if lanes == 1 else f"{on_vectors}(a, b)"
        lines.append(f"#define {name}(a, b) {test}")
    writer.definitions |= main.definitions
    lines += writer.preamble()
    lines += [f"#define V {own_type}", *function, "}"]
    lines += ["void main()", "{", "    uint i = gl_GlobalInvocationID.x;"]
    lines += [f"    {statement}" for statement in main.statements]
    return OwnKernel("\n".join([*lines, "}", ""]), step)


def _takes_vectors(job: Job) -> bool:
    """GLSL's comparison operators take only scalars, as do the helpers and the conversions."""
    op = job.call.on_a_device().op
    if op.generic.is_boolean or op.is_conversion or job.output is not job.storage:
        return False
    return job.expr is not None or (op.kernel is not None and not calls_helpers(op.kernel.glsl))


def _word(fmt: Format) -> str:
    return "uint" if fmt.size < 4 else _SCALARS[fmt]


class _GlslWriter(Writer):
    """Only an op's text and an expression may have more than one lane."""

    language = "GLSL"
    dialect = Dialect(
        "int", "uint", "float", "floatBitsToUint", "uintBitsToFloat", "31 - findMSB", "precise "
    )
    suffix = ".glsl"

    def type(self, fmt: Format) -> str:
        self.used.add(fmt)
        return _SCALARS[fmt] if self.lanes == 1 else f"{_VECTORS[fmt]}{self.lanes}"

    def constant(self, value: float, fmt: Format) -> Value:
        return self.assigned(literal(value, fmt, "glsl"), fmt)

    def convert(self, value: Value, fmt: Format) -> Value:
        return value if value.fmt is fmt else self.assigned(value.text, fmt)

    def assigned(self, text: str, fmt: Format) -> Value:
        return Value(f"{self.type(fmt)}({text})", fmt)

    def whole(self, value: Value, target: Target, offset: int = 0) -> Value:
        fmt = target.fmt
        if not value.fmt.is_float:
            return self.clamped(value, fmt.lowest, fmt.largest) if target.saturates else value
        wide = at_least_f32(value.fmt)
        steps = self.let(f"{_TO_WHOLE[target.rounding]}({self.convert(value, wide)})", wide)
        if not target.saturates:
            return self.convert(steps, I32)
        # The ends are rounded outward, and between them the magnitude fits a uint.
        ends = np.array([fmt.lowest, fmt.largest], float) - offset
        low = self.constant(narrow(ends, wide, "rtn")[0].item(), wide)
        high = self.constant(narrow(ends, wide, "rtp")[1].item(), wide)
        size = self.let(f"int(uint({steps} > {low} && {steps} < {high} ? abs({steps}) : 0.0))", I32)
        inside = Value(f"({self.constant(offset, I32)} + ({steps} < 0.0 ? -{size} : {size}))", I32)
        least, most = self.constant(fmt.lowest, I32), self.constant(fmt.largest, I32)
        return self.select(
            f"{steps} <= {low}", least, self.select(f"{steps} >= {high}", most, inside)
        )

    def any_whole(self, text: str) -> Value:
        floats = [F32, *([F64] if F64 in self.used else [])]
        for fmt in (I32, U32, *floats):
            inner = _GlslWriter(1)
            x = Value("x", fmt)
            value = inner.whole(x, Target(I32, saturates=True)) if fmt.is_float else x
            body = " ".join([*inner.statements, f"return int({value});"])
            self.definitions[f"whole_{fmt}"] = f"int refimpl_whole({_SCALARS[fmt]} x) {{ {body} }}"
        return Value(f"refimpl_whole{text}", I32)

    def words(self, value: Value) -> list[Value]:
        if value.fmt is F32:
            words = [f"floatBitsToUint({value})", "0u"]
        elif value.fmt is F64:
            words = [f"unpackDouble2x32({value}).{part}" for part in "yx"]
        else:
            high = f"uint(abs({value}) >> 32)" if value.fmt is I64 else "0u"
            words = [f"uint({value} < 0)", high, f"uint(abs({value}))"]
        return [Value(each, U32) for each in words]

    def text_of(self, kernel: KernelText, fmt: Format) -> str:
        return kernel.glsl if fmt is not F64 or kernel.glsl_has_f64 else ""

    def function(self, name: str, text: str, names: list[str], fmt: Format, is_test: bool) -> str:
        result, value = ("int", self.truth(text).text) if is_test else ("V", f"V({text})")
        start = _LIFT_SUBNORMALS if is_test and fmt is F32 and names == ["a", "b"] else ""
        if self.keeps_steps and not is_test:
            start, value = f" precise V kept = {value};", "kept"
        parameters = ", ".join(f"V {each}" for each in names)
        return f"{result} {name}({parameters}) {{{start} return {value}; }}"

    def load(self, buffer: str, place: int, step: int, storage: Format, compute: Format) -> Value:
        per_word = max(4 // storage.size, 1)
        word = f"{buffer}[i * {step // per_word}u + {place // per_word}u]"
        if per_word == 1:
            return Value(word, storage)
        if storage is F16 and compute is F16:
            return Value(f"unpackFloat2x16({word})[{place % 2}]", F16)
        field = f"{place % per_word * storage.width}, {storage.width}"
        if storage.is_float:
            return self.widened(Value(f"bitfieldExtract({word}, {field})", U32), storage)
        return Value(f"bitfieldExtract({word if storage is U8 else f'int({word})'}, {field})", I32)

    def store(self, results: list[Result]) -> None:
        value, target = results[0]
        fmt = target.fmt
        per_word = max(4 // fmt.size, 1)
        groups = [results[first : first + per_word] for first in range(0, len(results), per_word)]
        for index, group in enumerate(groups):
            if per_word == 1:
                word = self._element(*group[0])
            elif value.fmt is F16 and target == Target(F16):
                word = f"packFloat2x16(f16vec2({group[0].value}, {group[1].value}))"
            else:
                parts = (self._element(*each) for each in group)
                word = " | ".join(f"{bits} << {k * fmt.width}" for k, bits in enumerate(parts))
            self.statements.append(f"results[i * {len(groups)}u + {index}u] = {word};")

    def _element(self, value: Value, target: Target) -> str:
        """As it lies in the buffer, or in the low bits of a word."""
        fmt = target.fmt
        if not fmt.is_float:
            return f"int({value})" if fmt is I32 else f"(uint({value}) & {(1 << fmt.width) - 1}u)"
        if fmt is F64 and target.saturates:
            return self.clamped(self.convert(value, F64), fmt.lowest, fmt.largest).text
        if fmt is F64 or target == Target(F32):
            return self.convert(value, fmt).text
        bits = self.narrowed(value, target)
        return f"uintBitsToFloat({bits})" if fmt is F32 else bits.text
