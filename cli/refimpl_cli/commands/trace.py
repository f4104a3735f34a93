from typing import Any

import click

import refimpl
from refimpl_cli import options
from refimpl_cli.helping import documented
from refimpl_cli.output import print_json


@documented(
    "trace",
    "refimpl trace examples/naive_tanh.comp 50",
    "refimpl trace elu -1 --kernel examples/elu.cl --args 'n, x, out, alpha'",
    "refimpl trace softplus 100 --expr 'log(1 + exp(x))'",
    "refimpl trace tanh 0.5 --model libclc",
    context_settings=options.NEGATIVE_VALUES,
)
@click.argument("subject", metavar="FILE|OP")
@click.argument("values", metavar="VALUE", nargs=-1, required=True)
@options.model_options
@options.interpreted_options
@options.json_option
def command(subject: str, values: tuple[str, ...], as_json: bool, **flags: Any) -> int:
    """Show each float step of a kernel or a model for one input.

    FILE is OpenCL C, GLSL, SPIR-V, CUDA or PTX. An OP, or a formula, is computed by --model,
    --kernel or --expr. The first overflow, invalid operation, flush and heavy cancellation are
    marked. For several operands, VALUE is A,B or A,B,C.
    """
    options.no_stray_flags([subject, *values])
    if len(values) != 1:
        raise click.UsageError("trace follows one VALUE; for several operands, write A,B or A,B,C")
    result = refimpl.trace(subject, *values[0].split(","), **options.library_options(flags))
    if as_json:
        print_json(result.to_dict())
    else:
        click.echo(str(result))
    return 1 if result.faults else 0
