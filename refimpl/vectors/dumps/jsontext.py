"""JSON and JSON Lines dumps. Numbers stay text until they are rounded, once, to the type."""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from refimpl.vectors.dumps.columns import ALL, INDEX_NAMES, index_order, refuse_mixed_types
from refimpl.vectors.dumps.numerals import Numerals
from refimpl.vectors.dumps.packed import Packed
from refimpl.vectors.dumps.request import JSON_SUFFIXES, Dump, Request, is_usual_name

_OBJECT = re.compile(r'[\s\[]*+\{\s*+"[^"\n]*+"\s*+:')
_PRINTED_LIST = re.compile(r"nan|inf|,\s*\]")  # as Python or a loop in C writes one: that is text
_SPACE = re.compile(r"\s*")
_CONSTANTS = {None: "null", True: "true", False: "false"}


@dataclass
class _Column:
    """All that lies under the same keys, in whichever lists."""

    values: list[str] = field(default_factory=list)
    is_list: bool = False
    lacking: int | None = None  # the first record of a list that has no such key


_Columns = dict[tuple[str, ...], _Column]


def is_json(request: Request, text: str) -> bool:
    if request.path.suffix.lower() not in JSON_SUFFIXES:
        return _OBJECT.match(text) is not None
    return '"' in text or not _PRINTED_LIST.search(text)


def read_json(request: Request, text: str) -> Dump:
    columns: _Columns = defaultdict(_Column)
    try:
        _gather(_with_positions(request, _parsed(request, text)), (), columns, in_list=False)
    except RecursionError:
        raise request.error("the JSON is nested too deeply") from None
    name, values = _choose(request, columns)
    numerals = Numerals(request, Packed(values), lines=None, column=name)
    if "null" in values:
        raise numerals.error_at(
            "null may stand for NaN, an infinity or a missing value. Write NaN and Infinity as "
            "Python's json does, or as strings",
            values.index("null"),
        )
    return numerals.parse()


def _parsed(request: Request, text: str) -> Any:
    """The document, or a list of them if several follow one another."""

    def as_object(pairs: list[tuple[str, Any]]) -> Any:
        members = dict(pairs)
        if len(members) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise request.error(f"an object has the key {key[:40]!r} twice")
        return _without_pandas_layout(request, members)

    decoder = json.JSONDecoder(
        parse_float=str,
        parse_int="{}.".format,  # with a point, it cannot be taken for a hex word
        parse_constant=str,
        object_pairs_hook=as_object,
    )
    documents, end = [], 0
    try:
        while (space := _SPACE.match(text, end)) and space.end() < len(text):
            document, end = decoder.raw_decode(text, space.end())
            documents.append(document)
    except json.JSONDecodeError as error:
        problem = f"not valid JSON, or cut short: {error.msg} (column {error.colno})"
        raise request.error(problem, error.lineno) from None
    return documents[0] if len(documents) == 1 else documents


def _without_pandas_layout(request: Request, members: dict[str, Any]) -> Any:
    """The list that an object stands for, if it is one of the layouts of `to_json`."""
    if members and all(key.isdecimal() and len(key) < 20 for key in members):
        return [members[key] for key in sorted(members, key=int)]
    match members:
        case {"schema": {"fields": _}, "data": list(records)}:
            return records
        case {"name": _, "index": list(), "data": list(values)}:
            return values
        case {"columns": list(names), "data": list(rows)}:
            keys = [str(name).rstrip(".") for name in names]
            if len(set(keys)) < len(keys) or not _is_matrix(rows) or len(rows[0]) != len(keys):
                raise request.error('the rows of "data" do not have one value for each column')
            return [dict(zip(keys, row, strict=True)) for row in rows]
    return members


def _is_matrix(rows: Any) -> bool:
    is_nested = isinstance(rows, list) and all(isinstance(row, list) for row in rows)
    return is_nested and len(set(map(len, rows))) == 1


def _with_positions(request: Request, document: Any) -> Any:
    """Nested lists are one flat list, unless one of their columns is asked for."""
    if request.column in (None, ALL) or not _is_matrix(document):
        return document
    return [{str(at): value for at, value in enumerate(row)} for row in document]


def _gather(node: Any, keys: tuple[str, ...], columns: _Columns, *, in_list: bool) -> None:
    if isinstance(node, dict):
        for key, member in node.items():
            _gather(member, (*keys, key), columns, in_list=in_list)
    elif isinstance(node, list):
        if not node:
            columns[keys].is_list = True
        has_values = not all(isinstance(item, dict | list) for item in node)
        for item in node:
            # An object among values stands where a value should.
            is_stray = has_values and isinstance(item, dict)
            _gather("{...}" if is_stray else item, keys, columns, in_list=True)
        uses = Counter(key for item in node if isinstance(item, dict) for key in item)
        for key in (key for key, count in uses.items() if count < len(node)):
            having = (isinstance(item, dict) and key in item for item in node)
            columns[*keys, key].lacking = next(at for at, has in enumerate(having) if not has)
    else:
        column = columns[keys]
        column.values.append(" ".join(_CONSTANTS.get(node, node).split()))
        column.is_list |= in_list


def _choose(request: Request, columns: _Columns) -> tuple[str, list[str]]:
    """The name and values of the column that is meant."""
    # A column goes by its last key, unless another ends in the same.
    uses = Counter(keys[-1:] for keys in columns)
    names = [".".join(keys[-1:] if uses[keys[-1:]] == 1 else keys) for keys in columns]
    found = list(columns.values())
    refuse_mixed_types(request, names, lambda at: found[at].values)
    numeric = [
        at
        for at, column in enumerate(found)
        if any(map(request.is_number, column.values[:8]))
        or (not any(column.values) and is_usual_name(names[at], request.role))
    ]
    # A lone number beside lists is a count or a setting.
    numeric = [at for at in numeric if found[at].is_list] or numeric
    if not numeric:
        raise request.error("the JSON has no numbers in it, so the dump is empty")
    indices = [at for at in numeric if names[at] and names[at].lower() in INDEX_NAMES]
    numeric = [at for at in numeric if at not in indices] or numeric
    if request.column == ALL and len(numeric) == 1:
        (chosen,) = numeric
    else:
        chosen = request.choose("key", names, numeric)
    name, values, path = names[chosen], found[chosen].values, list(columns)[chosen]
    for depth in range(len(path)):
        if (outer := columns.get(path[: depth + 1])) and outer.lacking is not None:
            raise request.error(f"record {outer.lacking} has no {path[depth]!r}, but others do")
    if not values:
        raise request.error(f"the list {name!r} is empty")
    if len(numeric) > 1:
        request.note(f"took the key {name!r}")
    if indices and len(found[indices[0]].values) == len(values) and chosen not in indices:
        order = index_order((each.rstrip(".") for each in found[indices[0]].values), named=True)
        values = values if order is None else [values[at] for at in order]
    return name, values
