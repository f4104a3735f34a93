"""ncnn's UnaryOp: one blob, in place, with its shape in push constants."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from refimpl.errors import InputError
from refimpl.formats import Format
from refimpl.harness.interfaces.interface import COUNT, OUT, Argument, Interface, Launcher
from refimpl.harness.launch import Batch, Dispatch
from refimpl.harness.signature import Place, Signature
from refimpl.ir.routine import round_up
from refimpl.layout import Layout, Triple
from refimpl.models.ncnn import OP_TYPES, blob_layout

_OP_TYPE_ID = 0
_LOCAL_SIZE_IDS = (233, 234, 235)


def _grid(launcher: Launcher, layout: Layout) -> Iterator[Batch]:
    signature, limits, room = launcher.signature, launcher.limits, launcher.room
    spec, op = dict(launcher.spec), launcher.call.op.name
    if _has_op_type(signature) and _OP_TYPE_ID not in spec:
        if op not in OP_TYPES:
            raise InputError(f"ncnn has no op type for {op}; it has {', '.join(OP_TYPES)}")
        spec[_OP_TYPE_ID] = str(OP_TYPES.index(op))
    if launcher.takes(COUNT):
        w = cstep = -(-(layout.size - layout.offset) // 4)
        dims, h, c, pack = 1, 1, 1, 4
    else:
        dims, w, h, c, cstep, pack = _blob(layout, launcher.step)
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
        local = _local_size(launcher, spec, shape)
        sizes = {
            i: str(n) for i, n in zip(signature.local_size_ids, local, strict=True) if i is not None
        }
        x, y, z = map(round_up, shape, local)
        numbers = dict(zip("whc", shape, strict=True), dims=dims, cstep=stride, n=shape[0])
        start = layout.offset + first * pack
        length = shape[2] * stride * pack
        count = min(length, layout.size - start)
        yield Batch(
            start=start,
            count=count,
            length=length if launcher.takes(COUNT) else count,
            dispatches=(
                launcher.bind(Dispatch(grid=(x, y, z), local_size=local), True, **numbers),
            ),
            in_place=True,
            spec=tuple((spec | sizes).items()),
        )


def _block(launcher: Launcher, count: int) -> Iterator[Batch]:
    step = launcher.step
    ones = {id: "1" for id in _LOCAL_SIZE_IDS if id in launcher.signature.local_size_ids}
    launcher = replace(launcher, spec=tuple((ones | dict(launcher.spec)).items()))
    return launcher.plan(Layout([-(-count // step), step] if step > 1 else [count]))


def _has_op_type(signature: Signature) -> bool:
    """Whether specialization 0 chooses the op. In many of ncnn's shaders it is a size instead."""
    scalar = signature.constants.get(_OP_TYPE_ID)
    if scalar is None or not scalar.is_integer or scalar.bits != 32:
        return False
    is_named = signature.constant_names.get(_OP_TYPE_ID) == "op_type"
    return is_named or _OP_TYPE_ID in signature.selectors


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


def _local_size(launcher: Launcher, spec: dict[int, str], shape: Triple) -> Triple:
    """Sizes that do not divide the shape, since only surplus invocations test a bounds check."""
    ids, fixed = launcher.signature.local_size_ids, launcher.local_size or (1, 1, 1)
    for least in (4, 2):
        x, y, z = (
            size if i is None or i in spec else next(n for n in range(least, 64) if extent % n)
            for i, size, extent in zip(ids, fixed, shape, strict=True)
        )
        if x * y * z <= launcher.limits.group_size:
            break
    return x, y, z


def _default_layout(fmt: Format, width: int) -> Layout:
    """A flat blob would hide a wrong cstep. These extents are odd, so channels are padded."""
    return blob_layout(43, 41, 39, fmt, elempack=4 if width == 4 else 1)


_BLOB = Argument(Place.BINDING, None, OUT)

NCNN = Interface(
    name="ncnn",
    arguments=(
        (_BLOB, *(Argument(Place.PUSH, np.int32, n) for n in ("dims", "w", "h", "c", "cstep"))),
        # Since 2025 its shaders take one count of four-value slots, the padding included.
        (_BLOB, Argument(Place.PUSH, np.int32, COUNT)),
        (_BLOB,),
    ),
    grid=_grid,
    block=_block,
    wording={Place.PUSH: "five ints (dims, w, h, c, cstep), or one 32-bit integer, n"},
    suggestion=". For an in-place shader, try --interface ncnn",
    language="glsl",
    is_unary=True,
    in_place=True,
    composes_formulas=True,
    model="ncnn",
    default_layout=_default_layout,
)
