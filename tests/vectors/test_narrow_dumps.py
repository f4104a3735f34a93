"""Dumps of the 8-bit types and i16, and the hints for calls that are more than f(x)."""

import io
import json
import subprocess

import numpy as np
import pytest

import refimpl
from refimpl import InputError
from refimpl.arithmetic import narrow, widen
from refimpl.bits import as_uint
from refimpl.formats import BF16, F8E4M3, F8E5M2, F16, F32, I8, I16, U8
from refimpl.vectors.dumps.arrays import as_array
from refimpl.vectors.dumps.reading import read_dump
from support import assert_same_bits, need_module, need_programs

NARROW = pytest.mark.parametrize("fmt", [F8E4M3, F8E5M2, I8, U8, I16], ids=str)


def every(fmt):
    """Every byte, starting with those that look like words in hex. Text would lose NaNs' bits."""
    bits = np.roll(np.arange(256), -0xAB) * (257 if fmt is I16 else 1)
    values = fmt.from_bits(bits)
    return values[~fmt.is_nan(values)][:248]


@pytest.fixture
def read(tmp_path):
    def read(name, data, fmt, **options):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return read_dump(tmp_path / name, fmt, **options).values.reshape(-1)

    return read


def written(save, *arrays, **named):
    stream = io.BytesIO()
    save(stream, *arrays, **named)
    return stream.getvalue()


@NARROW
def test_numpy_and_raw_files(read, fmt):
    x = every(fmt)
    assert_same_bits(read("y.bin", x.tobytes(), fmt), x)
    for values in (x, as_uint(x)):
        assert_same_bits(read("y.npy", written(np.save, values), fmt), x)
        assert_same_bits(read("y.npz", written(np.savez_compressed, y=values), fmt), x)


def test_only_some_npy_files_know_their_type(read):
    for fmt in (F8E5M2, I8, I16):
        assert read("y.npy", written(np.save, every(fmt)), None).dtype == fmt.dtype
    for fmt in (F8E4M3, U8):
        with pytest.raises(InputError, match=r"name their type.*f8e4m3, f8e5m2, i8, u8"):
            read("y.npy", written(np.save, every(fmt)), None)
    with pytest.raises(InputError, match="is f8e5m2, but f8e4m3 is needed"):
        read("y.npy", written(np.save, every(F8E5M2)), F8E4M3)


@NARROW
def test_files_that_state_their_type_need_no_dtype(read, fmt):
    onnx, x = need_module("onnx"), every(fmt)
    kinds = {
        F8E4M3: ("FLOAT8E4M3FN", "F8_E4M3"),
        F8E5M2: ("FLOAT8E5M2", "F8_E5M2"),
        I8: ("INT8", "I8"),
        U8: ("UINT8", "U8"),
        I16: ("INT16", "I16"),
    }
    in_onnx, in_safetensors = kinds[fmt]
    listed = (as_uint(x) if fmt.is_float else x).tolist()
    for data in ({"raw_data": x.tobytes()}, {"int32_data": listed}):
        tensor = onnx.TensorProto(
            data_type=getattr(onnx.TensorProto, in_onnx), dims=x.shape, **data
        )
        found = read("y.pb", tensor.SerializeToString(), None)
        assert (found.dtype, found.tobytes()) == (fmt.dtype, x.tobytes())
    need_module("safetensors")
    about = {"y": {"dtype": in_safetensors, "shape": x.shape, "data_offsets": [0, x.nbytes]}}
    header = json.dumps(about).encode()
    found = read("y.safetensors", len(header).to_bytes(8, "little") + header + x.tobytes(), None)
    assert (found.dtype, found.tobytes()) == (fmt.dtype, x.tobytes())


