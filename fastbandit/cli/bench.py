"""`fastbandit bench`."""

import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from fastbandit.evaluation.news import FULL_DAY_EVENTS, news_day
from fastbandit.evaluation.result import as_plain
from fastbandit.evaluation.thesis import line_up, run_thesis, tables
from fastbandit.logs.reading import open_source

DEFAULT_DAYS = 20


@click.group()
def bench() -> None:
    """Repeat a published comparison."""


@bench.command()
@click.argument("logs", nargs=-1, type=click.Path(path_type=Path))
@click.option("--days", type=click.IntRange(1), help=f"Simulated days.  [default: {DEFAULT_DAYS}]")
@click.option("--events", type=int, help=f"In a simulated day.  [default: {FULL_DAY_EVENTS}]")
@click.option("--runs", type=int, help="Of each policy a day.  [default: 1, or 5 for one day]")
@click.option("--seed", default=0, show_default=True, help="The first simulated day, and the runs.")
@click.option("--level", default=0.95, show_default=True, help="Of the intervals.")
@click.option("--device", default="cpu", show_default=True, help="For the networks: cpu or gpu.")
@click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON.")
def thesis(
    logs: tuple[Path, ...],
    days: int | None,
    events: int | None,
    runs: int | None,
    seed: int,
    level: float,
    device: str,
    as_json: bool,
) -> None:
    """The neural and two-level bandits against LinUCB, on LOGS of a day each or simulated days."""
    if logs and not (days is None and events is None):
        raise ValueError("--days and --events size a simulation; logs are replayed whole")
    sources = [open_source(log) for log in logs]
    count, size = len(logs) or days or DEFAULT_DAYS, FULL_DAY_EVENTS if events is None else events
    runs = (5 if count == 1 else 1) if runs is None else runs
    entries = line_up((sources[0] if sources else news_day(1)).features, device)

    def each_day() -> Iterator[Any]:
        for day in range(count):
            if sys.stderr.isatty():
                click.echo(f"Day {day + 1} of {count}", err=True)
            yield sources[day] if sources else news_day(size, seed + day)

    rows = run_thesis(entries, each_day(), runs, seed, level)
    if as_json:
        figures = {"simulated": not logs, "days": count, "runs": runs, "level": level}
        click.echo(json.dumps(figures | {"rows": [as_plain(asdict(r)) for r in rows]}, indent=2))
        return
    plural = "s" * (count > 1)
    played = f"log{plural}" if logs else f"simulated day{plural} of {size:,} events"
    click.echo(
        f"{count} {played}, {runs} run{'s' * (runs > 1)} of each policy on each.\n"
        "The thesis's figures are from one day of Yahoo's R6A log.\n"
    )
    click.echo(tables(rows, level))
