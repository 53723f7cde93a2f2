"""When an estimate earns a verdict, and which. Replay and the estimators share these rules."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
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
from fastbandit.evaluation.result import Difference, Result, Verdict
from fastbandit.evaluation.traffic import WHOLE, Findings

# Below these, in the rows that count for a policy, no interval deserves to be called a verdict.
FEWEST_ROWS = 30
FEWEST_CLICKS = 10
TRAINING_GAP = 1.5  # one policy has learnt more than another if from this many times the events
ADVICE = "Fit it on the earlier part of the log, and evaluate it on the rest."
HIDDEN_CHANGES = (
    "The log is said to be uniform over all its arms, but their shares change along it, so a "
    "policy's matches come from some parts more than others. Give each event's candidates; or, "
    "if the rows are sorted by arm, give their times or shuffle them."
)
STILL_EXPLORING = (
    "The policy that trails is still exploring, by a bonus that could account for the gap. Frozen, "
    "it goes on trying arms that live it would soon drop. Fit it on more events, or judge it "
    "without exploring, as with alpha=0."
)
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
    tail: float = 0.0  # the rewards' standard deviation, with the sign of their skew
    kurtosis: float = 0.0  # about one row in this many holds a reward from that tail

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
        elif len(gaps) and (deviation := float(rewards.std())):
            scaled = (rewards - rewards.mean()) / deviation
            squares = scaled * scaled
            self.tail = math.copysign(deviation, squares @ scaled)
            self.kurtosis = float(squares @ squares) / self.events

    def allow_for_tail(self, estimate: Estimate | None, rows: float) -> Estimate | None:
        """So few rows may hold none of the log's rare large rewards, and look too certain."""
        if not estimate or rows >= FEWEST_CLICKS * self.kurtosis:
            return estimate
        error = self.tail / math.sqrt(max(rows, 1))
        return replace(estimate, least_errors=(max(-error, 0), max(error, 0)))

    def doubt(self, rows: float, slates: float, value: float) -> str | None:
        """Why so few rows of the log, with this mean reward, allow no verdict."""
        expected = rows * self.unusual / self.events
        found = rows * self.clicks.rate(value) if self.clicks and rows else 0
        if self.unusual < self.events and expected < FEWEST_CLICKS and found < 3 * FEWEST_CLICKS:
            is_zero = not self.clicks or not self.clicks.usual
            kind = "unusual reward" if not is_zero else "click" if self.binary else "nonzero reward"
            return (
                f"{self.unusual:,} {kind}{'s' * (self.unusual != 1)} can't rank policies: about "
                f"{rows:,.0f} of the {self.events:,} rows count for one, and they would hold fewer "
                f"than {FEWEST_CLICKS} of them."
            )
        if slates < FEWEST_ROWS:
            return (
                f"A policy matches fewer than {FEWEST_ROWS} decisions, which can't rank policies."
            )
        return None


@dataclass(frozen=True)
class Training:
    """How many events a side of a comparison had learnt from by the end."""

    events: float = 0.0
    is_cut_short: bool = False  # live, it would have learnt from many more than replay gave it

    def is_outmatched_by(self, other: "Training") -> bool:
        return self.is_cut_short and other.events > TRAINING_GAP * self.events


