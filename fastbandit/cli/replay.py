"""`fastbandit replay`."""

from typing import Any

import click

from fastbandit.cli import options
from fastbandit.cli.cluster import connect
from fastbandit.evaluation.replay import compare


@click.command()
@options.policy_option
@options.runs_option(20)
@options.delay_option
@options.level_option
@options.cluster_option
@options.json_option
@options.log_options
def replay(
    log: options.Chosen,
    policies: tuple[str, ...],
    cluster: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Compare policies that learn from LOGS, or from a simulated news day."""
    recipes = options.parse_recipes(policies)
    with connect(cluster) as executor:
        source, outline = log.open(executor)
        log.show(compare(outline.build(recipes), source, executor=executor, **settings), as_json)
