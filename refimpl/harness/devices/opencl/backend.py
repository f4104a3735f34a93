"""OpenCL in the worker, through pyopencl."""

import math
import operator
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from importlib import resources
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.errors import DeviceError, InputError, unknown
from refimpl.formats import F16
from refimpl.harness.device import Unusable
from refimpl.harness.devices.opencl.library import cl
from refimpl.harness.devices.opencl.parameters import PROBE, read_parameters
from refimpl.harness.launch import (
    GUARD,
    Batch,
    ConstantData,
    Image,
    LaunchLimits,
    Passed,
    Pointer,
    Sampler,
)
from refimpl.harness.signature import Formal, Scalar, Signature
from refimpl.harness.worker.backend import Backend, BuildRequest, BuiltKernel
from refimpl.harness.worker.feeding import GUARD_WORDS, Feed, macros, shares_memory
from refimpl.ir.routine import round_up
from refimpl.layout import Triple, times
from refimpl.outcome import DeviceInfo
from refimpl.toolchain import ToolError

_CHANNELS = {"float": "FLOAT", "int": "SIGNED_INT", "uint": "UNSIGNED_INT"}


class OpenCLBackend(Backend):
    def __init__(self) -> None:
        super().__init__()
        self._devices: list[Any] = []
        with suppress(cl.Error):
            for platform in cl.get_platforms():
                with suppress(cl.Error):
                    self._devices += platform.get_devices()

    def devices(self) -> list[DeviceInfo | Unusable]:
        return [_describe_or_excuse(device) for device in self._devices]

    def open(self, index: int) -> LaunchLimits:
        self.device = self._devices[index]
        self.shares_memory = shares_memory(bool(self.device.type & cl.device_type.CPU))
        self.context = cl.Context([self.device])
        self.queue = cl.CommandQueue(self.context)
        try:
            self.compile("an empty kernel", "__kernel void empty(__global int *out) {}", ())
        except ToolError as error:
            why = ". Its compiler is older than this CPU" * ("unknown target CPU" in error.log)
            raise DeviceError(
                f"could not build an empty kernel: {error.log.rstrip('.')}{why}"
            ) from None
        most = min(self.device.max_mem_alloc_size, self.device.global_mem_size // 4, 1 << 29)
        sides = (_largest_image(self.device, axes)[:axes] for axes in (2, 3))
        image_2d, image_3d = map(min, sides)
        return LaunchLimits(
            buffer_bytes=most,
            group_size=self.device.max_work_group_size,
            image_2d=image_2d,
            image_3d=image_3d,
        )

    def lend(self, array: Array) -> Any:
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
        return cl.Buffer(self.context, flags, hostbuf=array)

    def allocate(self, size: int) -> Any:
        # Used at once: a driver that allocates lazily could give a part of the buffer memory of
        # its own, with no guard band in front.
        buffer = cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size)
        cl.enqueue_fill_buffer(self.queue, buffer, np.uint8(0), 0, size).wait()
        return buffer

    def copy(self, array: Array) -> Any:
        buffer = self.allocate(array.size)
        cl.enqueue_copy(self.queue, buffer, array)
        return buffer

    def image(self, image: Image, axes: int, texels: Array, is_lent: bool) -> Any:
        channel = Scalar.of(image.format)
        name = _CHANNELS[channel.kind] + (str(channel.bits) if channel.is_integer else "")
        name = "HALF_FLOAT" if image.format is F16 else name
        format = cl.ImageFormat(cl.channel_order.RGBA, getattr(cl.channel_type, name))
        flags = cl.mem_flags.READ_WRITE
        kind = getattr(cl.mem_object_type, f"IMAGE{axes}D")
        if format not in cl.get_supported_image_formats(self.context, flags, kind):
            raise InputError(f"{self.device.name} has no {axes}-D images of {image.format}")
        flags |= cl.mem_flags.USE_HOST_PTR if is_lent else cl.mem_flags.COPY_HOST_PTR
        create = getattr(cl, "create_image", cl.Image)  # new in pyopencl 2024.3
        return create(self.context, flags, format, image.extent[:axes], hostbuf=texels)

    @cached_property
    def sampler(self) -> Any:
        return cl.Sampler(
            self.context, False, cl.addressing_mode.CLAMP_TO_EDGE, cl.filter_mode.NEAREST
        )

    def launch(self, kernel: Any, values: Iterable[Any], grid: Any) -> None:
        for index, value in enumerate(values):
            kernel.set_arg(index, value)
        cl.enqueue_nd_range_kernel(self.queue, kernel, grid, None)

    def compile(self, name: str, source: str, options: tuple[str, ...]) -> Any:
        # The raw class, unlike its wrapper, adds no options and keeps the log after a failure.
        program = cl._cl._Program(self.context, source)
        try:
            program._build(options=" ".join(options).encode(), devices=[self.device])
        except cl.Error as error:
            said = program.get_build_info(self.device, cl.program_build_info.LOG).strip()
            log = said or str(error)
            message = f"{self.device.name} could not build {name}:\n{log}"
            raise ToolError(message, "build", log) from None
        return program

    def build(self, owner: ExitStack, request: BuildRequest) -> "OpenCLKernel":
        options = (*request.options, "-cl-kernel-arg-info")
        program = self.compile(request.name, request.code.decode(), options)
        names = [name for name in program.get_info(cl.program_info.KERNEL_NAMES).split(";") if name]
        if not names:
            raise InputError(f"{request.name} defines no __kernel function; does it need a -D?")
        if request.entry is None and len(names) > 1:
            raise InputError(
                f"{request.name} has kernels {', '.join(names)}; pick one with --entry"
            )
        if request.entry is not None and request.entry not in names:
            raise unknown("kernel", request.entry, names)
        kernel = cl.Kernel(program, request.entry or names[0])
        return OpenCLKernel(self, kernel, read_parameters(kernel, partial(self._ask, request)))

    def _ask(self, request: BuildRequest, probe: str, count: int) -> list[int] | None:
        with suppress(ToolError, cl.Error):
            program = self.compile(request.name, request.code.decode() + probe, request.options)
            found, buffer = np.empty(count, np.uint32), self.allocate(4 * count)
            self.launch(cl.Kernel(program, PROBE), [buffer], (1,))
            cl.enqueue_copy(self.queue, found, buffer)
            return list(map(int, found))
        return None


