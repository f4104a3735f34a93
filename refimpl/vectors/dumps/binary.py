"""Raw, .npy and .npz dumps."""

import io
import math
import re
import tempfile
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib import format as npy

from refimpl.bits import Array, native
from refimpl.formats import F8E5M2, F32
from refimpl.vectors.dumps.request import Dump, Request
from refimpl.vectors.raw_files import CHUNK

NPY_MAGIC = b"\x93NUMPY"

# Of ml_dtypes' types, e5m2 alone calls itself a float. NumPy saves that, but cannot read it back.
_BYTE_FLOAT = re.compile(rb"(?<='descr': ')[<>|]f1(?=')")
_MAX_HEADER_BYTES = 10_000
_MAX_COPIED_BYTES = 64 << 20


def read_raw(request: Request, data: Array) -> Dump:
    fmt = request.fmt or F32
    if data.size % fmt.size:
        raise request.error(
            f"{data.size:,} bytes are not a whole number of {fmt.size}-byte {fmt} values: "
            "the dump is cut short, has extra bytes, or is of another type"
        )
    stored = fmt.uint.newbyteorder(">" if request.byte_order == "big" else "<")
    return Dump(_in_host_order(data.view(stored)).view(fmt.dtype), is_bytes=True)


def read_npy(request: Request, data: Array) -> Dump:
    stream = io.BytesIO(data[: 2 * _MAX_HEADER_BYTES].tobytes())
    header = _header(request, stream, data.size)
    return Dump(_shaped(request, data[stream.tell() :], *header))


def read_npz(request: Request, data: Array) -> Dump:
    source = request.path if request.path.is_file() else io.BytesIO(data.data)
    try:
        with zipfile.ZipFile(source) as archive:
            members = [each for each in archive.infolist() if each.filename.endswith(".npy")]
            if not members:
                raise request.error("the archive holds no .npy arrays")
            names = [member.filename.removesuffix(".npy") for member in members]
            chosen = request.choose("array", names)
            member = members[chosen]
            request.limit("a decompressed array", member.file_size)
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise request.error("the archive uses a compression that NumPy never writes")
            with archive.open(member) as packed:
                start = io.BytesIO(packed.read(2 * _MAX_HEADER_BYTES))
                header = _header(request, start, member.file_size)
                size = member.file_size - packed.seek(start.tell())
                body = _gathered(iter(lambda: packed.read(CHUNK), b""), size)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError) as error:
        raise request.error(f"not a readable .npz archive ({error})") from None
    if body.size != size:
        raise request.error(f"the archive claims {size:,} bytes of data, but has {body.size:,}")
    if len(names) > 1:
        request.note(f"took the array {names[chosen]!r}")
    return Dump(_shaped(request, body, *header), column=names[chosen])


def _header(
    request: Request, stream: io.BytesIO, size: int
) -> tuple[tuple[int, ...], Any, np.dtype[Any]]:
    """The shape, order and type of an .npy file of `size` bytes, checked against that size."""
    if not stream.getvalue().startswith(NPY_MAGIC):
        raise request.error("not a NumPy array file; if it is raw data, name it .bin")
    if byte_float := _BYTE_FLOAT.search(stream.getvalue(), endpos=64):
        stream.getbuffer()[slice(*byte_float.span())] = b"|V1"
    try:
        version = npy.read_magic(stream)
        if version not in ((1, 0), (2, 0), (3, 0)):
            raise ValueError(f"unknown format version {version[0]}.{version[1]}")
        read = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
        with warnings.catch_warnings(action="ignore"):
            shape, fortran, dtype = read(stream)
    except (ValueError, TypeError, SyntaxError, RecursionError, tokenize.TokenError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise request.error(f"the .npy header is damaged ({reason})") from None
    if dtype.hasobject:
        raise request.error("it holds pickled Python objects, which are never loaded")
    if dtype.subdtype or dtype.itemsize == 0 or len(shape) > 32 or any(n < 0 for n in shape):
        raise request.error(f"the .npy header is damaged (shape {shape} of {dtype})")
    claimed, found = math.prod(shape) * dtype.itemsize, size - stream.tell()
    if claimed != found:
        cause = "the file is cut short" if found < claimed else "something was appended"
        raise request.error(
            f"the header claims {claimed:,} bytes of data, but there are {found:,}: {cause}"
        )
    if claimed == 0:
        raise request.error("the array is empty")
    return shape, "F" if fortran else "C", F8E5M2.dtype if byte_float else dtype


def _shaped(
    request: Request, data: Array, shape: tuple[int, ...], order: Any, dtype: np.dtype[Any]
) -> Array:
    values = _in_host_order(data.view(dtype)).reshape(shape, order=order)
    return request.typed(values)


def _in_host_order(values: Array) -> Array:
    if values.dtype.isnative:
        return values
    blocks = (native(values[at : at + CHUNK]).tobytes() for at in range(0, values.size, CHUNK))
    return _gathered(blocks, values.nbytes).view(values.dtype.newbyteorder("="))


def _gathered(blocks: Iterable[bytes], size: int) -> Array:
    """Bytes in memory or, if there are many, mapped from a file that has no name."""
    if size <= _MAX_COPIED_BYTES:
        return np.frombuffer(b"".join(blocks), np.uint8)
    with tempfile.TemporaryFile() as spill:
        spill.writelines(blocks)
        spill.flush()
        if spill.tell() == 0:
            return np.empty(0, np.uint8)
        return np.asarray(np.memmap(spill, np.uint8, mode="r"))
