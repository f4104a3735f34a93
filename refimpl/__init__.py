"""A bit-exact reference interpreter and checker for element-wise GPU and SIMD kernels."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from refimpl.float_mode import OwnImports

if TYPE_CHECKING:
    from refimpl.api.bound import bound as bound
    from refimpl.api.diff import compare as compare
    from refimpl.api.diff import diff as diff
    from refimpl.api.diff import diff_pair as diff_pair
    from refimpl.api.evaluate import evaluate as evaluate
    from refimpl.api.explain import explain as explain
    from refimpl.api.export import export as export
    from refimpl.api.generate import generate as generate
    from refimpl.api.load_kernel import load_kernel as load_kernel
    from refimpl.api.probe import probe as probe
    from refimpl.api.run import devices as devices
    from refimpl.api.run import run as run
    from refimpl.api.run import run_many as run_many
    from refimpl.api.sweep import merge_sweeps as merge_sweeps
    from refimpl.api.sweep import sweep as sweep
    from refimpl.api.trace import trace as trace
    from refimpl.arithmetic import Arithmetic as Arithmetic
    from refimpl.errors import DeviceError as DeviceError
    from refimpl.errors import InputError as InputError
    from refimpl.errors import RefimplError as RefimplError
    from refimpl.judge import Report as Report
    from refimpl.layout import Layout as Layout
    from refimpl.ops import register_op as register_op
    from refimpl.render import render_report as render_report
    from refimpl.vectors.sets import VectorSet as VectorSet
    from refimpl.vectors.sets import load_set as load_set
    from refimpl.vectors.sets import save_set as save_set

sys.meta_path.insert(0, OwnImports)

# Names load on first use, so that the command line and driver workers start quickly.
_HOMES = {
    "api.bound": ("bound",),
    "api.diff": ("compare", "diff", "diff_pair"),
    "api.evaluate": ("evaluate",),
    "api.explain": ("explain",),
    "api.export": ("export",),
    "api.generate": ("generate",),
    "api.load_kernel": ("load_kernel",),
    "api.probe": ("probe",),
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

if not TYPE_CHECKING:
    __all__ = sorted(name for names in _HOMES.values() for name in names)

    def __dir__() -> list[str]:
        return list(__all__)

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                from refimpl.api.signatures import spell_out

                found = getattr(importlib.import_module(f"refimpl.{home}"), name)
                globals()[name] = spell_out(found)
                return globals()[name]
        raise AttributeError(f"module 'refimpl' has no attribute {name!r}")
