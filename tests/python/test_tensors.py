"""Other libraries' tensors, and their names for types and ops."""

import numpy as np
import pytest

import refimpl
from commandline import cli
from refimpl import InputError
from refimpl.formats import TYPES, get_format
from refimpl.ops.aliases import ALIASES
from refimpl.ops.catalogue import CATALOGUE, OPS
from support import assert_same_bits, need_module


@pytest.mark.parametrize("fmt", TYPES.values(), ids=str)
def test_tensors_keep_their_bits_and_their_types_are_names(fmt):
    torch, jnp = need_module("torch"), need_module("jax").numpy
    x = np.array([[1, 2, 3], [4, 6, 96]]).astype(fmt.dtype)
    dtype = getattr(torch, fmt.dtype.name)
    tensor = torch.tensor([[1, 4], [2, 6], [3, 96]]).to(dtype).requires_grad_(fmt.is_float).T
    assert_same_bits(refimpl.evaluate("copy", tensor, dtype=dtype), x)
    if fmt.name != "f64":
        assert_same_bits(refimpl.evaluate("copy", jnp.asarray(x), dtype=dtype), x)
    for name in (dtype, str(dtype), fmt.dtype, fmt.dtype.name, getattr(jnp, fmt.dtype.name)):
        assert get_format(name) is fmt


def test_a_tensor_goes_wherever_an_array_does():
    torch = need_module("torch")
    x = torch.linspace(-3, 3, 64, dtype=torch.bfloat16, requires_grad=True)
    y, vectors = x.tanh(), refimpl.generate("tanh", inputs=x)
    assert refimpl.compare("tanh", x, y).passed and refimpl.compare("sin", x, y).failed
    assert refimpl.compare("lt", [x, y], x < y).passed
    assert refimpl.diff(vectors, y).passed and refimpl.explain(vectors, x).failed
    assert refimpl.run("tanh", device="numpy", inputs=x, range=(x[32], x.max())).checked == 32
    assert "-0.996" in str(refimpl.trace("tanh", x[0]))
    assert_same_bits(refimpl.Arithmetic().add(x, x), refimpl.evaluate("copy", x + x))
    assert refimpl.evaluate("leaky_relu", [-1.0], params={"alpha": x[-1]}) == -3


def test_a_tensor_that_has_only_dlpack():
    torch = need_module("torch")

    class Foreign:
        def __init__(self, tensor):
            self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__

    for dtype in (torch.float32, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2):
        result = refimpl.evaluate("neg", Foreign(torch.tensor([1.5, -3]).to(dtype)))
        assert result.dtype == get_format(dtype).dtype and result.tolist() == [-1.5, 3]
    with pytest.raises(InputError, match="meta tensor"):
        refimpl.evaluate("neg", torch.ones(2, device="meta"))


def test_an_alias_means_what_the_library_means_by_it():
    torch, jax = need_module("torch"), need_module("jax")
    a, b = np.float32([-2.5, -0.75, 0.5, 1.5, 3]), np.float32([2, -0.75, -3, 0.25, 1])
    homes = [(np, np.asarray), (torch, torch.tensor), (jax.nn, np.asarray), (jax.lax, np.asarray)]
    tried = set()
    for alias, name in ALIASES.items():
        inputs = (a, b)[: CATALOGUE[name].arity]
        home, array = next((each for each in homes if hasattr(each[0], alias)), (None, None))
        if home and alias not in ("clip", "identity"):
            with np.errstate(all="ignore"):
                output = getattr(home, alias)(*map(array, inputs))
            assert refimpl.compare(alias, inputs, output).passed, alias
            tried.add(alias)
    assert {"swish", "arccos", "mod", "remainder", "rint", "hard_sigmoid", "le"} < tried


def test_names_on_the_command_line_and_in_formulas():
    ending = cli("eval", "swish", "1", "--dtype", "float16", "--json")
    assert (ending.json["op"], ending.json["dtype"]) == ("silu", "f16")
    x = np.float32([0.3])
    assert refimpl.evaluate("bfloat16(arccos(x))", x) == refimpl.evaluate("bf16(acos(x))", x)


@pytest.mark.parametrize(
    ("op", "dtype", "message"),
    [("HardSigmoid", "f32", "slope 0.2"), ("exp", "float", "f32 to PyTorch and f64 to NumPy")],
)
def test_a_name_that_means_two_things_is_refused(op, dtype, message):
    with pytest.raises(InputError, match=message):
        refimpl.evaluate(op, [1.0], dtype=dtype)


def test_a_users_op_keeps_a_name_that_is_also_an_alias():
    try:
        refimpl.register_op("swish", "x + 1")
        assert (
            refimpl.evaluate("swish", [1.0]) == 2 and refimpl.evaluate("2 * swish(x)", [1.0]) == 4
        )
    finally:
        del OPS["swish"]


def test_tensors_and_torchs_types_in_layouts_arithmetic_bits_and_models():
    torch, fp = need_module("torch"), refimpl.Arithmetic()
    x = torch.tensor([-1.5, 2.0], requires_grad=True)
    narrow = x.bfloat16()
    assert refimpl.Layout((2, 1)).view(narrow).tolist() == [[-1.5], [2]]
    assert fp.branch(x > 0, fp.abs, fp.neg, x).tolist() == [1.5, 2]
    for name in (torch.int64, "int64", "i8", np.int64):
        assert fp.to_int(x, name).tobytes() == np.int64([-1, 2]).tobytes()
    assert fp.to_int(x, "i32").dtype == np.int32
    assert refimpl.bits.as_float(narrow.view(torch.int16), torch.bfloat16).tolist() == [-1.5, 2]
    negated = refimpl.evaluate("neg", x, model=lambda fp, x: -torch.tensor(x))
    assert negated.tolist() == [1.5, -2]
