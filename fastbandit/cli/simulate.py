"""`fastbandit simulate`."""

from pathlib import Path

import click

from fastbandit.evaluation.news import DEFAULT_EVENTS, news_day
from fastbandit.logs.files import extensions
from fastbandit.logs.r6_writing import write_r6a


@click.command()
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help=".txt for R6A text, or .csv, .tsv, .jsonl or .parquet; add .gz or .zst to compress text.",
)
@click.option("--events", default=DEFAULT_EVENTS, show_default=True, help="In the day.")
@click.option("--seed", default=0, show_default=True, help="Picks the day.")
def simulate(out: Path, events: int, seed: int) -> None:
    """Write a simulated news day as a log."""
    log = news_day(events, seed)
    if extensions(out)[0] in (".txt", ".r6a", ""):
        write_r6a(log, out)
    else:
        log.write(out)
    click.echo(f"Wrote {len(log):,} simulated events to {out}")
