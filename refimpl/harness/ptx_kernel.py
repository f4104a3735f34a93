"""One kernel of a .cu or .ptx file, as PTX, with what its source says of its parameters."""

import ast
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any

from refimpl.errors import InputError
from refimpl.files import resolved
from refimpl.frontends.entry_point import choose_entry
from refimpl.frontends.ptx.listing import module_in_listing
from refimpl.frontends.ptx.module import PtxFunction, PtxModule
from refimpl.frontends.ptx.reader import as_text, read_module
from refimpl.toolchain import ToolError
from refimpl.toolchain.cuda.compiler import CudaCompiler
from refimpl.toolchain.cuda.declarations import Declaration
from refimpl.toolchain.cuda.device_code import read_source
from refimpl.toolchain.cuda.probe import ParameterType, answer, question

_PART = re.compile(r"L?(\d{1,4})")  # of a mangled name: its length, and then itself


@dataclass(frozen=True, kw_only=True)
class PtxKernel:
    """`names` and `types` are those of its parameters, and are empty where they are not known."""

    text: bytes
    file: str  # for messages
    symbol: str
    name: str  # as its source spells it
    names: tuple[str, ...] = ()
    types: tuple[ParameterType, ...] = ()
    folder: Path | None = None  # of a .ptx file, whose sources may have been moved there with it
    cubin: bytes | None = None  # its machine code, if that was made too

    @cached_property
    def module(self) -> PtxModule:
        return _read(self.text, self.file, self.folder)

    @property
    def function(self) -> PtxFunction:
        return self.module.entries[self.symbol]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "module"}


def read_kernel(data: bytes, path: Path, entry: str | None, gpu: int) -> PtxKernel:
    """From PTX. If Triton made that, its line information leads to the names."""
    file, folder = path.name, resolved(path).parent
    text = module_in_listing(as_text(data, file), file, entry, gpu).encode()
    module = _read(text, file, folder)
    name, symbol = _choose(module, file, entry)
    names = _names_in_python(module, symbol)
    return PtxKernel(text=text, file=file, symbol=symbol, name=name, names=names, folder=folder)


def compile_kernel(
    compiler: CudaCompiler, file: str, entry: str | None, assembles: bool = False
) -> PtxKernel:
    """From CUDA C++."""
    title, ending = f"the PTX of {file}", ""
    if entry is not None and re.search("[<(]", entry):
        entry = _qualified(entry, compiler.files.kernels)
        text, symbol, types = answer(compiler.compile(ending := question(entry)))
        kernel = PtxKernel(text=text, file=title, symbol=symbol, name=entry, types=types)
        if symbol not in kernel.module.entries:
            raise InputError(f"{entry} is not a __global__ function that {file} defines")
    else:
        module = _read(text := compiler.compile(), title, None)
        templates = [_full_name(each) for each in compiler.files.kernels if each.is_template]
        name, symbol = _choose(module, file, entry, templates)
        kernel = PtxKernel(text=text, file=title, symbol=symbol, name=name)
        with suppress(ToolError):  # the name alone does not tell one overload from another
            kernel = replace(kernel, types=answer(compiler.compile(question(name))).types)
    if assembles:
        kernel = replace(kernel, cubin=compiler.assemble(ending))
    bare, count = _bare(_demangled(kernel.symbol)), len(kernel.function.parameters)
    lists = [each.parameter_names for each in compiler.files.kernels if bare in each.names]
    fitting = {tuple(names) for names in lists if len(names) == count and any(names)}
    return replace(kernel, names=fitting.pop()) if len(fitting) == 1 else kernel


@lru_cache(maxsize=2)
def _read(text: bytes, file: str, folder: Path | None) -> PtxModule:
    module = read_module(text, file)
    for number, name in module.files.items():
        beside = folder and folder / PureWindowsPath(name).name
        if beside and os.path.isfile(beside) and not os.path.isfile(name):  # noqa: PTH113
            module.files[number] = str(beside)
    return module


def _choose(
    module: PtxModule, file: str, entry: str | None, templates: Sequence[str] = ()
) -> tuple[str, str]:
    """A kernel's name and its symbol. Overloads and instances go by their symbols."""
    names = {symbol: _demangled(symbol) for symbol in module.entries}
    counts = Counter(names.values())
    symbols = {name if counts[name] == 1 else symbol: symbol for symbol, name in names.items()}
    offered = list(dict.fromkeys([*symbols, *templates]))
    if not offered:
        raise InputError(f"{file} has no kernel: no __global__ function, or in PTX no .entry")
    namesakes = [name for name in dict.fromkeys([*counts, *templates]) if _bare(name) == entry]
    entry = namesakes[0] if len(namesakes) == 1 else entry
    if entry is not None and counts[entry] > 1:
        raise InputError(
            f"{file} has several kernels named {entry}. For a .cu file, add the types of one, as "
            f"in --entry '{entry}(const float *, float *, int)' or '{entry}<float>'. Or give its "
            f"symbol: {', '.join(x for x, name in names.items() if name == entry)}"
        )
    name = choose_entry(file, entry, offered, names)
    if name not in symbols and name not in names:
        raise InputError(
            f"{name} in {file} is a template; give its arguments too, as in --entry '{name}<float>'"
        )
    symbol = symbols.get(name, name)
    return names[symbol], symbol


def _demangled(symbol: str) -> str:
    """The name within a C++ symbol, with its namespaces and without a template's arguments."""
    if not symbol.startswith("_Z"):
        return symbol
    is_nested, parts = symbol.startswith("_ZN"), list[str]()
    at = 2 + is_nested
    while (found := _PART.match(symbol, at)) and (is_nested or not parts):
        at = found.end() + int(found[1])
        parts.append(symbol[found.end() : at])
    return "::".join(x for x in parts if not x.startswith(("_GLOBAL__N", "_INTERNAL"))) or symbol


def _bare(name: str) -> str:
    return name.rpartition("::")[2]


def _full_name(kernel: Declaration) -> str:
    return "::".join([*kernel.namespaces, *kernel.names])


def _qualified(entry: str, kernels: Iterable[Declaration]) -> str:
    """With the namespace that the user left out."""
    name = re.split("[<(]", entry)[0]
    found = {_full_name(each) for each in kernels if name.strip() in each.names}
    return found.pop() + entry.removeprefix(name) if len(found) == 1 else entry


def _names_in_python(module: PtxModule, symbol: str) -> tuple[str, ...]:
    """Those of the function's parameters that reach a kernel: all but the `constexpr` ones."""
    for file in module.files.values():
        if file.endswith(".py") and os.path.isfile(file):  # noqa: PTH113 (never raises)
            with suppress(InputError, SyntaxError, ValueError):
                for node in ast.walk(ast.parse(read_source(Path(file)))):
                    if isinstance(node, ast.FunctionDef) and node.name == symbol:
                        passed = (x for x in node.args.args if "constexpr" not in ast.unparse(x))
                        return tuple(each.arg for each in passed)
    return ()
