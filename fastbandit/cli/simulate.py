"""`fastbandit simulate`."""

import json
from pathlib import Path
from typing import Any

import click

from fastbandit import environments
from fastbandit.cli import options
from fastbandit.cli.policies import parse_settings
from fastbandit.evaluation.intervals import mean_interval
from fastbandit.evaluation.news import DEFAULT_EVENTS, news_day
from fastbandit.evaluation.result import aligned, as_plain
from fastbandit.evaluation.simulate import Simulation
from fastbandit.evaluation.simulate import simulate as play
from fastbandit.logs.files import extensions
from fastbandit.logs.r6_writing import write_r6a

ENVIRONMENTS: dict[str, Any] = {
    "news": environments.NewsDay,
    "bernoulli": environments.Bernoulli,
    "gaussian": environments.Gaussian,
    "drifting": environments.Drifting,
}
DEFAULT_STEPS = 200_000


@click.command()
@options.policy_option
@click.option(
    "--environment",
    "--env",
    metavar="NAME[:SETTINGS]",
    help=f"One of {', '.join(ENVIRONMENTS)}, as in bernoulli:rates=[0.1,0.2] or "
    "drifting:delay=100.  [default: news]",
)
@click.option(
    "--table",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Play a table that has a column of rewards for each arm.",
)
@click.option("--arms", metavar="COLS", help="Its columns of rewards.  [default: all the rest]")
@click.option("--features", metavar="COLS", multiple=True, help="Its context, as in age,geo_*.")
@click.option(
    "--steps",
    "--events",
    type=int,
    help=f"[default: {DEFAULT_STEPS}; a table's rows; {DEFAULT_EVENTS} with --out]",
)
@options.runs_option(5)
@options.seed_option
@options.level_option
@options.json_option
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write a uniformly logged news day instead: .txt for R6A text, or .csv, .tsv, .jsonl or "
    ".parquet; add .gz or .zst to compress text.",
)
def simulate(
    policies: tuple[str, ...],
    environment: str | None,
    table: Path | None,
    arms: str | None,
    features: tuple[str, ...],
    steps: int | None,
    as_json: bool,
    out: Path | None,
    **settings: Any,
) -> None:
    """Run policies live in a simulated world, or write a simulated day as a log."""
    if table and (environment or out):
        raise ValueError("--table is the world to play: it takes no --environment or --out")
    if not table and (arms or features):
        raise ValueError("--arms and --features name the columns of a --table, but none was given")
    if out is not None:
        if policies or environment:
            raise ValueError(
                "--out writes a uniformly logged news day: it takes no policy or environment"
            )
        _write_day(out, DEFAULT_EVENTS if steps is None else steps, settings["seed"])
        return
    world = _played(table, arms, features) if table else _environment(environment or "news")
    if steps is None:  # a second pass over a table would reward learning it by heart
        steps = len(world) if isinstance(world, environments.Labelled) else DEFAULT_STEPS
    outline = options.Outline(world.features, world.arm_width, world.has_unit_rewards)
    runs = {
        name: play(policy, world, steps, **settings)
        for name, policy in outline.build(options.parse_recipes(policies)).items()
    }
    first = next(iter(runs.values()))
    gains = {
        name: mean_interval(first.regrets - run.regrets, run.level) for name, run in runs.items()
    }
    if as_json:
        results = {
            n: run.to_dict() | {"gain_interval": as_plain(gains[n])} for n, run in runs.items()
        }
        click.echo(json.dumps({"simulated": True, "results": results}, indent=2))
    else:
        click.echo(_table(runs, gains))


def _environment(text: str) -> environments.Environment:
    name, _, listed = text.partition(":")
    if name.lower() not in ENVIRONMENTS:
        raise ValueError(f"unknown environment {name!r}: expected one of {', '.join(ENVIRONMENTS)}")
    world: environments.Environment = ENVIRONMENTS[name.lower()](**parse_settings(listed))
    return world


def _played(path: Path, arms: str | None, features: tuple[str, ...]) -> environments.Environment:
    from fastbandit.logs.tabular.full_feedback import read_full_feedback  # which loads DuckDB

    named = [name.strip() for name in (arms or "").split(",") if name.strip()]
    contexts, rewards = read_full_feedback(path, named, options.parse_features(features))
    click.echo(f"The arms of {path}: {list(rewards)!r:.200}", err=True)
    return environments.Labelled(contexts, rewards)


def _table(runs: dict[str, Simulation], gains: dict[str, tuple[float, float]]) -> str:
    def span(interval: tuple[float, float], sign: str = "") -> str:
        return " to ".join(f"{end:{sign},.1f}" for end in interval) if count > 1 else "n/a"

    first_name, first = next(iter(runs.items()))
    count, level = len(first.rewards), f"{100 * first.level:g}% interval"
    table = [["policy", "reward", "regret", level, f"gain over {first_name}"]]
    for name, run in runs.items():
        gain = "" if run is first else span(gains[name], "+")
        table.append(
            [name, f"{run.reward:,.1f}", f"{run.regret:,.1f}", span(run.regret_interval), gain]
        )
    return f"{first.steps:,} simulated steps, {count} run{'s' * (count > 1)}\n\n{aligned(table)}"


def _write_day(out: Path, events: int, seed: int) -> None:
    log = news_day(events, seed)
    if extensions(out)[0] in (".txt", ".r6a", ""):
        write_r6a(log, out)
    else:
        log.write(out)
    click.echo(f"Wrote {len(log):,} simulated events to {out}")
