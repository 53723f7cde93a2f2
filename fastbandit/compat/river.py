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


class RiverPolicy(Policy):  # type: ignore[misc]
    def __init__(self, policy: fb.Policy) -> None:
        super().__init__()
        self.policy = policy

    def _pull(self, arm_ids: Sequence[Any]) -> Any:
        return self.policy.select(None, arm_ids)

    def update(self, arm_id: Any, reward: float) -> None:
        self.policy.update(arm_id, reward)
        super().update(arm_id, reward)


class ContextualRiverPolicy(ContextualPolicy):  # type: ignore[misc]
    """For a policy without a schema, a dict's values count in the first dict's order of keys."""

    def __init__(self, policy: fb.Policy) -> None:
        super().__init__()
        self.policy = policy
        self._has_schema = isinstance(policy.features, dict)
        self._keys: list[Any] = []

    def _pull(self, arm_ids: Sequence[Any], context: Any = None) -> Any:
        return self.policy.select(self._x(context), arm_ids)

    def update(self, arm_id: Any, context: Any, reward: float) -> None:
        self.policy.update(arm_id, reward, self._x(context))
        super().update(arm_id, context, reward)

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
