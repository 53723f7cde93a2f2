"""From the sums that runs keep to Results: values, intervals, verdicts and their reasons."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastbandit.aliases import Floats
from fastbandit.evaluation.guests import as_given
from fastbandit.evaluation.intervals import Clicks, Estimate
from fastbandit.evaluation.logger_profile import LoggerProfile
from fastbandit.evaluation.result import Comparison, Result
from fastbandit.evaluation.traffic import Findings
from fastbandit.evaluation.verdicts import (
    ADVICE,
    FEWEST_CLICKS,
    FEWEST_ROWS,
    HIDDEN_CHANGES,
    Evidence,
    Finding,
    Training,
    judge_overlap,
    pair_with_first,
)
from fastbandit.policies.averaging import Random
from fastbandit.policies.base import Policy
from fastbandit_kernels.replay import Events, Run


@dataclass
class Tally(Evidence):
    """The log's own totals, and the time that each policy took."""

    seconds: dict[str, float] = field(default_factory=dict)
    sums: Floats = field(default_factory=lambda: np.zeros((2, 1)))
    earlier_sums: Floats | None = None  # of the rows before the logger's `recent_from`

    def add(self, events: Events) -> None:
        self.sums = self.sums + events.sums
        self.events += events.size
        self.unusual += events.nonzero
        self.binary &= events.ones == events.nonzero


@dataclass(frozen=True)
class Outcome:
    """What is left of a Run, which can cross to another process."""

    number: int
    policy: Any
    sums: Floats
    matched: int
    rejected: int
    total_reward: float
    earlier_sums: Floats | None

    @classmethod
    def of(cls, run: Run, earlier_sums: Floats | None) -> "Outcome":
        counts = run.matched, run.rejected, run.total_reward
        return cls(run.number, as_given(run.policy), run.sums, *counts, earlier_sums)


@dataclass(frozen=True)
class Played:
    teams: dict[str, list[Outcome]]
    tally: Tally
    findings: Findings
    logger: LoggerProfile

    @classmethod
    def join(cls, shares: Sequence["Played"]) -> "Played":
        """Of different runs over the same log."""
        teams: dict[str, list[Outcome]] = {}
        seconds: dict[str, float] = {}
        for share in shares:
            for name, team in share.teams.items():
                teams[name] = sorted([*teams.get(name, []), *team], key=lambda run: run.number)
                seconds[name] = seconds.get(name, 0) + share.tally.seconds[name]
        return replace(shares[0], teams=teams, tally=replace(shares[0].tally, seconds=seconds))


def summarise(played: Played, origins: Mapping[str, Any], level: float) -> Comparison:
    teams = {name: played.teams[name] for name in origins}
    tally, findings = played.tally, played.findings
    logger = _logger_finding(played)
    results, found = {}, {}
    for name, runs in teams.items():
        matched = float(np.mean([run.matched for run in runs]))
        estimate = _estimate(np.array([run.sums for run in runs]), matched, tally.clicks)
        estimate = tally.allow_for_tail(estimate, matched)
        counted = (estimate.rows, estimate.groups, estimate.value) if estimate else (0, 0, 0)
        doubt = findings.misstated or _check_support(runs, tally, findings) or tally.doubt(*counted)
        doubt = doubt or (HIDDEN_CHANGES if played.logger.hides_changes else None)
        training, later = _training(origins[name].policy, matched, tally.events), None
        if logger.later:
            sums = np.array([run.sums - run.earlier_sums for run in runs])  # type: ignore[operator]
            later = _estimate(
                sums, matched * (1 - played.logger.recent_from / tally.events), tally.clicks
            )
        found[name] = Finding(estimate, doubt, training, later)
        survived = tally.events - round(float(np.mean([run.rejected for run in runs])))
        results[name] = Result(
            **found[name].against(logger, level),
            n_events=tally.events,
            n_survived=survived,
            n_matched=round(matched),
            total_reward=float(np.mean([run.total_reward for run in runs])),
            binary=tally.binary,
            events_per_second=tally.events * len(runs) / tally.seconds[name],
            notes=(*_notes(runs, survived, matched, played), *findings.notes),
            policies=[run.policy for run in runs],
            _origin=origins[name],
        )
    return Comparison(results, pair_with_first(found, level))


