"""`fastbandit quotas`."""

from typing import Any

import click

import fastbandit as fb
from fastbandit.cli import services


@click.command()
@services.redis_option
@click.option("--name", default="fastbandit", show_default=True, help="As given to the readers.")
@click.option("--channels", metavar="A,B,...", help="Default: those of a QuotaReader.")
@click.option("--budget", type=int, help="The sum of the quotas, to go with --channels.")
@click.option("--minimum", type=int, help="Of each channel's quota.  [default: 1]")
@click.option("--maximum", type=int, help="Of each channel's quota.")
@click.option("--every", default=60.0, show_default=True, metavar="SECONDS", help="Between steps.")
def quotas(
    url: str, name: str, channels: str | None, budget: int | None, every: float, **limits: Any
) -> None:
    """Tune recall quotas on Redis, until Ctrl-C or SIGTERM."""
    if (channels is None) != (budget is None):
        raise ValueError("--channels and --budget go together")
    options = {setting: value for setting, value in limits.items() if value is not None}
    tuner = None
    if channels is not None and budget is not None:
        tuner = fb.feed.QuotaTuner(map(str.strip, channels.split(",")), budget, **options)
    service = fb.feed.QuotaService(url, tuner, name=name, **options)
    with services.until_signalled(service.stop):
        service.run(every)
    click.echo(f"Best so far: {service.tuner.best()}" if service.tuner else "No channels were seen")