@NARROW
def test_text_in_every_spelling(read, fmt):
    x = every(fmt)
    numbers = widen(x).tolist() if fmt.is_float else x.tolist()
    words = [f"{bits:0{2 * fmt.size}x}" for bits in as_uint(x).tolist()]
    rows = [" ".join(words[at : at + 8]) for at in range(0, len(words), 8)]
    for name, text in (
        ("y.txt", "\n".join(map(str, numbers))),
        ("y.txt", repr(x)),
        ("y.csv", "i,y\n" + "".join(f"{i},{v:g}\n" for i, v in enumerate(numbers))),
        ("y.json", json.dumps({"y": numbers})),
        ("y.json", json.dumps({"y": words})),
        ("y.txt", "\n".join(words)),
        ("y.txt", "\n".join(rows).upper()),
        ("y.csv", "y,x\n" + "".join(f"{word},{word}\n" for word in words)),
        ("y.log", "".join(f"I/dump( 12): y[{i}] = {word}\n" for i, word in enumerate(words))),
        ("y.hex", "\n".join(f"{bits:x}" for bits in as_uint(x).tolist())),
        ("y.txt", ", ".join(f"0x{word}" for word in words)),
    ):
        assert_same_bits(read(name, text, fmt), x)
    assert_same_bits(read("y.txt", str(as_uint(x)), fmt, encoding="bits"), x)
    assert_same_bits(as_array(numbers, fmt), x)


@pytest.mark.parametrize(
    ("text", "fmt", "cause"),
    [
        ("1\ntrue\n", U8, "line 2.*not a number"),
        ("1\n-1\n", U8, "line 2.*outside 0 to 255"),
        ("0x01\n0x000000ff\n", U8, "line 2.*another type"),
        ("1\n128\n", I8, "line 2.*outside -128 to 127"),
        ("1.5\ninf\n", F8E4M3, "line 2.*beyond f8e4m3"),
        ("1.5\n465\n", F8E4M3, "line 2.*beyond f8e4m3"),
        ("1.5\n0x1p9\n", F8E4M3, "line 2.*beyond f8e4m3"),
        ("1.5\n70000\n", F8E5M2, "line 2.*beyond f8e5m2"),
        ("0\n56\n57\n184\n", F8E4M3, "line 3.*--encoding bits"),
        ("38\n40\n", F8E4M3, "--encoding hex or decimal"),
        ("38\nax\n40\n", F8E4M3, "line 2.*x or z digit"),
    ],
)
def test_text_that_is_no_value_of_the_type(read, text, fmt, cause):
    with pytest.raises(InputError, match=cause):
        read("y.txt", text, fmt)


def test_only_a_comparison_takes_truths_for_u8():
    x = np.uint8([0, 1])
    for output in (x > 0, x.astype(np.int8), [False, True]):
        assert refimpl.compare("greater", (np.float32(x), 0.5), output).passed
        with pytest.raises(InputError, match=r"bool|i8|False"):
            refimpl.compare("copy", x, output, dtype="u8")


def test_values_of_another_small_type_are_never_bit_patterns():
    other = np.ones(2, need_module("ml_dtypes").float8_e4m3fnuz)
    for values, fmt in ((other, F8E4M3), (other, U8), (every(F8E4M3), U8)):
        with pytest.raises(InputError, match="e4m3"):
            as_array(values, fmt)
    for number in (480.0, np.inf, 2**60):
        with pytest.raises(InputError, match="largest value is 448"):
            as_array([1.0, number], F8E4M3)
    with pytest.raises(InputError, match="operands share one type"):
        refimpl.evaluate("pow", np.float32([2]), np.uint32([3]))


@pytest.mark.parametrize("fmt", [BF16, F8E4M3, F8E5M2, I8, I16], ids=str)
def test_torch_tensors_keep_their_type(fmt):
    torch, x = pytest.importorskip("torch"), every(fmt if fmt is not BF16 else I16).view(fmt.dtype)
    tensor = torch.from_numpy(x.view(fmt.sint)).view(getattr(torch, fmt.dtype.name))
    found = as_array(tensor.reshape(4, -1).T, None)
    assert (found.dtype, found.T.tobytes()) == (fmt.dtype, x.tobytes())


