"""What keeps the source easy to find one's way in, beyond the layers that lint-imports checks."""

import ast
import re
from collections import Counter

from support import ROOT

TREES = {
    ".".join(path.relative_to(base).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_bytes()
    )
    for base, package in ((ROOT, "refimpl"), (ROOT / "cli", "refimpl_cli"))
    for path in (base / package).rglob("*.py")
}


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in TREES else node.module for name in members)


def test_a_class_name_means_one_thing():
    nodes = (node for tree in TREES.values() for node in ast.walk(tree))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert names["Kernel"] == 1
    assert [name for name, count in names.items() if count > 1] == []


def test_no_two_files_import_each_other():
    edges = {(name, other) for name, tree in TREES.items() for other in imported(tree)}
    assert ("refimpl.api.run", "refimpl.harness") in edges
    assert sorted((a, b) for a, b in edges if (b, a) in edges) == []


def possessive_groups(pattern):
    starts = []
    for mark in re.finditer(r"\\.|\(|\)([*+?]\+)?", pattern):
        if mark[0] == "(":
            starts.append(mark.start())
        elif mark[0][0] == ")" and starts:
            group = pattern[starts.pop() : mark.end()]
            yield from [group] if mark[1] else []


def test_a_possessive_group_is_atomic():
    """Debian 12's Python, 3.11.2, keeps what a failed last round of `(?:...)*+` had matched."""
    nodes = (node for tree in TREES.values() for node in ast.walk(tree))
    values = (node.value for node in nodes if isinstance(node, ast.Constant))
    texts = (each.decode("latin-1") if isinstance(each, bytes) else str(each) for each in values)
    groups = [group for text in texts for group in possessive_groups(text)]
    assert groups
    assert [group for group in groups if not group.startswith("(?>")] == []


def test_the_architecture_page_names_real_files_and_classes():
    page = (ROOT / "docs/architecture.md").read_text()
    for path in re.findall(r"`([\w/]+(?:\.py|/))`", page):
        assert (ROOT / "refimpl" / path).exists() or (ROOT / path).exists(), path
    steps = re.findall(r"(?m)^\| \d+\. .* \| `(\w+)` \| `(.*)` \|$", page)
    assert steps
    for name, path in steps:
        assert re.search(rf"(?m)^class {name}\b", (ROOT / "refimpl" / path).read_text()), name
