"""`fastbandit replay`."""

import json
from pathlib import Path

import click

from fastbandit.cli.policies import POLICIES, Recipe
from fastbandit.cli.simulate import DEFAULT_EVENTS, events_option
from fastbandit.evaluation.news import news_day
from fastbandit.evaluation.replay import compare
from fastbandit.logs.reading import open_source

# The settings of the usual line-up are scaled to click rates of a few per cent.
LINE_UP = (
    "random",
    "epsilon-greedy",
    "ucb1:alpha=0.1",
    "softmax:temperature=0.005",
    "thompson",
    "linucb",
)


@click.command()
@click.argument("logs", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--policy",
    "policies",
    multiple=True,
    metavar="NAME[:SETTINGS]",
    help=f"Repeat to compare. One of {', '.join(POLICIES)}, as in linucb:alpha=0.2,l2=10. "
    "Default: one of each.",
)
@click.option("--arm", metavar="COL", help="The column of the arm shown.")
@click.option("--reward", metavar="COL", help="The column of its reward.")
@click.option("--propensity", metavar="COL", help="The logger's probability of it, or 'uniform'.")
@click.option("--features", metavar="COLS", multiple=True, help="Names or patterns, with commas.")
@click.option("--candidates", metavar="COL", help="The arms on offer in each event.")
@click.option("--position", metavar="COL", help="The slot in which the arm was shown.")
@click.option("--time", metavar="COL", help="The time of each event.")
@click.option("--runs", default=20, show_default=True, help="Copies of each policy to train.")
@click.option("--seed", default=0, show_default=True, help="Seeds the runs and the simulated day.")
@click.option("--level", default=0.95, show_default=True, help="Of the intervals.")
@events_option
@click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON.")
def replay(
    logs: tuple[Path, ...],
    policies: tuple[str, ...],
    features: tuple[str, ...],
    runs: int,
    seed: int,
    level: float,
    events: int,
    as_json: bool,
    **columns: str | None,
) -> None:
    """Compare policies on LOGS, or on a simulated news day."""
    recipes = [Recipe.parse(text) for text in policies or LINE_UP]
    named = [name.strip() for listed in features for name in listed.split(",") if name.strip()]
    if logs:
        if events != DEFAULT_EVENTS:
            raise ValueError("--events sizes the simulated day; a log is replayed whole")
        # An empty name leaves a column unread.
        chosen = {role: False if name == "" else name for role, name in columns.items()}
        log = open_source(logs, named if features else None, **chosen)
    elif features or any(columns.values()):
        raise ValueError("the options name columns, but no log was given")
    else:
        log = news_day(events, seed)
    if not policies and not log.features:
        recipes = [recipe for recipe in recipes if not recipe.needs_features]

    built = {recipe.text: recipe.build(log.features) for recipe in recipes}
    comparison = compare(built, log, runs=runs, seed=seed, level=level)
    if as_json:
        click.echo(json.dumps({"simulated": not logs, **comparison.to_dict()}, indent=2))
    else:
        click.echo(f"{'' if logs else 'A simulated news day: '}{comparison}")
