"""Reading and writing whole texels, as loads, stores and selects."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce

import numpy as np

from refimpl.frontends.spirv.datatypes import ImageShape
from refimpl.frontends.spirv.handlers.integers import imax, imin
from refimpl.frontends.spirv.handlers.registry import handles
from refimpl.frontends.spirv.images import (
    ANY_FORMAT,
    CHANNEL_TYPES,
    CHANNELS,
    NO_IMAGE,
    REFUSED,
    Addressing,
)
from refimpl.frontends.spirv.symbols import Decoded, Results
from refimpl.ir.errors import Malformed, Unsupported
from refimpl.ir.expression import Expr, undefined_if, where
from refimpl.ir.routine import HALF, SINGLE, U32, U64, DType, Register, kind_of, unsigned

_LOD, _CONSTANT_OFFSET, _OFFSET = 0x2, 0x8, 0x10
_SIGNS = {0x1000: True, 0x2000: False}
_RGBA = 5


class _Image:
    """An instruction's first operand. Its optional operands start with a mask, at `mask_at`."""

    def __init__(self, inst: Decoded, mask_at: int = 2) -> None:
        shape = inst.operand(0).type.image
        if shape is None:
            raise Malformed("it needs an image")
        self.inst, self.build = inst, inst.build
        self.shape: ImageShape = shape
        self._mask, self._extras = sum(inst.words[mask_at:][:1]), mask_at + 1
        self._is_signed = _SIGNS.get(self._mask & sum(_SIGNS), shape.is_signed)
        self.texels, width, height, depth, self.format, *sampler = inst.vector(0)
        self.extent = [width, height, depth][: shape.axes]
        self.addressing = sampler[0] if sampler else self.format.like(Addressing.NONE)

    @contextmanager
    def unwatched(self) -> Iterator[None]:
        """Finding a texel is no step of the source's."""
        self.build.is_auxiliary = True
        yield
        self.build.is_auxiliary = False

    def locate(self) -> tuple[Expr, Expr]:
        """The index of the texel that operand 1 names, and whether there is none."""
        inst, axes = self.inst, self.shape.axes
        given = inst.vector(1, "if", signed=True)[:axes]
        position = [_whole(each) for each in given]
        mask, extras, strays = self._mask, self._extras, []
        if mask & _LOD and self.build.is_shader:  # there is one level
            strays.append(inst.vector(extras, "i")[0] != 0)
        if mask & (_CONSTANT_OFFSET | _OFFSET):
            offsets = inst.vector(extras + bool(mask & _LOD), "i", signed=True)
            position = [at + _whole(more) for at, more in zip(position, offsets, strict=True)]
        clamps, index = self.addressing == Addressing.CLAMP_TO_EDGE, self.texels.like(0)
        for at, size in reversed(list(zip(position, self.extent, strict=True))):
            at = where(clamps, imin(imax(at, 0), size - 1), at).bits
            strays.append(at >= size)
            index = index * size.resize(U64) + at.resize(U64)
        return index, reduce(operator.or_, strays)

    def channels(self, index: Expr, stored: DType) -> list[Register]:
        first = self.build.indexed(self.texels.register, index.register, CHANNELS * stored.itemsize)
        return [self.build.offset(first, n * stored.itemsize) for n in range(CHANNELS)]

    def access(self, verb: str, dtype: DType, outside: Expr, run: Callable[[DType], None]) -> None:
        """Where the texel exists, `run` for the type that the image holds, if it suits `dtype`."""
        build, after, always = self.build, self.build.new_block(), self.build.code.constant(True)

        def case(test: Expr, then: Callable[[], None]) -> None:
            taken, rest = build.new_block(), build.new_block()
            build.branch(test.register, taken, rest, "")
            build.block = taken
            then()
            build.jump(after)
            build.block = rest

        def fault(kind: str, wording: str) -> None:
            build.check(always, kind, f"{verb} {wording}")

        # Which sampler this is shows only once variables and calls are seen through.
        for addressing, what in REFUSED.items():
            case(
                self.addressing == addressing, partial(build.check, always, Unsupported.kind, what)
            )
        case(self.format == NO_IMAGE, lambda: fault("out-of-bounds", "an image that is not bound"))
        if not build.is_shader:
            is_fault = outside & (self.addressing == Addressing.NONE)
            build.check(is_fault.register, "out-of-bounds", f"{verb} outside an image")
        case(outside, lambda: None)
        usual = dtype if self.shape.channel is None else self.shape.channel
        case(self.format == ANY_FORMAT, lambda: run(usual))
        for number, stored in CHANNEL_TYPES.items():
            wanted = self._misfit(stored, dtype)
            wording = f"an image of {_named(stored)} as {wanted}"
            case(
                self.format == number,
                partial(fault, "image-format", wording) if wanted else partial(run, stored),
            )
        build.jump(after)
        build.block = after

    def _misfit(self, stored: DType, dtype: DType) -> str:
        """What the kernel takes the image for, if no specification says what that gives."""
        if self.shape.channel is not None and self.shape.channel != stored:
            return f"one of {_named(self.shape.channel)}"
        if kind_of(stored) != kind_of(dtype):
            return "floats" if dtype.kind == "f" else "integers"
        if self._is_signed not in (None, stored.kind == "i"):
            return "signed integers" if self._is_signed else "unsigned integers"
        return "half" if (stored, dtype) == (SINGLE, HALF) and not self.build.is_shader else ""


