"""When an estimate earns a verdict, and which. Replay and the estimators share these rules."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastbandit.aliases import Floats
from fastbandit.evaluation.intervals import (
    UNBOUNDED,
    Clicks,
    Estimate,
    Interval,
    difference_interval,
    lift_interval,
)
from fastbandit.evaluation.result import Difference, Verdict
from fastbandit.evaluation.traffic import WHOLE, Findings

# Below these, in the rows that count for a policy, no interval deserves to be called a verdict.
FEWEST_ROWS = 30
FEWEST_CLICKS = 10
_REASONS = {
    "better": "It earns more than the logger did.",
    "worse": "It earns less than the logger did.",
    "inconclusive": "The gap to the logger is within the noise.",
}


@dataclass
class Evidence:
    """How much a log holds."""

    events: int = 0
    unusual: int = 0  # rewards other than the one that most rows have
    binary: bool = True
    clicks: Clicks | None = field(default_factory=Clicks)

    def study(self, rewards: Floats) -> None:
        """Costs, -1 and 1, or revenue can be as rare as clicks, and need the same care."""
        self.events, self.unusual = len(rewards), int(np.count_nonzero(rewards != 0))
        self.binary, self.clicks = self.unusual == int(np.count_nonzero(rewards == 1)), Clicks()
        if self.binary and 2 * self.unusual <= self.events:
            return
        usual = float(np.partition(rewards, self.events // 2)[self.events // 2])
        gaps = rewards[rewards != usual] - usual
        is_rare = 0 < 2 * len(gaps) <= self.events
        self.unusual, self.clicks = len(gaps) if is_rare else self.events, None
        if is_rare and (gaps.min() > 0 or gaps.max() < 0):
            self.clicks = Clicks(usual, float(np.average(gaps, weights=abs(gaps))))

    def doubt(self, rows: float, slates: float, value: float) -> str | None:
        """Why so few rows of the log, with this mean reward, allow no verdict."""
        expected = rows * self.unusual / self.events
        found = rows * self.clicks.rate(value) if self.clicks and rows else 0
        if self.unusual < self.events and expected < FEWEST_CLICKS and found < 3 * FEWEST_CLICKS:
            is_zero = not self.clicks or not self.clicks.usual
            kind = "unusual reward" if not is_zero else "click" if self.binary else "nonzero reward"
            return (
                f"{self.unusual:,} {kind}{'s' * (self.unusual != 1)} can't rank policies: the rows "
                f"that count for one would hold fewer than {FEWEST_CLICKS} of them."
            )
        if slates < FEWEST_ROWS:
            return (
                f"A policy matches fewer than {FEWEST_ROWS} decisions, which can't rank policies."
            )
        return None


@dataclass(frozen=True)
class Finding:
    estimate: Estimate | None  # None if no row counted
    doubt: str | None

    @property
    def value(self) -> float:
        return self.estimate.value if self.estimate else math.nan

    def gap(self, other: Estimate | None, level: float) -> Interval:
        return (
            difference_interval(self.estimate, other, level)
            if self.estimate and other
            else UNBOUNDED
        )

    def against(self, baseline: Estimate, level: float) -> dict[str, Any]:
        """The fields of a Result that compare it with the logger."""
        estimate, verdict = self.estimate, _verdict(self.gap(baseline, level), self.doubt)
        lift = lift_range = None
        if baseline.value:
            lift = (self.value - baseline.value) / abs(baseline.value)
            lift_range = lift_interval(estimate, baseline, level) if estimate else UNBOUNDED
        return {
            "value": self.value,
            "interval": estimate.interval(level) if estimate else UNBOUNDED,
            "baseline": baseline.value,
            "lift": lift,
            "lift_interval": lift_range,
            "verdict": verdict,
            "reason": self.doubt or _REASONS[verdict],
            "level": level,
        }


def pair_with_first(findings: Mapping[str, Finding], level: float) -> dict[str, Difference]:
    (_, first), *others = findings.items()
    differences = {}
    for name, own in others:
        gap = own.gap(first.estimate, level)
        verdict = _verdict(gap, own.doubt or first.doubt)
        differences[name] = Difference(own.value - first.value, gap, verdict)
    return differences


def judge_overlap(judged: float, slack: float, findings: Findings, name: str) -> str | None:
    """For a logger that left some candidates out. `judged` is the share of the policy's choices
    that it did make. Refuses a policy that clearly wants the others."""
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
        f"this log can't judge {name}: the logger explored only {findings.support:.0%} of the "
        f"candidates, and {1 - judged:.0%} of the policy's choices lie outside that. Log with "
        "epsilon above 0, and record each event's candidates"
    )


def _verdict(gap: Interval, doubt: str | None) -> Verdict:
    if doubt or gap[0] <= 0 <= gap[1]:
        return "inconclusive"
    return "better" if gap[0] > 0 else "worse"
