"""Rebuild the golden corpus in this folder: `python vectors/rebuild.py [FOLDER]`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import refimpl
from refimpl import Arithmetic, Layout
from refimpl.models.ncnn import OP_TYPES, blob_layout
from refimpl.ops import OPS

COUNT = 1023  # every hard input of most ops, and a tail for every vector length
LIBCLC = ("tanh", "exp", "log", "log2", "sin", "cos", "tan", "asin", "acos", "atan")
_LINEAR = {"scale": 0.1, "zero_point": 3}
NEEDED: dict[str, dict[str, Any]] = {
    "clamp": {"params": {"lo": 0, "hi": 6}},
    "cast": {"out_dtype": "f16"},
    "quantize": {"out_dtype": "i8", "params": _LINEAR},
    "dequantize": {"dtype": "i8", "params": _LINEAR},
}


def corpus() -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each set's folder, its op, and the rest of the arguments that generate it."""
    for name, op in OPS.items():
        if not op.is_boolean:
            options = {"count": COUNT, **NEEDED.get(name, {})}
            yield f"exact/{name}-{options.get('dtype', 'f32')}", name, options
    for dtype in ("f16", "bf16"):
        yield f"exact/tanh-{dtype}", "tanh", {"dtype": dtype}
    for name in ("tanh", "exp"):
        yield f"exact/{name}-f64", name, {"dtype": "f64", "count": COUNT}

    for mad in ("fused", "unfused"):
        options = {"arithmetic": Arithmetic(mad=mad), "model": "libclc", "count": COUNT}
        for name in LIBCLC:
            yield f"libclc/{name}-f32-{mad}", name, options
        for name in ("tanh", "exp"):
            yield f"libclc/{name}-f64-{mad}", name, {**options, "dtype": "f64"}

    for name in OP_TYPES[:16]:
        yield f"ncnn/{name}-f32", name, {"model": "ncnn", "layout": blob_layout(13, 7, 3, "f32")}
    packed = {"dtype": "f16", "compute": "f32", "layout": blob_layout(13, 7, 3, "f16", elempack=4)}
    yield "ncnn/tanh-f16-pack4", "tanh", {"model": "ncnn", **packed}

    # Rows just under, at and just over the vector length, and several vectors with a long tail.
    for width in (3, 4, 5, 19):
        rows = Layout((COUNT // width, width), strides=(width + 3, 1), offset=2)
        yield f"acl-neon/rsqrt-f32-w{width}", "rsqrt", {"model": "acl-neon", "layout": rows}
    for model, names in (
        ("acl-neon", ("exp", "log", "sin")),
        ("acl-neon-2024", ("exp",)),
        ("acl-cl", ("abs", "rsqrt")),
    ):
        for name in names:
            for dtype in ("f16", "f32"):
                options = {"model": model, "dtype": dtype, "layout": rows}
                yield f"{model}/{name}-{dtype}", name, options

    for name, op in OPS.items():
        if op.is_boolean:
            for dtype in ("f32", "i32"):
                options = {"model": "nnacl", "dtype": dtype, "count": COUNT}
                yield f"nnacl/{name}-{dtype}", name, options


def rebuild(root: Path) -> None:
    for folder, op, options in corpus():
        refimpl.generate(op, root / folder, force=True, **options)


if __name__ == "__main__":
    rebuild(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
