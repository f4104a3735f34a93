import array
import io
import os
import pickle
import zipfile

import numpy as np
import pytest

import refimpl
from refimpl import InputError
from refimpl.arithmetic import narrow, widen
from refimpl.bits import ML_DTYPES, as_uint
from refimpl.formats import BF16, F16, F32, F64, I32, NUMBERS, U8, WIDE_FLOATS
from refimpl.layout import poison
from refimpl.ops import OPS
from refimpl.vectors.dumps import binary, reading
from refimpl.vectors.dumps.arrays import as_array
from refimpl.vectors.dumps.hints import misread_hint, wrong_length
from refimpl.vectors.dumps.reading import read_dump, write_dump
from refimpl.vectors.inputs import default_inputs
from support import assert_same_bits, need_module

(X,) = default_inputs(OPS["tanh"], F32, count=60)


def npy_bytes(values, **options):
    stream = io.BytesIO()
    np.save(stream, values, **options)
    return stream.getvalue()


def npz_bytes(**arrays):
    stream = io.BytesIO()
    np.savez_compressed(stream, **arrays)
    return stream.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(name, data, fmt=F32, **options):
        (tmp_path / name).unlink(missing_ok=True)  # it may still be mapped
        (tmp_path / name).write_bytes(data)
        return read_dump(tmp_path / name, fmt, **options).values

    return read


@pytest.mark.parametrize("fmt", NUMBERS, ids=str)
def test_written_dumps_read_back(tmp_path, fmt):
    x = default_inputs(OPS["abs"], fmt, count=60)[0].reshape(5, 12).T
    write_dump(tmp_path / "y.npy", x)
    write_dump(tmp_path / "y.bin", x)
    assert_same_bits(read_dump(tmp_path / "y.npy", fmt).values, x)
    assert_same_bits(read_dump(tmp_path / "y.bin", fmt).values, x.reshape(-1))
    assert np.load(tmp_path / "y.npy").dtype == (fmt.uint if fmt.name in ML_DTYPES else fmt.dtype)
    with pytest.raises(InputError, match=r"\.bin or \.npy"):
        write_dump(tmp_path / "y.csv", x)


@pytest.mark.parametrize("copied", [1 << 20, 8])
def test_every_binary_form_gives_the_same_bits(read, monkeypatch, copied):
    monkeypatch.setattr(binary, "_MAX_COPIED_BYTES", copied)
    monkeypatch.setattr(reading, "_MAPPED_FROM", copied)
    big = as_uint(X).astype(">u4")
    for values in (
        read("y.raw", big.tobytes(), byte_order="big"),
        read("y.dat", X.tobytes(), None),
        read("y.npy", npy_bytes(big.view(">f4")), None),
        read("y.npy", npy_bytes(as_uint(X))),
        read("y.npy", npy_bytes(np.asfortranarray(X.reshape(6, 10)))).reshape(-1),
        read("y.bin", npy_bytes(X)),
        read("y.npz", npz_bytes(anything=X)),
        read("y.npz", npz_bytes(x=-X, y=X)),
        read("y.npz", npz_bytes(x=X, y=-X), role="input"),
        read("y.npz", npz_bytes(cpu=-X, gpu=X), column="gpu"),
    ):
        assert_same_bits(values, X)


def test_a_pipe_is_read():
    reader, writer = os.pipe()
    os.write(writer, X.tobytes())
    os.close(writer)
    assert_same_bits(read_dump(f"/dev/fd/{reader}", F32).values, X)
    os.close(reader)


