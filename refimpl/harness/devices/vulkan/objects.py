"""Vulkan's objects: a device with one compute queue, its buffers, images and pipelines."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from refimpl.bits import Array
from refimpl.errors import DeviceError
from refimpl.harness.devices.vulkan.physical import (
    CORE_FEATURES,
    FAILURES,
    FLOAT_CONTROLS,
    FLOAT_CONTROLS_2,
    HOST_IMPORT,
    SPIRV_1_4,
    Physical,
    vk,
)
from refimpl.harness.launch import GUARD
from refimpl.harness.resources import Descriptor
from refimpl.harness.signature import Scalar
from refimpl.layout import Triple

# Newer than the bindings. The structure has the shape of any other with one feature.
_FLOAT_CONTROLS_2_TYPE = 1000528000
_NON_SEMANTIC = "VK_KHR_shader_non_semantic_info"  # part of Vulkan 1.3
_HOST_HANDLE = vk.VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT
_MAPPABLE = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_USAGE = (
    vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
)
_IMAGE_USAGE = (
    vk.VK_IMAGE_USAGE_STORAGE_BIT
    | vk.VK_IMAGE_USAGE_SAMPLED_BIT
    | vk.VK_IMAGE_USAGE_TRANSFER_SRC_BIT
    | vk.VK_IMAGE_USAGE_TRANSFER_DST_BIT
)
_LOCAL = (vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0)
_GENERAL = vk.VK_IMAGE_LAYOUT_GENERAL  # the one layout that suits every use
_COLOUR = vk.VK_IMAGE_ASPECT_COLOR_BIT
_WHOLE_IMAGE = vk.VkImageSubresourceRange(aspectMask=_COLOUR, levelCount=1, layerCount=1)
_EVERY_STAGE = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
_COMPUTE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_FOREVER = 2**64 - 1  # the parent keeps the time


@dataclass(frozen=True)
class Buffer:
    handle: Any
    size: int
    mapped: Array | None = None


class Stretch(NamedTuple):
    """The bytes of a buffer that one binding shows."""

    buffer: Buffer
    offset: int
    size: int


@dataclass(frozen=True)
class Texture:
    """An image in the device's own memory, which the host reaches only by way of a buffer."""

    handle: Any
    view: Any
    extent: Triple

    def fill(self, commands: Any, source: Buffer, offset: int) -> None:
        change = vk.VkImageMemoryBarrier(
            srcAccessMask=vk.VK_ACCESS_MEMORY_WRITE_BIT,
            dstAccessMask=vk.VK_ACCESS_TRANSFER_WRITE_BIT,
            oldLayout=vk.VK_IMAGE_LAYOUT_UNDEFINED,
            newLayout=_GENERAL,
            srcQueueFamilyIndex=vk.VK_QUEUE_FAMILY_IGNORED,
            dstQueueFamilyIndex=vk.VK_QUEUE_FAMILY_IGNORED,
            image=self.handle,
            subresourceRange=_WHOLE_IMAGE,
        )
        after = vk.VK_PIPELINE_STAGE_TRANSFER_BIT
        vk.vkCmdPipelineBarrier(commands, _EVERY_STAGE, after, 0, 0, None, 0, None, 1, [change])
        region = self._region(offset)
        vk.vkCmdCopyBufferToImage(commands, source.handle, self.handle, _GENERAL, 1, [region])
        barrier(commands)

    def save(self, commands: Any, target: Buffer, offset: int) -> None:
        region = self._region(offset)
        vk.vkCmdCopyImageToBuffer(commands, self.handle, _GENERAL, target.handle, 1, [region])
        barrier(commands)

    def _region(self, offset: int) -> Any:
        return vk.VkBufferImageCopy(
            bufferOffset=offset,
            imageSubresource=vk.VkImageSubresourceLayers(aspectMask=_COLOUR, layerCount=1),
            imageExtent=vk.VkExtent3D(*self.extent),
        )


Resource = Stretch | Texture | None  # None is just the sampler


@dataclass(frozen=True)
class Pipeline:
    handle: Any
    layout: Any
    set_layout: Any
    descriptors: Mapping[int, Descriptor]
    push_bytes: int


