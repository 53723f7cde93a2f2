"""`fastbandit replay`."""

import json
from pathlib import Path

import click

from fastbandit.cli.policies import POLICIES, Recipe
from fastbandit.evaluation.news import DEFAULT_EVENTS, news_day
from fastbandit.evaluation.replay import compare
from fastbandit.logs.log import Log
from fastbandit.logs.r6 import R6Reader
from fastbandit.logs.reading import open_source
from fastbandit.policies.linear import LinUCB
from fastbandit.policies.thompson import Thompson

# The settings of the usual line-up are scaled to click rates of a few per cent.
LINE_UP = (
    "random",
    "epsilon-greedy",
    "ucb1:alpha=0.1",
    "softmax:temperature=0.005",
    "thompson",
    "linucb",
)
KINDS = {"str": str, "float": float}


@click.command()
@click.argument("logs", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--policy",
    "policies",
    multiple=True,
    metavar="NAME[:SETTINGS]",
    help=f"Repeat to compare. One of {', '.join(POLICIES)}, as in linucb:alpha=0.2,l2=10. "
    "Default: one of each that suits the log.",
)
@click.option("--arm", metavar="COL", help="The column of the arm shown.")
@click.option("--reward", metavar="COL", help="The column of its reward.")
@click.option("--propensity", metavar="COL", help="The logger's probability of it, or 'uniform'.")
@click.option("--features", metavar="COLS", multiple=True, help="As in age,geo_*,zip:str.")
@click.option("--candidates", metavar="COL", help="The arms on offer in each event.")
@click.option("--position", metavar="COL", help="The slot in which the arm was shown.")
@click.option("--time", metavar="COL", help="The time of each event.")
@click.option("--runs", default=20, show_default=True, help="Copies of each policy to train.")
@click.option("--delay", default=0, show_default=True, help="Events until a reward arrives.")
@click.option("--seed", default=0, show_default=True, help="Seeds the runs and the simulated day.")
@click.option("--level", default=0.95, show_default=True, help="Of the intervals.")
@click.option("--events", type=int, help=f"In the simulated day.  [default: {DEFAULT_EVENTS}]")
@click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON.")
def replay(
    logs: tuple[Path, ...],
    policies: tuple[str, ...],
    features: tuple[str, ...],
    runs: int,
    delay: int,
    seed: int,
    level: float,
    events: int | None,
    as_json: bool,
    **columns: str | None,
) -> None:
    """Compare policies on LOGS, or on a simulated news day."""
    recipes = [Recipe.parse(text) for text in policies or LINE_UP]
    if len(set(policies)) < len(policies):
        raise ValueError("the same policy is given twice")
    if logs:
        if events is not None:
            raise ValueError("--events sizes the simulated day; a log is replayed whole")
        # An empty name leaves a column unread.
        chosen = {role: False if name == "" else name for role, name in columns.items()}
        log = open_source(logs, _schema(features) if features else None, **chosen)
    elif features or any(columns.values()):
        raise ValueError("the options name columns, but no log was given")
    else:
        log = news_day(DEFAULT_EVENTS if events is None else events, seed)
    if isinstance(log, Log) and not len(log):
        raise ValueError(f"{logs[0]} has no events")
    if not policies:
        recipes = [recipe for recipe in recipes if _suits(recipe, log)]

    built = {recipe.text: recipe.build(log.features, log._arm_width) for recipe in recipes}
    comparison = compare(built, log, runs=runs, delay=delay, seed=seed, level=level)
    if as_json:
        click.echo(json.dumps({"simulated": not logs, **comparison.to_dict()}, indent=2))
    else:
        click.echo(f"{'' if logs else 'A simulated news day: '}{comparison}")


def _schema(listings: tuple[str, ...]) -> dict[str, type | None]:
    """`age,zip:str` as a schema, with None where the column is to show its own kind."""
    schema: dict[str, type | None] = {}
    for item in filter(None, map(str.strip, ",".join(listings).split(","))):
        name, _, kind = item.rpartition(":")
        if name and kind in KINDS:
            schema[name] = KINDS[kind]
        else:
            schema[item] = None
    return schema


def _suits(recipe: Recipe, log: Log | R6Reader) -> bool:
    if recipe.kind is Thompson and isinstance(log, Log):
        return bool(log.rewards.min() >= 0 and log.rewards.max() <= 1)
    return bool(log.features) or recipe.kind is not LinUCB
