"""What a frozen policy would have earned on a log, by importance weights and reward models.

Dudík, Langford and Li (2011) for the doubly robust estimator; Wang, Agarwal and Dudík (2017) for
its switch form, and Su, Dimakopoulou, Krishnamurthy and Dudík (2020) for shrinkage.
"""

import math
from collections.abc import Mapping
from typing import Any, get_args, overload

from fastbandit.evaluation.importance_weights import ImportanceWeights
from fastbandit.evaluation.leakage import without_training_events
from fastbandit.evaluation.result import Comparison, Estimator, Result
from fastbandit.evaluation.reward_models import LinearModel, ScikitModel
from fastbandit.evaluation.source import Source
from fastbandit.evaluation.targets import Slots, restricted
from fastbandit.evaluation.traffic import examine, in_time_order
from fastbandit.evaluation.weighing import conclude
from fastbandit.settings import number, random_key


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
    """The mean reward of a frozen target, on the events of a log that it has not learnt.

    `target` is a policy, or an (events, arms[, positions]) array of probabilities in the order of
    `log.arm_ids`. A dict of them gives a Comparison. `log` is anything that `read_log` takes, a
    Log, or obp's feedback dict. `estimator` is "dr", "ips", "snips", "dm", "switch" or
    "shrinkage"; the last two lean on the reward model for weights above `threshold`.
    `reward_model` is a scikit-learn estimator, to use instead of the built-in one. `level` is the
    interval's, and `seed` deals the events into the model's folds.

    >>> import fastbandit as fb
    >>> log = fb.Log(["a", "b"] * 50, [1, 0] * 50, propensities="uniform")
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
    weights = ImportanceWeights(log, slots, model, key)
    weighed = {
        name: weights.weigh(own, limit, estimator == "shrinkage") for name, own in targets.items()
    }
    comparison = conclude(weighed, log, findings, estimator, level)
    return comparison if isinstance(target, Mapping) else comparison[""]
