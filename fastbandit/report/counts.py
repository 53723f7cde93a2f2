"""What the figures show, summed by arm and period while the replay is repeated."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastbandit.aliases import Floats
from fastbandit.evaluation.origin import Matches, Origin, retrace
from fastbandit.evaluation.result import Result
from fastbandit.evaluation.traffic import require_propensities
from fastbandit.logs.log import Log
from fastbandit.policies.hierarchical import Hierarchical
from fastbandit.progress import progress_bar
from fastbandit.report.survey import Survey
from fastbandit.report.timeline import TICKS
from fastbandit.report.users import UserMap

MOST_RUNS = 5
MOST_EXPERTS = 8  # the last of them stands for all the rest too
FEWEST_ROWS = 10  # for a mean worth drawing

Whole = NDArray[np.integer]


class Cells:
    """Weighted mean rewards, one for each place in an array."""

    def __init__(self, *shape: int) -> None:
        self.weight, self.reward, self.squared_weight = np.zeros((3, *shape))

    def add(self, places: tuple[Whole, ...], weights: Floats, rewards: Floats) -> None:
        flat = np.ravel_multi_index(places, self.weight.shape)
        np.add.at(self.weight.reshape(-1), flat, weights)
        np.add.at(self.reward.reshape(-1), flat, weights * rewards)
        np.add.at(self.squared_weight.reshape(-1), flat, weights**2)

    def rows(self) -> Floats:
        """As many rows of equal weight would be as informative."""
        return np.nan_to_num(ratio(self.weight**2, self.squared_weight)).round()

    def means(self) -> Floats:
        """NaN where there are too few rows."""
        return ratio(self.reward, np.where(self.rows() >= FEWEST_ROWS, self.weight, 0))


class Earnings:
    """By arm and period, and over all arms by half period."""

    def __init__(self, survey: Survey) -> None:
        self.by_arm = Cells(len(survey.arms), survey.timeline.periods)
        self.by_half = Cells(2 * survey.timeline.periods)

    def add(self, arms: Whole, ticks: Whole, weights: Floats, rewards: Floats) -> None:
        self.by_arm.add((arms, ticks // TICKS), weights, rewards)
        self.by_half.add((ticks * 2 // TICKS,), weights, rewards)


class Pool(NamedTuple):
    """Over the ticks that have events."""

    starts: Floats
    offered: NDArray[np.bool_]  # (arms, ticks)
    changes: NDArray[np.int8]  # (arms, ticks - 1): 1 where it was added, -1 where withdrawn
    is_personal: bool  # each event has candidates of its own, so no changes are marked


class LogCounts:
    """Weighted by inverse propensity, so that whom the logger favoured leaves no mark."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        periods = survey.timeline.periods
        self.by_arm = Cells(len(survey.arms), periods)
        self.random = Cells(2 * periods)
        self.offered = np.zeros((len(survey.arms), periods * TICKS), bool)
        self.has_negative_rewards = False
        self.users: list[Floats] = []

    def add(self, log: Log, arms: Whole, ticks: Whole, users: Log) -> None:
        weights = (1 if log.weights is None else log.weights) / require_propensities(log)
        self.by_arm.add((arms, ticks // TICKS), weights, log.rewards)
        self.random.add((ticks * 2 // TICKS,), weights / log._offers.sizes(), log.rewards)
        self.has_negative_rewards |= bool(log.rewards.min() < 0)
        if len(users) and (contexts := users._common_contexts) is not None:
            self.users.append(contexts)

        offsets, members = log._offers.offsets, log._offers.members
        when, pools = np.divmod(np.unique(ticks * len(offsets) + log._offers.pool), len(offsets))
        sizes = np.diff(offsets)[pools]
        places = np.arange(sizes.sum()) + np.repeat(offsets[pools + 1] - sizes.cumsum(), sizes)
        self.offered[members[places], np.repeat(when, sizes)] = True

    @cached_property
    def pool(self) -> Pool:
        busy = np.flatnonzero(self.offered.any(0))
        offered = self.offered[:, busy]
        changes = offered[:, 1:].astype(np.int8) - offered[:, :-1]
        # Editors seldom undo a change in the next tick, but candidates picked by user flicker.
        undone = np.count_nonzero(changes[:, 1:] * changes[:, :-1])
        is_personal = bool(undone > 3 + offered.any(1).sum() / 4)
        if is_personal:
            changes[:] = 0
        return Pool(self.survey.timeline.edges(TICKS)[busy], offered, changes, is_personal)

    @cached_property
    def user_map(self) -> UserMap:
        return UserMap.of(np.concatenate(self.users))


class PolicyCounts:
    """Matches, weighted by pool size as replay weights them.

    Experts come from the first run alone, since each run divides the users anew.
    """

    def __init__(self, log: LogCounts, result: Result) -> None:
        self.log, self.whole = log, Earnings(log.survey)
        start = result._origin.policy
        self.expert_count = len(start.experts) if isinstance(start, Hierarchical) else 0
        self.experts = {name: Earnings(log.survey) for name in _expert_names(self.expert_count)}
        self.routes: list[int] = []  # the trained router's choice for each sampled user
        if self.experts:
            self._router = result.policies[0].router
            self._router._reseed(0)

    def add(self, log: Log, arms: Whole, ticks: Whole, users: Log, runs: list[Matches]) -> None:
        sizes = log._offers.sizes().astype(float)
        rows, repeats = np.unique(np.concatenate([rows for rows, _ in runs]), return_counts=True)
        self.whole.add(arms[rows], ticks[rows], sizes[rows] * repeats, log.rewards[rows])
        matched, routes = runs[0]
        for number, expert in enumerate(self.experts.values()):
            rows = matched[np.minimum(routes, MOST_EXPERTS - 1) == number]
            expert.add(arms[rows], ticks[rows], sizes[rows], log.rewards[rows])
        if self.experts and len(users):
            contexts = users._encode(self._router._schema)
            chosen = self._router.select_batch(contexts, range(self.expert_count))
            self.routes += np.minimum(chosen, MOST_EXPERTS - 1).tolist()


def _expert_names(count: int) -> list[str]:
    names = [f"expert {number}" for number in range(min(count, MOST_EXPERTS))]
    if count > MOST_EXPERTS:
        names[-1] = f"experts {MOST_EXPERTS - 1} to {count - 1}"
    return names


def count(results: Mapping[str, Result]) -> dict[str, PolicyCounts]:
    """Each origin keeps its counts, so no policy is retraced twice."""
    kept = {name: vars(result._origin) for name, result in results.items()}
    if missing := {name: results[name] for name in results if "counts" not in kept[name]}:
        for name, counts in _retraced(missing).items():
            kept[name]["counts"] = counts
    return {name: kept[name]["counts"] for name in results}


def _retraced(results: Mapping[str, Result]) -> dict[str, PolicyCounts]:
    origins: dict[str, Origin] = {name: result._origin for name, result in results.items()}
    any_result = next(iter(results.values()))
    with progress_bar("Counting") as report:
        survey = Survey.of(any_result._origin.setup)
        if survey.events != any_result.n_events:
            raise ValueError(
                f"the log had {any_result.n_events:,} events and now has {survey.events:,}: "
                "replay it again"
            )
        logged, first = LogCounts(survey), 0
        counts = {name: PolicyCounts(logged, result) for name, result in results.items()}
        for log, matches in retrace(origins, MOST_RUNS):
            arms, ticks = log._offers.shown().codes, survey.timeline.ticks(log, first)
            rows = survey.user_rows - first
            users = log[rows[(rows >= 0) & (rows < len(log))]]
            logged.add(log, arms, ticks, users)
            for name, runs in matches.items():
                counts[name].add(log, arms, ticks, users, runs)
            first += len(log)
            report(first / survey.events)
    return counts


def ratio(top: Floats, bottom: Floats) -> Floats:
    """NaN where the bottom is not positive."""
    return top / np.where(bottom > 0, bottom, np.nan)
