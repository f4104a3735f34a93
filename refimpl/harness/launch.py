"""How each interface is launched, as plain data that every device carries out the same way.

`plan` cuts a buffer into batches. `guards.run_guarded` gives each batch its poisoned memory, hands
it to a device's `execute`, and reads the damage. A batch's buffers are its inputs and then its
output, or just one that serves as both if it is in place. Each is `GUARD` bytes,
`Batch.length` elements and `GUARD` bytes more; a kernel's pointer or binding starts after the first
guard band.
"""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from refimpl.errors import InputError, unknown
from refimpl.harness.base import INTERFACES, Job
from refimpl.layout import Layout

GUARD = 1 << 16  # a multiple of every device's alignment for offsets, and of a page
WIDTHS = (1, 2, 3, 4, 8, 16)
NCNN_LOCAL_SIZE_IDS = (233, 234, 235)

_OFFSET_ALIGNMENT = 256  # the most that Vulkan lets a device demand of a binding's offset
_LANGUAGE_OF = {"ncnn": ("glsl", "a GLSL shader"), "acl": ("opencl", "an OpenCL kernel")}

Triple = tuple[int, int, int]


@dataclass(frozen=True, kw_only=True)
class Signature:
    """What launching needs to know about a built kernel."""

    language: str  # opencl, glsl or c
    step: int = 1  # elements that one invocation handles
    takes_count: bool = False  # a trailing `int n`, or a shader's first push constant
    whole_steps: bool = False  # it has pointers to vectors, so it cannot stop inside one
    local_size: Triple | None = None  # None leaves it to the driver
    local_size_ids: tuple[int | None, ...] = (None, None, None)  # specializations that set it
    push_size: int = 0  # bytes of push constants
    measures_arrays: bool = False  # it asks for a buffer's `.length()`
    constant_bytes: int | None = None  # the most that an input in __constant memory may hold
    filled: int | None = None  # the lanes in use, where the rest of each buffer item is padding
    op_type_id: int | None = None  # the specialization constant that chooses the op, as ncnn's does

    @property
    def length_unit(self) -> int | None:
        """As `Program.length_unit`."""
        if not (self.takes_count or self.measures_arrays):
            return None
        return self.step if self.whole_steps else 1

    def covers_padding(self, job: Job) -> bool:
        """Since 2025 ncnn's shaders take one count of four-value slots, the padding included."""
        return job.interface == "ncnn" and self.push_size == 4


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What one launch may ask of a device."""

    buffer_bytes: int = 1 << 28  # guard bands included
    groups: Triple = (1 << 30, 1 << 30, 1 << 30)
    group_size: int = 1024


@dataclass(frozen=True)
class Pointer:
    """A kernel argument that is one of the batch's buffers."""

    buffer: int


