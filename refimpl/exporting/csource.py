"""A table as a C header, with a runner that makes a dump on a machine that has only C."""

import math
import re
from collections.abc import Iterable, Iterator
from importlib import resources
from pathlib import Path
from string import Template

import numpy as np

from refimpl.arithmetic import BLOCK
from refimpl.bits import Array, as_uint
from refimpl.errors import InputError
from refimpl.exporting.calls import RunnerCall, usual_call
from refimpl.exporting.table import ANY_NAN, LEGEND, PADDING, UNJUDGED, Table
from refimpl.files import atomic_file, explained
from refimpl.formats import Format
from refimpl.layout import Layout, poison
from refimpl.ops.parameters import Value

_MARK = "/* Written by refimpl export."
_PER_LINE = 8


def check_target(path: Path, prefix: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,30}", prefix):
        raise InputError(f"the prefix must be a C identifier that starts with a letter: {prefix!r}")
    if path.suffix not in (".h", ".c") and path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file; give a folder, or a name that ends in .h")
    for file in _files(path):
        if file.is_file() and file.stat().st_size:
            with file.open("rb") as stream:
                if stream.read(len(_MARK)) != _MARK.encode():
                    raise InputError(f"{file} exists and is not an export; choose another path")


def write_c(table: Table, path: Path, prefix: str, call: RunnerCall | None) -> list[Path]:
    header, runner = _files(path)
    vectors, layout = table.vectors, table.vectors.layout
    fmt, arity = vectors.output, len(vectors.inputs)
    call = call or usual_call(arity)
    fields = {
        "heading": f"{_MARK}\n * {table.about()}",
        "legend": "\n * ".join(LEGEND),
        "name": prefix,
        "NAME": prefix.upper(),
        "format": table.format,
        "any_nan": ANY_NAN,
        "unjudged": UNJUDGED,
        "padding": PADDING,
        "ranges": len(table.low),
        "inputs": len(vectors.inputs),
        "size": layout.size,
        "offset": layout.offset,
        "axes": len(layout.shape),
        "shape": _listed(layout.shape),
        "strides": _listed(layout.strides),
        "in_place": int(layout.in_place),
        "input_type": _c_type(vectors.storage),
        "output_type": _c_type(fmt),
        "output_bits": f"uint{fmt.width}_t",
        "rank": _rank(fmt),
        "is_nan": f"(bits & {fmt.magnitude_mask:#x}u) > {fmt.last_bits:#x}u"
        if fmt.is_float
        else "0",
        "poison": _poison(fmt),
        "definitions": "".join(f"{line}\n" for line in _definitions(table, prefix.upper())),
        "parameters": call.parameters,
        "statements": call.statements,
        "is_whole": int(call.is_whole),
        "input_sizes": _listed(each.size for each in vectors.inputs),
        "buffers": 4 * arity + 4,  # at most four for each input, and four for the output
        **_loading(layout, call),
    }
    top, bottom = _template("vectors.h.in").safe_substitute(fields).split("$arrays\n")
    with explained("write", path), atomic_file(header) as first, atomic_file(runner) as second:
        first.write(top.encode())
        first.writelines(text.encode() for text in _arrays(table, prefix))
        first.write(bottom.encode())
        second.write(_template("runner.c.in").substitute(fields).encode())
    return [header, runner]


def _files(path: Path) -> tuple[Path, Path]:
    """The header and the runner."""
    if path.suffix == ".h":
        return path, path.with_name(f"{path.stem}_runner.c")
    if path.suffix == ".c":
        return path.with_suffix(".h"), path
    return path / "vectors.h", path / "runner.c"


def _template(name: str) -> Template:
    return Template(resources.files(__package__).joinpath(name).read_text(encoding="utf-8"))


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def _c_type(fmt: Format) -> str:
    """C99 has no float of under 32 bits, so those go as bit patterns."""
    if fmt.is_float and fmt.size >= 4:
        return "float" if fmt.size == 4 else "double"
    return f"int{fmt.width}_t" if fmt.dtype.kind == "i" else f"uint{fmt.width}_t"


