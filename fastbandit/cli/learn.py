"""`fastbandit learn`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import fastbandit as fb
from fastbandit.cli import services
from fastbandit.cli.options import Command


def _seconds(name: str, default: float | None, text: str) -> Callable[[Command], Command]:
    return click.option(
        name, type=float, default=default, show_default=True, metavar="SECONDS", help=text
    )


@click.command()
@services.redis_option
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
    with services.until_signalled(learner.stop):
        counts = learner.run()
    click.echo(
        ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items()) or "No events"
    )
