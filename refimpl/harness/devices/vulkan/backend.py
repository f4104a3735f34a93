"""Vulkan in the worker, through the `vulkan` bindings."""

import contextlib
import os
import struct
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib import resources
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.errors import InputError
from refimpl.harness.device import Unusable
from refimpl.harness.devices.vulkan.binding import Bindings
from refimpl.harness.devices.vulkan.objects import Buffer, Logical, Pipeline, Stretch, barrier
from refimpl.harness.devices.vulkan.physical import Physical, examine, vk
from refimpl.harness.launch import GUARD, Batch, Dispatch, LaunchLimits
from refimpl.harness.reflection import Shader
from refimpl.harness.resources import Descriptor
from refimpl.harness.worker.backend import Backend, BuildRequest, BuiltKernel
from refimpl.harness.worker.feeding import Feed, macros, shares_memory
from refimpl.ir.routine import round_up
from refimpl.outcome import DeviceInfo
from refimpl.toolchain import Flags, compile_glsl

_NEWEST_MINOR = 3
_PORTABILITY = "VK_KHR_portability_enumeration"  # without it, the loader hides MoltenVK
_PUSH_BYTES = 128  # every device has that many
_FEEDING_GROUPS = 4096
_COPIERS = 4


class VulkanBackend(Backend):
    def __init__(self) -> None:
        super().__init__()
        self._physical: list[Physical | Unusable] = []
        minor = min(vk.VK_VERSION_MINOR(vk.vkEnumerateInstanceVersion()), _NEWEST_MINOR)
        application = vk.VkApplicationInfo(
            pApplicationName="refimpl", apiVersion=vk.VK_MAKE_VERSION(1, minor, 0)
        )
        # With no driver installed, any of these calls may be the one that fails.
        with contextlib.suppress(vk.VkErrorIncompatibleDriver, vk.VkErrorInitializationFailed):
            offered = vk.vkEnumerateInstanceExtensionProperties(None)
            portable = any(each.extensionName == _PORTABILITY for each in offered)
            info = vk.VkInstanceCreateInfo(
                flags=vk.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR if portable else 0,
                pApplicationInfo=application,
                ppEnabledExtensionNames=[_PORTABILITY] if portable else None,
            )
            instance = vk.vkCreateInstance(info, None)
            self.owner.callback(vk.vkDestroyInstance, instance, None)
            handles = vk.vkEnumeratePhysicalDevices(instance)
            self._physical = [examine(handle, minor) for handle in handles]

    def devices(self) -> list[DeviceInfo | Unusable]:
        return [each if isinstance(each, Unusable) else each.describe() for each in self._physical]

    def open(self, index: int) -> LaunchLimits:
        physical = self._physical[index]
        assert isinstance(physical, Physical)
        self._device = Logical(physical, self.owner)
        limits = physical.properties.limits
        x, y, z = limits.maxComputeWorkGroupCount
        return LaunchLimits(
            buffer_bytes=min(limits.maxStorageBufferRange, 1 << 29),
            groups=(x, y, z),
            group_size=limits.maxComputeWorkGroupInvocations,
            image_2d=limits.maxImageDimension2D,
            image_3d=limits.maxImageDimension3D,
        )

    def build(self, owner: ExitStack, request: BuildRequest) -> "VulkanKernel":
        return VulkanKernel(self._device, owner, request)


