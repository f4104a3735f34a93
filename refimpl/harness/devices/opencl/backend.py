"""OpenCL in the worker, through pyopencl."""

import os
import re
import warnings
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from importlib import resources
from typing import Any

import numpy as np

from refimpl.bits import Array
from refimpl.errors import DeviceError, InputError, import_extra, unknown
from refimpl.harness.device import Unusable
from refimpl.harness.launch import GUARD, Batch, LaunchLimits, Pointer
from refimpl.harness.signature import OPENCL_SCALARS, Formal, Kind, Place, Signature
from refimpl.harness.worker.backend import Backend, BuildRequest, BuiltKernel
from refimpl.harness.worker.feeding import GUARD_WORDS, Feed, macros, shares_memory
from refimpl.ir.routine import round_up
from refimpl.layout import Triple
from refimpl.outcome import DeviceInfo
from refimpl.toolchain import ToolError

# Its caches would write to the user's home, and could serve a kernel whose header has changed.
os.environ["PYOPENCL_NO_CACHE"] = "1"
cl = import_extra("pyopencl", "opencl")
warnings.simplefilter("ignore", cl.CompilerWarning)

_SCALARS = {name: scalar for scalar, name in OPENCL_SCALARS.items()}
_SCALARS |= {f"u{name}": replace(s, kind="uint") for name, s in _SCALARS.items() if s.is_integer}
_TYPE = re.compile(rf"({'|'.join(_SCALARS)})(2|3|4|8|16)?")
_NOISE = re.compile(r"\b(signed|(__)?(read_only|write_only|read_write)) ")
_IMAGES = {"image1d_t": 1, "image2d_t": 2, "image3d_t": 3}
_OPAQUE = re.compile(r"image[123]d_\w+_t|queue_t|clk_event_t|reserve_id_t")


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
        sides = (largest_image(self.device, axes)[:axes] for axes in (2, 3))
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

    def launch(self, kernel: Any, values: Iterable[Any], grid: Any, local: Any = None) -> None:
        for index, value in enumerate(values):
            kernel.set_arg(index, value)
        cl.enqueue_nd_range_kernel(self.queue, kernel, grid, local)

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
        return OpenCLKernel(self, cl.Kernel(program, request.entry or names[0]))


class OpenCLKernel(BuiltKernel):
    def __init__(self, backend: OpenCLBackend, kernel: Any) -> None:
        self.backend, self._kernel = backend, kernel
        query = cl.kernel_work_group_info
        x, y, z = kernel.get_work_group_info(query.COMPILE_WORK_GROUP_SIZE, backend.device)
        parameters = tuple(_parameter(kernel, index) for index in range(kernel.num_args))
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
        wholes = [(backend.lend if backend.shares_memory else backend.copy)(b) for b in buffers]
        # __constant memory is scarce and cannot be written, so it gets no guard band.
        constant = {
            argument.buffer
            for argument, parameter in zip(
                batch.dispatches[0].arguments, self.signature.at(Place.POSITION), strict=True
            )
            if parameter.is_constant and isinstance(argument, Pointer)
        }
        pointers = [
            whole.get_sub_region(GUARD, whole.size - 2 * GUARD)
            if index in constant
            else _past_guard(whole)
            for index, whole in enumerate(wholes)
        ]
        self.enqueue(batch, pointers)
        for whole, buffer in zip(wholes, buffers, strict=True):
            if backend.shares_memory:
                _map(backend.queue, whole, cl.map_flags.READ).base.release(backend.queue)
            else:
                cl.enqueue_copy(backend.queue, buffer, whole)
        backend.queue.finish()

    def enqueue(self, batch: Batch, pointers: list[Any]) -> None:
        for dispatch in batch.dispatches:
            passed = dispatch.arguments
            values = (pointers[x.buffer] if isinstance(x, Pointer) else x for x in passed)
            axes = 1 if dispatch.grid[1:] == (1, 1) else 3
            local = dispatch.local_size and dispatch.local_size[:axes]
            self.backend.launch(self._kernel, values, dispatch.grid[:axes], local)

    def feeder(self, owner: ExitStack, batch: Batch, slots: list[Array]) -> Feed | None:
        """Inputs never leave the device, and outputs go straight to the shared memory."""
        backend, queue = self.backend, self.backend.queue
        if backend.shares_memory:
            return None
        options = tuple(f"-D{macro}" for macro in macros(batch))
        text = resources.files("refimpl.harness.kernels").joinpath("feeding.cl").read_text("utf-8")
        program = backend.compile("the feeding kernels", text, options)
        prepare, check = cl.Kernel(program, "prepare"), cl.Kernel(program, "check")
        source, output, flag = map(backend.allocate, (slots[0].size, slots[0].size, 4))
        pointers = [_past_guard(source), _past_guard(output)]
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
            self.enqueue(batch, pointers)
            backend.launch(check, values, grid)
            cl.enqueue_copy(queue, targets[slot], output, src_offset=GUARD)
            cl.enqueue_copy(queue, damaged, flag)
            return not damaged[0]

        return feed


