"""The specialization constants that the user has set."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from refimpl.errors import InputError, unknown
from refimpl.harness.calls.passing import about
from refimpl.harness.interfaces.syntax import CallExpr, read_expr
from refimpl.harness.job import Job
from refimpl.harness.signature import Signature


class Constants(NamedTuple):
    literal: tuple[tuple[int, str], ...]  # by id
    computed: Mapping[str, CallExpr]  # for each launch, as in `Convention.spec`


def constants(job: Job, signature: Signature) -> Constants:
    """Each is checked."""
    names, spec = signature.constant_names, dict[int, str]()
    computed = dict[str, CallExpr]()
    ids: dict[int | str, int] = {name: id for id, name in names.items()}
    ids |= {id: id for id in signature.constants}
    for key, text in job.spec:
        if key not in ids:
            known = [
                f"{id} ({names[id]})" if id in names else str(id) for id in signature.constants
            ]
            if isinstance(key, str) and names:
                raise unknown("specialization constant", key, names.values())
            has = ", ".join(known) or "none"
            raise InputError(f"{signature.name} has no specialization constant {key}; it has {has}")
        if ids[key] in spec or str(ids[key]) in computed:
            raise InputError(f"specialization constant {ids[key]} is given by id and by name")
        try:
            with about(f"specialization constant {key}"):
                signature.constants[ids[key]].encode(text)
            spec[ids[key]] = text
        except InputError:
            if ids[key] in signature.local_size_ids or not (expr := _with_names(text)):
                raise
            computed[str(ids[key])] = expr
    return Constants(tuple(spec.items()), computed)


def _with_names(text: str) -> CallExpr | None:
    with suppress(InputError):
        return expr if (expr := read_expr(text)).words() else None
    return None
