"""Loads and stores, with every access checked against the segment that its pointer came from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from refimpl.bits import Array
from refimpl.ir.evaluators.numpy.faults import Faults
from refimpl.ir.routine import (
    BOOL,
    SEGMENT_SHIFT,
    DType,
    Segment,
    Site,
    address_of,
    locate,
    round_up,
    unsigned,
)

_EVERY_LANE = slice(None)
_UNSET = 0xFF


@dataclass
class _Space:
    """A segment's bytes. A private one has a row of `stride` bytes for each lane."""

    name: str
    size: int
    data: Array
    stride: int = 0
    unset: Array | None = None  # beside private data: which bytes were never initialised
    is_input: bool = False
    origin: int = 0  # the offset of the first byte that is there


@dataclass(frozen=True)
class _Access:
    """Some of the lanes, all within one space. `index` counts units of `size` if `aligned`."""

    space: _Space
    chosen: Array | slice
    index: Array
    size: int
    aligned: bool
    inside: int | None = None  # how many of its bytes are there, if it reaches past the end

    def read(self, data: Array) -> Array:
        if self.aligned:
            return np.asarray(self._units(data).take(self.index))
        parts = np.zeros((self.index.size, self.size), np.uint8)
        parts[:, : self.inside] = data[self._bytes()]
        return parts.view(unsigned(self.size)).reshape(self.index.shape)

    def write(self, data: Array, bits: Array) -> None:
        index = self.index
        if bits.ndim > index.ndim:
            bits = bits[-1]  # every lane writes to one place
        if self.aligned:
            self._units(data)[index] = bits
        else:
            spread = np.broadcast_to(bits, index.shape).reshape(-1, 1).copy()
            data[self._bytes()] = spread.view(np.uint8)[:, : self.inside]

    def _units(self, data: Array) -> Array:
        return data[: data.size - data.size % self.size].view(unsigned(self.size))

    def _bytes(self) -> Array:
        return self.index.reshape(-1, 1) + np.arange(self.inside or self.size)


def private_bytes(segments: Mapping[int, Segment]) -> int:
    return sum(round_up(segment.size, 8) for segment in segments.values() if segment.is_private)


