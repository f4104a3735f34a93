"""ONNX's own backend cases, from the .pb files that its tools write. None is kept here."""

import importlib
import warnings
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest

import refimpl
from commandline import cli
from refimpl import InputError
from refimpl.formats import TYPES, find_format
from support import need_module

SAME = {
    **{name: name.lower() for name in ("Add", "Sub", "Mul", "Div", "Pow", "Relu", "Elu", "Selu")},
    **{name: name.lower() for name in ("Mish", "Softsign", "HardSwish")},
    "LeakyRelu": "leaky_relu",
    "Min": "minimum",
    "Max": "maximum",
}
# Each with the least number of its cases that must pass.
OP_TYPES = {"Add": 5, "Sub": 6, "Mul": 6, "Div": 7, "Pow": 5, "Mod": 8, "Min": 10, "Max": 10}
OP_TYPES |= {"Relu": 1, "LeakyRelu": 3, "Elu": 3, "Selu": 3, "Clip": 11, "Mish": 1, "Softsign": 2}
OP_TYPES |= {"HardSigmoid": 3, "HardSwish": 1, "Cast": 20}
OP_TYPES |= {"QuantizeLinear": 7, "DequantizeLinear": 8}
# NumPy made the expected outputs in several roundings, which cancel in exp(x) - 1 and x / 6 + 0.5.
RULES = dict.fromkeys(("Elu", "Selu", "HardSigmoid", "HardSwish", "Mish"), "ulp:4,abs:4e-7")
RULES |= {"Pow": "ulp:4", "Softsign": "ulp:2"}


class Check(NamedTuple):
    op: str
    inputs: list
    output: np.ndarray
    params: dict
    converts: bool = False


@cache
def cases():
    """Importing an op's module makes its cases, from seeded random numbers."""
    need_module("onnx")
    with warnings.catch_warnings(action="ignore"):
        for name in OP_TYPES:
            importlib.import_module(f"onnx.backend.test.case.node.{name.lower()}")
    made = importlib.import_module("onnx.backend.test.case.node")._NodeTestCases
    return [case for case in made if "expanded" not in case.name]


def as_check(case):
    """The same computation in refimpl's words."""
    onnx, (node,) = need_module("onnx"), case.model.graph.node
    ((given, (y,)),) = case.data_sets
    *xs, y = (
        onnx.numpy_helper.to_array(each) if isinstance(each, onnx.TensorProto) else np.asarray(each)
        for each in (*given, y)
    )
    kind = node.op_type
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    on_integers = all(x.dtype.kind in "iu" for x in xs)
    if kind == "Cast":
        saturates = y.dtype.name.startswith("float8") and attributes.get("saturate", 1)
        return Check("cast", xs, y, {"saturate": bool(saturates)}, converts=True)
    if kind.endswith("Linear"):
        return as_linear(kind.removesuffix("Linear").lower(), xs, y, attributes)
    if kind == "Clip":
        limits = dict(zip(filter(None, node.input), xs, strict=True))
        fmt = find_format(y.dtype)
        ends = {"lo": limits.get("min", fmt.lowest), "hi": limits.get("max", fmt.largest)}
        is_empty = ends["lo"] > ends["hi"]  # which clamp refuses, and ONNX defines
        return Check("minimum(maximum(x, lo), hi)" if is_empty else "clamp", xs[:1], y, ends)
    if kind == "Mod":
        op = "fmod" if attributes.get("fmod") else "floor_mod"
        return Check(f"{op}(a, b)" if on_integers else op, xs, y, {})
    if kind in ("Div", "Pow") and on_integers:
        return Check("trunc(a / b)" if kind == "Div" else "a ** b", xs, y, {})
    if kind == "HardSigmoid":  # ONNX's constants are not PyTorch's
        params = {"alpha": 0.2, "beta": 0.5} | attributes
        return Check("clamp(alpha * x + beta, 0, 1)", xs, y, params)
    if kind == "Selu" and attributes:
        return Check("gamma * elu(x, alpha)", xs, y, attributes)
    if kind in ("Min", "Max") and len(xs) != 2:
        return Check(f"{SAME[kind]}({SAME[kind]}(a, b), c)" if xs[1:] else "copy", xs, y, {})
    return Check(SAME[kind], xs, y, attributes)