def _named(dtype: DType) -> str:
    return f"{dtype.kind}{8 * dtype.itemsize}"


def _whole(coordinate: Expr) -> Expr:
    if coordinate.dtype.kind == "f":
        coordinate = coordinate.convert(np.dtype(np.int32), rounding="rtn").bits
    return coordinate.with_sign.resize(U32)


def _in_registers(stored: DType) -> DType:
    return stored if stored.kind == "f" else unsigned(stored.itemsize)


@handles("ImageRead ImageFetch ImageSampleExplicitLod")
def _read(inst: Decoded) -> Results:
    build, image, dtype = inst.build, _Image(inst), inst.type.scalar
    if build.is_shader and kind_of(inst.vector(1)[0].dtype) == "f":
        raise Unsupported("filtering or normalised coordinates, as in texture() and textureLod()")
    results = [build.code.register(dtype) for _ in range(inst.type.count)]

    def load(stored: DType) -> None:
        for result, address in zip(results, image.channels(index, stored), strict=False):
            value = build.load(address, _in_registers(stored))
            if stored.kind != "f":
                value = build.resize(value, dtype, signed=stored.kind == "i")
            elif stored != dtype:
                value = _converted(inst, value, dtype)
            build.assign(result, value)

    with image.unwatched():
        index, outside = image.locate()
        for result in results:
            build.assign(result, build.code.constant(0, dtype))
        image.access("reads", dtype, outside, load)
    texel = [Expr(build, build.code.register(dtype)) for _ in results]
    for part, result in zip(texel, results, strict=True):
        build.assign(part.register, result)  # passes see further through what is assigned once
    if build.is_shader:
        texel = [
            undefined_if(x, "reading outside an image", lambda _: outside, outside) for x in texel
        ]
    return [build.relaxed(x.register) for x in texel]


def _converted(inst: Decoded, value: Register, dtype: DType) -> Register:
    """This much is a step, since it can round and overflow."""
    inst.build.is_auxiliary = False
    value = inst.build.moved(value, dtype)
    inst.build.is_auxiliary = True
    return value


@handles("ImageWrite")
def _write(inst: Decoded) -> Results:
    build, image, texel = inst.build, _Image(inst, 3), inst.vector(2, "if")

    def store(stored: DType) -> None:
        for x, address in zip(texel, image.channels(index, stored), strict=True):
            value = x.register
            if stored.kind != "f":
                value = _saturated(x, stored, build.is_shader).register
            elif stored != x.dtype:
                value = _converted(inst, value, stored)
            build.store(address, value)

    with image.unwatched():
        index, outside = image.locate()
        image.access("writes", texel[0].dtype, outside, store)
    return ()


def _saturated(n: Expr, stored: DType, is_shader: bool) -> Expr:
    """As OpenCL converts. Vulkan only says what becomes of an integer that fits."""
    n, limits = n.with_sign if stored.kind == "i" else n, np.iinfo(stored)
    fitted = imin(imax(n, max(n.least, limits.min)), min(n.most, limits.max))
    result = fitted.resize(_in_registers(stored))
    if not is_shader:
        return result
    what = f"storing an integer beyond {_named(stored)} in an image of that"
    return undefined_if(result, what, operator.ne, n, fitted)


@handles("SampledImage")
def _sampled(inst: Decoded) -> Results:
    return [*inst.operand(0).registers, inst.scalar(1)]


handles("Image")(lambda inst: inst.operand(0).registers[:-1])
handles("ImageQuerySize ImageQuerySizeLod")(
    lambda inst: [size.resize(inst.result("i")) for size in _Image(inst).extent]
)
handles("ImageQueryFormat")(lambda inst: [_Image(inst).format.resize(inst.result("i"))])
handles("ImageQueryOrder")(lambda inst: [inst.build.code.constant(_RGBA, inst.result("i"))])
handles("ImageQueryLevels")(lambda inst: [inst.build.code.constant(1, inst.result("i"))])