@pytest.mark.parametrize(
    ("command", "fmt"),
    [
        *((tool, F8E4M3) for tool in ("xxd -g1", "hexdump -C", "od -t x1", "od -b")),
        *((tool, U8) for tool in ("od -t u1", "od -t x1", "hexdump -C", "od -b")),
        *((tool, I16) for tool in ("od -t d2", "od -t x2", "hexdump -x", "hexdump")),
        ("od -t d1", I8),
    ],
    ids=str,
)
def test_memory_dumps_whose_decimals_look_like_hex_or_octal(tmp_path, read, command, fmt):
    need_programs(command.split()[0])
    alike = [range(1234, 1254)] if fmt is I16 else [[10, 25] * 9, [100, 117] * 8 + [9, 1]]
    for x in (every(fmt), *(np.array(each, fmt.uint).view(fmt.dtype) for each in alike)):
        (tmp_path / "y.bin").write_bytes(x.tobytes())
        done = subprocess.run([*command.split(), tmp_path / "y.bin"], capture_output=True)
        assert_same_bits(read("y.txt", done.stdout, fmt), x)


def test_bytes_that_are_both_octal_and_decimal_are_refused(read):
    text = "0000000 100 101 102 103\n0000004\n"
    with pytest.raises(InputError, match="may be octal"):
        read("y.txt", text, U8)
    assert read("y.txt", text, U8, encoding="decimal").tolist() == [100, 101, 102, 103]


@NARROW
@pytest.mark.parametrize("name", ["y.npy", "y.bin"])
def test_what_run_saves_reads_back(tmp_path, fmt, name):
    need_programs("clang-15")
    x, options = np.float32([0.3, 1.5, 7, 100]), {"out_dtype": fmt.name}
    assert refimpl.run("cast", device="interp", inputs=x, output=tmp_path / name, **options).passed
    assert refimpl.compare("cast", x, tmp_path / name, **options).passed
    assert_same_bits(
        refimpl.evaluate("copy", tmp_path / name, dtype=fmt.name), narrow(widen(x), fmt)
    )


def test_each_operand_takes_the_column_of_its_own_name(tmp_path):
    table = tmp_path / "t.csv"
    for header in ("b,a,c,out", "input1,input0,input2,output"):
        table.write_text(f"{header}\n2.5,3,0.5,8\n4,0.5,-1.5,0.5\n")
        assert refimpl.compare("a * b + c", (table,) * 3, table).passed
        assert refimpl.evaluate("sub", table, table).tolist() == [0.5, -3.5]
    np.savez(tmp_path / "t.npz", x=np.float32([1, 2]), z=np.float32([3, 5]), y=np.float32([4, 7]))
    with pytest.raises(InputError, match="both read from 'x'"):
        refimpl.compare("add", (tmp_path / "t.npz",) * 2, tmp_path / "t.npz")


def normal(fmt, *shape, seed=0):
    return narrow(np.random.default_rng(seed).normal(0, 3 if fmt.is_float else 40, shape), fmt)


def raw_files(folder, arrays):
    for number, values in enumerate(arrays):
        values.tofile(folder / f"{number}.bin")
    *inputs, output = (folder / f"{number}.bin" for number in range(len(arrays)))
    return tuple(inputs), output


