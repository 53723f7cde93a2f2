"""A target's importance weights on a log, summed for every estimator."""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastbandit.aliases import Floats
from fastbandit.evaluation.logger_profile import LoggerProfile, is_logged_uniformly
from fastbandit.evaluation.reward_models import RewardModel
from fastbandit.evaluation.slates import Slates, Terms
from fastbandit.evaluation.targets import Slots, chunks
from fastbandit.evaluation.traffic import in_time_order, require_propensities
from fastbandit.evaluation.weighing import Weighed
from fastbandit.logs.log import Log
from fastbandit.policies.base import Policy
from fastbandit.progress import progress_bar
from fastbandit_kernels.estimators import list_chances, read_chances, sum_terms

NOTHING = np.empty(0)
SCORES_TO_SAMPLE = 1000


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

    @cached_property
    def slates(self) -> Slates | None:
        """If a propensity depends on the earlier slots of its slate."""
        slates = Slates(self.log, self.slots) if len(self.slots.chain) else None
        return slates if slates and slates.lengths.max() > 1 else None

    @cached_property
    def recent_rows(self) -> NDArray[np.bool_] | None:
        """Those of the logger as it ended, if the log's times show that it changed."""
        times = self.log.timestamps
        if times is None or is_logged_uniformly(self.log) or not np.ptp(times):
            return None
        ordered = in_time_order(self.log)
        start = LoggerProfile.of(ordered).recent_from
        return times >= ordered._columns["timestamps"][start] if start else None

    def weigh(self, target: Any, threshold: float, is_smooth: bool) -> Weighed:
        began, log = time.perf_counter(), self.log
        terms = self._terms(target)

        def sums_by(weights: ArrayLike) -> Floats:
            return sum_terms(
                terms.ratios,
                np.array(log.rewards),
                (self.predicted, terms.expected),
                (terms.moved_weights, terms.moved_rewards),
                np.array(weights, float),
                self.slots.slates,
                threshold,
                is_smooth,
            )

        sums, later = sums_by(NOTHING if log.weights is None else log.weights), None
        if not np.isfinite(sums).all():
            raise ValueError(
                f"a propensity is too small to divide by: {terms.ratios.max():g} is its weight"
            )
        if self.recent_rows is not None:
            later = sums_by(self.recent_rows * (1.0 if log.weights is None else log.weights))
        policies = [target] if isinstance(target, Policy) else []
        seconds = time.perf_counter() - began
        return Weighed(
            sums,
            policies,
            seconds,
            later,
            terms.exact_slots,
            terms.unknown,
            terms.is_products_only,
            self._bonus(target) if policies else 0.0,
        )

    def _bonus(self, policy: Policy) -> float:
        """The mean bonus of the arms that it scores highest, on a sample of the rows."""
        count = max(SCORES_TO_SAMPLE // self.log._offers.largest_pool, 3)
        rows = self.log[np.linspace(0, len(self.log) - 1, count, dtype=int)]
        pools = rows._offers.pools(rows._offers.pool)
        contexts = rows._encode(policy._schema) if policy._schema else [None] * count
        scores = map(policy.scores, contexts, pools)
        return float(np.mean([max(each.values(), key=sum).bonus for each in scores]))

    def _terms(self, target: Any) -> Terms:
        slates = self.slates
        if slates and isinstance(target, Policy) and slates.has_one_pool_a_slate:
            ratios, _ = self._follow(target, None)
            return slates.terms(ratios, target, self.model, self.predicted, self.key)
        ratios, expected = self._follow(target, self.model)
        return slates.exact_terms(ratios, expected) if slates else Terms(ratios, expected)

    def _follow(self, target: Any, model: RewardModel | None) -> tuple[Floats, Floats]:
        """Each logged arm's own ratio, and the model's reward for the target's choice."""
        offers = self.log._offers
        chosen, expected = np.empty(len(offers)), np.empty(len(offers) if model else 0)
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
                if model:
                    own, arms, shares = list_chances(*chances)
                    shares *= model.predict(own + np.int32(rows.start), arms)
                    expected[rows] = np.bincount(own, shares)
                report(rows.stop / len(offers))
        chosen /= require_propensities(self.log)
        return chosen, expected
