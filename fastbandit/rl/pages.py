"""A page's value as a sum over its items, so that no page need be listed."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import ArrayLike

from fastbandit.aliases import Floats
from fastbandit.rl.agent import Packed, Potential, Step, VisitId
from fastbandit.rl.table import TableAgent, counted
from fastbandit_kernels import action_values

MAX_SLOTS = 1000


class PageValues(TableAgent):
    """Learns `f(s, i) = click·(r + g·V(s') - W(s))` for each item, and shows the best ones.

    `W(s)` is the value of a page that gets no click, and `V(s) = W(s) + Σ f(s, j)` over the best
    page. Where such a page ends the visit, `W` is 0. The action space is
    `MultiDiscrete([items] * slots)`.

    >>> from fastbandit.rl import Visit
    >>> env = Visit(page=3)
    >>> agent = PageValues(env.observation_space, env.action_space, seed=0)
    >>> agent.update([0, 0], [4, 7, 2], 1.0, [8, 0], False, clicks=[0, 1, 0])
    >>> int(agent.act([0, 0], explore=False)[0])
    7
    """

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        seed: int | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(observation_space, action_space, seed, **settings)
        self._slots, self._unclicked = len(self._actions.sizes), np.zeros((len(self._table), 2))
        self._pages = self._unclicked, np.empty(self._slots, np.int64)

    def update(
        self,
        state: Any,
        action: Any,
        reward: float,
        next_state: Any,
        terminated: bool,
        *,
        visit: VisitId = None,
        potential: Potential | None = None,
        clicks: ArrayLike | None = None,
    ) -> None:
        """`clicks` is 0 or 1 for each slot. Clicked items share the outcome; without it, all do."""
        step = self._checked((state, action, reward, next_state, terminated), potential)
        self._learn(step, visit, {"clicks": clicks})

    def _columns(self) -> int:
        space, sizes = self.action_space, self._actions.sizes
        if not (
            isinstance(space, spaces.MultiDiscrete)
            and len(set(zip(sizes, space.start.ravel(), strict=True))) == 1
        ):
            raise TypeError(f"a page must be MultiDiscrete([items] * slots), got {space!r:.200}")
        most = min(sizes[0], MAX_SLOTS)
        if not 2 <= len(sizes) <= most:
            raise ValueError(f"a page must have from 2 to {most} slots, got {len(sizes)}")
        return sizes[0]

    def _act(self, state: list[Any], explore: bool, visit: Hashable) -> Any:
        page = np.empty(self._slots, np.int64)
        dials = self._dials if explore else (0.0, 0.0, 0.0, 0.0)
        with self._lock:
            draws = self._random.random(self._slots + 1) if explore else np.zeros(self._slots + 1)
            action_values.choose_page(self._table, dials, self._row(state), page, draws)
        return self._actions.member(page.tolist())

    def _learn(self, step: Step, visit: Hashable, info: dict[str, Any]) -> None:
        clicks = np.ones(self._slots) if info.get("clicks") is None else np.ravel(info["clicks"])
        if len(clicks) != self._slots or not set(clicks.tolist()) <= {0, 1}:
            raise ValueError(
                f"clicks must be 0 or 1 for each of {self._slots} slots, "
                f"got {info['clicks']!r:.100}"
            )
        state, following = self._row(step.state), self._row(step.following)
        coded = state, np.array(step.action), step.reward, following, step.terminated
        with self._lock:
            action_values.learn_page(
                self._table, self._dials, self._pages, coded, clicks.astype(float)
            )
            self._steps += 1

    def _loop(self) -> tuple[Callable[..., Any], Any, int]:
        cells = self._table.shape[1] * self._slots
        return action_values.train_pages, self._pages, cells

    def _learnt(self) -> Packed:
        return {}, super()._learnt()[1] | {"unclicked": self._unclicked.copy()}

    def _restore(self, fields: dict[str, Any], arrays: dict[str, Floats]) -> None:
        super()._restore(fields, arrays)
        self._unclicked[:] = counted(arrays, "unclicked", self._unclicked.shape)
