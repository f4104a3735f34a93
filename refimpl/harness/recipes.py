"""From a job to what a driver builds, and from what it built to how that is launched."""

import math
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from refimpl.errors import InputError, unknown
from refimpl.files import explained, resolved
from refimpl.formats import BF16, F16, F32, F64, I32, Format
from refimpl.harness.backends.base import Built, Parameter, Recipe
from refimpl.harness.base import Job
from refimpl.harness.kernels import compute_type, glsl_source, opencl_source
from refimpl.harness.launch import Limits, Signature
from refimpl.harness.reflection import Binding, Scalar, Shader, reflect
from refimpl.outcome import DeviceInfo
from refimpl.toolchain import compile_c, compile_glsl, run_tool

_LARGEST_SOURCE = 1 << 26
_OWN_GROUP = 256
_FLOAT16 = 9  # a SPIR-V capability
_INTEGERS = (Scalar("int", 32), Scalar("uint", 32))
_DEVICE_FOR = {".cl": "opencl", ".comp": "vulkan", ".glsl": "vulkan", ".spv": "vulkan"}
_DEVICE_FOR |= {".c": "c", ".so": "c", ".dylib": "c"}
_OPENCL_TYPE = re.compile(r"(?:u|unsigned )?(char|short|int|long|half|float|double)(\d*)")
_OPENCL_SIZES = {"char": 1, "short": 2, "int": 4, "long": 8, "half": 2, "float": 4, "double": 8}
_OPENCL_FLOATS = {"half": F16, "float": F32, "double": F64}


def check_device(job: Job, info: DeviceInfo) -> None:
    """Refuse a file that is meant for another API, or a type that this device lacks."""
    if job.kernel is not None:
        meant = _DEVICE_FOR.get(job.kernel.suffix.lower(), info.api)
        if meant != info.api and (meant, info.api) != ("c", "opencl"):
            raise InputError(f"{job.kernel.name} is a kernel for --device {meant}, not {info.api}")
    elif info.api == "c":
        raise InputError("the c device calls your function: give --kernel FILE.c and --entry NAME")
    else:
        for fmt in (compute_type(job), *([F64] if job.storage is F64 else [])):
            if fmt.name not in info.types:
                hint = f". For {job.storage} in memory, add --compute f32" if fmt is F16 else ""
                raise InputError(f"{info.name} has no {fmt}; it has {', '.join(info.types)}{hint}")


def opencl_recipe(job: Job, defines: Sequence[str], scratch: Callable[[], Path]) -> Recipe:
    folders = list(job.flags.includes)
    if job.kernel is None:
        name, text = _own_name(job), opencl_source(job).text
    else:
        name, text = job.kernel.name, _read(job.kernel).decode("utf-8-sig", errors="replace")
        if "\0" in text:
            raise InputError(
                f"{name} is not OpenCL C source text; if it is UTF-16, save it as UTF-8"
            )
        folders.append(str(resolved(job.kernel).parent))
    # Drivers split options at every space, and each quotes in its own way or not at all.
    lines = []
    for define in (*defines, *job.flags.defines):
        macro, given, value = define.partition("=")
        lines.append(f"#define {macro} {value if given else 1}")
    if "include" in text:
        lines.append(f"// {secrets.token_hex(8)}: some drivers' caches overlook a changed header")
    label = re.sub(r"[^\w.-]", "_", job.kernel.name, flags=re.ASCII) if job.kernel else "kernel.cl"
    source = "\n".join([*lines, f'#line 1 "{label}"', text])
    includes = [f"-I{_without_spaces(resolved(folder), scratch)}" for folder in folders]
    options = (*includes, *job.flags.options)
    return Recipe(name=name, code=source.encode(errors="replace"), entry=job.entry, options=options)


def opencl_signature(job: Job, built: Built) -> Signature:
    if job.kernel is None:
        group = min(_OWN_GROUP, built.largest_group)
        return Signature(language="opencl", step=job.width, local_size=(group, 1, 1))
    parameters, buffers = built.parameters, job.op.arity + 1
    if job.interface == "acl":
        expected = "two tensors, each as a pointer and three uints: X stride, X step and offset"
        _check_parameters(built, [True, False, False, False] * 2, "acl", expected)
        return Signature(language="opencl")
    takes_count = len(parameters) == buffers + 1
    inputs = "in" if job.op.arity == 1 else "a, __global const T *b"
    result = "uchar" if job.op.is_boolean else "T"
    hint = "; for eight, try --interface acl" if len(parameters) == 8 else ""
    expected = f"(__global const T *{inputs}, __global {result} *out) and an optional int n{hint}"
    _check_parameters(built, [True] * buffers + [False] * takes_count, "default", expected)
    formats = [job.storage] * job.op.arity + [job.output]
    lanes = [_lanes(built, p, fmt) for p, fmt in zip(parameters, formats, strict=False)]
    return Signature(
        language="opencl",
        step=_step(job, built.entry, lanes),
        takes_count=takes_count,
        whole_steps=max(lanes) > 1,
        local_size=built.required_size,
        constant_bytes=built.constant_bytes,
        filled=next(
            (
                3 * n // 4
                for p, n in zip(parameters, lanes, strict=False)
                if n > 1 and str(p.type).endswith("3")
            ),
            None,
        ),
    )


