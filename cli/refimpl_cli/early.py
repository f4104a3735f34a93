"""Starting a device's worker while the command is still importing the library."""

import click

from refimpl.device_kinds import DEVICE_KINDS


def start_worker(device: str | None) -> None:
    """For as long as this command runs. Whatever is wrong with the name is reported later."""
    from refimpl.process import head_start

    kind = DEVICE_KINDS.get((device or "").partition(":")[0].lower())
    if kind is not None and kind.backend:
        click.get_current_context().with_resource(head_start(kind.backend))
