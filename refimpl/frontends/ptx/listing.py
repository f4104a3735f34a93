"""The module in what `cuobjdump -ptx` prints: one for each source and target, under headings."""

import re

from refimpl.errors import InputError

_HEADING = re.compile(r"^(?:Fatbin \w+ code:|member .*:)[ \t]*$", re.MULTILINE)
_MODULE = re.compile(r"^\s*\.version\b.*?^\s*\.target\s+sm_(\d{1,4})", re.MULTILINE | re.DOTALL)
_SYMBOL = re.compile(r"\.entry\s+([\w$]+)")


def module_in_listing(text: str, file: str, entry: str | None, gpu: int) -> str:
    """The one that a driver would take for that GPU, on the same lines. Plain PTX is unchanged."""
    if not _HEADING.match(text.lstrip()):
        return text
    word, ends = (entry or "").rpartition("::")[2], [x.start() for x in _HEADING.finditer(text)]
    modules: dict[int, list[tuple[int, int]]] = {}  # by target, those that have kernels
    for start, end in zip(ends, [*ends[1:], len(text)], strict=True):
        found = _MODULE.search(text, start, end)
        if found and _SYMBOL.search(text, start, end):
            modules.setdefault(int(found[1]), []).append((found.start(), end))
    if not modules:
        raise InputError(
            f"{file} is a listing of cuobjdump's with no kernel's PTX in it. Machine code cannot "
            "be interpreted, so compile the source with nvcc -ptx"
        )
    spans = modules[max((each for each in modules if each <= gpu), default=min(modules))]
    if len(spans) > 1:
        named = re.compile(rf"{re.escape(word)}|_Z\w*?{len(word)}{re.escape(word)}\w*")
        spans = [x for x in spans if any(map(named.fullmatch, _SYMBOL.findall(text, *x)))]
    if len(spans) != 1:
        raise InputError(
            f"{file} holds the PTX of several sources. Give --entry a kernel that only one of them "
            "has, or get a file for each with cuobjdump -xptx all"
        )
    start, end = spans[0]
    return "\n" * text.count("\n", 0, start) + text[start:end]