@pytest.mark.parametrize(
    ("op", "arity", "fmt", "options"),
    [
        ("relu", 1, F32, {}),
        ("maximum", 2, F32, {}),
        ("add", 2, F16, {}),
        ("mul", 2, I16, {}),
        ("fma", 3, F32, {}),
        ("cast", 1, F32, {"out_dtype": "f16"}),
        ("quantize", 1, F32, {"out_dtype": "i8", "params": {"scale": 0.1, "zero_point": 0}}),
    ],
)
def test_swapped_files_are_called_that_for_any_call(tmp_path, op, arity, fmt, options):
    xs = [normal(fmt, 400, seed=seed) for seed in range(arity)]
    arrays = [*xs, refimpl.evaluate(op, *xs, **options)]
    files = raw_files(tmp_path, [as_uint(each).byteswap() for each in arrays])
    with pytest.raises(InputError, match="byte-swapped"):
        refimpl.compare(op, *files, dtype=fmt.name, **options)
    assert refimpl.compare(op, *files, dtype=fmt.name, byte_order="big", **options).passed


@pytest.mark.parametrize(("fmt", "named"), [(F8E5M2, "f8e4m3"), (F8E4M3, None), (I8, None)])
def test_files_of_a_small_type_are_called_that(tmp_path, fmt, named):
    a, b = normal(fmt, 400), normal(fmt, 400, seed=1)
    files = raw_files(tmp_path, [a, b, refimpl.evaluate("mul", a, b)])
    with pytest.raises(InputError, match=f"pass --dtype {fmt}"):
        refimpl.compare("mul", *files, dtype=named)


def test_a_kernel_that_is_simply_wrong_is_not_called_misread(tmp_path):
    x, z = normal(F16, 400), normal(F16, 400, seed=1)
    whole = np.arange(-200, 200, dtype=np.float32)
    short = [np.round(np.abs(normal(F32, 400, seed=seed)) + 1, 2) for seed in (0, 1)]
    for op, arrays, options in (
        ("relu", [x, x], {}),
        ("relu", [whole, whole], {}),
        ("relu", [x, 0 * x], {}),
        ("maximum", [x, z, x], {}),
        ("add", [x, z, (as_uint(x) + as_uint(z)).view(x.dtype)], {}),
        ("add", [x, z[:1], x], {}),
        ("add", [*short, np.nextafter(sum(short), 0)], {"rule": "ulp:0"}),
        ("add", [whole, whole, 2 * whole + (whole == 3) / np.float32(1024)], {}),
        ("cast", [x, x], {"out_dtype": "bf16"}),
        ("cast", [x, x.astype(np.int8)], {"out_dtype": "i8"}),
    ):
        dtype = arrays[0].dtype
        assert refimpl.compare(op, *raw_files(tmp_path, arrays), dtype=dtype, **options).failed


def test_an_op_may_return_its_inputs(tmp_path):
    x = np.abs(normal(F32, 50))
    np.savez(tmp_path / "before.npz", x=x)
    np.savez(tmp_path / "after.npz", x=x)
    for op in ("copy", "relu"):
        assert refimpl.compare(op, tmp_path / "before.npz", tmp_path / "after.npz").passed
        with pytest.raises(InputError, match="no column of outputs"):
            refimpl.compare(op, tmp_path / "before.npz", tmp_path / "before.npz")
    with pytest.raises(InputError, match="no column of outputs"):
        refimpl.compare("exp", tmp_path / "before.npz", tmp_path / "after.npz")


@pytest.mark.parametrize("form", ["%g", "%.5g", "%f"])
@pytest.mark.parametrize(("op", "out"), [("sub", "f32"), ("pow", "f32"), ("div", "f16")])
def test_cut_operands_never_fail_a_right_kernel(tmp_path, form, op, out):
    for seed in range(4):
        a, b = np.abs(normal(F32, 2, 3, seed=seed))
        columns = [a, b, refimpl.evaluate(op, a, b, out_dtype=out)]
        np.savetxt(
            tmp_path / "t.csv", np.transpose(columns), form, ",", header="a,b,y", comments=""
        )
        try:
            report = refimpl.compare(
                op, (tmp_path / "t.csv",) * 2, tmp_path / "t.csv", out_dtype=out
            )
        except InputError as error:
            assert "too short" in str(error)  # no verdict, which blames nobody
        else:
            assert report.passed
