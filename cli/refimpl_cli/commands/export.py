from typing import Any

import click

import refimpl
from refimpl_cli import options
from refimpl_cli.helping import documented
from refimpl_cli.output import print_json


@documented(
    "export",
    "refimpl generate tanh --count 1023 -o set",
    "refimpl export set --format c -o board",
    "refimpl export set --format csv --rule ulp:2 -o tanh.csv",
)
@click.argument("vectors", metavar="SET")
@click.option("--format", type=click.Choice(["c", "hex", "csv", "npz"]), required=True)
@click.option("-o", "--output", metavar="PATH", required=True, help="A file; for c, or a folder.")
@click.option("--rule", metavar="RULE", multiple=True, help="Repeatable.  [default: the set's]")
@click.option("--allow-flush", is_flag=True, help="Accept flushed subnormals, except under bits.")
@click.option("--prefix", default="refimpl", show_default=True, help="Of the C header's names.")
@options.call_options
@options.json_option
def command(vectors: str, output: str, as_json: bool, **flags: Any) -> None:
    """Write a set for a board or a simulator.

    Each element has its accepted range. The format c writes a header, and a C99 runner that calls
    your function and writes a dump. --args or --interface says how that function is called.
    """
    files = refimpl.export(vectors, output, **options.library_options(flags))
    if as_json:
        print_json({"files": [str(file) for file in files]})
    else:
        click.echo(f"Wrote {' and '.join(map(str, files))}")
