"""Choosing the convention that fits a kernel, or saying why none does."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from refimpl.errors import DeviceError, InputError
from refimpl.files import resolved
from refimpl.harness.calls.buffers import axes_of_images, check_access, check_buffer_count, lanes_of
from refimpl.harness.calls.constants import constants
from refimpl.harness.calls.evaluation import Tensor
from refimpl.harness.calls.grids import with_grid
from refimpl.harness.calls.guessing import guess, is_usual
from refimpl.harness.calls.launcher import Launcher
from refimpl.harness.calls.passing import MisfitError, check_passable, paired
from refimpl.harness.calls.scope import OUT, Callee
from refimpl.harness.calls.wording import as_flags, declaration
from refimpl.harness.interfaces import STORED, Interface, get_interface
from refimpl.harness.interfaces.interface import Convention
from refimpl.harness.job import Job
from refimpl.harness.launch import LaunchLimits
from refimpl.harness.signature import Kind, Signature
from refimpl.harness.source import is_compiled

# Builds a job's kernel, with these macros before its own, and says what that declares.
Build = Callable[[Job, tuple[str, ...]], Signature]

_START = "Start from this, and put what the kernel needs for each 0:\n  "
_KERNEL_IN = {
    "glsl": "a GLSL shader",
    "opencl": "an OpenCL kernel",
    "cuda": "a CUDA kernel",
    "c": "a C function",
}
_FLAGS_OF = {
    "glsl": ("bind", "push", "grid", "local"),
    "opencl": ("args", "grid", "local"),
    "cuda": ("args", "grid", "local"),
    "c": ("args",),
}


def choose(job: Job, language: str, limits: LaunchLimits, width: int, build: Build) -> Launcher:
    """How to launch a kernel. Its job gains the convention's build settings.

    An invocation handles `width` elements; if that is 1, as many as its first buffer's type holds.
    """
    _check_flags(job, language)
    interface = job.interface
    built: dict[object, Signature | InputError | DeviceError] = {}
    misfits, others = list[tuple[Signature, InputError]](), list[InputError]()
    for convention in _conventions(job, interface, language):
        own = _with_settings(job, convention)
        try:
            defines = _unbuilt(own, convention, language).usual_scope().defines()
        except InputError as error:
            others.append(error)
            continue
        if (key := (own.flags, defines)) not in built:
            try:
                built[key] = build(own, defines)
            except (InputError, DeviceError) as error:
                if error.kind not in ("input", "build") or not interface.is_stored:
                    raise
                built[key] = error
        if isinstance(signature := built[key], Signature):
            try:
                return match(own, convention, signature, limits, width)
            except InputError as error:
                misfits.append((signature, error))

    if misfits:
        raise _misfit(job, limits, width, misfits)
    failures = [each for each in built.values() if not isinstance(each, Signature)]
    # The last convention has the most that a kernel could need, so its error is the kernel's own.
    errors = [*(each for each in failures[::-1] if each.kind == "build"), *others, *failures]
    raise next(iter(errors), _has_no_convention(job, language))


def match(
    job: Job, convention: Convention, signature: Signature, limits: LaunchLimits, width: int
) -> Launcher:
    """A launcher, or an InputError without the signature."""
    for formal in signature.parameters or ():
        check_passable(formal)
    given, (literals, computed) = convention, constants(job, signature)
    # `Scope.spec` takes the first key that names a constant, so the user's go before the others.
    stored = {key: expr for key, expr in given.spec.items() if key not in computed}
    convention, is_sure = guess(job.call, replace(given, spec={**computed, **stored}), signature)
    if not is_sure:
        check_buffer_count(job, signature)
        problem = f"cannot tell from its signature how to call {signature.name}"
        raise _UnsureError(problem, _start(convention))
    if signature.sharing and job.kernel is not None and width == 1:
        convention, width = with_grid(job.output, convention, signature)
    callee = Callee(job=job, convention=convention, signature=signature, spec=literals)
    scope = callee.usual_scope()
    pairs = paired(signature, scope.values)
    tensors = [(formal, value.name) for formal, value in pairs if isinstance(value, Tensor)]
    image_axes = axes_of_images([formal for formal, _ in tensors])
    names = {each.name for each in scope.values if isinstance(each, Tensor)}
    first, *later = job.op.operands
    needed = later if names & {first, OUT} else [*later, OUT]
    if missing := [name for name in needed if name not in names]:
        hint = ". A buffer is an argument or a binding of its own, never in a list or pushed"
        hint *= missing[0] in convention.words()
        raise InputError(f"the call never passes {missing[0]}{hint}")
    in_place = convention.in_place or not {first, OUT} <= names
    is_plain = given.args is None and given.bind is None
    is_plain &= is_usual(signature, job.op.arity, dict(job.call.params))
    if not (in_place or is_plain):  # the usual call shows a swap as a fault
        check_access(tensors)

    lanes, filled = list[int](), None
    for formal, name in sorted(tensors, key=lambda pair: pair[1] != first):
        fmt = job.output if name == OUT else job.storage
        lanes.append(lanes_of(job, formal, name))
        held = formal.scalar.bits * formal.components // fmt.width if formal.scalar else 0
        filled = held if 0 < held < lanes[-1] and formal.kind is not Kind.IMAGE else filled
    own, widest = next(iter(lanes), 1), max(lanes, default=1)
    if (step := own if width == 1 or signature.is_function else width) % math.lcm(*lanes):
        note = f" The input is {job.storage} and the output {job.output}."
        if job.op.is_boolean:
            note = " A comparison's results are single bytes, unless --out-dtype says otherwise."
        raise InputError(
            f"{signature.name} has a buffer whose items hold {widest} elements each, "
            f"which does not fit --width {job.width}.{note}"
        )
    # What was read from a CUDA kernel's addresses does not go without saying.
    is_plain &= convention.grid is given.grid
    is_plain &= (convention.words() - given.words()).isdisjoint({"cdiv", "bytes"})
    shown = as_flags(
        job.interface.flags if job.interface.is_stored or is_plain else convention.lists()
    )
    images = {name for formal, name in tensors if formal.kind is Kind.IMAGE}
    launcher = Launcher(
        job=job,
        convention=convention,
        signature=signature,
        spec=callee.spec,
        width=step,
        image_axes=image_axes,
        limits=limits,
        in_place=in_place,
        whole_steps=widest > 1,
        filled=filled,
        images=tuple(sorted(images | ({OUT} if OUT not in names and first in images else set()))),
        shown=shown + " --in-place" * (in_place and not job.interface.is_stored),
    )
    launcher.try_out()
    return launcher


class _UnsureError(InputError):
    def __init__(self, message: str, start: str) -> None:
        super().__init__(message)
        self.start = start


def _start(convention: Convention) -> str:
    return as_flags(convention.lists()) + " --in-place" * convention.in_place


def _check_flags(job: Job, language: str) -> None:
    interface = job.interface
    if job.kernel is None and (interface.is_stored or interface.flags):
        flag = f"interface {interface.name}" if interface.is_stored else interface.flags[0][0]
        raise InputError(f"--{flag} says how to call a kernel that is given with --kernel")
    for flag, _ in interface.flags:
        if flag not in _FLAGS_OF[language]:
            own = ", ".join(f"--{each}" for each in _FLAGS_OF[language])
            raise InputError(f"--{flag} is not for {_KERNEL_IN[language]}, which takes {own}")


def _conventions(job: Job, interface: Interface, language: str) -> Iterator[Convention]:
    """Those for this language, op and types, with the user's flags."""
    for each in interface.conventions:
        if each.is_for(language) and _unbuilt(job, each, language).usual_scope().applies():
            own = each.with_lists(dict(interface.flags))
            yield replace(own, defines=()) if _is_binary(job) else own


