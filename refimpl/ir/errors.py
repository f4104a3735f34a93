"""Why code cannot be built. A front end adds where in its source that was."""

from refimpl.errors import InputError


class Malformed(InputError):
    """The source breaks the rules of its language."""


class Unsupported(InputError):
    """The source is legal, but uses something that the interpreter lacks."""

    kind = "unsupported"
