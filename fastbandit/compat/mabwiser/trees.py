"""TreeBandit: a regression tree for each arm, whose leaves each run the learning policy alone."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastbandit.aliases import Codes, Floats
from fastbandit.compat.mabwiser.neighborhoods import row_seeds
from fastbandit.compat.mabwiser.policies import LeafType, LearningPolicy
from fastbandit.compat.mabwiser.utils import argmax


@dataclass
class Tree:
    """It keeps the shape that its arm's first rows gave it."""

    nodes: Any
    tallies: Floats = field(init=False)  # (2, nodes) counts and total rewards

    def __post_init__(self) -> None:
        self.tallies = np.zeros((2, self.nodes.node_count))


class Trees:
    def __init__(
        self,
        parameters: dict[str, Any],
        learning: LeafType,
        arms: list[Any],
        rng: np.random.Generator,
    ) -> None:
        self.parameters, self.learning, self.rng = parameters, learning, rng
        self.trees: dict[Any, Tree | None] = dict.fromkeys(arms)

    def add_arm(self, arm: Any) -> None:
        self.trees[arm] = None

    def remove_arm(self, arm: Any) -> None:
        del self.trees[arm]

    def add(self, distinct: list[Any], which: Codes, rewards: Floats, contexts: Floats) -> None:
        from sklearn.tree import DecisionTreeRegressor

        groups = np.split(np.argsort(which, kind="stable"), np.bincount(which).cumsum())
        known = {
            arm: rows for arm, rows in zip(distinct, groups, strict=False) if arm in self.trees
        }
        contexts = contexts.astype(np.float32)
        self.trees |= {
            arm: Tree(
                DecisionTreeRegressor(**self.parameters).fit(contexts[rows], rewards[rows]).tree_
            )
            for arm, rows in known.items()
            if self.trees[arm] is None
        }
        for arm, rows in known.items():
            tree = self.trees[arm]
            assert tree is not None
            leaves, size = tree.nodes.apply(contexts[rows]), tree.nodes.node_count
            tree.tallies += (
                np.bincount(leaves, None, size),
                np.bincount(leaves, rewards[rows], size),
            )

    def answers(self, contexts: Floats, is_choice: bool) -> list[Any]:
        rng, arms, answers = self.rng, list(self.trees), []
        row_seeds(
            rng, len(contexts)
        )  # MABWiser draws them, and then goes on with its own generator
        contexts, grown = contexts.astype(np.float32), {a: t for a, t in self.trees.items() if t}
        leaves = np.empty((len(contexts), len(grown), 2))
        for column, (arm, tree) in enumerate(grown.items()):
            leaves[:, column] = self._rewarded(
                arm, tree.tallies.take(tree.nodes.apply(contexts), 1)
            ).T
        epsilon = getattr(self.learning, "epsilon", None)
        for row in leaves.tolist():
            values = dict.fromkeys(arms, 0.0)
            values.update(zip(grown, (self._value(*leaf) for leaf in row), strict=True))
            if is_choice and epsilon is not None and rng.random() < epsilon:
                answers.append(arms[rng.integers(len(arms))])
            else:
                answers.append(argmax(values) if is_choice else values)
        return answers

    def _rewarded(self, arm: Any, tallies: Floats) -> Floats:
        """MABWiser puts a leaf's 0s and 1s through the binarizer once more."""
        if binarizer := getattr(self.learning, "binarizer", None):
            counts, ones = tallies
            tallies[1] = ones * binarizer(arm, 1.0) + (counts - ones) * binarizer(arm, 0.0)
        return tallies

    def _value(self, count: float, total: float) -> float:
        learning = self.learning
        if isinstance(learning, LearningPolicy.ThompsonSampling):
            return self.rng.beta(1 + total, 1 + count - total)
        if isinstance(learning, LearningPolicy.UCB1):
            return total / count + learning.alpha * math.sqrt(2 * math.log(count) / count)
        return self.rng.random() if self.rng.random() < learning.epsilon else total / count
