"""DQN and DDPG, which learn from a memory of past steps, whoever chose them."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from fastbandit.neural.base import Layers
from fastbandit.rl.agent import Step
from fastbandit.rl.deep import ROUND, DeepAgent
from fastbandit.rl.networks import Singles, Sizes
from fastbandit.settings import number, whole_number

BATCH = 64
FIRST_STEPS = 256  # before any learning
SCARCE = 10_000  # until so many steps each earns a gradient step; then their share falls
FEWEST = 4  # gradient steps a round


class Replaying(DeepAgent):
    def _lessons(self, steps: Any) -> Any:
        share = np.minimum(SCARCE / steps, 1) ** 1.5
        return np.maximum(ROUND * share, FEWEST).astype(int) * (steps >= FIRST_STEPS)


class DQN(Replaying):
    """Q-learning with a network (Mnih et al. 2015), in its double and duelling forms.

    Exploration falls from uniform to `epsilon` over the first 10,000 steps.
    """

    _loss = "deep_q"

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        seed: int | None = None,
        *,
        discount: float = 0.99,
        hidden: Layers = (64, 64),
        learning_rate: float = 6e-3,
        epsilon: float = 0.05,
        memory: int = 100_000,
    ) -> None:
        shape = hidden, (memory := whole_number("memory", memory, ROUND)), BATCH
        epsilon = number("epsilon", epsilon, 0, 1)
        super().__init__(
            observation_space, action_space, seed, discount, shape, learning_rate, epsilon=epsilon
        )
        self._settings["memory"] = memory

    def _networks(self, inputs: int, hidden: Sizes) -> tuple[Sizes, ...]:
        return ((inputs, *hidden, self._choices() + 1),)  # advantages, then the state's value

    def _wander(self, steps: Any) -> Any:
        return np.maximum(1 - steps / SCARCE, self._settings["epsilon"])

    @staticmethod
    def _choose(xp: Any, outputs: Any, draws: Any, wander: Any, dials: Any) -> Any:
        scores = xp.where(draws[..., :1] < wander, draws[..., 1:], outputs)
        return scores[..., :-1].argmax(-1)[..., None]


class DDPG(Replaying):
    """A deterministic actor that climbs a critic's values (Lillicrap et al. 2016).

    Actions are a bounded Box. It explores with noise, whose standard deviation is `noise` times
    half the range, and at first with uniformly random actions.
    """

    _loss = "deterministic_gradient"

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        seed: int | None = None,
        *,
        discount: float = 0.99,
        hidden: Layers = (64, 64),
        learning_rate: float = 1e-3,
        noise: float = 0.2,
        memory: int = 100_000,
    ) -> None:
        memory, noise = whole_number("memory", memory, ROUND), number("noise", noise, 0, 10)
        shape = hidden, memory, BATCH
        super().__init__(
            observation_space, action_space, seed, discount, shape, learning_rate, noise=noise
        )
        self._settings["memory"] = memory
        self._low, self._high = self._actions.low.ravel(), self._actions.high.ravel()
        self._middle, self._reach = (self._high + self._low) / 2, (self._high - self._low) / 2

    def _networks(self, inputs: int, hidden: Sizes) -> tuple[Sizes, ...]:
        space, width = self.action_space, len(self._actions.sizes)
        if not (
            isinstance(space, spaces.Box) and space.low.dtype.kind == "f" and space.is_bounded()
        ):
            raise TypeError(f"DDPG needs a bounded Box of floats as actions, got {space!r:.200}")
        return (inputs, *hidden, width), (inputs + width, *hidden, 1)

    def _wander(self, steps: Any) -> Any:
        return np.maximum(1 - steps / (SCARCE / 2), 0)

    @staticmethod
    def _choose(xp: Any, outputs: Any, draws: Any, wander: Any, dials: Any) -> Any:
        even = 2 * draws[..., 1:] - 1
        bell = xp.arctanh(0.9999 * even) * (12**0.5 / np.pi)  # logistic, of variance 1
        noisy = xp.clip(xp.tanh(outputs) + dials[-1] * bell, -1, 1)
        return xp.where(draws[..., :1] < wander, even, noisy)

    def _greedy(self, outputs: Singles) -> Any:
        return np.tanh(outputs)

    def _to_space(self, action: Any) -> Any:
        scaled = np.minimum(np.maximum(self._middle + self._reach * action, self._low), self._high)
        return scaled.astype(self.action_space.dtype).reshape(self._actions.low.shape)

    def _remember(self, step: Step, row: int, visit: Hashable) -> None:
        action = (step.action - self._middle) / np.where(self._reach, self._reach, 1)
        super()._remember(step._replace(action=action.tolist()), row, visit)
