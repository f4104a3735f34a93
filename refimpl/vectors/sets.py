"""Vector sets: building one from a model, saving it and loading it."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from refimpl.arithmetic import BLOCK, flat_slice
from refimpl.bits import Array, as_uint
from refimpl.errors import InputError
from refimpl.files import PathLike, explained, file_sha256
from refimpl.float_mode import in_default_mode
from refimpl.input_ranges import parse_range
from refimpl.layout import Layout, poison
from refimpl.models.base import Model, Setting, Span, run_block
from refimpl.ops import Call
from refimpl.vectors import manifest
from refimpl.vectors.buffers import default_buffers, given_buffers, is_whole_buffer
from refimpl.vectors.folders import member, staged_set
from refimpl.vectors.inputs import Arrangement, allocate
from refimpl.vectors.manifest import Description, Recipe, SetSetting
from refimpl.vectors.raw_files import map_raw, write_raw
from refimpl.vectors.sequence import RECIPE_VERSION

_Feed = Callable[[int, int], list[Array]]  # each operand's elements from a start up to a stop


@dataclass(frozen=True, eq=False, kw_only=True)
class VectorSet(Description):
    """Inputs and a model's outputs, as whole 1-D buffers; `layout.view` gives their elements."""

    inputs: tuple[Array, ...]
    expected: Array

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.inputs) != self.op.arity:
            raise InputError(f"{self.op.name} takes {self.op.arity} inputs, not {len(self.inputs)}")
        files = zip(self.files().items(), self.layouts(), self.buffers(), strict=True)
        for (name, fmt), layout, buffer in files:
            if buffer.dtype != fmt.dtype or buffer.shape != (layout.size,):
                raise InputError(
                    f"{name} must be {layout.size} {fmt} values in one dimension, "
                    f"not {buffer.dtype} of shape {buffer.shape}"
                )

    def __repr__(self) -> str:
        return f"VectorSet({self.op.name}, {self.storage}, {self.model}, shape={self.layout.shape})"

    def buffers(self) -> tuple[Array, ...]:
        """The contents of `files()`, in the same order."""
        return (*self.inputs, self.expected)


def build_set(
    call: Call,
    model: Model,
    setting: Setting,
    *,
    rules: Sequence[str],
    inputs: Sequence[Array] | None = None,
    layout: Layout | None = None,
    count: int | None = None,
    seed: int = 0,
    range: str | None = None,
    source_sha256: str | None = None,
    path: PathLike | None = None,
    force: bool = False,
) -> VectorSet:
    """Run a model over the default inputs, or over `inputs`. With `path`, stream it to disk.

    Given inputs have the call's types. Each is the elements or the whole buffer of its own layout;
    with no layout, they have one shape and keep it.
    """
    model.require(call)
    within = None if range is None else parse_range(range, call.storage)
    if inputs is None:
        arrangement = Arrangement(
            call, count=count, seed=seed, model=model, layout=layout, within=within
        )
        layout, recipe = arrangement.layout, Recipe(RECIPE_VERSION, arrangement.seed)
    elif count is not None:
        raise InputError("count chooses among the default inputs, so it cannot go with given ones")
    else:
        layout, recipe = layout or Layout(inputs[0].shape or (1,)), None
    about = Description(
        op=call.op.generic,
        storage=call.storage,
        model=model.name,
        setting=SetSetting(
            setting.arithmetic, setting.builtins, call.compute if call.converts else None
        ),
        layout=layout,
        rules=tuple(rules),
        recipe=recipe,
        source_sha256=source_sha256,
        params=call.params,
        out_dtype=call.output if call.has_own_output else None,
        range=range,
    )
    if layout.operands:
        own = (
            default_buffers(call, arrangement) if inputs is None else given_buffers(inputs, layout)
        )
        vectors = _from_buffers(about, model, own)
        if path is not None:
            save_set(vectors, path, force=force)
        return vectors
    feed = arrangement.block if inputs is None else _feed(_elements(inputs, layout))
    blocks = _blocks(about, model, feed)
    if path is None:
        return _with_buffers(about, _in_memory(about, blocks))
    with staged_set(path, about, force=force) as stage:
        _stream(stage, about, blocks)
    return _mapped(Path(path), about)


@in_default_mode
def save_set(vectors: VectorSet, path: PathLike, *, force: bool = False) -> None:
    """Write a set as a folder. Only `force` replaces one, and it leaves other files alone."""
    if not isinstance(vectors, VectorSet):
        raise InputError(
            f"save_set takes a VectorSet and then a path, not {type(vectors).__name__}"
        )
    with staged_set(path, vectors, force=force) as stage:
        _write(stage, vectors, [vectors.buffers()])