class OpenCLKernel(BuiltKernel):
    def __init__(self, backend: OpenCLBackend, kernel: Any, parameters: tuple[Formal, ...]) -> None:
        self.backend, self._kernel, self._formals = backend, kernel, parameters
        query = cl.kernel_work_group_info
        x, y, z = kernel.get_work_group_info(query.COMPILE_WORK_GROUP_SIZE, backend.device)
        constants = sum(each.is_constant for each in parameters)
        room = backend.device.max_constant_buffer_size
        self.signature = Signature(
            name=kernel.function_name,
            language="opencl",
            parameters=parameters,
            # Some devices have one such memory for all parameters together.
            constant_bytes=room // constants if constants else None,
            local_size=(x, y, z) if x else None,
            largest_group=kernel.get_work_group_info(query.WORK_GROUP_SIZE, backend.device),
        )

    def execute(self, batch: Batch, buffers: list[Array]) -> None:
        backend = self.backend
        pairs = list(zip(batch.dispatches[0].arguments, self._formals, strict=True))
        pointed = {each.buffer for each, _ in pairs if isinstance(each, Pointer)}
        make = backend.lend if backend.shares_memory else backend.copy
        wholes = {index: make(buffers[index]) for index in pointed}
        memory: dict[Passed, Any] = {Pointer(at): _past_guard(x) for at, x in wholes.items()}
        images = {each: formal.axes for each, formal in pairs if isinstance(each, Image)}
        for each, formal in pairs:
            # __constant memory is scarce and cannot be written, so it gets no guard band.
            if isinstance(each, Pointer) and formal.is_constant:
                whole = wholes[each.buffer]
                memory[each] = whole.get_sub_region(GUARD, whole.size - 2 * GUARD)
        users = Counter([*pointed, *(each.buffer for each in images)])
        for each, axes in images.items():
            # Where it is the buffer itself, a write past its end lands in the guard band.
            is_lent = backend.shares_memory and users[each.buffer] == 1
            memory[each] = backend.image(each, axes, buffers[each.buffer][GUARD:], is_lent)
        self.enqueue(batch, memory)
        for index, whole in wholes.items():
            if backend.shares_memory:
                _map(backend.queue, whole, cl.map_flags.READ).base.release(backend.queue)
            else:
                cl.enqueue_copy(backend.queue, buffers[index], whole)
        backend.queue.finish()
        for each, formal in pairs:
            if isinstance(each, Image) and not formal.is_read_only:
                texels, region = buffers[each.buffer][GUARD:], each.extent
                cl.enqueue_copy(
                    backend.queue, texels, memory[each], origin=(0, 0, 0), region=region
                )

    def enqueue(self, batch: Batch, memory: dict[Passed, Any]) -> None:
        """`memory` has the batch's pointers and images, and gains its constants."""
        backend = self.backend
        for dispatch in batch.dispatches:
            for formal, passed in zip(self._formals, dispatch.arguments, strict=True):
                self._set(formal, self._value(passed, memory))
            axes = 1 if dispatch.grid[1:] == (1, 1) else 3
            local = dispatch.local_size and dispatch.local_size[:axes]
            try:
                cl.enqueue_nd_range_kernel(backend.queue, self._kernel, dispatch.grid[:axes], local)
            except cl.Error:
                self._check_group(dispatch.local_size)  # not before: some take more than they say
                raise

    def feeder(self, owner: ExitStack, batch: Batch, slots: list[Array]) -> Feed | None:
        """Inputs never leave the device, and outputs go straight to the shared memory."""
        backend, queue = self.backend, self.backend.queue
        has_images = any(isinstance(each, Image) for each in batch.dispatches[0].arguments)
        if backend.shares_memory or has_images:
            return None
        options = tuple(f"-D{macro}" for macro in macros(batch))
        text = resources.files("refimpl.harness.kernels").joinpath("feeding.cl").read_text("utf-8")
        program = backend.compile("the feeding kernels", text, options)
        prepare, check = cl.Kernel(program, "prepare"), cl.Kernel(program, "check")
        source, output, flag = map(backend.allocate, (slots[0].size, slots[0].size, 4))
        memory: dict[Passed, Any] = {
            Pointer(0): _past_guard(source),
            Pointer(1): _past_guard(output),
        }
        grid = (round_up(batch.length + 2 * GUARD_WORDS, 1024),)
        targets = [slot[GUARD:][: 4 * batch.count] for slot in slots]
        owner.callback(queue.finish)
        # While it is mapped like this the memory is pinned, and copies to it are four times faster.
        for target in targets:
            pin = _map(queue, backend.lend(target), cl.map_flags.WRITE)
            owner.callback(pin.base.release, queue)

        def feed(start: int, slot: int) -> bool:
            values, damaged = (source, output, flag, np.uint32(start)), np.zeros(1, np.uint32)
            backend.launch(prepare, values, grid)
            self.enqueue(batch, memory)
            backend.launch(check, values, grid)
            cl.enqueue_copy(queue, targets[slot], output, src_offset=GUARD)
            cl.enqueue_copy(queue, damaged, flag)
            return not damaged[0]

        return feed

    def _value(self, passed: Passed, memory: dict[Passed, Any]) -> Any:
        if isinstance(passed, np.generic):
            return np.asarray(passed).tobytes()
        if isinstance(passed, Sampler):
            return self.backend.sampler
        if isinstance(passed, ConstantData) and passed not in memory:
            memory[passed] = self.backend.copy(np.frombuffer(passed.data, np.uint8))
        return memory[passed] if isinstance(passed, Pointer | Image | ConstantData) else passed

    def _set(self, formal: Formal, value: Any) -> None:
        what = f"{formal.title} of {self.signature.name}"
        try:
            self._kernel.set_arg(formal.number, value)
        except cl.Error as error:
            if not isinstance(value, bytes) or error.code != cl.status_code.INVALID_ARG_SIZE:
                raise
            refusal = f"{self.backend.device.name} refuses {len(value)} bytes for {what}"
            if formal.stride or formal.struct_size:
                raise DeviceError(f"{refusal}, though that is the size of {formal.type}") from None
            raise InputError(f"{refusal}. Give each number its type, as in i64(n)") from None

    def _check_group(self, local: Triple | None) -> None:
        most, sides = self.signature.largest_group, self.backend.device.max_work_item_sizes
        if local and (math.prod(local) > most or any(map(operator.gt, local, sides))):
            raise InputError(
                f"{self.signature.name} cannot have work-groups of {times(local)}: "
                f"the device takes {most} work-items, within {times(sides[:3])}"
            ) from None


