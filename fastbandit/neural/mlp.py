"""The neural bandit: a network with an output for each arm, which learns event by event."""

import math
from dataclasses import dataclass
from typing import Any, Literal, Unpack

from fastbandit.aliases import Codes, Features
from fastbandit.neural.base import Device, Layers, NeuralPolicy
from fastbandit.neural.runtime import find_device
from fastbandit.policies.base import Options, Setting
from fastbandit.schema import Schema
from fastbandit.settings import number, whole_number
from fastbandit_kernels.agents import Agent, softmax
from fastbandit_kernels.network import Network
from fastbandit_kernels.trunk import Trunk

Loss = Literal["cross_entropy", "policy_gradient", "squared"]
# Each loss's own learning rate and optimism, since their gradients differ in size.
SUITED = {
    "cross_entropy": (0.04, 0.7),
    "policy_gradient": (0.02, 0.3),
    "squared": (0.004, 0.06),
}
MAX_STEPS = 1000


class OnlinePolicy(NeuralPolicy):
    """A policy on the compiled Network, whose replay and simulation run as jitted loops."""

    temperature = Setting()
    learning_rate = Setting()
    optimism = Setting()

    @property
    def _is_crossed(self) -> bool:
        return bool(self._estimator.trainer.shape.crossed)

    def _replay_jobs(self, runs: list[Any], delay: int) -> list[Any]:
        if delay or self._is_crossed:  # with a delay, learning follows the clock, not the matches
            return runs
        self._ready()
        from fastbandit.neural.replay import group_runs

        return group_runs(runs)

    def _simulate(self, trial: Any, steps: Any, contexts: Any) -> Codes:
        if trial.delay or self._is_crossed:
            return super()._simulate(trial, steps, contexts)
        self._ready()
        from fastbandit.neural.simulation import play

        return play(trial, steps, contexts)


class MLPBandit(OnlinePolicy):
    """A fully connected network gives each candidate a utility, and a softmax picks among them.

    Only the shown arm's output carries loss. It takes `positive_steps` gradient steps after a
    reward above the running mean, and `negative_steps` after any other. `optimism` adds to an
    output in contexts where it has learnt little; at 0, the softmax alone explores.

    >>> policy = MLPBandit(1, seed=0)
    >>> policy.update_batch(["a", "b"] * 300, [0, 1] * 300, [[0.5]] * 600)
    >>> policy.select([0.5])
    'b'
    """

    loss = Setting()
    positive_steps = Setting()
    negative_steps = Setting()

    def __init__(
        self,
        features: Features,
        *,
        hidden: Layers | None = None,
        loss: Loss = "cross_entropy",
        temperature: float = 0.001,
        positive_steps: int = 2,
        negative_steps: int = 1,
        learning_rate: float | None = None,
        optimism: float | None = None,
        device: Device = "cpu",
        **options: Unpack[Options],
    ) -> None:
        if not isinstance(loss, str) or loss not in SUITED:
            raise ValueError(f"loss must be one of {', '.join(SUITED)}, got {loss!r:.60}")
        rate, hope = SUITED[loss]
        settings = {
            "loss": loss,
            "temperature": number("temperature", temperature, 0, math.inf),
            "positive_steps": whole_number("positive_steps", positive_steps, 1, MAX_STEPS),
            "negative_steps": whole_number("negative_steps", negative_steps, 1, MAX_STEPS),
            "learning_rate": number(
                "learning_rate", rate if learning_rate is None else learning_rate, 1e-9, 10
            ),
            "optimism": number("optimism", hope if optimism is None else optimism, 0, 1e6),
        }
        if hidden is None:
            hidden = min(2 * Schema(features).width + 5, 255)
        super().__init__(features, hidden, device, settings, **options)

    def _build_agent(self) -> Agent:
        named = {name: self._settings[name] for name in list(Trainer.__annotations__)[2:]}
        trainer = Trainer(self._device, Shape(self._sizes), **named)
        return softmax(Network(trainer, Trunk(self._sizes)), self.temperature)


@dataclass(frozen=True)
class Shape:
    """What stands below the arms' outputs, as JAX sees it."""

    sizes: tuple[int, ...]
    crossed: int = 0  # the crosses of categories that each output also weighs

    least_slope = 0.0  # what an event adds to an output's Adagrad sums, at least

    @property
    def units(self) -> int:
        return self.sizes[-1] + 1

    @property
    def cross_value(self) -> float:
        return 0.0

    @property
    def embedded(self) -> int:
        """How many of the weights, at their start, are embeddings."""
        return 0

    def last_layer(self, weights: Any, x: Any) -> Any:
        from fastbandit.neural.layers import last_layer

        return last_layer(self.sizes, weights, x)


@dataclass(frozen=True)
class Trainer:
    """What the compiled Network knows of its settings, and its way to JAX."""

    device: Device
    shape: Shape
    loss: Loss
    temperature: float
    positive_steps: int
    negative_steps: int
    learning_rate: float
    optimism: float

    first_squares = 4.0  # where Adagrad's sums start
    prior_events = 50.0  # what a new output counts as having seen, against open impressions
    least_variance = 0.01  # that an open impression's reward counts as having

    def ready(self) -> None:
        find_device(self.device)

    def learn(self, *lesson: Any) -> Any:
        from fastbandit.neural.online import learn

        return learn(self, *lesson)
