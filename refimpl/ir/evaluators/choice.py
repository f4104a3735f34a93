"""Which engine the environment asks for, and whether the compiled one can be had."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING

from refimpl.errors import DeviceError, unknown

if TYPE_CHECKING:
    from refimpl.ir.evaluators.compiled.processor import Processor

ENGINES = ("numpy", "compiled")
_V2 = ("sse3", "ssse3", "sse4.1", "sse4.2", "popcnt")
_V3 = (*_V2, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe")
CPUS = {"native": (), "x86-64": ("sse2",), "x86-64-v2": _V2, "x86-64-v3": _V3}  # what each needs

LANES_AHEAD = ContextVar("lanes_ahead", default=0)


@contextmanager
def expecting(lanes: int) -> Iterator[None]:
    """The blocks run meanwhile will come to this many lanes, so compiling need not wait."""
    token = LANES_AHEAD.set(max(lanes, LANES_AHEAD.get()))
    try:
        yield
    finally:
        LANES_AHEAD.reset(token)


def asked_for() -> tuple[str, str]:
    """The engine, if any, and the processor. An engine that cannot be had is an error."""
    engine, cpu = os.environ.get("REFIMPL_ENGINE", ""), os.environ.get("REFIMPL_CPU") or "native"
    if cpu not in CPUS:
        raise unknown("REFIMPL_CPU", cpu, CPUS)
    if engine and engine not in ENGINES:
        raise unknown("REFIMPL_ENGINE", engine, ENGINES)
    if engine == "compiled" and isinstance(problem := compiler(cpu), str):
        raise DeviceError(f"REFIMPL_ENGINE is compiled, but {problem}", "missing")
    return engine, cpu


def described() -> dict[str, str]:
    """What each engine will be used for."""
    engine, cpu = asked_for()
    if engine == "numpy":
        return {"numpy": "for everything", "compiled": "unused: REFIMPL_ENGINE is numpy"}
    if isinstance(found := compiler(cpu), str):
        return {"numpy": "for everything", "compiled": f"unavailable: {found}"}
    code = f"{found.name}, {found.vector_bits}-bit vectors, {'with' if found.fuses else 'no'} fma"
    rest = (
        "for what cannot be compiled" if engine else "for short work, and what cannot be compiled"
    )
    return {"numpy": rest, "compiled": f"for the rest: {code}"}


@cache
def compiler(cpu: str) -> "Processor | str":
    """What the compiled engine writes code for, or why there is none. This imports llvmlite."""
    try:
        from refimpl.ir.evaluators.compiled.processor import host

        return host(cpu, CPUS[cpu])
    except DeviceError as error:
        return str(error)
    except Exception as error:  # a damaged installation can raise anything
        return f"llvmlite does not work here ({type(error).__name__}: {error})"
