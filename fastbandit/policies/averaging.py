"""Context-free policies that keep each arm's mean reward. An untried arm's mean is 0."""

import math
from collections.abc import Iterable
from typing import ClassVar, Literal, Unpack

from fastbandit.aliases import Arm
from fastbandit.policies.base import FadingOptions, FadingPolicy, Setting
from fastbandit.policies.defaults import ScaleFreePolicy
from fastbandit.settings import number_or_none
from fastbandit_kernels.agents import Agent, Optimist, Uniform, softmax
from fastbandit_kernels.counts import Averages, ScaledAverages, StandardisedAverages


class Random(FadingPolicy):
    """Chooses uniformly: the baseline, and the best logger for replay.

    >>> Random().probabilities(candidates=["a", "b"])
    {'a': 0.5, 'b': 0.5}
    """

    def __init__(self, **options: Unpack[FadingOptions]) -> None:
        super().__init__({}, **options)

    def _build_agent(self) -> Agent:
        return Uniform(Averages(self.half_life))


class EpsilonGreedy(FadingPolicy):
    """The best mean so far or, with probability `epsilon`, any candidate.

    >>> policy = EpsilonGreedy(0.5, arms=["a", "b"])
    >>> policy.update("b", 1.0)
    >>> policy.probabilities()
    {'a': 0.25, 'b': 0.75}
    """

    def __init__(
        self,
        epsilon: float = 0.1,
        *,
        arms: Iterable[Arm] | None = None,
        ties: Literal["random", "first"] = "random",
        seed: int | None = None,
        half_life: float | None = None,
    ) -> None:
        super().__init__({}, arms=arms, epsilon=epsilon, ties=ties, seed=seed, half_life=half_life)

    def _build_agent(self) -> Agent:
        return Optimist(Averages(self.half_life), 0)


class UCB1(FadingPolicy, ScaleFreePolicy):
    """The top `mean + alpha·sqrt(2 ln N / n)`, untried arms first.

    N counts every update of the policy, and n those of the arm. Without `alpha` it is the standard
    deviation of all rewards. `options` are those of `Policy`, and `half_life`.

    Auer, Cesa-Bianchi and Fischer (2002), "Finite-time analysis of the multiarmed bandit problem".

    >>> policy = UCB1()
    >>> policy.update("old", 1.0)
    >>> policy.select(candidates=["old", "new"])
    'new'
    """

    alpha = Setting()
    _fixed_defaults: ClassVar = {"alpha": 1.0}

    def __init__(self, alpha: float | None = None, **options: Unpack[FadingOptions]) -> None:
        super().__init__({"alpha": number_or_none("alpha", alpha, 0)}, **options)

    def _build_agent(self) -> Agent:
        if self.alpha is None:
            return Optimist(ScaledAverages(self.half_life), 1)
        # Never quite 0, so that an untried arm's infinite bonus still counts.
        return Optimist(Averages(self.half_life), self.alpha or 1e-300)


class Softmax(FadingPolicy, ScaleFreePolicy):
    """Draws in proportion to `exp(mean / temperature)`: greedy at 0, uniform at infinity.

    Without `temperature` it is the average standard error of the candidates' means, so it suits
    rewards of any scale and falls as they come in. `options` are those of `Policy`, and
    `half_life`.

    >>> policy = Softmax(1.0, arms=["a", "b"])
    >>> policy.update("b", 1.0)
    >>> round(policy.probabilities()["b"], 3)
    0.731
    """

    temperature = Setting()
    _fixed_defaults: ClassVar = {"temperature": 0.1}

    def __init__(self, temperature: float | None = None, **options: Unpack[FadingOptions]) -> None:
        super().__init__(
            {"temperature": number_or_none("temperature", temperature, 0, math.inf)}, **options
        )

    def _build_agent(self) -> Agent:
        if self.temperature is None:
            return softmax(StandardisedAverages(self.half_life), 1)
        return softmax(Averages(self.half_life), self.temperature)
