"""The layout flags as the library's `layout`."""

from pathlib import Path
from typing import Any

from refimpl.api.operands import is_path, read_values
from refimpl.api.options import ReadOptions, listed, parse
from refimpl.errors import InputError
from refimpl.formats import format_of
from refimpl.layout import Layout
from refimpl.models.ncnn import blob_layout

_PER_BUFFER = ("shape", "strides", "offset")


def layouts(flags: dict[str, Any], options: dict[str, Any]) -> Any:
    """One layout, or if a flag names a buffer, one for each name and "*" for the others."""
    plain = {name: value for name, value in flags.items() if name not in _PER_BUFFER}
    named: dict[str, dict[str, Any]] = {}
    for flag in _PER_BUFFER:
        for text in flags.get(flag, ()):
            name, _, value = map(str.strip, text.rpartition("="))
            (named.setdefault(name, {}) if name else plain)[flag] = value
    if not named:
        return _layout(plain, options)
    if "blob" in plain:
        raise InputError("--blob is for every buffer, so it cannot go with NAME= in other flags")
    shared = {name: plain[name] for name in plain.keys() & {"shape", "in_place"}}
    own = {name: _layout(shared | placing, {}) for name, placing in named.items()}
    return own | ({"*": _layout(plain, {})} if plain.keys() - {"in_place"} else {})


def _numbers(flag: str, text: str) -> list[int]:
    try:
        return [int(part) for part in text.lower().replace("x", ",").replace("×", ",").split(",")]
    except ValueError:
        raise InputError(f"cannot read --{flag} {text!r}; write whole numbers, as in 3,5") from None


def _stored_type(options: dict[str, Any]) -> Any:
    """A blob's alignment depends on its type, which the input file may be the one to give."""
    first = next(iter(listed(options.get("inputs"))), None)
    if "dtype" in options or not (is_path(first) and Path(first).is_file()):
        return options.get("dtype", "f32")
    choices = parse({name: options.get(name) for name in ReadOptions.__annotations__}, ReadOptions)
    return format_of(read_values(first, None, choices.reading, "input").values)


def _layout(placing: dict[str, Any], options: dict[str, Any]) -> Any:
    shape = _numbers("shape", placing["shape"]) if "shape" in placing else None
    for_ncnn = "ncnn" in (options.get("model"), options.get("interface"))
    is_placed = {"strides", "offset", "blob"} & placing.keys()
    if for_ncnn and shape and len(shape) == 3 and not is_placed:
        placing = {**placing, "blob": ",".join(map(str, shape[::-1]))}
        del placing["shape"]
    if "blob" not in placing:
        of_blob = {"elempack", "cstep"} & placing.keys()
        if shape is None or of_blob:
            flag = min(of_blob or placing).replace("_", "-")
            needs = "--blob WxHxC" if of_blob else "--shape, as in --shape 65599"
            raise InputError(f"--{flag} and the other layout flags need {needs}")
        strides = _numbers("strides", placing["strides"]) if "strides" in placing else None
        offset, *more = _numbers("offset", placing.get("offset", "0"))
        if more:
            raise InputError(f"--offset is one whole number, not {placing['offset']!r}")
        return Layout(shape, strides=strides, offset=offset, in_place="in_place" in placing)

    extents = _numbers("blob", placing["blob"])
    if len(extents) != 3 or {"shape", "strides", "offset"} & placing.keys():
        raise InputError(
            "--blob takes WxHxC, as in 5x3x3, and replaces --shape, --strides and --offset"
        )
    (w, h, c), elempack = extents, placing.get("elempack", 1)
    blob = blob_layout(w, h, c, _stored_type(options), elempack=elempack)
    if "cstep" not in placing:
        return blob
    strides = [placing["cstep"] * elempack, *blob.strides[1:]]
    return Layout(blob.shape, strides=strides, in_place=True)
