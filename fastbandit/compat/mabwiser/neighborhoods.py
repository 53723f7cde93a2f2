"""Policies that answer each context from the events near it. Each row gets a seed of its own."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastbandit.aliases import Codes, Floats
from fastbandit.compat.mabwiser.inputs import places_of
from fastbandit.compat.mabwiser.policies import NeighborhoodPolicy
from fastbandit.compat.mabwiser.searches import Distances, Hashes, Pile


def row_seeds(rng: np.random.Generator, rows: int) -> list[int]:
    if rows == 1:  # the same draw, at a third of the cost
        return [int(rng.integers(2**31 - 1))]
    seeds: list[int] = rng.integers(2**31 - 1, size=rows).tolist()
    return seeds


class History:
    """Every event so far. Those of a removed arm stay, and count again if it comes back."""

    def __init__(self, width: int) -> None:
        self.codes: dict[Any, int] = {}
        self.shown, self.rewards = Pile(np.empty(0, np.int32)), Pile(np.empty(0))
        self.contexts = Pile(np.empty((0, width)))
        self._places: Pile | None = None

    def add(self, distinct: list[Any], which: Codes, rewards: Floats, contexts: Floats) -> None:
        codes = np.array(
            [self.codes.setdefault(arm, len(self.codes)) for arm in distinct], np.int32
        )
        self.shown.extend(codes[which])
        self.rewards.extend(rewards)
        self.contexts.extend(contexts)

    def lessons(self, places: dict[Any, int]) -> tuple[Codes, Floats, Floats]:
        """Call `forget_places` whenever these change."""
        self._places = self._places or Pile(np.empty(0, np.int32))
        if len(new := self.shown.rows[len(self._places.rows) :]):
            self._places.extend(places_of(list(self.codes), places)[new])
        return self._places.rows, self.rewards.rows, self.contexts.rows

    def forget_places(self) -> None:
        self._places = None


class Neighbours:
    """Radius, KNearest and LSHNearest: the learning policy is fitted afresh for each row."""

    def __init__(
        self, policy: Any, learner: Any, width: int, rng: np.random.Generator, added: set[Any]
    ) -> None:
        self.learner, self.rng, self.history = learner, rng, History(width)
        self.chances, self.k = (
            getattr(policy, "no_nhood_prob_of_arm", None),
            getattr(policy, "k", 0),
        )
        self.added = added  # since the MAB was built; with no neighbours they get 0, not NaN
        is_hashed = isinstance(policy, NeighborhoodPolicy.LSHNearest)
        self.search = Hashes(policy, width, rng) if is_hashed else Distances(policy)

    def add_arm(self, arm: Any) -> None:
        self.learner.add_arm(arm)
        self.history.forget_places()

    def remove_arm(self, arm: Any) -> None:
        self.learner.remove_arm(arm)
        self.history.forget_places()

    def add(self, distinct: list[Any], which: Codes, rewards: Floats, contexts: Floats) -> None:
        self.history.add(distinct, which, rewards, contexts)
        if isinstance(self.search, Hashes):
            self.search.add(contexts)

    def answers(self, contexts: Floats, is_choice: bool) -> list[Any]:
        learner, answers, known = self.learner, [], len(self.history.rewards.rows)
        if self.k > known:
            raise ValueError(f"k is {self.k}, but only {known} contexts have been fitted")
        lessons, seeds = self.history.lessons(learner.places), row_seeds(self.rng, len(contexts))
        for x, seed, rows in zip(
            contexts, seeds, self.search.neighbours(lessons[2], contexts), strict=True
        ):
            if len(rows):
                learner.relearn(*lessons, rows)
                answers.append(learner.answer(x, seed, is_choice))
            elif is_choice:
                rng, count = np.random.default_rng(seed), len(learner.arms)
                place = (
                    rng.integers(count)
                    if self.chances is None
                    else rng.choice(count, p=self.chances)
                )
                answers.append(learner.arms[place])
            else:
                answers.append({arm: 0 if arm in self.added else math.nan for arm in learner.arms})
        return answers


class Clusters:
    """A learning policy for each cluster of k-means, which is run again at every fit."""

    def __init__(
        self,
        policy: NeighborhoodPolicy.Clusters,
        build: Callable[[], Any],
        width: int,
        rng: np.random.Generator,
        seed: int,
    ) -> None:
        self.policy, self.rng, self.seed, self.history = policy, rng, seed, History(width)
        self.learners = [build() for _ in range(policy.n_clusters)]

    def add_arm(self, arm: Any) -> None:
        for learner in self.learners:
            learner.add_arm(arm)

    def remove_arm(self, arm: Any) -> None:
        for learner in self.learners:
            learner.remove_arm(arm)

    def add(self, distinct: list[Any], which: Codes, rewards: Floats, contexts: Floats) -> None:
        from sklearn.cluster import KMeans, MiniBatchKMeans

        kind, starts = (MiniBatchKMeans, 3) if self.policy.is_minibatch else (KMeans, 10)
        means = kind(self.policy.n_clusters, n_init=starts, random_state=self.seed)
        places = self.learners[0].places
        self.history.forget_places()
        old: Any = self.history.lessons(places)
        new: Any = places_of(distinct, places)[which], rewards, contexts
        lessons = [np.concatenate(pair) for pair in zip(old, new, strict=True)]
        means.fit(lessons[2])
        learners = copy.deepcopy(self.learners)  # so that a singular matrix changes nothing
        for cluster, learner in enumerate(learners):
            learner.relearn(*lessons, np.flatnonzero(means.labels_ == cluster))
        self.learners, self.centres = learners, means.cluster_centers_
        self.sizes = (self.centres**2).sum(1)
        self.history.add(distinct, which, rewards, contexts)

    def answers(self, contexts: Floats, is_choice: bool) -> list[Any]:
        nearest = (self.sizes - 2 * contexts @ self.centres.T).argmin(1).tolist()
        rows = zip(nearest, contexts, row_seeds(self.rng, len(contexts)), strict=True)
        return [self.learners[cluster].answer(x, seed, is_choice) for cluster, x, seed in rows]