@in_default_mode
def load_set(path: PathLike) -> VectorSet:
    """Open a set's folder, having checked its manifest, sizes and hashes."""
    folder = Path(path)
    if folder.name == manifest.NAME and os.path.isfile(folder):  # noqa: PTH113 (never raises)
        folder = folder.parent
    with explained("read", folder):
        about, hashes = manifest.read(member(folder, manifest.NAME).parent)
    for (name, fmt), layout in zip(about.files().items(), about.layouts(), strict=True):
        file = member(folder, name)
        with explained("read", file):
            found, needed = file.stat().st_size, layout.size * fmt.size
            if found != needed:
                raise InputError(
                    f"{file} has {found:,} bytes, but the manifest's {layout.size:,} {fmt} "
                    f"values take {needed:,}, so its hash cannot match; the set is damaged"
                )
            if file_sha256(file) != hashes[name]:
                raise InputError(
                    f"{file} does not match its SHA-256 hash in the manifest: it was changed or "
                    "damaged. Copy or generate the set again"
                )
    return _mapped(folder, about)


def _elements(inputs: Sequence[Array], layout: Layout) -> list[Array]:
    return [
        layout.view(x.reshape(-1)) if is_whole_buffer(x, layout) and not layout.is_dense else x
        for x in inputs
    ]


def _feed(elements: Sequence[Array]) -> _Feed:
    return lambda start, stop: [flat_slice(np.atleast_1d(x), start, stop) for x in elements]


def _from_buffers(about: Description, model: Model, inputs: Sequence[Array]) -> VectorSet:
    """Operands with layouts of their own cannot be written in step with the output."""
    blocks = _blocks(about, model, _feed(about.layout.views(inputs)))
    expected = np.concatenate([block[-1] for block in blocks])
    return _with_buffers(about, [*inputs, about.layout.embed(expected, about.output)])


def _blocks(about: Description, model: Model, source: _Feed) -> Iterator[list[Array]]:
    """Consecutive elements of every buffer, in the order of `files()`."""
    layout, call = about.layout, about.call
    for start in range(0, layout.count, BLOCK):
        stop = min(start + BLOCK, layout.count)
        operands, span = source(start, stop), Span(start, stop - start, layout.row)
        yield [*operands, run_block(model, call, operands, about.setting, span)]


def _poison_blocks(about: Description) -> Iterator[list[Array]]:
    for start in range(0, about.layout.size, BLOCK):
        positions = np.arange(start, min(start + BLOCK, about.layout.size))
        yield [poison(fmt, positions) for fmt in about.files().values()]


def _in_memory(about: Description, blocks: Iterable[list[Array]]) -> list[Array]:
    layout = about.layout
    buffers = [allocate(layout.size, fmt) for fmt in about.files().values()]
    bits = [as_uint(buffer) for buffer in buffers]
    if not layout.is_dense:
        _scatter(bits, Layout([layout.size]), _poison_blocks(about))
    _scatter(bits, layout, blocks)
    return buffers


def _write(stage: Path, about: Description, blocks: Iterable[Sequence[Array]]) -> None:
    with ExitStack() as stack:
        streams = [stack.enter_context((stage / name).open("xb")) for name in about.files()]
        for block in blocks:
            for stream, values in zip(streams, block, strict=True):
                write_raw(stream, values)


def _stream(stage: Path, about: Description, blocks: Iterable[list[Array]]) -> None:
    dense = about.layout.is_dense
    _write(stage, about, blocks if dense else _poison_blocks(about))
    if not dense:
        # Strides may come in any order, so the elements go into the poison through a mapping.
        maps = [
            np.memmap(stage / name, fmt.uint.newbyteorder("<"), mode="r+")
            for name, fmt in about.files().items()
        ]
        _scatter(maps, about.layout, blocks)
        for mapped in maps:
            mapped.flush()


def _scatter(buffers: Sequence[Array], layout: Layout, blocks: Iterable[list[Array]]) -> None:
    start = 0
    for block in blocks:
        stop = start + block[0].size
        places = slice(start, stop) if layout.is_dense else layout.positions(np.arange(start, stop))
        for buffer, values in zip(buffers, block, strict=True):
            buffer[places] = as_uint(values)
        start = stop


def _mapped(folder: Path, about: Description) -> VectorSet:
    with explained("read", folder):
        buffers = [map_raw(member(folder, name), fmt) for name, fmt in about.files().items()]
    return _with_buffers(about, buffers)


def _with_buffers(about: Description, buffers: list[Array]) -> VectorSet:
    described = {field.name: getattr(about, field.name) for field in fields(Description)}
    return VectorSet(**described, inputs=tuple(buffers[:-1]), expected=buffers[-1])
