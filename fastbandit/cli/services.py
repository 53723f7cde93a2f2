"""What the commands that run until stopped share."""

import logging
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

redis_option = click.option(
    "--redis", "url", required=True, metavar="URL", envvar="FASTBANDIT_REDIS", show_envvar=True
)


@contextmanager
def until_signalled(stop: Callable[[], None]) -> Iterator[None]:
    """For a long-running command: it logs, and Ctrl-C or SIGTERM call `stop`."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    usual = {s: signal.signal(s, lambda *_: stop()) for s in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for stop_signal, handler in usual.items():
            signal.signal(stop_signal, handler)
