"""Linear Thompson sampling on features that a network learns."""

from dataclasses import dataclass
from typing import Any, ClassVar, Unpack

from fastbandit.aliases import Features
from fastbandit.neural.base import Device, Layers, NeuralPolicy
from fastbandit.neural.runtime import find_device
from fastbandit.policies.base import Options, Setting
from fastbandit.policies.defaults import LATE_CENTRING, ScaleFreePolicy
from fastbandit.settings import number, number_or_none, whole_number
from fastbandit_kernels.agents import Agent, Sampler
from fastbandit_kernels.deep_ridge import DeepRidge


class NeuralLinear(NeuralPolicy, ScaleFreePolicy):
    """`LinTS` on a network's last hidden layer.

    The linear models learn every event at once. Now and then the network trains on the last
    `memory` events at this `learning_rate`, on `device`, and they are fitted afresh to those.
    `hidden` gives the layers' sizes. `features`, `alpha` and `l2` are as for `LinTS`, but without
    `alpha` it is 0.6. `options` are those of `Policy`.

    Riquelme, Tucker and Snoek (2018), "Deep Bayesian bandits showdown".

    >>> policy = NeuralLinear(1, seed=0)
    >>> xs = [[-1], [0], [1]] * 100
    >>> policy.update_batch(["ends"] * 300, [1, 0, 1] * 100, xs)
    >>> policy.update_batch(["middle"] * 300, [0, 1, 0] * 100, xs)
    >>> [policy.select([x]) for x in (-1, 0, 1)]
    ['ends', 'middle', 'ends']
    """

    alpha = Setting()
    l2 = Setting()
    memory = Setting()
    learning_rate = Setting()
    _fixed_defaults: ClassVar = {"alpha": 0.6}

    def __init__(
        self,
        features: Features,
        *,
        hidden: Layers = 47,
        alpha: float | None = None,
        l2: float = 1.0,
        memory: int = 50_000,
        learning_rate: float = 0.01,
        device: Device = "cpu",
        **options: Unpack[Options],
    ) -> None:
        settings = {
            "alpha": number_or_none("alpha", alpha, 0),
            "l2": number("l2", l2, 1e-30),
            "memory": whole_number("memory", memory, 100, 10**8),
            "learning_rate": number("learning_rate", learning_rate, 1e-9, 1),
        }
        super().__init__(features, hidden, device, settings, **options)

    def _build_agent(self) -> Agent:
        trainer = Refitter(self._device, self._sizes, self.learning_rate)
        if self.alpha is None:
            model = DeepRidge(trainer, self.l2, 0.6, self.memory)
            return Sampler(model.follow_rewards(*LATE_CENTRING))
        return Sampler(DeepRidge(trainer, self.l2, self.alpha, self.memory))


@dataclass(frozen=True)
class Refitter:
    """The compiled DeepRidge's way to JAX."""

    device: Device
    sizes: tuple[int, ...]
    learning_rate: float

    def ready(self) -> None:
        find_device(self.device)

    def refit(self, *lesson: Any) -> Any:
        from fastbandit.neural.refitting import refit

        return refit(self, *lesson)