def _unbuilt(job: Job, convention: Convention, language: str) -> Callee:
    signature = Signature(name="", language=language)
    return Callee(job=job, convention=convention, signature=signature, width=job.width)


def _is_binary(job: Job) -> bool:
    return job.kernel is not None and is_compiled(job.kernel)


def _with_settings(job: Job, convention: Convention) -> Job:
    if job.kernel is None or _is_binary(job):
        return job
    flags, folder = job.flags, resolved(job.kernel).parent
    includes = (str(path) for each in convention.includes if (path := folder / each).is_dir())
    flags = replace(
        flags,
        includes=(*flags.includes, *includes),
        options=flags.options or convention.build_options,
        preamble=flags.preamble or convention.preamble,
    )
    return replace(job, flags=flags)


def _misfit(
    job: Job,
    limits: LaunchLimits,
    width: int,
    misfits: list[tuple[Signature, InputError]],
) -> InputError:
    """Of several conventions, one whose values do not line up is simply the wrong one."""
    signature, error = min(misfits, key=lambda each: isinstance(each[1], MisfitError))
    message = f"{error}{declaration(signature)}"
    if isinstance(error, MisfitError) and job.interface.is_stored and not job.interface.flags:
        first = f"--interface {job.interface.name} has no call that fits {signature.name}"
        start = _start(guess(job.call, Convention(), signature).convention)
        message = f"{first}{declaration(signature)}\n{_START}{start}"
    if isinstance(error, _UnsureError):
        message += f"\n{_START}{error.start}"
        if fitting := [name for name in STORED[1:] if _fits(job, name, signature, limits, width)]:
            message += f"\nOr try --interface {' or '.join(fitting)}"
    return InputError(message)


def _fits(job: Job, name: str, signature: Signature, limits: LaunchLimits, width: int) -> bool:
    interface = get_interface(name)
    for convention in _conventions(job, interface, signature.language):
        with suppress(InputError):
            match(replace(job, interface=interface), convention, signature, limits, width)
            return True
    return False


def _has_no_convention(job: Job, language: str) -> InputError:
    interface = job.interface
    languages = [x for x in _KERNEL_IN if any(each.is_for(x) for each in interface.conventions)]
    if language not in languages:
        calls = " or ".join(_KERNEL_IN[each] for each in languages)
        return InputError(f"--interface {interface.name} calls {calls}, not {_KERNEL_IN[language]}")
    return InputError(
        f"--interface {interface.name} has no call for {job.op.name} from {job.storage} to "
        f"{job.output}; describe the call with --{_FLAGS_OF[language][0]} instead"
    )