def _past_guard(whole: Any) -> Any:
    return whole.get_sub_region(GUARD, whole.size - GUARD)


def _map(queue: Any, buffer: Any, access: int) -> Any:
    return cl.enqueue_map_buffer(queue, buffer, access, 0, (buffer.size,), np.uint8)[0]


def largest_image(device: Any, axes: int) -> Triple:
    if not device.image_support:
        return 0, 0, 0
    if axes == 3:
        return device.image3d_max_width, device.image3d_max_height, device.image3d_max_depth
    return device.image2d_max_width, device.image2d_max_height if axes == 2 else 1, 1


def _parameter(kernel: Any, index: int) -> Formal:
    info, spaces = cl.kernel_arg_info, cl.kernel_arg_address_qualifier
    queries = (info.NAME, info.TYPE_NAME, info.ADDRESS_QUALIFIER, info.ACCESS_QUALIFIER)
    try:
        name, type, space, access = (kernel.get_arg_info(index, query) for query in queries)
        qualifiers = kernel.get_arg_info(index, info.TYPE_QUALIFIER)
    except cl.Error:
        return Formal(Place.POSITION, index)
    type = _NOISE.sub("", type.rstrip("* \0").replace("unsigned ", "u"))
    formal = Formal(Place.POSITION, index, Kind.OTHER, type=type or None, name=name.rstrip("\0"))
    if space == spaces.LOCAL:
        return replace(formal, type=f"__local {type} *")
    if qualifiers & cl.kernel_arg_type_qualifier.PIPE:
        return replace(formal, type=f"pipe {type}")
    if _OPAQUE.fullmatch(type):
        return formal
    if type == "sampler_t":
        return replace(formal, kind=Kind.SAMPLER)
    if type in _IMAGES:
        return replace(
            formal,
            kind=Kind.IMAGE,
            components=4,
            axes=_IMAGES[type],
            is_read_only=access == cl.kernel_arg_access_qualifier.READ_ONLY,
            is_write_only=access == cl.kernel_arg_access_qualifier.WRITE_ONLY,
        )
    is_constant = space == spaces.CONSTANT
    is_buffer = is_constant or space == spaces.GLOBAL
    is_const = is_buffer and bool(qualifiers & cl.kernel_arg_type_qualifier.CONST)
    formal = replace(
        formal,
        kind=Kind.BUFFER if is_buffer else Kind.VALUE,
        is_constant=is_constant,
        is_read_only=is_constant or is_const,
    )
    if not (match := _TYPE.fullmatch(type)):
        return formal
    scalar, count = _SCALARS[match[1]], int(match[2] or 1)
    stride = scalar.bits // 8 * (4 if count == 3 else count)
    return replace(formal, scalar=scalar, components=count, stride=stride)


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