REFUSED = [
    ("y.bin", b"", "empty"),
    ("y.bin", X.tobytes()[:-1], "not a whole number"),
    ("y.bin", b"0.462117165\n0.761594176\n", "looks like text"),
    ("y.bin", b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
    ("y.npy", npy_bytes(np.array([{}]), allow_pickle=True), "pickled"),
    ("y.npy", pickle.dumps([1.0]), "pickled"),
    ("y.npy", X.tobytes(), "not a NumPy array"),
    ("y.npy", npy_bytes(X)[:-4], "claims 240 bytes.*236"),
    ("y.npy", npy_bytes(X).replace(b"(60,), }      ", b"(60000000,), }"), "claims 240,000,000"),
    ("y.npy", npy_bytes(X) * 2, "appended"),
    ("y.npy", npy_bytes(X)[:40], "header is damaged"),
    ("y.npy", npy_bytes(X).replace(b"NUMPY\x01", b"NUMPY\x09"), "unknown format version"),
    ("y.npy", npy_bytes(X[:0]), "empty"),
    ("y.npy", npy_bytes(np.ones(3)), "f64, but f32 is needed"),
    ("y.npy", npy_bytes(np.ones(3, np.complex64)), "complex64"),
    ("y.npz", npz_bytes(cpu=X, gpu=X), "'cpu', 'gpu'"),
    ("y.npz", npz_bytes(y=np.array([{}])), "pickled"),
    ("y.npz", npz_bytes(y=X)[:-30], "not a readable"),
    ("y.npz", npz_bytes(), "no .npy arrays"),
    ("y.txt.gz", b"\x1f\x8b\x08", "unpack"),
]


@pytest.mark.parametrize(("name", "data", "cause"), REFUSED, ids=[row[2] for row in REFUSED])
def test_bad_files_are_refused_by_cause(read, name, data, cause):
    with pytest.raises(InputError, match=cause):
        read(name, data)


def test_an_archive_that_would_unpack_hugely_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "y.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("y.npy", npy_bytes(X))
        archive.infolist()[0].file_size = 3 << 30
    with pytest.raises(InputError, match="over the limit of 2,048 MiB"):
        read_dump(tmp_path / "y.npz", F32)


@pytest.mark.parametrize("name", ["y.npy", "y.npz", "y.pb"])
def test_damaged_files_never_give_another_error(read, name):
    if name == "y.pb":
        data = need_module("onnx").numpy_helper.from_array(X[:2], "y").SerializeToString()
    else:
        data = npy_bytes(X[:2]) if name == "y.npy" else npz_bytes(y=X[:2])
    rng, refused = np.random.default_rng(1), 0
    for _ in range(400):
        damaged = bytearray(data)
        damaged[rng.integers(len(data))] = rng.integers(256)
        try:
            read(name, bytes(damaged))
        except InputError:
            refused += 1
    assert refused > 50


def test_onnx_tensors(read):
    onnx = need_module("onnx")
    tensor = onnx.numpy_helper.from_array(X.reshape(6, 10), "y")
    assert_same_bits(read("y.pb", tensor.SerializeToString(), None), X.reshape(6, 10))
    listed = onnx.helper.make_tensor("y", onnx.TensorProto.BFLOAT16, [2], [1.5, -2])
    assert as_uint(read("y.pb", listed.SerializeToString(), BF16)).tolist() == [0x3FC0, 0xC000]
    raw = onnx.TensorProto(data_type=listed.data_type, dims=[2], raw_data=b"\xc0\x3f\x00\xc0")
    assert as_uint(read("y.pb", raw.SerializeToString(), None)).tolist() == [0x3FC0, 0xC000]
    model = onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [], [tensor]))
    assert read("y.onnx", model.SerializeToString()).shape == (6, 10)
    with pytest.raises(InputError, match="cut short"):
        read("y.pb", tensor.SerializeToString()[:-9])
    tensor.dims[0] = 7
    with pytest.raises(InputError, match="does not fit"):
        read("y.pb", tensor.SerializeToString())
    tensor.data_location = onnx.TensorProto.EXTERNAL
    with pytest.raises(InputError, match="another file"):
        read("y.pb", tensor.SerializeToString())


class HasArray:
    def __array__(self, dtype=None, copy=None):
        return X


class HasDLPack:
    def __dlpack__(self, **options):
        return X.__dlpack__(**options)

    def __dlpack_device__(self):
        return X.__dlpack_device__()


class OnAGpu:
    def __array__(self, dtype=None, copy=None):
        raise TypeError("can't convert cuda:0 tensor")