def _check_parameters(built: Built, buffers: list[bool], interface: str, expected: str) -> None:
    fits = len(built.parameters) == len(buffers) and all(
        parameter.is_buffer in (None, is_buffer)
        and (is_buffer or not re.match("half|float|double|u?char|u?short", parameter.type or ""))
        for parameter, is_buffer in zip(built.parameters, buffers, strict=False)
    )
    if not fits:
        listed = ", ".join(f"{p.type or '?'}{' *' * bool(p.is_buffer)}" for p in built.parameters)
        raise InputError(
            f"{built.entry} takes ({listed}), but the {interface} interface passes {expected}"
        )


def _lanes(built: Built, parameter: Parameter, fmt: Format) -> int:
    """How many elements one of a pointer's targets holds; 1 for a type that we cannot size."""
    if not (match := _OPENCL_TYPE.fullmatch(parameter.type or "")):
        return 1
    if _OPENCL_FLOATS.get(match[1], fmt) is not fmt:
        raise InputError(_wrong_type(built.entry, str(parameter.type), fmt))
    count = int(match[2] or 1)
    return max(_OPENCL_SIZES[match[1]] * (4 if count == 3 else count) // fmt.size, 1)


def vulkan_recipe(job: Job) -> Recipe:
    name = job.kernel.name if job.kernel else _own_name(job)
    if job.kernel is None:
        with tempfile.TemporaryDirectory(prefix="refimpl-") as folder:
            path = Path(folder, "kernel.comp")
            path.write_text(glsl_source(job).text, encoding="utf-8", errors="replace")
            code = compile_glsl(path, job.flags, timeout=job.timeout)
    elif job.kernel.suffix.lower() != ".spv":
        code = compile_glsl(job.kernel, job.flags, timeout=job.timeout)
    elif job.flags.arguments():
        raise InputError(f"{name} is already compiled, so -D, -I and --build-options cannot apply")
    else:
        code = _read(job.kernel)
    shader = reflect(code, name, job.entry)
    for number, value in job.spec:
        if number not in shader.constants:
            known = ", ".join(map(str, sorted(shader.constants))) or "none"
            raise InputError(f"{name} has no specialization constant {number}; it has {known}")
        shader.constants[number].encode(value)
    _check_compute_type(job, name, shader)
    return Recipe(name=name, code=shader.code, entry=shader.entry, shader=shader)


def vulkan_signature(job: Job, name: str, shader: Shader, limits: Limits) -> Signature:
    spec = dict(job.spec)
    x, y, z = (
        int.from_bytes(shader.constants[i].encode(spec[i]), "little") if i in spec else size
        for i, size in zip(shader.local_size_ids, shader.local_size, strict=True)
    )
    if not 0 < x * y * z <= limits.group_size:
        raise InputError(
            f"{name} has work-groups of {x}×{y}×{z}; the device takes 1 to {limits.group_size}"
        )
    if job.kernel is None:
        return Signature(language="glsl", step=glsl_source(job).step, local_size=(x, y, z))
    is_ncnn = job.interface == "ncnn"
    formats = [job.storage] if is_ncnn else [job.storage] * job.op.arity + [job.output]
    _check_bindings(name, shader, len(formats), job.interface)
    lanes, filled = [1] * len(formats), None
    for binding in shader.bindings:
        fmt = formats[binding.number]
        lanes[binding.number] = _shader_lanes(name, binding, fmt)
        held = binding.scalar and binding.scalar.bits * binding.components // fmt.width
        if held and held < lanes[binding.number]:
            filled = held
    return Signature(
        language="glsl",
        step=_step(job, name, lanes),
        takes_count=bool(shader.push),
        whole_steps=max(lanes) > 1,
        local_size=(x, y, z),
        local_size_ids=shader.local_size_ids,
        push_size=_push_size(name, shader, is_ncnn),
        measures_arrays=shader.measures_arrays,
        filled=filled,
        op_type_id=0 if _has_op_type(shader) else None,
    )


def _has_op_type(shader: Shader) -> bool:
    """Whether specialization 0 chooses the op. In many of ncnn's shaders it is a size instead."""
    if shader.constants.get(0) not in _INTEGERS:
        return False
    return 0 in shader.selectors or shader.constant_names.get(0) == "op_type"


def _check_compute_type(job: Job, name: str, shader: Shader) -> None:
    has_halves = shader.relaxed_precision or _FLOAT16 in shader.capabilities
    if job.compute is F16 and job.storage is not F16 and not has_halves:
        raise InputError(
            f"{name} has no mediump or float16_t arithmetic, so it cannot be computed as f16; "
            "leave out --compute"
        )


def _check_bindings(name: str, shader: Shader, count: int, interface: str) -> None:
    numbers = sorted({binding.number for binding in shader.bindings})
    plain = all(binding.set == 0 and binding.is_storage for binding in shader.bindings)
    if not plain or numbers[-1:] != [count - 1]:
        expected = {
            1: "one storage buffer, at binding 0",
            2: "storage buffers for the input at binding 0 and the output at binding 1",
            3: "storage buffers for the inputs at bindings 0 and 1 and the output at binding 2",
        }[count]
        found = ", ".join(map(str, numbers)) or "none"
        hint = "" if plain else ", not all of them storage buffers in set 0"
        hint += ". For an in-place shader, try --interface ncnn" * (numbers == [0] and count == 2)
        raise InputError(
            f"the {interface} interface passes {expected}; {name} has bindings: {found}{hint}"
        )


def _shader_lanes(name: str, binding: Binding, fmt: Format) -> int:
    scalar = binding.scalar
    if scalar and scalar.kind == "float" and (fmt in (BF16, I32) or scalar.bits != fmt.width):
        raise InputError(_wrong_type(name, str(scalar), fmt))
    return max((binding.stride or 1) // fmt.size, 1)


def _push_size(name: str, shader: Shader, is_ncnn: bool) -> int:
    counts = (0, 1, 5) if is_ncnn else (0, 1)
    if len(shader.push) not in counts or any(
        offset != 4 * index or scalar not in _INTEGERS
        for index, (offset, scalar) in enumerate(shader.push)
    ):
        passed = "five ints (dims, w, h, c, cstep), or " * is_ncnn + "one 32-bit integer, n"
        raise InputError(
            f"{name} has push constants that this interface cannot fill: it passes {passed}. "
            "Make the others specialization constants, and set them with --spec"
        )
    return 4 * len(shader.push)


def _step(job: Job, name: str, lanes: Sequence[int]) -> int:
    """Elements for each invocation: --width, or else what the input's type holds."""
    step = lanes[0] if job.width == 1 else job.width
    if step % math.lcm(*lanes):
        note = " A comparison's results are single bytes." if job.op.is_boolean else ""
        raise InputError(
            f"{name} has a buffer whose items hold {max(lanes)} elements each, "
            f"which does not fit --width {job.width}.{note}"
        )
    return step


def _wrong_type(name: str, declared: str, fmt: Format) -> str:
    return f"{name} has a buffer of {declared} where the data is {fmt}; check --dtype"


def c_recipe(job: Job, scratch: Callable[[], Path]) -> Recipe:
    assert job.kernel is not None
    name, path = job.kernel.name, resolved(job.kernel)
    if {".so", ".dylib"} & set(job.kernel.suffixes):
        if job.flags.arguments():
            raise InputError(f"{name} is already compiled, so -D, -I and options cannot apply")
        with explained("read", job.kernel):
            path.open("rb").close()
    else:
        path = scratch() / "kernel.so"
        path.write_bytes(compile_c(job.kernel, job.flags, timeout=job.timeout))
    names = _exports(path, job.timeout)
    if job.entry is None and len(names) != 1:
        known = f": one of {', '.join(names[:40])}" if names else ""
        raise InputError(f"name the function in {name} with --entry{known}")
    # The loader would happily find the C library's function of that name instead.
    if job.entry is not None and names and job.entry not in names:
        raise unknown("function", job.entry, names)
    return Recipe(name=name, code=os.fsencode(path), entry=job.entry or names[0])


def _exports(library: Path, timeout: float) -> list[str]:
    """The functions that a library defines, or none if there is no `nm` to say."""
    if (nm := shutil.which("nm")) is None:
        return []
    done = run_tool([nm, "-D", "--defined-only", str(library)], library, timeout)
    names = re.findall(r" [TWi] ([^\s@]+)", done.stdout.decode(errors="replace"))
    return [name for name in names if name not in ("_init", "_fini")]


def _own_name(job: Job) -> str:
    return f"the kernel for {job.expr or job.op.name}"


def _read(path: Path) -> bytes:
    with explained("read", path), path.open("rb") as stream:
        data = stream.read(_LARGEST_SOURCE + 1)
    if not 0 < len(data) <= _LARGEST_SOURCE:
        raise InputError(f"{path} is {'over 64 MiB' if data else 'empty'}, so it is not a kernel")
    return data


def _without_spaces(folder: Path, scratch: Callable[[], Path]) -> Path:
    if re.fullmatch(r"[\w/.+-]+", str(folder), flags=re.ASCII):
        return folder
    link = scratch() / secrets.token_hex(4)
    link.symlink_to(folder)
    return link
