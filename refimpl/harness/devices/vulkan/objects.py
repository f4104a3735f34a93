"""Vulkan's objects: a device with one compute queue, its buffers, and its pipelines."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.errors import DeviceError, import_extra
from refimpl.harness.device import Unusable
from refimpl.harness.launch import GUARD
from refimpl.layout import Triple
from refimpl.outcome import DeviceInfo

try:
    vk = import_extra("vulkan", "vulkan")
except OSError:
    raise DeviceError(
        "the Vulkan loader is not installed. On Debian: apt-get install libvulkan1 "
        "mesa-vulkan-drivers",
        "missing",
    ) from None

_PUSH_BYTES = 32
_FAILURES = (vk.VkError, vk.VkException, KeyError)  # the last is a result that the bindings lack

_CORE_FEATURES = ("robustBufferAccess", "shaderFloat64", "shaderInt64", "shaderInt16")
# Structure: the minor version that has it, the extension that has it before, what to enable of it.
_LATER_FEATURES = {
    "16BitStorage": (1, "", ("storageBuffer16BitAccess", "uniformAndStorageBuffer16BitAccess")),
    "8BitStorage": (
        2,
        "VK_KHR_8bit_storage",
        ("storageBuffer8BitAccess", "uniformAndStorageBuffer8BitAccess"),
    ),
    "ShaderFloat16Int8": (2, "VK_KHR_shader_float16_int8", ("shaderFloat16", "shaderInt8")),
    "ScalarBlockLayout": (2, "VK_EXT_scalar_block_layout", ("scalarBlockLayout",)),
    "Maintenance4": (3, "VK_KHR_maintenance4", ("maintenance4",)),
}
_FLOAT_CONTROLS = "VK_KHR_shader_float_controls"  # part of Vulkan 1.2
# Newer than the bindings. Its structure has the shape of any other with one feature.
_FLOAT_CONTROLS_2, _FLOAT_CONTROLS_2_TYPE = "VK_KHR_shader_float_controls2", 1000528000
_MODE_FAMILIES = {
    "Denorm": "denormBehaviorIndependence",
    "RoundingMode": "roundingModeIndependence",
}
_HOST_IMPORT = "VK_EXT_external_memory_host"
_HOST_HANDLE = vk.VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT
_MAPPABLE = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_USAGE = (
    vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
)
_STORAGE = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
_COMPUTE = vk.VK_SHADER_STAGE_COMPUTE_BIT
_FOREVER = 2**64 - 1  # the parent keeps the time


@dataclass(frozen=True)
class Buffer:
    handle: Any
    size: int
    mapped: Array | None = None


@dataclass(frozen=True)
class Pipeline:
    handle: Any
    layout: Any
    set_layout: Any


class Physical:
    """What a device offers."""

    def __init__(self, handle: Any, instance_minor: int) -> None:
        self.handle = handle
        self.properties = vk.vkGetPhysicalDeviceProperties(handle)
        self.minor = min(vk.VK_VERSION_MINOR(self.properties.apiVersion), instance_minor)
        offered = vk.vkEnumerateDeviceExtensionProperties(handle, None)
        self.extensions = {each.extensionName for each in offered}
        families = vk.vkGetPhysicalDeviceQueueFamilyProperties(handle)
        computing = (i for i, f in enumerate(families) if f.queueFlags & vk.VK_QUEUE_COMPUTE_BIT)
        self.family = next(computing, None)
        core = vk.vkGetPhysicalDeviceFeatures(handle)
        self.features = {name for name in _CORE_FEATURES if getattr(core, name)}
        for structure, _, names in self.later_features():
            found = structure()
            vk.vkGetPhysicalDeviceFeatures2(handle, vk.VkPhysicalDeviceFeatures2(pNext=found))
            self.features |= {name for name in names if getattr(found, name)}
        if self.minor >= 1 and _FLOAT_CONTROLS_2 in self.extensions:
            self.features.add("shaderFloatControls2")  # the extension requires it
        self.import_alignment = 0  # of host memory that it can use directly; 0 if it cannot
        if self.minor >= 1 and _HOST_IMPORT in self.extensions:
            found = self._query(vk.VkPhysicalDeviceExternalMemoryHostPropertiesEXT())
            self.import_alignment = found.minImportedHostPointerAlignment

    def lacks(self, controls: Sequence[tuple[str, str]]) -> str:
        """Which of a shader's float controls it cannot honour, in words; empty if none."""
        declared = [(mode, type) for mode, type in controls if mode != "FPFastMathDefault"]
        offered = vk.VkPhysicalDeviceFloatControlsProperties()
        if declared and (
            self.minor >= 2 or (self.minor == 1 and _FLOAT_CONTROLS in self.extensions)
        ):
            self._query(offered)
        for mode, type in declared:
            if not getattr(offered, f"shader{mode}Float{type[1:]}"):
                return f"{mode} for {type}"
        for family, field in _MODE_FAMILIES.items():
            # The independence is of f32 from the others (0), of all widths (1), or of none (2).
            tied = (("f16", "f64"), (), ("f16", "f32", "f64"))[getattr(offered, field)]
            chosen = [each for each in declared if each[0].startswith(family) and each[1] in tied]
            if len({mode for mode, _ in chosen}) > 1:
                return " together with ".join(f"{mode} for {type}" for mode, type in chosen)
        return ""

    def _query(self, found: Any) -> Any:
        vk.vkGetPhysicalDeviceProperties2(self.handle, vk.VkPhysicalDeviceProperties2(pNext=found))
        return found

    def later_features(self) -> Iterator[tuple[Any, str, tuple[str, ...]]]:
        """Each structure that it knows, with the extension to ask for, if any, and its fields."""
        for name, (minor, extension, fields) in _LATER_FEATURES.items():
            if self.minor >= minor or (self.minor >= 1 and extension in self.extensions):
                structure = getattr(vk, f"VkPhysicalDevice{name}Features")
                yield structure, extension if self.minor < minor else "", fields

    def describe(self) -> DeviceInfo:
        needs = {"f16": "shaderFloat16", "f32": None, "f64": "shaderFloat64"}
        floats = tuple(name for name, need in needs.items() if not need or need in self.features)
        version = self.properties.apiVersion
        platform, driver = "", hex(self.properties.driverVersion)
        if self.minor >= 2:
            found = self._query(vk.VkPhysicalDeviceDriverProperties())
            texts = map(vk.ffi.string, (found.driverName, found.driverInfo))
            platform, driver = (text.decode(errors="replace") for text in texts)
        return DeviceInfo(
            api="vulkan",
            name=self.properties.deviceName,
            platform=platform,
            driver=driver,
            version=f"Vulkan {version >> 22 & 0x7F}.{version >> 12 & 0x3FF}.{version & 0xFFF}",
            types=(*floats, "i32"),
            flushes=floats,  # only a shader that declares DenormPreserve is promised anything else
        )


