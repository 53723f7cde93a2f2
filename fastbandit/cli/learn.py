"""`fastbandit learn`."""

import logging
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click

import fastbandit as fb

Command = TypeVar("Command", bound=Callable[..., Any])


def _seconds(name: str, default: float | None, text: str) -> Callable[[Command], Command]:
    return click.option(
        name, type=float, default=default, show_default=True, metavar="SECONDS", help=text
    )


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


@click.command()
@redis_option
@click.option(
    "--folder",
    default="fastbandit-state",
    show_default=True,
    type=click.Path(path_type=Path),
    help="For the checkpoint and the log.",
)
@click.option(
    "--start",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A saved policy or checkpoint for a new folder. Default: the first worker's.",
)
@click.option("--name", default="fastbandit", show_default=True, help="As given to the workers.")
@_seconds("--window", 600, "How long a reward may take.")
@click.option("--default-reward", default=0.0, show_default=True, help="Where none comes.")
@_seconds("--idle", None, "Remove arms not offered for this long. Default: never.")
@_seconds("--publish-every", 1, "Between snapshots.")
@_seconds("--checkpoint-every", 5, "Between checkpoints, after which the stream is trimmed.")
@_seconds("--log-every", 60, "Between log files.")
@_seconds("--grace", 30, "How long to keep decisions open for a silent worker.")
def learn(url: str, folder: Path, start: Path | None, **options: Any) -> None:
    """Learn from a fleet's events on Redis, until Ctrl-C or SIGTERM."""
    saved = fb.load(start) if start else None
    policy = saved.policy if isinstance(saved, fb.Joiner) else saved
    learner = fb.serving.Learner(url, folder, policy, **options)
    with until_signalled(learner.stop):
        counts = learner.run()
    click.echo(
        ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items()) or "No events"
    )
