"""Two towers: users and items as vectors, so that a large catalogue can be searched."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import NDArray

from fastbandit.aliases import Arm, Features, Table
from fastbandit.neural.base import Device, Layers, NeuralPolicy
from fastbandit.neural.runtime import find_device
from fastbandit.policies.base import Options, Setting
from fastbandit.schema import Schema
from fastbandit.settings import number, whole_number
from fastbandit_kernels.agents import Agent, Optimist
from fastbandit_kernels.nearest import top_products
from fastbandit_kernels.towers import Towers, embed

if TYPE_CHECKING:
    from fastbandit.feed import Request

SURPLUS = 4  # what a channel gives for each item asked, since a feed's filters drop some


class TwoTowerBandit(NeuralPolicy):
    """An item's log-odds of a click are the inner product of a user's vector and its own.

    `add_arms({arm: features})` describes the items. `retrieve` searches them all; the usual
    methods rank a few, and explore. Covington, Adams and Sargin (2016), "Deep neural networks for
    YouTube recommendations", with the sampling correction of Yi et al. (2019).

    >>> policy = TwoTowerBandit(1, 1, seed=0)
    >>> policy.add_arms({"cold": [-1], "mild": [0], "hot": [1]})
    >>> policy.update_batch(["cold", "hot"] * 200, [1, 1] * 200, [[-1], [1]] * 200)
    >>> policy.retrieve([-1], 1), policy.retrieve([1], 1)
    (['cold'], ['hot'])
    """

    arm_features = Setting()
    alpha = Setting()
    memory = Setting()
    learning_rate = Setting()

    def __init__(
        self,
        features: Features,
        arm_features: Features,
        *,
        hidden: Layers = 47,
        alpha: float = 1.0,
        memory: int = 100_000,
        learning_rate: float = 0.01,
        device: Device = "cpu",
        **options: Unpack[Options],
    ) -> None:
        settings = {
            "arm_features": Schema(arm_features).features,
            "alpha": number("alpha", alpha, 0),
            "memory": whole_number("memory", memory, 100, 10**8),
            "learning_rate": number("learning_rate", learning_rate, 1e-9, 1),
        }
        super().__init__(features, hidden, device, settings, **options)

    def _build_agent(self) -> Agent:
        item_sizes = Schema(self.arm_features).width, *self.hidden
        trainer = TowerTrainer(self._device, self._sizes, item_sizes, self.learning_rate)
        return Optimist(Towers(trainer, self.memory), self.alpha)

    def retrieve(self, x: Any, k: int = 50) -> list[Arm]:
        """The k known arms that this user is likeliest to click, best first; all, if fewer."""
        found: list[Arm] = self._search(self._context(x)[None], k)[0].tolist()
        return found

    def retrieve_batch(self, X: Table, k: int = 50) -> NDArray[Any]:
        """What `retrieve` gives for each row of X, as a (rows, k) array."""
        return self._search(self._encode(X, 0), k)

    def channel(self, request: "Request", count: int) -> list[Arm]:
        """A recall channel: `Feed({"towers": policy.channel}, ranker, quotas)`."""
        return self.retrieve(request.x, SURPLUS * count)

    def _search(self, contexts: NDArray[np.float64], k: int) -> NDArray[Any]:
        k = whole_number("k", k, 1)
        users, items, arms = embed(self, np.ascontiguousarray(contexts))
        found: NDArray[Any] = arms[top_products(users, items, min(k, len(items)))]
        return found


@dataclass(frozen=True)
class TowerTrainer:
    """The compiled Towers' way to JAX."""

    device: Device
    sizes: tuple[int, ...]
    item_sizes: tuple[int, ...]
    learning_rate: float

    def ready(self) -> None:
        find_device(self.device)

    def train(self, *lesson: Any) -> Any:
        from fastbandit.deep.tower_training import train

        return train(self, *lesson)
