"""LinGreedy, LinTS and LinUCB, with the methods of the compiled `Tallies`."""

from typing import Any

import numpy as np

from fastbandit.aliases import Codes, Floats
from fastbandit.compat.mabwiser.policies import LearningPolicy, LinearType
from fastbandit.compat.mabwiser.ridges import CompiledRidges, MomentRidges
from fastbandit_kernels.tallies import first_uniform, take_items


class Linear:
    def __init__(
        self, policy: LinearType, arms: list[Any], rng: np.random.Generator, width: int, seed: int
    ) -> None:
        self.arms, self.places = list(arms), {arm: place for place, arm in enumerate(arms)}
        self.rng, self.epsilon = rng, getattr(policy, "epsilon", 0)
        self.samples = isinstance(policy, LearningPolicy.LinTS)
        alpha, l2 = getattr(policy, "alpha", 0), policy.l2_lambda
        if policy.scale or l2 < 1e-30:
            self.ridges: CompiledRidges | MomentRidges = MomentRidges(
                len(arms), width, alpha, l2, policy.scale
            )
        else:
            self.ridges = CompiledRidges(
                len(arms), width, alpha, l2, seed if self.samples else None
            )
        self.draws_here = self.samples and isinstance(self.ridges, MomentRidges)

    def add_arm(self, arm: Any) -> None:
        self.ridges.append()
        self.places[arm] = len(self.arms)
        self.arms.append(arm)

    def remove_arm(self, arm: Any) -> None:
        place = self.places.pop(arm)
        self.ridges.delete(place)
        del self.arms[place]
        self.places.update(zip(self.arms[place:], range(place, len(self.arms)), strict=True))

    def copy_arms(self, sources: dict[Any, Any]) -> None:
        self.ridges.copy({self.places[arm]: self.places[source] for arm, source in sources.items()})

    def learn_one(self, arm: Any, reward: float, x: Any) -> bool:
        self.ridges.learn_one(self.places[arm], reward, x)
        return True

    def learn(self, places: Codes, rewards: Floats, contexts: Floats) -> None:
        if len(places) and places.min() < 0:
            kept = places >= 0
            places, rewards, contexts = places[kept], rewards[kept], contexts[kept]
        self.ridges.learn(places, rewards, contexts)

    def relearn(self, places: Codes, rewards: Floats, contexts: Floats, rows: Any) -> None:
        self.ridges.clear()
        self.learn(places[rows], rewards[rows], contexts.take(rows, 0))

    def values(self, contexts: Floats, rows: int, rng: np.random.Generator | None = None) -> Floats:
        rng = rng or self.rng
        means, bonuses = self.ridges.scores(contexts)
        if self.samples:  # for one context, an arm's draw is a single normal
            bonuses *= rng.standard_normal(bonuses.shape)
        values: Floats = means + bonuses
        if self.epsilon:
            explores = np.flatnonzero(rng.random(rows) < self.epsilon)
            values[explores] = rng.random((len(explores), len(self.arms)))
        return values

    def choices(self, contexts: Floats, rows: int) -> list[Any]:
        places = (
            self.values(contexts, rows).argmax(1) if self.draws_here else self.ridges.best(contexts)
        )
        if self.epsilon:
            explores = np.flatnonzero(self.rng.random(rows) < self.epsilon)
            places[explores] = self.rng.random((len(explores), len(self.arms))).argmax(1)
        return take_items(self.arms, places.astype(np.int32, copy=False))

    def choose_one(self, x: Any) -> Any:
        if self.draws_here:
            return self.arms[self.values(self.ridges.row(x), 1).argmax()]
        place = self.ridges.best_one(x)
        if self.epsilon and self.rng.random() < self.epsilon:
            place = int(self.rng.random(len(self.arms)).argmax())
        return self.arms[place]

    def answer(self, x: Floats, seed: int | None, is_choice: bool) -> Any:
        if seed is None or self.samples or (self.epsilon and first_uniform(seed) < self.epsilon):
            values = self.values(x[None], 1, None if seed is None else np.random.default_rng(seed))[
                0
            ]
        elif is_choice:
            return self.arms[self.ridges.best_one(x)]
        else:
            values = self.ridges.scores(x[None]).sum(0)[0]
        return (
            self.arms[values.argmax()]
            if is_choice
            else dict(zip(self.arms, values.tolist(), strict=True))
        )
