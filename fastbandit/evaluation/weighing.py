"""From the sums of importance weights to Results: estimates, intervals and overlap checks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastbandit.aliases import Floats
from fastbandit.evaluation.intervals import Clicks, Estimate, Interval
from fastbandit.evaluation.logger_profile import hides_changes, is_logged_uniformly
from fastbandit.evaluation.result import Comparison, Result
from fastbandit.evaluation.traffic import WHOLE, Findings, in_time_order, require_propensities
from fastbandit.evaluation.verdicts import (
    FEWEST_CLICKS,
    HIDDEN_CHANGES,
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
    later_sums: Floats | None = None  # of the last part of the log, if the logger changed
    exact_slots: int | None = None  # as in Terms
    unknown: Interval = (0.0, 0.0)
    is_products_only: bool = False
    bonus: float = 0.0  # as in Finding

    @property
    def later(self) -> "Weighed | None":
        return None if self.later_sums is None else replace(self, sums=self.later_sums)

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


@dataclass(frozen=True)
class Unseen:
    """A target's choices that are so rare under the logger that the log holds none of them."""

    rewards: Interval  # what they may earn
    is_uniform: bool
    mean_weight: float  # if there were none: 1, but for a uniform logger's rounded propensities

    @classmethod
    def of(cls, log: Log) -> "Unseen":
        is_uniform, rows = is_logged_uniformly(log), log[:1000]
        relative = (require_propensities(rows) * rows._offers.sizes()).mean() if is_uniform else 1
        rewards = float(log.rewards.min()), float(log.rewards.max())
        return cls(rewards, is_uniform, min(1 / float(relative), 1))

    def share(self, own: Weighed) -> float:
        """What the weights fall short by, as far as luck fails to explain it."""
        mean, error = _mean_weight(own)
        shortfall = self.mean_weight - mean
        luck = error * (4 if self.is_uniform and not own.is_products_only else 2)
        return min(max(2 * (shortfall - luck), 0), shortfall) if shortfall > 1 - WHOLE else 0


def conclude(
    weighed: Mapping[str, Weighed], log: Log, findings: Findings, estimator: str, level: float
) -> Comparison:
    evidence = Evidence()
    evidence.study(log.rewards)
    clicks, first = evidence.clicks, next(iter(weighed.values()))
    logger = Finding(first.ratio(column.REWARD, column.EVENTS, len(log), clicks))
    if part := first.later:
        rows = len(log) * part.sums[:, column.EVENTS].sum() / first.sums[:, column.EVENTS].sum()
        later = part.ratio(column.REWARD, column.EVENTS, float(rows), clicks)
        logger = replace(logger, later=later)
    unseen, has_times = Unseen.of(log), log.timestamps is not None and np.ptp(log.timestamps) > 0
    # Without times, the rows may only be sorted by arm, which no estimator minds.
    is_misdescribed = has_times and unseen.is_uniform and hides_changes(in_time_order(log))
    results, found = {}, {}
    for name, own in weighed.items():
        size = own.effective_size
        doubt = findings.misstated or _check_overlap(own, findings, name)
        estimate = evidence.allow_for_tail(_estimate(own, estimator, clicks, unseen), size)
        doubt = doubt or evidence.doubt(size, size, estimate.value if estimate else 0)
        later = _estimate(own.later, estimator, clicks, unseen) if own.later else None
        doubt = doubt or (HIDDEN_CHANGES if is_misdescribed else None)
        found[name] = finding = Finding(estimate, doubt, later=later, bonus=own.bonus)
        results[name] = Result(
            **finding.against(logger, level),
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


def _estimate(
    own: Weighed, estimator: str, clicks: Clicks | None, unseen: Unseen
) -> Estimate | None:
    if (estimate := _sampled(own, estimator, clicks)) is None:
        return None
    below, above = own.unknown
    if share := unseen.share(own):
        seen = own.ratio(column.WEIGHTED, column.WEIGHT)
        assert seen is not None
        lowest, highest = (seen.value + share * (end - seen.value) for end in unseen.rewards)
        below += max(estimate.value - lowest, 0)
        above += max(highest - estimate.value, 0)
    return replace(estimate, unknown=(below, above), reward_range=unseen.rewards)


def _mean_weight(own: Weighed) -> tuple[float, float]:
    """And its standard error."""
    mean = own.ratio(column.WEIGHT, column.EVENTS)
    assert mean is not None
    return mean.value, math.sqrt(mean.covariance(mean))


def _sampled(own: Weighed, estimator: str, clicks: Clicks | None) -> Estimate | None:
    size = own.effective_size
    below = column.WEIGHT if estimator == "snips" else column.EVENTS
    estimate = own.ratio(NUMERATORS[estimator], below, size)
    if estimate is None or not size:
        return None
    if estimator in ("dm", "switch", "shrinkage"):
        # The model's error shows only in the correction that these estimators leave out.
        robust = _sampled(own, "dr", clicks)
        assert robust is not None
        return replace(robust, value=estimate.value, bias=estimate.value - robust.value)
    # While clicks are few, the heaviest rows have likely had none, and the sample looks too
    # certain. So it counts as no more than its effective size, at first.
    if estimator == "ips" and clicks and clicks.usual:  # its noise is then mostly the weights'
        clicks = None
    rate = clicks.rate(estimate.value) if clicks else 0
    rows = size * (1 + (size * max(min(rate, 1 - rate), 0) / (5 * FEWEST_CLICKS)) ** 2)
    return replace(
        estimate, rows=rows, groups=min(estimate.groups, size), clicks=clicks, is_weighted=True
    )


def _check_overlap(own: Weighed, findings: Findings, name: str) -> str | None:
    """Weights average 1 when every choice of the target's had its chance to be logged."""
    mean, error = _mean_weight(own)
    if findings.support < 1 and not findings.has_long_tail:
        kind = type(own.policies[0]).__name__ if own.policies else "the target"
        return judge_overlap(mean, 4 * error, findings, name or kind)
    if mean + 4 * error < WHOLE and mean < 0.9:
        remedy = ", or give a policy instead of its probabilities" * own.is_products_only
        return (
            f"The weights average {mean:.2f}, not 1: the logger too seldom chose as this "
            f"policy does. Log with a larger epsilon{remedy * (not own.policies)}."
        )
    if mean - 4 * error > 1.1:
        return f"The weights average {mean:.2f}, not 1: check the log's propensities."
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
        notes.append(f"{left.value:.0%} of this estimate rests on the reward model alone.")
    if own.exact_slots:
        notes.append(
            f"Too few logged slates start as this policy's do. From slot {own.exact_slots + 1} on, "
            "an arm is taken to earn by its user and position, whatever is shown beside it."
        )
    return notes
