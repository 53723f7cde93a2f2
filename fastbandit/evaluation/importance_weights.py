"""A target's importance weights on a log, summed for every estimator."""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastbandit.aliases import Floats
from fastbandit.evaluation.reward_models import RewardModel
from fastbandit.evaluation.targets import Slots, chunks
from fastbandit.evaluation.traffic import require_propensities
from fastbandit.evaluation.weighing import Weighed
from fastbandit.logs.log import Log
from fastbandit.policies.base import Policy
from fastbandit.progress import progress_bar
from fastbandit_kernels.estimators import list_chances, read_chances, sum_terms

NOTHING = np.empty(0)


@dataclass(frozen=True)
class ImportanceWeights:
    """A log made ready to weigh any number of targets."""

    log: Log
    slots: Slots
    model: RewardModel | None
    key: int

    @cached_property
    def predicted(self) -> Floats:
        return NOTHING if self.model is None else self.model.predict_shown()

    def weigh(self, target: Any, threshold: float, is_smooth: bool) -> Weighed:
        began, log = time.perf_counter(), self.log
        ratios, expected = self._follow(target)
        ratios /= require_propensities(log)
        rewards, weights = (
            np.array(log.rewards),
            np.array(NOTHING if log.weights is None else log.weights),
        )
        sums = sum_terms(
            ratios,
            rewards,
            (self.predicted, expected),
            weights,
            self.slots.slates,
            self.slots.chain,
            threshold,
            is_smooth,
        )
        if not np.isfinite(sums).all():
            raise ValueError(
                f"a propensity is too small to divide by: {ratios.max():g} is its weight"
            )
        policies = [target] if isinstance(target, Policy) else []
        return Weighed(sums, policies, time.perf_counter() - began)

    def _follow(self, target: Any) -> tuple[Floats, Floats]:
        """The target's chance of each logged arm, and the model's reward for its own choice."""
        offers = self.log._offers
        chosen, expected = np.empty(len(offers)), np.empty(len(self.predicted))
        with progress_bar("Evaluating") as report:
            for chunk in chunks(target, self.log, self.slots, self.key):
                rows = chunk.rows
                pools = offers.offsets, offers.members, offers.pool[rows], offers.place[rows]
                chances = chunk.table, chunk.lines, chunk.slots, chunk.columns, pools
                if (bad := read_chances(*chances, chosen[rows])) >= 0:
                    raise ValueError(
                        f"the target's probabilities for event {rows.start + bad} must be at least "
                        "0, and add up to 1 over that event's candidates"
                    )
                if self.model:
                    own, arms, shares = list_chances(*chances)
                    shares *= self.model.predict(own + np.int32(rows.start), arms)
                    expected[rows] = np.bincount(own, shares)
                report(rows.stop / len(offers))
        return chosen, expected
