"""Any fastbandit policy as a river bandit policy."""

from collections.abc import Mapping, Sequence
from typing import Any

from river import metrics
from river.bandit.base import ContextualPolicy, Policy

import fastbandit as fb

# Only these say anything of one prediction. Its F1 is 0 on every negative, and its R² always is.
_PER_PREDICTION = (
    metrics.base.MeanMetric,
    metrics.Accuracy,
    metrics.MicroFBeta,
    metrics.MicroPrecision,
    metrics.MicroRecall,
)


def as_river(policy: fb.Policy) -> "RiverPolicy | ContextualRiverPolicy":
    """It trains the policy itself, not a copy."""
    if not isinstance(policy, fb.Policy):
        raise TypeError(f"expected a fastbandit policy such as LinUCB(5), got {policy!r:.60}")
    return ContextualRiverPolicy(policy) if policy.features else RiverPolicy(policy)


class _Adapter:
    """With a metric as `reward_obj`, a reward is that metric's score of one prediction."""

    def __init__(self, policy: fb.Policy, reward_obj: Any = None) -> None:
        if isinstance(reward_obj, metrics.base.Metric) and not isinstance(
            reward_obj, _PER_PREDICTION
        ):
            raise ValueError(
                f"each reward is the score of one prediction, which {type(reward_obj).__name__} "
                "can't give: use a mean over predictions, such as Accuracy, LogLoss or MAE"
            )
        super().__init__(reward_obj)  # type: ignore[call-arg]
        self.policy = policy
        self._has_schema = isinstance(policy.features, dict)
        self._keys: list[Any] = []

    def clone(self, new_params: Any = None, include_attributes: bool = False) -> Any:
        """As river expects, it has learnt nothing unless `include_attributes` is set."""
        if not include_attributes:
            untrained = self.policy._blank()
            untrained.add_arms(self.policy.arms)
            new_params = {"policy": untrained, **(new_params or {})}
        return super().clone(new_params, include_attributes)  # type: ignore[misc]

    def _learn(self, arm_id: Any, x: Any, outcome: tuple[Any, ...], named: dict[str, Any]) -> None:
        """`outcome` and `named` are what river passes to `reward_obj.update`."""
        objective = self.reward_obj  # type: ignore[attr-defined]
        is_metric = isinstance(objective, metrics.base.Metric)
        size = 2 if is_metric else 1  # a weight may follow
        if not size <= len(outcome) <= size + 1 - len(named) or named.keys() - {"w"}:
            usage = "context, " * bool(self.policy.features)
            usage += "y_true, y_pred" if is_metric else "reward"
            raise TypeError(f"for {self.policy!r:.60}, expected update(arm, {usage}, w=1)")
        reward = outcome[0]
        if is_metric:
            metric = objective.clone()
            metric.update(*outcome[:size])
            reward = metric.get() if metric.bigger_is_better else -metric.get()
        weight = outcome[size] if len(outcome) > size else named.get("w", 1)
        self.policy.update(arm_id, reward, x, weight=weight)


class RiverPolicy(_Adapter, Policy):  # type: ignore[misc]
    def _pull(self, arm_ids: Sequence[Any]) -> Any:
        return self.policy.select(None, arm_ids)

    def update(self, arm_id: Any, *outcome: Any, **named: Any) -> None:
        self._learn(arm_id, None, outcome, named)
        super().update(arm_id, *outcome, **named)


class ContextualRiverPolicy(_Adapter, ContextualPolicy):  # type: ignore[misc]
    """For a policy without a schema, a dict's values count in the first dict's order of keys."""

    def _pull(self, arm_ids: Sequence[Any], context: Any = None) -> Any:
        return self.policy.select(self._x(context), arm_ids)

    def update(self, arm_id: Any, context: Any, *outcome: Any, **named: Any) -> None:
        self._learn(arm_id, self._x(context), outcome, named)
        super().update(arm_id, context, *outcome, **named)

    def _x(self, context: Any) -> Any:
        if self._has_schema or not isinstance(context, Mapping):
            return context
        if not self._keys and len(context) == self.policy.features:
            self._keys = list(context)
        if context.keys() != set(self._keys):
            expected = self._keys or f"{self.policy.features} keys"
            raise ValueError(
                f"expected a context with {expected!s:.200}, got {list(context)!r:.200}"
            )
        return [context[key] for key in self._keys]
