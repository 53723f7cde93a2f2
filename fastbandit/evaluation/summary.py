"""From the sums that runs keep to Results: values, intervals, verdicts and their reasons."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastbandit.aliases import Floats
from fastbandit.evaluation.guests import as_given
from fastbandit.evaluation.intervals import (
    UNBOUNDED,
    Estimate,
    Interval,
    difference_interval,
    lift_interval,
)
from fastbandit.evaluation.result import Comparison, Difference, Result, Verdict
from fastbandit.evaluation.traffic import WHOLE, Findings
from fastbandit_kernels.replay import Events, Run

# Below these, in one run's matched rows, no interval deserves to be called a verdict.
FEWEST_ROWS = 30
FEWEST_CLICKS = 10


@dataclass
class Tally:
    """The log's own totals, and the time that each policy took."""

    seconds: dict[str, float]
    sums: Floats = field(default_factory=lambda: np.zeros((2, 1)))
    events: int = 0
    nonzero: int = 0
    binary: bool = True

    def add(self, events: Events) -> None:
        self.sums = self.sums + events.sums
        self.events += events.size
        self.nonzero += events.nonzero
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

    @classmethod
    def of(cls, run: Run) -> "Outcome":
        policy = as_given(run.policy)
        return cls(run.number, policy, run.sums, run.matched, run.rejected, run.total_reward)


@dataclass(frozen=True)
class Played:
    teams: dict[str, list[Outcome]]
    tally: Tally
    findings: Findings

    @classmethod
    def join(cls, shares: Sequence["Played"]) -> "Played":
        """Of different runs over the same log."""
        teams: dict[str, list[Outcome]] = {}
        seconds: dict[str, float] = {}
        for share in shares:
            for name, team in share.teams.items():
                teams[name] = sorted([*teams.get(name, []), *team], key=lambda run: run.number)
                seconds[name] = seconds.get(name, 0) + share.tally.seconds[name]
        return cls(teams, replace(shares[0].tally, seconds=seconds), shares[0].findings)


def summarise(played: Played, origins: Mapping[str, Any], level: float) -> Comparison:
    teams = {name: played.teams[name] for name in origins}
    tally, findings = played.tally, played.findings
    baseline = _estimate(tally.sums[None], tally.events, tally.binary)
    assert baseline is not None
    results, estimates, doubts = {}, {}, {}
    for name, runs in teams.items():
        matched = float(np.mean([run.matched for run in runs]))
        estimate = _estimate(np.array([run.sums for run in runs]), matched, tally.binary)
        doubt = _check_support(runs, tally, findings) or _lack_of_evidence(estimate, tally)
        value = estimate.value if estimate else math.nan
        gap = difference_interval(estimate, baseline, level) if estimate else UNBOUNDED
        verdict = _verdict(gap, doubt)
        lift = lift_range = None
        if baseline.value:
            lift = (value - baseline.value) / abs(baseline.value)
            lift_range = lift_interval(estimate, baseline, level) if estimate else UNBOUNDED
        survived = tally.events - round(float(np.mean([run.rejected for run in runs])))
        estimates[name], doubts[name] = estimate, doubt
        results[name] = Result(
            value=value,
            interval=estimate.interval(level) if estimate else UNBOUNDED,
            baseline=baseline.value,
            lift=lift,
            lift_interval=lift_range,
            verdict=verdict,
            reason=doubt or _REASONS[verdict],
            n_events=tally.events,
            n_survived=survived,
            n_matched=round(matched),
            total_reward=float(np.mean([run.total_reward for run in runs])),
            level=level,
            binary=tally.binary,
            events_per_second=tally.events * len(runs) / tally.seconds[name],
            notes=(*_notes(runs, survived, matched, tally), *findings.notes),
            policies=[run.policy for run in runs],
            _origin=origins[name],
        )

    first, *others = teams
    differences = {}
    for name in others:
        ours, theirs = estimates[name], estimates[first]
        gap = difference_interval(ours, theirs, level) if ours and theirs else UNBOUNDED
        verdict = _verdict(gap, doubts[name] or doubts[first])
        differences[name] = Difference(results[name].value - results[first].value, gap, verdict)
    return Comparison(results, differences)


_REASONS = {
    "better": "It earns more than the logger did.",
    "worse": "It earns less than the logger did.",
    "inconclusive": "The gap to the logger is within the noise.",
}


def _estimate(sums: Floats, rows: float, binary: bool) -> Estimate | None:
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
    return Estimate(value, errors.sum(0), spread, rows, groups, binary)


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


def _verdict(gap: Interval, doubt: str | None) -> Verdict:
    if doubt or gap[0] <= 0 <= gap[1]:
        return "inconclusive"
    return "better" if gap[0] > 0 else "worse"


def _lack_of_evidence(estimate: Estimate | None, tally: Tally) -> str | None:
    rows = estimate.rows if estimate else 0
    expected = rows * tally.nonzero / tally.events
    found = rows * estimate.value if estimate and tally.binary else 0
    if tally.nonzero < tally.events and expected < FEWEST_CLICKS and found < 3 * FEWEST_CLICKS:
        kind = "click" if tally.binary else "nonzero reward"
        return (
            f"{tally.nonzero:,} {kind}{'s' * (tally.nonzero != 1)} can't rank policies: "
            f"the rows that a run matches would hold fewer than {FEWEST_CLICKS} of them."
        )
    if not estimate or estimate.groups < FEWEST_ROWS:
        return f"A run matches fewer than {FEWEST_ROWS} decisions, which can't rank policies."
    return None


def _check_support(runs: list[Outcome], tally: Tally, findings: Findings) -> str | None:
    """Refuses a policy that wants what the logger never showed."""
    if findings.support == 1:
        return None
    # Weighted matches add up to the log's length when every choice had its chance to match.
    judged = np.mean([run.sums[1].sum() for run in runs]) / findings.floor / tally.sums[1].sum()
    matched = max(sum(run.matched for run in runs) / len(runs), 1)
    slack = 4 * judged * math.sqrt((1 - min(matched / tally.events, 1)) / matched)
    if judged - slack >= WHOLE:
        return None
    if judged + slack >= WHOLE:
        return (
            f"The logger never explored {1 - findings.support:.0%} of the candidates, and this "
            "policy may want them: log with epsilon above 0."
        )
    if findings.pools_unknown:
        return f"Only {judged:.0%} of its choices were on offer at the time."
    raise ValueError(
        f"this log can't judge {type(runs[0].policy).__name__}: the logger explored only "
        f"{findings.support:.0%} of the candidates, and {1 - judged:.0%} of the policy's choices "
        "lie outside that. Log with epsilon above 0, and record each event's candidates"
    )


def _notes(runs: list[Outcome], survived: int, matched: float, tally: Tally) -> list[str]:
    notes = []
    if survived < tally.events:
        too_few = matched < FEWEST_ROWS or matched * tally.nonzero / tally.events < FEWEST_CLICKS
        notes.append(
            f"Logging was not uniform, and {'only ' * too_few}{survived:,} of {tally.events:,} "
            f"rows survived rejection sampling{', too few to learn from' * too_few}."
        )
    if len(runs) == 1:
        notes.append("The interval is for this one run alone; other runs may differ by far more.")
    elif matched and all(np.array_equal(run.sums, runs[0].sums) for run in runs):
        notes.append("Every run made the same choices, so the interval is for that run alone.")
    return notes
