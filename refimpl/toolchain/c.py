"""C and C++ into a shared library for this host."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from refimpl.errors import InputError
from refimpl.files import resolved
from refimpl.toolchain.tools import DEFAULT_TIMEOUT, Flags, build, files_read, find, reading

FINDER = "refimpl_find_entry"

_MODE = ("-O2", "-shared", "-fPIC")
_HEADERS = (".h", ".hh", ".hpp")
_CPP = (".cc", ".cpp", ".cxx", ".hh", ".hpp")
# In C, a declaration gives a plain `inline` function a body of its own. Only a function can be
# dereferenced again and again.
_FINDER_TEXT = """
#line 1 "--entry"
#ifdef __cplusplus
static const auto refimpl_entry = {entry};
extern "C"
#else
#define refimpl_entry {entry}
extern __typeof__({entry}) {entry};
#endif
__attribute__((visibility("default"))) void (*{finder}(void))(void)
{{ return (void (*)(void)) ****refimpl_entry; }}
"""


def compile_c(
    source: Path,
    flags: Flags,
    *,
    only: str | None = None,
    inner: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> bytes:
    """A shared library. With `only`, it has just that symbol and what that needs.

    `inner` names a function that `source` need not export, such as a static one or `f<float>`. The
    library then exports just `FINDER`, which returns that function's address.
    """
    texts = (source, *flags.sources, *flags.preamble)
    with reading(*texts), _command(source, flags, inner) as (command, folder):
        if kept := FINDER if inner else only:
            script = folder / "exports"
            script.write_text(f'{{ global: "{kept}"; local: *; }};', encoding="utf-8")
            command += ["-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"]
            command += ["-Xlinker", f"--version-script={script}"]
        is_cpp = any(each.suffix.lower() in _CPP for each in (source, *flags.sources))
        return build([*command, *["-lstdc++"] * is_cpp, "-lm"], source, timeout)


def c_headers(source: Path, flags: Flags, timeout: float) -> list[Path]:
    with _command(source, flags) as (command, _):
        found = files_read(command, source, timeout)
    return [path for path in found if path.is_file()]  # which a header's wrapper no longer is


def c_compiler(chosen: str | None = None) -> str:
    return find([os.environ.get("CC", "cc"), "gcc", "clang"], "gcc", chosen)


@contextmanager
def _command(
    source: Path, flags: Flags, inner: str | None = None
) -> Iterator[tuple[list[str], Path]]:
    """A compiler with its inputs and the user's flags, and a folder that lasts as long."""
    for path in flags.sources:
        if path.suffix.lower() in _HEADERS:
            raise InputError(f"give the header {path.name} as the first --kernel, or as --preamble")
    are_cpp = [each.suffix.lower() in _CPP for each in (source, *flags.sources)]
    if all(are_cpp):
        compiler = find([os.environ.get("CXX", "c++"), "g++", "clang++"], "g++", flags.compiler)
    else:  # it takes each file's language from its suffix
        compiler = c_compiler(flags.compiler)
    with tempfile.TemporaryDirectory(prefix="refimpl-") as folder:
        first = resolved(source)
        if inner or source.suffix.lower() in _HEADERS:
            text = f'#line 1 "--kernel"\n#include "{first}"\n'
            text += _FINDER_TEXT.format(entry=inner, finder=FINDER) if inner else ""
            first = Path(folder, "entry.cpp" if are_cpp[0] else "entry.c")
            first.write_bytes(os.fsencode(text))
        inputs = [*flags.forced_includes(), str(first), *(str(resolved(x)) for x in flags.sources)]
        yield [compiler, *_MODE, *inputs, *flags.arguments()], Path(folder)
