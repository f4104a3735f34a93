"""The part of a CUDA file, and of its headers, that its kernels need.

NVRTC refuses host code, and has no standard library. So it is given copies in which every
declaration is blanked out unless a kernel names it, directly or not. Lines stay where they were.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from refimpl.decoding import decode_text
from refimpl.files import explained
from refimpl.toolchain.cuda.declarations import (
    Declaration,
    Directive,
    members,
    read_declarations,
    words_in,
)

# Headers that hold no device code, or none that standard.cuh lacks: C++'s, C's and the system's.
_HOST_HEADER = re.compile(
    r"\w+|(assert|ctype|errno|fenv|float|inttypes|limits|locale|malloc|math|memory|signal|string"
    r"|std\w+|time|wchar|dirent|dlfcn|fcntl|getopt|omp|pthread|unistd|Python|cuda|cuda_profiler_api"
    r"|mpi|nvml|nvToolsExt|mma|cuda_runtime_api|device_functions|math_functions)\.h"
    r"|(arpa|bits|netinet|sys|nvtx3|thrust|pybind11|nanobind|gtest|gmock|catch2|doctest|benchmark"
    r"|glog|gflags|spdlog|fmt)/.*|cub/cub\.cuh"
)
# Those of libraries that launch kernels, from which a kernel gets only the 16-bit floats.
_LIBRARY_HEADER = re.compile(
    r"(nccl|cu(blas|dnn|fft|rand|solver|sparse)(?!_kernel)\w*)\.h|(ATen|c10|torch)/.*"
)
_HALVES = "halves.cuh"
_ON_DEVICE = {"__device__", "__global__", "constexpr"}
_OF_A_TYPE = {*_ON_DEVICE, "virtual", "static_assert", "using", "__align__", "alignas"}
_DECLARING = {*_ON_DEVICE, "struct", "class", "typedef", "using"}


class SourceFiles:
    """Files, and the headers of theirs that lie beside them or in `folders`."""

    def __init__(self, paths: Sequence[Path], folders: Sequence[Path], defines: Iterable[str]):
        self._folders = folders
        self._texts: dict[Path, str] = {}
        self._includes: dict[Path, dict[tuple[int, int], Path | str]] = defaultdict(dict)
        self._declarations: dict[Declaration, Path] = {}
        self._macros: dict[str, set[str]] = defaultdict(set)  # the words of each
        self._whole_macros: set[str] = set()
        for define in defines:
            self._define(define.replace("=", " ", 1))
        for path in paths:
            self._read(path)

    @property
    def kernels(self) -> list[Declaration]:
        """Those that are written out, and not made by a macro."""
        return [
            each
            for each in self._declarations
            if each.is_function
            and not self._is_generated(each)
            and "__global__" in self._expanded(each.head)
        ]

    def write_device_code(self, folder: Path, wanted: Collection[str]) -> dict[Path, Path]:
        """Each file's copy, for the kernels that these words name, or else for all."""
        kept = self._needed(wanted)
        copies = {path: folder / f"{number}.cuh" for number, path in enumerate(self._texts)}
        (folder / _HALVES).write_bytes(b"#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n")
        for path, text in self._texts.items():
            changes = {
                span: f'#include "{copies[new].name}"' if isinstance(new, Path) else new
                for span, new in self._includes[path].items()
            }
            dropped = (x for x, own in self._declarations.items() if own == path and x not in kept)
            changes |= {span: "" for each in dropped for span in each.spans}
            parts, at = [f"#line 1 {quoted(path)}\n"], 0
            for (start, end), new in sorted(changes.items()):
                parts += text[at:start], new, "\n" * text.count("\n", start, end)
                at = end
            copies[path].write_bytes(os.fsencode("".join([*parts, text[at:], "\n"])))
        return copies

    def uses(self, word: str, wanted: Collection[str]) -> bool:
        """Whether the code of those kernels has that word."""
        return word in self._expanded(x for each in self._needed(wanted) for x in each.tokens)

    def _read(self, path: Path) -> None:
        if path in self._texts:
            return
        self._texts[path] = text = read_source(path)
        for item in read_declarations(text, self._whole_macros):
            if isinstance(item, Declaration):
                self._declarations[self._without_host_members(item, path)] = path
            elif item.kind == "define":
                self._define(item.rest)
            elif item.kind == "include":
                self._include(path, item)

    def _without_host_members(self, declaration: Declaration, path: Path) -> Declaration:
        """Each becomes a declaration of its own, which no kernel can need."""
        removed = set[tuple[int, int]]()
        for each in members(self._texts[path], declaration):
            is_plain = "=" not in each.tokens[-3:] and not self._is_generated(each)
            if each.is_function and is_plain and not self._expanded(each.tokens) & _OF_A_TYPE:
                self._declarations[each] = path
                removed.update(each.spans)
        pairs = zip(declaration.tokens, declaration.spans, strict=True)
        kept = [(token, span) for token, span in pairs if span not in removed]
        return replace(declaration, tokens=[x for x, _ in kept], spans=[x for _, x in kept])

    def _define(self, text: str) -> None:
        if words := words_in(text):
            self._macros[words[0]].update(words[1:])
            if text.endswith((";", "}")):
                self._whole_macros.add(words[0])

    def _include(self, path: Path, directive: Directive) -> None:
        """One that is neither found nor the host's is left for the compiler to find or to miss."""
        if not (named := re.match(r'(["<])([^">]+)[">]', directive.rest)):
            return
        folders = [*[path.parent] * (named[1] == '"'), *self._folders]
        header = next(filter(os.path.isfile, (each / named[2] for each in folders)), None)
        if header is not None:
            self._includes[path][directive.span] = header.resolve()
            self._read(header.resolve())
        elif _HOST_HEADER.fullmatch(named[2]):
            self._includes[path][directive.span] = ""
        elif _LIBRARY_HEADER.fullmatch(named[2]):
            self._includes[path][directive.span] = f'#include "{_HALVES}"'

    def _expanded(self, words: Iterable[str]) -> set[str]:
        """With whatever macros may put in their place."""
        found = set(words)
        waiting = list(found & self._macros.keys())
        while waiting:
            new = self._macros[waiting.pop()] - found
            found |= new
            waiting += new & self._macros.keys()
        return found

    def _is_generated(self, declaration: Declaration) -> bool:
        """Whether it is a macro's call, so that what it declares is not known."""
        first, *rest = declaration.head or [""]
        is_alone = rest in ([], ["("]) or (rest[0] == "(" and not declaration.is_function)
        return is_alone and first in self._macros and first != "static_assert"

    def _needed(self, wanted: Collection[str]) -> set[Declaration]:
        waiting = [each for each in self.kernels if not each.names.isdisjoint(wanted)]
        waiting = waiting or self.kernels
        namespaces = {"std", "cooperative_groups"}
        namespaces.update(*(words_in(" ".join(each.namespaces)) for each in self._declarations))
        by_name = defaultdict(list)
        for each in self._declarations:
            head = self._expanded(each.head)
            if self._is_generated(each):
                waiting += [each] * bool(head & _DECLARING)
            elif each.head[:2] == ["using", "namespace"]:
                waiting += [each] * (each.head[-1] in namespaces)
            elif not each.is_function or head & _ON_DEVICE:
                waiting += [each] * ("operator" in each.head)  # it is called by no name
                for name in self._expanded(each.names):
                    by_name[name].append(each)
        kept, words = set(), set(wanted)
        while waiting or words:
            kept.update(waiting)
            words = self._expanded(words.union(*(each.tokens for each in waiting)))
            waiting, words = [each for word in words for each in by_name.pop(word, ())], set()
        return kept


def read_source(path: Path) -> str:
    with explained("read", path):
        data = path.read_bytes()
    return (decode_text(data) if b"\0" in data else os.fsdecode(data)).removeprefix("\ufeff")


def quoted(path: Path) -> str:
    """As a string of C's."""
    return '"' + re.sub(r'["\\]', r"\\\g<0>", str(path)).replace("\n", "\\n") + '"'
