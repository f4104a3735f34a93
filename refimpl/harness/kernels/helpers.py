"""The source of the `refimpl_` functions that ops' kernel texts call.

OpenCL C and GLSL each have one library of their own, and CUDA uses OpenCL's. The `.inc` files are
scalar code in what all three have in common, and each builds on those before it.
"""

import re
from functools import cache
from importlib import resources

from refimpl.formats import F16, F64, Format

_OWN = {".cl": "activations.cl", ".cu": "activations.cl", ".glsl": "formulas.glsl"}
_SHARED = ("reals.inc", "extended.inc", "piecewise.inc", "units.inc", "powers.inc")


@cache
def library_text(name: str) -> str:
    return resources.files("refimpl.harness.kernels").joinpath(name).read_text(encoding="utf-8")


def _defined(source: str) -> dict[str, str]:
    """Each function's parameters, by its name."""
    return dict(re.findall(r"^\w+ (\w+)\((.*?)\)", source, re.MULTILINE))


def _called(source: str) -> set[str]:
    return set(re.findall(r"(\w+)\(", source))


def helpers_for(text: str, suffix: str, compute: Format) -> str:
    """All that `text` needs. Except in GLSL, WIDE, IS_DOUBLE and SIZED must be defined first."""
    own = library_text(_OWN[suffix])
    called = {name for name in _called(text) if name.startswith("refimpl_")}
    parts = [own] if called & _defined(own).keys() else []
    if names := sorted(name.removeprefix("refimpl_") for name in called - _defined(own).keys()):
        shared = _shared({f"lane_{name}" for name in names})
        parts += _DIALECTS[suffix](shared, names, compute)
    return "\n".join(parts)


def _shared(wanted: set[str]) -> str:
    """The files' paragraphs, less those that define only functions which nothing calls."""
    kept = []
    paragraphs = [each for name in _SHARED for each in library_text(name).split("\n\n")]
    for paragraph in reversed(paragraphs):
        if not (defined := _defined(paragraph)) or wanted & defined.keys():
            kept.append(paragraph)
            wanted = wanted | _called(paragraph)
    return "\n\n".join(reversed(kept))


def _in_glsl(shared: str, names: list[str], compute: Format) -> list[str]:
    real = "double" if compute is F64 else "float"
    return [
        f"#define REAL_IS_DOUBLE {int(compute is F64)}",
        f"#define REAL_BUILT_IN {'float16_t' if compute is F16 else real}",
        library_text("dialect.glsl"),
        shared,
        *(f"#define refimpl_{name} lane_{name}" for name in names),
    ]


def _in_opencl(shared: str, names: list[str], compute: Format) -> list[str]:
    arities = {name: _defined(shared)[f"lane_{name}"].count(",") + 1 for name in names}
    return [
        f"#define REAL_IS_DOUBLE {int(compute is F64)}",
        library_text("dialect.cl"),
        shared.replace("LF", ""),  # GLSL's suffix for a double; no macro there can paste it on
        *(f"EACH_LANE_{arity}({name})" for name, arity in arities.items()),
        "#pragma OPENCL FP_CONTRACT ON",
    ]


def _in_cuda(shared: str, names: list[str], compute: Format) -> list[str]:
    return [
        f"#define REAL_IS_DOUBLE {int(compute is F64)}",
        library_text("dialect.cu"),
        shared.replace("LF", ""),
        *(f"#define refimpl_{name} lane_{name}" for name in names),
    ]


_DIALECTS = {".cl": _in_opencl, ".cu": _in_cuda, ".glsl": _in_glsl}
