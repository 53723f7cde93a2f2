"""Any fastbandit policy as a coba learner."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import fastbandit as fb


class CobaLearner:
    """It trains `policy` itself, or coba's copy of it. Equal actions are one arm.

    A sparse context needs a policy with a schema; a feature that it leaves out is 0. Each method
    also takes coba's batches.

    >>> learner = CobaLearner(fb.EpsilonGreedy(0.5))
    >>> learner.learn(None, "a", 1.0, None)
    >>> learner.score(None, ["a", "b"], "a")
    0.75
    """

    def __init__(self, policy: fb.Policy) -> None:
        if not isinstance(policy, fb.Policy):
            raise TypeError(f"expected a fastbandit policy such as LinUCB(5), got {policy!r:.60}")
        self.policy, features = policy, policy.features
        self._absent = dict.fromkeys(features, 0) if isinstance(features, dict) else {}

    @property
    def params(self) -> dict[str, Any]:
        return {"family": f"fastbandit.{type(self.policy).__name__}", "policy": repr(self.policy)}

    def score(self, context: Any, actions: Any, action: Any) -> Any:
        if batch := _rows(context, actions, action):
            return [self.score(*row) for row in batch]
        arms = list(_by_arm(actions))
        return self.policy.probabilities(self._x(context), arms).get(_arm(action), 0.0)

    def predict(self, context: Any, actions: Any) -> Any:
        if batch := _rows(context, actions):
            return [self.predict(*row) for row in batch]
        by_arm = _by_arm(actions)
        decision = self.policy.decide(self._x(context), list(by_arm))
        return by_arm[decision.arm], decision.probability, {"decision": decision}

    def learn(
        self, context: Any, action: Any, reward: Any, probability: Any, decision: Any = None
    ) -> None:
        if batch := _rows(context, action, reward, probability, decision):
            for row in batch:
                self.learn(*row)
        elif decision is not None and decision.arm == _arm(action):
            self.policy.learn(decision, reward)
        else:  # a logged action, which this policy did not choose
            self.policy.update(_arm(action), reward, self._x(context))

    def _x(self, context: Any) -> Any:
        if hasattr(context, "items"):
            return self._absent | dict(context.items())
        if context is None or isinstance(context, str):
            return context
        return [context] if isinstance(context, Real) else list(context)


def _rows(*arguments: Any) -> list[tuple[Any, ...]]:
    """Each interaction's arguments if coba marks any of them as a batch, and otherwise none."""
    for argument in arguments:
        if hasattr(argument, "is_batch"):
            columns = ([None] * len(argument) if own is None else own for own in arguments)
            return list(zip(*columns, strict=True))
    return []


def _by_arm(actions: Sequence[Any] | None) -> dict[fb.Arm, Any]:
    if actions is None or not len(actions):
        raise ValueError("expected a list of actions to choose from: continuous ones have none")
    return {_arm(action): action for action in actions}


def _arm(action: Any) -> fb.Arm:
    if action is None or isinstance(action, str):
        return str(action)
    if hasattr(action, "items"):
        return repr(sorted(map(repr, action.items())))
    if hasattr(action, "__iter__"):
        return repr(tuple(action))
    return int(action) if action % 1 == 0 else repr(float(action))  # coba makes 0 and 1 floats