def as_linear(op, xs, y, attributes):
    x, scale, zero = (*xs, np.zeros((), np.float32))[:3]
    if scale.size == 1:
        params = {"scale": scale, "zero_point": int(zero.astype(np.float32).item())}
        return Check(op, [x], y, params, converts=True)
    # A scale for each slice or block is an operand that broadcasts. Operands share one type.
    axis, zero = attributes.get("axis", 1), np.broadcast_to(zero, scale.shape).astype(scale.dtype)
    if block := attributes.get("block_size"):
        shape = (*x.shape[:axis], -1, block, *x.shape[axis + 1 :])
        x, y = x.reshape(shape), y.reshape(shape)
        scale, zero = np.expand_dims(scale, axis + 1), np.expand_dims(zero, axis + 1)
    else:
        scale, zero = (each.reshape(-1, *[1] * (x.ndim - axis - 1)) for each in (scale, zero))
    if op == "dequantize":
        x = x.astype(scale.dtype) if find_format(x.dtype) else x
        return Check("(a - c) * b", [x, scale, zero], y, {})
    fmt = find_format(y.dtype) or TYPES["i8"]
    formula = f"clamp(round_even(f32(a / b)) + c, {fmt.lowest}, {fmt.largest})"
    return Check(formula, [x, scale, zero], y, {}, converts=True)


def saved(folder, check, output):
    from_array, paths = need_module("onnx").numpy_helper.from_array, []
    for number, values in enumerate([*check.inputs, output]):
        paths.append(folder / f"{number}.pb")
        paths[-1].write_bytes(from_array(values).SerializeToString())
    return tuple(paths[:-1]), paths[-1]


def why_refused(check):
    """A pattern for the message, if the case cannot be expressed."""
    if any(find_format(each.dtype) is None for each in (*check.inputs, check.output)):
        return "but the types are|There is no type|unknown type|operands share one type"
    return "operands share one type" if len({x.dtype for x in check.inputs}) > 1 else None


@pytest.mark.parametrize("op_type", OP_TYPES)
def test_each_case_passes_or_is_refused_for_its_types(tmp_path, op_type):
    passed, rule = 0, RULES.get(op_type, "ulp:0")
    for case in (each for each in cases() if each.model.graph.node[0].op_type == op_type):
        check = as_check(case)
        inputs, output = saved(tmp_path, check, check.output)
        options = {"params": check.params, "rule": rule}
        if check.converts:
            options["out_dtype"] = str(find_format(check.output.dtype) or check.output.dtype)
        flags = [f"--input={path}" for path in inputs] + [f"--rule={rule}"]
        flags += [f"--param={k}={np.asarray(v).item()}" for k, v in check.params.items()]
        flags += [f"--out-dtype={options['out_dtype']}"] if check.converts else []
        ending = cli("diff", f"--op={check.op}", *flags, output)
        if cause := why_refused(check):
            with pytest.raises(InputError, match=cause):
                refimpl.compare(check.op, inputs, output, **options)
            assert ending.code == 2, case.name
            continue
        report = refimpl.compare(check.op, inputs, output, **options)
        assert (report.passed, report.unjudged, ending.code) == (True, 0, 0), case.name
        assert report.checked == check.output.size
        passed += 1

        wrong = check.output.copy()
        wrong.flat[0] = 48 if float(wrong.flat[0]) < 24 else 1
        inputs, output = saved(tmp_path, check, wrong)
        assert refimpl.compare(check.op, inputs, output, **options).failed == 1, case.name
    assert passed >= OP_TYPES[op_type]
