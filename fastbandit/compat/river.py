"""Any fastbandit policy as a river bandit policy."""

from collections.abc import Mapping, Sequence
from typing import Any

from river.bandit.base import ContextualPolicy, Policy

import fastbandit as fb


def as_river(policy: fb.Policy) -> "RiverPolicy | ContextualRiverPolicy":
    """It trains the policy itself, not a copy."""
    if not isinstance(policy, fb.Policy):
        raise TypeError(f"expected a fastbandit policy such as LinUCB(5), got {policy!r:.60}")
    return ContextualRiverPolicy(policy) if policy.features else RiverPolicy(policy)


class _Adapter:
    """With a metric as `reward_obj`, a reward is that metric's score of one prediction."""

    def __init__(self, policy: fb.Policy, reward_obj: Any = None) -> None:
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

    def _reward(self, outcome: tuple[Any, ...]) -> Any:
        if len(outcome) == 1:
            return outcome[0]
        metric = self.reward_obj.clone()  # type: ignore[attr-defined]
        metric.update(*outcome)
        return metric.get() if metric.bigger_is_better else -metric.get()


class RiverPolicy(_Adapter, Policy):  # type: ignore[misc]
    def _pull(self, arm_ids: Sequence[Any]) -> Any:
        return self.policy.select(None, arm_ids)

    def update(self, arm_id: Any, *outcome: Any) -> None:
        self.policy.update(arm_id, self._reward(outcome))
        super().update(arm_id, *outcome)


class ContextualRiverPolicy(_Adapter, ContextualPolicy):  # type: ignore[misc]
    """For a policy without a schema, a dict's values count in the first dict's order of keys."""

    def _pull(self, arm_ids: Sequence[Any], context: Any = None) -> Any:
        return self.policy.select(self._x(context), arm_ids)

    def update(self, arm_id: Any, context: Any, *outcome: Any) -> None:
        self.policy.update(arm_id, self._reward(outcome), self._x(context))
        super().update(arm_id, context, *outcome)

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
