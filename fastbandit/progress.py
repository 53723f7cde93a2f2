"""A progress bar on standard error: on a terminal only, and only once the work proves long."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

PATIENCE_SECONDS = 0.5


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the share of the work done. Until then, the bar pulses."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda share: None
        return
    finished, shares = threading.Event(), [0.0]

    def draw() -> None:
        if finished.wait(PATIENCE_SECONDS):
            return
        from rich.console import Console
        from rich.progress import Progress

        console = Console(stderr=True)
        with Progress(console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(label, total=None)
            while not finished.wait(0.1):
                bar.update(task, completed=shares[0], total=1 if shares[0] else None)

    painter = threading.Thread(target=draw, daemon=True)
    painter.start()
    try:
        yield lambda share: shares.__setitem__(0, share)
    finally:
        finished.set()
        painter.join()