def _past_guard(whole: Any) -> Any:
    return whole.get_sub_region(GUARD, whole.size - GUARD)


def _map(queue: Any, buffer: Any, access: int) -> Any:
    return cl.enqueue_map_buffer(queue, buffer, access, 0, (buffer.size,), np.uint8)[0]


def _largest_image(device: Any, axes: int) -> Triple:
    if not device.image_support:
        return 0, 0, 0
    if axes == 3:
        return device.image3d_max_width, device.image3d_max_height, device.image3d_max_depth
    return device.image2d_max_width, device.image2d_max_height if axes == 2 else 1, 1


def _describe_or_excuse(device: Any) -> DeviceInfo | Unusable:
    name, platform = "a device with no name", ""
    try:
        platform = device.platform.name.strip()
        name = device.name.strip()
        return _describe(device)
    except (cl.Error, UnicodeError) as error:
        return Unusable("opencl", name, platform, f"it fails a query: {error}")


def _describe(device: Any) -> DeviceInfo:
    extensions = device.extensions.split()
    configs = {"f32": device.single_fp_config}
    if "cl_khr_fp16" in extensions:
        configs = {"f16": device.half_fp_config, **configs}
    if "cl_khr_fp64" in extensions:
        configs["f64"] = device.double_fp_config

    def lacking(bit: int) -> tuple[str, ...]:
        return tuple(name for name, config in configs.items() if not config & bit)

    return DeviceInfo(
        api="opencl",
        name=device.name.strip(),
        platform=device.platform.name.strip(),
        driver=device.driver_version.strip(),
        version=device.version.strip(),
        types=(*configs, "i32"),
        flushes=lacking(cl.device_fp_config.DENORM),
        truncates=lacking(cl.device_fp_config.ROUND_TO_NEAREST),
        no_inf_nan=lacking(cl.device_fp_config.INF_NAN),
        embedded=device.profile.strip() == "EMBEDDED_PROFILE",
    )
