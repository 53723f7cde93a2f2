"""The thesis's comparison of neural and two-level bandits with LinUCB, on any days of traffic."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastbandit.aliases import Features
from fastbandit.evaluation.intervals import UNBOUNDED, Interval, mean_interval
from fastbandit.evaluation.replay import compare
from fastbandit.evaluation.result import Comparison, aligned
from fastbandit.neural.mlp import Loss, MLPBandit
from fastbandit.policies.averaging import Random
from fastbandit.policies.base import Policy
from fastbandit.policies.hierarchical import Hierarchical
from fastbandit.policies.linear import LinUCB

BASELINE = "LinUCB, alpha 0.2"
TEMPERATURES = 0, 0.001, 0.005
# Click rates, in per cent, that the thesis reports on one day of Yahoo's R6A log.
REPORTED_NEURAL: dict[Loss, tuple[float, ...]] = {
    "cross_entropy": (6.48, 6.56, 6.52),
    "squared": (6.44, 6.46, 6.50),
    "policy_gradient": (6.66, 6.67, 6.56),
}
REPORTED_TWO_LEVEL = {0.1: 6.60, 0.2: 6.66, 0.3: 6.75}
REPORTED_BASELINE, REPORTED_RANDOM, REPORTED_ONE_STEP = 6.53, 3.98, 4.1


@dataclass(frozen=True)
class Entry:
    table: str
    name: str
    policy: Policy
    reported: float


@dataclass(frozen=True)
class Row:
    table: str
    policy: str
    value: float
    interval: Interval
    lift: float  # over the baseline, paired on the same days
    lift_interval: Interval
    thesis_value: float


def line_up(features: Features, device: Any = "cpu") -> list[Entry]:
    entries = [
        Entry("Baselines", BASELINE, LinUCB(features, alpha=0.2), REPORTED_BASELINE),
        Entry("Baselines", "Random", Random(), REPORTED_RANDOM),
    ]
    for loss, figures in REPORTED_NEURAL.items():
        for temperature, reported in zip(TEMPERATURES, figures, strict=True):
            network = MLPBandit(features, loss=loss, temperature=temperature, device=device)
            name = f"{loss}, temperature {temperature}"
            entries.append(Entry("Neural bandit", name, network, reported))
    for loss in REPORTED_NEURAL:
        network = MLPBandit(features, loss=loss, positive_steps=1, negative_steps=1, device=device)
        entries.append(Entry("P = N = 1", f"{loss}, one step", network, REPORTED_ONE_STEP))
    for alpha, reported in REPORTED_TWO_LEVEL.items():
        team = Hierarchical(LinUCB(features, alpha=alpha), [LinUCB(features, alpha=0.2)] * 2)
        entries.append(Entry("Two-level policy", f"router alpha {alpha}", team, reported))
    return entries


def run_thesis(
    entries: Sequence[Entry], days: Iterable[Any], runs: int, seed: int, level: float
) -> list[Row]:
    """Replays each day from scratch. Over several days, intervals come from their spread."""
    policies = {entry.name: entry.policy for entry in entries}
    played = [
        compare(policies, day, runs=runs, seed=seed + number, level=level)
        for number, day in enumerate(days)
    ]
    measure = _over_days if len(played) > 1 else _over_one_day
    return [
        Row(entry.table, entry.name, *measure(played, entry.name, level), entry.reported / 100)
        for entry in entries
    ]


Figures = tuple[float, Interval, float, Interval]


def _over_days(days: list[Comparison], name: str, level: float) -> Figures:
    values, base = (np.array([day[each].value for day in days]) for each in (name, BASELINE))
    value, (low, high) = float(values.mean()), mean_interval(values, level)
    if not base.mean():
        return value, (max(low, 0), high), math.nan, UNBOUNDED
    ratio = value / float(base.mean())
    slack = mean_interval((values - ratio * base) / base.mean(), level)[1]
    return value, (max(low, 0), high), ratio - 1, (max(ratio - slack, 0) - 1, ratio + slack - 1)


def _over_one_day(days: list[Comparison], name: str, level: float) -> Figures:
    result, base = days[0][name], days[0][BASELINE].value or math.nan
    low, high = (0, 0) if name == BASELINE else days[0].differences[name].interval
    return result.value, result.interval, result.value / base - 1, (low / base, high / base)


def tables(rows: Sequence[Row], level: float) -> str:
    def percent(value: float, form: str) -> str:
        return f"{value:{form}%}" if math.isfinite(value) else "n/a"

    def with_interval(value: float, interval: Interval, form: str) -> list[str]:
        return [percent(value, form), " to ".join(percent(end, form) for end in interval)]

    interval = f"{100 * level:g}% interval"
    blocks: dict[str, list[list[str]]] = {}
    for row in rows:
        header = [row.table, "CTR", interval, "over LinUCB", interval, "thesis", "over LinUCB"]
        ours = with_interval(row.lift, row.lift_interval, "+.1")
        theirs = percent(100 * row.thesis_value / REPORTED_BASELINE - 1, "+.1")
        if row.policy == BASELINE:
            ours, theirs = ["", ""], ""
        cells = [*with_interval(row.value, row.interval, ".2"), *ours]
        blocks.setdefault(row.table, [header]).append(
            [row.policy, *cells, percent(row.thesis_value, ".2"), theirs]
        )
    lines = [line for block in blocks.values() for line in (*block, [""] * 7)]
    return "\n".join(line.rstrip() for line in aligned(lines).splitlines()).rstrip()
