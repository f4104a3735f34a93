"""What a shared library defines and what it needs, as `nm` tells."""

import re
import shutil
from pathlib import Path
from typing import NamedTuple

from refimpl.toolchain.tools import run_tool

_LINE = re.compile(r"^[0-9a-f ]+ (\w) ([^@\n]+)(@.*)?$", re.MULTILINE)
_GENERATED = re.compile(
    r"_init|_fini|__do_global.*|_GLOBAL_.*|.*[.$].*|(de)?register_tm_clones|frame_dummy|call_weak_fn"
)


class Symbol(NamedTuple):
    symbol: str  # as the loader knows it
    declared: str  # in C++, with its namespace and its parameters
    kind: str  # nm's letter
    has_version: bool

    @property
    def is_function(self) -> bool:
        return self.kind in "TtWi" and not _GENERATED.fullmatch(self.symbol)

    @property
    def may_be_missing(self) -> bool:
        """What the system's libraries define has a version."""
        return self.kind == "U" and not self.has_version

    @property
    def name(self) -> str:
        """With no parameters, nor the return type that a template's instance has."""
        return re.sub(r"^[^<]* ", "", self.declared.partition("(")[0])

    def answers_to(self, entry: str) -> bool:
        names = self.symbol, self.declared, self.name
        entry = re.sub(r"([(,] *)const ([\w: ]+)", r"\1\2 const", entry)  # as nm spells it
        return entry.replace(" ", "") in (each.replace(" ", "") for each in names)


def symbols(library: Path, timeout: float, *, hidden: bool = False) -> list[Symbol] | None:
    """Those that a loader sees, and if asked the others. None if no `nm` can say."""
    if (nm := shutil.which("nm")) is None:
        return None
    listings = []
    for options in ("-p", "-pC"):
        done = run_tool([nm, options if hidden else f"{options}D", str(library)], library, timeout)
        if done.returncode:
            return None
        listings.append(_LINE.findall(done.stdout.decode(errors="replace")))
    pairs = zip(*listings, strict=True)
    return sorted(Symbol(a[1], b[1], a[0], bool(a[2])) for a, b in pairs)
