"""What a device is asked to build."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from refimpl.errors import InputError
from refimpl.float_mode import FloatMode, callers_mode
from refimpl.formats import Format
from refimpl.harness.interfaces import DEFAULT, Interface
from refimpl.models.base import Setting
from refimpl.ops import AboutCall, Call
from refimpl.toolchain import DEFAULT_TIMEOUT, Flags

_WIDTHS = (1, 2, 3, 4, 8, 16)
_FLAGS = {"defines": "-D", "includes": "-I", "sources": "a second --kernel"}
_FUNCTION = re.compile(r".+\.py(:[\w.]+)?|[\w.]+:\w+")


@dataclass(frozen=True, kw_only=True)
class Job(AboutCall):
    """The harness's own kernel for `op`, unless `kernel`, `function` or `expr` is given."""

    call: Call
    setting: Setting = field(default_factory=Setting)  # for the interpreter
    named_compute: Format | None = None  # the compute type, if the user named it at all
    halves_mediump: bool = False  # on the interpreter, even if the compute type is not f16
    # The arithmetic and the built-ins that the user named, if no model is there to take them.
    named_settings: Mapping[str, str] = field(default_factory=dict, compare=False)
    kernel: Path | None = None
    function: Callable[..., Any] | None = None  # a kernel that was given as a Python object
    expr: str | None = None  # in x, or in a, b and c (also x, y and z), and the parameters
    entry: str | None = None
    interface: Interface = DEFAULT
    width: int = 1
    flags: Flags = field(default_factory=Flags)
    spec: tuple[tuple[int, str], ...] = ()  # specialization constants: id, value as typed
    timeout: float = DEFAULT_TIMEOUT  # seconds for the build, and for each launch
    step_limit: int | None = None  # for the interpreter; None is its default
    float_mode: FloatMode = field(default_factory=callers_mode)  # for a Python function
    options: frozenset[str] = field(default=frozenset(), compare=False)  # those that were given

    def check_for_library(self, api: str) -> None:
        """The same as `check`, where a kernel is a Python function."""
        for name in sorted(self.options - {"kernel", "entry"}):
            flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
            raise InputError(
                f"{flag} means nothing on --device {api}, which calls a Python function"
            )
        self._check_entry()

    def check(self, language: str) -> None:
        """Refuse options that contradict each other, or that mean nothing in this language."""
        if self.function is not None or (self.kernel and _FUNCTION.fullmatch(self.kernel.name)):
            raise InputError(
                "a Python function is a kernel only for run and sweep, on the device numpy, torch, "
                "jax or onnxruntime" + ". On a GPU, as in 'torch:cuda'" * (language == "cuda")
            )
        if self.width not in _WIDTHS:
            widths = ", ".join(map(str, _WIDTHS))
            raise InputError(f"the width is one of {widths}, not {self.width}")
        if not 0 < self.timeout < math.inf:
            raise InputError(f"the timeout is a positive number of seconds, not {self.timeout}")
        if self.kernel is not None and self.expr is not None:
            raise InputError("give --kernel or --expr, not both")
        if self.expr is not None and not self.expr.strip():
            raise InputError("the expression is empty; write one in x, such as 'tanh(x)'")
        self._check_entry()
        if self.spec and language != "glsl":
            raise InputError(
                "--spec sets a shader's specialization constants; use -D for C, OpenCL or CUDA"
            )

    def _check_entry(self) -> None:
        if self.entry is not None and self.kernel is None:
            raise InputError("--entry names a function in a file; give that file with --kernel")
