from typing import Any

import click

import refimpl
from refimpl_cli import options
from refimpl_cli.output import print_json


@click.command("export")
@click.argument("vectors", metavar="SET")
@click.option("--format", type=click.Choice(["c", "hex", "csv", "npz"]), required=True)
@click.option("-o", "--output", metavar="PATH", required=True, help="A file; for c, or a folder.")
@click.option("--rule", metavar="RULE", multiple=True, help="Repeatable.  [default: the set's]")
@click.option("--allow-flush", is_flag=True, help="Accept flushed subnormals, except under bits.")
@click.option("--prefix", default="refimpl", show_default=True, help="Of the C header's names.")
@options.json_option
def command(vectors: str, output: str, as_json: bool, **flags: Any) -> None:
    """Write a set for a board or a simulator, with each element's accepted range.

    The format c writes a header, and a C99 runner that calls your function and writes a dump.
    """
    files = refimpl.export(vectors, output, **options.library_options(flags))
    if as_json:
        print_json({"files": [str(file) for file in files]})
    else:
        click.echo(f"Wrote {' and '.join(map(str, files))}")
