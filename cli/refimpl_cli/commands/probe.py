import click

import refimpl
from refimpl_cli import options
from refimpl_cli.helping import documented
from refimpl_cli.output import print_json, print_text
from refimpl_cli.progress import progress_bar


@documented("probe", "refimpl probe --device vulkan:llvmpipe --only exp2  # exits 1")
@click.option("--device", metavar="API[:TEXT]", help="One device.  [default: all of NVIDIA's]")
@click.option("--only", metavar="GLOB", multiple=True, help="Just these checks; repeatable.")
@click.option("--all-inputs", is_flag=True, help="Take all 2^32 inputs in checks of one f32.")
@options.json_option
def command(device: str | None, only: tuple[str, ...], all_inputs: bool, as_json: bool) -> int:
    """Check your NVIDIA GPU against refimpl's model of it.

    With no flags, it runs a fixed list of small kernels on each NVIDIA GPU, through CUDA and
    Vulkan, and compares the bits with the interpreter's. The exit status is 0 if all are the same,
    1 if any differ, and 3 if there is no such GPU or a check cannot be run.
    """
    with progress_bar(lambda _: "") as progress:
        result = refimpl.probe(device, only=only or None, all_inputs=all_inputs, progress=progress)
    if as_json:
        print_json(result.to_dict())
    else:
        print_text(str(result))
    return 0 if result.passed else 1 if result.differs else 3
