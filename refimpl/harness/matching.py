"""Checking a kernel's signature against its interface's argument lists."""

import math
from collections.abc import Sequence

import numpy as np

from refimpl.errors import InputError
from refimpl.formats import Format
from refimpl.harness.interfaces import INTERFACES
from refimpl.harness.interfaces.interface import OPERANDS, OUT, Argument, Interface, Launcher
from refimpl.harness.job import Job
from refimpl.harness.kernels.opencl import element_type
from refimpl.harness.launch import LaunchLimits
from refimpl.harness.signature import FLOATS, Formal, Place, Signature
from refimpl.layout import Triple

_OWN_GROUP = 256
_KERNEL_IN = {"glsl": "a GLSL shader", "opencl": "an OpenCL kernel", "c": "a C function"}

_Numbered = dict[tuple[Place, int], Argument]  # by place and number, as parameters are


def match(job: Job, signature: Signature, limits: LaunchLimits, width: int) -> Launcher:
    """How to launch this kernel, or what is wrong with it.

    An invocation handles `width` elements; if that is 1, as many as its first buffer's type holds.
    """
    interface, op, language = job.interface, job.op, signature.language
    if interface.language and (job.kernel is None or language != interface.language):
        what = _KERNEL_IN[interface.language]
        raise InputError(f"--interface {interface.name} calls {what}, given with --kernel")
    if interface.is_unary and op.arity != 1:
        takes = f"{op.name} takes {'two' if op.arity == 2 else 'three'}"
        raise InputError(f"--interface {interface.name} has one input; {takes}")
    if interface.is_unary and job.output is not job.storage:
        raise InputError(
            f"--interface {interface.name} gives the output the input's type, {job.storage}, "
            f"not {job.output}; use the default interface"
        )
    local_size = _local_size(job, signature, limits)
    lists = _lists(job.interface, job, signature)
    # Lists differ in the numbers that they end with.
    last = Place.PUSH if signature.language == "glsl" else Place.POSITION
    arguments = next((each for each in lists if _lines_up(each, signature, last)), lists[0])
    for place in Place if signature.parameters is not None else ():
        if not _lines_up(arguments, signature, place) or not all(
            _takes(each, arguments[place, each.number], job) for each in signature.at(place)
        ):
            raise InputError(_misfit(job, signature, arguments, place))

    lanes, filled = dict.fromkeys(arguments, 1), None
    for parameter in signature.parameters or ():
        key, scalar = (parameter.place, parameter.number), parameter.scalar
        _, type, source = arguments[key]
        if type is None:
            fmt = job.output if source == OUT else job.storage
            lanes[key] = _lanes(signature, parameter, fmt, _flag(job, source))
            held = scalar.bits * parameter.components // fmt.width if scalar else 0
            filled = held if 0 < held < lanes[key] else filled
        elif scalar is not None and scalar.bits == 64 and not _is_buffer(source, job):
            arguments[key] = Argument(parameter.place, np.uint64, source)
    step = next(iter(lanes.values())) if width == 1 else width
    if step % math.lcm(*lanes.values()):
        note = f" The input is {job.storage} and the output {job.output}."
        note = " A comparison's results are single bytes." if job.op.is_boolean else note
        raise InputError(
            f"{signature.name} has a buffer whose items hold {max(lanes.values())} elements each, "
            f"which does not fit --width {job.width}.{note}"
        )
    return Launcher(
        file=job.kernel.name if job.kernel else signature.name,
        call=job.call,
        flags=job.flags,
        spec=job.spec,
        interface=job.interface,
        arguments=tuple(arguments.values()),
        signature=signature,
        limits=limits,
        local_size=local_size,
        step=step,
        whole_steps=max(lanes.values()) > 1,
        filled=filled,
    )


def _local_size(job: Job, signature: Signature, limits: LaunchLimits) -> Triple | None:
    """As the job's specialization constants make it. All of those are checked."""
    name, constants, values = signature.name, signature.constants, dict[int | None, int]()
    for number, text in job.spec:
        if number not in constants:
            known = ", ".join(map(str, sorted(constants))) or "none"
            raise InputError(f"{name} has no specialization constant {number}; it has {known}")
        values[number] = int.from_bytes(constants[number].encode(text), "little")
    if signature.local_size is None:
        return None if job.kernel else (min(_OWN_GROUP, signature.largest_group), 1, 1)
    x, y, z = map(values.get, signature.local_size_ids, signature.local_size)
    if signature.language == "glsl" and not 0 < x * y * z <= limits.group_size:
        raise InputError(
            f"{name} has work-groups of {x}×{y}×{z}; the device takes 1 to {limits.group_size}"
        )
    return x, y, z


