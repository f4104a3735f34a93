from typing import Any

import click

import refimpl
from refimpl_cli import options
from refimpl_cli.helping import documented
from refimpl_cli.output import Outputs


@documented(
    "diff",
    "refimpl generate tanh --count 1023 -o set",
    "refimpl run set --device c --kernel examples/tanh.c -o y.bin",
    "refimpl diff set y.bin --rule ulp:2",
    "refimpl diff --op tanh --input set/input0.bin y.bin --dtype f32",
    "refimpl diff set y.bin set/expected.bin",
)
@click.argument("files", metavar="[SET] OUTPUT [SECOND]", nargs=-1, required=True)
@click.option("--op", metavar="OP", help="Judge a dump with no set; needs --input.")
@options.input_option
@options.range_option
@options.rule_options
@options.report_options
@options.model_options
@options.read_options
@options.layout_options
@options.explained_options
def command(files: tuple[str, ...], op: str | None, **flags: Any) -> int:
    """Judge what came back from a device.

    With two dumps, each is judged against the truth, and their differences are sorted into legal
    noise and real disagreement.
    """
    outputs = Outputs(flags)
    chosen = options.library_options(flags)
    inputs = chosen.pop("inputs", None)
    target, dumps = options.set_or_op(files, op, inputs, most=2)
    if len(dumps) == 2:
        first, second = dumps
        return outputs.show(
            refimpl.diff_pair(target, first, second, inputs=inputs, explain=True, **chosen)
        )
    if op is None:
        return outputs.show(refimpl.diff(target, dumps[0], explain=True, **chosen))
    return outputs.show(refimpl.compare(op, inputs, dumps[0], explain=True, **chosen))
