"""A comparison with its counts: what every figure is drawn from."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastbandit.aliases import Floats
from fastbandit.evaluation.result import Comparison, _measure
from fastbandit.report.counts import FEWEST_ROWS, Earnings, count, ratio
from fastbandit.report.labels import short_labels
from fastbandit.report.timeline import TICKS
from fastbandit_kernels.codes import arm_order

LOG_ARMS, POLICY_ARMS = 48, 20  # the most that a figure shows
ARM_ROOM, POLICY_ROOM = 18, 36  # in letters


@dataclass(frozen=True)
class Chooser:
    """A policy or one of its experts."""

    title: str
    earnings: Earnings
    shares: Floats  # (arms, periods) of all the policy's decisions in the period
    arms: list[int]  # those that it showed most


def obstacle(comparison: Comparison) -> str | None:
    """Why there can be no figures, if so."""
    origins = [result._origin for result in comparison.values()]
    if None in origins:
        return (
            "figures need a result straight from replay or compare: one from evaluate has no "
            "replay to show, and an unpickled one has left its log behind"
        )
    if any(origin.setup is not origins[0].setup for origin in origins):
        return "figures need results from one call of compare"
    return None


class Study:
    def __init__(self, comparison: Comparison) -> None:
        if reason := obstacle(comparison):
            raise ValueError(reason)
        self.comparison, self.policies = comparison, count(comparison)
        self.log = next(iter(self.policies.values())).log
        self.survey, self.timeline = self.log.survey, self.log.survey.timeline
        first = next(iter(comparison.values()))
        self.binary, self.measure, self.runs = first.binary, _measure(first), len(first.policies)
        self.titles = dict(zip(comparison, short_labels(comparison, POLICY_ROOM), strict=True))

    @property
    def is_thin(self) -> bool:
        """Whether a point on a policy's curve rests on only a few rows or clicks."""
        result = max(self.comparison.values(), key=lambda result: result.n_matched)
        evidence = result.n_matched * (result.baseline if self.binary else 1)
        return evidence < FEWEST_ROWS * 2 * self.timeline.periods

    @cached_property
    def arms(self) -> list[int]:
        """The codes of those that the policies and the logger showed most."""
        tables = [policy.whole.by_arm.weight for policy in self.policies.values()]
        traffic = [table.sum(1) for table in (*tables, self.log.by_arm.rows()) if table.any()]
        return self._busiest(np.sum([each / each.sum() for each in traffic], axis=0), LOG_ARMS)

    @cached_property
    def choosers(self) -> list[Chooser]:
        return list(self._choosers())

    @cached_property
    def labels(self) -> dict[int, str]:
        """For the code of each arm that some figure shows."""
        codes = sorted(set(self.arms).union(*(chooser.arms for chooser in self.choosers)))
        labels = short_labels([self.survey.arms[code] for code in codes], ARM_ROOM)
        return dict(zip(codes, labels, strict=True))

    def against_random(self, earnings: Earnings) -> Floats:
        """By half period. A ratio of rewards that may be negative would mean nothing."""
        own, random = earnings.by_half.means(), self.log.random.means()
        return own - random if self.log.has_negative_rewards else ratio(own, random)

    def _choosers(self) -> Iterator[Chooser]:
        for name, policy in self.policies.items():
            title = self.titles[name]
            experts = {f"{title}, {role}": expert for role, expert in policy.experts.items()}
            for group in {title: policy.whole}, experts:
                decisions = np.sum([part.by_arm.weight.sum(0) for part in group.values()], axis=0)
                for heading, part in group.items():
                    arms = self._busiest(part.by_arm.weight.sum(1), POLICY_ARMS)
                    yield Chooser(heading, part, ratio(part.by_arm.weight, decisions), arms)

    def _busiest(self, traffic: Floats, most: int) -> list[int]:
        """In order of arrival."""
        codes = [code for code in np.argsort(-traffic)[:most].tolist() if traffic[code]]
        ids, offered = self.survey.arms, self.log.offered
        return sorted(
            codes, key=lambda code: (offered[code].argmax() // TICKS, arm_order(ids[code]))
        )
