"""A bit-exact reference interpreter and checker for element-wise GPU and SIMD kernels."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from refimpl.api.checking import compare, diff
    from refimpl.api.explaining import explain
    from refimpl.api.exports import export
    from refimpl.api.kernels import load_kernel, trace
    from refimpl.api.pairs import diff_pair
    from refimpl.api.producing import evaluate, generate
    from refimpl.api.running import devices, run, run_many
    from refimpl.api.sweeps import merge_sweeps, sweep
    from refimpl.arithmetic import Arithmetic
    from refimpl.errors import DeviceError, InputError, RefimplError
    from refimpl.judge import Report
    from refimpl.layout import Layout
    from refimpl.ops import register_op
    from refimpl.render import render_report
    from refimpl.vectors.sets import VectorSet, load_set, save_set

__all__ = [
    "Arithmetic",
    "DeviceError",
    "InputError",
    "Layout",
    "RefimplError",
    "Report",
    "VectorSet",
    "compare",
    "devices",
    "diff",
    "diff_pair",
    "evaluate",
    "explain",
    "export",
    "generate",
    "load_kernel",
    "load_set",
    "merge_sweeps",
    "register_op",
    "render_report",
    "run",
    "run_many",
    "save_set",
    "sweep",
    "trace",
]

# Names load on first use, so that the command line and driver workers start quickly.
_HOMES = {
    "api.checking": ("compare", "diff"),
    "api.explaining": ("explain",),
    "api.exports": ("export",),
    "api.kernels": ("load_kernel", "trace"),
    "api.pairs": ("diff_pair",),
    "api.producing": ("evaluate", "generate"),
    "api.running": ("devices", "run", "run_many"),
    "api.sweeps": ("merge_sweeps", "sweep"),
    "arithmetic": ("Arithmetic",),
    "errors": ("DeviceError", "InputError", "RefimplError"),
    "judge": ("Report",),
    "layout": ("Layout",),
    "ops": ("register_op",),
    "render": ("render_report",),
    "vectors.sets": ("VectorSet", "load_set", "save_set"),
}


def __dir__() -> list[str]:
    return list(__all__)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"refimpl.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'refimpl' has no attribute {name!r}")