def test_arrays_from_other_libraries_keep_their_bits_and_type():
    for obj in (HasArray(), HasDLPack(), list(X), array.array("f", X.tobytes())):
        assert_same_bits(as_array(obj, None), X)
        with pytest.raises(InputError, match="never cast"):
            as_array(obj, F16)


def test_python_numbers_round_once():
    assert as_array([[1, 0.1], [2, -3]], None).tolist() == [[1, np.float32(0.1)], [2, -3]]
    assert as_uint(as_array([1 + 2.0**-8 + 2.0**-40], BF16)).tolist() == [0x3F81]
    assert as_array([2**60 + 2**36 + 1], F32).tolist() == [2.0**60 + 2.0**37]
    assert as_array([True, 0], U8, accepts="truths").tolist() == [1, 0]


@pytest.mark.parametrize(
    ("obj", "fmt", "cause"),
    [
        ([[1.0], [1.0, 2.0]], F32, "unequal length"),
        (["1.0"], F32, "not a real number"),
        ([1.0, None], F32, "NoneType"),
        ([0.5], I32, "not a value of i32"),
        ([float("nan")], I32, "not a value of i32"),
        (np.ma.masked_invalid(X), F32, "masked"),
        (OnAGpu(), F32, "cuda:0.*Copy it to the CPU"),
    ],
)
def test_what_is_no_array(obj, fmt, cause):
    with pytest.raises(InputError, match=cause):
        as_array(obj, fmt)


def right(op, fmt, count=4000):
    (x,) = default_inputs(OPS[op], fmt, count=count)
    return x, refimpl.evaluate(op, x)


@pytest.mark.parametrize("op", ["tanh", "exp", "floor", "log"])
def test_misread_dumps_are_called_that(op):
    for fmt in WIDE_FLOATS:
        _, y = right(op, fmt)
        assert "byte-swapped" in misread_hint(fmt.from_bits(as_uint(y).byteswap()), y)
    for fmt, other in ((F16, BF16), (BF16, F16), (F32, F64), (F32, F16)):
        _, y = right(op, fmt)
        written = np.resize(narrow(widen(y), other).view(np.uint8), y.nbytes).view(fmt.dtype)
        assert f"read as {other}, not {fmt}" in misread_hint(written, y)
    _, y = right(op, F32)
    assert "--encoding bits" in misread_hint(as_uint(y).astype(np.float32), y)


def test_integers_and_floats_are_told_apart():
    _, y = right("abs", I32)
    assert "read as f32" in misread_hint(y.astype(np.float32).view(np.int32), y)
    y = np.arange(100, dtype=np.float32)
    assert "read as i32" in misread_hint(y.astype(np.int32).view(np.float32), y)


@pytest.mark.parametrize("fmt", [F16, BF16, F32, F64], ids=str)
@pytest.mark.parametrize("op", ["tanh", "exp", "floor", "sign", "cos", "square", "rsqrt"])
@pytest.mark.parametrize("count", [12, 1500])
@np.errstate(all="ignore")
def test_a_broken_kernel_is_never_called_misread(op, fmt, count):
    x, y = right(op, fmt, count)
    wide = widen(y)
    noise = np.random.default_rng(0).integers(0, 2**fmt.width, y.size, fmt.uint)
    broken = [x, y[::-1], np.roll(y, 1), poison(fmt, np.arange(y.size)), fmt.from_bits(noise)]
    wrong = [-wide, 2 * wide, wide / 2, 1.9 * wide, wide + 1, wide * wide, 0 * wide, wide**0]
    wrong += [widen(narrow(wide, narrower)) for narrower in (F16, BF16, F32)]
    for values in [*broken, *(narrow(each, fmt) for each in wrong)]:
        assert misread_hint(values, y) is None


@pytest.mark.parametrize(
    ("found", "cause"),
    [
        (0, "is empty"),
        (99, "too short.*cut off"),
        (101, "too long.*header"),
        (200, r"twice the size.*another type \(f64\)"),
        (50, r"half the size.*another type \(f16 or bf16 or i16\)"),
    ],
)
def test_a_wrong_length_names_its_cause(found, cause):
    with pytest.raises(InputError, match=cause):
        raise wrong_length("y.bin", found, 100, F32)