def examine(handle: Any, minor: int) -> Physical | Unusable:
    name = vk.vkGetPhysicalDeviceProperties(handle).deviceName
    try:
        physical = Physical(handle, minor)
    except _FAILURES as error:
        return Unusable("vulkan", name, "", f"it fails a query: {error!r}")
    if physical.family is None:
        return Unusable("vulkan", name, "", "it has no queue for compute shaders")
    return physical


class Logical:
    """An open device. Whatever it makes is freed by the `ExitStack` that was passed in."""

    def __init__(self, physical: Physical, owner: ExitStack) -> None:
        self.physical = physical
        extensions = [_HOST_IMPORT] if physical.import_alignment else []
        extensions += physical.extensions & {"VK_KHR_portability_subset", _FLOAT_CONTROLS}
        chain = [vk.ffi.NULL]
        if "shaderFloatControls2" in physical.features:
            extensions.append(_FLOAT_CONTROLS_2)
            like = vk.VkPhysicalDeviceScalarBlockLayoutFeatures
            chain.append(like(sType=_FLOAT_CONTROLS_2_TYPE, scalarBlockLayout=True))
        for structure, extension, names in physical.later_features():
            enabled = {name: name in physical.features for name in names}
            chain.append(structure(pNext=chain[-1], **enabled))
            extensions += [extension] if extension else []
        # Robust access keeps a kernel that runs past the guard band from taking the GPU down.
        core = {name: name in physical.features for name in _CORE_FEATURES}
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
        handle, _ = self._buffer(owner, size, [vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0])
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
        with contextlib.suppress(*_FAILURES, DeviceError), ExitStack() as attempt:
            found = vk.VkMemoryHostPointerPropertiesEXT()
            query(self.handle, _HOST_HANDLE, pointer, vk.ffi.addressof(found))
            external = vk.VkExternalMemoryBufferCreateInfo(handleTypes=_HOST_HANDLE)
            handle = self._make(attempt, "Buffer", pNext=external, size=array.size, usage=_USAGE)
            needs = vk.vkGetBufferMemoryRequirements(self.handle, handle)
            allowed = found.memoryTypeBits & needs.memoryTypeBits
            source = vk.VkImportMemoryHostPointerInfoEXT(handleType=_HOST_HANDLE)
            source.pHostPointer = pointer
            size = -(-array.size // GUARD) * GUARD
            self._bind(attempt, handle, size, allowed, [_MAPPABLE], source)
            owner.push(attempt.pop_all())
            return Buffer(handle, array.size)
        return None

    def pipeline(
        self,
        owner: ExitStack,
        code: bytes,
        entry: str,
        bindings: int,
        constants: Mapping[int, bytes],
    ) -> Pipeline:
        module = self._make(owner, "ShaderModule", codeSize=len(code), pCode=code)
        slots = [
            vk.VkDescriptorSetLayoutBinding(
                binding=number, descriptorType=_STORAGE, descriptorCount=1, stageFlags=_COMPUTE
            )
            for number in range(bindings)
        ]
        set_layout = self._make(owner, "DescriptorSetLayout", pBindings=slots)
        push = vk.VkPushConstantRange(stageFlags=_COMPUTE, offset=0, size=_PUSH_BYTES)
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
        except _FAILURES as error:
            name = self.physical.properties.deviceName
            raise DeviceError(f"{name} refused the shader: {error!r}", "build") from None
        owner.callback(vk.vkDestroyPipeline, self.handle, handles[0], None)
        return Pipeline(handles[0], layout, set_layout)

    def launcher(
        self,
        owner: ExitStack,
        pipeline: Pipeline,
        views: Sequence[tuple[Buffer, int, int]],
        groups: Triple,
    ) -> Callable[[Any, bytes], None]:
        """What records a dispatch on these (buffer, offset, size), given push constants."""
        size = vk.VkDescriptorPoolSize(type=_STORAGE, descriptorCount=len(views))
        pool = self._make(owner, "DescriptorPool", maxSets=1, pPoolSizes=[size])
        allocation = vk.VkDescriptorSetAllocateInfo(
            descriptorPool=pool, pSetLayouts=[pipeline.set_layout]
        )
        sets = vk.vkAllocateDescriptorSets(self.handle, allocation)
        writes = [
            vk.VkWriteDescriptorSet(
                dstSet=sets[0],
                dstBinding=number,
                descriptorCount=1,
                descriptorType=_STORAGE,
                pBufferInfo=[vk.VkDescriptorBufferInfo(buffer.handle, offset, extent)],
            )
            for number, (buffer, offset, extent) in enumerate(views)
        ]
        vk.vkUpdateDescriptorSets(self.handle, len(writes), writes, 0, None)

        def record(commands: Any, push: bytes) -> None:
            point, layout = vk.VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.layout
            vk.vkCmdBindPipeline(commands, point, pipeline.handle)
            vk.vkCmdBindDescriptorSets(commands, point, layout, 0, 1, [sets[0]], 0, None)
            data = vk.ffi.from_buffer(push.ljust(_PUSH_BYTES, b"\0"))
            vk.vkCmdPushConstants(commands, layout, _COMPUTE, 0, _PUSH_BYTES, data)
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

    def _make(self, owner: ExitStack, kind: str, **fields: object) -> Any:
        info = getattr(vk, f"Vk{kind}CreateInfo")(**fields)
        handle = getattr(vk, f"vkCreate{kind}")(self.handle, info, None)
        owner.callback(getattr(vk, f"vkDestroy{kind}"), self.handle, handle, None)
        return handle

    def _buffer(self, owner: ExitStack, size: int, wishes: Sequence[int]) -> tuple[Any, Any]:
        handle = self._make(owner, "Buffer", size=size, usage=_USAGE)
        needs = vk.vkGetBufferMemoryRequirements(self.handle, handle)
        return handle, self._bind(owner, handle, needs.size, needs.memoryTypeBits, wishes)

    def _bind(
        self,
        owner: ExitStack,
        buffer: Any,
        size: int,
        allowed: int,
        wishes: Sequence[int],
        source: Any = None,
    ) -> Any:
        """Memory for a buffer, of the first allowed type that has all of a wish's properties."""
        for wish in wishes:
            for index, flags in enumerate(self._memory):
                if allowed >> index & 1 and flags & wish == wish:
                    info = vk.VkMemoryAllocateInfo(
                        pNext=source, allocationSize=size, memoryTypeIndex=index
                    )
                    memory = vk.vkAllocateMemory(self.handle, info, None)
                    owner.callback(vk.vkFreeMemory, self.handle, memory, None)
                    vk.vkBindBufferMemory(self.handle, buffer, memory, 0)
                    return memory
        raise DeviceError("the device has no memory that the host can read")


def barrier(commands: Any) -> None:
    """Whatever comes next, on the device or the host, sees all that has been written."""
    device = vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT
    memory = vk.VkMemoryBarrier(
        srcAccessMask=vk.VK_ACCESS_MEMORY_WRITE_BIT,
        dstAccessMask=device | vk.VK_ACCESS_HOST_READ_BIT,
    )
    before = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
    after = before | vk.VK_PIPELINE_STAGE_HOST_BIT
    vk.vkCmdPipelineBarrier(commands, before, after, 0, 1, [memory], 0, None, 0, None)
