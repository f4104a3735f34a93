"""GLSL into SPIR-V, by glslangValidator or glslc, which are made to take the same input."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from refimpl.files import explained, resolved
from refimpl.toolchain.tools import (
    DEFAULT_TIMEOUT,
    Flags,
    ToolError,
    build,
    files_read,
    find,
    reading,
)

_COMPILERS = ("glslangValidator", "glslang", "glslc")
_VERSION = re.compile(
    rb"(?>\s|//(?>\\\r?\n|[^\n])*+|/\*.*?\*/)*+"
    rb"#[ \t]*version(?>/\*.*?\*/|//[^\n]*|[^\n])*+(?:\n|\Z)",
    re.DOTALL,
)
_INCLUDE = re.compile(rb'(#[ \t]*include[ \t]*)(["<])([^">\n]+)[">]')
_EXTENSIONS = (
    b"#extension GL_GOOGLE_include_directive : enable\n"
    b"#extension GL_GOOGLE_cpp_style_line_directive : enable\n"
)
# The oldest Vulkan that takes each version of SPIR-V.
_TARGETS = {"1.3": "vulkan1.1", "1.4": "vulkan1.2", "1.5": "vulkan1.2", "1.6": "vulkan1.3"}


def compile_glsl(
    source: Path, flags: Flags, *, lines: bool = False, timeout: float = DEFAULT_TIMEOUT
) -> bytes:
    """A compute shader as SPIR-V, unoptimised; with `lines`, it carries line information."""
    with reading(source, *flags.preamble, takes_mark=False), _command(source, flags) as command:
        is_glslc = _is_glslc(command[0])
        command.insert(1, "-O0" if is_glslc else "-V")
        # When it optimises, glslc drops the names of constants unless it has this.
        if lines or (is_glslc and {"-O", "-Os"}.intersection(flags.options)):
            command.append("-g")
        try:
            return build(command, source, timeout)
        except ToolError as error:
            needed = re.findall(r"requires SPIR-V (1\.[3-6])", error.log)
            if not needed or any(each.startswith("--target-") for each in flags.options):
                raise
        # Subgroup operations, for one, need this; most shaders are better off with the oldest.
        return build([*command, *_target(_TARGETS[max(needed)], is_glslc)], source, timeout)


def glsl_headers(source: Path, flags: Flags, timeout: float) -> list[Path]:
    with _command(source, flags) as command:
        if not _is_glslc(command[0]):
            command.append("-DVULKAN=100")  # it cannot both preprocess and aim at Vulkan
        found = files_read(command, source, timeout)
    return [path for path in found if path.is_file()]  # which the joined text no longer is


def _is_glslc(compiler: str) -> bool:
    return "glslc" in Path(compiler).name


def _target(name: str, is_glslc: bool) -> list[str]:
    if not is_glslc:
        return ["--target-env", name.replace("spv", "spirv")]
    is_spirv = name.startswith("sp")
    return [f"--target-{'spv' if is_spirv else 'env'}={name.replace('spirv', 'spv')}"]


@contextmanager
def _command(source: Path, flags: Flags) -> Iterator[list[str]]:
    """A compiler with its input and the user's flags."""
    compiler = find(_COMPILERS, "glslang-tools", flags.compiler)
    is_glslc = _is_glslc(compiler)
    command = [compiler, *(["-fshader-stage=compute"] if is_glslc else ["-S", "comp"])]
    words, arguments = iter(flags.arguments()), []
    for word in words:
        option, _, value = word.partition("=")
        is_target = option in ("--target-env", "--target-spv")
        arguments += _target(value or next(words, ""), is_glslc) if is_target else [word]
    source = resolved(source)
    if not flags.preamble and not _INCLUDE.search(_text(source)):
        yield [*command, str(source), *arguments]
        return
    with tempfile.TemporaryDirectory(prefix="refimpl-") as folder:
        # As deep as the shader, so that `#include "../x"` finds nothing by chance.
        joined = Path(folder, *source.parts[1:-1], "joined")
        joined.parent.mkdir(parents=True, exist_ok=True)
        joined.write_bytes(_joined([*map(resolved, flags.preamble), source]))
        try:
            yield [*command, str(joined), f"-I{source.parent}", *arguments]
        except ToolError as error:
            message, log = (x.replace(str(joined), str(source)) for x in (str(error), error.log))
            raise ToolError(message, error.kind, log) from None


def _joined(files: list[Path]) -> bytes:
    """The files in order, after the shader's #version or else a preamble's, each as itself."""
    version, parts = b"", []
    for path in files:
        text, line = _located(path, files[-1].parent), 1
        if match := _VERSION.match(text):
            version, text, line = match[0], text[match.end() :], 1 + match[0].count(b"\n")
        name = re.sub(rb'["\r\n]', b"_", os.fsencode(path))
        # Two newlines, since a file may end with a backslash.
        parts.append(b'#line %d "%b"\n%b\n\n' % (line, name, text))
    return b"".join([version, b"\n", _EXTENSIONS, *parts])


def _located(path: Path, home: Path) -> bytes:
    """Its text, with headers named in quotes, and those beside it named from the folder `home`."""

    def located(match: re.Match[bytes]) -> bytes:
        directive, opening, name = match.groups()
        beside = path.parent / os.fsdecode(name)
        if opening == b'"' and os.path.isfile(beside):  # noqa: PTH113 (never raises)
            name = os.fsencode(os.path.relpath(beside.parent.resolve() / beside.name, home))
        return b'%b"%b"' % (directive, name)

    return _INCLUDE.sub(located, _text(path))


def _text(path: Path) -> bytes:
    with explained("read", path):
        return path.read_bytes()