def _lists(interface: Interface, job: Job, signature: Signature) -> list[_Numbered]:
    """Those of an interface's lists that are for this language, with the op's operands put in."""
    return [
        _numbered(arguments, job.op.operands)
        for arguments in interface.arguments
        if (arguments[0].place is Place.POSITION) != (signature.language == "glsl")
    ]


def _numbered(arguments: Sequence[Argument], operands: Sequence[str]) -> _Numbered:
    numbered, free = {}, dict.fromkeys(Place, 0)
    for place, type, source in arguments:
        for name in operands if source == OPERANDS else [source]:
            numbered[place, free[place]] = Argument(place, type, name)
            free[place] += np.dtype(type).itemsize if place is Place.PUSH else 1
    return numbered


def _lines_up(arguments: _Numbered, signature: Signature, place: Place) -> bool:
    """Whether the same numbers are passed and taken. A shader may leave out an early binding."""
    passed = [number for where, number in arguments if where is place]
    taken = [each.number for each in signature.at(place)]
    return passed[-1:] == sorted(taken)[-1:] if place is Place.BINDING else passed == taken


def _is_buffer(source: str, job: Job) -> bool:
    return source == OUT or source in job.op.operands


def _takes(parameter: Formal, argument: Argument, job: Job) -> bool:
    is_buffer, scalar = _is_buffer(argument.source, job), parameter.scalar
    if is_buffer or parameter.is_buffer:
        return parameter.is_buffer in (None, is_buffer)
    bits = 8 * np.dtype(argument.type).itemsize
    if parameter.place is Place.PUSH:
        return scalar is not None and scalar.is_integer and scalar.bits == bits
    return scalar is None or (scalar.is_integer and scalar.bits >= bits)


def _lanes(signature: Signature, buffer: Formal, fmt: Format, flag: str) -> int:
    """How many elements one of a buffer's items holds; 1 for a type that we cannot size."""
    scalar = buffer.scalar
    if scalar is not None and scalar.kind == "float" and FLOATS[scalar.bits] is not fmt:
        raise InputError(
            f"{signature.name} has a buffer of {buffer.type or scalar} where the data is {fmt}; "
            f"check {flag}"
        )
    return max((buffer.stride or 1) // fmt.size, 1)


def _flag(job: Job, source: str) -> str:
    """What sets a buffer's type."""
    if source != OUT:
        return "--dtype"
    return "--out-dtype" if job.call.has_own_output else "--dtype, or give --out-dtype"


def _misfit(job: Job, signature: Signature, arguments: _Numbered, place: Place) -> str:
    name, interface, taken = signature.name, job.interface, signature.at(place)
    macros = ", ".join(f"PARAM_{each}" for each, _ in job.call.params)
    note = f". A source file gets the op's parameters as macros: {macros}" if macros else ""
    if place is Place.PUSH:
        return (
            f"{name} has push constants that this interface cannot fill: it passes "
            f"{interface.wording[place]}. Make the others specialization constants, and set them "
            f"with --spec{note}"
        )
    hint = note or "".join(
        other.suggestion
        for other in INTERFACES.values()
        if other != interface and (job.op.arity == 1 or not other.is_unary)
        if any(_lines_up(each, signature, place) for each in _lists(other, job, signature))
    )
    if place is Place.POSITION:
        listed = ", ".join(f"{each.type or '?'}{' *' * bool(each.is_buffer)}" for each in taken)
        inputs = ["in"] if job.op.arity == 1 else job.op.operands
        output = f"__global {'T' if job.output is job.storage else element_type(job.output)} *out"
        pointers = ", ".join([*(f"__global const T *{each}" for each in inputs), output])
        passed = interface.wording[place].format(pointers=pointers)
        return f"{name} takes ({listed}), but the {interface.name} interface passes {passed}{hint}"
    bound = {each.source: str(n) for (where, n), each in arguments.items() if where is place}
    out, plural = bound.pop(OUT), "s" * (len(bound) > 1)
    passed = f"one storage buffer, at binding {out}"
    if bound:
        numbers = " and ".join(bound.values()).replace(" and ", ", ", max(len(bound) - 2, 0))
        inputs_at = f"the input{plural} at binding{plural} {numbers}"
        passed = f"storage buffers for {inputs_at} and the output at binding {out}"
    found = ", ".join(map(str, sorted({each.number for each in taken}))) or "none"
    if not all(each.is_buffer for each in taken):
        found += ", not all of them storage buffers in set 0"
    return f"the {interface.name} interface passes {passed}; {name} has bindings: {found}{hint}"
