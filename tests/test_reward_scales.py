"""With default settings, every policy learns from rewards of any scale and sign."""

import json
from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner

import fastbandit as fb
from fastbandit.cli.tune import tune
from fastbandit.saving.policies import KINDS

BLIND = {
    "EpsilonGreedy": fb.EpsilonGreedy,
    "UCB1": fb.UCB1,
    "Softmax": fb.Softmax,
    "GaussianThompson": fb.GaussianThompson,
    "BlindAuto": fb.Auto,
    "FadingUCB1": partial(fb.UCB1, half_life=500),
    "FadingSoftmax": partial(fb.Softmax, half_life=500),
}
CONTEXTUAL = {
    "LinUCB": partial(fb.LinUCB, 1),
    "HybridLinUCB": partial(fb.HybridLinUCB, 1, 1),
    "LinTS": partial(fb.LinTS, 1),
    "LinGreedy": partial(fb.LinGreedy, 1, epsilon=0.1),
    "Hierarchical": partial(fb.Hierarchical, fb.LinUCB(1), [fb.LinUCB(1)] * 2),
    "Auto": partial(fb.Auto, 1),
    "FadingLinUCB": partial(fb.LinUCB, 1, half_life=500),
}
NETWORKS = {
    "MLPBandit": partial(fb.MLPBandit, 1),
    "NeuralLinear": partial(fb.NeuralLinear, 1, hidden=7),
    "WideDeepBandit": partial(fb.WideDeepBandit, 1, hidden=7),
    "TwoTowerBandit": partial(fb.TwoTowerBandit, 1, 1, hidden=7),
}
FAST = BLIND | CONTEXTUAL
# The middle arm's mean, the gap between arms, and the noise's standard deviation.
AMOUNTS = {
    "baskets": (25, 5, 3),
    "fixed prices": (25, 5, 0),
    "thousandths": (1e-3, 2e-4, 1.2e-4),
    "costs": (-175, 20, 12),
    "a million": (1e6, 1, 0.6),
    "minus a million": (-1e6, 1, 0.6),
    "huge": (0, 1e25, 6e24),
    "tiny": (0, 1e-25, 6e-26),
}
RARE = {"clicks": 1.0, "purchases": 80.0, "fees": 1e-3, "losses": -500.0}


def merits(steps, is_contextual, rng):
    """Contexts, and each of three arms' merit in them, from -1 to 1."""
    contexts = rng.choice([-1.0, 1.0], (steps, 1))
    ranks = np.tile(rng.permutation(3) - 1.0, (steps, 1))
    return contexts, ranks * contexts if is_contextual else ranks


def share_of_gain(policy, contexts, means, rewards):
    """Over the later half, from 0 for random choices to 1 for the best."""
    chosen = []
    for x, paid in zip(contexts, rewards.tolist(), strict=True):
        chosen.append(arm := policy.select(x, (0, 1, 2)))
        policy.update(arm, paid[arm], x)
    late = means[len(means) // 2 :] - means.mean()
    return late[np.arange(len(late)), chosen[-len(late) :]].mean() / late.max(1).mean()


def gain_on_amounts(make, amounts, is_contextual, seed, steps=1000):
    (level, gap, noise), rng = AMOUNTS[amounts], np.random.default_rng(seed)
    contexts, means = merits(steps, is_contextual, rng)
    rewards = level + gap * means + noise * rng.normal(size=(steps, 1))
    return share_of_gain(make(seed=seed), contexts, means, rewards)


def gain_on_rare_events(make, value, seed, rate=0.01, steps=20_000):
    rng = np.random.default_rng(seed)
    contexts, ranks = merits(steps, False, rng)
    rates = rate * (1 + 0.7 * ranks)
    rewards = value * (rng.random((steps, 1)) < rates)
    return share_of_gain(make(seed=seed), contexts, value * rates, rewards)


def test_every_policy_is_tried():
    kinds = {type(make()).__name__ for make in (FAST | NETWORKS).values()}
    assert KINDS - kinds == {"Random", "Thompson", "LogisticUCB"}


@pytest.mark.parametrize("amounts", AMOUNTS)
@pytest.mark.parametrize("name", FAST)
def test_the_best_arm_is_found(name, amounts):
    seeds = range(1 if "Auto" in name else 5)
    assert min(gain_on_amounts(FAST[name], amounts, False, seed) for seed in seeds) > 0.8


@pytest.mark.parametrize("amounts", AMOUNTS)
@pytest.mark.parametrize("name", CONTEXTUAL)
def test_the_best_arm_for_each_context_is_found(name, amounts):
    seeds = range(1 if "Auto" in name else 5)
    assert min(gain_on_amounts(FAST[name], amounts, True, seed) for seed in seeds) > 0.8


@pytest.mark.parametrize(
    "amounts", ["baskets", "fixed prices", "thousandths", "costs", "a million"]
)
@pytest.mark.parametrize("name", NETWORKS)
def test_networks_find_it_too(name, amounts):
    assert gain_on_amounts(NETWORKS[name], amounts, True, 0) > 0.7


@pytest.mark.parametrize("kind", RARE)
@pytest.mark.parametrize("name", [name for name in FAST if "Fading" not in name])
def test_rare_rewards_are_learnt(name, kind):
    seeds = range(1 if "Auto" in name else 3)
    assert np.mean([gain_on_rare_events(FAST[name], RARE[kind], seed) for seed in seeds]) > 0.7


@pytest.mark.parametrize("make", [fb.Thompson, partial(fb.LogisticUCB, 1)])
def test_policies_for_clicks_learn_tiny_rates(make):
    assert np.mean([gain_on_rare_events(make, 1, seed, 0.001, 100_000) for seed in range(2)]) > 0.7


@pytest.mark.parametrize("amounts", ["baskets", "fixed prices", "thousandths", "costs"])
def test_without_an_intercept_the_bonus_makes_up_for_the_level(amounts):
    (level, gap, noise), one_hot = AMOUNTS[amounts], np.ones((3000, 1))
    for seed in range(5):
        means = merits(3000, False, rng := np.random.default_rng(seed))[1]
        rewards = level + gap * means + noise * rng.normal(size=(3000, 1))
        policy = fb.LinUCB(1, intercept=False, seed=seed)
        assert share_of_gain(policy, one_hot, means, rewards) > 0.8


@pytest.mark.parametrize("amounts", ["baskets", "fixed prices", "a million", "costs"])
@pytest.mark.parametrize("name", ["LinUCB", "HybridLinUCB", "LinTS", "UCB1", "Softmax"])
def test_an_arm_that_comes_late_is_tried(name, amounts):
    (level, gap, noise), rng = AMOUNTS[amounts], np.random.default_rng(0)
    policy, chosen = FAST[name](seed=0), []
    for step in range(3000):
        chosen.append(arm := policy.select([0.0], range(2 + (step >= 2000))))
        policy.update(arm, level + gap * arm + noise * rng.normal(), [0.0])
    assert chosen[-500:].count(2) > 450


def test_the_tune_command_tries_the_default_beside_numbers_that_suit_clicks(tmp_path):
    rng = np.random.default_rng(0)
    arms = rng.integers(3, size=6000)
    fb.Log(arms, 20 + 5 * arms + rng.normal(size=6000), propensities="uniform").write(
        path := tmp_path / "baskets.csv"
    )
    result = CliRunner().invoke(tune, [str(path), "--policy", "softmax", "--json"])
    assert json.loads(result.stdout)["params"] == {"temperature": None}
