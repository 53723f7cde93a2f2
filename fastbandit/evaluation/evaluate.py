"""What a frozen policy would have earned on a log, by importance weights and reward models.

Dudík, Langford and Li (2011) for the doubly robust estimator; Wang, Agarwal and Dudík (2017) for
its switch form, and Su, Dimakopoulou, Krishnamurthy and Dudík (2020) for shrinkage.
"""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_args, overload

import numpy as np

from fastbandit.aliases import Floats
from fastbandit.evaluation.leakage import without_training_events
from fastbandit.evaluation.result import Comparison, Estimator, Result
from fastbandit.evaluation.reward_models import LinearModel, RewardModel, ScikitModel
from fastbandit.evaluation.source import Source
from fastbandit.evaluation.targets import Slots, chunks, restricted
from fastbandit.evaluation.traffic import examine, in_time_order, require_propensities
from fastbandit.evaluation.weighing import Weighed, conclude
from fastbandit.logs.log import Log
from fastbandit.policies.base import Policy
from fastbandit.progress import progress_bar
from fastbandit.settings import number, random_key
from fastbandit_kernels.estimators import list_chances, read_chances, sum_terms

NOTHING = np.empty(0)


@overload
def evaluate(target: Mapping[str, Any], log: Any, **options: Any) -> Comparison: ...
@overload
def evaluate(target: Any, log: Any, **options: Any) -> Result: ...
def evaluate(  # type: ignore[misc]
    target: Any,
    log: Any,
    *,
    estimator: Estimator = "dr",
    level: float = 0.95,
    reward_model: Any = None,
    threshold: float | None = None,
    seed: int | None = 0,
) -> Result | Comparison:
    """The mean reward of a target that learns nothing from this log.

    `target` is a policy, or an (events, arms[, positions]) array of probabilities in the order of
    `log.arm_ids`. A dict of them gives a Comparison. `log` is anything that `read_log` takes, a
    Log, or obp's feedback dict. `reward_model` is a scikit-learn estimator, to use instead of the
    built-in one. "switch" and "shrinkage" lean on the model for weights above `threshold`.

    >>> log = Log(["a", "b"] * 50, [1, 0] * 50, propensities="uniform")
    >>> evaluate([0.75, 0.25], log, estimator="ips").value
    0.75
    """
    if estimator not in get_args(Estimator):
        names = ", ".join(get_args(Estimator))
        raise ValueError(f"estimator must be one of {names}, got {estimator!r:.60}")
    is_weighted_only = estimator in ("ips", "snips")
    if reward_model is not None and is_weighted_only:
        raise ValueError(f"{estimator} uses no reward_model")
    if threshold is not None and estimator not in ("switch", "shrinkage"):
        raise ValueError(f"threshold is for switch and shrinkage, got it for {estimator}")
    targets = target if isinstance(target, Mapping) else {"": target}
    if not targets:
        raise ValueError("expected at least one target, got none")
    level, key = number("level", level, 0.01, 0.999999), random_key(seed)
    whole = Source.of(log).load()
    log, kept = without_training_events(targets, whole)
    if kept is not None:
        targets = {name: restricted(own, whole, kept) for name, own in targets.items()}
    findings = examine(log if log._lists_candidates else in_time_order(log))
    findings.notes += log.notes
    limit = (
        math.sqrt(len(log)) if threshold is None else number("threshold", threshold, 1e-9, math.inf)
    )

    slots, model = Slots.of(log), None
    if not is_weighted_only:
        given = reward_model is not None
        model = (
            ScikitModel(reward_model, log, slots, key) if given else LinearModel(log, slots, key)
        )
    scale = Scale(log, slots, model, NOTHING if model is None else model.predict_shown(), key)
    weighed = {
        name: scale.weigh(own, limit, estimator == "shrinkage") for name, own in targets.items()
    }
    comparison = conclude(weighed, log, findings, estimator, level)
    return comparison if isinstance(target, Mapping) else comparison[""]


@dataclass(frozen=True)
class Scale:
    """A log made ready to weigh any number of targets."""

    log: Log
    slots: Slots
    model: RewardModel | None
    predicted: Floats
    key: int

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
