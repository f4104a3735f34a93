from typing import Any

import click

from refimpl_cli import options
from refimpl_cli.helping import documented
from refimpl_cli.output import print_json


@documented(
    "generate",
    "refimpl generate tanh -o tanh-set",
    "refimpl generate elu --param alpha=0.5 --dtype f16 --count 1023 -o elu-set",
    "refimpl generate tanh --kernel examples/naive_tanh.comp -o naive-set",
    "refimpl generate elu --kernel examples/elu.cl --args 'n, x, out, alpha' -o own",
)
@click.argument("op")
@click.option("-o", "--output", metavar="SET", required=True, help="The folder to write.")
@click.option("--force", is_flag=True, help="Replace a set that is already there.")
@options.model_options
@options.choice_options
@options.layout_options
@options.interpreted_options
@options.read_options
@options.json_option
def command(op: str, output: str, force: bool, as_json: bool, **flags: Any) -> None:
    """Write a vector set: inputs, and a model's outputs.

    With --kernel or --expr the outputs are that kernel's own, from the interpreter, and the inputs
    include those at which its branches flip.
    """
    from refimpl.api.generate import generate_with_notes

    vectors, notes = generate_with_notes(op, output, force, options.library_options(flags))
    count, model = vectors.layout.count, vectors.model
    if as_json:
        about: dict[str, Any] = {
            "op": vectors.op.name,
            "dtype": vectors.storage.name,
            "model": model,
        }
        call = vectors.call
        about |= {"out_dtype": call.output.name} if call.has_own_output else {}
        about |= {"params": call.spelt_params()} if call.params else {}
        print_json({"path": output, **about, "count": count, "notes": notes})
        return
    click.echo(
        f"Wrote {output}: {count:,} {vectors.storage} inputs of {vectors.op.name}, model {model}"
    )
    for note in notes:
        click.echo(f"  - {note}")
