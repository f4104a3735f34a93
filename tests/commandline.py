"""Running the command line inside the test's own process."""

import contextlib
import io
import json
from dataclasses import dataclass

from refimpl_cli.main import invoke


@dataclass
class Ending:
    code: int
    out: str
    err: str

    @property
    def json(self):
        def refuse(constant):
            raise AssertionError(f"{constant} is not strict JSON")

        return json.loads(self.out, parse_constant=refuse)


def cli(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = invoke([str(argument) for argument in arguments])
    return Ending(code, out.getvalue(), err.getvalue())
