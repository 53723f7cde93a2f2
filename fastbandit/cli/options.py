"""What the commands that read a log have in common."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click

from fastbandit.aliases import Features
from fastbandit.cli.policies import POLICIES, Recipe
from fastbandit.evaluation.cluster import run_tasks
from fastbandit.evaluation.news import DEFAULT_EVENTS, news_day
from fastbandit.evaluation.source import Source
from fastbandit.logs.log import Log
from fastbandit.logs.reading import ROLES
from fastbandit.policies.base import Policy

Command = Callable[..., Any]
KINDS = {"str": str, "float": float}
LINE_UP = ("random", "epsilon-greedy", "ucb1", "softmax", "thompson", "linucb")

policy_option = click.option(
    "--policy",
    "policies",
    multiple=True,
    metavar="NAME[:SETTINGS]",
    help=f"Repeat to compare. One of {', '.join(POLICIES)}, as in linucb:alpha=0.2,l2=10; or a "
    "saved FILE.fb. Default: simple ones that suit the log.",
)
delay_option = click.option(
    "--delay", default=0, show_default=True, help="Events until a reward arrives."
)
seed_option = click.option("--seed", default=0, show_default=True, help="Of all that is random.")
level_option = click.option("--level", default=0.95, show_default=True, help="Of the intervals.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON.")
cluster_option = click.option("--cluster", metavar="ADDRESS", help="A Dask scheduler to work on.")
holdout_option = click.option(
    "--holdout", default=0.5, show_default=True, help="The later share of the log, to judge on."
)
_LOG_OPTIONS = [
    click.argument("logs", nargs=-1, type=click.Path(path_type=Path)),
    click.option("--arm", metavar="COL", help="The column of the arm shown."),
    click.option("--reward", metavar="COL", help="The column of its reward."),
    click.option(
        "--propensity",
        metavar="COL",
        help="The logger's probability of it: a column, 'uniform', a number, or a split such as "
        "old=0.9,new=0.1.",
    ),
    click.option("--features", metavar="COLS", multiple=True, help="As in age,geo_*,zip:str."),
    click.option("--candidates", metavar="COL", help="The arms on offer in each event."),
    click.option("--position", metavar="COL", help="The slot in which the arm was shown."),
    click.option("--time", metavar="COL", help="The time of each event."),
    click.option("--impressions", metavar="COL", help="In a table of totals, each row's events."),
    click.option("--events", type=int, help=f"In the simulated day.  [default: {DEFAULT_EVENTS}]"),
    seed_option,
]


def runs_option(default: int) -> Callable[[Command], Command]:
    return click.option(
        "--runs", default=default, show_default=True, help="Copies of each policy to train."
    )


@dataclass(frozen=True)
class Outline:
    """What it takes to build policies for a log."""

    features: Features
    arm_width: int = 0
    has_unit_rewards: bool = True
    common_features: dict[str, Any] | None = None  # with wide categories cut down, if any are

    @classmethod
    def of(cls, source: Source) -> "Outline":
        log = source.open()
        if not isinstance(log, Log):
            return cls(log.features, log._arm_width)
        if not len(log):
            raise ValueError("the log has no events")
        is_unit = bool(log.rewards.min() >= 0 and log.rewards.max() <= 1)
        return cls(log.features, log._arm_width, is_unit, log._cut_features)

    def for_defaults(self) -> "Outline":
        """For policies that the user did not ask for, which must suit any log."""
        if self.common_features is None:
            return self
        assert isinstance(self.features, dict)
        cut = [
            name for name, kind in self.features.items() if kind != self.common_features.get(name)
        ]
        click.echo(f"The default policies see only the commonest values of {cut!r:.80}.", err=True)
        return replace(self, features=self.common_features, common_features=None)

    def build(self, recipes: Sequence[Recipe]) -> dict[str, Policy]:
        """Without recipes, those of the usual line-up that suit the log."""
        features = (self if recipes else self.for_defaults()).features
        unsuited = {"thompson": not self.has_unit_rewards, "linucb": not features}
        recipes = recipes or [Recipe.parse(text) for text in LINE_UP if not unsuited.get(text)]
        return {recipe.text: recipe.build(features, self.arm_width) for recipe in recipes}


@dataclass(frozen=True)
class Chosen:
    """The log that the options name, not yet read."""

    paths: tuple[Path, ...]  # none for a simulated day
    unread: Callable[[], Source]

    def open(self, executor: Any = None) -> tuple[Source, Outline]:
        """With an executor, only its workers read the files."""
        if executor is None:
            source = self.unread().held()
            return source, Outline.of(source)
        source = self.unread().for_workers()
        return source, run_tasks(executor, [partial(Outline.of, source)])[0]

    def show(self, answer: Any, as_json: bool) -> None:
        if as_json:
            click.echo(json.dumps({"simulated": not self.paths, **answer.to_dict()}, indent=2))
        else:
            click.echo(f"{'' if self.paths else 'A simulated news day: '}{answer}")


def log_options(command: Command) -> Command:
    """Gives the command `log`, a Chosen, and `seed`."""

    @wraps(command)
    def with_log(
        logs: tuple[Path, ...], features: tuple[str, ...], events: int | None, **others: Any
    ) -> Any:
        columns = {role: others.pop(role) for role in ROLES}
        if logs and events is not None:
            raise ValueError("--events sizes the simulated day; a log is read whole")
        if not logs and (features or any(columns.values())):
            raise ValueError("the options name columns, but no log was given")

        def unread() -> Source:
            if not logs:
                return Source(
                    news_day(DEFAULT_EVENTS if events is None else events, others["seed"])
                )
            # An empty name leaves a column unread.
            named = {role: False if name == "" else name for role, name in columns.items()}
            if columns["propensity"]:
                named["propensity"] = _propensity(columns["propensity"])
            return Source(logs, parse_features(features), named)

        return command(log=Chosen(logs, unread), **others)

    decorated: Command = with_log
    for option in reversed(_LOG_OPTIONS):
        decorated = option(decorated)
    return decorated


def parse_recipes(texts: Sequence[str]) -> list[Recipe]:
    if len(set(texts)) < len(texts):
        raise ValueError("the same policy is given twice")
    return list(map(Recipe.parse, texts))


def _propensity(text: str) -> Any:
    """A number such as 0.5, 1/3 or 10%, a split such as old=0.9,new=0.1, or else a name."""

    def chance(spelled: str) -> float:
        top, _, bottom = spelled.strip().replace("%", "/100").partition("/")
        return float(top) / float(bottom or 1)

    try:
        if "=" not in text:
            return chance(text)
        pairs = [item.rpartition("=") for item in text.split(",") if item.strip()]
        split = {arm.strip(): chance(value) for arm, _, value in pairs}
    except (ValueError, ZeroDivisionError):
        return text
    if len(split) < len(pairs) or "" in split:
        raise ValueError(f"expected a split such as old=0.9,new=0.1, each arm once, got {text!r}")
    return split


def parse_features(listings: tuple[str, ...]) -> dict[str, type | None] | int | None:
    """`age,zip:str` as a schema, with None where the column is to show its own kind.

    `hash:64` is the width for Vowpal Wabbit's features.
    """
    if not listings:
        return None
    if width := re.fullmatch(r"hash:(\d+)", ",".join(listings)):
        return int(width[1])
    schema: dict[str, type | None] = {}
    for item in filter(None, map(str.strip, ",".join(listings).split(","))):
        name, _, kind = item.rpartition(":")
        if name and kind in KINDS:
            schema[name] = KINDS[kind]
        else:
            schema[item] = None
    return schema
