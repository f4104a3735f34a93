"""Running PTX text on arrays of bits, through the front end alone."""

from contextlib import closing

import numpy as np

from refimpl.arithmetic import Arithmetic
from refimpl.frontends.ptx.entry_point import prepare
from refimpl.frontends.ptx.reader import read_module
from refimpl.frontends.supplied import Supplied, parameter_key
from refimpl.ir.evaluators.numpy.launch import Launch
from refimpl.models.builtins import environment_with
from refimpl.toolchain.cuda.nvrtc import Nvrtc
from support import need_module

HEADER = ".version 9.0\n.target sm_90\n.address_size 64\n"


def prepared(text, entry=None):
    return prepare(read_module(text.encode(), "k.ptx"), "k.ptx", entry)


def launch(kernel, arguments, threads, block=None, trial=None, **options):
    """The faults. An array is a buffer, which may be written to; None is a null pointer.

    A NumPy scalar or bytes is passed by value. `kernel` is text, or has been `prepared`.
    """
    kernel = prepared(kernel) if isinstance(kernel, str) else kernel
    block = block or (kernel.required_size or (np.gcd(threads, 256),))[0]
    buffers = {}
    for position, value in enumerate(arguments):
        if isinstance(value, np.ndarray):
            buffers[position] = value.reshape(-1).view(np.uint8)
        elif value is not None:
            buffers[parameter_key(position)] = np.frombuffer(bytes(memoryview(value)), np.uint8)
    nulls = frozenset(n for n, value in enumerate(arguments) if value is None)
    return kernel.given(Supplied(nulls=nulls)).run(
        Launch(
            grid=(threads, 1, 1),
            local_size=(int(block), 1, 1),
            buffers=buffers,
            environment=environment_with("exact", Arithmetic(), trial),
            **options,
        )
    )


def kernel_around(body, inputs, outputs, before=""):
    """A kernel that loads a register from each input, runs `body`, and stores each output.

    Both map registers' names to their types, as {"a": "f32"} does. There is a pointer for each, in
    that order. `before` goes ahead of the kernel.
    """
    registers = inputs | outputs
    pointers = ", ".join(f".param .u64 to_{name}" for name in registers)
    lines = [
        f"{HEADER}{before}",
        f".visible .entry k({pointers}) {{",
        ".reg .b32 %i<4>; .reg .b64 %at<2>;",
        *(f".reg .{type} {name};" for name, type in registers.items()),
        "mov.u32 %i1, %ctaid.x; mov.u32 %i2, %ntid.x; mov.u32 %i3, %tid.x;",
        "mad.lo.u32 %i0, %i1, %i2, %i3;",
    ]

    def element(name):
        size = int(registers[name][1:]) // 8
        return f"ld.param.u64 %at0, [to_{name}]; mad.wide.u32 %at1, %i0, {size}, %at0;"

    lines += [f"{element(n)} ld.global.{type} {n}, [%at1];" for n, type in inputs.items()]
    lines += [body]
    lines += [f"{element(n)} st.global.{type} [%at1], {n};" for n, type in outputs.items()]
    return "\n".join([*lines, "ret;", "}", ""])


def run_body(body, inputs, outputs="y", output_type=None, before=""):
    """The bits of each of the registers `outputs`, or of the only one, after `body`.

    `inputs` maps registers' names to arrays, as in run_body("add.f32 y, a, a;", {"a": array}).
    All are untyped registers of the arrays' sizes. Outputs are like the first input by default.
    """
    first = next(iter(inputs.values()))
    dtype = np.dtype(f"u{np.dtype(output_type or first.dtype).itemsize}")
    results = {name: np.zeros(first.size, dtype) for name in outputs.split()}
    types = (
        {name: f"b{8 * array.itemsize}" for name, array in each.items()}
        for each in (inputs, results)
    )
    arrays = [*map(np.ascontiguousarray, inputs.values()), *results.values()]
    faults = launch(kernel_around(body, *types, before), arrays, first.size)
    assert not faults, faults
    return list(results.values()) if len(results) > 1 else arrays[-1]


def compiled_by_nvrtc(source, *options):
    """The PTX of a file that NVRTC takes as it is."""
    need_module("cuda.bindings")
    with closing(Nvrtc(source, 60)) as nvrtc:
        text = f'#include "{source}"\n'
        return nvrtc.compile(text, ["-arch=compute_90", *options]).decode()
