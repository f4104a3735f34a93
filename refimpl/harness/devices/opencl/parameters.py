"""What an OpenCL kernel takes, as its driver tells it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from refimpl.harness.devices.opencl.library import cl
from refimpl.harness.signature import OPENCL_SCALARS, Formal, Kind, Place

PROBE = "refimpl_types"

_SCALARS = {name: scalar for scalar, name in OPENCL_SCALARS.items()}
_SCALARS |= {f"u{name}": replace(s, kind="uint") for name, s in _SCALARS.items() if s.is_integer}
_TYPE = re.compile(rf"({'|'.join(_SCALARS)})(2|3|4|8|16)?")
_NOISE = re.compile(r"\b(signed|(__)?(read_only|write_only|read_write)) ")
_IMAGES = {"image1d_t": 1, "image2d_t": 2, "image3d_t": 3}
_OPAQUE = re.compile(r"image[123]d_\w+_t|queue_t|clk_event_t|reserve_id_t")
_BUILT_IN = [f"{name}{count}" for name in _SCALARS for count in ("", 2, 3, 4, 8, 16)]
_EXTENSIONS = {"half": "cl_khr_fp16", "double": "cl_khr_fp64"}

# Runs PROBE from this text, put after the kernel's own, for that many numbers. None if it cannot.
Ask = Callable[[str, int], Sequence[int] | None]


def read_parameters(kernel: Any, ask: Ask) -> tuple[Formal, ...]:
    """A driver gives only the name of a typedef or a struct, so its compiler is asked the rest."""
    formals = [_parameter(kernel, index) for index in range(kernel.num_args)]
    named = [x for x in formals if x.kind in (Kind.VALUE, Kind.BUFFER) and x.type and not x.scalar]
    named = [each for each in named if each.type != "void"]
    if named and (found := ask(_probe([str(each.type) for each in named]), 2 * len(named))):
        for formal, size, place in zip(named, found[::2], found[1::2], strict=True):
            if 0 < place <= len(_BUILT_IN):
                formals[formal.number] = _typed(formal, _BUILT_IN[place - 1])
            else:
                formals[formal.number] = replace(formal, struct_size=size)
    return tuple(formals)


def _parameter(kernel: Any, index: int) -> Formal:
    info, spaces = cl.kernel_arg_info, cl.kernel_arg_address_qualifier
    queries = (info.NAME, info.TYPE_NAME, info.ADDRESS_QUALIFIER, info.ACCESS_QUALIFIER)
    try:
        name, type, space, access = (kernel.get_arg_info(index, query) for query in queries)
        qualifiers = kernel.get_arg_info(index, info.TYPE_QUALIFIER)
    except cl.Error:
        return Formal(Place.POSITION, index)
    type = _NOISE.sub("", type.rstrip("* \0").replace("unsigned ", "u"))
    formal = Formal(Place.POSITION, index, Kind.OTHER, type=type or None, name=name.rstrip("\0"))
    if space == spaces.LOCAL:
        return replace(formal, type=f"__local {type} *")
    if qualifiers & cl.kernel_arg_type_qualifier.PIPE:
        return replace(formal, type=f"pipe {type}")
    if _OPAQUE.fullmatch(type):
        return formal
    if type == "sampler_t":
        return replace(formal, kind=Kind.SAMPLER)
    if type in _IMAGES:
        return replace(
            formal,
            kind=Kind.IMAGE,
            components=4,
            axes=_IMAGES[type],
            is_read_only=access == cl.kernel_arg_access_qualifier.READ_ONLY,
            is_write_only=access == cl.kernel_arg_access_qualifier.WRITE_ONLY,
        )
    is_constant = space == spaces.CONSTANT
    is_buffer = is_constant or space == spaces.GLOBAL
    is_const = is_buffer and bool(qualifiers & cl.kernel_arg_type_qualifier.CONST)
    formal = replace(
        formal,
        kind=Kind.BUFFER if is_buffer else Kind.VALUE,
        is_constant=is_constant,
        is_read_only=is_constant or is_const,
    )
    return _typed(formal, type)


def _typed(formal: Formal, type: str) -> Formal:
    if not (match := _TYPE.fullmatch(type)):
        return formal
    scalar, count = _SCALARS[match[1]], int(match[2] or 1)
    stride = scalar.bits // 8 * (4 if count == 3 else count)
    return replace(formal, scalar=scalar, components=count, stride=stride)


def _probe(types: Sequence[str]) -> str:
    """A kernel that gives each type's size, and its place from 1 among the built-in ones, or 0."""
    lines = []
    for at, type in enumerate(types):
        lines.append(f"refimpl_out[{2 * at}] = sizeof({type});\nrefimpl_out[{2 * at + 1}] = 0")
        for place, known in enumerate(_BUILT_IN, 1):
            line = f"+ {place} * __builtin_types_compatible_p({type}, {known})"
            needs = _EXTENSIONS.get(known.rstrip("0123456789"))
            lines.append(f"#ifdef {needs}\n{line}\n#endif" if needs else line)
        lines.append(";")
    pragmas = (
        f"#ifdef {name}\n#pragma OPENCL EXTENSION {name} : enable\n#endif"
        for name in _EXTENSIONS.values()
    )
    start = f"__kernel void {PROBE}(__global uint *refimpl_out) {{"
    return "\n".join(["\n", *pragmas, start, *lines, "}\n"])
