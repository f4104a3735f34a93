from dataclasses import asdict
from typing import Any

import click

from refimpl_cli.helping import documented
from refimpl_cli.options import json_option
from refimpl_cli.output import print_json

_Listing = tuple[dict[str, Any], list[list[str]]]


def _ops() -> _Listing:
    from refimpl.ops import OPS

    entries = [
        {
            "name": op.name,
            "inputs": op.arity,
            "types": list(map(str, op.types)),
            "summary": op.summary,
            "operands": list(op.operands),
            "params": dict(map(_default, op.params)),
        }
        for op in OPS.values()
    ]
    # A line for each set of types keeps the table narrow.
    rows = []
    for types in dict.fromkeys(op.types for op in OPS.values()):
        rows.append(["On types", " ".join(map(str, types))])
        rows += [[f"  {_signature(op)}", op.summary] for op in OPS.values() if op.types == types]
    return {"ops": entries}, rows


def _default(parameter: Any) -> tuple[str, str | None]:
    """As `--param` would take it; None if it must be given."""
    return parameter.name, None if parameter.default is None else str(parameter.default).lower()


def _signature(op: Any) -> str:
    params = [f"{name}={text or '?'}" for name, text in map(_default, op.params)]
    return f"{op.name}({', '.join([*op.operands, *params])})"


def _models() -> _Listing:
    from refimpl.models import MODELS

    entries, rows = [], []
    for model in MODELS.values():
        ops = {op: list(map(str, types)) for op, types in model.supported().items()}
        entries.append({"name": model.name, "summary": model.summary, "ops": ops})
        rows.append([model.name, model.summary])
        for types in dict.fromkeys(map(" ".join, ops.values())) if model.name != "exact" else ():
            rows.append(
                ["", f"  {types}: {' '.join(op for op in ops if ' '.join(ops[op]) == types)}"]
            )
    return {"models": entries}, rows


def _rules() -> _Listing:
    from refimpl.judge.rules import SUMMARIES

    entries = [{"name": name, "summary": summary} for name, summary in SUMMARIES.items()]
    return {"rules": entries}, [list(item) for item in SUMMARIES.items()]


def _interfaces() -> _Listing:
    from refimpl.harness.interfaces import STORED, get_interface

    entries = [{"name": name, "summary": get_interface(name).summary} for name in STORED]
    return {"interfaces": entries}, [list(entry.values()) for entry in entries]


def _devices() -> _Listing:
    from refimpl.harness import list_devices

    usable, unusable, absent = list_devices()

    def row(device: Any, text: str) -> list[str]:
        platform = f" ({device.platform})" if device.platform else ""
        return [device.api, f"{device.name}{platform}: {text}"]

    rows = [row(info, " ".join(info.types)) for info in usable]
    rows += [row(each, f"unusable: {each.reason}") for each in unusable]
    rows += [[api, f"unavailable: {reason}"] for api, reason in absent.items()]
    data = {"devices": [each.to_json() for each in usable], "unusable": list(map(asdict, unusable))}
    return {**data, "unavailable": absent}, rows


def _engines() -> _Listing:
    from refimpl.ir.evaluators.choice import described

    entries = [{"name": name, "summary": summary} for name, summary in described().items()]
    return {"engines": entries}, [list(entry.values()) for entry in entries]


_LISTINGS = {
    "ops": _ops,
    "models": _models,
    "rules": _rules,
    "interfaces": _interfaces,
    "devices": _devices,
    "engines": _engines,
}


@documented("list", "refimpl list interfaces", "refimpl list ops rules --json")
@click.argument("topics", nargs=-1, type=click.Choice(list(_LISTINGS)))
@json_option
def command(topics: tuple[str, ...], as_json: bool) -> None:
    """List the ops, models, rules, interfaces, devices and engines."""
    from refimpl.render.phrases import printable, table

    data: dict[str, Any] = {}
    for topic in topics or _LISTINGS:
        entries, rows = _LISTINGS[topic]()
        data |= entries
        if not as_json:
            click.echo(printable("\n".join([topic.capitalize(), *table(rows, "  "), ""])))
    if as_json:
        print_json(data)
