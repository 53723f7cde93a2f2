"""A simulated visit, in which clickbait pays now and ends the visit sooner."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import Env, spaces
from numpy.typing import NDArray

from fastbandit.rl.spaces import Layout
from fastbandit.settings import number, whole_number

MAX_ITEMS, MAX_RECENT = 1000, 20
TOPICS = 3
PLAIN_CLICKS, BAIT_CLICKS, TOPIC_CLICKS = 0.3, 0.3, 0.25  # these add up to a chance of a click
REPEAT = 0.2  # what is left of that chance for an item clicked lately
LEAVING = 0.04  # the chance of leaving at each step, before any clickbait


class Dynamics(NamedTuple):
    """The rules, over NumPy or `jax.numpy` as `xp`, for one visit or a batch.

    `recent` (..., memory) is each clicked item plus 1, newest first, and 0 where there is none.
    """

    items: int
    memory: int
    page: int
    harm: float
    weights: bool

    def bait(self, items: Any) -> Any:
        """From 0 to 1. Every topic has the whole range."""
        return (items // TOPICS) / ((self.items - 1) // TOPICS)

    def features(self, xp: Any, recent: Any, items: Any) -> tuple[Any, Any, Any]:
        """Of `items` (..., k): their bait, whether on the last click's topic, whether clicked."""
        last = recent[..., :1]
        on_topic = (last > 0) & ((last - 1) % TOPICS == items % TOPICS)
        return self.bait(items), on_topic, (recent[..., None, :] == items[..., None] + 1).any(-1)

    def outcomes(self, xp: Any, recent: Any, item: Any) -> tuple[Any, Any]:
        """The state after a click on `item` (..., 1), and the cumulative chances (..., 3) of
        clicking and leaving, clicking and staying, and leaving without a click."""
        bait, on_topic, repeated = self.features(xp, recent, item)
        click = PLAIN_CLICKS + BAIT_CLICKS * bait + TOPIC_CLICKS * on_topic
        click = xp.where(repeated, REPEAT * click, click)
        after = xp.concatenate([item + 1, recent[..., :-1]], -1)
        unclicked = click + (1 - click) * self._leaving(xp, recent)
        return after, xp.concatenate([click * self._leaving(xp, after), click, unclicked], -1)

    def shown(self, xp: Any, recent: Any, action: Any) -> Any:
        """The page (..., page) that an action (..., width) stands for."""
        if not self.weights:
            return action
        features = self.features(xp, recent, xp.arange(self.items))
        scores = sum(action[..., at, None] * feature for at, feature in enumerate(features))
        if self.page == 1:
            return xp.argmax(scores, -1)[..., None]
        return xp.argsort(-scores, stable=True)[..., : self.page]

    def step(self, xp: Any, recent: Any, action: Any, glance: Any, draw: Any) -> tuple[Any, ...]:
        """From two uniform draws (..., 1): the next state, each slot's click, and who leaves."""
        looked = xp.arange(self.page) == xp.floor(glance * self.page)
        item = (self.shown(xp, recent, action) * looked).sum(-1, keepdims=True)
        after, chances = self.outcomes(xp, recent, item)
        outcome = (chances <= draw).sum(-1, keepdims=True)
        return xp.where(outcome < 2, after, recent), looked & (outcome < 2), outcome % 2 == 0

    def _leaving(self, xp: Any, recent: Any) -> Any:
        regret = (self.bait(xp.maximum(recent - 1, 0)) ** 2).sum(-1, keepdims=True)
        return LEAVING + self.harm / self.memory * regret


class Visit(Env[NDArray[np.int64], Any]):
    """The state is the last `memory` clicked items, and a click pays 1.

    An action is an item; with `page` above 1, that many items; with `weights`, three numbers by
    which the items are ranked. `harm` is the added chance of leaving after nothing but clickbait.

    >>> env = Visit()
    >>> env.reset(seed=0)[0].tolist()
    [0, 0]
    """

    def __init__(
        self,
        items: int = 12,
        *,
        memory: int = 2,
        page: int = 1,
        harm: float = 0.4,
        weights: bool = False,
    ) -> None:
        items = whole_number("items", items, 2 * TOPICS, MAX_ITEMS)
        memory = whole_number("memory", memory, 1, MAX_RECENT)
        page, harm = whole_number("page", page, 1, items), number("harm", harm, 0, 1 - LEAVING)
        self.dynamics = Dynamics(items, memory, page, harm, bool(weights))
        self.observation_space = spaces.MultiDiscrete([items + 1] * memory)
        if weights:
            self.action_space = spaces.Box(-1, 1, (3,))
        else:
            one = spaces.Discrete(items)
            self.action_space = one if page == 1 else spaces.MultiDiscrete([items] * page)
        self._actions = Layout(self.action_space, "an action")
        self._recent = np.zeros(memory, np.int64)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.int64], dict[str, Any]]:
        super().reset(seed=seed)
        self._recent = np.zeros_like(self._recent)
        return self._recent.copy(), {}

    def step(self, action: Any) -> tuple[NDArray[np.int64], float, bool, bool, dict[str, Any]]:
        """`info["clicks"]` says which slots were clicked."""
        chosen = np.array(self._actions.numbers(action))
        glance = self.np_random.random() if self.dynamics.page > 1 else 0.0
        self._recent, clicks, leaves = self.dynamics.step(
            np, self._recent, chosen, glance, self.np_random.random()
        )
        return self._recent.copy(), float(clicks.any()), bool(leaves[0]), False, {"clicks": clicks}