def _broadcast_strides(own: Layout, axes: int) -> str:
    """As an initialiser, with a stride for each of the output's axes."""
    strides = [stride * (n > 1) for stride, n in zip(own.strides, own.shape, strict=True)]
    return f"{{{_listed([0] * (axes - len(strides)) + strides)}}}"


def _loading(layout: Layout, call: RunnerCall) -> dict[str, str]:
    """The runner's fields that depend on whether the inputs have layouts of their own."""
    if not layout.operands or call.is_whole:
        return {"spread": "", "loaded": "values"}
    spread = _template("spread.c.in").substitute(
        offsets=_listed(own.offset for own in layout.operands),
        strides=_listed(_broadcast_strides(own, len(layout.shape)) for own in layout.operands),
    )
    return {"spread": spread, "loaded": "spread(values, number)"}


def _definitions(table: Table, prefix: str) -> Iterator[str]:
    """The op's parameters, and the layouts of inputs that have their own."""
    layout, params = table.vectors.layout, table.vectors.call.params
    if any(isinstance(value, float) and math.isinf(value) for _, value in params):
        yield "#include <math.h>"
    for name, value in params:
        if name.isascii():  # C99 has no portable way to spell any other
            yield f"#define {prefix}_PARAM_{name} {_constant(value)}"
    for number, own in enumerate(layout.operands):
        name = f"#define {prefix}_OPERAND{number}"
        yield f"{name}_SIZE {own.size}"
        yield f"{name}_OFFSET {own.offset}"
        yield f"{name}_STRIDES {_broadcast_strides(own, len(layout.shape))} /* 0 repeats it */"


def _constant(value: Value) -> str:
    if isinstance(value, str):
        return f'"{value}"'  # one of the op's own words
    if isinstance(value, float):
        return f"({value.hex().replace('inf', 'HUGE_VAL')})"
    return f"({value:d})"


def _rank(fmt: Format) -> str:
    """`Format.rank` as a C expression of `bits`."""
    sign = f"{fmt.sign_mask:#x}u"
    if fmt.is_float:
        return f"bits ^ ((bits & {sign}) ? {(1 << fmt.width) - 1:#x}u : {sign})"
    return f"bits ^ {sign}" if fmt.dtype.kind == "i" else "bits"


def _poison(fmt: Format) -> str:
    """`layout.poison` as a C expression of `place`: fixed bits over a masked progression."""
    samples = as_uint(poison(fmt, np.arange(256) * 0x1_0001_0001))
    fixed = int(np.bitwise_and.reduce(samples))
    mask = (1 << (int(np.bitwise_or.reduce(samples)) ^ fixed).bit_length()) - 1
    first, second = as_uint(poison(fmt, np.arange(2))).tolist()
    step = (second - first) & mask
    return f"{fixed & ~mask:#x}u | ((place * {step:#x}u + {first & mask:#x}u) & {mask:#x}u)"


def _arrays(table: Table, prefix: str) -> Iterator[str]:
    size, ranges = f"[{prefix.upper()}_SIZE]", f"[{prefix.upper()}_RANGES]"
    operands = table.operands()
    for name, bits in (table.columns() | operands).items():
        if not name.startswith(("low", "high")):
            length = f"[{prefix.upper()}_{name.upper()}_SIZE]" if name in operands else size
            yield f"static const uint{8 * bits.itemsize}_t {prefix}_{name}{length} = {{\n"
            yield from _initialiser(bits)
            yield "};\n\n"
    for name, columns in (("low", table.low), ("high", table.high)):
        yield f"static const uint{8 * columns[0].itemsize}_t {prefix}_{name}{ranges}{size} = {{{{\n"
        for number, column in enumerate(columns):
            yield "}, {\n" if number else ""
            yield from _initialiser(column)
        yield "}};\n\n"


def _initialiser(bits: Array) -> Iterator[str]:
    form = f"0x%0{2 * bits.itemsize}x,"
    for start in range(0, bits.size, BLOCK):
        words = [form % word for word in bits[start : start + BLOCK].tolist()]
        for at in range(0, len(words), _PER_LINE):
            yield f"    {' '.join(words[at : at + _PER_LINE])}\n"
