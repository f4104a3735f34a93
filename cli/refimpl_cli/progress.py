"""A progress bar, on a terminal only."""

import contextlib
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bar(
    doing: Callable[[int], str], *, has_rate: bool = False
) -> Iterator[Callable[[int, int], None] | None]:
    """Gives a `progress(done, total)` for the library. `doing(done)` labels the bar."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    from refimpl.render.phrases import printable

    class Rate(progress.ProgressColumn):
        def render(self, task: progress.Task) -> str:
            return f"{(task.speed or 0) / 1e6:,.1f} M/s"

    label, bar = progress.TextColumn("{task.description}", markup=False), progress.BarColumn()
    paced = (
        label,
        bar,
        progress.TaskProgressColumn(),
        Rate(),
        progress.TimeRemainingColumn(),
        "left",
    )
    counted = bar, progress.MofNCompleteColumn(), progress.TimeElapsedColumn(), label
    with progress.Progress(
        *(paced if has_rate else counted),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
    ) as shown:

        def show(done: int, total: int) -> None:
            text = printable(doing(done)) if done < total else None
            # What a resumed sweep starts with must not count toward its rate.
            if shown.task_ids:
                shown.update(shown.task_ids[0], completed=done, description=text)
            else:
                shown.add_task(text or "", total=total, completed=done)

        yield show
