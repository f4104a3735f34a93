"""A bit-exact reference interpreter and checker for element-wise GPU and SIMD kernels."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from refimpl.api.diff import compare, diff, diff_pair
    from refimpl.api.evaluate import evaluate
    from refimpl.api.explain import explain
    from refimpl.api.export import export
    from refimpl.api.generate import generate
    from refimpl.api.load_kernel import load_kernel
    from refimpl.api.run import devices, run, run_many
    from refimpl.api.sweep import merge_sweeps, sweep
    from refimpl.api.trace import trace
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
    "api.diff": ("compare", "diff", "diff_pair"),
    "api.evaluate": ("evaluate",),
    "api.explain": ("explain",),
    "api.export": ("export",),
    "api.generate": ("generate",),
    "api.load_kernel": ("load_kernel",),
    "api.run": ("devices", "run", "run_many"),
    "api.sweep": ("merge_sweeps", "sweep"),
    "api.trace": ("trace",),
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