@dataclass(frozen=True, kw_only=True)
class Dispatch:
    """One launch. A shader's binding N is the batch's buffer N, or in place its only one."""

    grid: Triple  # invocations, not work-groups
    local_size: Triple | None = None
    arguments: tuple[Pointer | int, ...] = ()  # for OpenCL and C
    push: bytes = b""
    offset: int = 0  # elements that bindings skip; only a stream's large batches have any
    visible: int | None = None  # elements that a binding shows; None is all, and the guard band


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Launches that share one set of buffers, and cover `count` places from `start`."""

    start: int
    count: int
    length: int  # `count`, and then slack that belongs to invocations that round the grid up
    dispatches: tuple[Dispatch, ...]
    in_place: bool = False
    spec: tuple[tuple[int, str], ...] = ()  # specialization constants, the job's included
    defines: tuple[str, ...] = ()  # macros that the interface adds to the job's


def check_job(job: Job, language: str) -> None:
    """Refuse options that contradict each other, or that mean nothing in this language."""
    if job.interface not in INTERFACES:
        raise unknown("interface", job.interface, INTERFACES)
    if job.width not in WIDTHS:
        raise InputError(f"the width is one of {', '.join(map(str, WIDTHS))}, not {job.width}")
    if not 0 < job.timeout < math.inf:
        raise InputError(f"the timeout is a positive number of seconds, not {job.timeout}")
    if job.kernel is not None and job.expr is not None:
        raise InputError("give --kernel or --expr, not both")
    if job.expr is not None and not job.expr.strip():
        raise InputError("the expression is empty; write one in x, such as 'tanh(x)'")
    if job.entry is not None and job.kernel is None:
        raise InputError("--entry names a function in a file; give that file with --kernel")
    if job.spec and language != "glsl":
        raise InputError("--spec sets a shader's specialization constants; use -D for C or OpenCL")
    if job.interface != "default":
        needed, what = _LANGUAGE_OF[job.interface]
        if job.kernel is None or language != needed:
            raise InputError(f"--interface {job.interface} calls {what}, given with --kernel")
        if job.op.arity != 1:
            raise InputError(f"--interface {job.interface} has one input; {job.op.name} takes two")


def plan(job: Job, signature: Signature, layout: Layout, limits: Limits) -> Iterator[Batch]:
    """The batches that run a kernel over a whole buffer."""
    room = (limits.buffer_bytes - 2 * GUARD) // job.storage.size
    if signature.constant_bytes is not None:
        room = min(room, signature.constant_bytes // job.storage.size)
    _check_padding_lanes(job, signature, layout)
    if job.interface == "ncnn":
        return _ncnn(job, signature, layout, limits, room)
    if job.interface == "acl":
        return _acl(job, layout, room)
    # A group that is not flat may reach further than the places that it was launched for.
    x, y, z = signature.local_size or (1, 1, 1)
    most = max(room // (signature.step * x * y * z), 1) * signature.step * x
    if signature.language == "glsl":
        most = min(most, _per_dispatch(signature, limits))
    return (
        flat_batch(job, signature, start, min(most, layout.size - start), limits, layout.in_place)
        for start in range(0, layout.size, most)
    )


def _check_padding_lanes(job: Job, signature: Signature, layout: Layout) -> None:
    """A float3 takes the room of four floats. Only a layout with gaps there suits such a buffer."""
    filled, step = signature.filled, signature.step
    if filled is None or job.kernel is None:
        return
    *outer, inner = layout.strides
    if layout.row == filled and inner == 1 and not any(n % step for n in (*outer, layout.offset)):
        return
    lanes = f"lane {filled} is" if filled == step - 1 else f"lanes {filled} to {step - 1} are"
    raise InputError(
        f"each item of {job.kernel.name}'s buffers takes the room of {step} elements but holds "
        f"{filled}: counting from 0, {lanes} padding. Leave gaps there, as with "
        f"--shape {-(-layout.count // filled)},{filled} --strides {step},1 --padding ignore"
    )


def flat_batch(
    job: Job, signature: Signature, start: int, count: int, limits: Limits, in_place: bool = False
) -> Batch:
    """The default interface on `count` consecutive places."""
    step, local = signature.step, signature.local_size
    group = step * (local[0] if local else 1)
    most = _per_dispatch(signature, limits) if signature.language == "glsl" else count
    pointers = tuple(Pointer(0 if in_place else index) for index in range(job.op.arity + 1))
    dispatches = []
    length = count
    # Last first, so that one dispatch cannot repair what the one before it wrote past its end.
    for offset in reversed(range(0, count, most)):
        n = min(most, count - offset)
        items = _round_up(n, group) // step
        # Work-items that only round the grid up may write: the kernel did not ask for them.
        # One that is told n, and has some of it to do, must stop there.
        reach = items * step * (local[1] * local[2] if local else 1)
        exact = signature.takes_count and not signature.whole_steps and reach < n + step
        length = max(length, offset + (n if exact else reach))
        dispatches.append(
            Dispatch(
                grid=(items, local[1], local[2]) if local else (items, 1, 1),
                local_size=local,
                arguments=(*pointers, n) if signature.takes_count else pointers,
                push=struct.pack("I", n) if signature.push_size else b"",
                offset=offset,
                visible=_round_up(n, step) if signature.measures_arrays else None,
            )
        )
    return Batch(
        start=start,
        count=count,
        length=length,
        dispatches=tuple(dispatches),
        in_place=in_place,
        spec=job.spec,
    )


def _per_dispatch(signature: Signature, limits: Limits) -> int:
    groups = max(limits.groups[0] // _OFFSET_ALIGNMENT * _OFFSET_ALIGNMENT, 1)
    return groups * signature.step * (signature.local_size or (1,))[0]


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def _ncnn(
    job: Job, signature: Signature, layout: Layout, limits: Limits, room: int
) -> Iterator[Batch]:
    """ncnn's UnaryOp: one blob, in place, with its shape in push constants."""
    from refimpl.models.ncnn import OP_TYPES

    spec = dict(job.spec)
    if signature.op_type_id is not None and signature.op_type_id not in spec:
        if job.op.name not in OP_TYPES:
            raise InputError(f"ncnn has no op type for {job.op.name}; it has {', '.join(OP_TYPES)}")
        spec[signature.op_type_id] = str(OP_TYPES.index(job.op.name))
    if signature.covers_padding(job):
        w = cstep = -(-(layout.size - layout.offset) // 4)
        dims, h, c, pack = 1, 1, 1, 4
    else:
        dims, w, h, c, cstep, pack = _blob(layout, signature.step)
    if h == c == 1:
        most = min(room // pack, limits.groups[0])
        parts = [(x, (min(most, w - x), 1, 1)) for x in range(0, w, most)]
    else:
        most = min(room // (cstep * pack), limits.groups[2])
        if most == 0 or w > limits.groups[0] or h > limits.groups[1]:
            raise InputError(f"one {w}×{h} channel is more than the device can take in a launch")
        parts = [(z * cstep, (w, h, min(most, c - z))) for z in range(0, c, most)]
    for first, shape in parts:
        stride = cstep if len(parts) == 1 or h * c > 1 else shape[0]
        local = _ncnn_local_size(signature, spec, shape, limits)
        sizes = {
            i: str(n) for i, n in zip(signature.local_size_ids, local, strict=True) if i is not None
        }
        x, y, z = (_round_up(extent, n) for extent, n in zip(shape, local, strict=True))
        constants = shape[:1] if signature.push_size == 4 else (dims, *shape, stride)
        push = struct.pack(f"{len(constants)}i", *constants)
        start = layout.offset + first * pack
        length = shape[2] * stride * pack
        count = min(length, layout.size - start)
        yield Batch(
            start=start,
            count=count,
            length=length if signature.push_size == 4 else count,
            dispatches=(Dispatch(grid=(x, y, z), local_size=local, push=push),),
            in_place=True,
            spec=tuple((spec | sizes).items()),
        )


def _blob(layout: Layout, width: int) -> tuple[int, int, int, int, int, int]:
    """A layout as ncnn's dims, w, h, c, cstep and elempack."""
    shape, strides = list(layout.shape), list(layout.strides)
    pack = 1
    if len(shape) == 4 or (width > 1 and len(shape) > 1 and shape[-1] == width):
        pack = shape.pop()
        if strides.pop() != 1 and pack > 1:
            shape = []
    elif width > 1:
        raise InputError(f"at width {width} an ncnn blob's shape is (c, h, w, {width})")
    dims = len(shape)
    if 1 <= dims <= 3:
        c, h, w = [1] * (3 - dims) + shape
        plane, row, slot = [w * h * pack, w * pack][: 3 - dims] + strides
        if (w == 1 or slot == pack) and (h == 1 or row == w * pack) and plane % pack == 0:
            return dims, w, h, c, max(plane // pack, w * h), pack
    raise InputError(
        "an ncnn blob is (c, h, w) or (c, h, w, elempack), with gaps only between channels; "
        f"this layout has shape {layout.shape} and strides {layout.strides}"
    )


def _ncnn_local_size(
    signature: Signature, spec: dict[int, str], shape: Triple, limits: Limits
) -> Triple:
    """Sizes that do not divide the shape, since only surplus invocations test a bounds check."""
    fixed = signature.local_size or (1, 1, 1)
    for least in (4, 2):
        x, y, z = (
            size if i is None or i in spec else next(n for n in range(least, 64) if extent % n)
            for i, size, extent in zip(signature.local_size_ids, fixed, shape, strict=True)
        )
        if x * y * z <= limits.group_size:
            break
    return x, y, z


def _acl(job: Job, layout: Layout, room: int) -> Iterator[Batch]:
    """Arm Compute Library's elementwise_unary: eight arguments, and one launch for each row."""
    from refimpl.models.acl.cl import build_defines, work_items

    items, step = work_items(job.storage, layout.row)
    stride = layout.strides[-1] if layout.row > 1 else 1
    if stride != 1 and step > 1:
        raise InputError(f"ACL's kernel loads vectors, so a row's stride must be 1, not {stride}")
    given = {define.partition("=")[0] for define in job.flags.defines}
    defines = [each.removeprefix("-D") for each in build_defines(job.op, job.storage, layout.row)]
    defines = [each for each in defines if each.partition("=")[0] not in given]
    span = (layout.row - 1) * stride + 1
    rows = np.sort(layout.positions(np.arange(0, layout.count, layout.row))).tolist()
    interleaved = len(rows) > 1 and rows[1] < rows[0] + span
    if (layout.size if interleaved else span) > room:
        raise InputError(f"a row of {layout.row} is more than the device can take in a launch")
    groups: list[list[int]] = [[]]
    for row in rows:
        if groups[-1] and row + span - groups[-1][0] > room:
            groups.append([])
        groups[-1].append(row)
    size = job.storage.size
    for index, group in enumerate(groups):
        start = 0 if index == 0 and group[-1] + span <= room else group[0]
        stop = groups[index + 1][0] if index + 1 < len(groups) else layout.size
        count = min(stop - start, room)
        dispatches = []
        for row in group:
            tensor = (stride * size, stride * size * step, (row - start) * size)
            arguments = (Pointer(0), *tensor, Pointer(0 if layout.in_place else 1), *tensor)
            dispatches.append(Dispatch(grid=(items, 1, 1), arguments=arguments))
        yield Batch(
            start=start,
            count=count,
            length=count,
            dispatches=tuple(dispatches),
            in_place=layout.in_place,
            defines=tuple(defines),
        )
