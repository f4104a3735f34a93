"""What a batch's arguments become in Vulkan: stretches of buffers, and images."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from refimpl.errors import InputError
from refimpl.formats import F32
from refimpl.harness.devices.vulkan.objects import Buffer, Logical, Resource, Stretch, Texture
from refimpl.harness.launch import (
    GUARD,
    OFFSET_ALIGNMENT,
    Batch,
    ConstantData,
    Dispatch,
    Image,
    Passed,
    Pointer,
)
from refimpl.harness.reflection import Shader
from refimpl.harness.resources import Descriptor
from refimpl.harness.signature import Formal, Kind, Place, Scalar
from refimpl.ir.routine import round_up

# A binding that is merely declared needs a valid descriptor too, from SPIR-V 1.4 on.
_SPARE = ConstantData(bytes(16))
_SPARE_IMAGE = Image(0, (1, 1, 1), F32)


class Bindings:
    """Images are copies of the batch's buffers, made before its dispatches and saved after."""

    def __init__(
        self,
        device: Logical,
        owner: ExitStack,
        shader: Shader,
        batch: Batch,
        buffers: Sequence[Buffer],
    ) -> None:
        self._device, self._owner, self._shader = device, owner, shader
        self._batch, self._buffers = batch, buffers
        self._textures: dict[tuple[Image, int, Scalar], Texture] = {}
        self._written: dict[Texture, Buffer] = {}
        self._formals: dict[int, list[Formal]] = {number: [] for number in shader.descriptors}
        for formal in shader.at(Place.BINDING):
            if formal.kind is not Kind.OTHER:
                self._formals[formal.number].append(formal)
        self._constants = self._pack()

    def of(self, dispatch: Dispatch) -> dict[int, Resource]:
        return {number: self._resource(number, dispatch) for number in self._formals}

    def fill_images(self, commands: Any) -> None:
        for (image, _, _), texture in self._textures.items():
            texture.fill(commands, self._buffers[image.buffer], GUARD)

    def save_images(self, commands: Any) -> None:
        for texture, buffer in self._written.items():
            texture.save(commands, buffer, GUARD)

    def _passed(self, number: int, dispatch: Dispatch) -> Passed:
        descriptor = self._shader.descriptors[number]
        if any(formal.is_used for formal in self._formals[number]):
            return dispatch.arguments[number]
        if descriptor in (Descriptor.STORAGE_BUFFER, Descriptor.UNIFORM_BUFFER):
            return _SPARE
        return None if descriptor is Descriptor.SAMPLER else _SPARE_IMAGE

    def _resource(self, number: int, dispatch: Dispatch) -> Resource:
        passed = self._passed(number, dispatch)
        if isinstance(passed, Pointer):
            return self._stretch(passed.buffer, dispatch)
        if isinstance(passed, Image):
            return self._texture(passed, self._formals[number])
        if not isinstance(passed, ConstantData):
            return None
        stretch = self._constants[passed]
        if self._shader.descriptors[number] is Descriptor.STORAGE_BUFFER:
            return stretch
        most = self._device.physical.properties.limits.maxUniformBufferRange
        if stretch.size > most:
            raise InputError(
                f"binding {number} of {self._shader.name} is a uniform buffer of "
                f"{stretch.size:,} bytes; the device takes {most:,}"
            )
        return stretch._replace(size=min(round_up(stretch.size, OFFSET_ALIGNMENT), most))

    def _stretch(self, index: int, dispatch: Dispatch) -> Stretch:
        buffer, visible = self._buffers[index], self._batch.visible(index, dispatch)
        size = (buffer.size - 2 * GUARD) // self._batch.room(index)
        offset = GUARD + dispatch.offset * size
        extent = round_up(visible * size, 4) if visible else buffer.size - offset
        return Stretch(buffer, offset, extent)

    def _texture(self, image: Image, aliases: Sequence[Formal]) -> Texture:
        used = [each for each in aliases if each.is_used]
        formal = (used or aliases)[-1]
        channel = Scalar.of(image.format) if used else formal.scalar
        assert channel is not None
        if (key := (image, formal.axes, channel)) not in self._textures:
            made = self._device.texture(self._owner, formal.axes, image.extent, channel)
            self._textures[key] = made
        if not all(each.is_read_only for each in used):
            self._written[self._textures[key]] = self._buffers[image.buffer]
        return self._textures[key]

    def _pack(self) -> dict[ConstantData, Stretch]:
        """All constants share one buffer, since a device allows only so many allocations."""
        passed = (self._passed(n, each) for each in self._batch.dispatches for n in self._formals)
        offsets, data = dict[ConstantData, int](), bytearray()
        for each in passed:
            if isinstance(each, ConstantData) and each not in offsets:
                offsets[each] = len(data)
                data += each.data.ljust(round_up(len(each.data), OFFSET_ALIGNMENT), b"\0")
        if not offsets:
            return {}
        buffer = self._device.mapped_buffer(self._owner, len(data))
        assert buffer.mapped is not None
        buffer.mapped[:] = np.frombuffer(data, np.uint8)
        return {x: Stretch(buffer, at, round_up(len(x.data), 4)) for x, at in offsets.items()}