def _logger_finding(played: Played) -> Finding:
    tally, profile, doubt, later = played.tally, played.logger, None, None
    if tally.earlier_sums is not None:
        rows = tally.events - profile.recent_from
        later = _estimate((tally.sums - tally.earlier_sums)[None], rows, tally.clicks)
    if profile.slots > 1 and (profile.fills_pools or not profile.is_uniform):
        doubt = (
            "Replay lets a policy choose its best arm for every slot, while the logger had to "
            f"fill a slate with different ones. {ADVICE}"
        )
    # A logger that is not uniform has learnt, or was set up, from who knows how many events.
    training = Training(0 if profile.is_uniform else math.inf)
    return Finding(_estimate(tally.sums[None], tally.events, tally.clicks), doubt, training, later)


def _training(start: Policy, matched: float, events: int) -> Training:
    if isinstance(start, Random) or start.epsilon == 1:
        return Training()
    given = as_given(start)
    learnt = given._estimator.total_weight if isinstance(given, Policy) else 0
    # A policy that knows ten times the log, and never forgets, has little to learn from it.
    is_settled = learnt >= 10 * events and not getattr(given, "half_life", None)
    return Training(learnt + matched, not is_settled)


def _estimate(sums: Floats, rows: float, clicks: Clicks | None) -> Estimate | None:
    """From (runs, 2, groups) sums of weighted rewards and of weights; None if nothing matched."""
    rewards, weights = sums[:, 0], sums[:, 1]
    totals = weights.sum(1)
    if not totals.any():
        return None
    value = float(rewards.sum() / totals.sum())
    values = np.divide(rewards.sum(1), totals, out=np.full(len(sums), value), where=totals > 0)
    errors = (rewards - values[:, None] * weights) / totals.sum()
    spread = (values - values.mean()) * math.sqrt(_spread_factor(errors))
    groups = float((weights > 0).sum(1).mean())
    return Estimate(value, errors.sum(0), spread, rows, groups, clicks)


def _spread_factor(errors: Floats) -> float:
    """The variance of the runs' mean, as a multiple of the variance seen between them.

    Runs that match the same rows share the log's luck in which arms they settle on. That luck
    shows in no difference between runs, and more runs don't average it away. Its share is taken
    from the correlation of their sampling errors.
    """
    runs, separate = len(errors), float((errors**2).sum())
    if runs == 1 or not separate:
        return 1
    shared = (float((errors.sum(0) ** 2).sum()) / separate - 1) / (runs - 1)
    shared = min(max(shared, 0), 0.75)  # near 1, the odds below would only magnify noise
    return 1 / runs + shared / (1 - shared)


def _check_support(runs: list[Outcome], tally: Tally, findings: Findings) -> str | None:
    """Refuses a policy that wants what the logger never showed."""
    if findings.support == 1:
        return None
    # Weighted matches add up to the log's length when every choice had its chance to match.
    judged = np.mean([run.sums[1].sum() for run in runs]) / findings.floor / tally.sums[1].sum()
    matched = max(sum(run.matched for run in runs) / len(runs), 1)
    slack = 4 * judged * math.sqrt((1 - min(matched / tally.events, 1)) / matched)
    return judge_overlap(judged, slack, findings, type(runs[0].policy).__name__)


def _notes(runs: list[Outcome], survived: int, matched: float, played: Played) -> list[str]:
    notes, tally = [], played.tally
    if played.logger.slots > 1:
        notes.append("Each slot counts as a decision of its own; evaluate judges whole slates.")
    if survived < tally.events:
        too_few = matched < FEWEST_ROWS or matched * tally.unusual / tally.events < FEWEST_CLICKS
        notes.append(
            f"Logging was not uniform, and {'only ' * too_few}{survived:,} of {tally.events:,} "
            f"rows survived rejection sampling{', too few to learn from' * too_few}."
        )
    if len(runs) == 1:
        notes.append("The interval is for this one run alone; other runs may differ by far more.")
    elif matched and all(np.array_equal(run.sums, runs[0].sums) for run in runs):
        notes.append("Every run made the same choices, so the interval is for that run alone.")
    return notes
