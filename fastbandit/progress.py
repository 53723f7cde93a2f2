"""A progress bar on standard error: on a terminal only, and only once the work proves long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

PATIENCE_SECONDS = 0.5


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the share of the work that is done."""
    due = time.monotonic() + PATIENCE_SECONDS
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    bar = None

    def report(share: float) -> None:
        nonlocal bar
        if bar is None and on_terminal and time.monotonic() > due:
            from rich.console import Console
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            stack.enter_context(bar).add_task(label, total=1)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=share)

    with ExitStack() as stack:
        yield report