class VulkanKernel(BuiltKernel):
    def __init__(self, device: Logical, owner: ExitStack, request: BuildRequest) -> None:
        assert isinstance(request.signature, Shader)
        self.device, self._owner = device, owner
        self.signature = self._shader = request.signature
        self._pipelines: dict[object, Pipeline] = {}
        physical = device.physical
        is_cpu = physical.properties.deviceType == vk.VK_PHYSICAL_DEVICE_TYPE_CPU
        self._shares_memory = shares_memory(is_cpu)
        physical.check(self._shader)

    def execute(self, batch: Batch, buffers: list[Array]) -> None:
        device = self.device
        with ExitStack() as owner:
            bound = [
                (self._shares_memory and device.imported_buffer(owner, array))
                or device.mapped_buffer(owner, array.size)
                for array in buffers
            ]
            copied = [(b.mapped, array) for b, array in zip(bound, buffers, strict=True)]
            for mapped, array in copied:
                if mapped is not None:
                    mapped[:] = array
            record = self.recorder(owner, batch, bound)
            with device.submission() as commands:
                record(commands)
            for mapped, array in copied:
                if mapped is not None:
                    array[:] = mapped

    def recorder(
        self, owner: ExitStack, batch: Batch, buffers: Sequence[Buffer]
    ) -> Callable[[Any], None]:
        """What records all of a batch's dispatches on these buffers."""
        bindings, launches = Bindings(self.device, owner, self._shader, batch, buffers), []
        for dispatch in batch.dispatches:
            local = dispatch.local_size or (1, 1, 1)
            x, y, z = (n // size for n, size in zip(dispatch.grid, local, strict=True))
            pipeline, bound = self._pipeline(batch, dispatch), bindings.of(dispatch)
            launches.append(self.device.launcher(owner, pipeline, bound, (x, y, z)))

        def record(commands: Any) -> None:
            bindings.fill_images(commands)
            for launch, dispatch in zip(launches, batch.dispatches, strict=True):
                launch(commands, dispatch.push)
            bindings.save_images(commands)

        return record

    def feeder(self, owner: ExitStack, batch: Batch, slots: list[Array]) -> Feed | None:
        """Inputs never leave the device, and outputs go straight to shared memory if they can."""
        device = self.device
        if self._shares_memory:
            return None
        source, output = (device.local_buffer(owner, slots[0].size) for _ in range(2))
        flag = device.mapped_buffer(owner, 4)
        with resources.as_file(resources.files("refimpl.harness.kernels") / "feeding.comp") as path:
            code = compile_glsl(path, Flags(defines=macros(batch)))
        views = {at: Stretch(each, 0, each.size) for at, each in enumerate((source, output, flag))}
        descriptors = dict.fromkeys(views, Descriptor.STORAGE_BUFFER)
        pipeline = device.pipeline(owner, code, "main", descriptors, _PUSH_BYTES, {})
        helper = device.launcher(owner, pipeline, views, (_FEEDING_GROUPS, 1, 1))
        record = self.recorder(owner, batch, [source, output])
        outputs = [slot[GUARD:][: 4 * batch.count] for slot in slots]
        targets = [each for x in outputs if (each := device.imported_buffer(owner, x))]
        if len(targets) < len(slots):
            targets = [device.mapped_buffer(owner, 4 * batch.count)] * len(slots)
        copiers = owner.enter_context(ThreadPoolExecutor(min(_COPIERS, os.cpu_count() or 1)))

        def feed(start: int, slot: int) -> bool:
            target, damaged = targets[slot], flag.mapped
            assert damaged is not None
            damaged[:] = 0
            with device.submission() as commands:
                helper(commands, struct.pack("II", start, False))
                record(commands)
                helper(commands, struct.pack("II", start, True))
                region = vk.VkBufferCopy(srcOffset=GUARD, dstOffset=0, size=target.size)
                vk.vkCmdCopyBuffer(commands, output.handle, target.handle, 1, [region])
                barrier(commands)
            if target.mapped is not None:
                parts = (np.array_split(a, _COPIERS) for a in (outputs[slot], target.mapped))
                list(copiers.map(np.copyto, *parts))
            return not damaged.any()

        return feed

    def _pipeline(self, batch: Batch, dispatch: Dispatch) -> Pipeline:
        shader, local, push = self._shader, dispatch.local_size or (1, 1, 1), len(dispatch.push)
        if (key := (batch.spec, local)) not in self._pipelines:
            limits = self.device.physical.properties.limits
            most, room = tuple(limits.maxComputeWorkGroupSize), limits.maxPushConstantsSize
            if any(size > limit for size, limit in zip(local, most, strict=True)):
                raise InputError(f"a work-group of {local} is over the device's {most}")
            if push > room:
                raise InputError(
                    f"{shader.name} has {push} bytes of push constants; the device takes {room}"
                )
            types = shader.constants
            self._pipelines[key] = self.device.pipeline(
                self._owner,
                shader.code_for(local),
                shader.entry,
                shader.descriptors,
                min(round_up(push or 1, _PUSH_BYTES), room),  # a block may end in padding
                {i: types[i].encode(text) for i, text in batch.spec if i in types},
            )
        return self._pipelines[key]