@dataclass(frozen=True)
class Finding:
    """What a log shows of one policy, or of its logger."""

    estimate: Estimate | None  # None if no row counted
    doubt: str | None = None  # why it can't be compared with anything
    training: Training = Training()
    later: Estimate | None = None  # on the last part of the log, if the logger changed
    bonus: float = 0.0  # for exploring, which live would soon shrink, but in a frozen policy stays

    @property
    def value(self) -> float:
        return self.estimate.value if self.estimate else math.nan

    def against(self, logger: "Finding", level: float) -> dict[str, Any]:
        """The fields of a Result that compare it with the logger."""
        estimate, baseline = self.estimate, logger.estimate
        assert baseline is not None
        lift = lift_range = None
        if baseline.value:
            lift = (self.value - baseline.value) / abs(baseline.value)
            lift_range = lift_interval(estimate, baseline, level) if estimate else UNBOUNDED
        verdict, reason = self.verdict_against_logger(logger, level)
        return {
            "value": self.value,
            "interval": estimate.interval(level) if estimate else UNBOUNDED,
            "baseline": baseline.value,
            "lift": lift,
            "lift_interval": lift_range,
            "verdict": verdict,
            "reason": reason,
            "level": level,
            "_findings": (self, logger),
        }

    def verdict_against_logger(self, logger: "Finding", level: float) -> tuple[Verdict, str]:
        verdict = _verdict(gap := _gap(self.estimate, logger.estimate, level))
        if self.doubt:
            return "inconclusive", self.doubt
        # Only a policy that has nothing to learn, and loses, escapes a doubt about the logger.
        if logger.doubt and (verdict != "worse" or self.training.is_cut_short):
            return "inconclusive", logger.doubt
        if verdict != "better" and self.training.is_outmatched_by(logger.training):
            return "inconclusive", (
                "Replay teaches a policy only the events that it matches, while this logger may "
                "have learnt from the whole log or more. A policy may trail for that alone. "
                + ADVICE
            )
        if verdict == "worse" and self.bonus >= -gap[1]:
            return "inconclusive", STILL_EXPLORING
        if verdict == "inconclusive" or not logger.later:
            return verdict, _REASONS[verdict]
        if _verdict(_gap(self.later, logger.later, level)) != verdict:
            return "inconclusive", (
                f"It earns {'more' if verdict == 'better' else 'less'} than the logger over the "
                "whole log, but the logger changed as it went, and the last part of the log "
                "shows no such gap. Judge it on more of the logger's recent events."
            )
        return verdict, _REASONS[verdict]

    def objection(self, rival: "Finding", lead: float) -> str | None:
        """Why a lead of at least this much over the rival would prove nothing."""
        if lead <= rival.bonus:
            return STILL_EXPLORING
        if rival.training.is_outmatched_by(self.training):
            return (
                f"The policy that leads has learnt from {self.training.events:,.0f} events and "
                f"the other from {rival.training.events:,.0f}, which may be all of its lead. "
                "Fit both on the earlier part of the log, and evaluate them on the rest."
            )
        return self.doubt or rival.doubt


def pair_with_first(findings: Mapping[str, Finding], level: float) -> dict[str, Difference]:
    (_, first), *others = findings.items()
    differences = {}
    for name, own in others:
        gap = _gap(own.estimate, first.estimate, level)
        verdict, reason = _verdict(gap), own.doubt or first.doubt
        if not reason and verdict != "inconclusive":
            leader, rival = (own, first) if verdict == "better" else (first, own)
            reason = leader.objection(rival, min(map(abs, gap)))
        verdict = "inconclusive" if reason else verdict
        differences[name] = Difference(own.value - first.value, gap, verdict, reason)
    return differences


def as_best_of(result: Result, count: int) -> Result:
    """With "better" only if it survives being picked from so many, by Bonferroni's correction."""
    if result.verdict != "better" or result._findings is None:
        return result
    own, logger = result._findings
    if own.verdict_against_logger(logger, 1 - (1 - result.level) / count)[0] == "better":
        return result
    reason = f"The best of {count} can lead the logger by this much through luck alone."
    return replace(result, verdict="inconclusive", reason=reason)


def is_clearly_ahead(result: Result, rival: Result) -> bool:
    """Without pairing, so their intervals must not overlap."""
    lead, own, other = result.interval[0] - rival.interval[1], result._findings, rival._findings
    return lead > 0 and not (own and other and own[0].objection(other[0], lead))


def judge_overlap(judged: float, slack: float, findings: Findings, name: str) -> str | None:
    """For a logger that left some candidates out. `judged` is the share of the policy's choices
    that it did make. Refuses a policy that clearly wants the others."""
    if judged - slack >= WHOLE:
        return None
    if findings.pools_unknown:
        if judged + slack >= WHOLE:
            return "Some of its choices may not have been on offer at the time."
        return f"Only {judged:.0%} of its choices were on offer at the time."
    if findings.has_long_tail:
        return (
            "The logger made some choices so seldom that the log lacks them, and this policy may "
            "want them: log with a larger epsilon."
        )
    if judged + slack >= WHOLE:
        return (
            f"The logger never explored {1 - findings.support:.0%} of the candidates, and this "
            "policy may want them: log with epsilon above 0."
        )
    raise ValueError(
        f"this log can't judge {name}: the logger explored only {findings.support:.0%} of the "
        f"candidates, and {1 - judged:.0%} of the policy's choices lie outside that. Log with "
        "epsilon above 0, and record each event's candidates"
    )


def _gap(one: Estimate | None, other: Estimate | None, level: float) -> Interval:
    return difference_interval(one, other, level) if one and other else UNBOUNDED


def _verdict(gap: Interval) -> Verdict:
    return "better" if gap[0] > 0 else "worse" if gap[1] < 0 else "inconclusive"
