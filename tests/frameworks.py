"""The activations of PyTorch, JAX and ONNX Runtime, each from NumPy arrays to NumPy arrays."""

from functools import partial

import numpy as np

from refimpl.formats import BF16, format_of
from support import need_module


def by_torch(op, x):
    torch = need_module("torch")
    layers = torch.nn.functional
    function = {
        "gelu": layers.gelu,
        "gelu_tanh": partial(layers.gelu, approximate="tanh"),
        "silu": layers.silu,
        "softplus": layers.softplus,
    }.get(op) or getattr(torch, op)
    # NumPy has no bf16 of its own, so values travel as integers.
    bits = torch.from_numpy(x.view(format_of(x).sint).copy())
    return function(bits.view(getattr(torch, x.dtype.name))).view(bits.dtype).numpy().view(x.dtype)


def by_jax(op, x):
    jax = need_module("jax")
    function = {
        "gelu": partial(jax.nn.gelu, approximate=False),
        "gelu_tanh": partial(jax.nn.gelu, approximate=True),
        "erf": jax.lax.erf,
    }.get(op) or getattr(jax.nn, op)
    return np.asarray(jax.jit(function)(x))


def by_onnxruntime(op, x):
    onnx, runtime = need_module("onnx"), need_module("onnxruntime")
    name, attributes, opset = {
        "gelu": ("Gelu", {}, 22),
        "gelu_tanh": ("Gelu", {"approximate": "tanh"}, 22),
        "silu": ("Swish", {}, 24),
    }.get(op, (op.capitalize(), {}, 22))
    helper, element = onnx.helper, onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
    nodes = [helper.make_node(name, "x", "y", **attributes)]
    if format_of(x) is BF16:
        # Its CPU provider has none of these ops in bf16, so a model has to convert around them.
        nodes = [
            helper.make_node("Cast", "x", "a", to=onnx.TensorProto.FLOAT),
            helper.make_node(name, "a", "b", **attributes),
            helper.make_node("Cast", "b", "y", to=element),
        ]
    ends = ([helper.make_tensor_value_info(each, element, x.shape)] for each in "xy")
    graph = helper.make_graph(nodes, op, *ends)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    session = runtime.InferenceSession(model.SerializeToString())
    output, binding = np.empty_like(x), session.io_binding()
    binding.bind_input("x", "cpu", 0, element, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, element, x.shape, output.ctypes.data)
    session.run_with_iobinding(binding)
    return output


FRAMEWORKS = {"torch": by_torch, "jax": by_jax, "onnxruntime": by_onnxruntime}
