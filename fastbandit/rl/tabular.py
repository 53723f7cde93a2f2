"""Q-learning, Sarsa and Sarsa(λ), for discrete states and actions."""

import math
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from fastbandit.aliases import Floats
from fastbandit.rl.agent import Packed, Step, is_saved
from fastbandit.rl.table import TableAgent
from fastbandit.saving.container import stored
from fastbandit.settings import number
from fastbandit_kernels import action_values
from fastbandit_kernels.action_values import ACTION, NOWHERE, OWED, PAIRS, STATE, VALUE, Whole

MAX_VISITS = 100_000
FAINTEST, LONGEST = 0.01, 100  # a trace ends at this weight, or this many steps back
NO_TRAIL: Whole = np.empty(0, np.int64)


class ActionTable(TableAgent):
    def _columns(self) -> int:
        if not isinstance(self.action_space, spaces.Discrete):
            raise TypeError(
                f"{type(self).__name__} needs Discrete actions, got {self.action_space!r:.200}: "
                "use PageValues for pages, or DDPG for a Box"
            )
        return self._actions.sizes[0]

    def _act(self, state: list[Any], explore: bool, visit: Hashable) -> Any:
        row = self._row(state)
        with self._lock:
            if explore:
                action = self._explore(row, self._random.random(), visit)
            else:
                action = int(self._table[row, :-1, VALUE].argmax())
        return self._actions.member([action])

    def _explore(self, row: int, draw: float, visit: Hashable) -> int:
        return action_values.choose(self._table, self._dials, row, draw)

    def _apply(self, step: Step, trail: Whole, draw: float) -> None:
        state, following = self._row(step.state), self._row(step.following)
        coded = state, step.action[0], step.reward, following, step.terminated
        action_values.learn(self._table, self._dials, trail, coded, draw)
        self._steps += 1


class QLearning(ActionTable):
    """Learns the best policy's values, whoever chose the actions (Watkins 1989).

    >>> from fastbandit.rl import Corridor
    >>> env = Corridor()
    >>> agent = QLearning(env.observation_space, env.action_space, seed=0, discount=0.9)
    >>> _ = agent.train(env, 5000)
    >>> agent.values(4).round(2).tolist()
    [0.81, 1.0]
    """

    def _learn(self, step: Step, visit: Hashable, info: dict[str, Any]) -> None:
        with self._lock:
            self._apply(step, NO_TRAIL, 0.0)

    def _loop(self) -> tuple[Callable[..., Any], Any, int]:
        return action_values.train, NO_TRAIL, self._table.shape[1]


class Sarsa(ActionTable):
    """Learns the values of its own policy, exploration included (Rummery and Niranjan 1994).

    `update` draws the next action, and the visit's next `act` in that state returns it.
    """

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        seed: int | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(observation_space, action_space, seed, **settings)
        self._trails: OrderedDict[Hashable, Whole] = OrderedDict()
        self._blank: Whole = np.full(PAIRS, NOWHERE)

    def _explore(self, row: int, draw: float, visit: Hashable) -> int:
        trail = self._trails.get(visit, self._blank)
        if trail[STATE] != row or not trail[OWED]:
            return super()._explore(row, draw, visit)
        trail[OWED] = 0
        return int(trail[ACTION])

    def _learn(self, step: Step, visit: Hashable, info: dict[str, Any]) -> None:
        with self._lock:
            trail = self._trails.pop(visit) if visit in self._trails else self._blank.copy()
            self._apply(step, trail, self._random.random())
            if not step.terminated:
                self._trails[visit] = trail
                if len(self._trails) > MAX_VISITS:
                    self._trails.popitem(last=False)

    def _close(self, visit: Hashable) -> None:
        with self._lock:
            self._trails.pop(visit, None)

    def _loop(self) -> tuple[Callable[..., Any], Any, int]:
        return action_values.train, self._blank.copy(), self._table.shape[1] + len(self._blank)

    def _learnt(self) -> Packed:
        visits = list(filter(is_saved, self._trails))
        trails = np.array([self._trails[visit] for visit in visits], float).reshape(1, -1)
        return {"visits": visits}, super()._learnt()[1] | {"trails": trails}

    def _restore(self, fields: dict[str, Any], arrays: dict[str, Floats]) -> None:
        super()._restore(fields, arrays)
        trails = stored(arrays, "trails", (len(fields["visits"]), len(self._blank)))
        pair = [len(self._table), self._columns()]
        limits = [*pair, 2, *pair * ((len(self._blank) - PAIRS) // 2)]
        if ((trails < NOWHERE) | (trails >= limits)).any() or (trails[:, :PAIRS] < 0).any():
            raise ValueError("a visit's trail leaves the table")
        self._trails.update(zip(fields["visits"], trails.astype(np.int64), strict=True))


class SarsaLambda(Sarsa):
    """Sarsa that also credits a visit's earlier steps, each `trace` (λ) times as much as the next.

    Traces are replacing ones (Singh and Sutton 1996), and each `visit` has its own.
    """

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        seed: int | None = None,
        *,
        trace: float = 0.7,
        **settings: Any,
    ) -> None:
        super().__init__(observation_space, action_space, seed, **settings)
        self._settings["trace"] = number("trace", trace, 0, 1)
        decay = self._discount * self._settings["trace"]
        self._dials = *self._dials[:3], decay
        reach = sum(math.pow(decay, age + 1) >= FAINTEST for age in range(LONGEST))
        self._blank = np.full(PAIRS + 2 * reach, NOWHERE)