class Logical:
    """An open device. Whatever it makes is freed by the `ExitStack` that was passed in."""

    def __init__(self, physical: Physical, owner: ExitStack) -> None:
        self.physical, self._owner = physical, owner
        extensions = [HOST_IMPORT] if physical.import_alignment else []
        extensions += physical.extensions & {"VK_KHR_portability_subset", FLOAT_CONTROLS}
        if physical.minor >= 1:
            extensions += physical.extensions & {SPIRV_1_4, _NON_SEMANTIC}
        chain = [vk.ffi.NULL]
        if "shaderFloatControls2" in physical.features:
            extensions.append(FLOAT_CONTROLS_2)
            like = vk.VkPhysicalDeviceScalarBlockLayoutFeatures
            chain.append(like(sType=_FLOAT_CONTROLS_2_TYPE, scalarBlockLayout=True))
        for structure, extension, names in physical.later_features():
            enabled = {name: name in physical.features for name in names}
            chain.append(structure(pNext=chain[-1], **enabled))
            extensions += [extension] if extension else []
        core = {name: name in physical.features for name in CORE_FEATURES}
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=physical.family, pQueuePriorities=[1.0])
        info = vk.VkDeviceCreateInfo(
            pNext=chain[-1],
            pQueueCreateInfos=[queue],
            ppEnabledExtensionNames=extensions or None,
            pEnabledFeatures=vk.VkPhysicalDeviceFeatures(**core),
        )
        self.handle = vk.vkCreateDevice(physical.handle, info, None)
        owner.callback(vk.vkDestroyDevice, self.handle, None)
        self._queue = vk.vkGetDeviceQueue(self.handle, physical.family, 0)
        memory = vk.vkGetPhysicalDeviceMemoryProperties(physical.handle)
        self._memory = [memory.memoryTypes[i].propertyFlags for i in range(memory.memoryTypeCount)]
        self._pool = self._make(owner, "CommandPool", queueFamilyIndex=physical.family)
        self._fence = self._make(owner, "Fence")
        allocation = vk.VkCommandBufferAllocateInfo(commandPool=self._pool, commandBufferCount=1)
        self._allocated = vk.vkAllocateCommandBuffers(self.handle, allocation)

    def local_buffer(self, owner: ExitStack, size: int) -> Buffer:
        handle, _ = self._buffer(owner, size, _LOCAL)
        return Buffer(handle, size)

    def mapped_buffer(self, owner: ExitStack, size: int) -> Buffer:
        # Reading uncached memory is many times slower.
        cached = _MAPPABLE | vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT
        handle, memory = self._buffer(owner, size, [cached, _MAPPABLE])
        mapped = np.frombuffer(vk.vkMapMemory(self.handle, memory, 0, size, 0), np.uint8)
        return Buffer(handle, size, mapped)

    def imported_buffer(self, owner: ExitStack, array: Array) -> Buffer | None:
        """A buffer that is this part of a `SharedRegion` itself, if the driver can do that."""
        # A region's buffers have room up to the next multiple of GUARD, and no further.
        alignment = self.physical.import_alignment
        if not alignment or GUARD % alignment or array.ctypes.data % alignment:
            return None
        pointer = vk.ffi.cast("void *", array.ctypes.data)
        query = vk.vkGetDeviceProcAddr(self.handle, "vkGetMemoryHostPointerPropertiesEXT")
        with contextlib.suppress(*FAILURES, DeviceError), ExitStack() as attempt:
            found = vk.VkMemoryHostPointerPropertiesEXT()
            query(self.handle, _HOST_HANDLE, pointer, vk.ffi.addressof(found))
            external = vk.VkExternalMemoryBufferCreateInfo(handleTypes=_HOST_HANDLE)
            handle = self._make(attempt, "Buffer", pNext=external, size=array.size, usage=_USAGE)
            needs = vk.vkGetBufferMemoryRequirements(self.handle, handle)
            allowed = found.memoryTypeBits & needs.memoryTypeBits
            source = vk.VkImportMemoryHostPointerInfoEXT(handleType=_HOST_HANDLE)
            source.pHostPointer = pointer
            size = -(-array.size // GUARD) * GUARD
            memory = self._allocate(attempt, size, allowed, [_MAPPABLE], source)
            vk.vkBindBufferMemory(self.handle, handle, memory, 0)
            owner.push(attempt.pop_all())
            return Buffer(handle, array.size)
        return None

    def texture(self, owner: ExitStack, axes: int, extent: Triple, channel: Scalar) -> Texture:
        """Every device has these formats, for all of an image's uses."""
        lanes = "".join(f"{lane}{channel.bits}" for lane in "RGBA")
        kind = {"float": "SFLOAT", "int": "SINT", "uint": "UINT"}[channel.kind]
        format = getattr(vk, f"VK_FORMAT_{lanes}_{kind}")
        handle = self._make(
            owner,
            "Image",
            imageType=getattr(vk, f"VK_IMAGE_TYPE_{axes}D"),
            format=format,
            extent=vk.VkExtent3D(*extent),
            mipLevels=1,
            arrayLayers=1,
            samples=vk.VK_SAMPLE_COUNT_1_BIT,
            tiling=vk.VK_IMAGE_TILING_OPTIMAL,
            usage=_IMAGE_USAGE,
        )
        needs = vk.vkGetImageMemoryRequirements(self.handle, handle)
        memory = self._allocate(owner, needs.size, needs.memoryTypeBits, _LOCAL)
        vk.vkBindImageMemory(self.handle, handle, memory, 0)
        view = self._make(
            owner,
            "ImageView",
            image=handle,
            viewType=getattr(vk, f"VK_IMAGE_VIEW_TYPE_{axes}D"),
            format=format,
            subresourceRange=_WHOLE_IMAGE,
        )
        return Texture(handle, view, extent)

    def pipeline(
        self,
        owner: ExitStack,
        code: bytes,
        entry: str,
        descriptors: Mapping[int, Descriptor],
        push_bytes: int,
        constants: Mapping[int, bytes],
    ) -> Pipeline:
        module = self._make(owner, "ShaderModule", codeSize=len(code), pCode=code)
        slots = [
            vk.VkDescriptorSetLayoutBinding(
                binding=number, descriptorType=int(kind), descriptorCount=1, stageFlags=_COMPUTE
            )
            for number, kind in descriptors.items()
        ]
        set_layout = self._make(owner, "DescriptorSetLayout", pBindings=slots)
        push = vk.VkPushConstantRange(stageFlags=_COMPUTE, offset=0, size=push_bytes)
        layout = self._make(
            owner, "PipelineLayout", pSetLayouts=[set_layout], pPushConstantRanges=[push]
        )
        data = vk.ffi.from_buffer(b"".join(value.ljust(8, b"\0") for value in constants.values()))
        entries = [
            vk.VkSpecializationMapEntry(constantID=number, offset=8 * index, size=len(value))
            for index, (number, value) in enumerate(constants.items())
        ]
        specialization = None
        if entries:
            specialization = vk.VkSpecializationInfo(
                pMapEntries=entries, dataSize=len(data), pData=data
            )
        stage = vk.VkPipelineShaderStageCreateInfo(
            stage=_COMPUTE, module=module, pName=entry, pSpecializationInfo=specialization
        )
        info = vk.VkComputePipelineCreateInfo(stage=stage, layout=layout)
        try:
            handles = vk.vkCreateComputePipelines(self.handle, vk.VK_NULL_HANDLE, 1, [info], None)
        except vk.VkErrorDeviceLost:
            raise
        except FAILURES as error:
            name = self.physical.properties.deviceName
            raise DeviceError(f"{name} refused the shader: {error!r}", "build") from None
        owner.callback(vk.vkDestroyPipeline, self.handle, handles[0], None)
        return Pipeline(handles[0], layout, set_layout, descriptors, push_bytes)

    def launcher(
        self,
        owner: ExitStack,
        pipeline: Pipeline,
        resources: Mapping[int, Resource],
        groups: Triple,
    ) -> Callable[[Any, bytes], None]:
        """What records a dispatch on these, by binding, given push constants."""
        sizes = [
            vk.VkDescriptorPoolSize(type=int(kind), descriptorCount=count)
            for kind, count in Counter(pipeline.descriptors.values()).items()
        ]
        pool = self._make(owner, "DescriptorPool", maxSets=1, pPoolSizes=sizes)
        allocation = vk.VkDescriptorSetAllocateInfo(
            descriptorPool=pool, pSetLayouts=[pipeline.set_layout]
        )
        sets = vk.vkAllocateDescriptorSets(self.handle, allocation)
        writes = [
            vk.VkWriteDescriptorSet(
                dstSet=sets[0],
                dstBinding=number,
                descriptorCount=1,
                descriptorType=int(kind),
                **self._described(resources[number]),
            )
            for number, kind in pipeline.descriptors.items()
        ]
        vk.vkUpdateDescriptorSets(self.handle, len(writes), writes, 0, None)

        def record(commands: Any, push: bytes) -> None:
            point, layout = vk.VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.layout
            vk.vkCmdBindPipeline(commands, point, pipeline.handle)
            vk.vkCmdBindDescriptorSets(commands, point, layout, 0, 1, [sets[0]], 0, None)
            data = vk.ffi.from_buffer(push.ljust(pipeline.push_bytes, b"\0"))
            vk.vkCmdPushConstants(commands, layout, _COMPUTE, 0, len(data), data)
            vk.vkCmdDispatch(commands, *groups)
            barrier(commands)

        return record

    @contextlib.contextmanager
    def submission(self) -> Iterator[Any]:
        """A command buffer that has been run, and its writes made visible, when the block ends."""
        commands = self._allocated[0]
        vk.vkResetCommandPool(self.handle, self._pool, 0)
        vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo())
        yield commands
        vk.vkEndCommandBuffer(commands)
        vk.vkQueueSubmit(self._queue, 1, [vk.VkSubmitInfo(pCommandBuffers=[commands])], self._fence)
        vk.vkWaitForFences(self.handle, 1, [self._fence], vk.VK_TRUE, _FOREVER)
        vk.vkResetFences(self.handle, 1, [self._fence])

    @cached_property
    def _sampler(self) -> Any:
        """The nearest texel, clamped to the edge."""
        edge = {f"addressMode{axis}": vk.VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE for axis in "UVW"}
        nearest = dict.fromkeys(("magFilter", "minFilter"), vk.VK_FILTER_NEAREST)
        return self._make(self._owner, "Sampler", **edge, **nearest)

    def _described(self, resource: Resource) -> dict[str, list[Any]]:
        if isinstance(resource, Stretch):
            buffer, offset, size = resource
            return {"pBufferInfo": [vk.VkDescriptorBufferInfo(buffer.handle, offset, size)]}
        view = resource and resource.view
        return {"pImageInfo": [vk.VkDescriptorImageInfo(self._sampler, view, _GENERAL)]}

    def _make(self, owner: ExitStack, kind: str, **fields: object) -> Any:
        info = getattr(vk, f"Vk{kind}CreateInfo")(**fields)
        handle = getattr(vk, f"vkCreate{kind}")(self.handle, info, None)
        owner.callback(getattr(vk, f"vkDestroy{kind}"), self.handle, handle, None)
        return handle

    def _buffer(self, owner: ExitStack, size: int, wishes: Sequence[int]) -> tuple[Any, Any]:
        usage = _USAGE | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
        handle = self._make(owner, "Buffer", size=size, usage=usage)
        needs = vk.vkGetBufferMemoryRequirements(self.handle, handle)
        memory = self._allocate(owner, needs.size, needs.memoryTypeBits, wishes)
        vk.vkBindBufferMemory(self.handle, handle, memory, 0)
        return handle, memory

    def _allocate(
        self, owner: ExitStack, size: int, allowed: int, wishes: Sequence[int], source: Any = None
    ) -> Any:
        """Memory of the first allowed type that has all of a wish's properties."""
        for wish in wishes:
            for index, flags in enumerate(self._memory):
                if allowed >> index & 1 and flags & wish == wish:
                    info = vk.VkMemoryAllocateInfo(
                        pNext=source, allocationSize=size, memoryTypeIndex=index
                    )
                    memory = vk.vkAllocateMemory(self.handle, info, None)
                    owner.callback(vk.vkFreeMemory, self.handle, memory, None)
                    return memory
        raise DeviceError("the device has no memory that the host can read")


def barrier(commands: Any) -> None:
    """Whatever comes next, on the device or the host, sees all that has been written."""
    device = vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT
    memory = vk.VkMemoryBarrier(
        srcAccessMask=vk.VK_ACCESS_MEMORY_WRITE_BIT,
        dstAccessMask=device | vk.VK_ACCESS_HOST_READ_BIT,
    )
    after = _EVERY_STAGE | vk.VK_PIPELINE_STAGE_HOST_BIT
    vk.vkCmdPipelineBarrier(commands, _EVERY_STAGE, after, 0, 1, [memory], 0, None, 0, None)
