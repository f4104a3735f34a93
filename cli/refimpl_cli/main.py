"""The entry point: finds the command, and turns every ending into an exit code."""

import atexit
import contextlib
import gc
import importlib
import io
import json
import os
import re
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from refimpl.errors import deliberate, unknown
from refimpl.float_mode import in_default_mode
from refimpl_cli.helping import Documented

_TASKS = {
    "Check a kernel here": ("run", "sweep", "merge"),
    "Check a kernel for every conformant GPU": ("bound",),
    "Check a kernel that runs elsewhere": ("generate", "export", "diff"),
    "Find out why": ("explain", "trace"),
    "Check a GPU against the model of it": ("probe",),
    "Look things up": ("list", "eval"),
}
COMMANDS = tuple(name for names in _TASKS.values() for name in names)
_EXAMPLES = (
    "refimpl list ops",
    "refimpl run tanh --device c --kernel examples/tanh.c",
    "refimpl run --help",
)
INTERRUPTED, BROKEN_PIPE = 130, 141
_NEGATIVE = re.compile(r"-(0x[0-9a-f.]+p[-+]?\d+|inf|infinity|nan)(,|$)", re.IGNORECASE)
_NEGATED_FORMULA = re.compile(r"-[a-z_]\w*\(|-[(\d.]|-[abcx]\b")


class _Commands(Documented, click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            raise unknown("command", cmd_name, COMMANDS)
        command: click.Command = importlib.import_module(f"refimpl_cli.commands.{cmd_name}").command
        return command

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        room = formatter.width - 4 - max(map(len, COMMANDS))
        for task, names in _TASKS.items():
            with formatter.section(task):
                formatter.write_dl(
                    [(name, self.get_command(ctx, name).get_short_help_str(room)) for name in names]
                )
        super().format_options(ctx, formatter)


@click.group(
    cls=_Commands, examples=_EXAMPLES, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="refimpl")
def group() -> None:
    """Golden vectors and verdicts for element-wise GPU and SIMD kernels.

    \b
    Exit codes: 0 pass, 1 the kernel failed, 2 unusable input or usage,
    3 no device, compiler or build, 4 internal error, 130 interrupted.
    """


@in_default_mode
def invoke(arguments: Sequence[str]) -> int:
    """Run one command line. A command returns its exit code, or None for 0."""
    as_json = "--json" in arguments
    if arguments and arguments[0] == "trace":
        # click would take the capitals in -Inf or -0x1.Dp0 for -I and -D.
        arguments = [word.lower() if _NEGATIVE.match(word) else word for word in arguments]
    if len(arguments) > 1 and _NEGATED_FORMULA.match(arguments[1]):
        arguments = [arguments[0], f" {arguments[1]}", *arguments[2:]]  # or it would be a flag
    try:
        with group.make_context("refimpl", list(arguments)) as context:
            code = group.invoke(context)
        sys.stdout.flush()
        return code or 0
    except click.exceptions.Exit as ending:
        return ending.exit_code
    except click.ClickException as error:
        if as_json:
            return _fail("usage", error.format_message(), 2, as_json)
        error.show()
        return 2
    except (KeyboardInterrupt, click.Abort) as error:
        return _fail("interrupted", str(error) or "interrupted", INTERRUPTED, as_json)
    except BrokenPipeError:
        _drop_output()
        return BROKEN_PIPE
    except Exception as raised:
        # Files are read and written with their own messages, so this one is an output.
        if isinstance(raised, OSError) and not raised.filename:
            message = f"cannot write the output: {raised.strerror or raised}"
            return _fail("input", message, 2, as_json)
        failure = deliberate(raised)
        return _fail(failure.kind, str(failure), failure.exit_code, as_json)


def _fail(kind: str, message: str, code: int, as_json: bool) -> int:
    with contextlib.suppress(OSError):
        if as_json:
            click.echo(json.dumps({"passed": False, "error": {"kind": kind, "message": message}}))
    with contextlib.suppress(OSError):
        click.echo(f"refimpl: {message}", err=True)
    _drop_output()
    return code


def _drop_output() -> None:
    """Discard what cannot be printed, which Python would try again at exit."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _terminate(number: int, frame: object) -> NoReturn:
    """End as Ctrl-C does, so that scratch files go and a sweep saves its checkpoint."""
    signal.signal(number, signal.SIG_DFL)
    atexit.register(signal.raise_signal, number)  # whoever sent it still sees that it worked
    raise KeyboardInterrupt("terminated")


def main() -> NoReturn:
    # Nothing here multiplies matrices, and idle BLAS threads slow every start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, _terminate)
    atexit.register(gc.freeze)  # or Python would search every module for garbage as it ends
    sys.exit(invoke(sys.argv[1:]))
