"""The processor that code is written for, and LLVM, which turns its text into machine code."""

import ctypes
import os
import re
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from refimpl.errors import DeviceError, import_extra

_OLDEST = (0, 45)  # the first whose LLVM reads `splat`
# LLVM calls the C library for these where there is no instruction, and aborts if one is missing.
_LIBRARY = ("fma", *(f + s for f in ("floor", "ceil", "trunc", "rint") for s in ("", "f")))
_COMPILING = threading.Lock()
if hasattr(os, "register_at_fork"):  # a fork waits, or its child would never see the lock released
    os.register_at_fork(
        before=_COMPILING.acquire,
        after_in_parent=_COMPILING.release,
        after_in_child=_COMPILING.release,
    )


@dataclass(frozen=True)
class Processor:
    triple: str
    name: str  # LLVM's
    features: frozenset[str]

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def vector_bits(self) -> int:
        return 512 if "avx512bw" in self.features else 256 if "avx2" in self.features else 128

    @property
    def fuses(self) -> bool:
        return self.is_arm or "fma" in self.features

    @property
    def converts_halves(self) -> bool:
        return self.is_arm or "f16c" in self.features


def host(cpu: str, needs: Collection[str]) -> Processor:
    """This machine, or a plainer one with just the features that it `needs`."""
    version = import_extra("llvmlite", "fast").__version__
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST:
        oldest = ".".join(map(str, _OLDEST))
        raise DeviceError(f"llvmlite {version} is installed, and {oldest} or later is needed")
    llvm = import_extra("llvmlite.binding", "fast")
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.check_jit_execution()
    features = frozenset(name for name, has in _host_features().items() if has)
    found = Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)
    if not found.is_arm and not found.triple.startswith("x86_64"):
        raise DeviceError(f"it writes code for x86-64 and AArch64, not for {found.triple}")
    if lacking := [each for each in needs if each not in features]:
        raise DeviceError(f"REFIMPL_CPU is {cpu}, and this processor lacks {', '.join(lacking)}")
    for name in _LIBRARY:
        llvm.add_symbol(name, ctypes.cast(ctypes.CDLL(None)[name], ctypes.c_void_p).value)
    processor = Processor(found.triple, cpu, frozenset(needs)) if needs else found
    machine_code(processor, "define i64 @run() { ret i64 0 }", ())()
    return processor


@cache
def _host_features() -> dict[str, bool]:
    from llvmlite import binding as llvm

    try:
        return dict(llvm.get_host_cpu_features())
    except RuntimeError:  # on some systems LLVM knows only the processor's name
        return {}


def target_machine(processor: Processor) -> Any:
    from llvmlite import binding as llvm

    # A virtual machine may hide features that its processor's name implies. The last word counts.
    is_host = processor.name == llvm.get_host_cpu_name()
    lacking = sorted(_host_features().keys() - processor.features) if is_host else []
    features = ",".join(
        [*("-" + x for x in lacking), *("+" + x for x in sorted(processor.features))]
    )
    target = llvm.Target.from_triple(processor.triple)
    return target.create_target_machine(processor.name, features, opt=2, jit=True)


@lru_cache(maxsize=512)
def machine_code(processor: Processor, text: str, parameters: Sequence[Any]) -> Callable[..., int]:
    """The text's function `run`. A call releases the GIL.

    No optimiser sees the text: it is already as it should run, and the back end folds constants.
    """
    from llvmlite import binding as llvm

    with _COMPILING:
        module = llvm.parse_assembly(text)
        module.triple = processor.triple
        module.verify()
        engine = llvm.create_mcjit_compiler(module, target_machine(processor))
        engine.finalize_object()
        address = engine.get_function_address("run")
    function: Any = ctypes.CFUNCTYPE(ctypes.c_int64, *parameters)(address)
    function.engine = engine  # the code lasts as long as this does
    run: Callable[..., int] = function
    return run
