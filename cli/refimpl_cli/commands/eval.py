from typing import Any

import click

import refimpl
from refimpl.errors import InputError
from refimpl_cli import options
from refimpl_cli.helping import documented
from refimpl_cli.output import print_json

_UNJUDGED = "is unjudged: the output type cannot hold it, or no precision settles it"
_FORMS = {1: "single values, with a decimal point", 2: "pairs written A,B", 3: "triples, A,B,C"}


@documented(
    "eval",
    "refimpl eval tanh 0.5 -inf 0x7fc00000",
    "refimpl eval pow 2,0.5 --dtype f16",
    "refimpl eval tanh 0.5 --model libclc --mad unfused",
    context_settings=options.NEGATIVE_VALUES,
)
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
    from refimpl.ops import true_values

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
    operands, call = list(fmt.from_bits(patterns).T.copy()), choice.call(function, fmt)
    outputs = as_uint(refimpl.evaluate(op, *operands, **chosen)).tolist()
    model, known = choice.model.name if choice.model else "exact", [True] * len(rows)
    if model == "exact" and (call.op.formula or (call.rounds and not call.output.is_float)):
        known = true_values(call.op, operands, call.output).known.tolist()
    results = [
        ([describe(bits, fmt) for bits in row], describe(output, call.output) if has_one else None)
        for row, output, has_one in zip(patterns, outputs, known, strict=True)
    ]
    if as_json:
        entries = [{"inputs": inputs, "output": output} for inputs, output in results]
        print_json({"op": function.name, "dtype": fmt.name, "model": model, "results": entries})
        return
    name = function.name if function.name.isidentifier() else "f"
    heads = [f"{name}({', '.join(x['decimal'] for x in inputs)})" for inputs, _ in results]
    for head, (inputs, y) in zip(heads, results, strict=True):
        bits = ", ".join(x["bits"] for x in inputs)
        result = f"= {y['decimal']:15} {y['hex']:17} {bits} -> {y['bits']}" if y else _UNJUDGED
        click.echo(f"{head:{max(map(len, heads))}} {result}")
