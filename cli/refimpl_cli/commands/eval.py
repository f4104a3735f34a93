from typing import Any

import click

import refimpl
from refimpl.errors import InputError
from refimpl_cli import options
from refimpl_cli.output import print_json

_FORMS = {1: "single values, with a decimal point", 2: "pairs written A,B", 3: "triples, A,B,C"}


@click.command("eval", context_settings=options.NEGATIVE_VALUES)
@click.argument("op")
@click.argument("values", nargs=-1, required=True)
@options.model_options
@options.json_option
def command(op: str, values: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Show a model's result for some values.

    A value is a decimal, a hex float (0x1.8p1), inf, nan or a bit pattern (0x7fc00000).
    Two operands are written A,B, and three A,B,C. The values are one row.
    """
    from refimpl.api.options import ModelOptions, parse
    from refimpl.bits import as_uint
    from refimpl.formats import F32
    from refimpl.literals import describe, parse_bits

    options.no_stray_flags([op, *values])
    chosen = options.library_options(flags)
    choice = parse(chosen, ModelOptions).model
    function, fmt = choice.resolve(op)
    fmt = fmt or F32
    rows = [value.split(",") for value in values]
    for value, row in zip(values, rows, strict=True):
        if len(row) != function.arity:
            raise InputError(f"{function.name} takes {_FORMS[function.arity]}, not {value!r}")
    patterns = [[parse_bits(text, fmt) for text in row] for row in rows]
    outputs = as_uint(refimpl.evaluate(op, *fmt.from_bits(patterns).T, **chosen)).tolist()

    output_format = choice.call(function, fmt).output
    results = [
        ([describe(bits, fmt) for bits in row], describe(output, output_format))
        for row, output in zip(patterns, outputs, strict=True)
    ]
    if as_json:
        entries = [{"inputs": inputs, "output": output} for inputs, output in results]
        name = choice.model.name if choice.model else "exact"
        print_json({"op": function.name, "dtype": fmt.name, "model": name, "results": entries})
        return
    name = function.name if function.name.isidentifier() else "f"
    calls = [f"{name}({', '.join(x['decimal'] for x in inputs)})" for inputs, _ in results]
    for call, (inputs, y) in zip(calls, results, strict=True):
        bits = ", ".join(x["bits"] for x in inputs)
        click.echo(
            f"{call:{max(map(len, calls))}} = {y['decimal']:15} {y['hex']:17} {bits} -> {y['bits']}"
        )
