"""From the sums of importance weights to Results: estimates, intervals and overlap checks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastbandit.aliases import Floats
from fastbandit.evaluation.intervals import Clicks, Estimate
from fastbandit.evaluation.result import Comparison, Result
from fastbandit.evaluation.traffic import WHOLE, Findings
from fastbandit.evaluation.verdicts import (
    FEWEST_CLICKS,
    Evidence,
    Finding,
    judge_overlap,
    pair_with_first,
)
from fastbandit.logs.log import Log
from fastbandit_kernels import estimators as column

NUMERATORS = {
    "ips": column.WEIGHTED,
    "snips": column.WEIGHTED,
    "dm": column.DIRECT,
    "dr": column.ROBUST,
    "switch": column.TAMED,
    "shrinkage": column.TAMED,
}


@dataclass(frozen=True)
class Weighed:
    sums: Floats
    policies: list[Any]
    seconds: float

    @property
    def effective_size(self) -> float:
        """Kish's: as many rows of equal weight would be as precise."""
        total, squares = self.sums[:, [column.WEIGHT, column.WEIGHT_SQUARED]].sum(0)
        return float(total**2 / squares) if squares else 0.0

    def ratio(
        self, above: int, below: int, rows: float = 0, clicks: Clicks | None = None
    ) -> Estimate | None:
        tops, bottoms = self.sums[:, above], self.sums[:, below]
        if not (total := bottoms.sum()):
            return None
        value, groups = float(tops.sum() / total), float(np.count_nonzero(bottoms))
        return Estimate(value, (tops - value * bottoms) / total, np.zeros(1), rows, groups, clicks)


def conclude(
    weighed: Mapping[str, Weighed], log: Log, findings: Findings, estimator: str, level: float
) -> Comparison:
    evidence = Evidence()
    evidence.study(log.rewards)
    baseline = next(iter(weighed.values())).ratio(
        column.REWARD, column.EVENTS, len(log), evidence.clicks
    )
    assert baseline is not None
    results, found = {}, {}
    for name, own in weighed.items():
        size = own.effective_size
        doubt = _check_overlap(own, findings, name)
        estimate = _estimate(own, estimator, evidence.clicks)
        doubt = doubt or evidence.doubt(size, size, estimate.value if estimate else 0)
        found[name] = finding = Finding(estimate, doubt)
        results[name] = Result(
            **finding.against(baseline, level),
            n_events=len(log),
            n_survived=len(log),
            n_matched=int(own.sums[:, column.MATCHED].sum()),
            total_reward=finding.value * float(own.sums[:, column.EVENTS].sum()),
            binary=evidence.binary,
            events_per_second=len(log) / own.seconds,
            notes=(*_notes(own, estimator, log), *findings.notes),
            policies=own.policies,
            estimator=estimator,
            effective_size=size,
        )
    return Comparison(results, pair_with_first(found, level))


def _estimate(own: Weighed, estimator: str, clicks: Clicks | None) -> Estimate | None:
    size = own.effective_size
    below = column.WEIGHT if estimator == "snips" else column.EVENTS
    estimate = own.ratio(NUMERATORS[estimator], below, size)
    if estimate is None or not size:
        return None
    if estimator == "dm":
        # The model's error shows only in the correction that this estimator leaves out.
        robust = _estimate(own, "dr", clicks)
        assert robust is not None
        return replace(robust, value=estimate.value, bias=estimate.value - robust.value)
    # While clicks are few, the heaviest rows have likely had none, and the sample looks too
    # certain. So it counts as no more than its effective size, at first.
    if estimator == "ips" and clicks and clicks.usual:  # its noise is then mostly the weights'
        clicks = None
    rate = clicks.rate(estimate.value) if clicks else 0
    rows = size * (1 + (size * max(min(rate, 1 - rate), 0) / (5 * FEWEST_CLICKS)) ** 2)
    return replace(estimate, rows=rows, groups=min(estimate.groups, size), clicks=clicks)


def _check_overlap(own: Weighed, findings: Findings, name: str) -> str | None:
    """Weights average 1 when every choice of the target's had its chance to be logged."""
    mean = own.ratio(column.WEIGHT, column.EVENTS)
    assert mean is not None
    slack = 4 * math.sqrt(mean.covariance(mean))
    if findings.support < 1:
        kind = type(own.policies[0]).__name__ if own.policies else "the target"
        return judge_overlap(mean.value, slack, findings, name or kind)
    if mean.value + slack < WHOLE and mean.value < 0.9:
        return (
            f"The weights average {mean.value:.2f}, not 1: the logger too seldom chose as this "
            "policy does. Log with a larger epsilon."
        )
    if mean.value - slack > 1.1:
        return f"The weights average {mean.value:.2f}, not 1: check the log's propensities."
    return None


def _notes(own: Weighed, estimator: str, log: Log) -> list[str]:
    notes = []
    if own.effective_size < len(log) / 100:
        notes.append("Overlap is poor: the effective size is under 1% of the log.")
    known = {arm for policy in own.policies for arm in policy.arms}
    if known and not log._lists_candidates and (absent := len(known.difference(log.arm_ids))):
        notes.append(
            f"It chose among the logged arms only; {absent:,} of those that it knows are not there."
        )
    left = own.ratio(column.LEFT, column.EVENTS)
    if estimator in ("switch", "shrinkage") and left and left.value >= 0.005:
        notes.append(
            f"{left.value:.0%} of this estimate rests on the reward model alone, and the interval "
            "leaves that model's error out."
        )
    return notes
