"""What the tabular agents share: a row of values for each state, and the compiled loop's driver."""

import math
from abc import abstractmethod
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from gymnasium import Env, Space

from fastbandit.aliases import Floats
from fastbandit.rl import models, stepping
from fastbandit.rl.agent import Agent, Packed, Potential, amount
from fastbandit.saving.container import stored
from fastbandit.settings import number
from fastbandit_kernels.action_values import COUNT, FALLING, VALUE

MAX_CELLS = 50_000_000
WORK = 1 << 21  # cells read between chances to interrupt, or for other threads to act


class TableAgent(Agent):
    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        seed: int | None = None,
        *,
        discount: float = 0.99,
        learning_rate: float | None = None,
        epsilon: float | None = None,
    ) -> None:
        rate = None if learning_rate is None else number("learning_rate", learning_rate, 1e-9, 1)
        epsilon = None if epsilon is None else number("epsilon", epsilon, 0, 1)
        super().__init__(
            observation_space, action_space, seed, discount, learning_rate=rate, epsilon=epsilon
        )
        if not all(self._states.sizes):
            raise TypeError(
                f"{type(self).__name__} needs discrete states, got {observation_space!r:.200}: "
                "use DQN, or put the numbers in bins"
            )
        states, columns = math.prod(self._states.sizes), self._columns()
        if states * columns > MAX_CELLS:
            raise ValueError(
                f"a table may have {MAX_CELLS:,} values, got about "
                f"1e{math.log10(states * columns):.0f}: use DQN"
            )
        self._table = np.zeros((states, columns + 1, 2))
        self._dials = self._discount, rate or FALLING, FALLING if epsilon is None else epsilon, 0.0

    def values(self, state: Any) -> Floats:
        """What it expects of each action, or item, in this state."""
        row = self._row(self._states.numbers(state))
        with self._lock:
            return self._table[row, :-1, VALUE].copy()

    @abstractmethod
    def _columns(self) -> int:
        """How many values a state has. Refuses an action space that it can't work in."""

    @abstractmethod
    def _loop(self) -> tuple[Callable[..., Any], Any, int]:
        """The training kernel, its own argument, and how many cells a step reads."""

    def _row(self, state: list[Any]) -> int:
        row = 0
        for category, size in zip(state, self._states.sizes, strict=True):
            row = row * size + category
        return row

    def _train(self, env: Env[Any, Any], steps: int, potential: Potential | None) -> Floats:
        inner, limit = models.unwrapped(env)
        tables = models.tabulate(inner)
        # The kernels check no bounds, and a space can be replaced after its table was made.
        if tables is None or tables[0].shape[:2] != self._table[:, 1:].shape[:2]:
            return stepping.train(self, env, steps, potential)
        model = *tables, self._potentials(potential), limit
        state = env.reset(seed=self._new_seed())[0]
        episode, returns = (self._row(self._states.numbers(state)), 0, 0.0), []
        loop, own, cells = self._loop()
        while steps:
            room = np.empty(min(steps, WORK // cells + 1))
            with self._lock:
                randoms, self._steps = (self._random, env.np_random), self._steps + len(room)
                ended, episode = loop(self._table, self._dials, own, model, randoms, episode, room)
            returns.append(room[:ended].copy())
            steps -= len(room)
        return np.concatenate(returns)

    def _potentials(self, potential: Potential | None) -> Floats:
        if potential is None:
            return np.zeros(len(self._table))
        states = map(self._states.member, map(list, product(*map(range, self._states.sizes))))
        return np.array([amount("a potential", potential(state)) for state in states])

    def _learnt(self) -> Packed:
        return {}, {"table": self._table.reshape(len(self._table), -1).copy()}

    def _restore(self, fields: dict[str, Any], arrays: dict[str, Floats]) -> None:
        self._table[:] = counted(arrays, "table", self._table.shape)


def counted(arrays: dict[str, Floats], name: str, shape: tuple[int, ...]) -> Floats:
    """Saved pairs of value and count."""
    if ((pairs := stored(arrays, name, shape))[..., COUNT] < 0).any():
        raise ValueError(f"{name} has a negative count")
    return pairs