class Memory:
    """Everything that one block of invocations can address. Lanes count from `first`."""

    def __init__(
        self,
        segments: Mapping[int, Segment],
        buffers: Mapping[int | str, Array],
        origins: Mapping[int | str, int],
        first: int,
        count: int,
        faults: Faults,
    ) -> None:
        self._first, self._faults = first, faults
        self._spaces: dict[int, _Space] = {}
        for number, segment in segments.items():
            if segment.key is not None:
                data = buffers.get(segment.key, np.zeros(0, np.uint8))
                space = self._spaces[number] = _Space(segment.name, data.size, data)
                space.is_input, space.origin = (
                    isinstance(segment.key, int),
                    origins.get(segment.key, 0),
                )
            elif segment.data is not None:
                data = segment.data.view()
                data.flags.writeable = False
                self._spaces[number] = _Space(segment.name, segment.size, data)
            else:
                stride = round_up(segment.size, 8)
                data, unset = np.zeros((2, count * stride), np.uint8)
                self._spaces[number] = _Space(segment.name, segment.size, data, stride, unset)

    def length(self, address: Array) -> Array:
        segment, offset = locate(int(address.flat[0]))
        space = self._spaces.get(segment)
        size = space.origin + space.size if space else 0
        return np.asarray(min(max(size - offset, 0), size), np.uint64)

    def forget(self, address: Array, lanes: Array) -> None:
        space = self._spaces[locate(int(address))[0]]
        if space.unset is not None and space.stride:
            space.unset.reshape(-1, space.stride)[lanes] = _UNSET

    def window(self, address: int, stride: int, count: int, dtype: DType) -> Array | None:
        """Evenly spaced elements of a buffer as a view, if they are all in bounds and aligned."""
        segment, offset = locate(address)
        space, size = self._spaces.get(segment), dtype.itemsize
        if space is None or space.unset is not None or dtype == BOOL:
            return None
        start = offset - space.origin
        stop = start + stride * (count - 1) + size
        if start < 0 or stop > space.size or start % size or stride % size:
            return None
        return space.data[start:stop].view(dtype)[:: stride // size]

    def load(self, address: Array, dtype: DType, lanes: Array, site: Site) -> Array:
        """What cannot be read is zero."""
        accesses = self._accesses(address, dtype.itemsize, lanes, site, "reads")
        bits = _gathered([(a, a.read(a.space.data)) for a in accesses], dtype.itemsize, lanes)
        return bits != 0 if dtype == BOOL else bits.view(dtype)

    def is_unset(self, address: Array, size: int, lanes: Array) -> Array:
        accesses = self._accesses(address, size, lanes)
        parts = [(a, a.read(a.space.unset)) for a in accesses if a.space.unset is not None]
        return np.asarray(_gathered(parts, size, lanes) != 0)

    def store(self, address: Array, value: Array, lanes: Array, site: Site) -> None:
        bits = np.asarray(value).view(unsigned(value.itemsize))
        for access in self._accesses(address, bits.itemsize, lanes, site, "writes"):
            space = access.space
            if not space.data.flags.writeable:
                kind = "input-modified" if space.is_input else "read-only"
                what = "an input" if space.is_input else "constant"
                self._report(
                    kind, site, lanes[access.chosen], f"writes to {space.name}, which is {what}"
                )
                continue
            access.write(space.data, bits[access.chosen] if bits.ndim else bits)
            if space.unset is not None:
                access.write(space.unset, np.zeros((), bits.dtype))

    def mark_unset(
        self, address: Array, unset: Array, size: int, lanes: Array, site: Site, padding: bool
    ) -> None:
        """Record that a value just stored was uninitialised, which in a buffer is a fault."""
        if not unset.any():
            return
        if unset.ndim:
            lanes, address = lanes[unset], address[unset] if address.ndim else address
        for access in self._accesses(address, size, lanes):
            if access.space.unset is not None:
                access.write(access.space.unset, np.asarray(~np.zeros((), unsigned(size))))
            elif not padding:
                wording = f"stores a value that was never initialised to {access.space.name}"
                self._report("uninitialised", site, lanes[access.chosen], wording)

    def _report(self, kind: str, site: Site, lanes: Array, wording: str, detail: str = "") -> None:
        self._faults.add(kind, site, lanes + self._first, wording, detail)

    def _accesses(
        self, address: Array, size: int, lanes: Array, site: Site | None = None, verb: str = ""
    ) -> Iterator[_Access]:
        """The lanes that are in bounds, by segment. With a `site`, the others are reported."""
        segment, _ = locate(int(address.flat[0]))
        if space := self._spaces.get(segment):
            offset = np.asarray(address - np.uint64(address_of(segment) + space.origin))
            # Before the start, an unsigned offset is huge, so one maximum checks both ends.
            if int(offset.max()) + size <= space.size:
                yield _access(space, _EVERY_LANE, offset.view(np.int64), size, lanes)
                return
        address = np.broadcast_to(address, lanes.shape)
        segments = (address >> SEGMENT_SHIFT).astype(np.int64) - 1
        known = np.isin(segments, list(self._spaces))
        if site is not None:
            is_null = segments == -1
            for kind, strays in (("null", is_null), ("wild", ~known & ~is_null)):
                self._report(
                    "out-of-bounds", site, lanes[strays], f"{verb} through a {kind} pointer"
                )
        for segment in np.unique(segments[known]).tolist():
            space = self._spaces[segment]
            offset = (address - np.uint64(address_of(segment) + space.origin)).view(np.int64)
            here, inside = segments == segment, (offset >= 0) & (offset <= space.size - size)
            stray, chosen = np.flatnonzero(here & ~inside), np.flatnonzero(here & inside)
            if site is not None and stray.size:
                at, end = space.origin + int(offset[stray[0]]), space.origin + space.size
                detail = f": {size} bytes at offset {at:,}, of {end:,}"
                wording = f"{verb} outside {space.name}"
                self._report("out-of-bounds", site, lanes[stray], wording, detail)
            if chosen.size:
                yield _access(space, chosen, offset[chosen], size, lanes[chosen])
            # As on a device, a pair of halves that is half in bounds still does its first element.
            for left in range(1, min(size, space.size + 1)) if space.unset is None else ():
                if (cut := stray[offset[stray] == space.size - left]).size:
                    yield _Access(space, cut, offset[cut], size, aligned=False, inside=left)


def _access(
    space: _Space, chosen: Array | slice, offset: Array, size: int, lanes: Array
) -> _Access:
    aligned = not np.bitwise_or.reduce(offset, axis=None) % size
    if space.stride:
        offset = offset + lanes * space.stride
    index = offset >> (size.bit_length() - 1) if aligned else offset
    return _Access(space, chosen, np.asarray(index), size, aligned)


def _gathered(parts: list[tuple[_Access, Array]], size: int, lanes: Array) -> Array:
    if not parts:
        return np.zeros((), unsigned(size))
    if parts[0][0].chosen is _EVERY_LANE:
        return parts[0][1]
    bits = np.zeros(lanes.size, unsigned(size))
    for access, part in parts:
        bits[access.chosen] = part
    return bits
