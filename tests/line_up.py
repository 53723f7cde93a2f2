"""The policies that the conformance tests run over, and what those tests share."""

import copy
import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import fastbandit as fb
from fastbandit.settings import random_key
from fastbandit_kernels.replay import Events, Run

FIXTURES = Path(__file__).parent / "fixtures"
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
    "WideDeepBandit": partial(fb.WideDeepBandit, {"n": float, "p": ["y"], "q": ["y"]}, hidden=7),
    "TwoTowerBandit": partial(fb.TwoTowerBandit, 3, 2, hidden=7),
    "Auto": partial(fb.Auto, 3),
    "BlindAuto": fb.Auto,
    "FadingThompson": partial(fb.Thompson, half_life=500),
    "FadingLinTS": partial(fb.LinTS, 3, half_life=500),
    "MixedHierarchical": partial(
        fb.Hierarchical,
        fb.Softmax(0.5, half_life=500),
        [fb.LogisticUCB(3, epsilon=0.1), fb.Thompson({"other": (2, 3)})],
    ),
}
ONLINE = {"MLPBandit", "WideDeepBandit"}  # networks that take 32-bit gradient steps at each event
REFITTED = {"NeuralLinear", "TwoTowerBandit"}
NEURAL = ONLINE | REFITTED
AUTO = {"Auto", "BlindAuto"}
FADING = {"FadingThompson", "FadingLinTS", "MixedHierarchical"}
DEFERRED = {"LogisticUCB", "MixedHierarchical", *ONLINE}  # they learn once a reward is final
ROUTED = {"Hierarchical", "MixedHierarchical"}
ORDER_FREE = [name for name in POLICIES if name not in NEURAL | AUTO | FADING | DEFERRED | ROUTED]
ARMS = ["a", "b", 3, 4]
X = [0.2, -0.4, 1.0]


def only(names):
    """Narrows a test's `name`, and so its `make`, to these policies."""
    return pytest.mark.parametrize("name", [name for name in POLICIES if name in names])


def all_but(names):
    return only(POLICIES.keys() - names)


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


def recorded_scores(name):
    """Of the saved fixtures: as they were saved, and after `traffic(1, seed=3)`."""
    return json.loads((FIXTURES / "format1-scores.json").read_text())[name]


def replayed_singly(policy, log):
    """Matches and their reward, with each event fed alone, which leaves replay no shortcuts."""
    run = Run(copy.copy(policy), random_key(0), 0, 0)
    events = Events(0, log._offers, np.array(log.rewards), None, None)
    contexts = np.array(log.contexts)
    for row in range(len(log)):
        run.feed(events, contexts, False, row, row + 1)
    return run.matched, run.total_reward


def future(policy):
    """All that can be seen of a policy, its random state included."""
    draws = [policy.select(X, [*ARMS, "new", "newer"]) for _ in range(30)]
    return policy.arms, policy.scores(X, ARMS), draws
