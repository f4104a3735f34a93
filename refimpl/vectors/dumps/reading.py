"""Finding out what kind of file a dump is, and writing one."""

import re
import stat
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from refimpl.bits import ML_DTYPES, Array, as_uint, native
from refimpl.errors import InputError
from refimpl.files import PathLike, atomic_file, explained
from refimpl.formats import Format
from refimpl.vectors.dumps import binary
from refimpl.vectors.dumps.characters import decode, looks_like_text
from refimpl.vectors.dumps.request import JSON_SUFFIXES, MAX_TEXT_BYTES, Dump, Request
from refimpl.vectors.dumps.safetensors import read_safetensors
from refimpl.vectors.dumps.tensorproto import read_tensorproto
from refimpl.vectors.raw_files import CHUNK, write_raw

_KINDS = {
    **dict.fromkeys((".bin", ".raw"), "raw"),
    **dict.fromkeys((".txt", ".csv", ".tsv", ".log", ".hex", ".mem", ".memh"), "text"),
    **dict.fromkeys(JSON_SUFFIXES, "text"),
    **dict.fromkeys((".pb", ".onnx"), "protobuf"),
    **dict.fromkeys((".gz", ".xz", ".bz2", ".zst", ".xlsx", ".xls", ".ods"), "unread"),
    **dict.fromkeys((".pt", ".pth", ".pkl", ".pickle", ".h5", ".mat"), "unread"),
    ".npy": "npy",
    ".npz": "npz",
    ".safetensors": "safetensors",
}
_START = 4096  # bytes that decide what kind of file it is
_MAPPED_FROM = 16 << 20  # bytes


def _read_text(request: Request, data: Array) -> Dump:
    from refimpl.vectors.dumps.text import read_text  # its patterns are slow to compile

    request.limit("a text file", data.size, MAX_TEXT_BYTES)
    # Copying from a mapping would hold the file in memory twice.
    read = request.path.read_bytes if isinstance(data.base, np.memmap) else data.tobytes
    return read_text(request, decode(request, read()))


_NUMBERS_AS_TEXT = re.compile(rb"(?=.*[0-9][\s,;])[-+.,;#()\w\s]{16,}", re.DOTALL)
_READERS = {
    "raw": binary.read_raw,
    "npy": binary.read_npy,
    "npz": binary.read_npz,
    "protobuf": read_tensorproto,
    "safetensors": read_safetensors,
    "text": _read_text,
}


def read_dump(path: PathLike, fmt: Format | None, **options: Any) -> Dump:
    """Read a file of values of `fmt`; if that is None, of the file's own type, or else f32.

    The options are the other fields of a `Request`.
    """
    request = Request(Path(path), fmt, **options)
    with explained("read", path):
        data = _contents(request)
        dump = _READERS[_kind(request, data[:_START].tobytes())](request, data)
    if request.byte_order == "big" and not dump.is_bytes:
        note = f"{path}: only a dump of bytes takes a byte order, so this one was read as it is."
        request.notes.append(note)
    return replace(dump, notes=tuple(request.notes))


def write_dump(path: PathLike, values: Array) -> None:
    """Write .npy if that is the suffix, and otherwise raw little-endian.

    A type that NumPy lacks is saved as unsigned bit patterns.
    """
    check_writable(path)
    values = native(values)
    with atomic_file(path) as stream:
        if Path(path).suffix.lower() == ".npy":
            dtype = (
                as_uint(values).dtype if values.dtype.name in ML_DTYPES.values() else values.dtype
            )
            header = {"descr": dtype.newbyteorder("<").str, "fortran_order": False}
            npy.write_array_header_1_0(stream, {**header, "shape": values.shape})
        write_raw(stream, values)


def check_writable(path: PathLike) -> None:
    """Refuse a name under which `write_dump`'s bytes would be taken for something else."""
    suffix = Path(path).suffix.lower()
    if _KINDS.get(suffix, "raw") not in ("raw", "npy"):
        raise InputError(f"cannot write {path}: outputs are saved as .bin or .npy, not {suffix}")


def _contents(request: Request) -> Array:
    status = request.path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise request.error("this is a folder, but a dump is a file")
    # A mapping changes when its file is overwritten, so only large files are worth one.
    if stat.S_ISREG(status.st_mode) and status.st_size > _MAPPED_FROM:
        return np.asarray(np.memmap(request.path, np.uint8, mode="r"))
    data = bytearray()
    with request.path.open("rb") as stream:
        while block := stream.read(CHUNK):
            data += block
            request.limit("a stream", len(data))
    if not data:
        raise request.error("the file is empty")
    return np.frombuffer(data, np.uint8)


def _kind(request: Request, start: bytes) -> str:
    suffix = request.path.suffix.lower()
    named = _KINDS.get(suffix)
    if named in ("npy", "npz", "protobuf") and not start.startswith(binary.NPY_MAGIC):
        if start.startswith(b"\x80") and named != "protobuf":
            raise request.error("it holds pickled Python objects, which are never loaded")
        return "npz" if start.startswith(b"PK\3\4") else named
    if start.startswith(binary.NPY_MAGIC):
        return "npy"
    # One flag serves every file of a command, so it leaves alone what is plainly text.
    if request.encoding == "raw" and not (named == "text" and looks_like_text(start)):
        return "raw"
    if named == "unread":
        raise request.error(f"{suffix} files are not read; unpack it, or save .npy, .bin or .csv")
    if start.startswith(b"PK\3\4") and b".npy" in start:
        return "npz"
    if start.startswith(b"version https://git-lfs"):
        raise request.error("this is a Git LFS pointer, not the data; run git lfs pull")
    if named == "raw":
        if request.encoding in (None, "exact") and _NUMBERS_AS_TEXT.fullmatch(start):
            raise request.error(
                "it is named as raw data but looks like text. Name it .txt, or pass --encoding raw"
            )
        return "text" if _NUMBERS_AS_TEXT.fullmatch(start) else "raw"
    return named or ("text" if looks_like_text(start) else "raw")
