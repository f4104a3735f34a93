"""JSON and safetensors dumps."""

import json
import sys

import numpy as np
import pytest

import refimpl
from refimpl import DeviceError, InputError
from refimpl.bits import as_uint
from refimpl.formats import BF16, F16, F32, F64, I32, U8
from refimpl.vectors.dumps.reading import read_dump
from support import assert_same_bits, need_module

X = np.linspace(-3, 3, 12, dtype=np.float32)
Y = refimpl.evaluate("exp", X)
XS, YS = X.tolist(), Y.tolist()
RECORDS = [{"x": x, "y": y} for x, y in zip(XS, YS, strict=True)]


@pytest.fixture
def read(tmp_path):
    def read(content, fmt=F32, name="dump.json", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_dump(tmp_path / name, fmt, **options).values

    return read


SAME_VALUES = {
    "list": YS,
    "nested": Y.reshape(2, 2, 3).tolist(),
    "object": {"x": XS, "y": YS},
    "one list among settings": {"count": 12, "device": "Mali 710", "result": "ok", "values": YS},
    "nested object": {"run": {"input": XS, "output": YS}, "ms": 0.5},
    "records": RECORDS,
    "records with an index": [{"i": i, "value": y} for i, y in enumerate(YS)][::-1],
    "batches": [{"y": YS[:5]}, {"y": YS[5:]}],
    "patterns": {"y": [f"{bits:#010x}" for bits in as_uint(Y)]},
    "hex floats": [value.hex() for value in YS],
}


@pytest.mark.parametrize("document", SAME_VALUES.values(), ids=SAME_VALUES)
def test_every_layout_gives_the_same_bits(read, document):
    assert_same_bits(read(json.dumps(document)), Y)
    assert_same_bits(read(json.dumps(document, indent=2, sort_keys=True).encode("utf-16")), Y)


@pytest.mark.parametrize("name", ["y.jsonl", "y.ndjson", "y.txt", "y"])
def test_json_lines(read, name):
    text = "".join(json.dumps(record) + "\n" for record in RECORDS)
    assert_same_bits(read(text, name=name), Y)
    assert_same_bits(read(text, name=name, role="input"), X)


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table", "values"])
def test_what_pandas_writes(read, orient):
    frame = need_module("pandas").DataFrame({"x": X, "y": Y})
    text = frame.to_json(orient=orient, double_precision=15)
    columns = (0, 1) if orient == "values" else (None, None)
    assert_same_bits(read(text, role="input", column=columns[0]), X)
    assert_same_bits(read(text, column=columns[1]), Y)
    if orient not in ("values", "columns"):
        assert_same_bits(read(frame["y"].to_json(orient=orient, double_precision=15)), Y)


def test_a_zero_that_lost_its_sign_fails_no_kernel(tmp_path):
    x = np.array([0, 1], np.float32)
    need_module("pandas").Series(-x).to_json(tmp_path / "y.json")
    with pytest.raises(InputError, match="too short"):
        refimpl.compare("neg", x, tmp_path / "y.json", rule="bits")


def test_a_printed_list_named_json_is_read_as_text(read):
    assert read("[0.5, inf]").tolist() == [0.5, np.inf]
    assert read("[\n0.5,\n1.5,\n]\n").tolist() == [0.5, 1.5]


def test_keys_are_chosen_by_name_or_path(read):
    text = json.dumps({"cpu": {"y": XS}, "gpu": {"y": YS}})
    assert_same_bits(read(text, column="gpu.y"), Y)
    with pytest.raises(InputError, match=r"'cpu\.y', 'gpu\.y'.*--column"):
        read(text)


def test_json_numbers_round_once_and_may_be_of_any_type(read):
    assert as_uint(read("[1.00000005960464477539062500000000001]")).tolist() == [0x3F800001]
    assert read('[Infinity, "-inf", -0]').tobytes() == np.float32([np.inf, -np.inf, -0.0]).tobytes()
    assert np.isnan(read('[NaN, "NaN"]')).all()
    assert read("[true, false]", U8, accepts="truths").tolist() == [1, 0]
    assert read("[16777217]", I32).tolist() == [16777217]
    assert read("[1024, 2048]", F16).tolist() == [1024, 2048]


REFUSED = {
    '{"y": [0.5, null]}': "value 1 of 'y': null may stand for NaN",
    '{"x": [0.5], "y": [null]}': "null may stand",
    '{"x": [0.5], "y": []}': "'y' is empty",
    '[{"x": 1, "y": 2}, {"x": 3}]': "record 1 has no 'y'",
    '{"y": [0.5], "y": [1.5]}': "'y' twice",
    '{"y": [0.5,\n1.5': "line 2: not valid JSON, or cut short",
    '{"y": 0.5}\n{"y": 1.': "line 2: not valid JSON",
    '[0.5, "overflow"]': "value 1: 'overflow' is not a number",
    '[0.5, {"error": "lost"}]': "value 1: .* is not a number",
    "[0.5, true]": "'true' is not a number",
    '{"columns": ["x", "y"], "data": [[1, 2], [3]]}': "one value for each column",
    '{"device": "Mali"}': "no numbers",
    "[]": "empty",
    "[" * 100_000: "nested too deeply",
}


@pytest.mark.parametrize(("content", "cause"), REFUSED.items(), ids=[c[:30] for c in REFUSED])
def test_bad_json_is_refused_by_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def saved(**tensors):
    need_module("safetensors")
    from safetensors.numpy import save

    return save(tensors, metadata={"format": "pt"})


@pytest.mark.parametrize("fmt", [F16, BF16, F32, F64, I32], ids=str)
def test_safetensors(read, fmt):
    x, y = (each.astype(fmt.dtype).reshape(3, 4) for each in (X, Y))
    data = saved(x=x, y=y)
    assert_same_bits(found := read(data, None, "y.safetensors"), y)
    assert found.dtype == fmt.dtype
    assert_same_bits(read(data, fmt, "y.safetensors", role="input"), x)


def test_safetensors_of_comparisons_and_bad_ones(read, monkeypatch):
    assert read(saved(y=X > 0), U8, "y.safetensors", accepts="truths").tolist() == [0] * 6 + [1] * 6
    for data, cause in (
        (saved(y=Y)[:-1], "cut short"),
        (Y.tobytes(), "not a safetensors file"),
        (saved(cpu=Y, gpu=Y), "'cpu', 'gpu'.*--column"),
        (saved(y=Y.astype(np.float16)), "f16, but f32 is needed"),
        (saved(y=Y.astype(np.int64)), "I64"),
        (saved(y=Y[:0]), "empty"),
    ):
        with pytest.raises(InputError, match=cause):
            read(data, F32, "y.safetensors")
    monkeypatch.setitem(sys.modules, "safetensors", None)
    with pytest.raises(DeviceError, match="'safetensors' extra"):
        read(data, F32, "y.safetensors")
