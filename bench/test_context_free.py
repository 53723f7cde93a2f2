"""One select among 20 trained arms."""

import numpy as np
import pytest
from mabwiser.mab import MAB, LearningPolicy
from river import bandit, proba

import fastbandit as fb

ARMS = list(range(20))
CALLS = 2000
POLICIES = {
    "Random": (fb.Random, LearningPolicy.Random(), bandit.RandomPolicy),
    "EpsilonGreedy": (
        fb.EpsilonGreedy,
        LearningPolicy.EpsilonGreedy(0.1),
        lambda: bandit.EpsilonGreedy(0.1),
    ),
    "UCB1": (fb.UCB1, LearningPolicy.UCB1(1), lambda: bandit.UCB(1)),
    "Softmax": (fb.Softmax, LearningPolicy.Softmax(0.1), None),
    "Thompson": (
        fb.Thompson,
        LearningPolicy.ThompsonSampling(),
        lambda: bandit.ThompsonSampling(proba.Beta()),
    ),
}


@pytest.mark.parametrize("library", ["fastbandit", "NumPy", "MABWiser", "river"])
@pytest.mark.parametrize("name", POLICIES)
def test_select(measure, name, library):
    ours, mabwiser, river = POLICIES[name]
    rng = np.random.default_rng(0)
    arms = rng.integers(20, size=5000)
    clicks = (rng.random(5000) < 0.03 + arms / 400).astype(int)
    if library == "fastbandit":
        policy = ours()
        policy.update_batch(arms, clicks)
        select, arguments = policy.select, (None, ARMS)
    elif library == "MABWiser":
        policy = MAB(ARMS, mabwiser)
        policy.fit(arms, clicks)
        select, arguments = policy.predict, (None,)
    elif library == "river" and river:
        policy = river()
        for arm, click in zip(arms.tolist(), clicks.tolist(), strict=True):
            policy.update(arm, click)
        select, arguments = policy.pull, (ARMS,)
    elif library == "NumPy" and name == "Thompson":
        arguments = 1.0 + np.bincount(arms, clicks), 1.0 + np.bincount(arms, 1 - clicks)

        def select(a, b):
            return rng.beta(a, b).argmax()
    else:
        pytest.skip("no such policy")
    assert select(*arguments) in ARMS
    columns = [[argument] * CALLS for argument in arguments]
    measure("Select among 20", name, library, lambda: list(map(select, *columns)), CALLS)
