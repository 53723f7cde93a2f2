"""The policies that the conformance tests run over, and what those tests share."""

from functools import partial

import numpy as np

import fastbandit as fb

POLICIES = {
    "Random": fb.Random,
    "EpsilonGreedy": fb.EpsilonGreedy,
    "UCB1": partial(fb.UCB1, 0.2),
    "Softmax": partial(fb.Softmax, 0.3),
    "Thompson": fb.Thompson,
    "LinUCB": partial(fb.LinUCB, 3),
}
ARMS = ["a", "b", 3, 4]
X = [0.2, -0.4, 1.0]


def traffic(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    arms = [ARMS[i] for i in rng.integers(4, size=rows)]
    return arms, rng.integers(2, size=rows).astype(float), rng.normal(size=(rows, 3))


def trained(make, **options):
    policy = make(**{"seed": 1, **options})
    policy.update_batch(*traffic())
    return policy


def scores(policy):
    return np.array(list(policy.scores(X, ARMS).values()))


def future(policy):
    """All that can be seen of a policy, its random state included."""
    draws = [policy.select(X, [*ARMS, "new", "newer"]) for _ in range(30)]
    return policy.arms, policy.scores(X, ARMS), draws
