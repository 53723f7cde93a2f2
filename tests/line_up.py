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
    "GaussianThompson": fb.GaussianThompson,
    "LinUCB": partial(fb.LinUCB, 3),
    "LinTS": partial(fb.LinTS, 3),
    "LinGreedy": partial(fb.LinGreedy, 3),
    "LogisticUCB": partial(fb.LogisticUCB, 3),
    "HybridLinUCB": partial(fb.HybridLinUCB, 3, 2),
    "Hierarchical": partial(fb.Hierarchical, fb.LinUCB(3, alpha=0.3), [fb.LinUCB(3)] * 2),
    "MLPBandit": partial(fb.MLPBandit, 3, temperature=0.02),
    "NeuralLinear": partial(fb.NeuralLinear, 3, hidden=7),
    "FadingThompson": partial(fb.Thompson, half_life=500),
    "FadingLinTS": partial(fb.LinTS, 3, half_life=500),
    "MixedHierarchical": partial(
        fb.Hierarchical,
        fb.Softmax(0.5, half_life=500),
        [fb.LogisticUCB(3, epsilon=0.1), fb.Thompson({"other": (2, 3)})],
    ),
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
